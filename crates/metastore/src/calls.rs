//! The calls that metastores 3.1 and 4.0 both have. Arguments and exceptions go by position.

use crate::objects::{Partition, Table};
use crate::thrift::{Struct, Value};
use crate::{Error, Session, TableName};

/// Enough for the cause, which Java puts before the stack.
const MAX_REASON_CHARS: usize = 500;

/// The positions of `NoSuchObjectException` and `AlreadyExistsException` in the calls' results.
pub const NO_DATABASE: i16 = 1;
pub const NO_TABLE: i16 = 2;
pub const NO_PARTITION: i16 = 2;
pub const TABLE_EXISTS: i16 = 1;

/// A struct with these fields, numbered from 1.
pub fn numbered<const N: usize>(values: [Value; N]) -> Struct {
    let fields = (1..).zip(values);
    fields.fold(Struct::default(), |all, (id, value)| all.with(id, value))
}

/// A server's words, as one short line.
pub fn brief(message: &str) -> String {
    let line = message.lines().next().unwrap_or("no reason given");
    line.chars().take(MAX_REASON_CHARS).collect()
}

/// What a call returns, unless that is nothing or it throws the exception at `expected`.
async fn call(
    session: &mut dyn Session,
    method: &'static str,
    arguments: Struct,
    expected: Option<i16>,
) -> Result<Option<Struct>, Error> {
    match session.call(method, arguments).await?.into_first() {
        Some((0, Value::Struct(value))) => Ok(Some(value)),
        Some((id, Value::Struct(exception))) if Some(id) != expected => {
            let reason = brief(exception.text(1));
            Err(Error::Refused(format!(
                "the metastore refused {method}: {reason}"
            )))
        }
        _ => Ok(None),
    }
}

/// Says as whom a metastore without Kerberos is to look at folders.
pub async fn set_user(session: &mut dyn Session, user: &str) -> Result<(), Error> {
    let arguments = numbered([user.into(), Value::strings(&[])]);
    call(session, "set_ugi", arguments, None).await.map(drop)
}

pub async fn database_location(
    session: &mut dyn Session,
    name: &str,
) -> Result<Option<String>, Error> {
    let found = call(
        session,
        "get_database",
        numbered([name.into()]),
        Some(NO_DATABASE),
    )
    .await?;
    Ok(found.map(|database| database.text(3).to_owned()))
}

pub async fn table(session: &mut dyn Session, name: &TableName) -> Result<Option<Table>, Error> {
    let request = numbered([(*name.database).into(), (*name.table).into()]);
    let found = call(
        session,
        "get_table_req",
        numbered([request.into()]),
        Some(NO_TABLE),
    )
    .await?;
    Ok(found.map(|result| Table(result.child(1).clone())))
}

/// It is no error if the table exists.
pub async fn create_table(session: &mut dyn Session, table: Table) -> Result<(), Error> {
    let arguments = numbered([table.0.into()]);
    call(session, "create_table", arguments, Some(TABLE_EXISTS))
        .await
        .map(drop)
}

/// Replaces the whole table. Its partitions get the same columns, since Hive reads a column that a
/// partition lacks as null, also from files that have it.
pub async fn alter_table(
    session: &mut dyn Session,
    name: &TableName,
    table: Table,
) -> Result<(), Error> {
    let options = Value::properties([("CASCADE", "true"), ("DO_NOT_UPDATE_STATS", "true")]);
    let (database, name) = ((*name.database).into(), (*name.table).into());
    let arguments = numbered([database, name, table.0.into(), numbered([options]).into()]);
    let method = "alter_table_with_environment_context";
    call(session, method, arguments, None).await.map(drop)
}

pub async fn partition(
    session: &mut dyn Session,
    name: &TableName,
    values: &[String],
) -> Result<Option<Partition>, Error> {
    let (database, name) = ((*name.database).into(), (*name.table).into());
    let arguments = numbered([database, name, Value::strings(values)]);
    let found = call(session, "get_partition", arguments, Some(NO_PARTITION)).await?;
    Ok(found.map(Partition))
}

/// It is no error if the partition exists.
pub async fn add_partition(
    session: &mut dyn Session,
    name: &TableName,
    partition: Partition,
) -> Result<(), Error> {
    let (database, name) = ((*name.database).into(), (*name.table).into());
    let (if_not_exists, needs_result) = (true.into(), false.into());
    let partitions = Value::structs([partition.0]);
    let request = numbered([database, name, partitions, if_not_exists, needs_result]);
    let arguments = numbered([request.into()]);
    call(session, "add_partitions_req", arguments, None)
        .await
        .map(drop)
}

pub async fn alter_partition(
    session: &mut dyn Session,
    name: &TableName,
    partition: Partition,
) -> Result<(), Error> {
    let (database, name) = ((*name.database).into(), (*name.table).into());
    let arguments = numbered([database, name, partition.0.into()]);
    call(session, "alter_partition", arguments, None)
        .await
        .map(drop)
}
