//! The senders of a source as lines of text.

use indicatif::HumanCount;
use logchute_core::monitor::duration;
use logchute_core::monitor::report::{Acks, Input, Sender};

use super::text::more;

/// Shows at most `most` senders.
pub fn lines(input: &Input, now: f64, most: usize) -> Vec<String> {
    let shown = &input.senders[..input.senders.len().min(most)];
    let width = shown.iter().map(|it| it.address.len()).fold(15, usize::max);
    let row = |[address, acks, rate, seen, tags]: [&str; 5]| {
        format!("  {address:<width$}  {acks:<6} {rate:>9}  {seen:<22} {tags}")
    };
    let mut lines = vec![row(["SENDER", "ACKS", "EVENTS/S", "LAST SEEN", "TAGS"])];
    for sender in shown {
        let acks = match sender.acks {
            Acks::Yes => "yes",
            Acks::Partly => "PARTLY",
            Acks::No => "NO",
            Acks::Unavailable => "n/a",
        };
        let rate = match sender.rate {
            ..10.0 => format!("{:.1}", sender.rate),
            rate => HumanCount(rate.round() as u64).to_string(),
        };
        let idle = duration(now - sender.last_seen);
        let seen = match sender.is_silent {
            true => format!("SILENT for {idle}"),
            false => format!("{idle} ago"),
        };
        lines.push(row([&sender.address, acks, &rate, &seen, &tags(sender)]));
    }
    lines.extend(more(input.senders.len() as u64, shown.len()));
    if input.has_more_senders {
        lines.push("  and others that were seen longer ago".into());
    }
    lines
}

fn tags(sender: &Sender) -> String {
    let is_marked = |tag| sender.acks == Acks::Partly && sender.tags_without_acks.contains(tag);
    let tags = sender.tags.iter().map(|tag| match is_marked(tag) {
        true => format!("{tag} (no acks)"),
        false => tag.clone(),
    });
    let others = sender.has_more_tags.then(|| "and others".into());
    Vec::from_iter(tags.chain(others)).join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn silence_and_the_tags_without_acks_stand_out() {
        let sender = Sender {
            address: "10.0.0.1".into(),
            tags: vec!["a".into(), "b".into()],
            tags_without_acks: vec!["b".into()],
            acks: Acks::Partly,
            is_silent: true,
            ..Sender::default()
        };
        let input = Input {
            senders: vec![sender; 3],
            ..Input::default()
        };
        let text = lines(&input, 200.0, 1)[1..].join(" ");
        assert_eq!(
            Vec::from_iter(text.split_whitespace()).join(" "),
            "10.0.0.1 PARTLY 0.0 SILENT for 3 min 20 s a, b (no acks) and 2 more"
        );
    }
}
