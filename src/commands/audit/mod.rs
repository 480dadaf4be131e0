//! `logchute audit`: adds up the manifests of a conf's outputs, and compares them with the files.

mod cluster;
mod span;
mod text;

use std::collections::BTreeMap;
use std::error::Error;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use logchute_delivery::{Buffered, FAR_AHEAD_SECONDS, now_millis};
use logchute_event::{Time, Zone};
use logchute_manifest::audit::{self, PathPatterns, Report, Scope, Verdict, WILDCARD};
use logchute_plugins::output::webhdfs::WebHdfs;
use serde_json::json;

use self::cluster::Hdfs;
use self::span::{Moment, Span};
use super::{ConfPath, Exit, Outcome, check, print};
use crate::{Blueprint, ConfSource, Process};

const EXAMPLES: &str = "\
Examples:
  logchute audit -c td-agent.conf --from 2026-01-01 --to 2026-01-02    New Year's Day
  logchute audit -c td-agent.conf --from '2026-01-01 09:00' --verify   Also compare every byte

Exit status: 0 if all adds up, 1 if something does not, and 2 if that could not be told.";

/// A rename or a restart can fall between two listings, so a finding counts only if it stays.
const SECOND_LOOK: Duration = Duration::from_secs(2);

/// The command line of `audit`.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    conf: ConfPath,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args, Default)]
struct Options {
    /// The first date or time of the events, in the zone of the conf's paths unless it names one [default: the beginning]
    #[arg(long, value_name = "DATE")]
    from: Option<Moment>,
    /// The first date or time after them [default: no end]
    #[arg(long, value_name = "DATE", requires = "from")]
    to: Option<Moment>,
    /// Also read the files, and compare each write's bytes with its digest
    #[arg(long)]
    verify: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// Runs the command.
pub async fn run(arguments: Arguments) -> Outcome {
    outcome(audit_conf(&arguments.conf.conf_source(), &arguments.options).await)
}

/// Audits all times and every byte.
pub async fn everything(conf: &ConfSource) -> Outcome {
    let options = Options {
        verify: true,
        ..Options::default()
    };
    outcome(audit_conf(conf, &options).await)
}

fn outcome(verdict: Result<Verdict, Box<dyn Error>>) -> Outcome {
    let (status, error) = match verdict {
        Ok(Verdict::AddsUp) => return Ok(()),
        Ok(Verdict::DoesNotAddUp) => (1, None),
        Ok(Verdict::CannotTell) => (2, None),
        Err(error) => (2, Some(error)),
    };
    Err(Exit { status, error }.into())
}

async fn audit_conf(conf: &ConfSource, options: &Options) -> Result<Verdict, Box<dyn Error>> {
    let blueprint = Blueprint::load(conf, &Process::default())?;
    let all = check::all_outputs(&blueprint);
    let outputs = all
        .iter()
        .filter_map(|it| it.as_any().downcast_ref::<Buffered>()?.destination());
    let mut by_cluster = BTreeMap::<String, Vec<&WebHdfs>>::new();
    for output in outputs.filter(|it: &&WebHdfs| it.manifest().is_some()) {
        by_cluster
            .entry(output.cluster.identity())
            .or_default()
            .push(output);
    }
    let Some(first) = by_cluster.values().flatten().next() else {
        return Err(
            "no `webhdfs` output of this conf has a <manifest>; add one, with a `path`".into(),
        );
    };
    let zone = first.zone();
    let span = Span::new(options.from.as_ref(), options.to.as_ref(), zone)?;
    let mut reports = Vec::new();
    for outputs in by_cluster.values() {
        let report = audit_cluster(outputs, &span, options.verify).await?;
        reports.push((outputs[0].cluster.identity(), report));
    }
    let verdict = reports
        .iter()
        .map(|(_, it)| it.verdict())
        .max()
        .unwrap_or(Verdict::AddsUp);
    let shown = match options.json {
        true => {
            let cluster = |(name, report)| json!({ "cluster": name, "report": report });
            let clusters = Vec::from_iter(reports.into_iter().map(cluster));
            let all = json!({ "from": span.from, "to": span.to, "verdict": verdict, "clusters": clusters });
            serde_json::to_string_pretty(&all)? + "\n"
        }
        false => text::of(&reports, &span, zone, (verdict, options.verify)),
    };
    print(shown.as_bytes())?;
    Ok(verdict)
}

fn scope(outputs: &[&WebHdfs], span: &Span) -> Scope {
    let patterns = |output: &&WebHdfs| {
        let mut patterns = PathPatterns::default();
        let path = |slice| output.path().with_wildcards(slice, output.zone(), WILDCARD);
        for slice in span.slices(output) {
            patterns.add(&path(slice));
        }
        for slice in span.neighbours(output) {
            patterns.add_neighbour(&path(Some(slice)));
        }
        patterns
    };
    let manifests = outputs.iter().filter_map(|it| it.manifest());
    let first_slice = |it: &&WebHdfs| {
        Some((
            it.manifest()?.identity.output.clone(),
            span.first_slice(it)?,
        ))
    };
    let first_slices = BTreeMap::from_iter(outputs.iter().filter_map(first_slice));
    let from = first_slices.values().min().copied();
    // Few events are stored long before their time. If any were, the second look reads all days.
    let first_second = from.map(|it| it.saturating_sub(2 * FAR_AHEAD_SECONDS));
    Scope {
        folders: manifests.map(|it| it.identity.folder.clone()).collect(),
        slices: from.unwrap_or(i64::MIN)..span.to.unwrap_or(i64::MAX),
        first_slices,
        paths: outputs.iter().map(patterns).collect(),
        first_day: first_second.map(|it| Zone::utc().at(Time::from_seconds(it)).format("%Y-%m-%d")),
        now_millis: now_millis(),
    }
}

async fn audit_cluster(
    outputs: &[&WebHdfs],
    span: &Span,
    verifies: bool,
) -> Result<Report, Box<dyn Error>> {
    let (hdfs, mut scope) = (Hdfs(outputs[0].cluster.connect()?), scope(outputs, span));
    let (mut report, verification) = match audit::examine(&hdfs, &scope).await {
        Ok(first) if first.0.findings.is_empty() && !first.0.outputs.is_empty() => first,
        _ => {
            tokio::time::sleep(SECOND_LOOK).await;
            (scope.first_day, scope.now_millis) = (None, now_millis());
            audit::examine(&hdfs, &scope).await?
        }
    };
    if report.outputs.is_empty() && report.findings.is_empty() {
        let folders = Vec::from_iter(scope.folders).join(", ");
        return Err(format!(
            "{folders} holds no manifest; a collector begins one as it starts with this conf"
        )
        .into());
    }
    if verifies {
        let style =
            ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}  {eta} left")?;
        let bar = ProgressBar::new(verification.bytes()).with_style(style);
        verification
            .run(&hdfs, &mut report, |bytes| bar.inc(bytes))
            .await;
        bar.finish_and_clear();
    }
    Ok(report)
}
