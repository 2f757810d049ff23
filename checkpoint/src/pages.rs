//! Reads blobs from a store, through the cache.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use serde::de::DeserializeOwned;

use crate::Error;
use crate::blob::{self, Blob, PAGE_BYTES};
use crate::cache::Cache;
use crate::extract::Extract;
use crate::store::Store;

pub(crate) struct Pages {
    pub store: Arc<dyn Store>,
    pub cache: Cache,
    pages_read: AtomicU64,
    bytes_written: AtomicU64,
}

/// What has gone to and from the store since the node started.
#[derive(Debug, Clone, Copy)]
pub struct Traffic {
    pub pages_read: u64,
    pub bytes_written: u64,
    pub cache_bytes: u64,
    pub disk_cache_bytes: u64,
}

impl Pages {
    pub fn new(store: Arc<dyn Store>, cache: Cache) -> Arc<Self> {
        Arc::new(Self { store, cache, pages_read: 0.into(), bytes_written: 0.into() })
    }

    pub fn traffic(&self) -> Traffic {
        Traffic {
            pages_read: self.pages_read.load(Relaxed),
            bytes_written: self.bytes_written.load(Relaxed),
            cache_bytes: self.cache.bytes() as u64,
            disk_cache_bytes: self.cache.disk_bytes(),
        }
    }

    pub fn put(&self, pages: &[(String, Bytes)]) -> Result<(), Error> {
        self.store.put(pages)?;
        self.bytes_written
            .fetch_add(pages.iter().map(|(_, page)| page.len() as u64).sum(), Relaxed);
        Ok(())
    }

    /// Each page of a blob in turn, checked, straight from the store.
    pub fn fetch<'a>(
        &'a self,
        blob: &'a Blob,
        pages: Range<u32>,
    ) -> impl Iterator<Item = Result<(u32, Bytes), Error>> + 'a {
        let per_call = self.store.pages_per_call();
        pages.clone().step_by(per_call).flat_map(move |first| {
            let call = first..pages.end.min(first.saturating_add(per_call as u32));
            let names: Vec<String> =
                call.clone().map(|page| blob::page_name(&blob.name, page)).collect();
            self.pages_read.fetch_add(names.len() as u64, Relaxed);
            match self.store.get(&names) {
                Ok(found) => Vec::from_iter(
                    call.zip(found).map(|(page, stored)| Ok((page, blob.open_page(page, stored)?))),
                ),
                Err(error) => vec![Err(error.into())],
            }
        })
    }

    pub fn read_all(&self, blob: &Blob) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        for page in self.fetch(blob, 0..blob.pages()) {
            bytes.extend_from_slice(&page?.1);
        }
        Ok(bytes)
    }

    /// Reads what [`Upload::json`](crate::Upload::json) wrote.
    pub fn read_json<T: DeserializeOwned>(&self, blob: &Blob) -> Result<T, Error> {
        let damaged = |cause: String| blob::damaged(&format!("blob {}", blob.name), &cause);
        let json = lz4_flex::decompress_size_prepended(&self.read_all(blob)?);
        serde_json::from_slice(&json.map_err(|cause| damaged(cause.to_string()))?)
            .map_err(|cause| damaged(cause.to_string()))
    }

    /// Part of a segment whose span ends at `newest`. Given the bytes of the segment that a fetched page
    /// holds, `to_extract` names those that are worth keeping apart from it.
    pub fn read(
        &self,
        blob: &Blob,
        newest: i64,
        range: Range<u64>,
        to_extract: impl Fn(Range<u64>) -> Vec<Range<u64>>,
    ) -> Result<Vec<u8>, Error> {
        if range.start > range.end || range.end > blob.bytes {
            return Err(blob::damaged(
                &format!("blob {}", blob.name),
                "it is shorter than its index says",
            ));
        }
        let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
        for page in range.start / PAGE_BYTES..range.end.div_ceil(PAGE_BYTES) {
            let key = self.cache.page_key(&blob.name, newest, page as u32);
            let (start, end) = (page * PAGE_BYTES, blob.bytes.min((page + 1) * PAGE_BYTES));
            let offset = |at: u64| (at.clamp(start, end) - start) as usize;
            let within = |range: &Range<u64>| offset(range.start)..offset(range.end);
            if let Some(part) = self.cache.part(&key, within(&range)) {
                bytes.extend_from_slice(&part);
                continue;
            }
            let whole = self.fetch_one(blob, key.page)?;
            bytes.extend_from_slice(&whole[within(&range)]);
            let extract = Extract::new(&whole, to_extract(start..end).iter().map(within));
            self.cache.keep(key, whole, extract);
        }
        Ok(bytes)
    }

    fn fetch_one(&self, blob: &Blob, page: u32) -> Result<Bytes, Error> {
        let fetched = self.fetch(blob, page..page + 1).next();
        Ok(fetched.unwrap_or(Err(Error::Unavailable("the store sent no page".into())))?.1)
    }

    /// Fills the cache from a segment, as far as there is room. Says whether it all fitted.
    pub fn preload(&self, blob: &Blob, newest: i64) -> Result<bool, Error> {
        let key = |page| self.cache.page_key(&blob.name, newest, page);
        let missing = (0..blob.pages()).find(|page| self.cache.lock().page(&key(*page)).is_none());
        let Some(first) = missing else { return Ok(true) };
        for page in self.fetch(blob, first..blob.pages()) {
            let (page, bytes) = page?;
            // A segment that is pushing out its own first page has outgrown the room.
            if !self.cache.offer(key(page), bytes) || self.cache.lock().page(&key(first)).is_none()
            {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
