//! Printing an event's time, at the cost of one `strftime` a second.

use std::sync::atomic::{AtomicU64, Ordering};

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::api::TimeCache;
use logchute_event::{Time, Zone};

parameters! {
    /// The time zone.
    pub struct ZoneSettings {
        /// Use the zone of this host. That is the default, except for lines that `webhdfs` writes.
        localtime: Option<bool>,
        /// Use UTC.
        utc: Option<bool>,
        /// Use this zone: a name such as `Asia/Tokyo` or an offset such as `+09:00`.
        timezone: Option<String>,
    }
}

impl ZoneSettings {
    /// The zone that a section asks for.
    pub fn of(section: &Section, local_by_default: bool) -> Result<Zone, Invalid> {
        let settings = Self::read(section)?;
        if settings.localtime.is_some() && settings.localtime == settings.utc {
            return Err(section.error("utc", "`utc` contradicts `localtime`; keep one of them"));
        }
        let is_local = settings.localtime.or(settings.utc.map(|utc| !utc));
        let is_local = is_local.unwrap_or(local_by_default);
        zone(section, settings.timezone.as_deref(), is_local)
    }
}

pub(super) fn zone(section: &Section, name: Option<&str>, is_local: bool) -> Result<Zone, Invalid> {
    match name {
        Some(name) => name
            .parse::<Zone>()
            .map_err(|error| section.error("timezone", error.to_string())),
        None if is_local => Ok(Zone::local()),
        None => Ok(Zone::utc()),
    }
}

/// A `time_format` in a zone.
pub(super) struct TimeFormat {
    /// Tells a [`TimeCache`] whose text it holds.
    id: u64,
    zone: Zone,
    /// The format, cut at each fraction of a second. None stands for ISO 8601.
    pieces: Option<Vec<Piece>>,
}

struct Piece {
    format: String,
    is_fraction: bool,
    /// The digits of a fraction, unless it has flags.
    digits: Option<usize>,
}

impl TimeFormat {
    pub(super) fn new(format: Option<&str>, zone: Zone) -> Self {
        static IDS: AtomicU64 = AtomicU64::new(0);
        Self {
            id: IDS.fetch_add(1, Ordering::Relaxed),
            zone,
            pieces: format.map(cut_at_fractions),
        }
    }

    pub(super) fn write(&self, time: Time, cache: &mut TimeCache, out: &mut Vec<u8>) {
        if cache.key != Some((self.id, time.seconds)) {
            self.fill(time, cache);
        }
        let Some(pieces) = &self.pieces else {
            return out.extend_from_slice(&cache.text);
        };
        let mut start = 0;
        for (piece, &end) in pieces.iter().zip(&cache.ends) {
            match piece.digits {
                Some(digits) => fraction(time.nanos, digits, out),
                None if piece.is_fraction => self.zone.at(time).strftime(&piece.format, out),
                None => out.extend_from_slice(&cache.text[start..end]),
            }
            start = end;
        }
    }

    fn fill(&self, time: Time, cache: &mut TimeCache) {
        cache.key = Some((self.id, time.seconds));
        cache.text.clear();
        cache.ends.clear();
        let zoned = self.zone.at(time);
        let Some(pieces) = &self.pieces else {
            return zoned.iso8601(&mut cache.text);
        };
        for piece in pieces {
            zoned.strftime(&piece.format, &mut cache.text);
            cache.ends.push(cache.text.len());
        }
    }
}

/// Appends the first digits of a fraction of a second, up to nine.
pub(super) fn fraction(nanos: u32, digits: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let padded = buffer.format(1_000_000_000 + u64::from(nanos));
    out.extend_from_slice(&padded.as_bytes()[1..=digits]);
}

fn cut_at_fractions(format: &str) -> Vec<Piece> {
    let whole_seconds = |format: &str| Piece {
        format: format.to_owned(),
        is_fraction: false,
        digits: None,
    };
    let (mut pieces, mut start, mut at) = (Vec::new(), 0, 0);
    while let Some(found) = format[at..].find('%') {
        let percent = at + found;
        let rest = format[percent + 1..].trim_start_matches(|c| "-_^#0123456789".contains(c));
        at = format.len() - rest.len() + usize::from(rest.starts_with(['%', 'L', 'N']));
        if !rest.starts_with(['L', 'N']) {
            continue;
        }
        let directive = &format[percent..at];
        let digits = match directive.as_bytes() {
            b"%L" => Some(3),
            b"%N" => Some(9),
            [_, width @ b'1'..=b'9', _] => Some(usize::from(width - b'0')),
            _ => None,
        };
        pieces.push(whole_seconds(&format[start..percent]));
        pieces.push(Piece {
            format: directive.to_owned(),
            is_fraction: true,
            digits,
        });
        start = at;
    }
    pieces.push(whole_seconds(&format[start..]));
    pieces
}
