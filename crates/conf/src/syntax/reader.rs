//! Files, and `@include`.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::cursor::Cursor;
use super::parser::Parser;
use crate::report::{Findings, Invalid};
use crate::section::Body;
use crate::source::{Source, Span};

/// Far beyond any conf. A pattern may match a log, or a device that never ends.
const MAX_FILE_BYTES: u64 = 16 << 20;
/// Files that each include the next one twice would otherwise never finish.
const MAX_FILES: usize = 10_000;

/// Reads the sources of one conf.
#[derive(Debug)]
pub(crate) struct Reader {
    pub(super) findings: Findings,
    pub(super) depth: usize,
    /// The chain of includes that led here.
    open: Vec<PathBuf>,
    files: Vec<PathBuf>,
}

impl Reader {
    pub(crate) fn new(findings: Findings) -> Self {
        Self {
            findings,
            depth: 0,
            open: Vec::new(),
            files: Vec::new(),
        }
    }

    pub(crate) fn bytes(
        &mut self,
        name: &str,
        bytes: &[u8],
        folder: Option<&Path>,
        body: &mut Body,
    ) -> Result<(), Invalid> {
        let source = Arc::new(Source::decode(name, bytes));
        let cursor = Cursor::new(&source, self.findings.clone());
        let mut parser = Parser {
            cursor,
            reader: self,
            folder,
        };
        parser.body(None, body)
    }

    pub(crate) fn file(
        &mut self,
        path: &Path,
        included_at: Option<&Span>,
        body: &mut Body,
    ) -> Result<(), Invalid> {
        let name = path.display().to_string();
        let fail = |message: String| self.findings.error(included_at.map(Span::locate), message);
        let identity = identity(path);
        if let Some(first) = self.open.iter().position(|open| *open == identity) {
            let cycle = self.open[first..].iter().chain([&identity]);
            let cycle: Vec<_> = cycle.map(|path| path.display().to_string()).collect();
            return Err(fail(format!("include cycle: {}", cycle.join(" -> "))));
        }
        if self.files.len() == MAX_FILES {
            return Err(fail(format!("more than {MAX_FILES} files are included")));
        }
        if path
            .extension()
            .is_some_and(|end| end == "yaml" || end == "yml")
        {
            return Err(fail(format!(
                "{name} is YAML; write it in the td-agent syntax"
            )));
        }
        let bytes = read(path).map_err(|error| fail(format!("cannot read {name}: {error}")))?;
        self.files.push(identity.clone());
        self.open.push(identity);
        self.bytes(&name, &bytes, path.parent(), body)?;
        self.open.pop();
        Ok(())
    }

    pub(crate) fn unread_files(&mut self, folder: &Path, body: &mut Body) -> Result<(), Invalid> {
        let paths = find(folder, "*.conf").map_err(|error| self.findings.error(None, error))?;
        for path in paths {
            if !self.files.contains(&identity(&path)) {
                self.file(&path, None, body)?;
            }
        }
        Ok(())
    }

    pub(super) fn include(
        &mut self,
        target: &str,
        folder: Option<&Path>,
        at: &Span,
        body: &mut Body,
    ) -> Result<(), Invalid> {
        let fail = |message: &str| self.findings.error(Some(at.locate()), message);
        let folder = folder.ok_or_else(|| fail("this conf is no file, so it can include none"))?;
        let pattern = target.strip_prefix("file://").unwrap_or(target);
        if pattern.contains("://") {
            return Err(fail(
                "a conf is not fetched from a URL; download it before the start and include the file",
            ));
        }
        let paths = find(folder, pattern).map_err(|error| fail(&error))?;
        if paths.is_empty() && !pattern.contains(['*', '?', '[', '{']) {
            let message = format!("{} does not exist", folder.join(pattern).display());
            self.findings.warn(Some(at.locate()), message);
        }
        paths
            .iter()
            .try_for_each(|path| self.file(path, Some(at), body))
    }
}

fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(MAX_FILE_BYTES + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        let limit = MAX_FILE_BYTES >> 20;
        return Err(io::Error::other(format!("it is larger than {limit} MiB")));
    }
    Ok(bytes)
}

/// The paths that match, sorted bytewise as Ruby sorts them.
fn find(folder: &Path, pattern: &str) -> Result<Vec<PathBuf>, String> {
    let options = glob::MatchOptions {
        require_literal_leading_dot: true,
        ..glob::MatchOptions::new()
    };
    let folder = PathBuf::from(glob::Pattern::escape(&folder.to_string_lossy()));
    let mut paths = Vec::new();
    for pattern in expand_braces(pattern)? {
        let matches = glob::glob_with(&folder.join(pattern).to_string_lossy(), options)
            .map_err(|error| format!("this is no file pattern: {}", error.msg))?;
        for path in matches {
            paths.push(path.map_err(|error| error.to_string())?);
        }
    }
    paths.sort_by(|left, right| left.as_os_str().cmp(right.as_os_str()));
    paths.dedup();
    Ok(paths)
}

/// Turns `{a,b}.conf` into `a.conf` and `b.conf`.
fn expand_braces(pattern: &str) -> Result<Vec<String>, String> {
    let (mut pending, mut expanded) = (vec![pattern.to_owned()], Vec::new());
    while let Some(pattern) = pending.pop() {
        let innermost = pattern.split_once('}').and_then(|(head, after)| {
            let (before, choices) = head.rsplit_once('{')?;
            Some(
                choices
                    .split(',')
                    .map(move |choice| [before, choice, after].concat()),
            )
        });
        match innermost {
            Some(choices) => pending.extend(choices),
            None => expanded.push(pattern.clone()),
        }
        if expanded.len() > MAX_FILES {
            return Err(format!(
                "this pattern has more than {MAX_FILES} alternatives"
            ));
        }
    }
    Ok(expanded)
}
