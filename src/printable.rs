//! Text from elsewhere, on its way to a terminal or a log.

/// Escapes control characters, so that the text can neither forge a line nor steer a terminal.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        // The ranges are the marks that change the direction of what follows them.
        match c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            true => safe.extend(c.escape_default()),
            false => safe.push(c),
        }
    }
    safe
}

/// Each of `lines` made [`printable`], and ended with a newline.
pub fn printable_lines(lines: &[String]) -> String {
    lines.iter().map(|line| printable(line) + "\n").collect()
}
