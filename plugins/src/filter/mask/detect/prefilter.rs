//! Which detectors a text needs at all: one pass that looks for the shapes of every match.
//!
//! This is the shift-and algorithm. Each position in a shape has a bit, which is set while the
//! last bytes of the text fit the shape up to there.

use super::{Detector, Detectors};

/// Each match holds one of its detector's shapes. `d` is a digit, `h` a hexadecimal one, `H` that
/// or a colon, `c` a card's first digit, `s` a digit or a separator, and `A`, `R` and `E` are those
/// letters in either case. `1` and `2` are the last two letters of the name of a secret.
const SHAPES: [(Detector, &[u8]); 15] = [
    (Detector::Email, b"@"),
    (Detector::Email, b"%40"),
    (Detector::Card, b"cdddsddddsdsd"),
    (Detector::Ip, b".d."),
    (Detector::Ip, b".dd."),
    (Detector::Ip, b".ddd."),
    (Detector::Ip, b"::"),
    (Detector::Ip, b":h:"),
    (Detector::Ip, b":hh:"),
    (Detector::Ip, b":hhhH"),
    (Detector::Bearer, b"ARER"),
    (Detector::Bearer, b"eyJ"),
    (Detector::UrlSecret, b"@"),
    (Detector::UrlSecret, b"12="),
    (Detector::UrlSecret, b"2]="),
];

const fn fits(symbol: u8, byte: u8) -> bool {
    match symbol {
        b'd' => byte.is_ascii_digit(),
        b'h' => byte.is_ascii_hexdigit(),
        b'H' => byte.is_ascii_hexdigit() || byte == b':',
        b'c' => matches!(byte, b'2'..=b'6'),
        b's' => matches!(byte, b'0'..=b'9' | b' ' | b'-' | b'+' | b'.'),
        b'A' | b'R' | b'E' => byte.to_ascii_uppercase() == symbol,
        b'1' => is_in_endings(byte, 2),
        b'2' => is_in_endings(byte, 1),
        _ => byte == symbol,
    }
}

const fn is_in_endings(byte: u8, from_end: usize) -> bool {
    let mut rest = super::secret::SECRET_ENDINGS.as_slice();
    while let [ending, later @ ..] = rest {
        if ending.as_bytes()[ending.len() - from_end] == byte.to_ascii_lowercase() {
            return true;
        }
        rest = later;
    }
    false
}

struct Bits {
    /// The positions that each byte fits.
    of_byte: [u64; 256],
    firsts: u64,
    /// The last positions of each detector's shapes.
    lasts: [u64; super::ALL.len()],
}

static BITS: Bits = {
    let mut bits = Bits {
        of_byte: [0; 256],
        firsts: 0,
        lasts: [0; super::ALL.len()],
    };
    let (mut shapes, mut position) = (SHAPES.as_slice(), 0);
    while let [(detector, shape), later @ ..] = shapes {
        bits.firsts |= 1 << position;
        let mut index = 0;
        while index < shape.len() * 256 {
            if fits(shape[index / 256], index as u8) {
                bits.of_byte[index % 256] |= 1 << (position + index / 256);
            }
            index += 1;
        }
        position += shape.len();
        bits.lasts[*detector as usize] |= 1 << (position - 1);
        shapes = later;
    }
    bits
};

impl Detectors {
    /// Those that may find something in `text`. For most texts there is none.
    #[inline]
    pub(in crate::filter::mask) fn possible_in(text: &[u8]) -> Self {
        let (mut fitting, mut seen) = (0, 0);
        for &byte in text {
            fitting = (fitting << 1 | BITS.firsts) & BITS.of_byte[usize::from(byte)];
            seen |= fitting;
        }
        if seen & BITS.lasts.iter().fold(0, |all, lasts| all | lasts) == 0 {
            return Self(0);
        }
        let all = super::ALL.into_iter();
        all.filter(|&it| seen & BITS.lasts[it as usize] != 0)
            .collect()
    }
}
