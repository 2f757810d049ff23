//! Writes new blobs, in few calls to the store. Nothing refers to them until a commit does.

use std::sync::Arc;

use bytes::Bytes;
use cougar_aggregator::segment::{MemorySegment, Summary, Version};
use parking_lot::Mutex;
use serde::Serialize;

use crate::blob::{self, Blob, PAGE_BYTES};
use crate::pages::Pages;
use crate::registry::BlobRegistry;
use crate::segment::Layer;
use crate::{Error, StoredSegment};

pub struct Upload<'a> {
    pages: &'a Pages,
    registry: &'a Mutex<BlobRegistry>,
    unsent: Vec<(String, Bytes)>,
    /// Pages have been lost, so no later call may succeed.
    failure: Option<Error>,
    pub(crate) bytes: u64,
    /// Of the segments that it stores.
    pub(crate) version: Version,
}

/// Takes a blob's bytes a piece at a time.
pub(crate) type Write<'a> = &'a mut dyn FnMut(&[u8]) -> Result<(), Error>;

impl<'a> Upload<'a> {
    pub(crate) fn new(
        pages: &'a Pages,
        registry: &'a Mutex<BlobRegistry>,
        version: Version,
    ) -> Self {
        Self { pages, registry, unsent: Vec::new(), failure: None, bytes: 0, version }
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> Result<Blob, Error> {
        Ok(self.blob(None, |write| write(bytes))?.0)
    }

    /// Stores `value` as JSON, compressed with LZ4.
    pub fn json(&mut self, value: &impl Serialize) -> Result<Blob, Error> {
        let json = serde_json::to_vec(value).map_err(|cause| Error::Refused(cause.to_string()))?;
        self.bytes(&lz4_flex::compress_prepend_size(&json))
    }

    pub fn segment(&mut self, segment: &MemorySegment) -> Result<StoredSegment, Error> {
        let version = self.version;
        let layer = self.layer(segment.summary().span.end, |write| segment.write(version, write));
        layer.map(StoredSegment::new)
    }

    /// Sends what is still held back, and returns the bytes of the whole upload.
    pub fn finish(mut self) -> Result<u64, Error> {
        self.send()?;
        Ok(self.bytes)
    }

    /// A segment's pages also go into the cache, ranked by `newest`.
    pub(crate) fn layer(
        &mut self,
        newest: i64,
        produce: impl FnOnce(Write<'_>) -> Result<Summary, Error>,
    ) -> Result<Arc<Layer>, Error> {
        self.blob(Some(newest), produce).map(|(blob, summary)| Arc::new(Layer { blob, summary }))
    }

    fn blob<T>(
        &mut self,
        newest: Option<i64>,
        produce: impl FnOnce(Write<'_>) -> Result<T, Error>,
    ) -> Result<(Blob, T), Error> {
        let (mut blob, mut page) = (self.registry.lock().new_blob(), Vec::new());
        let produced = produce(&mut |mut piece| {
            while !piece.is_empty() {
                let (fits, rest) =
                    piece.split_at(piece.len().min(PAGE_BYTES as usize - page.len()));
                page.extend_from_slice(fits);
                piece = rest;
                if page.len() == PAGE_BYTES as usize {
                    self.add_page(&mut blob, newest, &page)?;
                    page.clear();
                }
            }
            Ok(())
        })?;
        if !page.is_empty() {
            self.add_page(&mut blob, newest, &page)?;
        }
        Ok((blob, produced))
    }

    fn add_page(
        &mut self,
        blob: &mut Blob,
        newest: Option<i64>,
        payload: &[u8],
    ) -> Result<(), Error> {
        let page = blob.pages();
        blob.bytes += payload.len() as u64;
        self.registry.lock().enter(blob);
        let name = blob::page_name(&blob.name, page);
        let sealed = blob::seal(&name, payload);
        if let Some(newest) = newest {
            let key = self.pages.cache.page_key(&blob.name, newest, page);
            self.pages.cache.offer(key, sealed.slice(1..=payload.len()));
        }
        self.bytes += sealed.len() as u64;
        self.unsent.push((name, sealed));
        if self.unsent.len() >= self.pages.store.pages_per_call() { self.send() } else { Ok(()) }
    }

    pub(crate) fn send(&mut self) -> Result<(), Error> {
        let pages = std::mem::take(&mut self.unsent);
        if self.failure.is_none() && !pages.is_empty() {
            self.failure = self.pages.put(&pages).err();
        }
        self.failure.clone().map_or(Ok(()), Err)
    }
}
