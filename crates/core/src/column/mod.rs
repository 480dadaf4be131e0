//! The columns of a table, with Hive's type names.

mod parse;
#[cfg(test)]
mod tests;

use std::fmt;
use std::str::FromStr;

use logchute_event::FieldPath;
use serde::{Deserialize, Serialize};

pub use parse::{
    MAX_COLUMNS, MAX_TYPE_DEPTH, column_name, parse_columns, parse_declared, suggest_name,
};

/// A column of a table, or a member of a struct.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Column {
    /// In lower case, since Hive folds case. It has only letters, digits and `_`.
    pub name: String,
    /// Its type. Every column may be null.
    #[serde(rename = "type")]
    pub kind: ColumnType,
}

/// A column of the conf, and the field of the record that it is read from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Declared {
    /// The column.
    pub column: Column,
    /// The field after its `=`, or else its name as it was typed.
    pub field: FieldPath,
}

/// A type of Hive's. It is stored and printed in Hive's own spelling.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum ColumnType {
    /// True or false.
    Boolean,
    /// A signed integer of 8 bits.
    TinyInt,
    /// Of 16 bits.
    SmallInt,
    /// Of 32 bits.
    Int,
    /// Of 64 bits.
    BigInt,
    /// A float of 32 bits.
    Float,
    /// Of 64 bits.
    Double,
    /// An exact number.
    Decimal {
        /// Its digits in all, from 1 to 38.
        precision: u8,
        /// Those after the point.
        scale: u8,
    },
    /// UTF-8.
    String,
    /// UTF-8 of at most this many characters.
    Varchar(u16),
    /// The same, which Hive pads with spaces.
    Char(u8),
    /// Any bytes.
    Binary,
    /// A day.
    Date,
    /// A moment.
    Timestamp,
    /// Values of one type.
    Array(Box<Self>),
    /// Keys, which are strings or integers, and their values.
    Map(Box<Self>, Box<Self>),
    /// Named members.
    Struct(Vec<Column>),
}

impl ColumnType {
    /// How many columns of scalars it is stored as.
    pub fn leaves(&self) -> usize {
        match self {
            Self::Array(item) => item.leaves(),
            Self::Map(key, value) => key.leaves() + value.leaves(),
            Self::Struct(members) => members.iter().map(|it| it.kind.leaves()).sum(),
            _ => 1,
        }
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean => f.write_str("boolean"),
            Self::TinyInt => f.write_str("tinyint"),
            Self::SmallInt => f.write_str("smallint"),
            Self::Int => f.write_str("int"),
            Self::BigInt => f.write_str("bigint"),
            Self::Float => f.write_str("float"),
            Self::Double => f.write_str("double"),
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::String => f.write_str("string"),
            Self::Varchar(length) => write!(f, "varchar({length})"),
            Self::Char(length) => write!(f, "char({length})"),
            Self::Binary => f.write_str("binary"),
            Self::Date => f.write_str("date"),
            Self::Timestamp => f.write_str("timestamp"),
            Self::Array(item) => write!(f, "array<{item}>"),
            Self::Map(key, value) => write!(f, "map<{key},{value}>"),
            Self::Struct(members) => {
                let members: Vec<String> = members.iter().map(Column::to_string).collect();
                write!(f, "struct<{}>", members.join(","))
            }
        }
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.name, self.kind)
    }
}

impl FromStr for ColumnType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse::parse_type(text)
    }
}

impl From<ColumnType> for String {
    fn from(kind: ColumnType) -> Self {
        kind.to_string()
    }
}

impl TryFrom<String> for ColumnType {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
