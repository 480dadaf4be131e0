//! From `events.jsonl` to frames.

use std::io::Write;

use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::support::pack;

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn unhex(digits: &Value) -> Vec<u8> {
    let byte = |pair| u8::from_str_radix(str::from_utf8(pair).unwrap(), 16).unwrap();
    digits
        .as_str()
        .unwrap()
        .as_bytes()
        .chunks(2)
        .map(byte)
        .collect()
}

/// Each frame, with its chunk id.
pub fn frames(lines: &str, mode: &str) -> Vec<(Vec<u8>, String)> {
    let lines = lines.lines().filter(|line| !line.is_empty());
    let events: Vec<Value> = lines
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let runs = events.chunk_by(|left, right| mode != "message" && left[0] == right[0]);
    let frame = |(number, run): (usize, &[Value])| {
        let (tag, chunk) = (&run[0][0], format!("chunk-{number}"));
        let entries: Vec<Value> = run
            .iter()
            .map(|event| json!([event[1], event[2]]))
            .collect();
        let packed: Vec<u8> = entries.iter().flat_map(encode).collect();
        let frame = match mode {
            "message" => json!([tag, run[0][1], run[0][2], { "chunk": chunk }]),
            "forward" => json!([tag, entries, { "chunk": chunk }]),
            "packed" => json!([tag, { "$bin": hex(&packed) }, { "chunk": chunk }]),
            "gzip" => {
                let mut encoder = GzEncoder::new(Vec::new(), Default::default());
                encoder.write_all(&packed).unwrap();
                let body = hex(&encoder.finish().unwrap());
                json!([tag, { "$bin": body }, { "chunk": chunk, "compressed": "gzip" }])
            }
            _ => panic!("unknown mode {mode}"),
        };
        (encode(&frame), chunk)
    };
    runs.enumerate().map(frame).collect()
}

pub fn encode(value: &Value) -> Vec<u8> {
    let mut out = Vec::new();
    match value {
        Value::Array(items) => {
            rmp::encode::write_array_len(&mut out, items.len() as u32).unwrap();
            out.extend(items.iter().flat_map(encode));
        }
        Value::Object(fields) => {
            let first = fields.iter().next();
            return first
                .and_then(|(key, inner)| escape(key, inner))
                .unwrap_or_else(|| {
                    let pairs: Vec<Value> = fields.iter().map(|pair| json!(pair)).collect();
                    escape("$map", &pairs.into()).unwrap()
                });
        }
        scalar => out = pack(scalar),
    }
    out
}

fn escape(key: &str, inner: &Value) -> Option<Vec<u8>> {
    let number = || {
        inner
            .as_f64()
            .unwrap_or_else(|| inner.as_str().unwrap().parse().unwrap())
    };
    let mut out = Vec::new();
    match key {
        "$time" => {
            let half = |index: usize| (inner[index].as_u64().unwrap() as u32).to_be_bytes();
            out = [&[0xD7, 0][..], &half(0), &half(1)].concat();
        }
        "$bin" => rmp::encode::write_bin(&mut out, &unhex(inner)).unwrap(),
        "$str" => {
            rmp::encode::write_str_len(&mut out, unhex(inner).len() as u32).unwrap();
            out.extend(unhex(inner));
        }
        "$ext" => {
            let (kind, payload) = (inner[0].as_i64().unwrap() as i8, unhex(&inner[1]));
            rmp::encode::write_ext_meta(&mut out, payload.len() as u32, kind).unwrap();
            out.extend(payload);
        }
        "$raw" => out = unhex(inner),
        "$f32" => rmp::encode::write_f32(&mut out, number() as f32).unwrap(),
        "$f64" => rmp::encode::write_f64(&mut out, number()).unwrap(),
        "$map" => {
            let pairs = inner.as_array().unwrap();
            rmp::encode::write_map_len(&mut out, pairs.len() as u32).unwrap();
            out.extend(
                pairs
                    .iter()
                    .flat_map(|pair| [&pair[0], &pair[1]])
                    .flat_map(encode),
            );
        }
        _ => return None,
    }
    Some(out)
}
