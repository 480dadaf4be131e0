//! The logs of Apache and nginx.

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section};
use logchute_core::regexp::{Flags, Regexp};
use logchute_core::{Context, Plugin};
use logchute_event::Value;
use logchute_event::pack::MapWriter;

use super::convert::{Conversion, Converter, Defaults, EventTimeSettings, converting};
use super::regexp::Groups;
use super::time::{TimeParser, TimeType};
use super::{ParseError, Parser, Split, Syntax, regexp, ruby};
use crate::format::ZoneSettings;

pub(crate) const APACHE2: Plugin<Parser> = Plugin {
    name: "apache2",
    summary: "Apache's common and combined log, with numbers as numbers and `-` as nil.",
    parameters: &[EventTimeSettings::DECLARATION],
    configure: configure_apache2,
};

pub(crate) const APACHE: Plugin<Parser> = Plugin {
    name: "apache",
    summary: "Apache's common and combined log, with every field a string.",
    parameters: converting!(),
    configure: |section, context| {
        let path = r"(?<path>[^ ]*) +\S*";
        of_text_fields(
            &line(APACHE_CLIENT, path, QUOTED, ""),
            section,
            ACCESS_TIME,
            context,
        )
    },
};

pub(crate) const NGINX: Plugin<Parser> = Plugin {
    name: "nginx",
    summary: "The default access log of nginx, with every field a string.",
    parameters: converting!(),
    configure: |section, context| {
        let client = "(?<remote>[^ ]*) (?<host>[^ ]*)";
        let forwarded = format!(r#"(?:\s+"?(?<http_x_forwarded_for>{QUOTED})"?)?"#);
        of_text_fields(
            &line(client, &target(QUOTED), QUOTED, &forwarded),
            section,
            ACCESS_TIME,
            context,
        )
    },
};

pub(crate) const APACHE_ERROR: Plugin<Parser> = Plugin {
    name: "apache_error",
    summary: "Apache's error log.",
    parameters: converting!(),
    configure: |section, context| {
        let bracketed = |label: &str, name: &str| format!(r"\[{label}(?<{name}>[^\]]*)\]");
        let (time, level) = (bracketed("[^ ]* ", "time"), bracketed("", "level"));
        let (pid, client) = (bracketed("pid ", "pid"), bracketed("client ", "client"));
        let pattern = format!("^{time} {level}(?: {pid})?(?: {client})? (?<message>.*)$");
        of_text_fields(&pattern, section, Defaults::TIME_FIELD, context)
    },
};

const ACCESS_TIME: Defaults = Defaults {
    time_format: Some("%d/%b/%Y:%H:%M:%S %z"),
    ..Defaults::TIME_FIELD
};

const APACHE_CLIENT: &str = "(?<host>[^ ]*) [^ ]*";

/// What stands between quotes, without and with escaped quotes in it.
const QUOTED: &str = r#"[^"]*"#;
const QUOTED_WITH_ESCAPES: &str = r#"(?:[^"]|\\")*"#;

/// A path that may hold spaces, and the protocol if there is one.
fn target(quoted: &str) -> String {
    format!(r"(?<path>{quoted}?)(?: +\S*)?")
}

fn line(client: &str, target: &str, quoted: &str, after_agent: &str) -> String {
    let who_and_when = format!(r"{client} (?<user>[^ ]*) \[(?<time>[^\]]*)\]");
    let exchange = format!(r#""(?<method>\S+)(?: +{target})?" (?<code>[^ ]*) (?<size>[^ ]*)"#);
    let combined = format!(r#""(?<referer>{quoted})" "(?<agent>{quoted})"{after_agent}"#);
    format!("^{who_and_when} {exchange}(?: {combined})?$")
}

fn of_text_fields(
    pattern: &str,
    section: &Section,
    time: Defaults,
    context: &Context,
) -> Result<Arc<Parser>, Invalid> {
    let pattern = match section.value("expression")? {
        Some(own) => Ok(own),
        None => Regexp::new(pattern, Flags::default()),
    };
    regexp::of_pattern(pattern, (section, "expression"), time, context)
}

fn configure_apache2(section: &Section, context: &Context) -> Result<Arc<Parser>, Invalid> {
    let pattern = line(
        APACHE_CLIENT,
        &target(QUOTED_WITH_ESCAPES),
        QUOTED_WITH_ESCAPES,
        "",
    );
    let pattern = Regexp::new(&pattern, Flags::default()).map_err(|why| section.error("", why))?;
    let zone = ZoneSettings::of(section, true)?;
    let time = TimeParser::new(TimeType::String, ACCESS_TIME.time_format, zone, context);
    let conversion = Conversion::of_time_only(section, Some(("time".to_owned(), time)))?;
    Ok(Parser::of(
        Apache2(Groups::new(pattern, context)),
        conversion,
    ))
}

struct Apache2(Groups);

impl Syntax for Apache2 {
    fn split(&self, text: Value<'_>, out: &mut Vec<u8>) -> Result<(), ParseError> {
        let mut map = MapWriter::new(out);
        self.each(text, |name, value| map.field(name, value))
    }

    fn split_into(&self, text: Value<'_>, record: &mut Converter<'_>) -> Option<Split> {
        Some(self.each(text, |name, value| {
            record.field(Value::Str(name.as_bytes()), value);
        }))
    }
}

impl Apache2 {
    fn each(&self, text: Value<'_>, mut each: impl FnMut(&str, Value<'_>)) -> Split {
        let mut time: &[u8] = b"";
        self.0.each(text, |name, group| {
            let value = match (name, group) {
                ("time", Some(text)) => return time = text,
                ("method" | "path", Some(text)) => Some(Value::Str(text)),
                (_, None | Some(b"-")) => None,
                ("code", Some(text)) => ruby::to_i(text).filter(|&code| code != Value::Uint(0)),
                ("size", Some(text)) => ruby::to_i(text),
                (_, Some(text)) => Some(Value::Str(text)),
            };
            each(name, value.unwrap_or(Value::Nil));
        })?;
        each("time", Value::Str(time));
        Ok(())
    }
}
