//! The manifest of every seed, and the real audit of it on the model's files.

use std::collections::BTreeMap;
use std::ops::Range;
use std::pin::pin;
use std::time::Duration;

use logchute_manifest::audit::{
    self, Cluster, Listed, PathPatterns, Problem, Report, Scope, WILDCARD,
};
use logchute_manifest::record::Identity;
use logchute_plugins::output::webhdfs::manifest::Manifest;

use crate::process::poll;
use crate::scenario::{Flavour, Scenario};
use crate::world::World;

const FOLDER: &str = "/_manifest";

/// How many events of each tag and slice are delivered, dead letters and dropped.
pub type Fates = BTreeMap<(String, i64), [i64; 3]>;

pub fn settings(interval_seconds: u64) -> Manifest {
    let [folder, host, output] = [FOLDER, "host", "simulated"].map(str::to_owned);
    Manifest {
        identity: Identity {
            folder,
            host,
            output,
        },
        interval: Duration::from_secs(interval_seconds),
        process: None,
    }
}

pub fn is_own_file(path: &str) -> bool {
    path.starts_with(FOLDER)
}

/// The files as they truly are.
struct Files<'a>(&'a World);

impl Cluster for Files<'_> {
    async fn list(&self, folder: &str) -> Result<Vec<Listed>, String> {
        let prefix = format!("{}/", folder.trim_end_matches('/'));
        let listed = |(path, &inode): (&String, &usize)| {
            let rest = path.strip_prefix(&prefix)?;
            let name = rest.split('/').next()?.to_owned();
            let listed = Listed {
                length: self.0.inodes[inode].bytes.len() as u64,
                is_folder: name != rest,
                name: name.clone(),
                modified_millis: None,
            };
            Some((name, listed))
        };
        let by_name: BTreeMap<_, _> = self.0.names.iter().filter_map(listed).collect();
        Ok(by_name.into_values().collect())
    }

    async fn read(&self, path: &str, range: Range<u64>) -> Result<Vec<u8>, String> {
        let bytes = &self.0.inodes[self.0.names[path]].bytes;
        Ok(bytes[range.start as usize..range.end as usize].to_vec())
    }
}

/// `now_millis` decides whether the collector is taken to be running.
fn audit(world: &World, scenario: &Scenario, now_millis: i64) -> Report {
    let mut paths = PathPatterns::default();
    paths.add(
        &scenario
            .template
            .with_wildcards(None, &scenario.buffering.zone, WILDCARD),
    );
    let scope = Scope {
        folders: [FOLDER.to_owned()].into(),
        slices: i64::MIN..i64::MAX,
        first_slices: BTreeMap::new(),
        paths: vec![paths],
        first_day: None,
        now_millis,
    };
    let mut audit = pin!(async {
        let (mut report, verification) = audit::examine(&Files(world), &scope).await.unwrap();
        verification.run(&Files(world), &mut report, drop).await;
        report
    });
    let mut report = std::iter::repeat_with(|| poll(audit.as_mut()))
        .flatten()
        .next()
        .unwrap();
    let is_foreign = |problem| {
        matches!(
            problem,
            Problem::Longer | Problem::Unlisted | Problem::Unreadable
        )
    };
    let is_shared = scenario.flavour == Flavour::Shared;
    (report.findings)
        .retain(|it| it.problem != Problem::StopsEarly && !(is_shared && is_foreign(it.problem)));
    if is_shared {
        // The other writer's bytes pass for those that a killed collector has not told of.
        report.files_being_written = 0;
    }
    report
}

/// In the midst of faults, an audit raises no false alarm once it knows of the collector.
pub fn check_running(world: &World, scenario: &Scenario) {
    let report = audit(world, scenario, i64::MIN);
    assert!(
        report.outputs.is_empty() || report.findings.is_empty(),
        "{:?}",
        report.findings
    );
}

/// At the end every byte is in the manifest, and its counts are the true ones.
pub fn check_final(world: &World, scenario: &Scenario, fates: &Fates) {
    let report = audit(world, scenario, i64::MAX);
    assert_eq!(
        (&report.findings[..], report.files_being_written),
        (&[][..], 0)
    );
    let mut found = Fates::new();
    for (row, it) in &report.outputs["simulated"].rows {
        let terms = [it.delivered, it.dead_letters, it.dropped];
        assert_eq!((it.stored, it.waiting), (terms.iter().sum(), 0), "{row:?}");
        found.insert((row.tag.clone().unwrap(), row.slice.unwrap()), terms);
    }
    assert_eq!(&found, fates);
}
