//! All watches of a source, by path and by the files that they have.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::ops::Bound;
use std::sync::Arc;

use logchute_core::api::StreamId;

use crate::content::Content;
use crate::fs::FileId;
use crate::names;
use crate::watch::{Generation, Phase, Watch};

#[derive(Default)]
pub struct Watches {
    by_path: BTreeMap<Arc<str>, Watch>,
    /// A file is read by one watch, however many paths lead to it. But a deleted file's watch may
    /// still hold its reused inode, so there can be several, the likeliest last.
    holders: HashMap<FileId, Vec<Arc<str>>>,
    /// The watches whose path is a link, by their target.
    links: HashMap<String, Arc<str>>,
    /// The paths at which the checkpoint is out of date.
    pub unsaved: BTreeSet<Arc<str>>,
    /// Generations that may need no position any more, once that is saved.
    pub ended: Vec<(Arc<str>, StreamId)>,
    /// The number of the present round of surveys.
    pub round: u64,
}

impl Watches {
    pub fn get(&self, path: &str) -> Option<&Watch> {
        self.by_path.get(path)
    }

    /// For changes that move no generation to another file. Others go through [`Watches::put`].
    pub fn get_mut(&mut self, path: &str) -> Option<&mut Watch> {
        self.by_path.get_mut(path)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Watch> {
        self.by_path.values()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Watch> {
        self.by_path.values_mut()
    }

    /// The watch that has `path` as its own or as its target.
    pub fn at(&self, path: &str) -> impl Iterator<Item = Arc<str>> + use<> {
        let own = self.get(path).map(|it| it.path.clone());
        own.into_iter().chain(self.links.get(path).cloned())
    }

    /// Adds or replaces a watch.
    pub fn put(&mut self, watch: Watch) {
        let (path, old) = (watch.path.clone(), self.take(&watch.path));
        let old = old.map(|it| it.generations).unwrap_or_default();
        if !old.is_empty() || !watch.generations.is_empty() {
            self.unsaved.insert(path.clone());
        }
        let is_dropped =
            |old: &&Generation| watch.generations.iter().all(|it| it.stream != old.stream);
        let dropped = old.iter().filter(is_dropped);
        self.ended
            .extend(dropped.map(|it| (path.clone(), it.stream)));
        for generation in watch
            .generations
            .iter()
            .filter(|it| it.phase != Phase::Earlier)
        {
            let holders = self.holders.entry(generation.id).or_default();
            let index = if generation.is_gone() {
                0
            } else {
                holders.len()
            };
            holders.reserve_exact(1);
            holders.insert(index, path.clone());
        }
        if watch.target != *path {
            self.links.insert(watch.target.clone(), path.clone());
        }
        self.by_path.insert(path, watch);
    }

    pub fn remove(&mut self, path: &Arc<str>) {
        self.put(Watch::new(path.clone(), 0));
        self.take(path);
    }

    fn take(&mut self, path: &Arc<str>) -> Option<Watch> {
        let watch = self.by_path.remove(path)?;
        for generation in &watch.generations {
            if let Entry::Occupied(mut holders) = self.holders.entry(generation.id) {
                holders.get_mut().retain(|it| it != path);
                if holders.get().is_empty() {
                    holders.remove();
                }
            }
        }
        if self.links.get(&watch.target) == Some(path) {
            self.links.remove(&watch.target);
        }
        Some(watch)
    }

    /// The path of the watch that has a file with this id, whatever its bytes are.
    pub fn holder_of(&self, id: FileId) -> Option<&Arc<str>> {
        self.holders.get(&id)?.last()
    }

    /// The watch and the generation that this file is.
    pub fn owner_of(&self, content: &mut Content) -> io::Result<Option<(&Watch, &Generation)>> {
        let id = content.opened.id;
        let holders = self.holders.get(&id).into_iter().flatten().rev();
        let generations = holders
            .filter_map(|path| self.get(path))
            .flat_map(|watch| watch.generations.iter().rev().map(move |it| (watch, it)));
        for (watch, generation) in generations.filter(|(_, it)| it.id == id) {
            // Only the inode would speak for it, and any new file may have got that.
            if generation.fingerprint.is_empty() && id.born.is_none() && !generation.is_being_read()
            {
                continue;
            }
            if generation.fingerprint.is_in(content)? {
                return Ok(Some((watch, generation)));
            }
        }
        Ok(None)
    }

    /// The other watches of which a new file at the path of `watch` may be a generation.
    pub fn related_to(&self, watch: &Watch) -> Vec<&Watch> {
        let (folder, name) = names::split(&watch.path);
        let bases = names::bases(name)
            .into_iter()
            .map(|base| format!("{folder}{base}"));
        let paths = bases.chain(watch.activity.link_to.as_deref().map(str::to_owned));
        let mut related = Vec::from_iter(paths.filter_map(|path| self.get(&path)));
        if names::is_packed(name) {
            let family = format!("{folder}{}", names::family(name));
            let from = self
                .by_path
                .range::<str, _>((Bound::Included(&*family), Bound::Unbounded));
            let members = from.map_while(|(path, it)| path.starts_with(&family).then_some(it));
            let has_plain_file = |it: &&Watch| {
                let mut generations = it.generations.iter().filter(|it| !it.is_gone());
                it.path != watch.path && generations.any(|it| !names::is_packed(&it.place))
            };
            related.extend(members.filter(has_plain_file));
        }
        related
    }
}
