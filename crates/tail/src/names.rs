//! What the name of a rotated file says: whose generation it is, and how old.
//!
//! Rotation puts a *stamp* of numbers after a name, as in `app.log.1` and `app.log-20240517`, or
//! before its extension, as in `app-2024-05-17.0.log` and `app.log.2024-05-17.log`.
//! A packer may add its own extension.

/// A stamp with this many digits is a date, which grows with each generation.
const DATE_DIGITS: usize = 6;

/// The formats that are unpacked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    Gzip,
    Zstd,
    Bzip2,
}

/// The name without a packer's extension, and that packer.
pub fn unpacked(name: &str) -> (&str, Option<Packing>) {
    match name.rsplit_once('.') {
        Some((rest, "gz")) => (rest, Some(Packing::Gzip)),
        Some((rest, "zst")) => (rest, Some(Packing::Zstd)),
        Some((rest, "bz2")) => (rest, Some(Packing::Bzip2)),
        _ => (name, None),
    }
}

pub fn is_packed(name: &str) -> bool {
    unpacked(name).1.is_some()
}

/// Whether a packer whose format cannot be read has made the file.
pub fn is_packed_otherwise(name: &str) -> bool {
    let extension = name.rsplit_once('.').map(|it| it.1);
    matches!(
        extension,
        Some("xz" | "lzma" | "lz4" | "lzo" | "zip" | "7z" | "Z")
    )
}

/// The folder of an absolute path, with its last slash, and the name.
pub fn split(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}

/// The name up to its extension, and the rest. Every rotation of `name` begins with the first.
pub fn stem(name: &str) -> (&str, &str) {
    match name.rfind('.') {
        Some(dot) if dot > 0 && !is_stamp(&name[dot..]) => name.split_at(dot),
        _ => (name, ""),
    }
}

fn is_separator(character: char) -> bool {
    matches!(character, '.' | '-' | '_')
}

fn is_in_stamp(character: char) -> bool {
    character.is_ascii_digit() || is_separator(character) || matches!(character, 'T' | ':' | 'Z')
}

fn is_stamp(text: &str) -> bool {
    let numbers = text.strip_prefix(is_separator);
    numbers.is_some_and(|it| it.starts_with(|it: char| it.is_ascii_digit()))
        && text.chars().all(is_in_stamp)
}

/// The stamp of `name`, if that follows all of `base`. Other logs are seldom named like that.
pub fn suffix_stamp<'a>(base: &str, name: &'a str) -> Option<&'a str> {
    let stamp = unpacked(name).0.strip_prefix(base);
    stamp.filter(|it| is_stamp(it))
}

/// The stamp of `name` in either place. `app-2.log` may as well be the log of a second instance.
pub fn stamp<'a>(base: &str, name: &'a str) -> Option<&'a str> {
    let (stem, extension) = stem(base);
    let infix = || {
        let rest = unpacked(name).0.strip_suffix(extension)?;
        suffix_stamp(stem, rest).or(suffix_stamp(base, rest))
    };
    suffix_stamp(base, name).or_else(infix)
}

/// The names from which `name` could come by a stamp at its end, the shortest first.
pub fn suffix_bases(name: &str) -> impl Iterator<Item = &str> {
    let name = unpacked(name).0;
    let starts = name.rmatch_indices(is_separator).map(|(at, _)| at);
    let starts = Vec::from_iter(starts.filter(|&at| at > 0 && is_stamp(&name[at..])));
    starts.into_iter().rev().map(|at| &name[..at])
}

/// The names from which `name` could come by a rotation or by packing.
pub fn bases(name: &str) -> Vec<String> {
    let (plain, packing) = unpacked(name);
    let (stem, extension) = stem(plain);
    let infixed = suffix_bases(stem).filter(|_| !extension.is_empty());
    (suffix_bases(name).map(str::to_owned))
        .chain(
            infixed.map(|base| base.strip_suffix(extension).unwrap_or(base).to_owned() + extension),
        )
        .chain(packing.map(|_| plain.to_owned()))
        .collect()
}

/// What all generations of the log of `name` begin with, also if `name` is itself a rotated one.
pub fn family(name: &str) -> &str {
    suffix_bases(name).next().unwrap_or(unpacked(name).0)
}

/// A name without its numbers. The generations of one log share it.
pub fn shape(name: &str) -> String {
    let words = unpacked(name).0.split(|it: char| it.is_ascii_digit());
    Vec::from_iter(words.filter(|word| !word.is_empty())).join("#")
}

/// The numbers in a name, by which names of one shape are ordered.
pub fn numbers(name: &str) -> Vec<u128> {
    let numbers = unpacked(name).0.split(|it: char| !it.is_ascii_digit());
    numbers.filter_map(|it| it.parse().ok()).collect()
}

pub fn is_date(stamp: &str) -> bool {
    stamp.bytes().filter(u8::is_ascii_digit).count() >= DATE_DIGITS
}

/// Such a date has the day or the month first, and does not say which.
pub fn has_year_last(stamp: &str) -> bool {
    matches!(numbers(stamp)[..], [..32, ..32, 1970..10_000, ..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rotated_names_are_told_from_other_files() {
        for (base, name, expected) in [
            ("app.log", "app.log.1", Some(".1")),
            ("app.log", "app.log-20240517.gz", Some("-20240517")),
            ("app.log", "app-2024-05-17.0.log.zst", Some("-2024-05-17.0")),
            ("0.log", "0.log.20240517-094107", Some(".20240517-094107")),
            ("10.0.0.1", "10.0.0.1.2.gz", Some(".2")),
            ("app.log", "app.log.2024-05-17.log", Some(".2024-05-17")),
            ("messages", "messages.3", Some(".3")),
            ("app.log", "app.log", None),
            ("app.log", "app.log.pos", None),
            ("app.log", "app.log.1.bak", None),
            ("app.log", "app2.log", None),
            ("app.log", "app-error.log.1", None),
        ] {
            assert_eq!(stamp(base, name), expected, "{name}");
            assert_eq!(bases(name).contains(&base.to_owned()), expected.is_some());
            assert!(name.starts_with(stem(base).0));
        }
        assert_eq!(suffix_stamp("app.log", "app-2.log"), None);
        assert_eq!(family("app.log.2.gz"), "app.log");
        assert_eq!(shape("app.log.9"), shape("app.log.10.gz"));
        assert!(numbers("app.log.9") < numbers("app.log.10.gz"));
    }
}
