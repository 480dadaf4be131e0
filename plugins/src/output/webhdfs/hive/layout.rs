//! The table that an output's format, codec and path make, or why Hive could not read it.

use logchute_conf::{Invalid, Section};
use logchute_core::api::{Container, LineShape, ParquetLayout, ValueClass};
use logchute_core::column::{self, Column, ColumnType};
use logchute_core::placeholder::{Partitioning, PathTemplate};
use logchute_event::Zone;
use logchute_metastore::{self as metastore, Definition, Storage, TableName};

use super::Files;
use crate::codec::Encoding;

/// Readers skip a file whose name begins with one of these.
const HIDING: [char; 2] = ['.', '_'];

fn spelt(columns: &[Column]) -> Vec<metastore::Column> {
    let spell = |it: &Column| metastore::Column::new(&it.name, &it.kind.to_string());
    columns.iter().map(spell).collect()
}

/// The table of Parquet files at `template`, named after its folder.
pub fn parquet_table(
    template: &PathTemplate,
    layout: &ParquetLayout,
) -> Result<Definition, String> {
    let (partitioning, columns) = (template.partitioning()?, spelt(layout.columns()));
    let last_folder = partitioning.folder.rsplit('/').next().unwrap_or_default();
    Ok(Definition {
        name: TableName {
            database: "default".to_owned(),
            table: column::suggest_name(last_folder),
        },
        partition_keys: partition_keys(&partitioning, &columns)?,
        columns,
        storage: Storage::parquet(),
        folder: partitioning.folder,
        file_system: None,
        default_file_system: None,
    })
}

/// The names of the partition columns.
pub(super) fn partition_keys(
    partitioning: &Partitioning,
    columns: &[metastore::Column],
) -> Result<Vec<String>, String> {
    let mut names = Vec::new();
    for key in &partitioning.keys {
        let name = key.to_ascii_lowercase();
        let is_legal = name
            .bytes()
            .all(|it| it.is_ascii_alphanumeric() || it == b'_');
        if !is_legal || name.starts_with(HIDING) {
            return Err(format!(
                "`{key}` cannot name a partition; use letters, digits and `_`, with no `_` first"
            ));
        }
        if names.contains(&name) || columns.iter().any(|it| it.name == name) {
            return Err(format!(
                "the table would have two columns `{name}`; a partition is a column already, so \
                 rename the folder or leave the other one out"
            ));
        }
        names.push(name);
    }
    Ok(names)
}

/// How the files are read, and their columns. `declared` is `columns` in `hive`.
pub(super) fn contents(
    hive: &Section,
    output: &Section,
    files: &Files<'_>,
    declared: Option<&str>,
) -> Result<(Storage, Vec<metastore::Column>), Invalid> {
    check_names(output, files)?;
    let format = &files.encoding.format;
    let container = format.container();
    if let Some(Container::Parquet(layout)) = &container {
        return match declared {
            Some(_) => Err(hive.error("columns", "Parquet's columns are those in <format>")),
            None => Ok((Storage::parquet(), spelt(layout.columns()))),
        };
    }
    let shape = format.line_shape().ok_or_else(|| {
        let message = "Hive has no SerDe for this format; use parquet, json, csv, tsv, \
                       single_value or out_file";
        hive.error("", message)
    })?;
    let mut storage = storage(&shape).map_err(|why| hive.error("", why))?;
    if let Some(Container::SequenceFile(layout)) = container {
        if layout.value != ValueClass::Text {
            return Err(hive.error("", "Hive's SerDes for lines need `value_type text`"));
        }
        storage = storage.in_sequence_file();
    }
    let columns = text_columns(&shape, declared).map_err(|why| hive.error("columns", why))?;
    Ok((storage, spelt(&columns)))
}

/// Readers go by a file's name for whether and how to read it.
fn check_names(output: &Section, files: &Files<'_>) -> Result<(), Invalid> {
    let sample = files.template.resolve("tag", 0, &Zone::utc(), &[]);
    let name = sample.rsplit('/').next().unwrap_or_default();
    if name.starts_with(HIDING) {
        return Err(output.error(
            "path",
            "Hive skips a file whose name begins with `.` or `_`",
        ));
    }
    if files
        .roll
        .is_some_and(|it| !it.in_use_prefix.starts_with(HIDING))
    {
        let message = "Hive would read unfinished files; begin this with `.` or `_`";
        return Err(output
            .section_or_empty("roll")
            .error("in_use_prefix", message));
    }
    let Encoding { spec, format, .. } = files.encoding;
    match spec.hadoop_extension() {
        _ if format.container().is_some() => Ok(()),
        None => Err(output.error(
            "compress",
            "Hive cannot read this framing; use hadoop_snappy",
        )),
        Some(extension) if !name.ends_with(extension) => {
            let message = format!("Hive knows this codec only by the extension `{extension}`");
            Err(output.error("extension", message))
        }
        Some(_) => Ok(()),
    }
}

fn storage(shape: &LineShape) -> Result<Storage, String> {
    // Hive takes a digit for the code of a character.
    let single = |delimiter: &str| match delimiter.as_bytes() {
        [byte] if !byte.is_ascii_digit() && !b"\0\r\n".contains(byte) => Ok(char::from(*byte)),
        _ => Err(format!(
            "Hive cannot split lines at {delimiter:?}; use one ASCII character, such as a tab"
        )),
    };
    Ok(match shape {
        LineShape::Json => Storage::json(),
        LineShape::Csv { delimiter, .. } => Storage::csv(single(delimiter)?),
        LineShape::Delimited {
            fields, null_text, ..
        } if fields.len() == 1 => Storage::delimited('\u{1}', null_text, true),
        LineShape::Delimited {
            delimiter,
            null_text,
            last_takes_rest,
            ..
        } => Storage::delimited(single(delimiter)?, null_text, *last_takes_rest),
    })
}

fn text_columns(shape: &LineShape, declared: Option<&str>) -> Result<Vec<Column>, String> {
    let (LineShape::Delimited { fields, .. } | LineShape::Csv { fields, .. }) = shape else {
        let missing = "JSON lines need `columns` in <hive>, such as `user:string, code:int`; \
                       `logchute schema` proposes them";
        return column::parse_columns(declared.ok_or(missing)?);
    };
    let strings = fields.iter().map(|it| column::suggest_name(it) + ":string");
    let strings = Vec::from_iter(strings).join(", ");
    let columns = column::parse_columns(declared.unwrap_or(&strings))?;
    if columns.len() != fields.len() {
        let fields = fields.join(", ");
        return Err(format!(
            "these go by position, so give one for each of {fields}"
        ));
    }
    for Column { name, kind } in &columns {
        let is_nested = matches!(
            kind,
            ColumnType::Array(_) | ColumnType::Map(..) | ColumnType::Struct(_)
        );
        if matches!(shape, LineShape::Csv { .. }) && *kind != ColumnType::String {
            return Err(format!(
                "Hive reads every CSV column as a string, also `{name}`; for types use tsv or parquet"
            ));
        } else if is_nested {
            return Err(format!(
                "Hive cannot read `{name}` as {kind} from delimited text; use string, or json or parquet"
            ));
        }
    }
    Ok(columns)
}
