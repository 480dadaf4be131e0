//! A path's `name=value` folders, which Hive, Spark and DuckDB take for partitions.

use logchute_event::Zone;

use super::escape::{self, Piece};
use super::{Part, PathTemplate};

/// Hive's name for a partition whose value is empty or null.
pub const DEFAULT_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

/// A path as that of a table's files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partitioning {
    /// The table's folder.
    pub folder: String,
    /// What stands before the `=` in each folder below it.
    pub keys: Vec<String>,
}

impl Partitioning {
    /// What follows each `=` in `folder`, if that is one of the table's partitions.
    pub fn texts<'a>(&self, folder: &'a str) -> Option<Vec<PartitionText<'a>>> {
        let mut names = folder.strip_prefix(&self.folder)?.split('/');
        names.next().filter(|rest| rest.is_empty())?;
        let text = |key: &String| names.next()?.strip_prefix(key)?.strip_prefix('=');
        let texts: Option<Vec<_>> = self.keys.iter().map(text).collect();
        let texts = texts.filter(|it| names.next().is_none() && !it.contains(&""))?;
        Some(texts.into_iter().map(PartitionText).collect())
    }
}

/// A partition's value as its folder spells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PartitionText<'a>(pub &'a str);

impl PartitionText<'_> {
    /// The value, unless it was shortened to fit the folder's name.
    pub fn value(self) -> Option<Vec<u8>> {
        (!escape::is_shortened(self.0)).then(|| escape::unescape(self.0))
    }
}

/// The `name` of a component that begins with `name=` in the conf's own text.
fn key_of(parts: &[Part]) -> Option<&str> {
    let Some(Part::Text(text)) = parts.first() else {
        return None;
    };
    let (key, _) = text.split_once('=')?;
    (!key.is_empty() && !key.contains('%')).then_some(key)
}

/// Whether `parts` have resolved to a bare `name=`.
pub(super) fn lacks_value(parts: &[Part], resolved: &str) -> bool {
    key_of(parts).is_some_and(|key| resolved.strip_suffix('=') == Some(key))
}

/// Why `parts` cannot give a partition's value.
fn fault_in_value(parts: &[Part]) -> Option<&'static str> {
    parts.iter().find_map(|part| match part {
        Part::Text(text) if text.contains('~') => Some("a `~`, which stands for escapes there"),
        Part::EscapedTag(it) if it == "/" => {
            Some("`${escaped_tag:/}`, which makes several folders")
        }
        Part::Fixed(_) => Some("a placeholder that differs for each file"),
        _ => None,
    })
}

impl PathTemplate {
    /// From now on, a `name=value` folder with an empty value gets [`DEFAULT_PARTITION`]. Spark
    /// refuses a whole table for one `name=`. A `=` in a value is escaped too.
    pub fn name_as_table(&mut self) {
        self.is_table = true;
    }

    /// Takes the last `name=value` folders for partitions, and all before them for a table's folder.
    pub fn partitioning(&self) -> Result<Partitioning, String> {
        let folders = &self.components[..self.components.len() - 1];
        let count = folders.iter().rev().map_while(|it| key_of(it)).count();
        let (fixed, partitions) = folders.split_at(folders.len() - count);
        let is_fixed = |part: &Part| matches!(part, Part::Text(_)) && !part.has_time();
        if !fixed.iter().flatten().all(is_fixed) {
            return Err(
                "a table's files lie in one fixed folder, or below it in folders that are \
                        all `name=value`, such as /warehouse/access/dt=%Y-%m-%d/service=${service}"
                    .to_owned(),
            );
        }
        let mut keys = Vec::new();
        for parts in partitions {
            let key = key_of(parts).unwrap_or_default();
            if let Some(fault) = fault_in_value(parts) {
                return Err(format!("the partition `{key}` cannot hold {fault}"));
            }
            keys.push(key.to_owned());
        }
        let sample = self.resolve("", 0, &Zone::utc(), &[]);
        let folder = Vec::from_iter(sample.split('/').take(fixed.len())).join("/");
        match folder.is_empty() {
            true => Err("a table needs a folder of its own, such as /warehouse/access".to_owned()),
            false => Ok(Partitioning { folder, keys }),
        }
    }

    /// The values in the last `count` folders of the path for these events, neither escaped nor
    /// shortened.
    pub fn partition_values(
        &self,
        count: usize,
        (tag, slice, zone): (&str, i64, &Zone),
        values: &[&[u8]],
    ) -> Vec<Vec<u8>> {
        let mut found = Vec::new();
        self.each_component(tag, slice, zone, values, |parts, pieces| {
            let mut name = Vec::from_iter(pieces.iter().flat_map(Piece::bytes).copied());
            name.drain(..key_of(parts).map_or(0, |key| key.len() + 1).min(name.len()));
            found.push(match name.is_empty() {
                true => DEFAULT_PARTITION.into(),
                false => name,
            });
        });
        found.pop();
        found.split_off(found.len().saturating_sub(count))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn template(path: &str) -> PathTemplate {
        let mut template = PathTemplate::parse(path, "web1").unwrap();
        template.name_as_table();
        template
    }

    #[test]
    fn only_an_empty_value_is_named_and_only_on_request() {
        let path = "/t/a=${x}/b=-${x}/${x}/c=${x}.log";
        let resolve = |it: &PathTemplate| it.resolve("", 0, &Zone::utc(), &[b""]);
        assert_eq!(
            resolve(&template(path)),
            "/t/a=__HIVE_DEFAULT_PARTITION__/b=-/~/c=.log"
        );
        assert_eq!(
            resolve(&PathTemplate::parse(path, "").unwrap()),
            "/t/a=/b=-/~/c=.log"
        );
    }

    #[test]
    fn only_in_a_table_is_an_equals_sign_escaped() {
        let path = "/t/a=${x}/${x}";
        let resolve = |it: &PathTemplate| it.resolve("", 0, &Zone::utc(), &[b"b=c", b"b=c"]);
        assert_eq!(resolve(&template(path)), "/t/a=b~3dc/b~3dc");
        let plain = PathTemplate::parse(path, "").unwrap();
        assert_eq!(resolve(&plain), "/t/a=b=c/b=c");
    }

    #[test]
    fn the_last_folders_are_the_partitions() {
        let found = template("/w/env=prod/t/dt=%F/host=${hostname}/f")
            .partitioning()
            .unwrap();
        assert_eq!(
            (&*found.folder, found.keys.join(" ")),
            ("/w/env=prod/t", "dt host".into())
        );
        assert!(found.texts("/w/env=prod/t/dt=1/host=a=b").is_some());
        for other in [
            "t2/dt=1/host=a",
            "t/dt=1",
            "t/dt=1/host=a/x",
            "t/late=1/host=a",
            "t/dt=/host=a",
        ] {
            assert_eq!(found.texts(&format!("/w/env=prod/{other}")), None);
        }
        assert_eq!(
            template("/t/f.%F").partitioning().unwrap().texts("/t"),
            Some(Vec::new())
        );
        for path in [
            "/t/%F/f",
            "/t/dt=%F/%H/f",
            "/${tag}/dt=%F/f",
            "/t/dt=%F/x/f",
            "/dt=%F/f",
            "/t/a=${chunk_id}/f",
            "/t/a=~1/f",
        ] {
            assert!(template(path).partitioning().is_err(), "{path}");
        }
    }

    proptest! {
        #[test]
        fn a_folder_gives_its_true_value_or_says_that_it_cannot(value in "[a/~x%._é=]{0,200}") {
            let (template, zone, values) = (template("/t/k=${x}/f"), Zone::utc(), [value.as_bytes()]);
            let path = template.resolve("", 0, &zone, &values);
            let texts = template.partitioning().unwrap().texts(path.strip_suffix("/f").unwrap());
            let expected = if value.is_empty() { DEFAULT_PARTITION } else { &value };
            prop_assert_eq!(template.partition_values(1, ("", 0, &zone), &values), [expected.as_bytes()]);
            match texts.unwrap()[0].value() {
                Some(read) => prop_assert_eq!(read, expected.as_bytes()),
                None => prop_assert!(value.len() > 80),
            }
        }
    }
}
