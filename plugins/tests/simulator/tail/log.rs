//! The application that writes a log, and what is known of each line that it has written.

use std::collections::VecDeque;

use fastrand::Rng;
use logchute_tail::Text;

use super::files::{Files, Handle};
use super::rotation::{Rotated, Step};
use super::scenario::{MAX_LINE_BYTES, Rotation, TailScenario};
use crate::world::Tally;

/// The name that the conf gives.
pub const NAME: &str = "app.log";
const HEADER: &str = "# number text";
pub const MILLI_NANOS: i64 = 1_000_000;
/// A rotation up to the writer's move to the new file, and a record of several lines, take at most
/// this long. `rotate_wait` and `multiline_flush_interval` say that they are over sooner.
const LONGEST_PAUSE_NANOS: i64 = 2000 * MILLI_NANOS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It must arrive once.
    Wanted,
    /// It is too long, or was there before the source began.
    Unwanted,
    /// The model has destroyed it before every output had it.
    Destroyed,
}

/// A record, which is one line unless the log is multiline. Its number is that of its event.
#[derive(Clone, Debug)]
pub struct Line {
    pub generation: usize,
    pub fate: Fate,
    pub was_read: bool,
    pub is_stored: bool,
    text: String,
}

pub struct Log {
    pub scenario: TailScenario,
    pub random: Rng,
    pub files: Files,
    pub lines: Vec<Line>,
    /// The writer's file, and the number of that generation.
    pub current: Handle,
    pub generation: usize,
    /// Where the writer goes on after a cut.
    pub hole: usize,
    pub needs_header: bool,
    /// What is left to write of the last record.
    pub unwritten: Vec<u8>,
    /// Oldest first.
    pub rotated: Vec<Rotated>,
    pub deleted: Vec<usize>,
    /// What is left of the rotation that is under way.
    pub steps: VecDeque<Step>,
    /// How many lines there were when the last copy ended.
    pub copied_lines: usize,
    /// When the writer and the rotator last had nothing urgent left.
    at_rest: i64,
    /// Whether they move between the collector's calls.
    pub is_racing: bool,
    pub tally: Tally,
    pub is_verbose: bool,
}

impl Log {
    /// A log with its past.
    pub fn new(scenario: TailScenario, random: Rng, now: i64, is_verbose: bool) -> Self {
        let mut files = Files::default();
        (files.now, files.has_birth_times) = (now, scenario.has_birth_times);
        let current = match scenario.rotation {
            Rotation::Symlink => {
                let target = scenario.name_of(0);
                files.link = Some((NAME.to_owned(), target.clone()));
                files.create(&target)
            }
            _ => files.create(NAME),
        };
        let mut log = Self {
            scenario,
            random,
            files,
            lines: Vec::new(),
            current,
            generation: 0,
            hole: 0,
            needs_header: scenario.has_header,
            unwritten: Vec::new(),
            rotated: Vec::new(),
            deleted: Vec::new(),
            steps: VecDeque::new(),
            copied_lines: 0,
            at_rest: now,
            is_racing: false,
            tally: Tally::new(),
            is_verbose,
        };
        log.write_past();
        log
    }

    fn write_past(&mut self) {
        for rotation in 0..=self.scenario.earlier_rotations {
            if rotation > 0 {
                self.plan_rotation();
            }
            while !self.steps.is_empty() {
                self.rotate();
            }
            for _ in 0..self.random.u8(..3) {
                self.write();
                self.finish_record();
            }
            let pause = self.random.i64(1..5000);
            self.pass(pause * MILLI_NANOS);
        }
        let (scenario, current) = (self.scenario, self.generation);
        for line in &mut self.lines {
            let is_matched = line.generation == current || scenario.is_glob;
            if !(scenario.read_from_head && is_matched) || line.fate == Fate::Destroyed {
                line.fate = Fate::Unwanted;
            }
        }
        self.tally.clear();
    }

    pub fn note(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    /// Says what has been done, which has taken a millisecond.
    pub fn did(&mut self, what: std::fmt::Arguments<'_>) {
        self.files.now += MILLI_NANOS;
        if self.is_verbose {
            println!("{:>9} {what}", "log");
        }
    }

    pub fn has_ended(&self) -> bool {
        self.lines.len() == self.scenario.lines
            && self.unwritten.is_empty()
            && self.steps.is_empty()
    }

    /// How many records are written to their end.
    pub fn whole_lines(&self) -> usize {
        self.lines.len() - usize::from(!self.unwritten.is_empty())
    }

    /// Lets the writer or the rotator take a step.
    pub fn act(&mut self) {
        if self.steps.is_empty() && self.lines.len() < self.scenario.lines {
            match self.random.u8(..8) {
                0 => self.plan_rotation(),
                _ => self.write(),
            }
        } else if self.steps.is_empty() || self.random.u8(..8) == 0 {
            self.write();
        } else {
            self.rotate();
        }
    }

    pub fn pass(&mut self, nanos: i64) {
        let is_late = self.files.now + nanos - self.at_rest > LONGEST_PAUSE_NANOS;
        while is_late && self.steps.iter().any(Step::is_urgent) {
            self.rotate();
        }
        if is_late && self.scenario.is_multiline {
            self.finish_record();
        }
        self.files.now += nanos;
        if is_late {
            self.at_rest = self.files.now;
        }
    }

    fn write(&mut self) {
        if self.unwritten.is_empty() && self.lines.len() < self.scenario.lines {
            self.begin_record();
        }
        // A cut would tear a record that is written in pieces.
        let may_pause = !matches!(self.steps.front(), Some(Step::Cut));
        match self.unwritten.len() {
            2.. if may_pause && self.random.u8(..4) == 0 => {
                let length = self.random.usize(1..self.unwritten.len());
                self.append(length);
                self.note("partial line");
            }
            _ => self.finish_record(),
        }
    }

    fn begin_record(&mut self) {
        let (number, random) = (self.lines.len(), &mut self.random);
        let padding = match random.u8(..24) {
            _ if self.scenario.has_equal_lengths => 0,
            0 => MAX_LINE_BYTES + random.usize(..5000),
            _ => random.usize(..20),
        };
        let mut text = format!("r{number:03} {}", "x".repeat(padding));
        let is_long = padding >= MAX_LINE_BYTES;
        if self.scenario.is_multiline && !is_long {
            text += &format!("\n at {number:03}").repeat(random.usize(..3));
        }
        if std::mem::take(&mut self.needs_header) {
            self.unwritten.extend(format!("{HEADER}\n").bytes());
        }
        self.unwritten.extend(format!("{text}\n").bytes());
        self.lines.push(Line {
            generation: self.generation,
            fate: if is_long {
                Fate::Unwanted
            } else {
                Fate::Wanted
            },
            was_read: false,
            is_stored: false,
            text,
        });
    }

    pub fn finish_record(&mut self) {
        if !self.unwritten.is_empty() {
            self.append(self.unwritten.len());
        }
    }

    fn append(&mut self, length: usize) {
        let bytes = &mut self.files.change(&self.current).bytes;
        bytes.extend(vec![0; std::mem::take(&mut self.hole)]);
        bytes.extend(self.unwritten.drain(..length));
        let (size, number, left) = (bytes.len(), self.lines.len() - 1, self.unwritten.len());
        self.did(format_args!("writes r{number} up to {size}, {left} left"));
    }

    /// Notes that the lines of `generation` from `first` on can no longer be found.
    pub fn destroy(&mut self, generation: usize, first: usize) {
        for line in &mut self.lines[first..] {
            if line.generation == generation && line.fate == Fate::Wanted && !line.is_stored {
                line.fate = Fate::Destroyed;
            }
        }
    }

    /// The number of the record with this text, which must be whole. A header has none.
    pub fn number_of(&self, text: Text<'_>) -> Option<usize> {
        let (Text::Record(text) | Text::Stray(text)) = text;
        let text = String::from_utf8_lossy(text);
        let number = self.lines.iter().position(|it| it.text == text);
        assert!(number.is_some() || text == HEADER, "a torn record {text:?}");
        number
    }
}
