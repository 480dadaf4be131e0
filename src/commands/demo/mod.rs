//! `logchute demo`: a collector, a WebHDFS, a sender and a log file in one process.

mod log_file;
mod table;
mod watch;

use std::error::Error;
use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use logchute_core::monitor::AGENT_PORT;
use logchute_event::{DEFAULT_MAX_DEPTH, Event, Record, Time, json};
use logchute_net::forward::{Chunk, Client, DEFAULT_PORT, Endpoint, push_entry};
use logchute_simhdfs::{Options, SimHdfs};

use self::log_file::{LogFile, SAMPLE_LINES};
use self::watch::Watch;
use super::{Outcome, print};
use crate::{Blueprint, Collector, ConfSource, Process};

/// Only a broken demo waits this long.
const LANDING_TIMEOUT: Duration = Duration::from_secs(60);

/// The events that `demo.conf` also writes as a table.
const TABLE_TAG: &str = "web.access";

/// A tag, how many seconds ago, and a record. The first is late, and goes to its own hour's file.
const SAMPLES: [(&str, i64, &str); 5] = [
    (
        "web.access",
        3600,
        r#"{"method":"GET","path":"/","status":200}"#,
    ),
    (
        "web.access",
        0,
        r#"{"method":"GET","path":"/cart","status":200}"#,
    ),
    (
        "web.access",
        0,
        r#"{"method":"POST","path":"/pay","status":502}"#,
    ),
    (
        "app.payments",
        0,
        r#"{"level":"error","message":"timed out"}"#,
    ),
    (
        "app.payments",
        0,
        r#"{"level":"info","message":"paid","city":"東京"}"#,
    ),
];

/// The options of `logchute demo`.
#[derive(Args)]
#[command(after_help = "Examples:
  logchute demo                 Send samples, show what landed, and keep listening
  logchute demo --once          Exit after the samples
  logchute demo --dir trial     Keep the files in ./trial")]
pub struct Arguments {
    /// Exit once the samples have landed
    #[arg(long)]
    once: bool,
    /// The folder for the files, the buffer and the conf [default: a new temporary one]
    #[arg(long, value_name = "FOLDER")]
    dir: Option<PathBuf>,
    /// The address of the forward port
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1")]
    bind: IpAddr,
    /// The forward port [default: 24224, or a free one]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    port: Option<u16>,
}

/// Where the demo listens.
struct Ports {
    forward: SocketAddr,
    status: u16,
}

/// Runs the demo.
pub async fn run(arguments: Arguments) -> Outcome {
    let folder = match &arguments.dir {
        Some(folder) => std::path::absolute(folder)?,
        None => tempfile::TempDir::with_prefix("logchute-demo-")?.keep(),
    };
    let files = folder.join("hdfs");
    let hdfs = SimHdfs::with(Options {
        folder: Some(files.clone()),
        ..Options::default()
    })
    .map_err(|error| format!("cannot serve {}: {error}", files.display()))?;
    let ports = Ports::choose(&arguments)?;
    let conf = folder.join("demo.conf");
    let log = LogFile::open(&folder)?;
    std::fs::write(&conf, conf_text(&folder, &hdfs, &ports, &log))?;

    let mut watch = Watch::from_now(&hdfs, &files);
    let blueprint = Blueprint::load(&ConfSource::file(&conf), &Process::default())?;
    let collector = Collector::start(blueprint).await?;
    let shown = async {
        print_addresses(&hdfs, &files, &conf, &ports, &log)?;
        log.append_samples()?;
        send_samples(ports.reachable()).await?;
        let rows = SAMPLES.iter().filter(|(tag, ..)| *tag == TABLE_TAG).count();
        let landing = watch.show(SAMPLES.len() + SAMPLE_LINES.len() + rows);
        tokio::time::timeout(LANDING_TIMEOUT, landing)
            .await
            .map_err(|_| "the samples did not land; the warnings above say why")??;
        table::print_query(&files)?;
        print_sender_commands(&ports, &log, arguments.once)
    };
    let shown = shown.await;
    if arguments.once || shown.is_err() {
        collector.stop().await;
        shown?;
        return audit(&conf).await;
    }
    let showing = async {
        // The collector keeps running when standard output is closed.
        let _ = watch.show(usize::MAX).await;
        std::future::pending().await
    };
    tokio::select! {
        () = collector.serve() => audit(&conf).await,
        never = showing => never,
    }
}

/// The collector has stopped, and the embedded WebHDFS still runs.
async fn audit(conf: &Path) -> Outcome {
    print(b"\nThe collector has stopped. `logchute audit --verify` compares the files with their manifest:\n\n")?;
    super::audit::everything(&ConfSource::file(conf)).await
}

impl Ports {
    /// Takes the usual ports if they are free. With `--once` no sender needs them, so any will do.
    fn choose(arguments: &Arguments) -> io::Result<Self> {
        let free = |address: IpAddr, usual: u16| {
            let wanted = if arguments.once { 0 } else { usual };
            TcpListener::bind((address, wanted)).or_else(|_| TcpListener::bind((address, 0)))
        };
        let status = free(Ipv4Addr::LOCALHOST.into(), AGENT_PORT)?;
        let forward = match arguments.port {
            Some(port) => SocketAddr::new(arguments.bind, port),
            None => free(arguments.bind, DEFAULT_PORT)?.local_addr()?,
        };
        let status = status.local_addr()?.port();
        Ok(Self { forward, status })
    }

    /// The forward port as a sender on this host reaches it.
    fn reachable(&self) -> SocketAddr {
        match self.forward.ip().is_unspecified() {
            true => (Ipv4Addr::LOCALHOST, self.forward.port()).into(),
            false => self.forward,
        }
    }
}

fn conf_text(folder: &Path, hdfs: &SimHdfs, ports: &Ports, log: &LogFile) -> String {
    let state = folder.join("state").display().to_string();
    let quoted = |text: &str| format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'"));
    include_str!("demo.conf")
        .replace("{bind}", &ports.forward.ip().to_string())
        .replace("{port}", &ports.forward.port().to_string())
        .replace("{status_port}", &ports.status.to_string())
        .replace("{namenode}", &hdfs.namenode())
        .replace("{log_file}", &quoted(&log.pattern()))
        .replace("{root_dir}", &quoted(&state))
}

fn print_addresses(
    hdfs: &SimHdfs,
    files: &Path,
    conf: &Path,
    ports: &Ports,
    log: &LogFile,
) -> io::Result<()> {
    writeln!(
        io::stdout(),
        "WebHDFS    {}, embedded: for trial only, this is not Hadoop\n\
         Its files  {}\n\
         Collector  forward protocol on {}\n\
         It tails   {}\n\
         Its conf   {}\n\n\
         Sending {} sample events through that port, and appending {} lines to that file. What lands:",
        hdfs.namenode(),
        files.display(),
        ports.forward,
        log.path.display(),
        conf.display(),
        SAMPLES.len(),
        SAMPLE_LINES.len(),
    )
}

async fn send_samples(address: SocketAddr) -> Result<(), Box<dyn Error>> {
    let endpoint = Endpoint::new(address.ip().to_string(), address.port());
    let mut client = Client::connect(&endpoint).await?;
    for (tag, age_seconds, text) in SAMPLES {
        let (mut record, mut entry) = (Vec::new(), Vec::new());
        json::to_msgpack(text.as_bytes(), DEFAULT_MAX_DEPTH, &mut record)?;
        let event = Event {
            time: Time::from_seconds(Time::now().seconds - age_seconds),
            record: Record::new(&record),
        };
        push_entry(&mut entry, event);
        client.send(&Chunk::acked(tag, &entry, 1)?).await?;
    }
    Ok(client.close().await?)
}

/// This program as it was called, since after `cargo run` it is not on the `PATH`.
fn program() -> String {
    let called = std::env::args_os()
        .next()
        .and_then(|name| name.into_string().ok());
    let needs_no_quotes = |c: char| c.is_alphanumeric() || "/._-".contains(c);
    let called = called.filter(|name| name.chars().all(needs_no_quotes));
    called.unwrap_or_else(|| "logchute".into())
}

fn print_sender_commands(ports: &Ports, log: &LogFile, once: bool) -> Outcome {
    let mut address = ports.reachable();
    let mut out = io::stdout();
    if once {
        address.set_port(DEFAULT_PORT);
        writeln!(
            out,
            "\nWithout --once it keeps listening, for events such as these:"
        )?;
    } else {
        writeln!(out, "\nSend it your own:")?;
    }
    let (program, host, port) = (program(), address.ip(), address.port());
    writeln!(
        out,
        "  fluent-bit -i dummy -t hello -o forward://{address} -p require_ack_response=true\n  \
         docker run --log-driver fluentd --log-opt fluentd-address={address} hello-world\n  \
         echo '{{\"message\":\"hello\"}}' | {program} send --host {host} --port {port} hello\n  \
         {}",
        log.append_command()
    )?;
    if !once {
        let status = ports.status;
        writeln!(
            out,
            "\nThe status page is http://127.0.0.1:{status}/. Ctrl-C ends the demo with an audit."
        )?;
    }
    Ok(())
}
