//! Authenticates to the configured servers, and keeps credentials from all others and from logs.

mod cookies;
mod kerberos;
mod token;
mod token_file;

use std::cmp::Reverse;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use reqwest::header::{AUTHORIZATION, COOKIE, HeaderMap, HeaderValue};
use url::Url;

use self::cookies::Cookies;
use self::kerberos::Negotiator;
use self::token::Tokens;
use super::Client;
use super::call::{Call, Query};
use super::fault::Fault;
use super::reply::Reply;
use super::settings::{Login, Settings, SetupError};
use crate::ErrorKind;

/// Room for a reason from each NameNode, in one line of a log.
const MAX_REASON_CHARS: usize = 2000;

/// What stands before a token, a cookie or a Kerberos ticket in a request.
const BEFORE_SECRETS: [&str; 6] = [
    "delegation=",
    "token=",
    "hadoop.auth=",
    "KNOXSESSIONID=",
    "JSESSIONID=",
    ": Negotiate ",
];

/// A client's passwords, and the cookies and tokens that it has obtained.
pub(super) struct Credentials {
    basic: Option<HeaderValue>,
    negotiator: Option<Negotiator>,
    cookies: Cookies,
    tokens: Tokens,
    /// Each password, as written and as a header carries it.
    passwords: Vec<String>,
}

impl Credentials {
    pub fn new(settings: &Settings) -> Result<Self, SetupError> {
        let mut credentials = Self {
            basic: None,
            negotiator: None,
            cookies: Cookies::default(),
            tokens: Tokens::default(),
            passwords: Vec::new(),
        };
        match &settings.login {
            Login::Simple => {}
            Login::Password(password) => {
                let user = settings.user.as_deref().unwrap_or_default();
                credentials.basic = Some(basic(user, password));
                credentials.passwords.push(password.clone());
            }
            Login::TokenFile(path) => drop(token_file::read(path).map_err(SetupError)?),
            Login::Kerberos(kerberos) => {
                credentials.negotiator =
                    Some(Negotiator::new(kerberos, settings.stall_timeout).map_err(SetupError)?);
            }
        }
        let proxy_password = settings.proxy.as_ref().and_then(Url::password);
        credentials.passwords.extend(proxy_password.map(decoded));
        let proxy_login = settings.proxy.as_ref().and_then(proxy_authorization);
        let headers = credentials.basic.iter().chain(&proxy_login);
        let encoded = headers.filter_map(|header| header.to_str().ok()?.strip_prefix("Basic "));
        credentials.passwords.extend(encoded.map(str::to_owned));
        credentials.passwords.retain(|secret| !secret.is_empty());
        // Masking a short one first could break up a longer one that holds it.
        credentials
            .passwords
            .sort_by_key(|secret| Reverse(secret.len()));
        Ok(credentials)
    }

    /// Drops what a server has just refused, so that the next request logs in again.
    pub fn forget(&self) {
        self.cookies.clear();
        self.tokens.forget();
    }

    /// Makes a server's words fit for a log: an error page may quote the request.
    pub fn redact(&self, reason: String) -> String {
        let secrets = self.passwords.iter().cloned().chain(self.tokens.text());
        let reason = secrets.fold(reason, |text, secret| text.replace(&secret, "xxxxxx"));
        let reason = BEFORE_SECRETS.into_iter().fold(reason, redact_values);
        let printable = |c: char| if c.is_control() { ' ' } else { c };
        let kept = reason.chars().take(MAX_REASON_CHARS);
        kept.map(printable).collect()
    }
}

impl Client {
    /// One call to one server. An error answer is an error.
    pub(super) async fn exchange(&self, index: usize, call: &Call) -> Result<Reply, Fault> {
        let Some(token) = self.token(index).await? else {
            return self.exchange_logged_in(index, call).await;
        };
        let with = |token| self.send(index, call, vec![("delegation", token)], HeaderMap::new());
        match with(token.clone()).await {
            Err(fault) if fault.kind == ErrorKind::Authentication => {
                self.0.credentials.tokens.refused(&token);
                match self.token(index).await? {
                    Some(fresh) if fresh != token => with(fresh).await,
                    _ => Err(fault),
                }
            }
            result => result,
        }
    }

    /// As [`Self::exchange`], without a delegation token.
    async fn exchange_logged_in(&self, index: usize, call: &Call) -> Result<Reply, Fault> {
        let (settings, credentials) = (self.settings(), &self.0.credentials);
        let is_simple = matches!(settings.login, Login::Simple);
        let user = settings.user.clone().filter(|_| is_simple);
        // Hadoop takes any spelling of `doAs`, and Knox only this one.
        let names = [("user.name", user), ("doAs", settings.doas.clone())];
        let identity: Query = names
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)))
            .collect();

        let mut headers = self.login_headers(index).await?;
        if headers.contains_key(COOKIE) {
            match self.send(index, call, identity.clone(), headers).await {
                Err(fault) if fault.kind == ErrorKind::Authentication => {
                    credentials.cookies.forget(index);
                    headers = self.login_headers(index).await?;
                }
                result => return result,
            }
        }
        self.send(index, call, identity, headers).await
    }

    /// The password, cookie or Kerberos ticket for a configured server.
    pub(super) async fn login_headers(&self, index: usize) -> Result<HeaderMap, Fault> {
        let credentials = &self.0.credentials;
        let cookie = credentials.cookies.get(index);
        let authorization = match (&cookie, &credentials.negotiator) {
            (None, Some(negotiator)) => {
                let host = self.settings().namenodes[index].host_str();
                let ticket = negotiator.ticket(host.unwrap_or_default()).await?;
                Some(sensitive(&format!(
                    "Negotiate {}",
                    BASE64_STANDARD.encode(ticket)
                )))
            }
            _ => credentials.basic.clone(),
        };
        let headers = [(COOKIE, cookie), (AUTHORIZATION, authorization)].into_iter();
        Ok(headers
            .filter_map(|(name, value)| Some((name, value?)))
            .collect())
    }

    async fn send(
        &self,
        index: usize,
        call: &Call,
        identity: Query,
        headers: HeaderMap,
    ) -> Result<Reply, Fault> {
        let settings = self.settings();
        let url = call.url(&settings.namenodes[index], &identity);
        let logs_in = headers.contains_key(AUTHORIZATION);
        let sent = self.0.transport.send(call, url, headers);
        let reply = (sent.await).map_err(|reason| Fault::new(ErrorKind::NoNameNode, reason))?;
        if logs_in {
            self.0.credentials.cookies.keep(index, &reply);
        }
        match reply.is_error() {
            true => Err(reply.fault(call, &settings.login)),
            false => Ok(reply),
        }
    }
}

/// The login that a proxy's URL holds.
pub(super) fn proxy_authorization(proxy: &Url) -> Option<HeaderValue> {
    let password = decoded(proxy.password().unwrap_or_default());
    (!proxy.username().is_empty()).then(|| basic(&decoded(proxy.username()), &password))
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn basic(user: &str, password: &str) -> HeaderValue {
    let pair = BASE64_STANDARD.encode(format!("{user}:{password}"));
    sensitive(&format!("Basic {pair}"))
}

fn sensitive(text: &str) -> HeaderValue {
    let mut value =
        HeaderValue::from_str(text).expect("base64, or part of a header, fits a header");
    value.set_sensitive(true);
    value
}

/// Blanks what follows each `name`.
fn redact_values(text: String, name: &str) -> String {
    let mut parts = text.split(name);
    let mut redacted = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let end = part.find([' ', '<', ';', ',']).unwrap_or(part.len());
        redacted.extend([name, "xxxxxx", &part[end..]]);
    }
    redacted
}
