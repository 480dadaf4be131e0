//! Finds the records in a chunk, which keeps no boundaries.

use std::io::{self, Read};

use logchute_core::api::{Format, Scratch};
use logchute_core::plural::counted;
use logchute_event::{Event, Record, Time, value_len};

use super::damage;

/// A chunk may have 256 MiB, so it is not read whole.
const READ_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    Lines,
    /// MessagePack values, each followed by this many bytes of line end.
    Packed(usize),
    /// Nothing parts the records, so the chunk is one.
    Whole,
}

impl Framing {
    /// Judges by what `format` makes of a sample.
    pub fn of(format: &dyn Format) -> io::Result<Self> {
        if format.container().is_some() {
            return Err(damage("its lines cannot go into a SequenceFile or Parquet"));
        }
        let (time, record) = (Time::now(), Record::new(&[0x80]));
        let mut sample = Vec::new();
        format.write(
            "tag",
            Event { time, record },
            &mut Scratch::default(),
            &mut sample,
        );
        let is_container = matches!(sample.first(), Some(0x80..=0x9f));
        let after_value = value_len(&sample).map(|length| &sample[length..]);
        Ok(match after_value {
            Some(ending @ ([] | [b'\n'])) if is_container => Self::Packed(ending.len()),
            _ if sample.ends_with(b"\n") => Self::Lines,
            _ => Self::Whole,
        })
    }

    /// The length of the record that `bytes` begin with, if it is all there.
    fn first(self, bytes: &[u8]) -> Option<usize> {
        match self {
            Self::Lines => Some(memchr::memchr(b'\n', bytes)? + 1),
            // The line end is only added where the value's last byte is not one.
            Self::Packed(ending) => {
                let length = value_len(bytes)?;
                let ending = if bytes[length - 1] == b'\n' {
                    0
                } else {
                    ending
                };
                Some(length + ending).filter(|&length| length <= bytes.len())
            }
            Self::Whole => None,
        }
    }

    pub fn split(
        self,
        mut chunk: impl Read,
        mut open_frame: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut bytes = Vec::new();
        loop {
            // As much again, so that a long record is not searched over and over.
            let mut more = chunk.by_ref().take(bytes.len().max(READ_BYTES) as u64);
            if more.read_to_end(&mut bytes).map_err(damage)? == 0 {
                break;
            }
            let mut start = 0;
            while let Some(length) = self.first(&bytes[start..]) {
                open_frame(&bytes[start..start + length])?;
                start += length;
            }
            bytes.drain(..start);
        }
        match self {
            _ if bytes.is_empty() => Ok(()),
            Self::Whole => open_frame(&bytes),
            _ => Err(damage(format!(
                "no whole record is in its last {}",
                counted(bytes.len() as u64, "byte")
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lengths(framing: Framing, chunk: &[u8]) -> io::Result<Vec<usize>> {
        let mut lengths = Vec::new();
        framing.split(chunk, |record| {
            lengths.push(record.len());
            Ok(())
        })?;
        Ok(lengths)
    }

    #[test]
    fn records_are_found_whatever_their_size_and_bytes() {
        let long = [&b"a\n"[..], &vec![b'x'; 3 * READ_BYTES], b"\nb\n"].concat();
        let found = lengths(Framing::Lines, &long).unwrap();
        assert_eq!(found, [2, 3 * READ_BYTES + 1, 2]);
        let packed = b"\x81\xa1\n\x01\n\x81\xa1n\n\x80\n";
        assert_eq!(lengths(Framing::Packed(1), packed).unwrap(), [5, 4, 2]);
        assert_eq!(lengths(Framing::Whole, b"a\nb").unwrap(), [3]);
    }

    #[test]
    fn a_torn_record_is_damage() {
        for (framing, chunk) in [
            (Framing::Lines, &b"a\nb"[..]),
            (Framing::Packed(0), b"\x81"),
        ] {
            let error = lengths(framing, chunk).unwrap_err();
            assert_eq!(error.kind(), io::ErrorKind::InvalidData);
        }
    }
}
