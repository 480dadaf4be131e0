//! The rules of a mask, and its key.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Secret, Section, parameters};
use logchute_core::Context;
use logchute_core::api::Count;
use logchute_core::regexp::Regexp;
use parking_lot::Mutex;
use ring::hmac;

use super::action::{Action, Kind};
use super::detect::{Detector, Detectors};
use super::fields::{FieldPattern, Paths};

/// Whoever can guess the key can undo a hash, by trying every address or id.
const MIN_KEY_BYTES: usize = 16;

/// A larger file is not the one that was meant.
const MAX_KEY_FILE_BYTES: u64 = 64 << 10;

parameters! {
    /// The key of `action hash`: at least 16 bytes, without the white space around them.
    pub(super) struct Settings {
        /// The file that holds it. A reload reads it again.
        hash_key_file: Option<PathBuf>,
        /// The name of the environment variable that holds it.
        hash_key_env: Option<Secret>,
    }

    /// What is masked, and how. With `keys` alone, that is the whole of those fields. With `detect`
    /// or `pattern` it is what they find, in every key and value or only inside `keys`.
    pub(super) struct RuleSettings in "<rule>" {
        /// Its name in the metrics. Unless set, its number.
        name: Option<String>,
        /// Fields, in any case: a name at any depth, or a path such as `$.a.b`. `*` stands for any
        /// characters of a name, or any element.
        keys or "key": Option<Vec<FieldPattern>>,
        /// Fields that this rule leaves alone, written in the same way.
        except: Option<Vec<FieldPattern>>,
        /// What to look for.
        detect: Option<Vec<Detector>>,
        /// Other text to look for. All of each match is masked.
        pattern: Option<Regexp>,
        /// What becomes of it.
        action: Kind = "replace",
        /// The text for `replace`. Unless set, the detector's name in brackets, or `[masked]`.
        replacement: Option<String>,
        /// How many characters `keep_last` keeps. It never keeps more than half.
        keep: usize = "4",
        /// How many bits of an IPv4 address `network` keeps.
        ipv4_prefix: u8 = "24",
        /// How many bits of an IPv6 address `network` keeps.
        ipv6_prefix: u8 = "48",
    }
}

/// Some of a mask's rules: a bit for each.
pub(super) type RuleSet = u64;

/// The numbers of the rules in `set`.
pub(super) fn members(mut set: RuleSet) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let first = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        first
    })
}

pub(super) struct Rule {
    pub(super) name: String,
    pub(super) has_keys: bool,
    pub(super) detectors: Detectors,
    pub(super) pattern: Option<Regexp>,
    pub(super) action: Action,
    pub(super) matches: Arc<Count>,
}

/// The count of each rule by its name, which a reload hands on.
type Counts = Mutex<HashMap<String, Arc<Count>>>;

#[derive(Default)]
pub(super) struct Rules {
    pub(super) list: Vec<Rule>,
    pub(super) paths: Paths,
    /// Those without `keys`.
    pub(super) everywhere: RuleSet,
    /// Those that take a field as a whole.
    pub(super) whole: RuleSet,
    pub(super) with_pattern: RuleSet,
    counts: Arc<Counts>,
}

impl Rules {
    pub(super) fn configure(section: &Section, context: &Context) -> Result<Self, Invalid> {
        let sections = section.sections("rule");
        let read: Vec<_> = sections.iter().map(RuleSettings::read).collect();
        let key = hash_key(section)?;
        if sections.is_empty() {
            return Err(section.error("", "add a <rule> with `keys`, `detect` or `pattern`"));
        }
        if let Some(extra) = sections.get(RuleSet::BITS as usize) {
            let message = "a mask takes 64 rules; list several `keys` in one, or add a <filter>";
            return Err(extra.error("", message));
        }
        let mut rules = Self {
            counts: context.kept(),
            ..Self::default()
        };
        let add = |(own, read): (_, Result<_, _>)| rules.add(own, read?, key.as_ref());
        let outcomes: Vec<_> = sections.iter().zip(read).map(add).collect();
        outcomes.into_iter().collect::<Result<(), _>>()?;
        Ok(rules)
    }

    fn add(
        &mut self,
        section: &Section,
        settings: RuleSettings,
        key: Option<&hmac::Key>,
    ) -> Result<(), Invalid> {
        let action = settings.action(section, key)?;
        let bit = 1 << self.list.len();
        let keys = settings.keys.as_deref();
        let detectors = settings.detect.as_deref();
        if keys.is_some_and(<[_]>::is_empty) || detectors.is_some_and(<[_]>::is_empty) {
            return Err(section.error("", "`keys` or `detect` is empty, so nothing is masked"));
        }
        match (keys, detectors.is_some() || settings.pattern.is_some()) {
            (None, false) => {
                return Err(section.error("", "a <rule> needs `keys`, `detect` or `pattern`"));
            }
            (None, true) => self.everywhere |= bit,
            (Some(_), false) => self.whole |= bit,
            (Some(_), true) => {}
        }
        if keys.into_iter().flatten().any(FieldPattern::has_space) {
            let message = "put commas between names, or write one with a space as $['a b']";
            return Err(section.error("keys", message));
        }
        let name = (settings.name).unwrap_or_else(|| (self.list.len() + 1).to_string());
        if self.list.iter().any(|rule| rule.name == name) {
            return Err(section.error("name", "another <rule> of this mask has this name"));
        }
        if settings.pattern.is_some() {
            self.with_pattern |= bit;
        }
        let except = settings.except.as_deref().unwrap_or_default();
        self.paths.add(bit, keys.unwrap_or_default(), except);
        self.list.push(Rule {
            matches: self.counts.lock().entry(name.clone()).or_default().clone(),
            name,
            has_keys: keys.is_some(),
            detectors: detectors.into_iter().flatten().copied().collect(),
            pattern: settings.pattern,
            action,
        });
        Ok(())
    }
}

impl RuleSettings {
    fn action(&self, section: &Section, key: Option<&hmac::Key>) -> Result<Action, Invalid> {
        for (parameter, kind) in [
            ("replacement", Kind::Replace),
            ("keep", Kind::KeepLast),
            ("ipv4_prefix", Kind::Network),
            ("ipv6_prefix", Kind::Network),
        ] {
            if section.has(parameter) && self.action != kind {
                section.warn(parameter, format!("this counts only with `action {kind}`"));
            }
        }
        Ok(match self.action {
            Kind::Remove => Action::Remove,
            Kind::Replace => Action::Replace(self.replacement.clone()),
            Kind::KeepLast => Action::KeepLast(self.keep),
            Kind::Network if self.ipv4_prefix > 32 => {
                return Err(section.error("ipv4_prefix", "an IPv4 address has 32 bits"));
            }
            Kind::Network if self.ipv6_prefix > 128 => {
                return Err(section.error("ipv6_prefix", "an IPv6 address has 128 bits"));
            }
            Kind::Network => Action::Network(self.ipv4_prefix, self.ipv6_prefix),
            Kind::Hash => {
                let message = "a hash needs `hash_key_file` or `hash_key_env` in the <filter>";
                let key = key.ok_or_else(|| section.error("action", message))?;
                Action::Hash(Box::new(key.clone()))
            }
        })
    }
}

/// No message here quotes a value, since the key itself may have been put in its place.
fn hash_key(section: &Section) -> Result<Option<hmac::Key>, Invalid> {
    let settings = Settings::read(section)?;
    if section.value::<Secret>("hash_key")?.is_some() {
        let message = "keep the key out of the conf: use `hash_key_file` or `hash_key_env`";
        return Err(section.error("hash_key", message));
    }
    let (parameter, bytes) = match (settings.hash_key_file, settings.hash_key_env) {
        (None, None) => return Ok(None),
        (Some(path), None) => ("hash_key_file", read_key_file(path)),
        (None, Some(name)) => {
            let value = std::env::var_os(name.expose()).map(|it| it.into_encoded_bytes());
            let unset = "no environment variable has this name; give the name, not the key";
            ("hash_key_env", value.ok_or(unset.to_owned()))
        }
        _ => return Err(section.error("hash_key_file", "keep either this or `hash_key_env`")),
    };
    let bytes = bytes.map_err(|reason| section.error(parameter, reason))?;
    let key = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let key = key.trim_ascii();
    if key.len() < MIN_KEY_BYTES {
        let message = format!(
            "the key is shorter than {MIN_KEY_BYTES} bytes; make one with `openssl rand -hex 32`"
        );
        return Err(section.error(parameter, message));
    }
    Ok(Some(hmac::Key::new(hmac::HMAC_SHA256, key)))
}

fn read_key_file(path: PathBuf) -> Result<Vec<u8>, String> {
    use std::io::Read;

    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_KEY_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read the key: {error}"))?;
    if bytes.len() as u64 > MAX_KEY_FILE_BYTES {
        return Err("this file is too large to be a key".into());
    }
    // Otherwise the same key would give other hashes here than on other hosts.
    if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") {
        return Err("this file is in UTF-16; save it as UTF-8".into());
    }
    Ok(bytes)
}
