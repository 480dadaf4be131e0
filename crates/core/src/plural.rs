//! Counts in messages.

/// `count` and a noun whose plural ends in s: "1 event", "2 events".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", by_count(count, "", "s"))
}

/// The words that follow `count`.
pub fn by_count<'a>(count: u64, one: &'a str, other: &'a str) -> &'a str {
    if count == 1 { one } else { other }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_one_takes_the_singular() {
        let texts = [0, 1, 2].map(|count| super::counted(count, "event"));
        assert_eq!(texts, ["0 events", "1 event", "2 events"]);
    }
}
