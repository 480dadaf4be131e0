//! Finds a free number for a file, in time that does not grow with the files before it.

use std::collections::HashMap;
use std::path::PathBuf;

use logchute_core::placeholder::INDEX;
use parking_lot::Mutex;

/// Forgetting a path costs one look at each of its files.
const REMEMBERED_PATHS: usize = 4096;

/// The number that each path was given last.
#[derive(Default)]
pub struct Numbers(Mutex<HashMap<String, u64>>);

impl Numbers {
    /// `pattern` with the first free number after its last file, or from 0 if that file is gone.
    pub fn next_free(&self, pattern: &str) -> PathBuf {
        if !pattern.contains(INDEX) {
            return pattern.into();
        }
        let path = |number: u64| PathBuf::from(pattern.replace(INDEX, &number.to_string()));
        let is_taken = |number: &u64| path(*number).symlink_metadata().is_ok();
        // The lock is not held while the disk is asked, which may block.
        let last = self.0.lock().get(pattern).copied();
        let mut number = last.filter(is_taken).map_or(0, |last| last + 1);
        while is_taken(&number) {
            number += 1;
        }
        let mut numbers = self.0.lock();
        if numbers.len() >= REMEMBERED_PATHS {
            numbers.clear();
        }
        numbers.insert(pattern.to_owned(), number);
        path(number)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn numbers_go_on_from_the_last_file_while_that_exists() {
        let (folder, numbers) = (tempfile::tempdir().unwrap(), Numbers::default());
        let file = |name: &str| folder.path().join(name);
        let next = || numbers.next_free(&format!("{}/{INDEX}", folder.path().display()));
        for name in ["0", "1"] {
            assert_eq!(next(), file(name));
            fs::write(file(name), "").unwrap();
        }
        fs::remove_file(file("0")).unwrap();
        assert_eq!(next(), file("2"));
        assert_eq!(next(), file("0"));
    }
}
