//! A `path` with its placeholders.
//!
//! - What a sender gives stays inside the one component where its placeholder stands. Only the
//!   conf's `${escaped_tag:/}` gives each part of a tag a component of its own.
//! - A resolved path holds a control character only where something is yet to be drawn.

mod escape;
mod origin;
mod partition;
mod reverse;
mod tag_range;
mod warnings;
mod wildcard;

use std::time::Duration;

use logchute_event::{FieldPath, Time, Zone};

pub use origin::Origin;
pub use partition::{DEFAULT_PARTITION, PartitionText, Partitioning};
pub use tag_range::TagRange;

use escape::Piece;

/// Stands for `${chunk_id}` until a batch has one. No value can give a control character.
const CHUNK_ID: char = '\u{1}';
/// Stands for a UUID likewise.
const UUID: char = '\u{2}';
/// Stands for a file's number in the last component of a path.
pub const INDEX: char = '\u{3}';

/// The kind of the warning that counts events for which a placeholder gives nothing.
pub const EMPTY_WARNING: &str = "empty_placeholder";

/// The most components that `${escaped_tag:/}` gives, as file systems limit a path's depth and
/// length. The last one has the rest of the tag.
const MAX_TAG_COMPONENTS: usize = 12;

const HOUR_SECONDS: i64 = 3600;
const DAY_SECONDS: i64 = 86_400;

#[derive(Clone, Debug)]
enum Part {
    /// A strftime format.
    Text(String),
    Fixed(String),
    Host(String),
    Tag,
    TagWord(isize),
    TagRange(TagRange),
    /// The tag with this in place of each dot.
    EscapedTag(String),
    Field(usize),
}

impl Part {
    /// The letters of its strftime directives.
    fn directives(&self) -> impl Iterator<Item = char> {
        directives(match self {
            Self::Text(format) => format,
            _ => "",
        })
    }

    fn has_time(&self) -> bool {
        self.directives().next().is_some()
    }
}

/// A path that is resolved per tag, slice and record fields.
#[derive(Clone, Debug)]
pub struct PathTemplate {
    components: Vec<Vec<Part>>,
    fields: Vec<FieldPath>,
    is_table: bool,
}

/// The next placeholder: where it begins, its name, and where it ends.
fn next_placeholder(text: &str) -> Option<(usize, &str, usize)> {
    const OLD: [(&str, &str); 5] = [
        ("__HOSTNAME__", "hostname"),
        ("__UUID__", "uuid"),
        ("__UUID_RANDOM__", "uuid"),
        ("__UUID_HOSTNAME__", "uuid:hostname"),
        ("__UUID_TIMESTAMP__", "uuid:timestamp"),
    ];
    text.char_indices().find_map(|(start, _)| {
        let rest = &text[start..];
        if let Some((old, name)) = OLD.iter().find(|(old, _)| rest.starts_with(old)) {
            return Some((start, *name, start + old.len()));
        }
        let (name, _) = rest
            .strip_prefix(['$', '%'])?
            .strip_prefix('{')?
            .split_once('}')?;
        Some((start, name, start + name.len() + "${}".len()))
    })
}

impl PathTemplate {
    /// Reads `path`, for a collector on `hostname`.
    pub fn parse(path: &str, hostname: &str) -> Result<Self, String> {
        if path.contains(char::is_control) {
            return Err("the path holds a control character".to_owned());
        }
        let mut template = Self {
            components: vec![Vec::new()],
            fields: Vec::new(),
            is_table: false,
        };
        let mut rest = path;
        while let Some((start, name, end)) = next_placeholder(rest) {
            template.push_text(&rest[..start]);
            // `${index}` is a record's field.
            let part = match &rest[start..end] {
                "%{index}" => Part::Fixed(INDEX.into()),
                _ => template.placeholder(name, hostname)?,
            };
            template.push(part);
            rest = &rest[end..];
        }
        template.push_text(rest);
        Ok(template)
    }

    /// Adds text to the file's name, as it is.
    pub fn push_fixed(&mut self, text: &str) {
        self.push(Part::Fixed(text.to_owned()));
    }

    fn push(&mut self, part: Part) {
        let last = self.components.len() - 1;
        self.components[last].push(part);
    }

    fn push_text(&mut self, text: &str) {
        for (position, piece) in text.split('/').enumerate() {
            let is_doubled =
                self.components.len() > 1 && self.components.last().is_some_and(Vec::is_empty);
            if position > 0 && !is_doubled {
                self.components.push(Vec::new());
            }
            if !piece.is_empty() {
                self.push(Part::Text(piece.to_owned()));
            }
        }
    }

    fn placeholder(&mut self, name: &str, hostname: &str) -> Result<Part, String> {
        let index = name
            .strip_prefix("tag[")
            .and_then(|it| it.strip_suffix(']'));
        if let Some(range) = index.and_then(TagRange::parse) {
            return Ok(Part::TagRange(range));
        }
        if let Some(separator) = name.strip_prefix("escaped_tag:") {
            return match separator.contains('/') && separator != "/" {
                true => Err("a `/` between the parts of a tag must stand alone".to_owned()),
                false => Ok(Part::EscapedTag(separator.to_owned())),
            };
        }
        let tag_part = index.and_then(|it| it.parse().ok());
        let is_key = |it: char| it.is_ascii_alphanumeric() || "-_.@".contains(it);
        Ok(match (name, tag_part) {
            ("hostname", _) => Part::Host(hostname.to_owned()),
            ("tag", _) => Part::Tag,
            (_, Some(position)) => Part::TagWord(position),
            ("chunk_id", _) => Part::Fixed(CHUNK_ID.into()),
            ("uuid" | "uuid_flush" | "uuid:random", _) => Part::Fixed(UUID.into()),
            _ if name.starts_with("$.") || (!name.is_empty() && name.chars().all(is_key)) => {
                self.fields
                    .push(name.parse().map_err(|error| format!("{error}"))?);
                Part::Field(self.fields.len() - 1)
            }
            _ => {
                return Err(format!(
                    "`${{{name}}}` is no placeholder; there are ${{hostname}}, ${{tag}}, \
                     ${{tag[N]}}, ${{key}}, ${{$.nested.key}}, ${{chunk_id}} and %{{uuid}}"
                ));
            }
        })
    }

    /// The record fields that [`PathTemplate::resolve`] needs.
    pub fn fields(&self) -> &[FieldPath] {
        &self.fields
    }

    fn parts(&self) -> impl Iterator<Item = &Part> {
        self.components.iter().flatten()
    }

    fn has(&self, stand_in: char) -> bool {
        self.parts()
            .any(|part| matches!(part, Part::Fixed(text) if text.contains(stand_in)))
    }

    /// Whether it holds `${chunk_id}`.
    pub fn has_chunk_id(&self) -> bool {
        self.has(CHUNK_ID)
    }

    /// Whether every file gets a name of its own, by a chunk id or a UUID.
    pub fn is_drawn(&self) -> bool {
        self.has(CHUNK_ID) || self.has(UUID)
    }

    /// Whether it holds `%{index}`.
    pub fn has_index(&self) -> bool {
        self.has(INDEX)
    }

    /// Whether it holds any of these strftime directives, with or without flags.
    pub fn has_directive(&self, letters: &str) -> bool {
        self.parts()
            .flat_map(Part::directives)
            .any(|letter| letters.contains(letter))
    }

    /// A second, a minute or an hour, if it names one.
    pub fn finest_unit(&self) -> Option<Duration> {
        let mut units = [("S", 1), ("M", 60), ("H", 3600)].into_iter();
        let (_, seconds) = units.find(|(letter, _)| self.has_directive(letter))?;
        Some(Duration::from_secs(seconds))
    }

    /// Whether it depends on the time.
    pub fn has_time(&self) -> bool {
        self.parts().any(Part::has_time)
    }

    /// At most how long after a slice another one resolves to the same path; `None` for no limit.
    pub fn period_seconds(&self) -> Option<i64> {
        let has_month = self.has_directive("mbBhFDs");
        let has_day = self.has_directive("j") || (has_month && self.has_directive("deFDs"));
        let seconds = match (has_day, has_month) {
            (true, _) if self.has_directive("HkRTs") => HOUR_SECONDS,
            (true, _) => DAY_SECONDS,
            (false, true) => 31 * DAY_SECONDS,
            (false, false) => 366 * DAY_SECONDS,
        };
        // An hour more, for the day on which clocks go back.
        self.has_directive("YyFDs")
            .then_some(seconds + HOUR_SECONDS)
    }

    /// The path of the deepest folder that is named for a time, if there is one.
    pub fn time_folder(&self) -> Option<Self> {
        let (_name, folders) = self.components.split_last()?;
        let deepest = folders
            .iter()
            .rposition(|parts| parts.iter().any(Part::has_time))?;
        Some(Self {
            components: folders[..=deepest].to_vec(),
            fields: self.fields.clone(),
            ..*self
        })
    }

    /// The path of events with this tag, slice and text of the fields.
    pub fn resolve<'a>(
        &'a self,
        tag: &'a str,
        slice: i64,
        zone: &Zone,
        values: &[&'a [u8]],
    ) -> String {
        let mut names = Vec::new();
        self.each_component(tag, slice, zone, values, |parts, pieces| {
            let mut name = escape::component(pieces, self.is_table);
            if self.is_table && partition::lacks_value(parts, &name) {
                name.push_str(DEFAULT_PARTITION);
            }
            names.push(name);
        });
        names.join("/")
    }

    /// The same for a name that is no path, so that its values need no escapes.
    pub fn resolve_name(&self, tag: &str, slice: i64, zone: &Zone, values: &[&[u8]]) -> Vec<u8> {
        let mut components = Vec::new();
        self.each_component(tag, slice, zone, values, |_, pieces| {
            components.push(Vec::from_iter(
                pieces.iter().flat_map(Piece::bytes).copied(),
            ));
        });
        components.join(&b'/')
    }

    /// Gives `visit` the pieces of each component of that path, and the parts that they are from.
    fn each_component<'a>(
        &'a self,
        tag: &'a str,
        slice: i64,
        zone: &Zone,
        values: &[&'a [u8]],
        mut visit: impl FnMut(&[Part], &[Piece<'a>]),
    ) {
        let value = |text: &'a str| Piece::Value(text.as_bytes().into());
        let mut pieces = Vec::new();
        for parts in &self.components {
            for part in parts {
                let piece = match part {
                    Part::Text(format) => Piece::Literal(strftime(format, slice, zone)),
                    Part::Fixed(text) => Piece::Literal(text.clone()),
                    Part::Host(name) => value(name),
                    Part::Tag => value(tag),
                    Part::TagWord(position) => value(tag_part(tag, *position)),
                    Part::TagRange(range) => value(range.of(tag)),
                    Part::EscapedTag(separator) if separator == "/" => {
                        let mut words = tag.splitn(MAX_TAG_COMPONENTS, '.');
                        let mut last = words.next().unwrap_or_default();
                        for word in words {
                            pieces.push(value(std::mem::replace(&mut last, word)));
                            visit(parts, &std::mem::take(&mut pieces));
                        }
                        value(last)
                    }
                    Part::EscapedTag(separator) => {
                        Piece::Value(tag.replace('.', separator).into_bytes().into())
                    }
                    Part::Field(position) => {
                        Piece::Value(values.get(*position).copied().unwrap_or_default().into())
                    }
                };
                pieces.push(piece);
            }
            visit(parts, &pieces);
            pieces.clear();
        }
    }
}

fn strftime(format: &str, seconds: i64, zone: &Zone) -> String {
    zone.at(Time::from_seconds(seconds)).format(format)
}

fn directives(format: &str) -> impl Iterator<Item = char> {
    let mut characters = format.chars();
    let next = move || {
        characters.find(|&it| it == '%')?;
        characters.find(|it| !it.is_ascii_digit() && !"-_^#:EO".contains(*it))
    };
    std::iter::from_fn(next).filter(char::is_ascii_alphabetic)
}

/// As Ruby's `split`, which drops empty parts at the end.
fn tag_part(tag: &str, position: isize) -> &str {
    let mut parts = tag.trim_end_matches('.').split('.');
    let part = match usize::try_from(position) {
        Ok(position) => parts.nth(position),
        Err(_) => parts.nth_back(position.unsigned_abs() - 1),
    };
    part.unwrap_or("")
}

/// Gives a resolved path its chunk id and UUID. As in Fluentd, the id begins with the time.
pub fn draw(path: &str, now_millis: i64, random: &mut fastrand::Rng) -> String {
    let chunk_id = ((now_millis as u128 * 1000) << 76) | (random.u128(..) >> 52);
    let version_4 = random.u128(..) & !(0xf << 76 | 0x3 << 62) | (0x4 << 76 | 0x2 << 62);
    let mut uuid = format!("{version_4:032x}");
    [8, 13, 18, 23]
        .into_iter()
        .for_each(|position| uuid.insert(position, '-'));
    path.replace(CHUNK_ID, &format!("{chunk_id:032x}"))
        .replace(UUID, &uuid)
}

/// A resolved path as people read it, with the placeholders that are yet to be drawn.
pub fn display(path: &str) -> String {
    path.replace(CHUNK_ID, "${chunk_id}")
        .replace(UUID, "%{uuid}")
        .replace(INDEX, "%{index}")
}

#[cfg(test)]
mod tests;
