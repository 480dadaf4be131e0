//! `<late>`: bounds on an event's time, and where the events beyond them go.
//!
//! Such an event takes the slice of its arrival, and its record stays as it is. Re-sends are
//! recognised by their receipt or position and not by their keys, so a frame that is judged
//! differently the second time is still stored once.

use std::ops::Range;
use std::time::Duration;

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::placeholder::PathTemplate;
use logchute_core::{Context, Warning};

use crate::schedule::Schedule;

parameters! {
    /// Keeps events with a wrong or very old time out of the folders of that time. They are filed
    /// under the time of their arrival, and their records are not changed.
    pub struct LateSettings in "<late>" {
        /// How long before its arrival an event's time may be.
        max_age: Option<Duration>,
        /// How long after its arrival an event's time may be.
        max_lead: Option<Duration>,
        /// Where the events beyond those bounds go, if not to the output's own path. It takes the
        /// same placeholders.
        path: Option<String>,
    }
}

/// Which bound an event's time is beyond.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Bound {
    Age,
    Lead,
}

/// What `<late>` resolves to.
#[derive(Clone, Debug)]
pub struct Late {
    /// The path for late data, if there is one.
    pub path: Option<PathTemplate>,
    max_age_seconds: Option<i64>,
    max_lead_seconds: Option<i64>,
    too_old: Warning,
    too_far_ahead: Warning,
}

impl Late {
    /// Reads the `<late>` of the output `section`. `template` gets that `<late>` and its path as
    /// typed, and treats the path as the output treats its own.
    pub fn read(
        section: &Section,
        context: &Context,
        schedule: &Schedule,
        template: impl FnOnce(&Section, &str) -> Result<PathTemplate, Invalid>,
    ) -> Result<Option<Self>, Invalid> {
        let Some(late) = section.section("late") else {
            return Ok(None);
        };
        let settings = LateSettings::read(&late)?;
        if section.name() == "secondary" {
            let message = "a <secondary> gets events that are already filed; \
                           move <late> to its primary";
            return Err(late.error("", message));
        }
        if settings.max_age.is_none() && settings.max_lead.is_none() {
            return Err(late.error("", "<late> needs `max_age`, `max_lead` or both"));
        }
        let path = settings.path.map(|it| template(&late, &it)).transpose()?;
        if schedule.slices.is_none() && path.as_ref().is_none_or(PathTemplate::has_time) {
            let message = "the buffer has no slices, so nothing can be filed by its arrival; \
                           add `time` to the keys of <buffer>, or give <late> a `path` without a time";
            return Err(late.error("", message));
        }
        let seconds = |it: Duration| i64::try_from(it.as_secs()).unwrap_or(i64::MAX);
        Ok(Some(Self {
            path,
            max_age_seconds: settings.max_age.map(seconds),
            max_lead_seconds: settings.max_lead.map(seconds),
            too_old: context.warning("too_old"),
            too_far_ahead: context.warning("too_far_ahead"),
        }))
    }

    /// The bound that the second `time` is beyond, and the seconds of which the same is true.
    pub(crate) fn judge(&self, time: i64, now: i64) -> (Option<Bound>, Range<i64>) {
        let start = (self.max_age_seconds).map_or(i64::MIN, |age| now.saturating_sub(age));
        let last = (self.max_lead_seconds).map_or(i64::MAX, |lead| now.saturating_add(lead));
        let end = last.saturating_add(1);
        if time < start {
            (Some(Bound::Age), i64::MIN..start)
        } else if time > last {
            (Some(Bound::Lead), end..i64::MAX)
        } else {
            (None, start..end)
        }
    }

    /// Counts and logs events of `tag`, of which the first is `seconds` from its arrival.
    pub(crate) fn warn(&self, bound: Bound, tag: &str, events: u64, seconds: u64) {
        let (warning, side, parameter) = match bound {
            Bound::Age => (&self.too_old, "old", "max_age"),
            Bound::Lead => (&self.too_far_ahead, "ahead", "max_lead"),
        };
        let place = match self.path {
            Some(_) => "goes to the path of <late>",
            None => "is filed under its arrival",
        };
        let message = format_args!(
            "an event tagged {tag:?} is {seconds} s {side}, which is beyond `{parameter}`, so it \
             {place}; check its sender's clock and backlog"
        );
        warning.raise(events, message);
    }
}

#[cfg(test)]
mod tests {
    use logchute_core::testing;

    use super::*;

    fn late(max_age_seconds: Option<i64>, max_lead_seconds: Option<i64>) -> Late {
        let (_, context) = testing::section("<match>\n</match>");
        Late {
            path: None,
            max_age_seconds,
            max_lead_seconds,
            too_old: context.warning("too_old"),
            too_far_ahead: context.warning("too_far_ahead"),
        }
    }

    #[test]
    fn a_time_at_a_bound_is_within_it() {
        let late = late(Some(100), Some(10));
        assert_eq!(late.judge(899, 1000), (Some(Bound::Age), i64::MIN..900));
        assert_eq!(late.judge(900, 1000), (None, 900..1011));
        assert_eq!(late.judge(1010, 1000), (None, 900..1011));
        assert_eq!(late.judge(1011, 1000), (Some(Bound::Lead), 1011..i64::MAX));
    }

    #[test]
    fn a_missing_or_huge_bound_lets_every_time_pass() {
        for late in [late(None, None), late(Some(i64::MAX), Some(i64::MAX))] {
            for time in [i64::MIN + 1001, -1, 0, i64::MAX] {
                assert_eq!(late.judge(time, 1000).0, None, "{time}");
            }
        }
    }
}
