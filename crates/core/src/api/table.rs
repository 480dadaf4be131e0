//! What a table needs to know of a format, and what an output tells of its table.

/// How a reader can take a format's lines apart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LineShape {
    /// Each is a JSON object.
    Json,
    /// Fields with nothing escaped.
    Delimited {
        /// The names of the fields, in order.
        fields: Vec<String>,
        /// What stands between them.
        delimiter: String,
        /// What stands for one that is missing.
        null_text: String,
        /// The last field may hold the delimiter.
        last_takes_rest: bool,
    },
    /// Fields that may be quoted.
    Csv {
        /// The names of the fields, in order.
        fields: Vec<String>,
        /// What stands between them.
        delimiter: String,
    },
}

/// An output's table in the Hive metastore, at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct TableStatus {
    /// As `database.table`.
    pub name: String,
    /// Folders that have a visible file and are not known to be registered.
    pub pending_partitions: u64,
    /// How often one was found or made to be registered.
    pub registrations: u64,
    /// How the table or a partition does not fit the conf.
    pub conflict: Option<String>,
    /// Why the last attempt failed otherwise.
    pub failure: Option<String>,
}
