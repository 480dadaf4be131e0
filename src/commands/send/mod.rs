//! `logchute send`: events from files or standard input to a collector, with acks.

mod files;
mod open;
mod reader;
#[cfg(test)]
mod tests;
mod time;

use std::error::Error;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use logchute_core::plural::counted;
use logchute_net::forward::{Chunk, Client, DEFAULT_PORT, Endpoint, Login, SendError};
use logchute_net::tls::{Connector, Identity, Trust, Version};

use self::files::{Batch, Files, Message};
use super::Outcome;

const EXAMPLES: &str = "\
Examples:
  echo '{\"level\":\"info\"}' | logchute send app.web
  logchute send --host collector --time-key time app.web access.jsonl access.jsonl.*.gz
  tail -F app.log | LOGCHUTE_SHARED_KEY=secret logchute send --tls --host collector app.log";

/// The pause between attempts doubles from the first to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// The command line of `send`.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The tag of the events
    tag: String,
    #[command(flatten)]
    files: Files,
    /// The collector's name or address
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// Its forward port
    #[arg(long, short, default_value_t = DEFAULT_PORT)]
    port: u16,
    /// How long to keep trying after the connection is lost
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    retry_for: u64,
    /// Show neither progress nor the final count
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    security: Security,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Security")]
struct Security {
    /// The key of the collector's <security> section. Other users can see it unless it comes from the environment
    #[arg(
        long,
        env = "LOGCHUTE_SHARED_KEY",
        hide_env_values = true,
        value_name = "KEY"
    )]
    shared_key: Option<String>,
    /// The user, if the collector asks for one
    #[arg(long, requires_all = ["shared_key", "password"], value_name = "NAME")]
    username: Option<String>,
    /// That user's password
    #[arg(long, env = "LOGCHUTE_PASSWORD", hide_env_values = true)]
    password: Option<String>,
    /// Use TLS. The other TLS options imply it
    #[arg(long)]
    tls: bool,
    /// Trust this authority or certificate besides the system's
    #[arg(long, value_name = "PEM")]
    tls_ca: Vec<PathBuf>,
    /// Accept any certificate
    #[arg(long, conflicts_with = "tls_ca")]
    tls_insecure: bool,
    /// Show this client certificate
    #[arg(long, requires = "tls_key", value_name = "PEM")]
    tls_cert: Option<PathBuf>,
    /// Its key, unencrypted
    #[arg(long, requires = "tls_cert", value_name = "PEM")]
    tls_key: Option<PathBuf>,
}

impl Security {
    fn apply(self, endpoint: &mut Endpoint) -> Outcome {
        endpoint.login = self.shared_key.map(|shared_key| Login {
            // Not the host name, which a collector on this host may have as its own.
            hostname: "logchute-send".into(),
            shared_key,
            username: self.username.unwrap_or_default(),
            password: self.password.unwrap_or_default(),
        });
        let identity = self
            .tls_cert
            .zip(self.tls_key)
            .map(|(chain, key)| Identity {
                chain,
                key,
                passphrase: None,
            });
        if self.tls || self.tls_insecure || !self.tls_ca.is_empty() || identity.is_some() {
            let trust = match self.tls_insecure {
                true => Trust::Anyone,
                false => Trust::Authorities {
                    files: self.tls_ca,
                    check_name: true,
                },
            };
            endpoint.tls = Some(Connector::new(&trust, identity, Version::V1_2)?);
        }
        Ok(())
    }
}

/// Sends every event, and succeeds once all are acknowledged.
pub async fn run(arguments: Arguments) -> Outcome {
    let mut endpoint = Endpoint::new(arguments.host, arguments.port);
    arguments.security.apply(&mut endpoint)?;
    let progress = progress_bar(arguments.files.total_bytes()?, arguments.quiet)?;
    let place = format!("{}:{}", endpoint.host, endpoint.port);
    let client = Client::connect(&endpoint)
        .await
        .map_err(|error| format!("{place}: {error}"))?;
    let mut sender = Sender {
        endpoint,
        client: Some(client),
        retry_for: Duration::from_secs(arguments.retry_for),
        acknowledged: 0,
    };
    let sent = sender
        .send_all(&arguments.tag, arguments.files, &progress)
        .await;
    progress.finish_and_clear();
    let events = counted(sender.acknowledged, "event");
    let summary = format!("{place} acknowledged {events}");
    sent.map_err(|error| format!("{error}\nBefore that, {summary}"))?;
    if !arguments.quiet {
        eprintln!("{summary}");
    }
    Ok(())
}

struct Sender {
    endpoint: Endpoint,
    client: Option<Client>,
    retry_for: Duration,
    acknowledged: u64,
}

impl Sender {
    async fn send_all(&mut self, tag: &str, files: Files, progress: &ProgressBar) -> Outcome {
        let mut messages = files.read_in_background(progress.clone());
        while let Some(message) = messages.recv().await {
            let Batch { entries, events } = match message {
                Message::Batch(batch) => batch,
                Message::Warning(warning) => {
                    progress.suspend(|| eprintln!("warning: {warning}"));
                    continue;
                }
                Message::Error(error) => return Err(error.into()),
            };
            self.deliver(&Chunk::acked(tag, &entries, events)?, progress)
                .await?;
            self.acknowledged += events as u64;
            progress.set_message(counted(self.acknowledged, "event"));
        }
        if let Some(client) = self.client.take() {
            // Everything has been acknowledged, however the connection ends.
            let _ = client.close().await;
        }
        Ok(())
    }

    /// Sends the very same chunk until it is acknowledged, so that the collector stores it once.
    async fn deliver(&mut self, chunk: &Chunk, progress: &ProgressBar) -> Result<(), SendError> {
        let (mut failing_since, mut pause) = (None, FIRST_PAUSE);
        loop {
            match self.attempt(chunk).await {
                Err(
                    error @ (SendError::Connect(_) | SendError::Broken(_) | SendError::TimedOut(_)),
                ) if failing_since.get_or_insert_with(Instant::now).elapsed() < self.retry_for => {
                    progress.suspend(|| eprintln!("{error}; trying again"));
                    tokio::time::sleep(pause).await;
                    pause = LONGEST_PAUSE.min(pause * 2);
                }
                outcome => return outcome,
            }
        }
    }

    async fn attempt(&mut self, chunk: &Chunk) -> Result<(), SendError> {
        let mut client = Client::reuse_or_connect(self.client.take(), &self.endpoint).await?;
        client.send(chunk).await?;
        self.client = Some(client);
        Ok(())
    }
}

fn progress_bar(total_bytes: Option<u64>, quiet: bool) -> Result<ProgressBar, Box<dyn Error>> {
    let (bar, template) = match total_bytes {
        _ if quiet => return Ok(ProgressBar::hidden()),
        Some(bytes) => (
            ProgressBar::new(bytes),
            "{wide_bar} {percent}%  {msg}  {bytes_per_sec}  {eta} left",
        ),
        None => (
            ProgressBar::no_length(),
            "{spinner} {msg}  {bytes}  {bytes_per_sec}",
        ),
    };
    Ok(bar.with_style(ProgressStyle::with_template(template)?))
}
