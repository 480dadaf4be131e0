//! What the program offers, as text that can be recorded and compared.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// Facts about subjects, such as the default of a parameter. A later release may add to both.
#[derive(Default)]
pub struct Surface(BTreeMap<String, BTreeSet<String>>);

impl Surface {
    /// Notes that `subject` exists, and these facts about it. None may hold a tab or a newline.
    pub fn add(&mut self, subject: String, facts: impl IntoIterator<Item = String>) {
        self.0.entry(subject).or_default().extend(facts);
    }

    /// Fails unless this has all that `file` lists for each release.
    ///
    /// With `RECORD_RELEASE=FOLDER`, it first writes that release's `file`.
    pub fn assert_keeps_releases(&self, file: &str) {
        if let Some(release) = std::env::var_os("RECORD_RELEASE") {
            fs::write(Path::new(&release).join(file), self.text()).unwrap();
        }
        let releases = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/releases"));
        let releases = releases.unwrap().map(|entry| entry.unwrap().path());
        let releases: Vec<_> = releases.filter(|it| it.join("api.rs").exists()).collect();
        assert!(!releases.is_empty());
        for release in releases {
            let path = release.join(file);
            let lost = self.lacks(&fs::read_to_string(&path).unwrap());
            let (path, list) = (path.display(), lost.join("\n"));
            assert!(lost.is_empty(), "{path} lists what is now gone:\n{list}");
        }
    }

    /// A line for each subject, with its facts after tabs.
    fn text(&self) -> String {
        let line = |(subject, facts): (&String, &BTreeSet<String>)| {
            let facts: String = facts.iter().map(|fact| format!("\t{fact}")).collect();
            format!("{subject}{facts}\n")
        };
        self.0.iter().map(line).collect()
    }

    fn lacks(&self, recorded: &str) -> Vec<String> {
        let mut lost = Vec::new();
        for line in recorded.lines() {
            let mut cells = line.split('\t');
            let subject = cells.next().unwrap();
            let Some(facts) = self.0.get(subject) else {
                lost.push(subject.to_owned());
                continue;
            };
            let missing = cells.filter(|&fact| !facts.contains(fact));
            lost.extend(missing.map(|fact| format!("{subject}: {fact}")));
        }
        lost
    }
}

#[test]
fn a_loss_is_found_and_an_addition_is_not() {
    let mut surface = Surface::default();
    surface.add("port".into(), ["default 2".into(), "optional".into()]);
    surface.add("new".into(), []);
    assert_eq!(surface.lacks(&surface.text()), [""; 0]);
    assert_eq!(
        surface.lacks("bind\nport\tdefault 1\toptional\n"),
        ["bind", "port: default 1"]
    );
}
