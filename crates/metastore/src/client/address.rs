//! An entry of `hive.metastore.uris`.

use std::fmt;
use std::str::FromStr;

use url::Url;

const DEFAULT_PORT: u16 = 9083;

/// One server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// Its name in lower case, or its IP address as a URL has it.
    pub host: String,
    /// Its port.
    pub port: u16,
}

impl FromStr for Address {
    type Err = String;

    /// The scheme and the port may be left out.
    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_ascii_lowercase();
        let rest = text.strip_prefix("thrift://").unwrap_or(&text);
        let rest = rest.trim_end_matches('/');
        let url = Url::parse(&format!("thrift://{rest}")).ok();
        let url = url.filter(|_| !rest.contains(['/', '@', '?', '#', ';']));
        match url
            .as_ref()
            .and_then(|url| Some((url.host_str()?, url.port())))
        {
            Some((host, port)) if !host.is_empty() => Ok(Self {
                host: host.to_owned(),
                port: port.unwrap_or(DEFAULT_PORT),
            }),
            _ => Err(
                "expected thrift://HOST:9083, as in `hive.metastore.uris`, with commas \
                      between several"
                    .to_owned(),
            ),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}
