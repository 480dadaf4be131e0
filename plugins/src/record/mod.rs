//! What the filters and outputs that take a `<record>` section share.

mod compile;
mod encoding;
pub(crate) mod modifier;
mod template;

use logchute_core::Warning;
use logchute_core::api::Filtered;
use logchute_event::{Time, Value};

use crate::parse::ruby::{is_decimal, to_f};
pub(crate) use compile::{Syntax, parameters_of};
pub(crate) use template::{Failure, Fields};

/// The verdict on an event that goes to `@ERROR` and no further.
pub(crate) fn rejected(reason: String) -> Filtered {
    let then = Box::new(Filtered::Drop);
    Filtered::Error { reason, then }
}

impl From<Failure<'_>> for Filtered {
    fn from(failure: Failure<'_>) -> Self {
        rejected(failure.to_string())
    }
}

/// The time in the field that `renew_time_key` names.
pub(crate) fn renewed_time(value: Value<'_>, unlikely_time: &Warning) -> Result<Time, String> {
    let refusal = "the field that renew_time_key names is not a number of seconds";
    // Ruby takes the float's exact value and cuts it off, so `.123` may give 122 ms.
    let seconds = to_f(value).ok_or(refusal)?;
    let nanos = ((seconds - seconds.floor()) * 1e9) as u32;
    let time = Time {
        nanos: nanos.min(999_999_999),
        ..Time::from_float(seconds.floor()).ok_or(refusal)?
    };
    let is_text = value.as_bytes().is_some_and(|text| !is_decimal(text));
    if is_text || value == Value::Nil || time.is_too_large_for_seconds() {
        let message = format_args!(
            "the field that renew_time_key names is read as {} Unix seconds, as in Fluentd; \
             read a date or milliseconds with a `parser` filter and its `time_format`",
            time.seconds
        );
        unlikely_time.raise(1, message);
    }
    Ok(time)
}
