//! Reads a list of columns: `name:type`, or `name type` as in SQL, each perhaps with `=field`.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use super::{Column, ColumnType, Declared};

/// The most columns of a table, with each member of a struct counted as one.
pub const MAX_COLUMNS: usize = 2000;
/// How many arrays, maps and structs may lie inside one another.
pub const MAX_TYPE_DEPTH: usize = 16;
/// The limit of a metastore on Oracle, and so the least of all.
const MAX_NAME_BYTES: usize = 128;

const TYPES: &str = "string, boolean, tinyint, smallint, int, bigint, float, double, \
    decimal(10,2), varchar(20), char(2), binary, date, timestamp, array<int>, map<string,int> or \
    struct<a:int,b:string>";

/// Reads columns that take the field of their own name.
pub fn parse_columns(text: &str) -> Result<Vec<Column>, String> {
    let plain =
        |Declared { column, field }| match field.to_string().eq_ignore_ascii_case(&column.name) {
            true => Ok(column),
            false => Err(format!(
                "only a Parquet column can be read from another field; remove `={field}`, and \
                 rename the field in a filter"
            )),
        };
    parse_declared(text)?.into_iter().map(plain).collect()
}

/// Reads columns and their fields. As for any list in the conf, a JSON array of strings will do.
pub fn parse_declared(text: &str) -> Result<Vec<Declared>, String> {
    let joined = serde_json::from_str::<Vec<String>>(text).map(|items| items.join(","));
    let mut reader = Reader(joined.as_deref().unwrap_or(text));
    let mut all = Vec::new();
    loop {
        while reader.take(',') {}
        if reader.0.trim().is_empty() {
            break;
        }
        all.push(reader.declared()?);
    }
    let columns = || all.iter().map(|it| &it.column);
    check_distinct(columns())?;
    match columns().map(|it| it.kind.leaves()).sum() {
        0 => Err("no column is listed; write them as `user:string, code:int`".to_owned()),
        1..=MAX_COLUMNS => Ok(all),
        count => Err(format!(
            "{count} columns and members are more than {MAX_COLUMNS}; use a map for the rare ones"
        )),
    }
}

pub(super) fn parse_type(text: &str) -> Result<ColumnType, String> {
    let mut reader = Reader(text);
    let kind = reader.kind(0)?;
    match reader.0.trim() {
        "" => Ok(kind),
        _ => Err(reader.expected("the end of the type")),
    }
}

/// The name of a column as Hive keeps it, or why `typed` cannot be one.
pub fn column_name(typed: &str) -> Result<String, String> {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || it == '_';
    match (1..=MAX_NAME_BYTES).contains(&typed.len()) && typed.chars().all(is_plain) {
        true => Ok(typed.to_ascii_lowercase()),
        false => Err(format!(
            "`{typed}` cannot name a column, which has 1 to {MAX_NAME_BYTES} letters, digits or `_`"
        )),
    }
}

/// A column's name for a field of any name.
pub fn suggest_name(field: &str) -> String {
    let words = field.split(|it: char| !it.is_ascii_alphanumeric());
    let mut name = Vec::from_iter(words.filter(|it| !it.is_empty())).join("_");
    // This leaves room for a number that tells two such names apart.
    name.truncate(MAX_NAME_BYTES - 8);
    match name.is_empty() {
        true => "field".to_owned(),
        false => name.to_ascii_lowercase(),
    }
}

fn check_distinct<'a>(columns: impl IntoIterator<Item = &'a Column>) -> Result<(), String> {
    let mut seen = HashSet::new();
    match columns.into_iter().find(|it| !seen.insert(&it.name)) {
        None => Ok(()),
        Some(Column { name, .. }) => Err(format!(
            "`{name}` is listed twice, since Hive ignores case; rename one"
        )),
    }
}

/// The text that is still to be read.
struct Reader<'a>(&'a str);

impl<'a> Reader<'a> {
    fn take(&mut self, mark: char) -> bool {
        let rest = self.0.trim_start().strip_prefix(mark);
        rest.inspect(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, mark: char) -> Result<(), String> {
        match self.take(mark) {
            true => Ok(()),
            false => Err(self.expected(&format!("`{mark}`"))),
        }
    }

    fn expected(&self, what: &str) -> String {
        match self.0.trim() {
            "" => format!("expected {what} at the end"),
            rest => format!(
                "expected {what} before `{}`",
                &rest[..rest.floor_char_boundary(30)]
            ),
        }
    }

    fn until(&mut self, is_end: impl FnMut(char) -> bool) -> &'a str {
        let text = self.0.trim_start();
        let (word, rest) = text.split_at(text.find(is_end).unwrap_or(text.len()));
        self.0 = rest;
        word
    }

    fn word(&mut self) -> String {
        let word = self.until(|it| !it.is_ascii_alphanumeric() && it != '_');
        word.to_ascii_lowercase()
    }

    /// A name as it was typed, and its type.
    fn named(&mut self, depth: usize) -> Result<(&'a str, ColumnType), String> {
        let name = self.until(|it| it.is_whitespace() || ":,<>=".contains(it));
        let name = name.trim_matches('`');
        if name.is_empty() {
            return Err(self.expected("a name"));
        }
        self.take(':');
        if !self.0.trim_start().starts_with(char::is_alphabetic) {
            return Err(format!("`{name}` has no type; write `{name}:string`"));
        }
        Ok((name, self.kind(depth)?))
    }

    fn declared(&mut self) -> Result<Declared, String> {
        let (typed, kind) = self.named(0)?;
        let name = column_name(typed).map_err(|reason| {
            format!("{reason}; write `{}:{kind}={typed}`", suggest_name(typed))
        })?;
        let field = if self.take('=') { self.field() } else { typed };
        if field.is_empty() {
            return Err(format!("a field must follow the `=` of `{typed}`"));
        }
        // A list that is written over several lines often has no comma at their ends.
        let rest = self.0.trim_start_matches([' ', '\t', '\r']);
        if !rest.is_empty() && !rest.starts_with('\n') {
            self.expect(',')?;
        }
        Ok(Declared {
            column: Column { name, kind },
            field: field.parse().map_err(|error| format!("{error}"))?,
        })
    }

    /// A field ends at a comma, a space or a semicolon, unless that is quoted as in `$['a, b']`.
    fn field(&mut self) -> &'a str {
        let mut quote = None;
        self.until(|it| {
            match quote {
                Some(open) if open == it => quote = None,
                None if it == '\'' || it == '"' => quote = Some(it),
                _ => {}
            }
            quote.is_none() && (it == ',' || it == ';' || it.is_whitespace())
        })
    }

    fn number(&mut self, what: &str, range: RangeInclusive<u16>) -> Result<u16, String> {
        let number = self.word().parse().ok().filter(|it| range.contains(it));
        number.ok_or_else(|| format!("{what} must be from {} to {}", range.start(), range.end()))
    }

    fn length(&mut self, kind: &str, most: u16) -> Result<u16, String> {
        if !self.take('(') {
            return Err(format!(
                "`{kind}` needs a length, as in `{kind}(20)`; or use `string`"
            ));
        }
        let length = self.number(&format!("the length of a {kind}"), 1..=most)?;
        self.expect(')').map(|()| length)
    }

    fn decimal(&mut self) -> Result<ColumnType, String> {
        // These are Hive's defaults.
        let (mut precision, mut scale) = (10, 0);
        if self.take('(') {
            precision = self.number("the precision of a decimal", 1..=38)?;
            if self.take(',') {
                scale = self.number("the scale of this decimal", 0..=precision)?;
            }
            self.expect(')')?;
        }
        let (precision, scale) = (precision as u8, scale as u8);
        Ok(ColumnType::Decimal { precision, scale })
    }

    fn kind(&mut self, depth: usize) -> Result<ColumnType, String> {
        Ok(match self.word().as_str() {
            "boolean" | "bool" => ColumnType::Boolean,
            "tinyint" => ColumnType::TinyInt,
            "smallint" => ColumnType::SmallInt,
            "int" | "integer" => ColumnType::Int,
            "bigint" | "long" => ColumnType::BigInt,
            "float" => ColumnType::Float,
            "double" => ColumnType::Double,
            "decimal" | "numeric" => self.decimal()?,
            "string" => ColumnType::String,
            "varchar" => ColumnType::Varchar(self.length("varchar", u16::MAX)?),
            "char" => ColumnType::Char(self.length("char", u8::MAX.into())? as u8),
            "binary" => ColumnType::Binary,
            "date" => ColumnType::Date,
            "timestamp" => ColumnType::Timestamp,
            container @ ("array" | "map" | "struct") => self.container(container, depth + 1)?,
            "" => return Err(self.expected("a type")),
            other => return Err(format!("`{other}` is no type; write one of {TYPES}")),
        })
    }

    fn container(&mut self, word: &str, depth: usize) -> Result<ColumnType, String> {
        if depth > MAX_TYPE_DEPTH {
            return Err(format!(
                "types are nested more than {MAX_TYPE_DEPTH} deep; a string takes the rest as JSON"
            ));
        }
        if !self.take('<') {
            return Err(format!(
                "`{word}` needs what it holds; write one of {TYPES}"
            ));
        }
        let kind = match word {
            "array" => ColumnType::Array(self.kind(depth)?.into()),
            "map" => {
                let key = self.map_key(depth)?;
                self.expect(',')?;
                ColumnType::Map(key.into(), self.kind(depth)?.into())
            }
            _ => ColumnType::Struct(self.members(depth)?),
        };
        self.expect('>').map(|()| kind)
    }

    fn map_key(&mut self, depth: usize) -> Result<ColumnType, String> {
        use ColumnType::{BigInt, Int, SmallInt, String, TinyInt};
        match self.kind(depth)? {
            key @ (String | TinyInt | SmallInt | Int | BigInt) => Ok(key),
            other => Err(format!(
                "a map's keys are strings or integers, and not `{other}`"
            )),
        }
    }

    fn members(&mut self, depth: usize) -> Result<Vec<Column>, String> {
        let mut members = Vec::new();
        while members.is_empty() || self.take(',') {
            let (typed, kind) = self.named(depth)?;
            let name = column_name(typed).map_err(|reason| {
                format!("{reason}; use a map, or give this member a column with `=$.field`")
            })?;
            members.push(Column { name, kind });
        }
        check_distinct(&members)?;
        Ok(members)
    }
}
