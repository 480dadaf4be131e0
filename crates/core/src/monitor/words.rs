//! Numbers and names as people read them.

use std::time::Duration;

use indicatif::HumanCount;

use crate::plural::by_count;

/// A time in its two largest units, such as "3 min 20 s".
pub fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        s @ ..60 => format!("{s} s"),
        s @ ..3600 => format!("{} min {} s", s / 60, s % 60),
        s @ ..86400 => format!("{} h {} min", s / 3600, s % 3600 / 60),
        s => format!("{} d {} h", s / 86400, s % 86400 / 3600),
    }
}

pub fn ago(age: Duration) -> String {
    format!("{} ago", duration(age.as_secs_f64()))
}

/// As [`crate::plural::counted`], with the thousands apart.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), by_count(count, "", "s"))
}

/// `text` as one argument of a command that a person may paste.
pub fn shell_word(text: &str) -> String {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "/._-".contains(it);
    match text.chars().all(is_plain) {
        true => text.into(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}
