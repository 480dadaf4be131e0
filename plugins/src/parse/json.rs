//! A JSON object, or an array of them for as many events.

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, Size, parameters};

use logchute_core::{Context, Plugin};
use logchute_event::{DEFAULT_MAX_DEPTH, Value, json};

use super::convert::{Conversion, Defaults, converting};
use super::rows::Framing;
use super::{ParseError, Parser, Syntax};

pub(crate) const PLUGIN: Plugin<Parser> = Plugin {
    name: "json",
    summary: "A JSON object, or an array of them for as many events.",
    parameters: converting!(Json),
    configure,
};

parameters! {
    /// These choose among Fluentd's libraries.
    struct Json {
        /// Has no effect.
        json_parser: String = "oj",
        /// Has no effect.
        stream_buffer_size: Size = "8k",
    }
}

fn configure(section: &Section, context: &Context) -> Result<Arc<Parser>, Invalid> {
    let defaults = Defaults {
        is_numeric: true,
        ..Defaults::TIME_FIELD
    };
    let conversion = Conversion::configure(section, defaults, context);
    Ok(Parser::of(Json::read(section)?, conversion?))
}

impl Syntax for Json {
    fn framing(&self, text: &[u8]) -> Framing<'_> {
        let mut lines = text.trim_ascii_start().split(|&byte| byte == b'\n');
        match lines
            .next()
            .and_then(|first| json::Splitter::default().feed(first))
        {
            Some(_) => Framing::Lines,
            None => Framing::Whole,
        }
    }

    fn split(&self, text: Value<'_>, out: &mut Vec<u8>) -> Result<(), ParseError> {
        let text = text.as_bytes().ok_or(ParseError::NoMatch)?;
        json::to_msgpack(text, DEFAULT_MAX_DEPTH, out).map_err(|_| ParseError::NoMatch)
    }
}
