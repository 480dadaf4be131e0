//! A definition as SQL that Hive and Spark take.

use std::fmt::Write;

use crate::{Definition, Storage};

fn identifier(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// `;` and `$` are escaped too, since shells split at the one and substitute at the other.
fn literal(text: &str) -> String {
    let mut quoted = String::from('\'');
    for character in text.chars() {
        match character {
            '\\' | '\'' => quoted.extend(['\\', character]),
            '\t' => quoted.push_str("\\t"),
            ';' | '$' | '\0'..' ' => _ = write!(quoted, "\\{:03o}", character as u8),
            _ => quoted.push(character),
        }
    }
    quoted + "'"
}

/// Quotes the names of a struct's fields, which may be reserved words.
fn quoted_type(kind: &str) -> String {
    let quoted = |piece: &str| match piece.strip_suffix(':') {
        Some(name) => identifier(name) + ":",
        None => piece.to_owned(),
    };
    kind.split_inclusive(['<', ',', ':']).map(quoted).collect()
}

impl Definition {
    /// The statement that makes this table. A location without a file system is on the default one.
    pub fn create_table_statement(&self) -> String {
        let (name, storage) = (&self.name, &self.storage);
        let columns = self.columns.iter();
        let columns =
            columns.map(|it| format!("  {} {}", identifier(&it.name), quoted_type(&it.kind)));
        let mut clauses = vec![format!(
            "CREATE EXTERNAL TABLE {}.{} (\n{}\n)",
            identifier(&name.database),
            identifier(&name.table),
            Vec::from_iter(columns).join(",\n")
        )];
        if !self.partition_keys.is_empty() {
            let keys = self
                .partition_keys
                .iter()
                .map(|it| identifier(it) + " string");
            clauses.push(format!(
                "PARTITIONED BY ({})",
                Vec::from_iter(keys).join(", ")
            ));
        }
        if *storage == Storage::parquet() {
            clauses.push("STORED AS PARQUET".to_owned());
        } else {
            clauses.push(format!("ROW FORMAT SERDE {}", literal(storage.serde)));
            let properties = storage.properties.iter();
            let properties = properties.map(|(k, v)| format!("  {} = {}", literal(k), literal(v)));
            let properties = Vec::from_iter(properties).join(",\n");
            if !properties.is_empty() {
                clauses.push(format!("WITH SERDEPROPERTIES (\n{properties}\n)"));
            }
            clauses.push(format!(
                "STORED AS INPUTFORMAT {}",
                literal(storage.input_format)
            ));
            clauses.push(format!("OUTPUTFORMAT {}", literal(storage.output_format)));
        }
        let file_system = self.named_file_system().unwrap_or_default();
        let location = literal(&format!("{file_system}{}", self.folder));
        format!("{}\nLOCATION {location};", clauses.join("\n"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Column;
    use crate::tests::definition;

    #[test]
    fn names_and_paths_stay_text() {
        let table = Definition {
            columns: vec![Column::new(
                "User",
                "struct<end:int, a:map<string,decimal(9,2)>>",
            )],
            folder: "/it's;${x}\\".to_owned(),
            file_system: Some("hdfs://logs".to_owned()),
            ..definition("")
        };
        let expected = "CREATE EXTERNAL TABLE `logs`.`access` (
  `user` struct<`end`:int,`a`:map<string,decimal(9,2)>>
)
PARTITIONED BY (`dt` string)
STORED AS PARQUET
LOCATION 'hdfs://logs/it\\'s\\073\\044{x}\\\\';";
        assert_eq!(table.create_table_statement(), expected);
    }
}
