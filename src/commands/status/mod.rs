//! `logchute status`: the status page, in a terminal.

mod kafka;
mod senders;
mod tail;
mod text;

use std::path::PathBuf;
use std::time::Duration;

use logchute_core::monitor::AGENT_PORT;
use logchute_core::monitor::report::Report;
use logchute_net::tls::{Connector, Trust, Version};
use reqwest::{Client, Url};

use super::{Outcome, print};
use crate::printable::printable;

/// This is shorter than the timeout of the image's health check, so that the reason is printed.
const TIMEOUT: Duration = Duration::from_secs(10);
/// About a screenful.
const FILES_AT_FIRST: usize = 20;

const EXAMPLES: &str = "\
Examples:
  logchute status                        The collector on this machine
  logchute status collector-3:24220      Another one
  logchute status --json | jq .state     For scripts
  logchute status --ready                A health check";

/// What to ask, and how to show it.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// HOST:PORT or the URL of a `monitor_agent` or `prometheus` source
    #[arg(default_value = "127.0.0.1:24220", value_parser = status_url)]
    address: Url,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// List every file and sender that the collector names, not only the first 20 of each source and output
    #[arg(long, conflicts_with = "json")]
    all: bool,
    /// Print nothing, and fail unless the collector takes events
    #[arg(long, conflicts_with_all = ["json", "all"])]
    ready: bool,
    /// For an https URL, trust this authority or certificate besides the system's
    #[arg(long, value_name = "PEM")]
    tls_ca: Vec<PathBuf>,
}

/// Asks the collector and prints its answer.
pub async fn run(arguments: Arguments) -> Outcome {
    let place = arguments.address.origin().ascii_serialization();
    let trust = Trust::Authorities {
        files: arguments.tls_ca,
        check_name: true,
    };
    let tls = Connector::new(&trust, None, Version::V1_2)?;
    let body = fetch(arguments.address, &tls).await.map_err(|error| {
        let fix = "does it run, and has its conf a <source> with `@type monitor_agent`?";
        format!("no status from {place}: {}; {fix}", root_cause(&error))
    })?;
    let not_logchute = |error| format!("{place} does not answer as logchute does: {error}");
    let report: Report = serde_json::from_slice(&body).map_err(not_logchute)?;
    if arguments.ready {
        return match report.state.is_ready() {
            true => Ok(()),
            false => Err(printable(&report.problems.join("; ")).into()),
        };
    }
    let output = if arguments.json {
        // The body is printed, not the report, to keep the fields that a newer collector adds.
        format!(
            "{:#}\n",
            serde_json::from_slice::<serde_json::Value>(&body)?
        )
    } else {
        let most_files = match arguments.all {
            true => usize::MAX,
            false => FILES_AT_FIRST,
        };
        text::render(&report, most_files)
    };
    print(output.as_bytes())
}

fn status_url(address: &str) -> Result<Url, String> {
    let scheme = if address.contains("://") {
        ""
    } else {
        "http://"
    };
    let text = format!("{scheme}{}/status.json", address.trim_end_matches('/'));
    let mut url = Url::parse(&text).map_err(|error| error.to_string())?;
    let lacks_port = !address.contains(':') || address.ends_with(']');
    if !scheme.is_empty() && lacks_port {
        // This fails only for a URL without a host.
        let _ = url.set_port(Some(AGENT_PORT));
    }
    Ok(url)
}

async fn fetch(url: Url, tls: &Connector) -> reqwest::Result<Vec<u8>> {
    let builder = Client::builder().tls_backend_preconfigured((*tls.config()).clone());
    let client = builder.no_proxy().timeout(TIMEOUT).build()?;
    let response = client.get(url).send().await?;
    Ok(response.error_for_status()?.bytes().await?.into())
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_address_may_be_a_host_with_or_without_a_port_or_a_url() {
        for (address, url) in [
            ("c1", "http://c1:24220/status.json"),
            ("c1:80", "http://c1/status.json"),
            ("[::1]", "http://[::1]:24220/status.json"),
            ("[::1]:9", "http://[::1]:9/status.json"),
            ("https://proxy/c1/", "https://proxy/c1/status.json"),
        ] {
            assert_eq!(super::status_url(address).unwrap().as_str(), url);
        }
    }
}
