//! Any bytes on a forward connection give the same events and replies however they are cut, and
//! every record that comes out is one whole map.

#![no_main]

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::{Arc, LazyLock, Mutex};

use bytes::BufMut;
use futures_util::FutureExt;
use libfuzzer_sys::fuzz_target;
use logchute_conf::Conf;
use logchute_core::api::{BoxFuture, Connection, Durable, Frame, Receipt, Refusal, Router};
use logchute_event::{Event, Time, Value, json, value_len};
use logchute_net::forward::server::{Rules, Scope, Session, Step};

static SOURCES: LazyLock<[Rules; 3]> = LazyLock::new(|| {
    let guarded = "<security>\nself_hostname h\nshared_key k\n</security>";
    [
        "",
        "source_address_key log\nskip_invalid_event false",
        guarded,
    ]
    .map(|lines| {
        let text = format!(
            "chunk_size_limit 64k\ndecompression_size_limit 256k\nnesting_limit 8\n{lines}\n"
        );
        Rules::configure(Conf::parse("source", text.as_bytes()).unwrap().root()).unwrap()
    })
});

type Events = Vec<(String, Time, Vec<u8>)>;

#[derive(Default)]
struct Collected {
    stored: Arc<Mutex<Events>>,
    staged: Events,
}

impl Router for Collected {
    fn frame(&self) -> Box<dyn Frame> {
        Box::new(Self {
            stored: Arc::clone(&self.stored),
            staged: Vec::new(),
        })
    }
}

impl Frame for Collected {
    fn emit(&mut self, tag: &str, events: &[Event<'_>]) -> Result<(), Refusal> {
        if tag.ends_with('!') {
            return Err(Refusal("not this tag".into()));
        }
        for event in events {
            let record = event.record.bytes();
            assert_eq!(value_len(record), Some(record.len()));
            assert!(matches!(Value::read(record), Some(Value::Map(_))));
            json::write(record, json::Style::Generate, &mut Vec::new());
            self.staged.push((tag.into(), event.time, record.into()));
        }
        Ok(())
    }

    fn submit(self: Box<Self>, _: Option<Receipt>) -> BoxFuture<'static, Result<Durable, Refusal>> {
        self.stored.lock().unwrap().extend(self.staged);
        async { Ok(async { Ok(()) }.boxed()) }.boxed()
    }
}

/// The events, the replies, and whether the connection ended well.
fn play(rules: &Rules, mut bytes: &[u8], read_bytes: usize) -> (Events, Vec<Vec<u8>>, bool) {
    let (router, mut replies) = (Collected::default(), Vec::new());
    let scope = Scope {
        rules,
        router: &router,
        address: Ipv4Addr::LOCALHOST.into(),
        hostname: "",
        now: Time::from_seconds(1),
    };
    let Ok(mut session) = Session::new(Connection::open(), rules, || Ok::<_, Infallible>([0; 16]));
    let ended_well = loop {
        match session.step(scope) {
            Ok(Step::Read) if bytes.is_empty() => break session.finish().is_ok(),
            Ok(Step::Read) => {
                let mut buffer = session.buffer();
                let len = read_bytes.min(bytes.len()).min(buffer.remaining_mut());
                buffer.put_slice(bytes.split_off(..len).unwrap());
            }
            Ok(Step::Busy) => {}
            Ok(Step::Reply(reply)) => replies.push(reply),
            Ok(Step::Submit(submission)) => {
                drop(submission.frame.submit(submission.receipt));
                replies.extend(submission.ack);
            }
            Ok(Step::Close) => break true,
            Err(_) => break false,
        }
    };
    let events = router.stored.lock().unwrap().clone();
    (events, replies, ended_well)
}

fuzz_target!(|bytes: &[u8]| {
    for rules in SOURCES.iter() {
        assert_eq!(
            play(rules, bytes, usize::MAX),
            play(rules, bytes, 1 + bytes.len() % 23)
        );
    }
});
