//! Keeps segments in memory: the most recent by event time, the pages that were last asked for, their
//! [extracts](crate::extract), and indexes.
//!
//! They have separate budgets, so that a scan of last year cannot push out today, or any index.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use cougar_aggregator::segment::Index;
use lru::LruCache;
use parking_lot::{Mutex, MutexGuard};

use crate::DiskCache;
use crate::extract::Extract;

/// What an entry costs beyond its bytes.
const ENTRY_BYTES: usize = 128;
/// Scans and merges come back to a page of each segment, block after block. With too little room for those,
/// they fetch a whole page for every block, so in a small cache this comes before the recent pages.
const WORKING_BYTES: usize = 16 << 20;

/// One store's way into a cache. A cluster's node has one cache for the stores of all its partitions.
#[derive(Clone)]
pub struct Cache {
    rooms: Arc<Mutex<Rooms>>,
    disk: Option<Arc<DiskCache>>,
    store: u32,
}

/// A blob's name is unique only in its store.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct BlobKey {
    store: u32,
    name: Arc<str>,
}

/// Orders pages by their segment's event time, so that the oldest is evicted first.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PageKey {
    /// The end of the segment's span.
    newest: i64,
    blob: BlobKey,
    pub page: u32,
}

/// Memory that comes out of the cache's share, since it cannot be let go.
#[derive(Clone, Copy, Default)]
pub struct SetAside {
    pub own_bytes: usize,
    /// For what the owners of all the stores have one copy of.
    pub common_bytes: usize,
}

impl Cache {
    pub fn new(limit_bytes: usize) -> Self {
        let mut rooms = Rooms { limit_bytes, ..Rooms::default() };
        rooms.fit();
        Self { rooms: Arc::new(Mutex::new(rooms)), disk: None, store: 0 }
    }

    /// Every page that is written or fetched then goes to `disk` too.
    #[must_use]
    pub fn with_disk(self, disk: Option<Arc<DiskCache>>) -> Self {
        Self { disk, ..self }
    }

    /// The same cache, for the store with this number.
    #[must_use]
    pub fn for_store(&self, store: u32) -> Self {
        Self { store, ..self.clone() }
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Rooms> {
        self.rooms.lock()
    }

    pub(crate) fn blob_key(&self, blob: &Arc<str>) -> BlobKey {
        BlobKey { store: self.store, name: blob.clone() }
    }

    pub(crate) fn page_key(&self, blob: &Arc<str>, newest: i64, page: u32) -> PageKey {
        PageKey { newest, blob: self.blob_key(blob), page }
    }

    /// Some bytes of a page.
    pub(crate) fn part(&self, key: &PageKey, part: Range<usize>) -> Option<Bytes> {
        let in_memory = self.lock().part(key, part.clone());
        in_memory.or_else(|| self.disk.as_ref()?.part(key, part))
    }

    /// Takes a page that no reader has asked for yet. Says whether it is kept in memory.
    pub(crate) fn offer(&self, key: PageKey, page: Bytes) -> bool {
        if let Some(disk) = &self.disk {
            disk.keep(&key, &page);
        }
        self.lock().offer(key, page)
    }

    /// Keeps a page that a reader had to fetch. A disk with more room stands in for the pages last read.
    pub(crate) fn keep(&self, key: PageKey, page: Bytes, extract: Option<Extract>) {
        let disk = self.disk.as_ref().filter(|disk| disk.keep(&key, &page));
        let (disk_bytes, mut rooms) = (disk.map_or(0, |disk| disk.limit_bytes()), self.lock());
        if let Some(extract) = extract {
            let bytes = extract.heap_bytes();
            rooms.extracts.keep(key.clone(), Arc::new(extract), bytes);
        }
        rooms.fit_used();
        if !rooms.offer(key.clone(), page.clone()) && disk_bytes <= rooms.working_bytes as u64 {
            let bytes = page.len();
            rooms.used.keep(key, page, bytes);
        }
    }

    /// The store's owner is in this process from now until it [leaves](Self::leave).
    pub(crate) fn set_aside(&self, aside: SetAside) {
        let mut rooms = self.lock();
        rooms.owners.insert(self.store, aside);
        rooms.fit();
    }

    pub(crate) fn leave(&self) {
        self.forget(|_| true);
        let mut rooms = self.lock();
        rooms.owners.remove(&self.store);
        rooms.fit();
    }

    /// An even part for each owner, so that their figures add up to the whole.
    pub(crate) fn bytes(&self) -> usize {
        let Rooms { recent_room, used, extracts, indexes, owners, .. } = &*self.lock();
        let taken = recent_room.taken + used.room.taken + extracts.room.taken + indexes.room.taken;
        taken / owners.len().max(1)
    }

    /// Shared out as [`bytes`](Self::bytes) are.
    pub(crate) fn disk_bytes(&self) -> u64 {
        let owners = self.lock().owners.len().max(1);
        self.disk.as_ref().map_or(0, |disk| disk.bytes() / owners as u64)
    }

    /// Drops what it has of these blobs of the store.
    pub(crate) fn forget(&self, is_gone: impl Fn(&str) -> bool) {
        let is_gone = |blob: &BlobKey| blob.store == self.store && is_gone(&blob.name);
        self.disk.iter().for_each(|disk| disk.forget(|key| is_gone(&key.blob)));
        let Rooms { recent, recent_room, used, extracts, indexes, .. } = &mut *self.lock();
        let pages = recent.extract_if(.., |key, _| is_gone(&key.blob));
        recent_room.taken -= pages.map(|(_, bytes)| ENTRY_BYTES + bytes.len()).sum::<usize>();
        used.forget(|key| is_gone(&key.blob));
        extracts.forget(|key| is_gone(&key.blob));
        indexes.forget(is_gone);
    }
}

#[derive(Default)]
pub(crate) struct Rooms {
    limit_bytes: usize,
    /// By store.
    owners: BTreeMap<u32, SetAside>,
    recent: BTreeMap<PageKey, Bytes>,
    recent_room: Room,
    /// For `used` and `extracts` together. Those go first, up to half, since each saves a whole page.
    working_bytes: usize,
    used: Used<PageKey, Bytes>,
    extracts: Used<PageKey, Arc<Extract>>,
    indexes: Used<BlobKey, Arc<Index>>,
}

#[derive(Default)]
struct Room {
    taken: usize,
    limit: usize,
}

/// The entries that were last asked for, each with its cost.
struct Used<K, V> {
    entries: LruCache<K, (V, usize)>,
    room: Room,
}

impl<K: Hash + Eq, V> Default for Used<K, V> {
    fn default() -> Self {
        Self { entries: LruCache::unbounded(), room: Room::default() }
    }
}

impl<K: Hash + Eq + Clone, V: Clone> Used<K, V> {
    fn get(&mut self, key: &K) -> Option<V> {
        self.entries.get(key).map(|(value, _)| value.clone())
    }

    fn keep(&mut self, key: K, value: V, bytes: usize) {
        self.room.taken += ENTRY_BYTES + bytes;
        self.room.taken -= self.entries.put(key, (value, ENTRY_BYTES + bytes)).map_or(0, |it| it.1);
        self.set_limit(self.room.limit);
    }

    fn set_limit(&mut self, bytes: usize) {
        self.room.limit = bytes;
        // The newest entry stays whatever its size, since its reader is about to use it again.
        while self.room.taken > bytes && self.entries.len() > 1 {
            self.room.taken -= self.entries.pop_lru().map_or(0, |(_, (_, cost))| cost);
        }
    }

    fn forget(&mut self, gone: impl Fn(&K) -> bool) {
        let keys = self.entries.iter().map(|(key, _)| key).filter(|key| gone(key));
        for key in Vec::from_iter(keys.cloned()) {
            self.room.taken -= self.entries.pop(&key).map_or(0, |(_, cost)| cost);
        }
    }
}

impl Rooms {
    /// Shares out what the owners have not set aside.
    fn fit(&mut self) {
        let own = self.owners.values().map(|it| it.own_bytes).sum::<usize>();
        let common = self.owners.values().map(|it| it.common_bytes).max().unwrap_or(0);
        let bytes = self.limit_bytes.saturating_sub(own + common);
        let (indexes, working) = (bytes / 8, (bytes / 4 * 3).min(WORKING_BYTES).max(bytes / 8));
        self.indexes.set_limit(indexes);
        self.working_bytes = working;
        self.extracts.set_limit(working / 2);
        self.fit_used();
        self.recent_room.limit = bytes - indexes - working;
        self.evict();
    }

    fn fit_used(&mut self) {
        self.used.set_limit(self.working_bytes.saturating_sub(self.extracts.room.taken));
    }

    pub fn page(&mut self, key: &PageKey) -> Option<Bytes> {
        self.recent.get(key).cloned().or_else(|| self.used.get(key))
    }

    /// The page's extract is asked first, so that the page itself can age and go.
    fn part(&mut self, key: &PageKey, part: Range<usize>) -> Option<Bytes> {
        if let Some(page) = self.recent.get(key) {
            return Some(page.slice(part));
        }
        let extracted = self.extracts.get(key).and_then(|extract| extract.get(&part));
        extracted.or_else(|| Some(self.used.get(key)?.slice(part)))
    }

    pub fn index(&mut self, blob: &BlobKey) -> Option<Arc<Index>> {
        self.indexes.get(blob)
    }

    /// Keeps a page unless the budget is full of more recent ones, or its store's owner is elsewhere and
    /// so could not say when it is obsolete. Says whether it did.
    fn offer(&mut self, key: PageKey, bytes: Bytes) -> bool {
        if !self.owners.contains_key(&key.blob.store) {
            return false;
        }
        self.recent_room.taken += ENTRY_BYTES + bytes.len();
        if let Some(same) = self.recent.insert(key.clone(), bytes) {
            self.recent_room.taken -= ENTRY_BYTES + same.len();
        }
        self.evict();
        self.recent.contains_key(&key)
    }

    pub fn keep_index(&mut self, blob: BlobKey, index: Arc<Index>) {
        let bytes = index.heap_bytes();
        self.indexes.keep(blob, index, bytes);
    }

    fn evict(&mut self) {
        while self.recent_room.taken > self.recent_room.limit
            && let Some((_, oldest)) = self.recent.pop_first()
        {
            self.recent_room.taken -= ENTRY_BYTES + oldest.len();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owned(cache: Cache) -> Cache {
        cache.set_aside(SetAside::default());
        cache
    }

    fn key(cache: &Cache, newest: i64) -> PageKey {
        cache.page_key(&newest.to_string().into(), newest, 0)
    }

    /// One that costs 1,000 bytes.
    fn page(byte: u8) -> Bytes {
        vec![byte; 1_000 - ENTRY_BYTES].into()
    }

    #[test]
    fn a_scan_of_old_pages_leaves_the_recent_ones() {
        let cache = owned(Cache::new(16_000));
        assert!((100..110).all(|newest| cache.lock().offer(key(&cache, newest), page(0))));
        (0..50).for_each(|newest| cache.keep(key(&cache, newest), page(0), None));
        let kept = (0..110).filter(|newest| cache.lock().page(&key(&cache, *newest)).is_some());
        assert_eq!(Vec::from_iter(kept), Vec::from_iter((38..50).chain([108, 109])));
        cache.forget(|_| true);
        assert_eq!(cache.bytes(), 0);
    }

    #[test]
    fn extracts_take_up_to_half_of_the_pages_room() {
        let (cache, whole) = (Cache::new(160_000), Bytes::from(vec![0; 8_000]));
        for newest in 0..200 {
            let extract = Extract::new(&whole, std::iter::once(0..500));
            cache.keep(key(&cache, newest), whole.clone(), extract);
        }
        let kept = (0..200).filter(|it| cache.lock().part(&key(&cache, *it), 0..500).is_some());
        assert!((80..100).contains(&kept.count()) && cache.bytes() <= 120_000);
    }

    #[test]
    fn beside_a_disk_memory_keeps_extracts_and_pages_only_if_it_has_more_room() {
        for (disk_bytes, keeps_pages) in [(256 << 10, true), (2 << 20, false)] {
            let disk = DiskCache::start(&std::env::temp_dir(), disk_bytes).unwrap();
            let (cache, whole) = (Cache::new(1 << 20).with_disk(Some(disk)), page(1));
            for newest in 0..20 {
                let extract = Extract::new(&whole, std::iter::once(0..50));
                cache.keep(key(&cache, newest), whole.clone(), extract);
            }
            let has = |newest, part| cache.part(&key(&cache, newest), part).is_some();
            assert_eq!([has(0, 0..50), has(0, 0..99), has(19, 0..99)], [true, keeps_pages, true]);
        }
    }

    #[test]
    fn stores_share_the_room_but_no_blob() {
        let whole = Cache::new(80_000);
        let [first, second] = [1, 2].map(|store| owned(whole.for_store(store)));
        first.lock().offer(key(&first, 7), page(1));
        second.lock().offer(key(&second, 7), page(2));
        assert_eq!(first.lock().page(&key(&first, 7)), Some(page(1)));
        assert_eq!(first.bytes() + second.bytes(), 2_000);

        first.leave();
        assert!(!first.lock().offer(key(&first, 8), page(1)));
        assert_eq!(second.lock().page(&key(&second, 7)), Some(page(2)));
        assert_eq!(second.bytes(), 1_000);
    }

    #[test]
    fn what_the_owners_have_in_common_is_set_aside_once() {
        let whole = Cache::new(80_000);
        for store in 0..4 {
            whole.for_store(store).set_aside(SetAside { own_bytes: 4_000, common_bytes: 48_000 });
        }
        assert_eq!(whole.lock().recent_room.limit, Cache::new(16_000).lock().recent_room.limit);
    }
}
