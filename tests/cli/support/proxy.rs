//! A loopback proxy in front of a forward port, which can lose what passes it.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use logchute_event::{Record, Value, pack, value_len};

use super::wait_until;

/// What becomes of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Pass,
    /// The collector stores it, and the connection is closed in place of the ack.
    LoseAck,
    /// The collector stores it, and the sender waits for the ack.
    HoldAck,
    /// It is kept from the collector until [`Proxy::deliver_delayed`], and the sender waits.
    Delay,
    /// Its ack comes back without the mark, as from a Fluentd.
    PlainAck,
}

struct Shared {
    upstream: u16,
    fate: Box<dyn Fn(usize) -> Fate + Send + Sync>,
    frames: AtomicUsize,
    /// The frames that have met their fate.
    settled: AtomicUsize,
    delayed: Mutex<Vec<Vec<u8>>>,
    is_closed: AtomicBool,
}

/// Once it is dropped, its port refuses connections.
pub struct Proxy(Arc<Shared>, Option<JoinHandle<()>>);

impl Proxy {
    /// `fate` gets the number of each frame, from 1.
    pub fn start(
        port: u16,
        upstream: u16,
        fate: impl Fn(usize) -> Fate + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
        listener.set_nonblocking(true).unwrap();
        let shared = Arc::new(Shared {
            upstream,
            fate: Box::new(fate),
            frames: AtomicUsize::new(0),
            settled: AtomicUsize::new(0),
            delayed: Mutex::default(),
            is_closed: AtomicBool::new(false),
        });
        let own = shared.clone();
        let accept = move || {
            while !own.is_closed.load(SeqCst) {
                let own = own.clone();
                match listener.accept() {
                    Ok((stream, _)) => drop(thread::spawn(move || own.serve(stream))),
                    Err(_) => thread::sleep(Duration::from_millis(2)),
                }
            }
        };
        Self(shared, Some(thread::spawn(accept)))
    }

    #[track_caller]
    pub fn wait_for_frames(&self, count: usize) {
        wait_until("the proxy has had the frames", || {
            self.0.settled.load(SeqCst) >= count
        });
    }

    /// Gives a function that has the collector store the frames that were delayed so far.
    pub fn deliver_delayed(&self) -> impl Fn() + Send + Sync + use<> {
        let shared = self.0.clone();
        move || {
            for frame in shared.delayed.lock().unwrap().drain(..) {
                shared.exchange(&frame).unwrap();
            }
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.0.is_closed.store(true, SeqCst);
        let _ = self.1.take().map(JoinHandle::join);
    }
}

impl Shared {
    fn serve(&self, mut sender: TcpStream) -> io::Result<()> {
        sender.set_nonblocking(false)?;
        loop {
            let frame = read_value(&mut sender)?;
            let fate = (self.fate)(self.frames.fetch_add(1, SeqCst) + 1);
            let mut reply = Vec::new();
            if fate == Fate::Delay {
                self.delayed.lock().unwrap().push(frame);
            } else {
                reply = self.exchange(&frame)?;
            }
            self.settled.fetch_add(1, SeqCst);
            match fate {
                Fate::Pass => sender.write_all(&reply)?,
                Fate::LoseAck => return Ok(()),
                Fate::HoldAck | Fate::Delay => {}
                Fate::PlainAck => {
                    let (id, mut plain) = (Record::new(&reply).get("ack").unwrap(), Vec::new());
                    pack::entries(&mut plain, [(Value::Str(b"ack"), id)]);
                    sender.write_all(&plain)?;
                }
            }
        }
    }

    fn exchange(&self, frame: &[u8]) -> io::Result<Vec<u8>> {
        let mut collector = TcpStream::connect(("127.0.0.1", self.upstream))?;
        collector.write_all(frame)?;
        read_value(&mut collector)
    }
}

/// The peer must send nothing after the value until it has an answer.
fn read_value(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let (mut value, mut piece) = (Vec::new(), vec![0; 64 << 10]);
    while value_len(&value).is_none() {
        match stream.read(&mut piece)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            len => value.extend(&piece[..len]),
        }
    }
    Ok(value)
}
