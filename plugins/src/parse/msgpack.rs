//! MessagePack maps, and arrays of them, for as many events.

use std::sync::Arc;

use logchute_conf::{Invalid, Section};
use logchute_core::{Context, Plugin};
use logchute_event::{DEFAULT_MAX_DEPTH, Value, pack, value_len_within};

use super::convert::{Conversion, Defaults, converting};
use super::rows::Framing;
use super::{ParseError, Parser, Syntax};

pub(crate) const PLUGIN: Plugin<Parser> = Plugin {
    name: "msgpack",
    summary: "MessagePack maps and arrays of maps, one after the other, for as many events.",
    parameters: converting!(),
    configure,
};

struct MessagePack;

fn configure(section: &Section, context: &Context) -> Result<Arc<Parser>, Invalid> {
    let conversion = Conversion::configure(section, Defaults::default(), context)?;
    Ok(Parser::of(MessagePack, conversion))
}

impl Syntax for MessagePack {
    fn framing(&self, _: &[u8]) -> Framing<'_> {
        Framing::Whole
    }

    fn is_binary(&self) -> bool {
        true
    }

    fn split(&self, text: Value<'_>, out: &mut Vec<u8>) -> Result<(), ParseError> {
        let mut rest = text.as_bytes().ok_or(ParseError::NotText)?;
        let (mut items, mut count) = (Vec::with_capacity(rest.len()), 0);
        let mut add = |item| {
            pack::value(&mut items, item);
            count += 1;
        };
        // An empty text is no record, and neither is a rest that cannot be read.
        loop {
            let Ok(len) = value_len_within(rest, DEFAULT_MAX_DEPTH) else {
                add(Value::Nil);
                break;
            };
            match Value::read(&rest[..len]).unwrap_or(Value::Nil) {
                Value::Array(array) => array.items().for_each(&mut add),
                other => add(other),
            }
            rest = &rest[len..];
            // Senders end a value with a line break, since Fluentd's inputs need or remove one.
            if matches!(rest, b"" | b"\n" | b"\r\n") {
                break;
            }
        }
        pack::array(out, count);
        out.extend_from_slice(&items);
        Ok(())
    }
}
