//! The lists that a tag is cut into.

/// `tag_parts`, `tag_prefix` or `tag_suffix`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TagList {
    /// What stands between the dots.
    Parts,
    /// The tag up to each part.
    Prefixes,
    /// The tag from each part on.
    Suffixes,
}

impl TagList {
    /// One item. A negative index counts from the last.
    pub fn get(self, tag: &str, index: i64) -> Option<&str> {
        match usize::try_from(index) {
            Ok(index) => self.items(tag).nth(index),
            Err(_) => self.items(tag).nth_back(usize::try_from(!index).ok()?),
        }
    }

    pub(crate) fn items(self, tag: &str) -> impl DoubleEndedIterator<Item = &str> {
        let tag = tag.trim_end_matches('.');
        tag.split_terminator('.').map(move |part| {
            let start = part.as_ptr().addr() - tag.as_ptr().addr();
            match self {
                Self::Parts => part,
                Self::Prefixes => &tag[..start + part.len()],
                Self::Suffixes => &tag[start..],
            }
        })
    }
}
