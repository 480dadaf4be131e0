//! The programs that are measured, and their confs.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use tempfile::TempDir;

use crate::Result;
use crate::process::{Process, wait_for};
use crate::work::{Work, fluent_bit_parsers};

/// As it comes, Fluentd rests a second after each chunk, and does not start while HDFS is away.
const FLUENTD_MATCH: &str = "ignore_start_check_error true";
const FLUENTD_BUFFER: &str = "flush_thread_interval 0.1\n flush_thread_burst_interval 0.01";
/// Fluentd's event loop notices its new socket only after half a second.
const FLUENTD_DEAF: Duration = Duration::from_millis(600);

/// Which program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Logchute,
    FluentBit,
    Fluentd,
}

/// A program to measure.
pub struct Collector {
    pub kind: Kind,
    pub program: PathBuf,
}

/// Where and how a collector writes.
#[derive(Clone, Copy)]
pub struct Destination<'a> {
    pub address: SocketAddr,
    pub folder: &'a str,
    pub gzip: bool,
}

/// A collector with a conf and a buffer, which can be started again and again.
pub struct Installed<'a> {
    collector: &'a Collector,
    home: TempDir,
    /// Where it takes events.
    pub address: SocketAddr,
    /// Its `ulimit -n`, soft and hard.
    pub descriptor_limit: Option<u64>,
}

impl Collector {
    pub fn name(&self) -> &'static str {
        match self.kind {
            Kind::Logchute => "logchute",
            Kind::FluentBit => "Fluent Bit",
            Kind::Fluentd => "Fluentd",
        }
    }

    /// The first line that `--version` prints.
    pub fn version(&self) -> Result<String> {
        let output = Command::new(&self.program).arg("--version").output();
        let output = output.map_err(|error| format!("{}: {error}", self.program.display()))?;
        let text = String::from_utf8_lossy(&output.stdout);
        Ok(text.lines().next().unwrap_or(self.name()).to_owned())
    }

    /// Gives it a new folder under `scratch`, and the conf that all collectors are compared with.
    pub fn install(&self, scratch: &Path, destination: Destination<'_>) -> Result<Installed<'_>> {
        self.install_for(Work::Plain, scratch, destination)
    }

    /// The same with work to do before the output.
    pub fn install_for(
        &self,
        work: Work<'_>,
        scratch: &Path,
        destination: Destination<'_>,
    ) -> Result<Installed<'_>> {
        let installed = self.install_with(scratch, |it| {
            let output = match self.kind {
                Kind::Logchute => it.webhdfs(destination, work.in_match(), ""),
                Kind::Fluentd => it.webhdfs(destination, FLUENTD_MATCH, FLUENTD_BUFFER),
                Kind::FluentBit => {
                    return it.fluent_bit_conf(destination) + &work.fluent_bit(it.home.path());
                }
            };
            work.td_agent(it.home.path()) + &it.td_agent_conf(&output)
        })?;
        if self.kind == Kind::FluentBit {
            fs::write(installed.parsers(), fluent_bit_parsers())?;
        }
        Ok(installed)
    }

    /// The same with other lines in the `<match>`.
    pub fn install_output(&self, scratch: &Path, output: &str) -> Result<Installed<'_>> {
        self.install_with(scratch, |it| it.td_agent_conf(output))
    }

    fn install_with(
        &self,
        scratch: &Path,
        conf: impl FnOnce(&Installed<'_>) -> String,
    ) -> Result<Installed<'_>> {
        let installed = Installed {
            collector: self,
            home: tempfile::tempdir_in(scratch)?,
            address: TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?,
            descriptor_limit: None,
        };
        fs::write(installed.conf(), conf(&installed))?;
        Ok(installed)
    }
}

impl Installed<'_> {
    pub fn buffer(&self) -> PathBuf {
        self.home.path().join("buffer")
    }

    fn conf(&self) -> PathBuf {
        self.home.path().join("collector.conf")
    }

    pub fn add_to_conf(&self, sections: &str) -> Result<()> {
        Ok(fs::write(
            self.conf(),
            fs::read_to_string(self.conf())? + sections,
        )?)
    }

    fn parsers(&self) -> PathBuf {
        self.home.path().join("parsers.conf")
    }

    /// Returns once it takes connections.
    pub fn start(&self) -> Result<Process> {
        let log_path = self.home.path().join("log");
        let log = File::create(&log_path)?;
        let mut command = Command::new(&self.collector.program);
        if let Some(limit) = self.descriptor_limit {
            command = Command::new("sh");
            let script = format!(r#"ulimit -n {limit} && exec "$0" "$@""#);
            command.args(["-c", &script]).arg(&self.collector.program);
        }
        command.arg("-c").arg(self.conf());
        if self.collector.kind == Kind::Fluentd {
            command.arg("--no-supervisor");
        }
        command.env("STATE_DIRECTORY", self.home.path());
        command.stdin(Stdio::null());
        let mut process = Process(command.stdout(log.try_clone()?).stderr(log).spawn()?);
        wait_for("the collector to listen", || {
            match process.0.try_wait()? {
                Some(status) => Err(format!("{status}\n{}", fs::read_to_string(&log_path)?).into()),
                None => Ok(TcpStream::connect(self.address).ok()),
            }
        })?;
        if self.collector.kind == Kind::Fluentd {
            thread::sleep(FLUENTD_DEAF);
        }
        Ok(process)
    }

    fn td_agent_conf(&self, output: &str) -> String {
        format!(
            "<source>
               @type forward
               bind 127.0.0.1
               port {port}
             </source>
             <match bench.**>
               {output}
             </match>\n",
            port = self.address.port(),
        )
    }

    fn webhdfs(&self, destination: Destination<'_>, in_match: &str, in_buffer: &str) -> String {
        format!(
            "@type webhdfs
             namenode {namenode}
             username bench
             path {folder}/${{tag}}.log
             compress {compress}
             {in_match}
             <format>
               @type json
             </format>
             <buffer tag>
               @type file
               path {buffer}
               flush_interval 1
               chunk_limit_size 16m
               {in_buffer}
             </buffer>",
            namenode = destination.address,
            folder = destination.folder,
            compress = if destination.gzip { "gzip" } else { "text" },
            buffer = self.buffer().display(),
        )
    }

    fn fluent_bit_conf(&self, destination: Destination<'_>) -> String {
        format!(
            "[SERVICE]
    flush 1
    log_level error
    parsers_file {parsers}
    storage.path {buffer}
    storage.backlog.mem_limit 256M
[INPUT]
    name forward
    listen 127.0.0.1
    port {port}
    storage.type filesystem
[OUTPUT]
    name http
    match bench.*
    host 127.0.0.1
    port {sink}
    format json_lines
    json_date_key false
    retry_limit no_limits
    {compress}\n",
            buffer = self.buffer().display(),
            parsers = self.parsers().display(),
            port = self.address.port(),
            sink = destination.address.port(),
            compress = if destination.gzip {
                "compress gzip"
            } else {
                ""
            },
        )
    }
}
