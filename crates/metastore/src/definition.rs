//! The table that a conf describes.

use std::fmt;
use std::str::FromStr;

/// The metastore's limit on the name of a database, and of a table before Hive 2.3.
const MAX_NAME_BYTES: usize = 128;

/// A table and its database, in lower case as the metastore keeps them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableName {
    /// The database.
    pub database: String,
    /// The table.
    pub table: String,
}

impl FromStr for TableName {
    type Err = String;

    /// Reads `database.table`, or a table of the database `default`.
    fn from_str(text: &str) -> Result<Self, String> {
        let name = |part: &str| {
            let part = part.trim().trim_matches('`');
            let is_legal = part
                .bytes()
                .all(|it| it.is_ascii_alphanumeric() || it == b'_');
            match is_legal && (1..=MAX_NAME_BYTES).contains(&part.len()) {
                true => Ok(part.to_ascii_lowercase()),
                false => Err(format!(
                    "expected DATABASE.TABLE, each of at most {MAX_NAME_BYTES} letters, digits and `_`"
                )),
            }
        };
        let (database, table) = text.split_once('.').unwrap_or(("default", text));
        Ok(Self {
            database: name(database)?,
            table: name(table)?,
        })
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.table)
    }
}

/// A column, as the metastore spells it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    /// Its name, in lower case.
    pub name: String,
    /// Its type, in lower case and without spaces.
    pub kind: String,
}

impl Column {
    /// Brings any spelling to the one that is compared.
    pub fn new(name: &str, kind: &str) -> Self {
        let is_spacing = |it: char| it.is_whitespace() || it == '`';
        Self {
            name: name.to_lowercase(),
            kind: kind.to_lowercase().replace(is_spacing, ""),
        }
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.name, self.kind)
    }
}

/// The classes that read a table's files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Storage {
    /// Splits a file into records.
    pub input_format: &'static str,
    /// What Hive itself would write with.
    pub output_format: &'static str,
    /// Splits a record into columns.
    pub serde: &'static str,
    /// The SerDe's settings.
    pub properties: Vec<(&'static str, String)>,
}

const LAZY_SIMPLE: &str = "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe";
const FIELD_DELIMITER: &str = "field.delim";
const CSV_DELIMITER: &str = "separatorChar";

impl Storage {
    /// Parquet files.
    pub fn parquet() -> Self {
        Self {
            input_format: "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat",
            output_format: "org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat",
            serde: "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe",
            properties: Vec::new(),
        }
    }

    fn lines(serde: &'static str, properties: Vec<(&'static str, String)>) -> Self {
        Self {
            input_format: "org.apache.hadoop.mapred.TextInputFormat",
            output_format: "org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat",
            serde,
            properties,
        }
    }

    /// A JSON object on each line. Of Hive's two SerDes for that, this one is also in Hive 2.
    pub fn json() -> Self {
        Self::lines("org.apache.hive.hcatalog.data.JsonSerDe", Vec::new())
    }

    /// Fields with nothing escaped. With `last_takes_rest`, the last may hold the delimiter.
    pub fn delimited(delimiter: char, null_text: &str, last_takes_rest: bool) -> Self {
        let mut properties = vec![
            (FIELD_DELIMITER, delimiter.to_string()),
            ("serialization.null.format", null_text.to_owned()),
        ];
        if last_takes_rest {
            properties.push(("serialization.last.column.takes.rest", "true".to_owned()));
        }
        Self::lines(LAZY_SIMPLE, properties)
    }

    /// Quoted fields. The SerDe insists on an escape character, and would swallow backslashes.
    pub fn csv(delimiter: char) -> Self {
        let properties = vec![
            (CSV_DELIMITER, delimiter.to_string()),
            ("escapeChar", "\u{1}".to_owned()),
        ];
        Self::lines("org.apache.hadoop.hive.serde2.OpenCSVSerde", properties)
    }

    /// The same lines as the values of a SequenceFile.
    pub fn in_sequence_file(self) -> Self {
        Self {
            input_format: "org.apache.hadoop.mapred.SequenceFileInputFormat",
            output_format: "org.apache.hadoop.hive.ql.io.HiveSequenceFileOutputFormat",
            ..self
        }
    }

    /// The property that names the delimiter, its value here, and the SerDe's default for it.
    pub(crate) fn delimiter(&self) -> Option<(&'static str, &str, &'static str)> {
        self.properties.iter().find_map(|(key, value)| match *key {
            FIELD_DELIMITER => Some((*key, value.as_str(), "\u{1}")),
            CSV_DELIMITER => Some((*key, value.as_str(), ",")),
            _ => None,
        })
    }
}

/// An external table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Definition {
    /// Its name.
    pub name: TableName,
    /// The columns of its files, in order.
    pub columns: Vec<Column>,
    /// The names of its partition columns, in order.
    pub partition_keys: Vec<String>,
    /// How its files are read.
    pub storage: Storage,
    /// Its folder's absolute path.
    pub folder: String,
    /// The file system of that folder, such as `hdfs://logs`. Without it, an existing table's is
    /// taken, and for a new one `default_file_system` or else its database's.
    pub file_system: Option<String>,
    /// See `file_system`.
    pub default_file_system: Option<String>,
}
