//! An HTTP answer, and what it means.

use std::time::{Duration, SystemTime};

use reqwest::StatusCode;
use reqwest::header::{DATE, HeaderMap, HeaderName, WWW_AUTHENTICATE};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::call::Call;
use super::fault::{Exception, Fault};
use super::settings::Login;
use super::transport::Download;
use crate::ErrorKind;

/// How much of a page that is not Hadoop's is quoted.
const QUOTED_CHARS: usize = 200;

pub(super) struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    /// What follows `body`, if the call is streamed and the reply is long.
    pub rest: Option<Box<Download>>,
}

#[derive(Deserialize)]
struct ErrorBody {
    #[serde(rename = "RemoteException")]
    remote: RemoteException,
}

#[derive(Deserialize)]
struct RemoteException {
    exception: Option<String>,
    message: Option<String>,
}

impl Reply {
    pub fn is_error(&self) -> bool {
        !self.status.is_success() && self.status != StatusCode::TEMPORARY_REDIRECT
    }

    pub fn header(&self, name: HeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The time by the server's clock, against which it states when a token or cookie ends. `Date`
    /// has whole seconds, so our own clock is used as far as it agrees.
    pub fn server_time(&self) -> SystemTime {
        let now = SystemTime::now();
        let date = self.header(DATE).map(httpdate::parse_http_date);
        let date = date.and_then(Result::ok);
        date.map_or(now, |date| now.clamp(date, date + Duration::from_secs(1)))
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        serde_json::from_slice(&self.body).map_err(|_| self.not_webhdfs())
    }

    /// Hadoop's own error, if that is what this is. A proxy may pass one on under its own status.
    pub fn exception(&self, call: &Call) -> Option<Exception> {
        let ErrorBody { remote } = serde_json::from_slice(&self.body).ok()?;
        let name = remote.exception.as_deref().unwrap_or("RemoteException");
        let message = remote.message.unwrap_or_default();
        (!self.is_from_a_proxy()).then(|| Exception::new(name, &message, call))
    }

    /// What an error from a NameNode, or from whatever stands in its place, means.
    pub fn fault(&self, call: &Call, login: &Login) -> Fault {
        if let Some(exception) = self.exception(call) {
            return exception.fault();
        }
        let (kind, advice) = match self.status.as_u16() {
            400 | 403..=405 | 501 if call.is_optional() => {
                return Fault::new(ErrorKind::Unsupported, self.summary());
            }
            401 | 403 => (ErrorKind::Authentication, self.login_advice(login)),
            407 => (
                ErrorKind::Authentication,
                "give the proxy's user and password in `proxy`",
            ),
            500.. => return Fault::new(ErrorKind::NoNameNode, self.summary()),
            _ => return self.not_webhdfs(),
        };
        Fault::new(kind, format!("{}; {advice}", self.summary()))
    }

    pub fn not_webhdfs(&self) -> Fault {
        let reason = format!(
            "this is not WebHDFS ({}); name the NameNode's HTTP port, which is usually 9870, \
             9871 with `ssl true`, or 50070 on Hadoop 2",
            self.summary()
        );
        Fault::new(ErrorKind::NoNameNode, reason)
    }

    /// The status, and the title or first line of the page.
    pub fn summary(&self) -> String {
        let page = String::from_utf8_lossy(&self.body);
        let title = page
            .split_once("<title>")
            .and_then(|(_, rest)| rest.split_once("</title>"));
        let text = title.map_or(&*page, |(title, _)| title).trim();
        // A page of a success may be a token or a file's contents.
        match text.lines().next().filter(|_| self.is_error()) {
            Some(line) => format!("HTTP {}: {line:.QUOTED_CHARS$}", self.status),
            None => format!("HTTP {}", self.status),
        }
    }

    fn is_from_a_proxy(&self) -> bool {
        matches!(self.status.as_u16(), 502..=504)
    }

    fn login_advice(&self, login: &Login) -> &'static str {
        let challenge = self.header(WWW_AUTHENTICATE).unwrap_or_default();
        let scheme = challenge.split(' ').next().unwrap_or_default();
        match (login, scheme.to_ascii_lowercase().as_str()) {
            (Login::Password(_), "basic" | "") => "check `username` and `password`",
            (_, "basic") => "the server wants `username` and `password`",
            (Login::Kerberos(_), _) if self.summary().contains("skew") => {
                "this host's clock and the server's differ; synchronise them (NTP)"
            }
            (Login::Kerberos(_), _) => {
                "the server refused our ticket; address it by the name in its HTTP/ principal"
            }
            (Login::TokenFile(_), _) => "put a valid token into `delegation_token_file`",
            (_, "negotiate") => {
                "the server wants Kerberos; set `kerberos true` and `kerberos_keytab`"
            }
            _ => "set `username` to a user whom the server admits",
        }
    }
}
