//! HELO, PING and PONG: each side proves that it knows the shared key without sending it.

use logchute_event::{Array, Value, pack};
use ring::digest::{Context, SHA512};
use subtle::ConstantTimeEq;

/// SHA-512 of the joined parts, in lower-case hex.
fn digest(parts: &[&[u8]]) -> String {
    let mut context = Context::new(&SHA512);
    parts.iter().for_each(|part| context.update(part));
    hex(context.finish().as_ref())
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The `N` values after `name`, if `message` is an array of just those.
fn fields<'a, const N: usize>(message: &'a [u8], name: &str) -> Option<[Value<'a>; N]> {
    let mut items = Array::new(message).items();
    (items.next()?.as_str()? == name).then_some(())?;
    items.take(N + 1).collect::<Vec<_>>().try_into().ok()
}

fn message(name: &str, fields: &[Value<'_>]) -> Vec<u8> {
    let mut out = Vec::new();
    pack::array(&mut out, 1 + fields.len());
    pack::str(&mut out, name);
    fields
        .iter()
        .for_each(|field| pack::value(&mut out, *field));
    out
}

/// The server's challenge.
#[derive(Clone, Debug)]
pub struct Helo {
    /// Makes the key's digests differ from one connection to the next.
    pub nonce: Vec<u8>,
    /// Does that for the password's digest. Empty if no user is asked for.
    pub user_salt: Vec<u8>,
    /// Whether the connection may carry more than one frame.
    pub keepalive: bool,
}

impl Helo {
    /// Its bytes on the wire.
    pub fn encode(&self) -> Vec<u8> {
        // Node's digest goes wrong if random bytes come as a string.
        let user_salt = match self.user_salt.as_slice() {
            [] => Value::Str(b""),
            salt => Value::Bin(salt),
        };
        let mut out = Vec::new();
        pack::array(&mut out, 2);
        pack::str(&mut out, "HELO");
        pack::map(&mut out, 3);
        for (key, value) in [
            ("nonce", Value::Bin(&self.nonce)),
            ("auth", user_salt),
            ("keepalive", Value::Bool(self.keepalive)),
        ] {
            pack::str(&mut out, key);
            pack::value(&mut out, value);
        }
        out
    }

    /// Reads a message, if it is a HELO.
    pub fn decode(message: &[u8]) -> Option<Self> {
        let [Value::Map(options)] = fields(message, "HELO")? else {
            return None;
        };
        let bytes = |key| {
            options
                .get(key)
                .and_then(Value::as_bytes)
                .map(<[u8]>::to_vec)
        };
        Some(Self {
            nonce: bytes("nonce")?,
            user_salt: bytes("auth").unwrap_or_default(),
            keepalive: options.get("keepalive") != Some(Value::Bool(false)),
        })
    }

    fn key_digest(&self, salt: &[u8], hostname: &[u8], shared_key: &str) -> String {
        digest(&[salt, hostname, &self.nonce, shared_key.as_bytes()])
    }

    fn password_digest(&self, username: &str, password: &str) -> String {
        digest(&[&self.user_salt, username.as_bytes(), password.as_bytes()])
    }
}

/// The client's answer, as the server reads it.
pub struct Ping<'a> {
    hostname: &'a [u8],
    salt: &'a [u8],
    key_digest: &'a [u8],
    username: &'a [u8],
    password_digest: &'a [u8],
}

impl<'a> Ping<'a> {
    /// Reads a message, if it is a PING.
    pub fn decode(message: &'a [u8]) -> Option<Self> {
        let [hostname, salt, key_digest, username, password_digest] =
            fields(message, "PING")?.map(Value::as_bytes);
        Some(Self {
            hostname: hostname?,
            salt: salt?,
            key_digest: key_digest?,
            username: username.unwrap_or_default(),
            password_digest: password_digest.unwrap_or_default(),
        })
    }

    /// Whether the client knows `shared_key`.
    pub fn proves_key(&self, helo: &Helo, shared_key: &str) -> bool {
        let expected = helo.key_digest(self.salt, self.hostname, shared_key);
        expected.as_bytes().ct_eq(self.key_digest).into()
    }

    /// Whether the client is this user.
    pub fn proves_user(&self, helo: &Helo, username: &str, password: &str) -> bool {
        let expected = helo.password_digest(username, password);
        (expected.as_bytes().ct_eq(self.password_digest) & username.as_bytes().ct_eq(self.username))
            .into()
    }

    /// The PONG that admits the client and proves the key to it.
    pub fn admit(&self, helo: &Helo, hostname: &str, shared_key: &str) -> Vec<u8> {
        pong(
            true,
            "",
            hostname,
            &helo.key_digest(self.salt, hostname.as_bytes(), shared_key),
        )
    }
}

/// The PONG that turns a client away.
pub fn deny(reason: &str) -> Vec<u8> {
    pong(false, reason, "", "")
}

fn pong(admitted: bool, reason: &str, hostname: &str, key_digest: &str) -> Vec<u8> {
    let [reason, hostname, key_digest] =
        [reason, hostname, key_digest].map(|text| Value::Str(text.as_bytes()));
    message(
        "PONG",
        &[Value::Bool(admitted), reason, hostname, key_digest],
    )
}

/// What a client shows a server that has `<security>`.
#[derive(Clone, Default)]
pub struct Login {
    /// The client's own name.
    pub hostname: String,
    /// The key that both sides know.
    pub shared_key: String,
    /// The user, if the server asks for one.
    pub username: String,
    /// That user's password.
    pub password: String,
}

impl Login {
    /// The PING that answers `helo`.
    pub(super) fn ping(&self, helo: &Helo, salt: &[u8]) -> Vec<u8> {
        let salt = hex(salt);
        let key_digest =
            helo.key_digest(salt.as_bytes(), self.hostname.as_bytes(), &self.shared_key);
        let (username, password_digest) = match helo.user_salt.is_empty() {
            true => ("", String::new()),
            false => (
                self.username.as_str(),
                helo.password_digest(&self.username, &self.password),
            ),
        };
        let fields = [
            &self.hostname,
            &salt,
            &key_digest,
            username,
            &password_digest,
        ];
        message(
            "PING",
            &fields.map(|text: &str| Value::Str(text.as_bytes())),
        )
    }

    /// Checks that a PONG admits us and comes from a server that knows the key.
    pub(super) fn check_pong(
        &self,
        helo: &Helo,
        salt: &[u8],
        pong: &[u8],
    ) -> Result<(), HandshakeError> {
        let [admitted, reason, hostname, key_digest] =
            fields(pong, "PONG").ok_or(HandshakeError::NoPong)?;
        if admitted != Value::Bool(true) {
            let reason = reason.as_str().unwrap_or_default();
            return Err(HandshakeError::Denied(reason.to_owned()));
        }
        // Under our own name, the digest could be the one we have just sent.
        let hostname = hostname.as_bytes().unwrap_or_default();
        if hostname == self.hostname.as_bytes() {
            return Err(HandshakeError::SameHostname);
        }
        let expected = helo.key_digest(hex(salt).as_bytes(), hostname, &self.shared_key);
        let given = key_digest.as_bytes().unwrap_or_default();
        match expected.as_bytes().ct_eq(given).into() {
            true => Ok(()),
            false => Err(HandshakeError::WrongKey),
        }
    }
}

/// Why a client and a server do not accept each other.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HandshakeError {
    /// The client has a key, and the server stays silent.
    #[error("the server sent no challenge; does it have a <security> section?")]
    NoChallenge,
    /// The server sent a challenge, and the client has no key.
    #[error("the server asks for a shared key")]
    KeyRequired,
    /// The PING got some other answer.
    #[error("the server's answer is no PONG")]
    NoPong,
    /// The server turned the client away, for this reason.
    #[error("the server says {0:?}")]
    Denied(String),
    /// The server's proof could be a copy of the client's.
    #[error("the server has the same `self_hostname` as this client; change one")]
    SameHostname,
    /// The server's proof is false.
    #[error("the server does not know the shared key")]
    WrongKey,
    /// One side refused the other's certificate or versions, in these words.
    #[error("TLS: {0}")]
    Tls(String),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_believes_only_a_server_that_knows_the_key() {
        let helo = Helo {
            nonce: vec![1; 16],
            user_salt: Vec::new(),
            keepalive: true,
        };
        let login = Login {
            hostname: "client".into(),
            shared_key: "key".into(),
            ..Login::default()
        };
        let sent = login.ping(&helo, b"salt");
        let ping = Ping::decode(&sent).unwrap();
        let copied = str::from_utf8(ping.key_digest).unwrap();
        for (answer, expected) in [
            (ping.admit(&helo, "server", "key"), Ok(())),
            (
                ping.admit(&helo, "server", "other"),
                Err(HandshakeError::WrongKey),
            ),
            (
                pong(true, "", "server", copied),
                Err(HandshakeError::WrongKey),
            ),
            (
                pong(true, "", "client", copied),
                Err(HandshakeError::SameHostname),
            ),
            (deny("no"), Err(HandshakeError::Denied("no".into()))),
            (helo.encode(), Err(HandshakeError::NoPong)),
        ] {
            assert_eq!(login.check_pong(&helo, b"salt", &answer), expected);
        }
    }
}
