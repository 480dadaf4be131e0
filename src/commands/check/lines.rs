//! `logchute check --line`: shows sample lines before and after every filter, with no cluster.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use encoding_rs_io::DecodeReaderBytesBuilder;
use logchute_conf::Section;
use logchute_core::api::Input;
use logchute_core::{Context, Running};
use logchute_event::pack::MapWriter;
use logchute_event::{DEFAULT_MAX_DEPTH, Event, Record, Time, Value, Zone, json};
use logchute_plugins::Parser;

use super::{report, tag_for};
use crate::commands::Outcome;
use crate::printable::printable;
use crate::routing::{EntryPoint, ROOT_LABEL, Step};
use crate::{Blueprint, Process};

/// A file with a longer line is not a sample of a log.
const MAX_LINE_BYTES: u64 = 16 << 20;

/// Sample lines.
#[derive(Args)]
#[group(id = "sample_lines")]
pub struct Lines {
    /// Show this line before and after every filter, and ask no cluster. It may be repeated
    #[arg(long, value_name = "TEXT", conflicts_with = "record")]
    line: Vec<String>,
    /// The same for each line of a file, or of standard input for -
    #[arg(long, value_name = "FILE", conflicts_with = "record")]
    lines: Option<PathBuf>,
    /// The <source> whose parser, tag and label the lines get, by its @id or @type [default: the
    /// only one, or else none: a line is then a JSON record, or the field `message`]
    #[arg(long, value_name = "NAME")]
    source: Option<String>,
}

/// How lines become events, and where those begin.
struct Origin {
    parser: Option<Arc<Parser>>,
    tag: String,
    entry_point: EntryPoint,
}

impl Lines {
    pub fn are_given(&self) -> bool {
        !self.line.is_empty() || self.lines.is_some() || self.source.is_some()
    }

    pub fn show(&self, blueprint: &Blueprint, tag: Option<&str>) -> Outcome {
        let origin = self.origin(blueprint, tag)?;
        let (mut number, mut unparsed) = (0, 0);
        let mut show = |line: &[u8]| -> Outcome {
            number += 1;
            let text = printable(&String::from_utf8_lossy(line));
            report::line(format_args!("Line {number}: {text}"));
            unparsed += usize::from(!origin.show(line)?);
            report::line("");
            Ok(())
        };
        self.line.iter().try_for_each(|it| show(it.as_bytes()))?;
        if let Some(path) = &self.lines {
            let unreadable = |error| format!("cannot read {}: {error}", path.display());
            let file: Box<dyn Read> = match path.to_str() {
                Some("-") => Box::new(io::stdin()),
                _ => Box::new(File::open(path).map_err(unreadable)?),
            };
            let mut decoding = DecodeReaderBytesBuilder::new();
            let mut file = BufReader::new(decoding.utf8_passthru(true).strip_bom(true).build(file));
            loop {
                let mut line = Vec::new();
                let read = (&mut file)
                    .take(MAX_LINE_BYTES)
                    .read_until(b'\n', &mut line);
                match read.map_err(unreadable)? as u64 {
                    0 => break,
                    MAX_LINE_BYTES => return Err("a sample line is longer than 16 MiB".into()),
                    _ if line.trim_ascii().is_empty() => {}
                    _ => {
                        let line = line.strip_suffix(b"\n").unwrap_or(&line);
                        show(line.strip_suffix(b"\r").unwrap_or(line))?;
                    }
                }
            }
        }
        match (number, unparsed) {
            (0, _) => Err("there is no sample line; give one with --line or --lines".into()),
            (_, 0) => Ok(()),
            _ => Err(format!("the source cannot parse {unparsed} of the {number} lines").into()),
        }
    }

    fn origin(&self, blueprint: &Blueprint, tag: Option<&str>) -> Result<Origin, String> {
        let inputs = blueprint.plugins.inputs.iter().zip(&blueprint.targets);
        let is_for_logs = |it: &Running<dyn Input>| {
            !it.kind.starts_with("prometheus") && !it.kind.ends_with("_agent")
        };
        let inputs = Vec::from_iter(inputs.filter(|(it, _)| is_for_logs(it)));
        let is_wanted = |input: &Running<dyn Input>| {
            (self.source.as_deref()).is_none_or(|name| input.name == name || input.kind == name)
        };
        let wanted = Vec::from_iter(inputs.iter().filter(|(it, _)| is_wanted(it)));
        let names = Vec::from_iter(inputs.iter().map(|(it, _)| it.name.as_str())).join(", ");
        let source = match (&self.source, &wanted[..]) {
            (_, [only]) => Some(**only),
            (None, _) => None,
            (Some(name), _) => match wanted.iter().find(|(it, _)| it.name == *name) {
                Some(named) => Some(**named),
                None => return Err(format!("--source must be one of: {names}")),
            },
        };
        match source {
            Some((input, _)) => report::line(format_args!("From {}\n", heading(&input.section))),
            None if inputs.is_empty() => {}
            None => report::line(format_args!("From no source; --source takes {names}\n")),
        }
        let input = source.map(|(input, _)| input);
        let label = input.and_then(|it| it.target_label.as_deref());
        let label = label.filter(|&it| it != ROOT_LABEL);
        let filters = blueprint.plugins.filters.iter();
        let mut filters = filters.filter(|it| it.label.as_deref() == label);
        let pattern = (input.and_then(|it| it.section.get("tag")))
            .or_else(|| Some(filters.next()?.section.argument()));
        let top_level = || EntryPoint::new(&blueprint.routes, None);
        let entry_point = source.map(|(_, it)| it.clone()).or_else(top_level);
        Ok(Origin {
            parser: input.and_then(|it| parser_of(&it.section, blueprint)),
            tag: tag.map_or_else(|| tag_for(pattern.unwrap_or_default()), Into::into),
            entry_point: entry_point.ok_or("the conf has no top level")?,
        })
    }
}

fn parser_of(source: &Section, blueprint: &Blueprint) -> Option<Arc<Parser>> {
    let has_parser = source.has("format") || !source.sections("parse").is_empty();
    let context = Context::new(Process::default(), blueprint.system.clone(), None, vec![]);
    has_parser.then(|| Parser::configure(source, &context).ok())?
}

impl Origin {
    /// Whether the line gave events.
    fn show(&self, line: &[u8]) -> Result<bool, String> {
        let (mut records, mut is_parsed) = (Vec::new(), true);
        match &self.parser {
            None => records.push((None, plain_record(line))),
            Some(parser) => parser.parse(Value::Bin(line), |parsed| match parsed {
                Ok((time, record)) => records.push((time, record.bytes().to_vec())),
                Err(error) => {
                    is_parsed = false;
                    report::fail("parse", error);
                }
            }),
        }
        for (time, bytes) in records {
            let (time, record) = (time.unwrap_or_else(Time::now), Record::new(&bytes));
            let traced = (self.entry_point).trace(&self.tag, Event { time, record }, &mut print);
            traced.map_err(|refusal| refusal.0)?;
        }
        Ok(is_parsed)
    }
}

fn plain_record(line: &[u8]) -> Vec<u8> {
    let mut record = Vec::new();
    let is_json = json::to_msgpack(line.trim_ascii(), DEFAULT_MAX_DEPTH, &mut record).is_ok();
    if !is_json || !matches!(Value::read(&record), Some(Value::Map(_))) {
        record.clear();
        MapWriter::new(&mut record).field("message", Value::Str(line));
    }
    record
}

fn print(step: Step<'_>) {
    let text = match step {
        Step::Enters(ROOT_LABEL, tag, event) => format!("  {}", shown(tag, event)),
        Step::Enters(label, tag, event) => format!("  In {label}: {}", shown(tag, event)),
        Step::Meets(section) => format!("  {}", heading(section)),
        Step::Becomes(tag, event) => format!("    {}", shown(tag, event)),
        Step::Note(note) => format!("    {note}"),
        Step::Fails(reason) => format!("    error: {reason}"),
        Step::Logged(tag, event) => format!("  In the log: {}", shown(tag, event)),
    };
    report::line(printable(&text));
}

fn heading(section: &Section) -> String {
    let opening = [section.name(), section.argument()].join(" ");
    let kind = section.get("@type").or(section.get("type"));
    let at = section.location().map(|at| format!(" at {at}"));
    let (kind, at) = (kind.unwrap_or_default(), at.unwrap_or_default());
    format!("<{}> {kind}{at}", opening.trim_end())
}

fn shown(tag: &str, event: Event<'_>) -> String {
    let mut record = Vec::new();
    json::write(event.record.bytes(), json::Style::Generate, &mut record);
    let time = Zone::utc().at(event.time).format("%FT%TZ");
    format!("{time} {tag} {}", String::from_utf8_lossy(&record))
}
