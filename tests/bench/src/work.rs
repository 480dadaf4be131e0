//! What a collector does with events besides storing them, in the words of each conf.

use std::path::Path;

/// A line of nginx's access log. Both conf formats take the pattern as it is.
const PATTERN: &str = concat!(
    r#"^(?<remote>[^ ]*) (?<host>[^ ]*) (?<user>[^ ]*) \[(?<time>[^\]]*)\] "#,
    r#""(?<method>\S+)(?: +(?<path>[^\"]*?)(?: +\S*)?)?" (?<code>[^ ]*) (?<size>[^ ]*)"#,
    r#"(?: "(?<referer>[^\"]*)" "(?<agent>[^\"]*)")?$"#,
);
const TIME_FORMAT: &str = "%d/%b/%Y:%H:%M:%S %z";

const TD_AGENT_FILTERS: &str = r"
    <filter bench.**>
      @type grep
      <exclude>
        key path
        pattern /^\/healthz/
      </exclude>
    </filter>
    <filter bench.**>
      @type record_transformer
      <record>
        site eu-1
      </record>
    </filter>
";

const FLUENT_BIT_FILTERS: &str = "\
[FILTER]
    name grep
    match bench.*
    exclude path ^/healthz
[FILTER]
    name record_modifier
    match bench.*
    record site eu-1
";

const MASK_FILTER: &str = "
    <filter bench.**>
      @type mask
      <rule>
        detect email,card,ip,bearer,url_secret
      </rule>
    </filter>
";

/// The work between the input and the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work<'a> {
    /// None.
    Plain,
    /// Parsing a field, dropping health checks and adding a field.
    Parse,
    /// The same for the lines of the files in this folder.
    Tail(&'a Path),
    /// Masking with every detector, which only logchute has.
    Mask,
    /// None, but the output keeps a manifest, as this section says.
    Manifest(&'static str),
}

impl Work<'_> {
    /// The sections for logchute and Fluentd, which keep their state in `home`.
    pub fn td_agent(self, home: &Path) -> String {
        let parse = format!(
            "<parse>
               @type regexp
               expression /{PATTERN}/
               time_format {TIME_FORMAT}
             </parse>"
        );
        match self {
            Self::Plain | Self::Manifest(_) => String::new(),
            Self::Parse => format!(
                "<filter bench.**>
                   @type parser
                   key_name message
                   {parse}
                 </filter>{TD_AGENT_FILTERS}"
            ),
            Self::Tail(folder) => format!(
                "<source>
                   @type tail
                   tag bench.files
                   path {folder}/*.log
                   pos_file {home}/positions
                   read_from_head true
                   {parse}
                 </source>{TD_AGENT_FILTERS}",
                folder = folder.display(),
                home = home.display(),
            ),
            Self::Mask => MASK_FILTER.to_owned(),
        }
    }

    /// The sections for logchute's output. Checkpoints come often, so that a short run has some.
    pub fn in_match(self) -> &'static str {
        match self {
            Self::Manifest(section) => section,
            _ => "",
        }
    }

    /// The sections for Fluent Bit, which need [`fluent_bit_parsers`].
    pub fn fluent_bit(self, home: &Path) -> String {
        match self {
            Self::Plain | Self::Mask | Self::Manifest(_) => String::new(),
            Self::Parse => format!(
                "[FILTER]
    name parser
    match bench.*
    key_name message
    parser access
{FLUENT_BIT_FILTERS}"
            ),
            Self::Tail(folder) => format!(
                "[INPUT]
    name tail
    tag bench.files
    path {folder}/*.log
    db {home}/positions
    read_from_head true
    parser access
    storage.type filesystem
{FLUENT_BIT_FILTERS}",
                folder = folder.display(),
                home = home.display(),
            ),
        }
    }
}

/// Fluent Bit takes parsers only from a file of their own.
pub fn fluent_bit_parsers() -> String {
    format!(
        "[PARSER]
    name access
    format regex
    regex {PATTERN}
    time_key time
    time_format {TIME_FORMAT}\n"
    )
}
