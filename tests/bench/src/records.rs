//! The events that are sent. They are made before the clock starts, from a fixed seed, and vary
//! enough that a compressor finds no more to save than in a real log.

use fastrand::Rng;
use logchute_event::{DEFAULT_MAX_DEPTH, json};
use serde_json::{Value, json};

/// Far more than the window of gzip or LZ4, so that using them again helps neither.
const DISTINCT_RECORDS: usize = 32_000;
/// The same for the dictionaries of a Parquet row group.
const DISTINCT_ROWS: usize = 400_000;

/// One raw line in this many is a health check, which the loads that parse drop.
pub const LINES_PER_HEALTH_CHECK: u64 = 20;
/// The time in the raw lines moves on by a second after this many, as on a small web server.
const LINES_PER_SECOND: usize = 10;

const AGENTS: [&str; 4] = [
    "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) Safari/604.1",
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) Chrome/126.0.0.0 Safari/537.36",
    "okhttp/4.12.0",
];
const SERVICES: [&str; 6] = ["cart", "search", "orders", "profile", "stock", "payments"];
const CITIES: [&str; 5] = ["Zürich", "東京", "São Paulo", "Kraków", "Москва"];

/// A kind of log.
#[derive(Clone, Copy, Debug)]
pub enum Log {
    /// A web server's: nine flat fields of ASCII.
    Access,
    /// The same, with more records before they repeat.
    LongAccess,
    /// A container's: nested, with escapes and non-ASCII.
    Container,
    /// The web server's as it writes it, in the one field `message`.
    Raw,
}

/// One record.
pub struct Record {
    /// As it is sent.
    pub packed: Vec<u8>,
    /// Its size as a line of JSON.
    pub line_bytes: u64,
}

impl Log {
    /// The same records on every call.
    pub fn records(self) -> Vec<Record> {
        let mut rng = Rng::with_seed(1);
        let (make, count): (fn(&mut Rng) -> Value, _) = match self {
            Self::Access => (access, DISTINCT_RECORDS),
            Self::LongAccess => (access, DISTINCT_ROWS),
            Self::Container => (container, DISTINCT_RECORDS),
            Self::Raw => {
                let record = |line| Record::new(&json!({ "message": line }));
                return raw_lines().into_iter().map(record).collect();
            }
        };
        (0..count).map(|_| Record::new(&make(&mut rng))).collect()
    }
}

impl Record {
    fn new(value: &Value) -> Self {
        let line = value.to_string();
        let mut packed = Vec::new();
        json::to_msgpack(line.as_bytes(), DEFAULT_MAX_DEPTH, &mut packed)
            .expect("serde_json writes JSON");
        Self {
            packed,
            line_bytes: line.len() as u64 + 1,
        }
    }
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn access(rng: &mut Rng) -> Value {
    json!({
        "remote": format!("10.{}.{}.{}", rng.u8(..), rng.u8(..), rng.u8(..)),
        "host": format!("web-{:02}", rng.u8(..40)),
        "user": format!("u{}", rng.u32(..100_000)),
        "method": pick(rng, &["GET", "GET", "GET", "POST", "PUT"]),
        "path": format!("/api/v2/{}/{}?page={}", pick(rng, &SERVICES), rng.u32(..1_000_000), rng.u8(..20)),
        "code": pick(rng, &[200, 200, 200, 200, 304, 404, 500]),
        "size": rng.u32(..60_000),
        "referer": format!("https://shop.example.com/{}?from=banner", pick(rng, &SERVICES)),
        "agent": pick(rng, &AGENTS),
    })
}

/// The access log as nginx writes it. The same lines on every call.
pub fn raw_lines() -> Vec<String> {
    let mut rng = Rng::with_seed(1);
    let line = |number: usize| {
        let fields = access(&mut rng);
        let text = |name| fields[name].as_str().unwrap_or_default();
        let [remote, host, user, method, mut path, referer, agent] = [
            "remote", "host", "user", "method", "path", "referer", "agent",
        ]
        .map(text);
        if (number as u64).is_multiple_of(LINES_PER_HEALTH_CHECK) {
            path = "/healthz";
        }
        let (code, size, seconds) = (&fields["code"], &fields["size"], number / LINES_PER_SECOND);
        let time = format!(
            "17/May/2024:09:{:02}:{:02} +0200",
            seconds / 60,
            seconds % 60
        );
        let request = format!(r#""{method} {path} HTTP/1.1" {code} {size}"#);
        format!(r#"{remote} {host} {user} [{time}] {request} "{referer}" "{agent}""#)
    };
    (0..DISTINCT_RECORDS).map(line).collect()
}

fn container(rng: &mut Rng) -> Value {
    let service = pick(rng, &SERVICES);
    let pod = Rng::with_seed(rng.u64(..60)).u64(..);
    json!({
        "log": format!(
            "level={} msg=\"order {} sent to {}\"\ttrace={:016x} file=\"C:\\spool\\{}.tmp\"\n",
            pick(rng, &["info", "info", "warn"]), rng.u32(..), pick(rng, &CITIES), rng.u64(..), rng.u16(..),
        ),
        "stream": pick(rng, &["stdout", "stdout", "stderr"]),
        "seconds": f64::from(rng.u16(1..)) / 1000.0,
        "kubernetes": {
            "namespace_name": "web",
            "pod_name": format!("{service}-{:010x}", pod >> 24),
            "container_name": service,
            "container_image": format!("shop/{service}:1.{}.{}", pod % 40, pod % 7),
            "docker_id": format!("{pod:016x}{:016x}", !pod),
            "host": format!("node-{}.example.com", pod % 30),
            "labels": { "app": service, "tier": "backend", "canary": pod.is_multiple_of(10) },
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_have_the_sizes_that_the_manual_states() {
        let mean = |log: Log| {
            let total: u64 = log.records().iter().map(|record| record.line_bytes).sum();
            total / DISTINCT_RECORDS as u64
        };
        assert_eq!([Log::Access, Log::Container].map(mean), [258, 420]);
    }
}
