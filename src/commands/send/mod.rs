//! `logchute send`: events from files or standard input to a collector, with acks.

mod events;
mod files;
mod listing;
mod open;
mod parser;
mod pieces;
mod reader;
mod records;
mod resume;
mod sender;
#[cfg(test)]
mod tests;
mod time;

use std::error::Error;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use logchute_net::forward::{DEFAULT_PORT, Endpoint, Login};
use logchute_net::tls::{Connector, Identity, Trust, Version};

pub(super) use self::files::Files;
use self::files::Reading;
use self::listing::Listing;
pub(super) use self::records::read_records;
use self::sender::Sender;
use super::Outcome;

const EXAMPLES: &str = "\
Examples:
  echo '{\"level\":\"info\"}' | logchute send app.web
  logchute send --host collector --time-key time app.web access.jsonl access.jsonl.*.gz
  logchute send --resume --parser apache2 web.access /var/log/apache2/old
  tail -F app.log | LOGCHUTE_SHARED_KEY=secret logchute send --tls --host collector app.log";

/// The command line of `send`.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The tag of the events
    tag: String,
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
    files: Files,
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
    let options = arguments.files;
    let parser = options.parser.configure(options.time_key.as_deref())?;
    let listing = Listing::of(&options.files)?;
    let pipe = listing.sources.iter().find(|source| source.bytes.is_none());
    if let Some(pipe) = pipe.filter(|_| options.resume) {
        let name = &pipe.name;
        return Err(format!("--resume needs files that can be read again, and {name} is none; name a file or a folder").into());
    }
    for warning in &listing.warnings {
        eprintln!("warning: {warning}");
    }
    let reading = Arc::new(Reading {
        tag: arguments.tag,
        options,
        parser,
        progress: progress_bar(listing.total_bytes(), arguments.quiet)?,
    });
    let retry_for = Duration::from_secs(arguments.retry_for);
    let mut sender = Sender::connect(endpoint, reading.clone(), retry_for, arguments.quiet).await?;
    let sent = sender.send_all(&listing.sources).await;
    reading.progress.finish_and_clear();
    let summary = sender.summary();
    sent.map_err(|error| format!("{error}\nBefore that, {summary}"))?;
    if !arguments.quiet {
        eprintln!("{summary}");
    }
    Ok(())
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
