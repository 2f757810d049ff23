//! Keeps segments in memory: the most recent by event time, and what was last asked for.
//!
//! The two have separate budgets, so that a scan of last year cannot push out today.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use cougar_aggregator::segment::Index;
use lru::LruCache;

/// What an entry costs beyond its bytes.
const ENTRY_BYTES: usize = 128;

/// Orders pages by their segment's event time, so that the oldest is evicted first.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PageKey {
    /// The end of the segment's span.
    pub newest: i64,
    pub blob: Arc<str>,
    pub page: u32,
}

#[derive(Clone)]
enum Used {
    Page(Bytes),
    Index(Arc<Index>),
}

pub(crate) struct Cache {
    recent: BTreeMap<PageKey, Bytes>,
    recent_room: Room,
    /// By blob and page. An index has no page.
    used: LruCache<(Arc<str>, Option<u32>), Used>,
    used_room: Room,
}

#[derive(Default)]
struct Room {
    taken: usize,
    limit: usize,
}

impl Used {
    fn cost(&self) -> usize {
        match self {
            Self::Page(bytes) => ENTRY_BYTES + bytes.len(),
            Self::Index(index) => ENTRY_BYTES + index.heap_bytes(),
        }
    }
}

impl Cache {
    pub fn new(limit_bytes: usize) -> Self {
        let (recent, recent_room, used_room) = Default::default();
        let mut cache = Self { recent, recent_room, used: LruCache::unbounded(), used_room };
        cache.set_limit(limit_bytes);
        cache
    }

    pub fn set_limit(&mut self, bytes: usize) {
        (self.recent_room.limit, self.used_room.limit) = (bytes / 4 * 3, bytes / 4);
        self.evict();
    }

    pub fn bytes(&self) -> usize {
        self.recent_room.taken + self.used_room.taken
    }

    pub fn page(&mut self, key: &PageKey) -> Option<Bytes> {
        self.recent.get(key).cloned().or_else(|| {
            match self.used.get(&(key.blob.clone(), Some(key.page))) {
                Some(Used::Page(bytes)) => Some(bytes.clone()),
                _ => None,
            }
        })
    }

    pub fn index(&mut self, blob: &Arc<str>) -> Option<Arc<Index>> {
        match self.used.get(&(blob.clone(), None)) {
            Some(Used::Index(index)) => Some(index.clone()),
            _ => None,
        }
    }

    /// Keeps a page unless the budget is full of more recent ones. Says whether it did.
    pub fn offer(&mut self, key: PageKey, bytes: Bytes) -> bool {
        self.recent_room.taken += ENTRY_BYTES + bytes.len();
        if let Some(same) = self.recent.insert(key.clone(), bytes) {
            self.recent_room.taken -= ENTRY_BYTES + same.len();
        }
        self.evict();
        self.recent.contains_key(&key)
    }

    /// Keeps a page that a reader had to fetch.
    pub fn keep_page(&mut self, key: PageKey, bytes: Bytes) {
        if !self.offer(key.clone(), bytes.clone()) {
            self.keep(key.blob, Some(key.page), Used::Page(bytes));
        }
    }

    pub fn keep_index(&mut self, blob: Arc<str>, index: Arc<Index>) {
        self.keep(blob, None, Used::Index(index));
    }

    fn keep(&mut self, blob: Arc<str>, page: Option<u32>, entry: Used) {
        self.used_room.taken += entry.cost();
        self.used_room.taken -= self.used.put((blob, page), entry).map_or(0, |same| same.cost());
        self.evict();
    }

    fn evict(&mut self) {
        while self.recent_room.taken > self.recent_room.limit
            && let Some((_, oldest)) = self.recent.pop_first()
        {
            self.recent_room.taken -= ENTRY_BYTES + oldest.len();
        }
        // The newest entry stays whatever its size, since its reader is about to use it again.
        while self.used_room.taken > self.used_room.limit && self.used.len() > 1 {
            self.used_room.taken -= self.used.pop_lru().map_or(0, |(_, entry)| entry.cost());
        }
    }

    pub fn forget(&mut self, gone: impl Fn(&str) -> bool) {
        let pages = self.recent.extract_if(.., |key, _| gone(&key.blob));
        self.recent_room.taken -= pages.map(|(_, bytes)| ENTRY_BYTES + bytes.len()).sum::<usize>();
        let keys: Vec<_> =
            self.used.iter().map(|(key, _)| key).filter(|key| gone(&key.0)).cloned().collect();
        self.used_room.taken -= keys
            .iter()
            .filter_map(|key| self.used.pop(key))
            .map(|entry| entry.cost())
            .sum::<usize>();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scan_of_old_pages_leaves_the_recent_ones() {
        let key = |newest: i64| PageKey { newest, blob: newest.to_string().into(), page: 0 };
        let page = Bytes::from(vec![0; 1_000 - ENTRY_BYTES]);
        let mut cache = Cache::new(8_000);
        assert!((100..110).all(|newest| cache.offer(key(newest), page.clone())));
        (0..50).for_each(|newest| cache.keep_page(key(newest), page.clone()));
        let kept: Vec<i64> =
            (0..110).filter(|newest| cache.page(&key(*newest)).is_some()).collect();
        assert_eq!(kept, [48, 49, 104, 105, 106, 107, 108, 109]);
        cache.forget(|_| true);
        assert_eq!(cache.bytes(), 0);
    }
}
