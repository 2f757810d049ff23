//! Keeps a remote store's pages on the node's own disk, from where any part of one can be read alone.
//!
//! A scan or a merge takes a little from each segment in turn. Once memory cannot hold a page of each, it
//! would fetch a whole page for every few blocks, which slows compaction, which leaves yet more segments.
//!
//! The pages lie in slots of one file that has no name, so nothing outlives the process. Every read is
//! checked against sums that stay in memory. So the file needs no lock and no sync: a slot that was reused,
//! cut off or damaged is a miss like any other.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use bytes::Bytes;
use lru::LruCache;
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use crate::blob::PAGE_BYTES;
use crate::cache::PageKey;

/// Each has a checksum, so this is the least that is read.
const CHUNK_BYTES: usize = 16 << 10;
/// The log and queries' files need the disk more. With less than this free the cache shrinks, and with
/// less than twice this it does not grow.
const MIN_FREE_BYTES: u64 = 256 << 20;

pub struct DiskCache {
    file: File,
    max_slots: u64,
    slots: Mutex<Slots>,
}

struct Slots {
    pages: LruCache<PageKey, Slot>,
    /// The one that was freed last is used first, since the system may not have written it out yet.
    free: Vec<u64>,
    /// Of the file, taken or free.
    count: u64,
}

#[derive(Clone, Copy)]
struct Slot {
    number: u64,
    bytes: usize,
    checksums: [u64; PAGE_BYTES as usize / CHUNK_BYTES],
}

impl DiskCache {
    /// It takes about a thousandth of `limit_bytes` in memory.
    pub fn create(folder: &Path, limit_bytes: u64) -> io::Result<Self> {
        let slots = Slots { pages: LruCache::unbounded(), free: Vec::new(), count: 0 };
        let (file, max_slots) = (tempfile::tempfile_in(folder)?, limit_bytes / PAGE_BYTES);
        Ok(Self { file, max_slots, slots: Mutex::new(slots) })
    }

    /// Some bytes of a page.
    pub(crate) fn part(&self, key: &PageKey, part: Range<usize>) -> Option<Bytes> {
        let slot = *self.slots.lock().pages.get(key)?;
        let first = part.start / CHUNK_BYTES;
        let (start, end) =
            (first * CHUNK_BYTES, part.end.next_multiple_of(CHUNK_BYTES).min(slot.bytes));
        let mut bytes = vec![0; end - start];
        self.file.read_exact_at(&mut bytes, slot.number * PAGE_BYTES + start as u64).ok()?;
        let mut chunks = bytes.chunks(CHUNK_BYTES).zip(&slot.checksums[first..]);
        let is_whole = chunks.all(|(chunk, checksum)| xxh3_64(chunk) == *checksum);
        is_whole.then(|| Bytes::from(bytes).slice(part.start - start..part.end - start))
    }

    /// Says whether it did. When full, it drops the page that has gone unread for longest.
    pub(crate) fn keep(&self, key: &PageKey, page: &[u8]) -> bool {
        let disk = rustix::fs::fstatvfs(&self.file);
        self.keep_with(disk.map_or(0, |it| it.f_bavail.saturating_mul(it.f_frsize)), key, page)
    }

    fn keep_with(&self, free_bytes: u64, key: &PageKey, page: &[u8]) -> bool {
        if free_bytes < MIN_FREE_BYTES {
            self.halve();
            return false;
        }
        let mut slot = Slot { number: 0, bytes: page.len(), checksums: Default::default() };
        for (checksum, chunk) in slot.checksums.iter_mut().zip(page.chunks(CHUNK_BYTES)) {
            *checksum = xxh3_64(chunk);
        }
        let mut slots = self.slots.lock();
        let may_grow = slots.count < self.max_slots && free_bytes >= 2 * MIN_FREE_BYTES;
        let Some(number) = slots.take(key, may_grow) else { return false };
        slots.pages.put(key.clone(), Slot { number, ..slot });
        drop(slots);
        self.file.write_all_at(page, number * PAGE_BYTES).is_ok()
    }

    pub(crate) fn forget(&self, is_gone: impl Fn(&PageKey) -> bool) {
        let mut slots = self.slots.lock();
        let freed = slots.remove(|key, _| is_gone(key));
        slots.free.extend(freed);
    }

    fn halve(&self) {
        let mut slots = self.slots.lock();
        let count = slots.count / 2;
        if self.file.set_len(count * PAGE_BYTES).is_ok() {
            slots.count = count;
            slots.free.retain(|number| *number < count);
            slots.remove(|_, number| number >= count);
        }
    }
}

impl Slots {
    /// A slot for this page: its own, a free one, a new one, or another page's.
    fn take(&mut self, key: &PageKey, may_grow: bool) -> Option<u64> {
        let vacant = self.pages.pop(key).map(|own| own.number).or_else(|| self.free.pop());
        if vacant.is_none() && may_grow {
            self.count += 1;
            return Some(self.count - 1);
        }
        vacant.or_else(|| Some(self.pages.pop_lru()?.1.number))
    }

    /// Returns the numbers of their slots.
    fn remove(&mut self, is_gone: impl Fn(&PageKey, u64) -> bool) -> Vec<u64> {
        let gone = self.pages.iter().filter(|(key, slot)| is_gone(key, slot.number));
        let keys = Vec::from_iter(gone.map(|(key, _)| key.clone()));
        keys.iter().filter_map(|key| Some(self.pages.pop(key)?.number)).collect()
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::Cache;

    const PLENTY: u64 = u64::MAX;

    fn with_slots(count: u64) -> DiskCache {
        DiskCache::create(&std::env::temp_dir(), count * PAGE_BYTES).unwrap()
    }

    fn key(page: u32) -> PageKey {
        Cache::new(0).page_key(&"blob".into(), 0, page)
    }

    fn kept(cache: &DiskCache) -> Vec<u32> {
        (0..100).filter(|page| cache.part(&key(*page), 0..1).is_some()).collect()
    }

    fn file_slots(cache: &DiskCache) -> u64 {
        cache.file.metadata().unwrap().len().div_ceil(PAGE_BYTES)
    }

    #[test]
    fn threads_that_reuse_and_cut_off_slots_read_the_right_bytes_or_none() {
        let (cache, mut random) = (with_slots(4), Rng::with_seed(1));
        let pages = [1, 100, 16_384, 16_385, 50_000, 262_143, 262_144].map(|bytes| {
            let mut page = vec![0; bytes];
            random.fill(&mut page);
            page
        });
        let work = |mut random: Rng| {
            let hits = (0..300).filter(|_| {
                let number = random.usize(..pages.len());
                let (key, page) = (key(number as u32), &pages[number]);
                let start = random.usize(..page.len());
                let part = start..random.usize(start..=page.len());
                let found = cache.part(&key, part.clone());
                match (&found, random.u8(..20)) {
                    (Some(found), _) => assert!(*found == page[part]),
                    (None, 0) => cache.forget(|it| it.page % 2 == 0),
                    (None, 1) => assert!(!cache.keep_with(0, &key, page)),
                    (None, _) => assert!(cache.keep_with(PLENTY, &key, page)),
                }
                found.is_some()
            });
            assert!(hits.count() > 30);
        };
        std::thread::scope(|scope| {
            for seed in 0..3 {
                scope.spawn(move || work(Rng::with_seed(seed)));
            }
        });
        assert!(file_slots(&cache) <= 4);
    }

    #[test]
    fn a_damaged_chunk_is_a_miss_until_the_page_is_kept_again() {
        let (cache, page) = (with_slots(4), vec![7; 40_000]);
        cache.keep_with(PLENTY, &key(0), &page);
        cache.file.write_all_at(&[8], 20_000).unwrap();
        assert!(cache.part(&key(0), 0..10).is_some());
        assert_eq!(cache.part(&key(0), 16_380..16_390), None);
        cache.keep_with(PLENTY, &key(0), &page);
        assert_eq!(cache.part(&key(0), 0..40_000).as_deref(), Some(&page[..]));
        assert_eq!(file_slots(&cache), 1);
    }

    #[test]
    fn a_freed_slot_is_used_first_and_then_that_of_the_page_longest_unread() {
        let cache = with_slots(3);
        assert!((0..3).all(|page| cache.keep_with(PLENTY, &key(page), b"x")));
        cache.forget(|key| key.page == 2);
        cache.part(&key(0), 0..1);
        assert!((3..5).all(|page| cache.keep_with(PLENTY, &key(page), b"x")));
        assert_eq!((kept(&cache), file_slots(&cache)), (vec![0, 3, 4], 3));
    }

    #[test]
    fn it_gives_way_on_a_disk_that_fills_and_grows_again_after() {
        let cache = with_slots(16);
        let keep = |free_bytes, page| cache.keep_with(free_bytes, &key(page), b"x");
        assert!((0..8).all(|page| keep(PLENTY, page)));
        assert!(!keep(MIN_FREE_BYTES - 1, 8));
        assert_eq!((kept(&cache), file_slots(&cache)), (vec![0, 1, 2, 3], 4));
        assert!(keep(MIN_FREE_BYTES, 9));
        assert_eq!((kept(&cache), file_slots(&cache)), (vec![1, 2, 3, 9], 4));
        assert!((0..3).all(|_| !keep(0, 10)) && !keep(MIN_FREE_BYTES, 10));
        assert_eq!(file_slots(&cache), 0);
        assert!((20..40).all(|page| keep(PLENTY, page)));
        assert_eq!((kept(&cache), file_slots(&cache)), (Vec::from_iter(24..40), 16));
    }
}
