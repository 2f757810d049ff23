//! Deletes the blobs that nothing can refer to any more.
//!
//! A blob is kept while this process holds a lease on it: the current checkpoint, a swap in doubt, an
//! upload and a running query all do. It then waits out a grace period, for readers in other
//! processes. Blobs of a later epoch are a successor's, and are never touched.

use std::collections::HashSet;

use crate::{Checkpoints, Error, blob};

const NAMES_PER_CALL: usize = 1_000;

impl Checkpoints {
    /// Lists the whole store for pages that a crash left behind, or that landed after their blob was
    /// given up. [`clean_up`](Self::clean_up) then deletes them.
    pub fn find_orphans(&self) -> Result<(), Error> {
        let (own_epoch, mut after) = (self.current().epoch(), String::new());
        loop {
            let names = self.pages.store.list(&after, NAMES_PER_CALL)?;
            let mut registry = self.registry.lock();
            for (epoch, blob, page) in names.iter().filter_map(|name| blob::parse_page_name(name)) {
                if epoch <= own_epoch {
                    let entry = registry.blobs.entry(blob.into()).or_default();
                    entry.pages = entry.pages.max(page.saturating_add(1));
                }
            }
            match names.into_iter().nth(NAMES_PER_CALL - 1) {
                Some(last) => after = last,
                None => return Ok(()),
            }
        }
    }

    /// Deletes the blobs that have been unused for `grace_micros`.
    pub fn clean_up(&self, now_micros: i64, grace_micros: i64) -> Result<(), Error> {
        let (mut newly_unused, mut expired) = (HashSet::new(), Vec::new());
        for (name, entry) in &mut self.registry.lock().blobs {
            if entry.lease.strong_count() > 0 {
                continue;
            }
            let since = *entry.unused_since_micros.get_or_insert_with(|| {
                newly_unused.insert(name.clone());
                now_micros
            });
            if now_micros - since >= grace_micros {
                expired.push((name.clone(), entry.pages));
            }
        }
        if !newly_unused.is_empty() {
            self.pages.cache.forget(|blob| newly_unused.contains(blob));
        }
        if expired.is_empty() {
            return Ok(());
        }
        self.swaps.lock().fenced.clone().map_or(Ok(()), Err)?;
        let pages = expired
            .iter()
            .flat_map(|(blob, pages)| (0..*pages).map(|page| blob::page_name(blob, page)));
        for names in Vec::from_iter(pages).chunks(NAMES_PER_CALL) {
            self.pages.store.delete(names)?;
        }
        let mut registry = self.registry.lock();
        for (name, _) in &expired {
            registry.blobs.remove(name);
        }
        Ok(())
    }
}
