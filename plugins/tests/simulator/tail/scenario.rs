//! What a seed chooses for its log, its rotations and its source.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use logchute_tail::{Grouping, Paths, Reading, Rules};

use crate::scenario::pick;

pub const MAX_LINE_BYTES: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rotation {
    Rename,
    CopyTruncate,
    Symlink,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    Never,
    AtOnce,
    /// At the next rotation, as with `delaycompress`.
    Delayed,
}

#[derive(Clone, Copy, Debug)]
pub struct TailScenario {
    pub rotation: Rotation,
    pub is_dated: bool,
    pub packing: Packing,
    /// The packed file gets the time of the plain one.
    pub keeps_times: bool,
    /// How many rotated files there are before the oldest is deleted.
    pub kept: usize,
    /// Rotations before the collector's first start.
    pub earlier_rotations: usize,
    pub has_birth_times: bool,
    pub has_header: bool,
    pub has_equal_lengths: bool,
    pub is_multiline: bool,
    /// The writer goes on at its old offset after a cut.
    pub leaves_holes: bool,
    /// The pattern also matches the rotated names.
    pub is_glob: bool,
    pub read_from_head: bool,
    pub has_second_output: bool,
    /// The share of calls to the file system before which the writer or the rotator moves.
    pub races: f64,
    pub refresh_interval: Duration,
    pub lines: usize,
    max_open_files: usize,
    chunk_records: u64,
}

impl TailScenario {
    pub fn draw(random: &mut Rng) -> Self {
        use {Packing::*, Rotation::*};
        Self {
            rotation: pick(
                random,
                &[Rename, Rename, CopyTruncate, CopyTruncate, Symlink],
            ),
            is_dated: random.bool(),
            packing: pick(random, &[Never, AtOnce, Delayed]),
            keeps_times: random.u8(..4) > 0,
            kept: pick(random, &[1, 2, usize::MAX, usize::MAX, usize::MAX]),
            earlier_rotations: pick(random, &[0, 0, 1, 3]),
            has_birth_times: random.bool(),
            has_header: random.u8(..3) == 0,
            has_equal_lengths: random.u8(..3) == 0,
            is_multiline: random.u8(..4) == 0,
            leaves_holes: random.u8(..4) == 0,
            is_glob: random.u8(..3) == 0,
            read_from_head: random.bool(),
            has_second_output: random.u8(..3) == 0,
            races: pick(random, &[0.0, 0.02, 0.1, 0.4]),
            refresh_interval: Duration::from_secs(pick(random, &[0, 10])),
            lines: random.usize(10..40),
            max_open_files: pick(random, &[1, 2, 100]),
            chunk_records: pick(random, &[1, 3, 6]),
        }
    }

    pub fn rules(&self, paths: Arc<dyn Paths>) -> Rules {
        let grouping = match self.is_multiline {
            true => Grouping::FirstLine(Arc::new(|line| !line.starts_with(b" "))),
            false => Grouping::Lines,
        };
        Rules {
            paths,
            reading: Reading {
                encoding: None,
                max_line_bytes: MAX_LINE_BYTES,
                grouping,
                chunk_bytes: 1000,
                chunk_records: self.chunk_records,
            },
            read_from_head: self.read_from_head,
            rotate_wait: Duration::from_secs(5),
            flush_interval: self.is_multiline.then_some(Duration::from_secs(4)),
            bytes_per_second: None,
            max_open_files: self.max_open_files,
        }
    }
}
