//! Finds the chunks that Fluentd left in a buffer per tag. They do not record their tag, so they
//! cannot be imported.

use logchute_conf::Section;

/// Stands for a placeholder of the tag. No path holds it.
pub const ANY_TAG: &str = "\0";

/// A chunk's id has at least this many hex digits.
const ID_DIGITS: usize = 16;

/// Warns at `parameter` if there is a chunk at `path` for any tag.
pub fn warn_of_leftovers(section: &Section, parameter: &str, path: &str) {
    let id = format!(".[bq]{}*", "[0-9a-f]".repeat(ID_DIGITS));
    let (before, is_prefix) = path
        .split_once('*')
        .map_or((path, false), |it| (it.0, true));
    let pieces = before.trim_end_matches('.').split(ANY_TAG);
    let mut stem = String::new();
    for (index, piece) in pieces.enumerate() {
        // Two stars in a row would stand for folders.
        if index > 0 && !stem.ends_with('*') {
            stem.push('*');
        }
        stem += &glob::Pattern::escape(piece);
    }
    let beside = format!("{}*{id}", stem.trim_end_matches('*'));
    let inside = (!is_prefix).then(|| format!("{stem}/*{id}"));
    let found = [beside].into_iter().chain(inside);
    let mut found = found.flat_map(|pattern| glob::glob(&pattern)).flatten();
    if let Some(chunk) = found.find_map(Result::ok) {
        let message = format!(
            "Fluentd has chunks such as {} in a buffer per tag, and logchute does not deliver \
             those; have Fluentd flush them with USR1 before it stops",
            chunk.display()
        );
        section.warn(parameter, message);
    }
}
