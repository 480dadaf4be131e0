//! Finding out how much of a file the collector has.
//!
//! A file is a stream, and is known only by its content, so it may be renamed or packed. Its
//! candidate streams are named by the tag and its first piece, by the tag and its first two pieces,
//! and so on. It takes the one whose last position has the digest of its own bytes up to there, or
//! else the first that is free. So files that share a header get different streams, and a file never
//! has more candidates than pieces.

use std::fs::File;
use std::io::Seek;

use logchute_core::api::{Position, StreamId};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_128};

use super::files::Files;
use super::pieces::Pieces;
use super::reader;

/// Where a file goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resume {
    pub stream: StreamId,
    /// The last frame that the collector has of it.
    pub last: Option<Position>,
}

/// What the collector has of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    /// Nothing, or all up to a position.
    Stream(Resume),
    /// All of its pieces, which are so many, as the beginning of a longer file.
    Beginning(u64),
}

/// Finds the stream of `file`, and leaves the file at its start. `ask` gives a stream's last position.
pub fn find(
    tag: &str,
    mut file: &File,
    options: &Files,
    mut ask: impl FnMut(StreamId) -> Result<Option<Position>, String>,
) -> Result<Found, String> {
    let open = || {
        let mut file = file.try_clone().map_err(|error| error.to_string())?;
        file.rewind().map_err(|error| error.to_string())?;
        reader::open(file, options).map(|(pieces, _)| pieces)
    };
    let (mut pieces, mut taken) = (open()?, Vec::new());
    let mut stream = first_name(tag);
    let mut found = loop {
        match next_name(stream, &mut pieces) {
            Ok(Some(next)) => stream = next,
            Ok(None) => break Ok(Found::Beginning(taken.len() as u64)),
            Err(error) => break Err(format!("{}: {error}", pieces.place())),
        }
        match ask(stream)? {
            Some(last) => taken.push(last),
            None => break Ok(Found::Stream(Resume { stream, last: None })),
        }
    };
    taken.sort_by_key(|last| last.end);
    if !taken.is_empty() {
        pieces = open()?;
    }
    for last in taken {
        match pieces.offset_at(last.end)? {
            Some(offset) if offset.check == last.check => {
                let (stream, last) = (last.stream, Some(last));
                found = Ok(Found::Stream(Resume { stream, last }));
            }
            Some(_) => {}
            None => break,
        }
    }
    file.rewind().map_err(|error| error.to_string())?;
    found
}

/// Collectors store the names of streams, so these must come out the same in every release.
fn first_name(tag: &str) -> StreamId {
    xxh3_128(format!("send 1 {tag}").as_bytes())
}

fn next_name(previous: StreamId, pieces: &mut Pieces) -> Result<Option<StreamId>, String> {
    while pieces.advance(u64::MAX, &mut || ())? {
        if !pieces.piece().is_empty() {
            let mut digest = Xxh3Default::new();
            digest.update(&previous.to_be_bytes());
            digest.update(pieces.piece());
            return Ok(Some(digest.digest128()));
        }
    }
    Ok(None)
}
