//! A table at run time, which all the buffers that write into it share.

use std::sync::{Arc, Weak};

use logchute_core::api::TableStatus;
use logchute_core::placeholder::{Origin, PartitionText, Partitioning, PathTemplate};
use logchute_event::Zone;
use logchute_metastore::{Definition, Error, Metastore};
use parking_lot::Mutex;

use super::queue::Queue;
use super::settings::Registrations;

/// The widths of the metastore's own columns for a value, and for a whole `a=1/b=2`.
const MAX_VALUE_CHARS: usize = 256;
const MAX_NAME_CHARS: usize = 767;
/// Besides control characters, these take three characters in that name.
const ESCAPED_BY_HIVE: &str = "\"#%'*/:=?\\{[]^";

/// A table, its metastore, and the path that its files have.
pub struct Table {
    pub(super) definition: Definition,
    pub(super) partitioning: Partitioning,
    pub(super) metastore: Arc<dyn Metastore>,
    pub(super) registrations: Arc<Registrations>,
    template: PathTemplate,
    zone: Zone,
    queues: Mutex<Vec<Weak<Mutex<Queue>>>>,
}

impl Table {
    /// `partitioning` is that of `template`.
    pub fn new(
        definition: Definition,
        (template, partitioning, zone): (PathTemplate, Partitioning, Zone),
        metastore: Arc<dyn Metastore>,
    ) -> Self {
        Self {
            definition,
            partitioning,
            metastore,
            registrations: Arc::default(),
            template,
            zone,
            queues: Mutex::default(),
        }
    }

    /// Makes `queue` a part of the status for as long as it lives.
    pub(super) fn watch(&self, queue: &Arc<Mutex<Queue>>) {
        let mut queues = self.queues.lock();
        queues.retain(|it| it.strong_count() > 0);
        queues.push(Arc::downgrade(queue));
    }

    /// What is pending in all buffers, and why.
    pub fn status(&self) -> TableStatus {
        let mut status = TableStatus {
            name: self.definition.name.to_string(),
            registrations: self.registrations.0.get(),
            ..TableStatus::default()
        };
        for queue in self.queues.lock().iter().filter_map(Weak::upgrade) {
            let queue = queue.lock();
            status.pending_partitions += queue.len() as u64;
            for error in queue.errors() {
                let shown = match error {
                    Error::Conflict(_) => &mut status.conflict,
                    Error::Refused(_) | Error::Unavailable(_) => &mut status.failure,
                };
                shown.get_or_insert_with(|| error.to_string());
            }
        }
        status
    }

    /// The values of `folder`, if events of this origin and slice go there.
    pub(super) fn values_from(
        &self,
        origin: &Origin,
        slice: i64,
        folder: &str,
    ) -> Option<Vec<String>> {
        let (tag, fields) = (origin.tag(), origin.values(self.template.fields()));
        let path = self.template.resolve(tag, slice, &self.zone, &fields);
        path.rsplit_once('/').filter(|(it, _)| *it == folder)?;
        let texts = self.partitioning.texts(folder)?;
        let values =
            (self.template).partition_values(texts.len(), (tag, slice, &self.zone), &fields);
        Some(self.storable(&texts, values.into_iter().map(Some)))
    }

    /// The values, as far as the folders' names tell them.
    pub(super) fn values_of(&self, texts: &[PartitionText<'_>]) -> Vec<String> {
        self.storable(texts, texts.iter().map(|it| it.value()))
    }

    /// A value that is unknown, or that the metastore cannot hold, is spelt as in its folder.
    fn storable(
        &self,
        texts: &[PartitionText<'_>],
        values: impl Iterator<Item = Option<Vec<u8>>>,
    ) -> Vec<String> {
        let fits = |it: &String| !it.contains('\0') && it.encode_utf16().count() <= MAX_VALUE_CHARS;
        let choose = |(value, text): (Option<Vec<u8>>, &PartitionText<'_>)| {
            let value = value.and_then(|it| String::from_utf8(it).ok());
            value.filter(fits).unwrap_or_else(|| text.0.to_owned())
        };
        let values = Vec::from_iter(values.zip(texts).map(choose));
        let width = |it: char| match it.is_ascii_control() || ESCAPED_BY_HIVE.contains(it) {
            true => 3,
            false => it.len_utf16(),
        };
        let keys = self
            .partitioning
            .keys
            .iter()
            .map(|key| key.len() + "=/".len());
        let name_chars: usize = values
            .iter()
            .flat_map(|it| it.chars())
            .map(width)
            .chain(keys)
            .sum();
        match name_chars <= MAX_NAME_CHARS {
            true => values,
            false => texts.iter().map(|it| it.0.to_owned()).collect(),
        }
    }
}
