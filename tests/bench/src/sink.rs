//! A server that only counts lines and rows. It speaks enough WebHDFS for a writer that meets no fault,
//! and takes a plain POST from a peer that has no HDFS output.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use flate2::bufread::MultiGzDecoder;
use parking_lot::Mutex;
use parquet::file::metadata::ParquetMetaDataReader;
use serde_json::{Value, json};

use crate::Result;
use crate::process::wait_for;

const READ_BYTES: usize = 256 << 10;
/// Longer than the flush interval: after this much silence a collector has finished.
const QUIET: Duration = Duration::from_millis(1500);
/// More than any footer of the benchmark's Parquet files.
const FOOTER_BYTES: usize = 4 << 20;
const DATANODE_MARK: &str = "&datanode=true";

/// What is wrong with the pretended cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Fault {
    #[default]
    None,
    /// Every connection is closed unanswered.
    Away,
    /// Paths that hold this text may not be written.
    Denied(String),
}

/// What has come in.
#[derive(Clone, Copy, Debug)]
pub struct Arrived {
    pub lines: u64,
    /// As they were sent, so after compression.
    pub bytes: u64,
    pub last: Instant,
}

struct State {
    fault: Fault,
    closed: bool,
    lengths: HashMap<String, u64>,
    folders: HashSet<String>,
    arrived: Arrived,
    markers: u64,
    /// Gzip bodies, which are counted once the clock has stopped.
    unopened: Vec<Vec<u8>>,
}

/// The server. It stops when dropped.
pub struct Sink {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

struct Session {
    reader: BufReader<TcpStream>,
    state: Arc<Mutex<State>>,
    gzip: bool,
}

/// Counts the newlines written to it.
#[derive(Default)]
pub struct Lines(pub u64);

impl Write for Lines {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += memchr::memchr_iter(b'\n', bytes).count() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Keeps the end of the Parquet file that is written to it.
#[derive(Default)]
struct Footer(Vec<u8>);

impl Write for Footer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() > 4 * FOOTER_BYTES {
            self.0.drain(..self.0.len() - FOOTER_BYTES);
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Footer {
    fn rows(&self) -> Result<u64> {
        let (rest, &[a, b, c, d, ..]) = self.0.split_last_chunk::<8>().ok_or("no footer")?;
        let start = rest
            .len()
            .checked_sub(u32::from_le_bytes([a, b, c, d]) as usize);
        let metadata = ParquetMetaDataReader::decode_metadata(&rest[start.ok_or("no footer")?..])?;
        Ok(metadata.file_metadata().num_rows() as u64)
    }
}

impl Sink {
    pub fn start(gzip: bool) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let address = listener.local_addr()?;
        let state = Arc::new(Mutex::new(State {
            fault: Fault::None,
            closed: false,
            lengths: HashMap::new(),
            folders: HashSet::new(),
            arrived: Arrived {
                lines: 0,
                bytes: 0,
                last: Instant::now(),
            },
            markers: 0,
            unopened: Vec::new(),
        }));
        let shared = Arc::clone(&state);
        thread::spawn(move || {
            let streams = listener.incoming().flatten();
            for stream in streams.take_while(|_| !shared.lock().closed) {
                let session = Session {
                    reader: BufReader::with_capacity(READ_BYTES, stream),
                    state: Arc::clone(&shared),
                    gzip,
                };
                thread::spawn(move || session.serve());
            }
        });
        Ok(Self { address, state })
    }

    pub fn set(&self, fault: Fault) {
        self.state.lock().fault = fault;
    }

    /// How many completion markers have been written.
    pub fn markers(&self) -> u64 {
        self.state.lock().markers
    }

    /// Waits for exactly `lines` lines.
    pub fn expect(&self, lines: u64) -> Result<Arrived> {
        let waited = wait_for("every event to arrive", || {
            self.count_compressed()?;
            Ok((self.state.lock().arrived.lines >= lines).then_some(()))
        });
        let arrived = self.state.lock().arrived;
        match waited {
            Ok(()) if arrived.lines == lines => Ok(arrived),
            Ok(()) => Err(format!("{} lines came for {lines} events", arrived.lines).into()),
            Err(error) => Err(format!("{error}: {} of {lines} came", arrived.lines).into()),
        }
    }

    /// The same for a load that may take minutes: it gives up only once nothing more comes.
    pub fn expect_patiently(&self, lines: u64) -> Result<Arrived> {
        loop {
            let before = self.state.lock().arrived.lines;
            let arrived = self.expect(lines);
            if arrived.is_ok() || self.state.lock().arrived.lines == before {
                return arrived;
            }
        }
    }

    fn count_compressed(&self) -> Result<()> {
        let mut state = self.state.lock();
        if state.arrived.last.elapsed() < QUIET {
            return Ok(());
        }
        let bodies = std::mem::take(&mut state.unopened);
        drop(state);
        let mut lines = Lines::default();
        for body in bodies {
            io::copy(&mut MultiGzDecoder::new(&body[..]), &mut lines)?;
        }
        self.state.lock().arrived.lines += lines.0;
        Ok(())
    }
}

impl Drop for Sink {
    fn drop(&mut self) {
        self.state.lock().closed = true;
        // Wakes the thread that waits in `accept`.
        let _ = TcpStream::connect(self.address);
    }
}

impl Session {
    fn serve(mut self) -> Result<()> {
        self.reader.get_ref().set_nodelay(true)?;
        while let Some((target, length)) = self.read_head()? {
            let fault = self.state.lock().fault.clone();
            let (path, query) = target.split_once('?').unwrap_or((&target, ""));
            let reply = match fault {
                Fault::Away => break,
                Fault::Denied(text) if path.contains(&text) => {
                    exception(403, "AccessControlException", "Permission denied")
                }
                _ if query.is_empty() || query.ends_with(DATANODE_MARK) => {
                    self.take_body(path, length)?;
                    let status = if query.contains("op=CREATE") {
                        201
                    } else {
                        200
                    };
                    reply(status, "", "")
                }
                _ => self.namenode(path, query)?,
            };
            self.reader.get_ref().write_all(reply.as_bytes())?;
        }
        Ok(())
    }

    /// The next request's target and `Content-Length`.
    fn read_head(&mut self) -> Result<Option<(String, u64)>> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            if self.reader.read_until(b'\n', &mut head)? == 0 {
                return Ok(None);
            }
        }
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut request = httparse::Request::new(&mut headers);
        request.parse(&head)?;
        let mut headers = request.headers.iter();
        let length = match headers.find(|h| h.name.eq_ignore_ascii_case("content-length")) {
            Some(header) => str::from_utf8(header.value)?.parse()?,
            None => 0,
        };
        Ok(request.path.map(|target| (target.to_owned(), length)))
    }

    fn take_body(&mut self, path: &str, length: u64) -> Result<()> {
        let mut body = (&mut self.reader).take(length);
        let (mut lines, mut kept) = (Lines::default(), Vec::new());
        let mut footer = path.contains(".parquet").then(Footer::default);
        let out: &mut dyn Write = match &mut footer {
            Some(footer) => footer,
            None if self.gzip => &mut kept,
            None => &mut lines,
        };
        while body.limit() > 0 {
            let taken = out.write(body.fill_buf()?)?;
            if taken == 0 {
                return Err("the body was cut short".into());
            }
            body.consume(taken);
        }
        lines.0 += footer.map_or(Ok(0), |it| it.rows())?;
        let mut state = self.state.lock();
        *state.lengths.entry(path.to_owned()).or_default() += length;
        let (folder, _) = path.rsplit_once('/').unwrap_or_default();
        state.folders.insert(folder.to_owned());
        state.unopened.extend(self.gzip.then_some(kept));
        state.markers += u64::from(path.ends_with("/_SUCCESS"));
        if path.contains("/_manifest/") {
            return Ok(());
        }
        state.arrived.lines += lines.0;
        state.arrived.bytes += length;
        state.arrived.last = Instant::now();
        Ok(())
    }

    fn namenode(&self, path: &str, query: &str) -> Result<String> {
        let op = query.split('&').find_map(|pair| pair.strip_prefix("op="));
        let op = op.unwrap_or_default();
        let length = self.state.lock().lengths.get(path).copied();
        Ok(match (op, length) {
            ("LISTSTATUS", _) => json_reply(200, &json!({"FileStatuses": {"FileStatus": []}})),
            ("LISTSTATUS_BATCH", _) => {
                exception(400, "UnsupportedOperationException", "not supported")
            }
            ("CREATE", _) | ("APPEND", Some(_)) => {
                let host = self.reader.get_ref().local_addr()?;
                let location = format!("Location: http://{host}{path}?op={op}{DATANODE_MARK}\r\n");
                reply(307, &location, "")
            }
            ("GETFILESTATUS", None) if self.state.lock().folders.contains(path) => {
                let status = json!({"type": "DIRECTORY", "length": 0, "pathSuffix": ""});
                json_reply(200, &json!({"FileStatus": status}))
            }
            (_, None) => exception(404, "FileNotFoundException", "File does not exist"),
            ("GETFILESTATUS", Some(length)) => {
                let status = json!({"type": "FILE", "length": length, "pathSuffix": ""});
                json_reply(200, &json!({"FileStatus": status}))
            }
            ("RENAME", Some(length)) => {
                let mut pairs = form_urlencoded::parse(query.as_bytes());
                let (_, to) = pairs
                    .find(|(name, _)| name == "destination")
                    .ok_or("no destination")?;
                let lengths = &mut self.state.lock().lengths;
                lengths.remove(path);
                lengths.insert(to.into_owned(), length);
                json_reply(200, &json!({"boolean": true}))
            }
            ("TRUNCATE", Some(length)) => exception(
                400,
                "HadoopIllegalArgumentException",
                &format!("Cannot truncate to a larger file size. Current size: {length}, ."),
            ),
            _ => exception(400, "UnsupportedOperationException", "not supported"),
        })
    }
}

fn reply(status: u16, headers: &str, body: &str) -> String {
    let length = body.len();
    format!("HTTP/1.1 {status} Sink\r\n{headers}Content-Length: {length}\r\n\r\n{body}")
}

fn json_reply(status: u16, body: &Value) -> String {
    let body = body.to_string();
    reply(status, "Content-Type: application/json\r\n", &body)
}

fn exception(status: u16, name: &str, message: &str) -> String {
    let exception = json!({"exception": name, "message": message});
    json_reply(status, &json!({"RemoteException": exception}))
}

#[cfg(test)]
mod tests {
    use flate2::write::GzEncoder;

    use super::*;

    fn post(sink: &Sink, body: &[u8]) {
        let mut stream = TcpStream::connect(sink.address).unwrap();
        let length = body.len();
        write!(
            stream,
            "POST / HTTP/1.1\r\ncontent-length: {length}\r\n\r\n"
        )
        .unwrap();
        stream.write_all(body).unwrap();
        stream.read_exact(&mut [0]).unwrap();
    }

    #[test]
    fn a_doubled_line_fails_the_run() {
        let sink = Sink::start(false).unwrap();
        post(&sink, b"a\nb\nb\n");
        let error = sink.expect(2).unwrap_err();
        assert_eq!(error.to_string(), "3 lines came for 2 events");
    }

    #[test]
    fn every_gzip_member_is_counted() {
        let mut member = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        member.write_all(b"a\nb\n").unwrap();
        let body = member.finish().unwrap().repeat(2);
        let sink = Sink::start(true).unwrap();
        post(&sink, &body);
        assert_eq!(sink.expect(4).unwrap().bytes, body.len() as u64);
    }
}
