//! Lists a folder of any size in bounded memory.
//!
//! LISTSTATUS_BATCH gives a page at a time. Routers and Hadoop 2.7 have only LISTSTATUS, whose one
//! reply is parsed as it arrives.

use std::sync::atomic::Ordering::Relaxed;

use reqwest::Method;
use serde::Deserialize;

use super::Client;
use super::call::{Call, MAX_REPLY_BYTES};
use super::fault::Fault;
use super::operations::{Described, FileStatus, unless_missing};
use super::transport::Download;
use crate::{Entry, Error, ErrorKind};

/// HDFS allows a folder 6,400,000 entries at most, and each takes about 300 bytes.
const MAX_LISTING_BYTES: usize = 3 << 30;
/// Enough for that folder at a tenth of the default `dfs.ls.limit`.
const MAX_PAGES: usize = 64_000;
/// Enough for a hundred times the default `dfs.ls.limit`.
const MAX_PAGE_BYTES: usize = 32 << 20;

const ENDLESS: &str = "the listing is longer than that of any folder in HDFS";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listing {
    file_statuses: Described<Vec<FileStatus>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Paged {
    directory_listing: Page,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    partial_listing: Listing,
    remaining_entries: u64,
}

impl Client {
    /// The names in a folder, each with the time of its last change if the server gives that. It
    /// is empty for a missing folder.
    pub async fn list_with_times(&self, folder: &str) -> Result<Vec<(Entry, Option<i64>)>, Error> {
        let mut entries = Vec::new();
        let listed = self.visit_folder(folder, |file| {
            let time = file.modification_time;
            entries.push((file.into(), time));
        });
        self.counted("LISTSTATUS", unless_missing(listed.await))?;
        Ok(entries)
    }

    pub(super) async fn visit_folder(
        &self,
        folder: &str,
        mut visit: impl FnMut(FileStatus),
    ) -> Result<(), Error> {
        // A file lists itself, without a name.
        let mut visit = |file: FileStatus| {
            if !file.path_suffix.is_empty() {
                visit(file);
            }
        };
        if !self.0.lacks_paging.load(Relaxed) {
            match self.list_pages(folder, &mut visit).await {
                Err(error) if error.kind == ErrorKind::Unsupported => {
                    self.0.lacks_paging.store(true, Relaxed);
                }
                result => return result,
            }
        }
        self.list_whole(folder, visit).await
    }

    async fn list_pages(
        &self,
        folder: &str,
        mut visit: impl FnMut(FileStatus),
    ) -> Result<(), Error> {
        let first = Call::new(Method::GET, "LISTSTATUS_BATCH", folder).allowing(MAX_PAGE_BYTES);
        let mut last_name: Option<String> = None;
        for _ in 0..MAX_PAGES {
            // HttpFS takes this spelling only.
            let call = first.clone().with_some("startAfter", last_name.as_ref());
            let page = self.ask(&call, |reply, _| {
                // HttpFS puts the whole folder on one page. If that is cut off at the limit, it does
                // not parse, and LISTSTATUS is used.
                let unsupported = |it: Fault| Fault::new(ErrorKind::Unsupported, it.reason);
                reply.json::<Paged>().map_err(unsupported)
            });
            let page = page.await?.directory_listing;
            let files = page.partial_listing.file_statuses.file_status;
            let reached = files.last().map(|file| file.path_suffix.clone());
            let is_last = page.remaining_entries == 0 || reached.is_none();
            if reached.is_some() && reached == last_name {
                let reason = "the server gives the same page of the listing again";
                return Err(self.refusal(&call, ErrorKind::Other, reason));
            }
            files.into_iter().for_each(&mut visit);
            if is_last {
                return Ok(());
            }
            last_name = reached;
        }
        Err(self.refusal(&first, ErrorKind::Other, ENDLESS))
    }

    async fn list_whole(&self, folder: &str, visit: impl FnMut(FileStatus)) -> Result<(), Error> {
        let call = Call::new(Method::GET, "LISTSTATUS", folder);
        let begun = self.ask(&call, |mut reply, _| match reply.rest.take() {
            Some(rest) => Ok(Begun::Long(reply.body, rest)),
            None => reply.json().map(Begun::Whole),
        });
        match begun.await? {
            Begun::Whole(Listing { file_statuses }) => {
                file_statuses.file_status.into_iter().for_each(visit);
                Ok(())
            }
            Begun::Long(start, rest) => (parse_as_it_arrives(start, *rest, visit).await)
                .map_err(|reason| self.refusal(&call, ErrorKind::Other, &reason)),
        }
    }
}

enum Begun {
    Whole(Listing),
    /// The start of the reply, and what is still to come.
    Long(Vec<u8>, Box<Download>),
}

/// Visits the elements of the reply's one array.
async fn parse_as_it_arrives(
    mut pending: Vec<u8>,
    mut rest: Download,
    mut visit: impl FnMut(FileStatus),
) -> Result<(), String> {
    const GARBLED: &str = "the answer is not a whole listing";
    let mut at = memchr::memchr(b'[', &pending).ok_or(GARBLED)? + 1;
    let mut received = 0;
    loop {
        let is_filler = |byte: &&u8| **byte == b',' || byte.is_ascii_whitespace();
        at += pending[at..].iter().take_while(is_filler).count();
        if pending.get(at) == Some(&b']') {
            return Ok(());
        }
        let mut files = serde_json::Deserializer::from_slice(&pending[at..]).into_iter();
        match files.next() {
            Some(Ok(file)) => {
                at += files.byte_offset();
                visit(file);
                continue;
            }
            Some(Err(error)) if !error.is_eof() => return Err(GARBLED.into()),
            _ => {}
        }
        pending.drain(..std::mem::take(&mut at));
        if received > MAX_LISTING_BYTES || pending.len() > MAX_REPLY_BYTES {
            return Err(ENDLESS.into());
        }
        // Doubling keeps an element that arrives in many small pieces from being parsed for each.
        let wanted = 2 * pending.len();
        let before = pending.len();
        while let Some(chunk) = rest.next().await? {
            pending.extend_from_slice(&chunk);
            if pending.len() > wanted {
                break;
            }
        }
        if pending.len() == before {
            return Err(GARBLED.into());
        }
        received += pending.len() - before;
    }
}
