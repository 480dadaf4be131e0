//! A metastore in memory with the one database `logs` and room for one table. It has as much of
//! the real one's behaviour as the rules depend on, and is no part of the stable interface.

use std::collections::BTreeMap;

use crate::calls::{NO_DATABASE, NO_PARTITION, NO_TABLE, TABLE_EXISTS, numbered};
use crate::objects::{Partition, partition, storage, table};
use crate::thrift::{Struct, Value};
use crate::{Column, Definition, Table};

/// What the metastore has stored.
#[derive(Clone, Debug)]
pub struct Model {
    /// The location of the database.
    pub database_location: String,
    /// How many calls have changed something.
    pub changes: u64,
    pub(crate) table: Option<Struct>,
    partitions: BTreeMap<Vec<String>, Struct>,
}

impl Default for Model {
    fn default() -> Self {
        Self {
            database_location: "hdfs://model/warehouse/logs.db".to_owned(),
            changes: 0,
            table: None,
            partitions: BTreeMap::new(),
        }
    }
}

fn texts(list: &[Value]) -> Vec<String> {
    let texts = list.iter().filter_map(Value::text);
    texts.map(str::to_owned).collect()
}

fn returned(value: Struct) -> Struct {
    Struct::default().with(0, value)
}

fn thrown(position: i16, message: &str) -> Struct {
    Struct::default().with(position, numbered([message.into()]))
}

impl Model {
    /// One that has this table.
    pub fn with_table(definition: &Definition) -> Self {
        let location = format!("hdfs://model{}", definition.folder);
        Self {
            table: Some(Table::new(definition, &location, "model").0),
            ..Self::default()
        }
    }

    /// The table, if there is one.
    pub fn table(&self) -> Option<Table> {
        self.table.clone().map(Table)
    }

    /// The values, location and columns of each partition.
    pub fn partitions(&self) -> Vec<(Vec<String>, String, Vec<Column>)> {
        let describe = |(values, fields): (&Vec<String>, &Struct)| {
            let partition = Partition(fields.clone());
            let it = partition.descriptor();
            (values.clone(), it.location().to_owned(), it.columns())
        };
        self.partitions.iter().map(describe).collect()
    }

    /// Applies a call, and gives its result.
    pub fn answer(&mut self, method: &str, arguments: &Struct) -> Struct {
        match (method, self.table.clone()) {
            ("set_ugi", _) => return Struct::default(),
            ("get_database", _) if arguments.text(1) == "logs" => {
                return returned(Struct::default().with(3, &*self.database_location));
            }
            ("get_database", _) => return thrown(NO_DATABASE, "no such database"),
            ("get_table_req", Some(table)) => return returned(numbered([table.into()])),
            ("get_table_req", None) => return thrown(NO_TABLE, "no such table"),
            ("get_partition", _) => {
                let found = self.partitions.get(&texts(arguments.items(3))).cloned();
                return found.map_or_else(|| thrown(NO_PARTITION, "no such partition"), returned);
            }
            ("create_table", Some(_)) => return thrown(TABLE_EXISTS, "the table exists"),
            ("create_table", None) => self.table = Some(arguments.child(1).clone()),
            ("alter_table_with_environment_context", Some(_)) => self.alter_table(arguments),
            ("add_partitions_req", Some(_)) => {
                for new in arguments.child(1).items(3).iter().filter_map(Value::fields) {
                    let values = texts(new.items(partition::VALUES));
                    self.partitions.entry(values).or_insert(new.clone());
                }
            }
            ("alter_partition", Some(_)) => {
                let new = arguments.child(3);
                let values = texts(new.items(partition::VALUES));
                self.partitions.insert(values, new.clone());
            }
            _ => return thrown(1, "the model cannot do this"),
        }
        self.changes += 1;
        Struct::default()
    }

    fn alter_table(&mut self, arguments: &Struct) {
        let new = arguments.child(3);
        let cascades = arguments.child(4).property(1, "CASCADE") == Some("true");
        let columns = new.child(table::STORAGE).get(storage::COLUMNS);
        if let Some(columns) = columns.filter(|_| cascades) {
            for old in self.partitions.values_mut() {
                let descriptor = old.child(partition::STORAGE).clone();
                let descriptor = descriptor.with(storage::COLUMNS, columns.clone());
                *old = old.clone().with(partition::STORAGE, descriptor);
            }
        }
        self.table = Some(new.clone());
    }
}
