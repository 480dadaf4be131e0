//! `logchute check`: tries the tailed files and each cluster of a conf step by step.
//!
//! It opens no buffer, checkpoint or port, so it can run beside the collector.

#[cfg(feature = "kafka")]
mod kafka;
mod lines;
mod metastore;
mod reach;
mod report;
mod scratch;
mod tailed;

use std::sync::Arc;

use clap::Args;
use jiff::{SignedDuration, Timestamp};
use logchute_core::Running;
use logchute_core::api::Output;
use logchute_core::plural::counted;
use logchute_delivery::Buffered;
use logchute_event::{DEFAULT_MAX_DEPTH, Event, Record, Time, Value, json};
use logchute_plugins::codec;
use logchute_plugins::output::forest::Forest;
use logchute_plugins::output::webhdfs::WebHdfs;

use self::report::Step;
use super::{ConfPath, Outcome};
use crate::{Blueprint, Process};

/// The options of `logchute check`.
#[derive(Args)]
#[command(after_help = "Examples:
  logchute check -c td-agent.conf
  logchute check -c td-agent.conf --tag web.access --record '{\"status\":200}'
  logchute check -c td-agent.conf --tag web.access --lines sample.log

With --line or --lines, only the filters are tried. Otherwise:
The sample goes to each webhdfs and Kafka output as it is, past no filter, and is not written.
The exit status is 1 if any step fails.")]
pub struct Arguments {
    #[command(flatten)]
    conf: ConfPath,
    /// The sample event's tag [default: one that the <match> takes]
    #[arg(long)]
    tag: Option<String>,
    /// The sample event's record, as a JSON object
    #[arg(long, value_name = "JSON", default_value = r#"{"message":"sample"}"#)]
    record: String,
    #[command(flatten)]
    lines: lines::Lines,
}

/// Checks every `tail` source, every `webhdfs` output, and whatever uses Kafka.
pub async fn run(arguments: Arguments) -> Outcome {
    let mut record = Vec::new();
    json::to_msgpack(arguments.record.as_bytes(), DEFAULT_MAX_DEPTH, &mut record)
        .map_err(|error| format!("--record is not JSON: {error}"))?;
    if !matches!(Value::read(&record), Some(Value::Map(_))) {
        return Err("--record must be a JSON object".into());
    }
    let blueprint = Blueprint::load(&arguments.conf.conf_source(), &Process::default())?;
    crate::logging::report(&blueprint.warnings);
    if arguments.lines.are_given() {
        return arguments.lines.show(&blueprint, arguments.tag.as_deref());
    }

    let (sources, failed_sources) = tailed::check(&blueprint.plugins.inputs);
    let topics = check_topics(&blueprint);
    let (mut checked, mut failed) = (0, 0);
    for running in &blueprint.plugins.outputs {
        let pattern = running.section.argument();
        let tag = arguments.tag.clone().unwrap_or_else(|| tag_for(pattern));
        for (output, tag) in with_stores(&running.plugin, &tag) {
            if let Some(output) = output.as_any().downcast_ref::<Buffered>()
                && let Some(webhdfs) = output.destination::<WebHdfs>()
            {
                report::line(heading(running));
                checked += 1;
                let files = check(output, webhdfs, &tag, &record).await;
                let table = match webhdfs.hive() {
                    Some(hive) => metastore::check(hive).await,
                    None => Ok(()),
                };
                failed += usize::from(files.and(table).is_err());
                report::line("");
            }
            #[cfg(feature = "kafka")]
            if let Some(result) = kafka::check_output(&*output, &heading(running), &tag, &record) {
                checked += 1;
                failed += usize::from(result.is_err());
            }
        }
    }
    if let Some(tag) = &arguments.tag {
        let matched = blueprint.output_for(tag);
        let matched = matched.map_or("no <match>".to_owned(), heading);
        report::line(format_args!(
            "Outside any label, {tag:?} goes to {matched}."
        ));
    }
    let unread = topics.iter().filter(|it| it.is_err()).count();
    match (checked, failed) {
        (_, 0) if unread > 0 => Err(format!(
            "{unread} of {} cannot read",
            counted(topics.len() as u64, "Kafka source")
        )
        .into()),
        (_, 0) if failed_sources > 0 => {
            let sources = counted(sources, "`tail` source");
            Err(format!("{failed_sources} of {sources} would leave files unread").into())
        }
        (0, _) if !topics.is_empty() => {
            report::line("Every Kafka source can read. There is no `@type webhdfs` to check.");
            Ok(())
        }
        (0, _) if sources > 0 => {
            report::line("No `tail` source has failed. There is no `@type webhdfs` to check.");
            Ok(())
        }
        (0, _) => Err("the conf is valid, but has no `@type webhdfs` or `tail` to check".into()),
        (_, 0) => {
            report::line("Every output can write.");
            Ok(())
        }
        _ => Err(format!("{failed} of {} cannot write", counted(checked, "output")).into()),
    }
}

/// The result for each source that reads Kafka.
#[cfg(feature = "kafka")]
fn check_topics(blueprint: &Blueprint) -> Vec<Step> {
    let inputs = blueprint.plugins.inputs.iter();
    inputs.filter_map(kafka::check_source).collect()
}

#[cfg(not(feature = "kafka"))]
fn check_topics(_: &Blueprint) -> Vec<Step> {
    Vec::new()
}

fn heading(output: &Running<dyn Output>) -> String {
    let place = output.section.location().map(|at| format!(" at {at}"));
    let (pattern, place) = (output.section.argument(), place.unwrap_or_default());
    format!("<match {pattern}>{place}")
}

/// Every output of a conf, also those inside others.
pub(super) fn all_outputs(blueprint: &Blueprint) -> Vec<Arc<dyn Output>> {
    let each = |it: &Running<dyn Output>| with_stores(&it.plugin, &tag_for(it.section.argument()));
    let outputs = blueprint.plugins.outputs.iter().flat_map(each);
    outputs.map(|(output, _)| output).collect()
}

/// An output and all those inside it, each with its sample's tag.
fn with_stores(output: &Arc<dyn Output>, tag: &str) -> Vec<(Arc<dyn Output>, String)> {
    let stores = match output.as_any().downcast_ref::<Forest>() {
        Some(forest) => forest.samples(tag, tag_for),
        None => Vec::from_iter(output.stores().into_iter().map(|it| (it, tag.to_owned()))),
    };
    let mut all = vec![(Arc::clone(output), tag.to_owned())];
    all.extend(
        stores
            .iter()
            .flat_map(|(store, tag)| with_stores(store, tag)),
    );
    all
}

async fn check(output: &Buffered, webhdfs: &WebHdfs, tag: &str, record: &[u8]) -> Step {
    let path = show_sample(output, tag, record)?;
    let late_path = show_late_path(output, tag, record)?;
    let client = webhdfs.cluster.connect();
    let client = client.map_err(|error| report::fail("credentials", error))?;
    reach::look_up_names(&client).await?;
    reach::find_active_namenode(&client).await?;
    scratch::exercise(&client, &path).await?;
    if let Some(late_path) = late_path.filter(|it| *it != path) {
        scratch::exercise(&client, &late_path).await?;
    }
    if let Some(manifest) = webhdfs.manifest() {
        let folder = &manifest.identity.folder;
        report::note("manifest", folder);
        scratch::exercise(&client, &format!("{folder}/manifest")).await?;
    }
    Ok(())
}

/// Prints and returns the path that the sample would have with a time beyond the bounds of `<late>`.
fn show_late_path(output: &Buffered, tag: &str, record: &[u8]) -> Step<Option<String>> {
    let Some(seconds) = output.time_out_of_bounds() else {
        return Ok(None);
    };
    let event = Event {
        time: Time::from_seconds(seconds),
        record: Record::new(record),
    };
    let preview = output.preview(tag, event);
    let preview = preview.map_err(|error| report::fail("sample", error))?;
    report::note("late path", &preview.path);
    Ok(Some(preview.path))
}

/// Prints where and how the sample would be written, and returns its path.
fn show_sample(output: &Buffered, tag: &str, record: &[u8]) -> Step<String> {
    let event = Event {
        time: Time::now(),
        record: Record::new(record),
    };
    let preview = output.preview(tag, event);
    let preview = preview.map_err(|error| report::fail("sample", error))?;
    let (label, line) = match codec::layout_of(output.format()) {
        Some(layout) => {
            let mut json = Vec::new();
            logchute_parquet::write_as_json(layout.columns(), &preview.line, &mut json);
            ("row", json)
        }
        None => ("line", preview.line),
    };
    let flush = preview.flush.and_then(|at| Timestamp::try_from(at).ok());
    let flush = flush.map_or("when a size limit is reached".to_owned(), |at| {
        let wait = SignedDuration::from_secs((at.as_second() - event.time.seconds).max(0));
        format!("{at:.0}, in {wait:#}")
    });
    report::note("sample tag", tag);
    report::note("path", &preview.path);
    report::note(label, String::from_utf8_lossy(line.trim_ascii_end()));
    report::note("flush", flush);
    Ok(preview.path)
}

/// A tag that the first of these patterns matches, unless that is a regular expression.
fn tag_for(patterns: &str) -> String {
    let first = patterns.split_whitespace().next();
    let mut tag = first
        .filter(|p| !p.starts_with('/'))
        .unwrap_or("*")
        .to_owned();
    while let Some((before, rest)) = tag.rsplit_once('{')
        && let Some((choices, after)) = rest.split_once('}')
    {
        tag = [before, choices.split(',').next().unwrap_or_default(), after].concat();
    }
    tag.replace("**", "*").replace('*', "sample")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_sample_tag_is_one_that_the_match_takes() {
        let patterns = ["", "**", "a.** b", "{x.{y,z},w}.*", "/a+/"];
        let tags = ["sample", "sample", "a.sample", "x.y.sample", "sample"];
        assert_eq!(patterns.map(super::tag_for), tags);
    }
}
