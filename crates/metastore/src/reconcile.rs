//! Makes the metastore agree with a [`Definition`]: read, compare, change, and read again.
//!
//! An alter replaces the whole table, and the metastore has no way to make it conditional. So one
//! from a stale read can take away columns that another collector has just added. Whoever needs
//! them puts them back, which is why callers reconcile again from time to time.

use crate::objects::{self, Descriptor, Partition, Table};
use crate::{Column, Definition, Error, Session, calls};

/// How often a change is made in one go while others undo it.
const MAX_CHANGES: usize = 3;
/// The schemes under which a cluster's own files can be known.
const HDFS_SCHEMES: [&str; 4] = ["hdfs", "viewfs", "webhdfs", "swebhdfs"];

/// How a table that does not conflict stands to its definition.
#[derive(Clone, Debug)]
pub enum Finding {
    /// There is none. It would get this location.
    Missing(String),
    /// It lacks these columns at its end.
    Lacks(Table, Vec<Column>),
    /// It has all the columns, and perhaps more after them.
    Agrees(Table),
}

/// What [`Definition::reconcile`] found and did.
#[derive(Debug, Default)]
pub struct Reconciled {
    /// The table, unless it is missing and was not to be created.
    pub table: Option<Table>,
    /// It was missing.
    pub was_created: bool,
    /// The columns that it lacked.
    pub added: Vec<Column>,
}

/// A location's file system, such as `hdfs://logs` or `file:`, and its path.
fn split(location: &str) -> (&str, &str) {
    let authority = location.find("://").map_or(0, |colon| colon + "://".len());
    let path = location[authority..].find('/');
    let (file_system, path) = location.split_at(path.map_or(location.len(), |it| authority + it));
    (file_system, path.trim_end_matches('/'))
}

fn is_hdfs(file_system: &str) -> bool {
    let scheme = file_system.split(':').next().unwrap_or_default();
    HDFS_SCHEMES
        .iter()
        .any(|it| it.eq_ignore_ascii_case(scheme))
}

/// Several libraries have a `JsonSerDe`, and any of them reads the files.
fn is_same_class(ours: &str, theirs: &str) -> bool {
    ours == theirs || (ours.ends_with(".JsonSerDe") && theirs.ends_with(".JsonSerDe"))
}

impl Definition {
    pub(crate) fn named_file_system(&self) -> Option<&str> {
        let named = self
            .file_system
            .as_ref()
            .or(self.default_file_system.as_ref());
        named.map(String::as_str)
    }

    /// Compares the table with this, and changes nothing.
    pub async fn inspect(&self, session: &mut dyn Session) -> Result<Finding, Error> {
        let Some(table) = calls::table(session, &self.name).await? else {
            return self.new_location(session).await.map(Finding::Missing);
        };
        match self.compare(&table) {
            Ok([]) => Ok(Finding::Agrees(table)),
            Ok(missing) => Ok(Finding::Lacks(table, missing.to_vec())),
            Err(why) => Err(Error::Conflict(format!("the table {} {why}", self.name))),
        }
    }

    /// Gives the table the columns that it lacks. A missing table is created if `has_folder`, which
    /// must only be said when its folder is known to exist.
    pub async fn reconcile(
        &self,
        session: &mut dyn Session,
        has_folder: bool,
    ) -> Result<Reconciled, Error> {
        let mut done = Reconciled::default();
        for _ in 0..=MAX_CHANGES {
            match self.inspect(session).await? {
                Finding::Missing(_) if !has_folder => return Ok(done),
                Finding::Missing(location) => {
                    let table = Table::new(self, &location, session.user().unwrap_or_default());
                    calls::create_table(session, table).await?;
                    done.was_created = true;
                }
                Finding::Lacks(table, missing) => {
                    let altered = table.with_more_columns(&missing);
                    calls::alter_table(session, &self.name, altered).await?;
                    done.added = missing;
                }
                Finding::Agrees(table) => {
                    let table = Some(table);
                    return Ok(Reconciled { table, ..done });
                }
            }
        }
        Err(undone(format_args!("the table {}", self.name)))
    }

    /// Makes `folder`, which must exist, the partition with these values of the reconciled `table`.
    pub async fn register(
        &self,
        session: &mut dyn Session,
        table: &Table,
        folder: &str,
        values: &[String],
    ) -> Result<(), Error> {
        if self.partition_keys.is_empty() {
            return Ok(());
        }
        let location = format!("{}{folder}", split(table.location()).0);
        for _ in 0..=MAX_CHANGES {
            let Some(found) = calls::partition(session, &self.name, values).await? else {
                let partition = Partition::new(table, values, &location);
                calls::add_partition(session, &self.name, partition).await?;
                continue;
            };
            let conflict =
                |why| Error::Conflict(format!("the partition {values:?} of {} {why}", self.name));
            // A collector that had not yet seen the table's last columns may have added it.
            match self
                .compare_files(found.descriptor(), folder)
                .map_err(conflict)?
            {
                [] => return Ok(()),
                missing => {
                    let altered = found.with_more_columns(missing);
                    calls::alter_partition(session, &self.name, altered).await?;
                }
            }
        }
        Err(undone(format_args!(
            "the partition {values:?} of {}",
            self.name
        )))
    }

    async fn new_location(&self, session: &mut dyn Session) -> Result<String, Error> {
        let database = &self.name.database;
        let Some(location) = calls::database_location(session, database).await? else {
            return Err(Error::Conflict(format!(
                "there is no database {database}; make it with `CREATE DATABASE {database}`"
            )));
        };
        let inferred = Some(split(&location).0).filter(|it| is_hdfs(it));
        match self.named_file_system().or(inferred) {
            Some(file_system) => Ok(format!("{file_system}{}", self.folder)),
            None => Err(Error::Conflict(format!(
                "the database {database} is at {location:?}, which does not tell the address of \
                 HDFS; set `file_system` in <hive> to the cluster's `fs.defaultFS`"
            ))),
        }
    }

    /// The columns that `table` lacks, or how it conflicts.
    fn compare(&self, table: &Table) -> Result<&[Column], String> {
        if table.kind() != objects::EXTERNAL {
            let kind = table.kind();
            return Err(format!("is a {kind} and not external; name another table"));
        }
        let (theirs, ours) = (
            table.partition_keys().join(", "),
            self.partition_keys.join(", "),
        );
        if theirs != ours {
            return Err(format!(
                "is partitioned by ({theirs}), and the path by ({ours})"
            ));
        }
        let (descriptor, location) = (table.descriptor(), table.location());
        if descriptor.is_bucketed() {
            return Err("is bucketed, which these files are not".to_owned());
        }
        match (&self.file_system, split(location).0) {
            (Some(ours), theirs) if !ours.eq_ignore_ascii_case(theirs) => {
                return Err(format!("is at {location:?}, and `file_system` is {ours}"));
            }
            (None, theirs) if !is_hdfs(theirs) => {
                return Err(format!(
                    "is at {location:?}; if that is this cluster, set `file_system` in <hive>"
                ));
            }
            _ => {}
        }
        if let Some((key, ours, default)) = self.storage.delimiter() {
            let theirs = descriptor.serde_property(key).or(table.property(key));
            let theirs = theirs.unwrap_or(default);
            if theirs != ours {
                return Err(format!(
                    "has the delimiter {theirs:?}, and the format {ours:?}"
                ));
            }
        }
        let missing = self.compare_files(descriptor, &self.folder)?;
        let provider = table.property("spark.sql.sources.provider");
        match missing.first() {
            Some(first) if provider.is_some_and(|it| !it.eq_ignore_ascii_case("hive")) => {
                Err(format!(
                    "lacks `{first}`, and Spark keeps its own list of this table's columns; add the \
                 new ones with Spark's `ALTER TABLE`"
                ))
            }
            _ => Ok(missing),
        }
    }

    /// The columns that `descriptor` lacks, or why it does not describe our files in `folder`.
    fn compare_files(&self, descriptor: Descriptor<'_>, folder: &str) -> Result<&[Column], String> {
        let location = descriptor.location();
        if split(location).1 != folder {
            return Err(format!(
                "is at {location:?}, and the files are in {folder:?}"
            ));
        }
        for (ours, theirs) in [
            (self.storage.serde, descriptor.serde()),
            (self.storage.input_format, descriptor.input_format()),
        ] {
            if !is_same_class(ours, theirs) {
                return Err(format!("is read with {theirs}, and the files need {ours}"));
            }
        }
        let columns = descriptor.columns();
        let mut pairs = (1..).zip(columns.iter().zip(&self.columns));
        match pairs.find(|(_, (theirs, ours))| theirs != ours) {
            Some((position, (theirs, ours))) => Err(format!(
                "has `{theirs}` as column {position}, and the conf has `{ours}`; columns can only \
                 be added, at the end"
            )),
            None => Ok(self.columns.get(columns.len()..).unwrap_or_default()),
        }
    }
}

fn undone(object: std::fmt::Arguments<'_>) -> Error {
    Error::Refused(format!(
        "the metastore accepts changes to {object} and does not show them"
    ))
}
