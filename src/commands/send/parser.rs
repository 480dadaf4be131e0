//! `--parser`: the parsers of `<parse>`, set up from the command line.

use std::fmt::Write;
use std::sync::Arc;

use logchute_conf::{Conf, Parameters, Severity};
use logchute_core::{Context, Process, System};
use logchute_event::{Time, Value};
use logchute_plugins::{Header, Parser};

use super::open::Head;
use super::pieces::without_marks;

/// The options that make a `<parse>`.
#[derive(clap::Args)]
#[command(next_help_heading = "Parsing")]
pub struct ParserOptions {
    /// Parse each line as a <parse> of this @type does, such as apache2, nginx, json, ltsv, csv or regexp
    #[arg(long, value_name = "TYPE", conflicts_with = "format")]
    parser: Option<String>,
    /// The pattern of `--parser regexp`, with named groups
    #[arg(
        long,
        requires = "parser",
        value_name = "REGEXP",
        allow_hyphen_values = true
    )]
    expression: Option<String>,
    /// The strptime format of the parser's time field, such as '%d/%b/%Y:%H:%M:%S %z'
    #[arg(long, requires = "parser", value_name = "FORMAT")]
    time_format: Option<String>,
    /// The zone of times that name none, such as Asia/Tokyo or +09:00 [default: this host's]
    #[arg(
        long,
        requires = "parser",
        value_name = "ZONE",
        allow_hyphen_values = true
    )]
    timezone: Option<String>,
    /// Any other parameter of <parse>, such as keys=time,user,path
    #[arg(long, requires = "parser", value_name = "NAME=VALUE", value_parser = name_and_value)]
    parser_option: Vec<(String, String)>,
}

fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    let is_name = |name: &str| {
        !name.is_empty()
            && name
                .chars()
                .all(|it| it.is_ascii_alphanumeric() || it == '_')
    };
    let pair = text.split_once('=').filter(|(name, _)| is_name(name));
    let (name, value) = pair.ok_or("write a parameter's name, `=` and its value")?;
    Ok((name.into(), value.into()))
}

impl ParserOptions {
    pub fn is_set(&self) -> bool {
        self.parser.is_some()
    }

    /// The parser, if one is asked for. Its warnings are printed.
    pub fn configure(&self, time_key: Option<&str>) -> Result<Option<Arc<Parser>>, String> {
        if !self.is_set() {
            return Ok(None);
        }
        let text = self.section(time_key);
        let conf = Conf::parse("--parser", text.as_bytes()).map_err(|it| it.to_string())?;
        let parser = System::read(&conf.root().section_or_empty("system")).and_then(|system| {
            let context = Context::new(Process::default(), system, None, Vec::new());
            Parser::configure(conf.root(), &context)
        });
        let (report, mut errors) = (conf.report(), Vec::new());
        for finding in report.findings() {
            match finding.severity {
                Severity::Warning => eprintln!("warning: --parser: {}", finding.message),
                Severity::Error => errors.push(format!("--parser: {}", finding.message)),
            }
        }
        let parser = parser.ok().filter(|_| errors.is_empty());
        parser.map(Some).ok_or_else(|| errors.join("\n"))
    }

    fn section(&self, time_key: Option<&str>) -> String {
        let named = [
            ("@type", self.parser.as_deref()),
            ("expression", self.expression.as_deref()),
            ("time_key", time_key),
            ("time_format", self.time_format.as_deref()),
            ("timezone", self.timezone.as_deref()),
            // A line without a time is to be noticed.
            ("estimate_current_event", Some("false")),
        ];
        let named = named.into_iter().filter_map(|(name, it)| Some((name, it?)));
        let others = self.parser_option.iter();
        let mut text = String::from("<parse>\n");
        for (name, value) in named.chain(others.map(|(name, it)| (&**name, &**it))) {
            let _ = writeln!(text, "{name} \"{}\"", escaped(value));
        }
        text + "</parse>\n"
    }
}

/// `value` as it must stand in double quotes, where nothing of it is then read as Ruby.
fn escaped(value: &str) -> String {
    let escape = |it| match it {
        '"' | '\\' | '#' => format!("\\{it}"),
        '\n' => "\\n".to_owned(),
        '\r' => "\\r".to_owned(),
        _ => it.to_string(),
    };
    value.chars().map(escape).collect()
}

/// A line for a parser, which takes invalid UTF-8 only as binary data.
pub fn text(line: &[u8]) -> Value<'_> {
    match str::from_utf8(line) {
        Ok(_) => Value::Str(line),
        Err(_) => Value::Bin(line),
    }
}

/// Whether a line only repeats the `keys` of a table.
pub fn is_header(parser: &Parser, line: &[u8]) -> bool {
    header(parser, line) == Header::AsKeys
}

fn header(parser: &Parser, line: &[u8]) -> Header {
    parser.rows(&[line, b"\n"].concat()).1
}

/// The time of the first line that parses. If none near the start does, the parser is the wrong one.
pub fn first_time(parser: &Parser, head: &Head) -> Result<Option<Time>, String> {
    let lines = head.lines().map(without_marks);
    let mut lines = lines.filter(|it| !it.trim_ascii().is_empty()).peekable();
    if lines.peek().map(|first| header(parser, first)) == Some(Header::InOtherOrder) {
        return Err("its first line names the columns in another order than `keys`".into());
    }
    lines.next_if(|first| is_header(parser, first));
    let mut failure = None;
    for line in lines {
        let mut time = None;
        parser.parse(text(line), |parsed| match parsed {
            Ok((own, _)) => time = time.or(Some(own)),
            Err(error) => _ = failure.get_or_insert(error),
        });
        if let Some(time) = time {
            return Ok(time);
        }
    }
    failure.map_or(Ok(None), |error| {
        Err(format!(
            "none of its first lines parses, so none is sent: {error}; see --parser and --time-format"
        ))
    })
}
