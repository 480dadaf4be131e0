//! Keeps one delegation token alive.
//!
//! Nothing runs in the background: the call that finds the token due renews or replaces it, while
//! other calls carry on with it. So does that call, if the KDC is away and the token still valid.

use std::path::Path;
use std::time::{Duration, Instant, UNIX_EPOCH};

use logchute_kerberos::Blocking;
use parking_lot::Mutex;
use reqwest::Method;
use serde::Deserialize;
use tokio::time::timeout;

use super::token_file;
use crate::ErrorKind;
use crate::client::Client;
use crate::client::call::Call;
use crate::client::fault::Fault;
use crate::client::settings::{Login, TokenPolicy};

/// How soon a changed token file is noticed, and a failed renewal is tried again.
const RECHECK_INTERVAL: Duration = Duration::from_secs(2);

/// How long to do without a token after the server has issued none.
const NO_TOKEN_INTERVAL: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct Tokens {
    current: Mutex<Option<Token>>,
    refreshing: tokio::sync::Mutex<()>,
    file_reader: Blocking<()>,
}

#[derive(Clone)]
struct Token {
    /// `None` stands for a server that issues no tokens.
    text: Option<String>,
    issued: Instant,
    /// The lifetime that the first renewal granted. If a later one grants less, the token is about
    /// to reach its maximum age.
    term: Duration,
    /// When it was last renewed, which the two spans below count from.
    renewed: Instant,
    due_after: Duration,
    valid_for: Duration,
    /// The last attempt to renew or replace it failed.
    is_overdue: bool,
}

impl TokenPolicy {
    /// How long after a renewal that granted `term` the next is due.
    fn due_after(self, term: Duration) -> Duration {
        self.renew_interval.min(term.min(self.max_lifetime) / 2)
    }
}

impl Token {
    fn new(text: Option<String>, due_after: Duration, valid_for: Duration) -> Self {
        let now = Instant::now();
        Self {
            text,
            issued: now,
            term: valid_for,
            renewed: now,
            due_after,
            valid_for,
            is_overdue: false,
        }
    }

    /// A file does not tell when its token ends.
    fn from_file(text: String) -> Self {
        Self::new(Some(text), RECHECK_INTERVAL, Duration::MAX)
    }

    fn renewed_for(&self, term: Duration, policy: TokenPolicy) -> Self {
        Self {
            issued: self.issued,
            term: self.term,
            ..Self::new(self.text.clone(), policy.due_after(term), term)
        }
    }

    fn time_left(&self) -> Duration {
        self.valid_for.saturating_sub(self.renewed.elapsed())
    }

    /// Sets the next attempt after one that failed. A dead KDC holds up a call, so it is asked rarely.
    fn postponed(self, source: Source<'_>) -> Self {
        let pause = match source {
            Source::File(_) => RECHECK_INTERVAL,
            Source::NameNode(_) => RECHECK_INTERVAL.max(self.time_left() / 16),
        };
        Self {
            due_after: self.renewed.elapsed() + pause,
            is_overdue: true,
            ..self
        }
    }

    fn is_due(&self) -> bool {
        self.renewed.elapsed() >= self.due_after
    }

    fn is_valid(&self) -> bool {
        self.renewed.elapsed() < self.valid_for
    }
}

impl Tokens {
    pub fn text(&self) -> Option<String> {
        self.current.lock().as_ref()?.text.clone()
    }

    pub fn forget(&self) {
        *self.current.lock() = None;
    }

    /// Forgets `text`, unless another call has replaced it already.
    pub fn refused(&self, text: &str) {
        let mut current = self.current.lock();
        current.take_if(|token| token.text.as_deref() == Some(text));
    }

    fn valid(&self) -> Option<Token> {
        self.current.lock().clone().filter(Token::is_valid)
    }
}

#[derive(Clone, Copy)]
enum Source<'a> {
    File(&'a Path),
    NameNode(TokenPolicy),
}

impl Client {
    /// The token for a call to the NameNode `index`, if tokens are in use.
    pub(super) async fn token(&self, index: usize) -> Result<Option<String>, Fault> {
        let Some(source) = self.token_source() else {
            return Ok(None);
        };
        let tokens = &self.0.credentials.tokens;
        let _guard = match (tokens.valid(), tokens.refreshing.try_lock()) {
            (Some(token), guard) if !token.is_due() || guard.is_err() => return Ok(token.text),
            (_, Ok(guard)) => guard,
            (_, Err(_)) => timeout(self.settings().stall_timeout, tokens.refreshing.lock())
                .await
                .map_err(|_| Fault::new(ErrorKind::NoNameNode, "no token within `read_timeout`"))?,
        };
        let token = match tokens.valid() {
            Some(token) if !token.is_due() => token,
            old => match (self.refresh(index, source, old.as_ref()).await, old) {
                (Ok(fresh), _) => fresh,
                (Err(fault), Some(old)) if old.is_valid() => {
                    self.warn_of_failed_refresh(&old, source, fault);
                    old.postponed(source)
                }
                (Err(fault), _) => return Err(fault),
            },
        };
        Ok(tokens.current.lock().insert(token).text.clone())
    }

    /// A gateway logs in to the cluster itself, so no token is fetched through one.
    fn token_source(&self) -> Option<Source<'_>> {
        let settings = self.settings();
        match &settings.login {
            Login::TokenFile(path) => Some(Source::File(path)),
            Login::Kerberos(kerberos) if !settings.has_gateways() => {
                kerberos.tokens.map(Source::NameNode)
            }
            _ => None,
        }
    }

    fn warn_of_failed_refresh(&self, token: &Token, source: Source<'_>, fault: Fault) {
        let reason = self.0.credentials.redact(fault.reason);
        match source {
            Source::File(_) if !token.is_overdue => {
                tracing::warn!(%reason, "the delegation token that was read last stays in use");
            }
            Source::NameNode(_) if fault.kind == ErrorKind::Authentication => {
                let seconds_left = token.time_left().as_secs();
                tracing::warn!(seconds_left, %reason, "cannot renew the delegation token yet");
            }
            _ => {}
        }
    }

    async fn refresh(
        &self,
        index: usize,
        source: Source<'_>,
        old: Option<&Token>,
    ) -> Result<Token, Fault> {
        let policy = match source {
            Source::File(path) => return self.read_token_file(path).await,
            Source::NameNode(policy) => policy,
        };
        if let Some(old) = old
            && let Some(text) = &old.text
            && old.issued.elapsed() < policy.max_lifetime / 2
        {
            match self.renew(index, text).await {
                Ok(term) if term > old.term * 3 / 4 => {
                    tracing::debug!("renewed the delegation token");
                    return Ok(old.renewed_for(term, policy));
                }
                Err(fault) if fault.kind == ErrorKind::NoNameNode => return Err(fault),
                _ => {}
            }
        }
        self.issue(index, policy).await
    }

    async fn issue(&self, index: usize, policy: TokenPolicy) -> Result<Token, Fault> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Issued {
            token: Option<Encoded>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Encoded {
            url_string: String,
        }

        let call = Call::new(Method::GET, "GETDELEGATIONTOKEN", "/");
        let issued: Issued = match self.exchange_logged_in(index, &call).await {
            Ok(reply) => reply.json()?,
            Err(fault) if fault.kind.is_cluster_wide() => return Err(fault),
            // Whatever else keeps the server from issuing one, it may still take our ticket.
            Err(_) => Issued { token: None },
        };
        let Some(Encoded { url_string }) = issued.token else {
            let without = policy.due_after(policy.max_lifetime).min(NO_TOKEN_INTERVAL);
            return Ok(Token::new(None, without, without));
        };
        tracing::debug!("got a new delegation token");
        // Only a renewal tells how long a token lasts. Without one, a refusal will tell.
        let term = self.renew(index, &url_string).await;
        let term = term.unwrap_or(policy.max_lifetime);
        Ok(Token::new(Some(url_string), policy.due_after(term), term))
    }

    /// How long the token is now good for.
    async fn renew(&self, index: usize, text: &str) -> Result<Duration, Fault> {
        #[derive(Deserialize)]
        struct Expiry {
            long: u64,
        }

        let call = Call::new(Method::PUT, "RENEWDELEGATIONTOKEN", "/").with("token", text);
        let reply = self.exchange_logged_in(index, &call).await?;
        let expiry: Expiry = reply.json()?;
        let now = reply.server_time().duration_since(UNIX_EPOCH);
        let left = Duration::from_millis(expiry.long).checked_sub(now.unwrap_or_default());
        left.ok_or_else(|| Fault::new(ErrorKind::Other, "the token has run out"))
    }

    async fn read_token_file(&self, path: &Path) -> Result<Token, Fault> {
        let (path, reader) = (path.to_owned(), &self.0.credentials.tokens.file_reader);
        let read = reader.run(self.settings().stall_timeout, move |()| {
            token_file::read(&path)
        });
        let late = "`delegation_token_file` could not be read within `read_timeout`";
        let text = read.await.unwrap_or_else(|| Err(late.into()));
        let text = text.map_err(|reason| Fault::new(ErrorKind::Authentication, reason))?;
        Ok(Token::from_file(text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    #[test]
    fn a_token_file_that_could_not_be_read_is_soon_looked_at_again() {
        let token = Token::from_file("a".into()).postponed(Source::File(Path::new("missing")));
        assert!(token.due_after <= token.renewed.elapsed() + RECHECK_INTERVAL);
    }

    #[test]
    fn renewals_keep_their_pace_after_one_was_postponed() {
        let policy = TokenPolicy {
            renew_interval: 8 * HOUR,
            max_lifetime: 168 * HOUR,
        };
        for (term, pace) in [(24 * HOUR, 8 * HOUR), (2 * HOUR, HOUR)] {
            let token = Token::new(Some("a".into()), pace, term);
            let token = token.postponed(Source::NameNode(policy));
            assert_eq!(token.renewed_for(term, policy).due_after, pace);
        }
    }
}
