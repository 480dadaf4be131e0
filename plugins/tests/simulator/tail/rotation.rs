//! The rotator, in the steps that logrotate takes.

use std::io::Write;

use super::log::{Log, NAME};
use super::scenario::{Packing, Rotation, TailScenario};

/// A generation that the writer has left.
pub struct Rotated {
    generation: usize,
    name: String,
}

#[derive(Debug)]
pub enum Step {
    Rename(String, String),
    Create(String),
    /// Points the link at this name, or removes it.
    Link(Option<String>),
    /// The writer ends its record and goes on in the file at the path.
    Reopen,
    /// Copies a part or the rest of the current file.
    Copy(String),
    Cut,
    /// Writes a part or the rest of the packed form of this file.
    Pack(String),
    Remove(String),
    /// Removes the only file of a generation.
    Delete(String, usize),
}

impl Step {
    pub fn is_urgent(&self) -> bool {
        matches!(self, Self::Reopen | Self::Cut)
    }
}

impl TailScenario {
    /// The name that a generation gets when it is rotated, or that the link leads to.
    pub fn name_of(&self, generation: usize) -> String {
        match (self.rotation, self.is_dated) {
            (Rotation::Symlink, true) => format!("app.{}.log", 20_240_108 + generation),
            (Rotation::Symlink, false) => format!("{NAME}.{}", 8 + generation),
            (_, true) => format!("{NAME}-{}", 20_240_108 + generation),
            (_, false) => format!("{NAME}.1"),
        }
    }
}

impl Log {
    pub fn plan_rotation(&mut self) {
        let (scenario, generation) = (self.scenario, self.generation);
        if scenario.packing == Packing::Delayed {
            self.plan_packing();
        }
        if !scenario.is_dated && scenario.rotation != Rotation::Symlink {
            let numbers = (2..self.rotated.len() + 2).rev();
            for (rotated, number) in self.rotated.iter_mut().zip(numbers) {
                let extension = &rotated.name[rotated.name.trim_end_matches(".gz").len()..];
                let name = format!("{NAME}.{number}{extension}");
                let old = std::mem::replace(&mut rotated.name, name.clone());
                self.steps.push_back(Step::Rename(old, name));
            }
        }
        let (name, next) = (
            scenario.name_of(generation),
            scenario.name_of(generation + 1),
        );
        self.steps.extend(match scenario.rotation {
            Rotation::Rename => vec![
                Step::Rename(NAME.to_owned(), name.clone()),
                Step::Create(NAME.to_owned()),
                Step::Reopen,
            ],
            Rotation::CopyTruncate => {
                vec![
                    Step::Create(name.clone()),
                    Step::Copy(name.clone()),
                    Step::Cut,
                ]
            }
            Rotation::Symlink => {
                let unlink = self.random.bool().then_some(Step::Link(None));
                let steps = [Step::Create(next.clone())].into_iter().chain(unlink);
                steps
                    .chain([Step::Link(Some(next)), Step::Reopen])
                    .collect()
            }
        });
        self.rotated.push(Rotated { generation, name });
        if scenario.packing == Packing::AtOnce {
            self.plan_packing();
        }
        if self.rotated.len() > scenario.kept {
            let Rotated { generation, name } = self.rotated.remove(0);
            self.steps.push_back(Step::Delete(name, generation));
        }
    }

    fn plan_packing(&mut self) {
        if let Some(Rotated { name, .. }) = self.rotated.last_mut() {
            let plain = std::mem::replace(name, format!("{name}.gz"));
            let steps = [Step::Pack(plain.clone()), Step::Remove(plain)];
            self.steps.push_back(Step::Create(name.clone()));
            self.steps.extend(steps);
        }
    }

    /// Takes the next step of the rotation.
    pub fn rotate(&mut self) {
        let step = self.steps.pop_front().unwrap();
        let mut is_done = true;
        match &step {
            Step::Rename(from, to) => {
                let file = self.files.names.remove(from).unwrap();
                self.files.names.insert(to.clone(), file);
            }
            Step::Create(name) => drop(self.files.create(name)),
            Step::Link(target) => self.files.link = target.clone().map(|it| (NAME.to_owned(), it)),
            Step::Reopen => self.reopen(),
            Step::Copy(name) => is_done = self.copy(name),
            Step::Cut => self.cut(),
            Step::Pack(name) => is_done = self.pack(name),
            Step::Remove(name) => drop(self.files.names.remove(name)),
            Step::Delete(name, generation) => {
                self.files.names.remove(name);
                self.deleted.push(*generation);
                self.destroy(*generation, 0);
                self.note("deleted generation");
            }
        }
        if !matches!(
            step,
            Step::Reopen | Step::Copy(_) | Step::Cut | Step::Pack(_)
        ) {
            self.files.folder_modified = self.files.now;
        }
        self.did(format_args!("{step:?}, done: {is_done}"));
        if !is_done {
            self.steps.push_front(step);
        }
    }

    fn reopen(&mut self) {
        // The last line may lack its end, unless the file stays at a path that is itself watched.
        let stays = self.scenario.is_glob && self.scenario.rotation == Rotation::Symlink;
        // In a record of several lines, the flush interval would part it from the others.
        if !stays && !self.scenario.is_multiline && self.random.bool() {
            self.unwritten.pop();
        }
        self.finish_record();
        self.current = self.files.open(NAME).unwrap();
        self.begin_generation();
    }

    fn begin_generation(&mut self) {
        (self.generation, self.needs_header) = (self.generation + 1, self.scenario.has_header);
        self.note(match self.scenario.rotation {
            Rotation::Rename => "rotation by rename",
            Rotation::CopyTruncate => "rotation by copytruncate",
            Rotation::Symlink => "rotation by symlink",
        });
    }

    /// Makes the file `name` a longer part of `bytes`, or all of them.
    fn fill(&mut self, name: &str, bytes: &[u8], is_whole: bool) {
        let copy = self.files.open(name).unwrap();
        let least = self.files.file(&copy).bytes.len();
        let least = if is_whole { bytes.len() } else { least };
        let length = self.random.usize(least..=bytes.len());
        self.files.change(&copy).bytes = bytes[..length].to_vec();
    }

    fn copy(&mut self, name: &str) -> bool {
        let is_whole = self.random.bool();
        if is_whole {
            self.finish_record();
            self.copied_lines = self.lines.len();
        }
        let bytes = self.files.file(&self.current).bytes.clone();
        self.fill(name, &bytes, is_whole);
        is_whole
    }

    fn cut(&mut self) {
        let bytes = std::mem::take(&mut self.files.change(&self.current).bytes);
        if self.scenario.leaves_holes {
            self.hole += bytes.len();
        }
        self.destroy(self.generation, self.copied_lines);
        if self.copied_lines < self.lines.len() {
            self.note("line between copy and cut");
        }
        self.begin_generation();
    }

    fn pack(&mut self, name: &str) -> bool {
        let (plain, packed) = (self.files.open(name).unwrap(), format!("{name}.gz"));
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(&self.files.file(&plain).bytes).unwrap();
        let is_whole = self.random.bool();
        self.fill(&packed, &encoder.finish().unwrap(), is_whole);
        if is_whole && self.scenario.keeps_times {
            let packed = self.files.open(&packed).unwrap();
            self.files.change(&packed).modified = self.files.file(&plain).modified;
        }
        is_whole
    }
}
