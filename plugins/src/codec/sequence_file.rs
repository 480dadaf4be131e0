//! Hadoop's SequenceFile, version 6, with the event's time as key and its line as value.
//!
//! A record arrives as the 8 bytes of the key followed by the line. Every run of records begins with
//! a sync point and none ends with one, because two in a row silently end Hadoop's read.

use std::io;

use logchute_core::api::{Layout, Unit, ValueClass};

use super::{Codec, Compression};

const KEY_LEN: usize = size_of::<i64>();

/// How far apart sync points are, as in Hadoop's writer. A split begins at one.
const SYNC_INTERVAL: usize = 100 * 1024;

pub(super) struct SequenceFile {
    layout: Layout,
    compression: Compression,
    marker: [u8; 16],
}

impl SequenceFile {
    pub(super) fn new(layout: Layout, compression: Compression, marker: [u8; 16]) -> Self {
        Self {
            layout,
            compression,
            marker,
        }
    }

    fn has_blocks(&self) -> bool {
        self.layout.unit == Unit::Block && self.compression != Compression::Text
    }

    fn sync_point(&self, out: &mut Vec<u8>) {
        out.extend((-1i32).to_be_bytes());
        out.extend(self.marker);
    }

    fn value(&self, line: &[u8], out: &mut Vec<u8>) {
        match self.layout.value {
            ValueClass::Text => vint(line.len(), out),
            ValueClass::Bytes => out.extend((line.len() as u32).to_be_bytes()),
        }
        out.extend_from_slice(line);
    }

    fn write_records(&self, records: &[Record<'_>], out: &mut Vec<u8>) -> io::Result<()> {
        let (mut value, mut next_sync) = (Vec::new(), 0);
        for (key, line) in records {
            if out.len() >= next_sync {
                self.sync_point(out);
                next_sync = out.len() + SYNC_INTERVAL;
            }
            value.clear();
            self.value(line, &mut value);
            let start = out.len();
            out.extend([0; 4]);
            out.extend((KEY_LEN as u32).to_be_bytes());
            out.extend_from_slice(*key);
            self.compression.compress(&value, out)?;
            let len = (out.len() - start - 8) as u32;
            out[start..start + 4].copy_from_slice(&len.to_be_bytes());
        }
        Ok(())
    }

    fn write_block(&self, records: &[Record<'_>], out: &mut Vec<u8>) -> io::Result<()> {
        let [mut key_lengths, mut keys, mut value_lengths, mut values] = [const { Vec::new() }; 4];
        for (key, line) in records {
            vint(KEY_LEN, &mut key_lengths);
            keys.extend_from_slice(*key);
            let start = values.len();
            self.value(line, &mut values);
            vint(values.len() - start, &mut value_lengths);
        }
        self.sync_point(out);
        vint(records.len(), out);
        for buffer in [key_lengths, keys, value_lengths, values] {
            let mut compressed = Vec::new();
            self.compression.compress(&buffer, &mut compressed)?;
            text(&compressed, out);
        }
        Ok(())
    }
}

impl Codec for SequenceFile {
    fn header(&self) -> Vec<u8> {
        let value_class = match self.layout.value {
            ValueClass::Text => "Text",
            ValueClass::Bytes => "BytesWritable",
        };
        let class = |name: &str| format!("org.apache.hadoop.io.{name}").into_bytes();
        let codec = self.compression.hadoop_class();
        let mut out = b"SEQ\x06".to_vec();
        text(&class("LongWritable"), &mut out);
        text(&class(value_class), &mut out);
        out.extend([codec.is_some(), self.has_blocks()].map(u8::from));
        if let Some(codec) = codec {
            text(&class(&format!("compress.{codec}")), &mut out);
        }
        let metadata_count = 0u32;
        out.extend(metadata_count.to_be_bytes());
        out.extend(self.marker);
        out
    }

    fn encode(&self, data: &[u8], record_lengths: &[u32], out: &mut Vec<u8>) -> io::Result<()> {
        let records = split(data, record_lengths)
            .ok_or_else(|| io::Error::other("the records were not formatted for a SequenceFile"))?;
        match self.has_blocks() && !records.is_empty() {
            true => self.write_block(&records, out),
            false => self.write_records(&records, out),
        }
    }
}

/// A key and a line.
type Record<'a> = (&'a [u8; KEY_LEN], &'a [u8]);

fn split<'a>(mut data: &'a [u8], lengths: &[u32]) -> Option<Vec<Record<'a>>> {
    let next = |&len: &u32| data.split_off(..len as usize)?.split_first_chunk();
    let records = lengths.iter().map(next).collect::<Option<_>>()?;
    data.is_empty().then_some(records)
}

/// Appends bytes after their length, as Hadoop's `Text` does.
fn text(bytes: &[u8], out: &mut Vec<u8>) {
    vint(bytes.len(), out);
    out.extend_from_slice(bytes);
}

/// Appends Hadoop's variable-length integer.
fn vint(number: usize, out: &mut Vec<u8>) {
    let number = number as u64;
    if number < 128 {
        return out.push(number as u8);
    }
    let zeros = number.leading_zeros() as usize / 8;
    out.push(0x88 + zeros as u8);
    out.extend_from_slice(&number.to_be_bytes()[zeros..]);
}
