//! Tables and partitions as the metastore sends them. The numbers are from `hive_metastore.thrift`.

use crate::thrift::{Struct, Value};
use crate::{Column, Definition};

pub mod table {
    pub const NAME: i16 = 1;
    pub const DATABASE: i16 = 2;
    pub const OWNER: i16 = 3;
    pub const STORAGE: i16 = 7;
    pub const PARTITION_KEYS: i16 = 8;
    pub const PARAMETERS: i16 = 9;
    pub const TYPE: i16 = 12;
}

pub mod partition {
    pub const VALUES: i16 = 1;
    pub const DATABASE: i16 = 2;
    pub const TABLE: i16 = 3;
    pub const STORAGE: i16 = 6;
    pub const PARAMETERS: i16 = 7;
}

pub mod storage {
    pub const COLUMNS: i16 = 1;
    pub const LOCATION: i16 = 2;
    pub const INPUT_FORMAT: i16 = 3;
    pub const OUTPUT_FORMAT: i16 = 4;
    pub const BUCKETS: i16 = 6;
    pub const SERDE: i16 = 7;
    pub const BUCKET_COLUMNS: i16 = 8;
    pub const SORT_COLUMNS: i16 = 9;
    pub const PARAMETERS: i16 = 10;
}

mod serde {
    pub const CLASS: i16 = 2;
    pub const PARAMETERS: i16 = 3;
}

mod column {
    pub const NAME: i16 = 1;
    pub const TYPE: i16 = 2;
}

pub const EXTERNAL: &str = "EXTERNAL_TABLE";

fn column_fields(it: &Column) -> Struct {
    Struct::default()
        .with(column::NAME, &*it.name)
        .with(column::TYPE, &*it.kind)
}

fn columns_in(list: &[Value]) -> Vec<Column> {
    let column = |it: &Struct| Column::new(it.text(column::NAME), it.text(column::TYPE));
    list.iter().filter_map(Value::fields).map(column).collect()
}

/// Where a table's or a partition's files are, and how they are read.
#[derive(Clone, Copy)]
pub struct Descriptor<'a>(&'a Struct);

impl<'a> Descriptor<'a> {
    pub fn columns(self) -> Vec<Column> {
        columns_in(self.0.items(storage::COLUMNS))
    }

    pub fn location(self) -> &'a str {
        self.0.text(storage::LOCATION)
    }

    pub fn input_format(self) -> &'a str {
        self.0.text(storage::INPUT_FORMAT)
    }

    pub fn is_bucketed(self) -> bool {
        !self.0.items(storage::BUCKET_COLUMNS).is_empty()
    }

    pub fn serde(self) -> &'a str {
        self.0.child(storage::SERDE).text(serde::CLASS)
    }

    pub fn serde_property(self, key: &str) -> Option<&'a str> {
        let serde = self.0.child(storage::SERDE);
        serde.property(serde::PARAMETERS, key)
    }

    /// The columns that are there keep their comments.
    fn with_more_columns(self, more: &[Column]) -> Struct {
        let old = self.0.items(storage::COLUMNS).iter();
        let all = old.filter_map(Value::fields).cloned();
        let all = Value::structs(all.chain(more.iter().map(column_fields)));
        self.0.clone().with(storage::COLUMNS, all)
    }
}

/// A table, with every field that the metastore sent.
#[derive(Clone, Debug)]
pub struct Table(pub(crate) Struct);

impl Table {
    pub(crate) fn new(definition: &Definition, location: &str, owner: &str) -> Self {
        let Definition { name, storage, .. } = definition;
        let properties = storage.properties.iter().map(|(k, v)| (*k, v.as_str()));
        let serde = Struct::default()
            .with(serde::CLASS, storage.serde)
            .with(serde::PARAMETERS, Value::properties(properties));
        let columns = Value::structs(definition.columns.iter().map(column_fields));
        let descriptor = Struct::default()
            .with(storage::COLUMNS, columns)
            .with(storage::LOCATION, location)
            .with(storage::INPUT_FORMAT, storage.input_format)
            .with(storage::OUTPUT_FORMAT, storage.output_format)
            .with(storage::BUCKETS, -1)
            .with(storage::SERDE, serde)
            .with(storage::BUCKET_COLUMNS, Value::strings(&[]))
            .with(storage::SORT_COLUMNS, Value::structs([]))
            .with(storage::PARAMETERS, Value::properties([]));
        let keys = definition.partition_keys.iter();
        let keys = keys.map(|name| column_fields(&Column::new(name, "string")));
        // Discovery goes by the folders' names, in which some values are escaped.
        let parameters = [("EXTERNAL", "TRUE"), ("discover.partitions", "false")];
        Self(
            Struct::default()
                .with(table::NAME, &*name.table)
                .with(table::DATABASE, &*name.database)
                .with(table::OWNER, owner)
                .with(table::STORAGE, descriptor)
                .with(table::PARTITION_KEYS, Value::structs(keys))
                .with(table::PARAMETERS, Value::properties(parameters))
                .with(table::TYPE, EXTERNAL),
        )
    }

    /// The address of its folder.
    pub fn location(&self) -> &str {
        self.descriptor().location()
    }

    /// Its columns, without those of its partitions.
    pub fn columns(&self) -> Vec<Column> {
        self.descriptor().columns()
    }

    pub(crate) fn descriptor(&self) -> Descriptor<'_> {
        Descriptor(self.0.child(table::STORAGE))
    }

    pub(crate) fn kind(&self) -> &str {
        self.0.text(table::TYPE)
    }

    pub(crate) fn property(&self, key: &str) -> Option<&str> {
        self.0.property(table::PARAMETERS, key)
    }

    pub(crate) fn partition_keys(&self) -> Vec<String> {
        let keys = columns_in(self.0.items(table::PARTITION_KEYS));
        keys.into_iter().map(|key| key.name).collect()
    }

    pub(crate) fn with_more_columns(&self, more: &[Column]) -> Self {
        let descriptor = self.descriptor().with_more_columns(more);
        Self(self.0.clone().with(table::STORAGE, descriptor))
    }
}

/// A partition, with every field that the metastore sent.
pub struct Partition(pub Struct);

impl Partition {
    /// It is read as `table` is.
    pub fn new(table: &Table, values: &[String], location: &str) -> Self {
        let descriptor = table.descriptor().0.clone();
        Self(
            Struct::default()
                .with(partition::VALUES, Value::strings(values))
                .with(partition::DATABASE, table.0.text(table::DATABASE))
                .with(partition::TABLE, table.0.text(table::NAME))
                .with(
                    partition::STORAGE,
                    descriptor.with(storage::LOCATION, location),
                )
                .with(partition::PARAMETERS, Value::properties([])),
        )
    }

    pub fn descriptor(&self) -> Descriptor<'_> {
        Descriptor(self.0.child(partition::STORAGE))
    }

    pub fn with_more_columns(&self, more: &[Column]) -> Self {
        let descriptor = self.descriptor().with_more_columns(more);
        Self(self.0.clone().with(partition::STORAGE, descriptor))
    }
}
