//! Finds the blocks of a span, segment by segment, while segments come and go.

use std::io;
use std::sync::Arc;

use crate::disk::File;
use crate::index::{Contents, Extent, Index};
use crate::{Buffer, Span, names};

/// Rows fetched at a time, which bounds a walk's memory.
const ROWS_PER_LOOKUP: usize = 128;

/// A block, with the open segment that holds it.
pub(crate) struct Located {
    pub extent: Extent,
    pub segment: u64,
    pub file: Arc<dyn File>,
}

pub(crate) struct Walk {
    /// What has not been visited yet.
    rest: Span,
    next_segment: u64,
    found: std::vec::IntoIter<Extent>,
    found_in: Option<(u64, Arc<dyn File>)>,
}

impl Walk {
    pub fn new(buffer: &Buffer, span: Span) -> Self {
        let state = buffer.state.lock();
        let stream = state.streams.get(&span.stream);
        let rest = Span {
            end: span.end.min(stream.map_or(0, |stream| stream.stored)),
            ..span
        };
        let next_segment = stream.map_or(0, |stream| stream.first_segment);
        Self {
            rest,
            next_segment,
            found: Vec::new().into_iter(),
            found_in: None,
        }
    }

    /// Passes over the segments before `segment`.
    pub fn skip_to(&mut self, segment: u64) {
        self.next_segment = self.next_segment.max(segment);
    }

    pub fn next(&mut self, buffer: &Buffer) -> io::Result<Option<Located>> {
        while self.rest.start < self.rest.end {
            if let (Some(extent), Some((segment, file))) = (self.found.next(), &self.found_in) {
                self.rest.start = extent.block.end();
                let located = Located {
                    extent,
                    segment: *segment,
                    file: file.clone(),
                };
                return Ok((extent.block.first < self.rest.end).then_some(located));
            }
            if !self.look_up(buffer)? {
                break;
            }
        }
        Ok(None)
    }

    /// Fetches more rows, or moves to the next segment. False if there is none.
    fn look_up(&mut self, buffer: &Buffer) -> io::Result<bool> {
        let Span { stream, start, .. } = self.rest;
        let _layout = buffer.layout.read_recursive();
        let state = buffer.state.lock();
        let Some((number, segment)) = state.segment_from(self.next_segment) else {
            return Ok(false);
        };
        let last = segment.last;
        let (file, extents) = match state
            .active
            .as_ref()
            .filter(|active| active.number == number)
        {
            Some(active) => {
                let rows = active
                    .extents
                    .range((stream, start + 1)..=(stream, u64::MAX));
                (
                    active.file.clone(),
                    rows.map(|(_, row)| *row).take(ROWS_PER_LOOKUP).collect(),
                )
            }
            None => {
                drop(state);
                let file = buffer.disk.open(&names::numbered(names::SEGMENT, number))?;
                let extents = find(buffer, number, &*file, self.rest)?;
                (file, extents)
            }
        };
        if extents.len() < ROWS_PER_LOOKUP {
            self.next_segment = last.saturating_add(1);
        }
        self.found = extents.into_iter();
        self.found_in = Some((number, file));
        Ok(true)
    }
}

fn find(buffer: &Buffer, number: u64, file: &dyn File, span: Span) -> io::Result<Vec<Extent>> {
    if let Some(index) = Index::read(file)?
        && let Some(extents) = index.find(file, span.stream, span.start, ROWS_PER_LOOKUP as u64)?
    {
        return Ok(extents);
    }
    if let Some(segment) = buffer.state.lock().segments.get_mut(&number) {
        segment.index_is_damaged = true;
    }
    let mut extents = Contents::read(file)?.extents;
    extents.retain(|extent| extent.block.stream == span.stream && extent.block.end() > span.start);
    Ok(extents)
}
