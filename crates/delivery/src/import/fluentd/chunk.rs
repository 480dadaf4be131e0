//! One chunk of Fluentd's: finished records, perhaps compressed, and a `.meta` file beside them.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;

use logchute_core::placeholder::Origin;
use logchute_event::{FieldPath, Record, Value, text, value_len};

use super::damage;

/// An id begins with the time of its making: microseconds, in this many hex digits.
const ID_TIME_DIGITS: usize = 13;

#[derive(Clone)]
pub struct Chunk {
    pub path: PathBuf,
    /// In hex, and longer than [`ID_TIME_DIGITS`].
    pub id: String,
    pub bytes: u64,
    /// The tag or the one field that `file_single` puts in the name.
    pub key: Option<String>,
}

impl Chunk {
    pub fn meta_path(&self) -> PathBuf {
        self.path.with_added_extension("meta")
    }

    /// What its events have in common, and a second of their slice. `None` if nothing says.
    pub fn origin(&self, fields: &[FieldPath]) -> io::Result<Option<(Origin, i64)>> {
        let made = i64::from_str_radix(&self.id[..ID_TIME_DIGITS], 16).map_err(damage)? / 1_000_000;
        if let Some(key) = &self.key {
            let key = percent_encoding::percent_decode_str(key).decode_utf8_lossy();
            let values = fields.iter().map(|it| (it.clone(), key.as_bytes().into()));
            let (values, tag) = (values.collect(), Some(key.into_owned()));
            return Ok(Some((Origin { tag, values }, made)));
        }
        let bytes = match fs::read(self.meta_path()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            bytes => bytes.map_err(damage)?,
        };
        let meta = read_meta(&bytes).ok_or_else(|| damage("its .meta file is damaged"))?;
        let seconds = match meta.get("timekey") {
            Some(Value::Uint(seconds)) => seconds as i64,
            Some(Value::Int(seconds)) => seconds,
            _ => made,
        };
        let tag = meta.get("tag").and_then(Value::as_bytes);
        let tag = tag.map(|tag| String::from_utf8_lossy(tag).into_owned());
        let values = match meta.get("variables") {
            Some(Value::Map(variables)) => variables.entries().filter_map(variable).collect(),
            _ => Vec::new(),
        };
        Ok(Some((Origin { tag, values }, seconds)))
    }

    /// Its records. The bytes say whether they are compressed, as the conf may have changed.
    pub fn open(&self) -> io::Result<Box<dyn Read>> {
        let mut file = BufReader::new(File::open(&self.path).map_err(damage)?);
        Ok(match file.fill_buf().map_err(damage)? {
            [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(file)?),
            _ => Box::new(file),
        })
    }

    pub fn remove(&self) -> io::Result<()> {
        if fs::metadata(&self.path).is_ok_and(|now| now.len() != self.bytes) {
            return Err(io::Error::other(
                "it has changed; is Fluentd still running?",
            ));
        }
        for path in [&self.path, &self.meta_path()] {
            match fs::remove_file(path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                removed => removed?,
            }
        }
        File::open(self.path.with_file_name("."))?.sync_all()
    }
}

/// A map, behind a mark and a length unless an early v1 wrote it. Stale bytes may follow.
fn read_meta(bytes: &[u8]) -> Option<Record<'_>> {
    let ([0xc1, 0, _, _, _, _, map @ ..] | map) = bytes;
    match Value::read(&map[..value_len(map)?])? {
        Value::Map(meta) if meta.get("id").is_some() => Some(meta),
        _ => None,
    }
}

fn variable((name, value): (Value<'_>, Value<'_>)) -> Option<(FieldPath, Vec<u8>)> {
    let mut written = Vec::new();
    text::to_s(value, &mut written);
    Some((name.as_str()?.parse().ok()?, written))
}
