//! Keeps a remote store's pages on the node's own disk, from where any part of one can be read alone.
//!
//! A scan or a merge takes a little from each segment in turn. Once memory cannot hold a page of each, it
//! would fetch a whole page for every few blocks, which slows compaction, which leaves yet more segments.
//!
//! The pages lie in slots of one file that has no name, so nothing outlives the process. Every read is
//! checked against sums that stay in memory. So the file is never synced, and is used outside the lock: a
//! slot that was reused, cut off or damaged is a miss like any other.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use bytes::Bytes;
use lru::LruCache;
use parking_lot::Mutex;

use crate::blob::PAGE_BYTES;
use crate::cache::PageKey;

/// Each has a checksum, so this is the least that is read.
const CHUNK_BYTES: usize = 4 << 10;
/// It leaves this much of the disk free, for the log and queries' files to grow into between two looks.
const MIN_FREE_BYTES: u64 = 256 << 20;
const LOOK_EVERY: Duration = Duration::from_millis(200);

pub struct DiskCache {
    file: File,
    max_slots: u64,
    slots: Mutex<Slots>,
}

struct Slots {
    pages: LruCache<PageKey, Slot>,
    /// Those of forgotten pages, until they have been erased.
    stale: Vec<u64>,
    free: Vec<u64>,
    /// All that the file has.
    count: u64,
    /// How many the disk has room for.
    limit: u64,
}

#[derive(Clone, Copy)]
struct Slot {
    number: u64,
    bytes: usize,
    checksums: [u32; PAGE_BYTES as usize / CHUNK_BYTES],
}

impl DiskCache {
    /// When full it also takes memory: about 1/600 of `limit_bytes`. Its thread ends once it is dropped.
    pub fn start(folder: &Path, limit_bytes: u64) -> io::Result<Arc<Self>> {
        let cache = Arc::new(Self::new(tempfile::tempfile_in(folder)?, limit_bytes / PAGE_BYTES));
        cache.tend();
        let weak = Arc::downgrade(&cache);
        // A full disk stops ingest and so checkpoints, which is why no write can be relied on to notice it.
        thread::Builder::new().name("disk-cache".into()).spawn(move || {
            while weak.upgrade().map(|cache| cache.tend()).is_some() {
                thread::sleep(LOOK_EVERY);
            }
        })?;
        Ok(cache)
    }

    fn new(file: File, max_slots: u64) -> Self {
        let (stale, free, count, limit) = Default::default();
        let slots = Slots { pages: LruCache::unbounded(), stale, free, count, limit };
        Self { file, max_slots, slots: Mutex::new(slots) }
    }

    /// What it takes of the disk.
    pub(crate) fn bytes(&self) -> u64 {
        self.file.metadata().map_or(0, |it| it.blocks() * 512)
    }

    pub(crate) fn limit_bytes(&self) -> u64 {
        self.slots.lock().limit * PAGE_BYTES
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
        let is_whole = chunks.all(|(chunk, checksum)| crc32fast::hash(chunk) == *checksum);
        is_whole.then(|| Bytes::from(bytes).slice(part.start - start..part.end - start))
    }

    /// Says whether it did. When full, it drops the page that has gone unread for longest.
    pub(crate) fn keep(&self, key: &PageKey, page: &[u8]) -> bool {
        let mut checksums = [0; _];
        for (checksum, chunk) in checksums.iter_mut().zip(page.chunks(CHUNK_BYTES)) {
            *checksum = crc32fast::hash(chunk);
        }
        let mut slots = self.slots.lock();
        let Some((number, old_bytes)) = slots.take(key) else { return false };
        slots.pages.put(key.clone(), Slot { number, bytes: page.len(), checksums });
        drop(slots);
        if old_bytes > page.len() {
            self.erase(number);
        }
        self.file.write_all_at(page, number * PAGE_BYTES).is_ok()
    }

    pub(crate) fn forget(&self, is_gone: impl Fn(&PageKey) -> bool) {
        let mut slots = self.slots.lock();
        let numbers = slots.remove(|key, _| is_gone(key));
        slots.stale.extend(numbers);
    }

    fn tend(&self) {
        let stale = std::mem::take(&mut self.slots.lock().stale);
        stale.iter().for_each(|number| self.erase(*number));
        self.slots.lock().free.extend(stale);
        let disk = rustix::fs::fstatvfs(&self.file);
        self.fit(disk.map_or(0, |it| it.f_bavail.saturating_mul(it.f_frsize)));
    }

    /// Cuts off the end of the file if the disk has too little free.
    fn fit(&self, free_bytes: u64) {
        let mut slots = self.slots.lock();
        let room = (slots.count * PAGE_BYTES).saturating_add(free_bytes);
        let limit = (room.saturating_sub(MIN_FREE_BYTES) / PAGE_BYTES).min(self.max_slots);
        slots.limit = limit;
        if slots.count > limit {
            slots.count = limit;
            slots.stale.retain(|number| *number < limit);
            slots.free.retain(|number| *number < limit);
            slots.remove(|_, number| number >= limit);
            drop(slots);
            // Nothing better can be done, and the disk's other users report a disk that fails.
            let _ = self.file.set_len(limit * PAGE_BYTES);
        }
    }

    /// A page may hold rows that have since been deleted. This also gives its space back.
    #[cfg(target_os = "linux")]
    fn erase(&self, slot: u64) {
        use rustix::fs::{FallocateFlags, fallocate};
        let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        // Where a file system has no holes, the bytes stay until the slot is used again.
        let _ = fallocate(&self.file, hole, slot * PAGE_BYTES, PAGE_BYTES);
    }

    #[cfg(not(target_os = "linux"))]
    fn erase(&self, _: u64) {}
}

impl Slots {
    /// A slot for this page, and the bytes that are in it: its own, a free one, a new one, or another page's.
    fn take(&mut self, key: &PageKey) -> Option<(u64, usize)> {
        if let Some(own) = self.pages.pop(key) {
            Some((own.number, own.bytes))
        } else if let Some(number) = self.free.pop() {
            Some((number, 0))
        } else if self.count < self.limit {
            self.count += 1;
            Some((self.count - 1, 0))
        } else {
            self.pages.pop_lru().map(|(_, other)| (other.number, other.bytes))
        }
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
    use std::time::Instant;

    use fastrand::Rng;

    use super::*;
    use crate::Cache;

    const PLENTY: u64 = u64::MAX;

    fn with_slots(count: u64) -> DiskCache {
        let cache = DiskCache::new(tempfile::tempfile().unwrap(), count);
        cache.fit(PLENTY);
        cache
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
        let pages = [1, 100, 4_096, 4_097, 50_000, 262_143, 262_144].map(|bytes| {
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
                    (None, 1) => cache.fit(MIN_FREE_BYTES - PAGE_BYTES),
                    (None, 2..8) => cache.tend(),
                    (None, _) => drop(cache.keep(&key, page)),
                }
                found.is_some()
            });
            hits.count()
        };
        let hits = thread::scope(|scope| {
            let threads = [0, 1, 2].map(|seed| scope.spawn(move || work(Rng::with_seed(seed))));
            threads.into_iter().map(|it| it.join().unwrap()).sum::<usize>()
        });
        assert!(hits > 50 && file_slots(&cache) <= 4, "{hits}");
    }

    #[test]
    fn a_damaged_chunk_is_a_miss_until_the_page_is_kept_again() {
        let (cache, page) = (with_slots(4), vec![7; 40_000]);
        cache.keep(&key(0), &page);
        cache.file.write_all_at(&[8], 5_000).unwrap();
        assert!(cache.part(&key(0), 0..10).is_some());
        assert_eq!(cache.part(&key(0), 4_090..4_100), None);
        cache.keep(&key(0), &page);
        assert_eq!(cache.part(&key(0), 0..40_000).as_deref(), Some(&page[..]));
        assert_eq!(file_slots(&cache), 1);
    }

    #[test]
    fn a_free_slot_is_used_first_and_then_that_of_the_page_longest_unread() {
        let cache = with_slots(3);
        assert!((0..3).all(|page| cache.keep(&key(page), b"x")));
        cache.forget(|key| key.page == 2);
        cache.tend();
        cache.part(&key(0), 0..1);
        assert!((3..5).all(|page| cache.keep(&key(page), b"x")));
        assert_eq!((kept(&cache), file_slots(&cache)), (vec![0, 3, 4], 3));
    }

    #[test]
    fn it_gives_way_on_a_disk_that_fills_and_grows_again_after() {
        let cache = with_slots(16);
        assert!((0..8).all(|page| cache.keep(&key(page), b"x")));
        cache.fit(MIN_FREE_BYTES - 4 * PAGE_BYTES);
        assert_eq!((kept(&cache), file_slots(&cache)), (vec![0, 1, 2, 3], 4));
        assert!(cache.keep(&key(9), b"x"));
        assert_eq!((kept(&cache), file_slots(&cache)), (vec![1, 2, 3, 9], 4));
        cache.fit(0);
        assert!(!cache.keep(&key(10), b"x"));
        assert_eq!(file_slots(&cache), 0);
        cache.fit(PLENTY);
        assert!((20..40).all(|page| cache.keep(&key(page), b"x")));
        assert_eq!((kept(&cache), file_slots(&cache)), (Vec::from_iter(24..40), 16));
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn no_byte_stays_of_a_page_that_is_pushed_out_or_forgotten() {
        let cache = DiskCache::start(&std::env::temp_dir(), PAGE_BYTES).unwrap();
        let count = |byte| {
            let mut bytes = vec![0; 40_000];
            cache.file.read_exact_at(&mut bytes, 0).unwrap();
            bytes.iter().filter(|it| **it == byte).count()
        };
        assert!(cache.keep(&key(0), &[7; 40_000]) && cache.keep(&key(1), &[8; 10]));
        assert_eq!([7, 8].map(count), [0, 10]);
        cache.forget(|_| true);
        let began = Instant::now();
        while count(8) > 0 {
            assert!(began.elapsed() < Duration::from_secs(60), "its thread does not tend it");
            thread::sleep(LOOK_EVERY / 4);
        }
    }
}
