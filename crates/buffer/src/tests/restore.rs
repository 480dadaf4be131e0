//! A real folder that is removed, moved or replaced while its buffer is open.

use std::fs;
use std::path::{Path, PathBuf};

use super::*;

const SEALED: &str = "segment-0000000000000000";
const ACTIVE: &str = "segment-0000000000000001";

fn open_at(path: &Path) -> Arc<Buffer> {
    let folder = Folder::lock(path, Modes::default()).unwrap();
    Buffer::open(Arc::new(folder), TINY).unwrap()
}

/// A buffer with a record in a sealed segment, and a waiting and a delivered one in the active.
fn filled() -> (tempfile::TempDir, PathBuf, Arc<Buffer>) {
    let scratch = tempfile::tempdir().unwrap();
    let path = scratch.path().join("parent/buffer");
    let buffer = open_at(&path);
    buffer.keep_file("owner", b"me".to_vec()).unwrap();
    append(&buffer, 0, "sealed");
    buffer.seal().unwrap();
    append(&buffer, 1, "delivered");
    release_all(&buffer, 1);
    append(&buffer, 0, "active");
    (scratch, path, buffer)
}

#[test]
fn what_is_left_is_put_back_where_a_restart_finds_it() {
    type Accident = fn(&Path) -> std::io::Result<()>;
    let all = &["sealed", "active", "later"][..];
    let accidents: [(Accident, &[&str]); 9] = [
        (|it| fs::remove_dir_all(it), &all[1..]),
        (|it| fs::remove_dir_all(it.parent().unwrap()), &all[1..]),
        (
            |it| fs::remove_dir_all(it).and(fs::create_dir(it)),
            &all[1..],
        ),
        (|it| fs::rename(it, it.with_extension("old")), all),
        (|it| fs::remove_file(it.join(SEALED)), &all[1..]),
        (|it| fs::remove_file(it.join(ACTIVE)), all),
        (|it| fs::rename(it.join("owner"), it.join(ACTIVE)), all),
        (|it| fs::remove_file(it.join("journal")), all),
        (|it| fs::write(it.join("journal"), ""), all),
    ];
    for (number, (accident, expected)) in accidents.into_iter().enumerate() {
        let (_scratch, path, buffer) = filled();
        accident(&path).unwrap();
        append(&buffer, 0, "later");
        let found = Buffer::inspect(Arc::new(Folder::read_only(&path).unwrap())).unwrap();
        assert_eq!(waiting(&found, 0), expected, "{number}, after the append");

        buffer.restore().unwrap();
        assert_eq!(waiting(&buffer, 0), expected, "{number}");
        let id = buffer.id();
        drop(buffer);
        let buffer = open_at(&path);
        assert_eq!(waiting(&buffer, 0), expected, "{number}, after a restart");
        assert_eq!(
            (waiting(&buffer, 1).len(), buffer.id()),
            (0, id),
            "{number}"
        );
        assert_eq!(fs::read(path.join("owner")).unwrap(), b"me", "{number}");
    }
}

#[test]
fn a_removed_segment_is_put_back_before_it_is_sealed() {
    let (_scratch, path, buffer) = filled();
    fs::remove_file(path.join(ACTIVE)).unwrap();
    buffer.seal().unwrap();
    assert_eq!(waiting(&buffer, 0), ["sealed", "active"]);
}

#[test]
fn another_buffer_in_its_place_is_left_alone_and_nothing_is_appended_until_it_has_gone() {
    let (_scratch, path, buffer) = filled();
    fs::rename(&path, path.with_extension("old")).unwrap();
    let other = open_at(&path);
    append(&other, 0, "another's");
    let later = [frame(&buffer, &[(0, "later".to_owned())]).unwrap()];
    assert!(buffer.append(&later).is_err());
    drop(other);
    let error = buffer.restore().unwrap_err().to_string();
    assert!(error.contains("another buffer is in its place"), "{error}");
    assert_eq!(waiting(&buffer, 0), ["sealed", "active"]);
    assert_eq!(waiting(&open_at(&path), 0), ["another's"]);

    fs::remove_dir_all(&path).unwrap();
    buffer.append(&later).unwrap();
    drop(buffer);
    assert_eq!(waiting(&open_at(&path), 0), ["sealed", "active", "later"]);
}
