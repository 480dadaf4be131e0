//! What a source keeps on disk: one small file of JSON.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use logchute_buffer::disk::{self, Disk};
use serde::{Deserialize, Serialize};

use crate::Partition;

/// The stored form. The variant's name is its version.
#[derive(Serialize, Deserialize)]
enum Stored {
    Kafka1(State),
}

/// The state of one source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    /// Random. It names the transactional id, the private group and the marks in the buffers.
    #[serde(with = "hex")]
    pub id: u128,
    /// The conf that had this source last.
    pub conf: Option<String>,
    /// The source has stopped with all stored that it had taken.
    pub is_clean: bool,
    /// The number of its last claim at that stop.
    pub(super) claim: u64,
    /// Those in which the private group may have its last claim.
    pub(super) topics: BTreeSet<Arc<str>>,
    /// For a source without a group.
    pub(super) cursors: Vec<Cursor>,
}

/// How far a fixed partition is stored. The outputs' positions may be further.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Cursor {
    pub partition: Partition,
    /// The conf's `offset` when it began. Another one begins anew.
    pub configured: i64,
    /// Names its positions in the buffers.
    #[serde(with = "hex")]
    pub stream: u128,
    pub next: i64,
}

mod hex {
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(id: &u128, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{id:032x}"))
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<u128, D::Error> {
        u128::from_str_radix(&String::deserialize(deserializer)?, 16).map_err(de::Error::custom)
    }
}

impl State {
    /// The file's name.
    pub const FILE: &str = "source";

    /// The fixed partitions that it has read.
    pub fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.cursors.iter().map(|cursor| &cursor.partition)
    }

    /// The offset up to which it has stored one of them, or further if it was killed.
    pub fn next_offset(&self, partition: &Partition) -> Option<i64> {
        let cursor = self.cursors.iter().find(|it| it.partition == *partition);
        cursor.map(|it| it.next)
    }

    /// The state in this folder, if a source has saved one.
    pub fn read(disk: &dyn Disk) -> io::Result<Option<Self>> {
        let decode = |bytes: Vec<u8>| match serde_json::from_slice(&bytes) {
            Ok(Stored::Kafka1(state)) => Ok(state),
            Err(error) => Err(io::Error::other(format!(
                "a later release wrote its file `{}`, or that is damaged ({error})",
                Self::FILE
            ))),
        };
        disk::read_file(disk, Self::FILE)?.map(decode).transpose()
    }
}

/// A [`State`] and its folder.
pub struct StateFile {
    disk: Arc<dyn Disk>,
    state: State,
    /// What an earlier process or a failed save has left may yet be undone by a power cut.
    is_durable: bool,
}

impl StateFile {
    /// Reads the folder of a source of `conf`. One that has no state yet gets the id `new_id`.
    pub fn open(disk: Arc<dyn Disk>, conf: Option<String>, new_id: u128) -> io::Result<Self> {
        let state = State::read(&*disk)?.unwrap_or(State {
            id: new_id,
            conf: None,
            is_clean: true,
            claim: 0,
            topics: BTreeSet::new(),
            cursors: Vec::new(),
        });
        Ok(Self {
            disk,
            state: State { conf, ..state },
            is_durable: false,
        })
    }

    /// As it was last saved or read.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// Returns once the state is durable as `change` leaves it.
    pub(super) fn update(&mut self, change: impl FnOnce(&mut State)) -> io::Result<()> {
        let mut changed = self.state.clone();
        change(&mut changed);
        if !self.is_durable || changed != self.state {
            self.is_durable = false;
            self.save(&changed).map_err(|error| {
                io::Error::other(format!("cannot write to {}: {error}", self.disk.describe()))
            })?;
            (self.state, self.is_durable) = (changed, true);
        }
        Ok(())
    }

    fn save(&self, state: &State) -> io::Result<()> {
        let bytes = serde_json::to_vec(&Stored::Kafka1(state.clone()))?;
        self.disk.restore()?;
        disk::replace_file(&*self.disk, State::FILE, &bytes)
    }
}
