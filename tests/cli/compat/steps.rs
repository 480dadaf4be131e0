//! The steps of `case.json`: what applications, logrotate and senders do around the collector.

use std::fs::{self, File};
use std::io::Write;
use std::net::{TcpStream, UdpSocket};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use serde_json::Value;

use super::events::{encode, unhex};
use super::{Case, files};
use crate::support::{Collector, PATIENCE};

/// The pause after a start, between flush requests, and between the pieces of a TCP stream.
pub const PAUSE: Duration = Duration::from_millis(300);

/// The items of an array that may be absent.
pub fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

/// Performs a step while the collector runs. Gives the collector that runs afterwards.
pub fn perform(step: &Value, case: &Case, collector: Collector) -> Collector {
    let address = ("127.0.0.1", case.input_port);
    if let Some(goal) = step["lines"].as_u64() {
        await_lines(goal as usize, case, &collector);
    } else if step["restart"].is_array() {
        collector.stop();
        items(&step["restart"]).for_each(|step| perform_stopped(step, &case.logs));
        let collector = case.setup.start_with(&mut case.command());
        sleep(PAUSE);
        return collector;
    } else if step["tcp"].is_array() {
        let mut stream = TcpStream::connect(address).unwrap();
        for piece in items(&step["tcp"]) {
            stream.write_all(&payload(piece)).unwrap();
            sleep(PAUSE);
        }
    } else if step["udp"].is_array() {
        let sender = UdpSocket::bind("127.0.0.1:0").unwrap();
        for datagram in items(&step["udp"]) {
            sender.send_to(&payload(datagram), address).unwrap();
        }
    } else {
        perform_stopped(step, &case.logs);
    }
    collector
}

/// Performs a step that needs no collector.
pub fn perform_stopped(step: &Value, logs: &Path) {
    let at = |name: &str| {
        let path = logs.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    };
    let file = |key: &str| -> Option<PathBuf> { step[key].as_str().map(at) };
    let target = || file("to").unwrap();
    if let Some(seconds) = step["wait"].as_f64() {
        sleep(Duration::from_secs_f64(seconds));
    } else if let Some(path) = file("append") {
        let mut log = File::options()
            .append(true)
            .create(true)
            .open(path)
            .unwrap();
        log.write_all(&payload(&step["data"])).unwrap();
    } else if let Some(path) = file("rename") {
        fs::rename(path, target()).unwrap();
    } else if let Some(path) = file("remove") {
        fs::remove_file(path).unwrap();
    } else if let Some(path) = file("copytruncate") {
        fs::copy(&path, target()).unwrap();
        File::create(path).unwrap();
    } else if let Some(path) = file("symlink") {
        symlink(target(), at(".link")).unwrap();
        fs::rename(at(".link"), path).unwrap();
    } else if let Some(path) = file("age") {
        let age = Duration::from_secs_f64(step["seconds"].as_f64().unwrap());
        let log = File::open(path).unwrap();
        log.set_modified(SystemTime::now() - age).unwrap();
    } else if let Some(path) = file("pos_file") {
        let entry = |(name, offset): (&String, &Value)| {
            let (log, offset) = (at(name), offset.as_u64().unwrap());
            let inode = fs::metadata(&log).unwrap().ino();
            format!("{}\t{offset:016x}\t{inode:016x}\n", log.display())
        };
        let entries = step["offsets"].as_object().unwrap().iter().map(entry);
        fs::write(path, entries.collect::<String>()).unwrap();
    } else {
        panic!("unknown step {step}");
    }
}

/// Keeps asking for a flush until HDFS holds that many lines in all.
fn await_lines(goal: usize, case: &Case, collector: &Collector) {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let outcome = files::observe(case.setup.hdfs.files(), false);
        let files = outcome["files"].as_object().unwrap().values();
        let count = files.flat_map(items).count();
        if count >= goal {
            return;
        }
        assert!(
            Instant::now() < deadline,
            "only {count} of {goal} lines arrived: {outcome:#}"
        );
        collector.flush();
        sleep(PAUSE);
    }
}

/// The bytes of a step's data.
fn payload(data: &Value) -> Vec<u8> {
    if let Some(text) = data.as_str() {
        text.into()
    } else if data.is_array() {
        items(data).flat_map(payload).collect()
    } else if let Some(digits) = data.get("$hex") {
        unhex(digits)
    } else if let Some(value) = data.get("$msgpack") {
        encode(value)
    } else if let Some(pair) = data.get("$encode") {
        encode_text(pair[0].as_str().unwrap(), pair[1].as_str().unwrap())
    } else {
        panic!("unknown data {data}")
    }
}

/// Text in the encoding that Python calls `codec`.
fn encode_text(codec: &str, text: &str) -> Vec<u8> {
    let codec = codec.to_lowercase();
    let (units, points) = (text.encode_utf16(), text.chars().map(u32::from));
    let label = match codec.replace(['-', '_'], "").as_str() {
        "utf16le" => return units.flat_map(u16::to_le_bytes).collect(),
        "utf16be" => return units.flat_map(u16::to_be_bytes).collect(),
        "utf32le" => return points.flat_map(u32::to_le_bytes).collect(),
        "utf32be" => return points.flat_map(u32::to_be_bytes).collect(),
        "utf16" => return encode_text("utf-16-le", &format!("\u{feff}{text}")),
        "utf8sig" => return format!("\u{feff}{text}").into(),
        "latin1" | "iso88591" => return points.map(|point| point.try_into().unwrap()).collect(),
        "cp932" | "shiftjis" => "shift_jis".into(),
        _ => codec.replace('_', "-"),
    };
    let encoding = encoding_rs::Encoding::for_label(label.as_bytes());
    let (bytes, _, unmappable) = encoding.expect("a known codec").encode(text);
    assert!(!unmappable, "{codec} cannot hold {text:?}");
    bytes.into()
}
