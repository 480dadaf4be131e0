//! The network between the collector and a modelled Hive metastore, and what it must show.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use logchute_core::placeholder::PathTemplate;
use logchute_event::Zone;
use logchute_metastore::model::Model;
use logchute_metastore::thrift::Struct;
use logchute_metastore::{Column, Definition, Error, Metastore, Pending, Session, Storage};
use logchute_plugins::output::webhdfs::hive::Table;

use crate::cluster::Cluster;
use crate::process::poll;
use crate::scenario::pick;
use crate::world::World;

/// What a seed with `<hive>` chooses.
#[derive(Clone, Copy, Debug)]
pub struct HiveScenario {
    /// How many `/` stand before the tag in a partition's value. They are escaped, and many are
    /// shortened.
    slashes: usize,
    /// The share of calls that go wrong.
    faults: f64,
    /// The table is there with one column, and another collector is about to give it a second.
    is_rollout: bool,
}

impl HiveScenario {
    pub fn draw(random: &mut Rng) -> Self {
        Self {
            slashes: pick(random, &[0, 2, 100]),
            faults: pick(random, &[0.0, 0.1, 0.4]),
            is_rollout: random.bool(),
        }
    }

    pub fn template(self, file_name: &str) -> PathTemplate {
        let path = format!("/events/tag=${{hostname}}${{tag}}/minute=%Y%m%d%H%M/{file_name}");
        PathTemplate::parse(&path, &self.value("")).unwrap()
    }

    fn value(self, tag: &str) -> String {
        "/".repeat(self.slashes) + tag
    }
}

/// The table of a conf with this many columns. The simulated collector has three.
fn definition(columns: usize) -> Definition {
    let column = |name: &&str| Column::new(name, "string");
    Definition {
        name: "logs.events".parse().unwrap(),
        columns: ["a", "b", "c"][..columns].iter().map(column).collect(),
        partition_keys: vec!["tag".to_owned(), "minute".to_owned()],
        storage: Storage::json(),
        folder: "/events".to_owned(),
        file_system: None,
        default_file_system: None,
    }
}

pub fn table(template: &PathTemplate, cluster: &Cluster) -> Arc<Table> {
    let path = (
        template.clone(),
        template.partitioning().unwrap(),
        Zone::utc(),
    );
    Arc::new(Table::new(definition(3), path, Arc::new(cluster.clone())))
}

type Call = (&'static str, Struct);

#[derive(Default)]
pub struct MetastoreState {
    model: Model,
    pub fault_rate: f64,
    away_until: i64,
    late: Vec<(i64, Call)>,
    /// The changes that the verdict has seen.
    judged_changes: u64,
    /// When a call last changed something.
    pub last_change: i64,
}

/// Answers from a copy, and keeps the calls.
struct Recorder(Model, Vec<Call>);

impl Session for Recorder {
    fn call(&mut self, method: &'static str, arguments: Struct) -> Pending<'_, Struct> {
        let answer = self.0.answer(method, &arguments);
        self.1.push((method, arguments));
        Box::pin(async { Ok(answer) })
    }
}

impl MetastoreState {
    pub fn next_event(&self) -> Option<i64> {
        self.late.iter().map(|(time, _)| *time).min()
    }
}

impl World {
    pub fn start_metastore(&mut self, scenario: HiveScenario) {
        self.metastore.fault_rate = scenario.faults;
        if scenario.is_rollout {
            self.metastore.model = Model::with_table(&definition(1));
            let mut rival = Recorder(self.metastore.model.clone(), Vec::new());
            poll(std::pin::pin!(definition(2).reconcile(&mut rival, false)))
                .unwrap()
                .unwrap();
            let time = self.some_time();
            self.metastore
                .late
                .extend(rival.1.into_iter().map(|call| (time, call)));
        }
    }

    fn answer(&mut self, (method, arguments): &Call) -> Struct {
        let state = &mut self.metastore;
        let columns = |model: &Model| model.table().map_or(0, |it| it.columns().len());
        let (changes, before) = (state.model.changes, columns(&state.model));
        let answer = state.model.answer(method, arguments);
        if state.model.changes > changes {
            state.last_change = self.now;
        }
        let has_lost_column = columns(&state.model) < before;
        self.count("column lost to a stale alter", has_lost_column.into());
        self.say(format_args!("metastore: {method}"));
        answer
    }

    pub fn land_late_calls(&mut self) {
        let now = self.now;
        let due: Vec<_> = self
            .metastore
            .late
            .extract_if(.., |(time, _)| *time <= now)
            .collect();
        for (_, call) in due {
            self.answer(&call);
            self.count("late call to the metastore", 1);
        }
    }

    fn is_metastore_unlucky(&mut self, weight: f64) -> bool {
        self.random.f64() < self.metastore.fault_rate * weight
    }

    fn call_metastore(&mut self, call: Call) -> Result<Struct, Error> {
        let lost = || Err(Error::Unavailable("no answer".to_owned()));
        if self.is_metastore_unlucky(0.1) {
            self.metastore.away_until = self.some_time();
            self.count("metastore outage", 1);
        }
        if self.now < self.metastore.away_until {
            return lost();
        }
        if !self.is_metastore_unlucky(1.0) {
            return Ok(self.answer(&call));
        }
        match self.random.u8(..3) {
            0 => return Err(Error::Refused("its database fails".to_owned())),
            1 => {
                self.answer(&call);
                self.count("lost reply of the metastore", 1);
            }
            _ => {
                let time = self.some_time();
                self.metastore.late.push((time, call));
            }
        }
        lost()
    }

    /// The folder of each visible file that is not empty, or with `counts_empty` of any.
    fn folders_with_files(&self, counts_empty: bool) -> impl Iterator<Item = &str> {
        self.names.iter().filter_map(move |(path, &inode)| {
            let (folder, name) = path.rsplit_once('/')?;
            let counts = counts_empty || !self.inodes[inode].bytes.is_empty();
            (counts && !name.starts_with(['.', '_']) && !crate::manifest::is_own_file(path))
                .then_some(folder)
        })
    }

    /// The values of each partition, by its folder.
    fn partitions(&self) -> BTreeMap<String, Vec<String>> {
        let partitions = self.metastore.model.partitions().into_iter();
        let folder = |location: String| location.strip_prefix("hdfs://model").unwrap().to_owned();
        partitions
            .map(|(values, location, _)| (folder(location), values))
            .collect()
    }

    /// No partition is registered before its folder has a visible file.
    pub fn watch_partitions(&mut self) {
        let changes = self.metastore.model.changes;
        if std::mem::replace(&mut self.metastore.judged_changes, changes) == changes {
            return;
        }
        for folder in self.partitions().keys() {
            let has_file = self.folders_with_files(true).any(|it| it == folder);
            assert!(has_file, "{folder} is registered and has no visible file");
        }
    }

    /// Each folder with events is registered with its true values and all columns.
    pub fn check_partitions(&mut self, scenario: HiveScenario) {
        let (partitions, columns) = (self.partitions(), definition(3).columns);
        for folder in self.folders_with_files(false) {
            let values = partitions.get(folder);
            let values = values.unwrap_or_else(|| panic!("{folder} is not registered"));
            let is_true = ["a", "b", "t"]
                .iter()
                .any(|it| values[0] == scenario.value(it));
            assert!(
                is_true && folder.ends_with(&values[1]),
                "{folder} is {values:?}"
            );
        }
        let model = &self.metastore.model;
        assert!(
            model.table().is_none_or(|it| it.columns() == columns),
            "the table lacks a column"
        );
        for (_, location, found) in model.partitions() {
            assert_eq!(found, columns, "the columns of {location}");
        }
        let shortened = partitions.keys().filter(|it| it.contains("~x")).count();
        self.count("partition", partitions.len() as u64);
        self.count("shortened partition", shortened as u64);
    }
}

impl Metastore for Cluster {
    fn connect(&self) -> Pending<'_, Box<dyn Session>> {
        Box::pin(async { Ok(Box::new(self.clone()) as Box<dyn Session>) })
    }
}

impl Session for Cluster {
    fn call(&mut self, method: &'static str, arguments: Struct) -> Pending<'_, Struct> {
        let act = move |world: &mut World| world.call_metastore((method, arguments));
        Box::pin(Cluster::call(self, "metastore", method, act))
    }
}
