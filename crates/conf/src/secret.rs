//! Values that must not reach a log.
//!
//! Every line, name and message of a conf that is shown has passed through one of the masks here.

use std::fmt;

use crate::Value;
use crate::syntax::is_name;

pub(crate) const MASK: &str = "xxxxxx";

/// A name this near to that of a secret is taken for its misspelling.
const MAX_TYPOS: usize = 2;

/// A password or key, which prints as a mask.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    /// The value itself.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(MASK)
    }
}

impl Value for Secret {
    const IS_SECRET: bool = true;

    fn kind() -> String {
        "secret".into()
    }

    fn parse(text: &str) -> Result<Self, String> {
        Ok(Self(text.into()))
    }
}

/// Judges by the name alone, since misspelt parameters and those of unknown plugins are shown too.
pub(crate) fn looks_secret(name: &str) -> bool {
    const WORDS: [&str; 9] = [
        "password",
        "passphrase",
        "passwd",
        "secret",
        "shared_key",
        "sec_key",
        "api_key",
        "kafka_configs",
        "rdkafka_options",
    ];
    let name = name.to_lowercase();
    let is_near = |word: &str| {
        name.len() <= word.len() + MAX_TYPOS && strsim::osa_distance(&name, word) <= MAX_TYPOS
    };
    WORDS
        .iter()
        .any(|word| name.contains(word) || is_near(word))
}

/// Masks what follows the name of a secret, also in `password=x` and `<user> password x`.
pub(crate) fn mask_line(line: &str) -> String {
    let after_tag = line
        .find('>')
        .filter(|_| line.trim_start().starts_with('<'));
    let secret_end = |from: usize| {
        let start = from + line[from..].find(is_name)?;
        let end = start + line[start..].find(|c| !is_name(c))?;
        looks_secret(&line[start..end]).then_some(end)
    };
    // A hash may go on over several lines, each with keys such as `"sasl.password":`.
    let key_end = || {
        let mut ends = line.match_indices("\":").map(|(end, _)| end);
        let key = |end: usize| line[..end].rsplit('"').next().unwrap_or_default();
        let end = ends.find(|&end| looks_secret(key(end)) || key(end).ends_with("key.pem"))?;
        Some(end + "\":".len())
    };
    match (secret_end(0).or_else(|| secret_end(after_tag?))).or_else(key_end) {
        Some(end) => format!("{} {MASK}", &line[..end]),
        None => mask_credentials(line),
    }
}

/// Masks the `user:password@` of any URL in `text`, keeping the length.
pub(crate) fn mask_credentials(text: &str) -> String {
    let mask_word = |word: &str| {
        let (scheme, rest) = word.split_once("://")?;
        let (credentials, host) = rest.rsplit_once('@')?;
        Some(format!(
            "{scheme}://{}@{host}",
            "x".repeat(credentials.len())
        ))
    };
    let words = text.split_inclusive(char::is_whitespace);
    words
        .map(|word| mask_word(word).unwrap_or_else(|| word.into()))
        .collect()
}
