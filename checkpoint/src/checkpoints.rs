//! A node's ownership of its store: taking it over, committing, and noticing that it has been fenced.

use std::cmp::Reverse;
use std::sync::Arc;

use bytes::Bytes;
use cougar_aggregator::segment::{Source, Version};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use crate::manifest::Manifest;
use crate::pages::Pages;
use crate::registry::BlobRegistry;
use crate::store::Store;
use crate::{
    Blob, Cache, Checkpoint, Contents, Error, LogPosition, SetAside, StoredSegment, Traffic,
    Upload, blob,
};

/// A former owner that is still checkpointing can win a few races for the manifest.
const TAKEOVER_TRIES: usize = 20;
/// An HBase that has just started, or is making the table, can outlast one call's time-out.
const STORE_TRIES: usize = 3;

pub struct Checkpoints {
    pub(crate) pages: Arc<Pages>,
    pub(crate) registry: Mutex<BlobRegistry>,
    /// Held across calls to the store, so readers use `current` and never wait.
    pub(crate) swaps: Mutex<Swaps>,
    current: Mutex<Arc<Checkpoint>>,
    segment_version: SegmentVersion,
}

/// Says which version of segments may be stored at present.
pub type SegmentVersion = Arc<dyn Fn() -> Version + Send + Sync>;

pub(crate) struct Swaps {
    /// The manifest in the store, as far as is known.
    sealed: Bytes,
    /// A swap that may have landed, or may yet. It is repeated until it has, and none other is tried.
    undecided: Option<Arc<Checkpoint>>,
    pub fenced: Option<Error>,
}

/// A node that is starting.
pub struct Owner<'a> {
    /// Random for each start. It tells apart two nodes that race for one epoch.
    pub nonce: u32,
    pub cache: Cache,
    pub segment_version: SegmentVersion,
    /// Given where the store's checkpoint lies, if it has one, says where that is in the node's own
    /// log, or why the two do not fit.
    pub fit: &'a dyn Fn(Option<&LogPosition>) -> Result<LogPosition, String>,
}

impl Checkpoints {
    /// Swaps in the next epoch, which fences the former owner. Changes nothing if the log does not fit.
    pub fn take_over(store: Arc<dyn Store>, owner: &Owner<'_>) -> Result<Self, Error> {
        let pages = Pages::new(store, owner.cache.clone());
        let mut claimed = claim(pages.store.as_ref(), owner);
        for _ in 1..STORE_TRIES {
            let Err(error @ Error::Unavailable(_)) = &claimed else { break };
            tracing::warn!(%error, "cannot take the store over, and will try again");
            claimed = claim(pages.store.as_ref(), owner);
        }
        let manifest = claimed?;
        let swaps = Swaps { sealed: manifest.seal(), undecided: None, fenced: None };
        let current = Checkpoint::load(manifest, &pages)?;
        let mut registry = BlobRegistry::new(current.manifest.epoch, current.manifest.owner);
        current.blobs().for_each(|blob| registry.enter(blob));
        pages.cache.set_aside(SetAside::default());
        Ok(Self {
            pages,
            registry: Mutex::new(registry),
            swaps: Mutex::new(swaps),
            current: Mutex::new(Arc::new(current)),
            segment_version: owner.segment_version.clone(),
        })
    }

    /// The latest checkpoint that is known to be in the store. Its blobs stay while it is held.
    pub fn current(&self) -> Arc<Checkpoint> {
        self.current.lock().clone()
    }

    pub fn upload(&self) -> Upload<'_> {
        Upload::new(&self.pages, &self.registry, (self.segment_version)())
    }

    /// Makes a new checkpoint from the current one, as `edit` changes its contents and position.
    /// Returns the bytes written. After an error it may or may not exist: see [`settle`](Self::settle).
    pub fn commit(
        &self,
        mut upload: Upload<'_>,
        edit: impl FnOnce(&mut Contents, &mut u64),
    ) -> Result<u64, Error> {
        let mut swaps = self.swaps.lock();
        if swaps.undecided.is_some() || swaps.fenced.is_some() {
            self.decide(&mut swaps)?;
        }
        let mut next = Checkpoint::clone(&self.current());
        edit(&mut next.contents, &mut next.manifest.log.position);
        next.manifest.sequence += 1;
        next.manifest.contents = Some(upload.json(&next.contents)?);
        let bytes = upload.finish()?;
        swaps.undecided = Some(Arc::new(next));
        self.decide(&mut swaps).map(|()| bytes)
    }

    /// Makes sure that this node still owns the store, and that no commit is left in doubt.
    pub fn settle(&self) -> Result<(), Error> {
        self.decide(&mut self.swaps.lock())
    }

    /// Whether a failed commit may still take effect.
    pub fn in_doubt(&self) -> bool {
        self.swaps.lock().undecided.is_some()
    }

    fn decide(&self, swaps: &mut Swaps) -> Result<(), Error> {
        swaps.fenced.clone().map_or(Ok(()), Err)?;
        let wanted =
            swaps.undecided.as_ref().map_or(swaps.sealed.clone(), |next| next.manifest.seal());
        let store = self.pages.store.as_ref();
        let found = match swaps.undecided {
            Some(_) => swap(store, Some(&swaps.sealed), &wanted)?,
            None => store.manifest()?,
        };
        if found.as_ref() != Some(&wanted) {
            return Err(swaps.fenced.insert(fenced_by(found.as_ref())).clone());
        }
        if let Some(next) = swaps.undecided.take() {
            swaps.sealed = wanted;
            *self.current.lock() = next;
        }
        Ok(())
    }

    pub fn read_bytes(&self, blob: &Blob) -> Result<Vec<u8>, Error> {
        self.pages.read_all(blob)
    }

    pub fn read_json<T: DeserializeOwned>(&self, blob: &Blob) -> Result<T, Error> {
        self.pages.read_json(blob)
    }

    pub fn source(&self, segment: &StoredSegment) -> Source {
        segment.source(&self.pages)
    }

    /// Loads the most recent segments into the cache, until it is full or it is cancelled.
    pub fn preload(&self, is_cancelled: impl Fn() -> bool) -> Result<(), Error> {
        let current = self.current();
        let mut segments: Vec<&StoredSegment> = current.segments().collect();
        segments.sort_by_key(|segment| Reverse(segment.newest()));
        for segment in segments {
            for layer in segment.layers() {
                if is_cancelled() || !self.pages.preload(&layer.blob, segment.newest())? {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    pub fn limit_cache(&self, aside: SetAside) {
        self.pages.cache.set_aside(aside);
    }

    pub fn traffic(&self) -> Traffic {
        self.pages.traffic()
    }
}

impl Drop for Checkpoints {
    fn drop(&mut self) {
        self.pages.cache.leave();
    }
}

/// `None` only for a store that is wholly empty.
pub(crate) fn find_manifest(store: &dyn Store) -> Result<Option<Bytes>, Error> {
    let found = store.manifest()?;
    if found.is_some() || store.list("", 1)?.is_empty() {
        return Ok(found);
    }
    // The first owner may have started and made a checkpoint since the manifest was read.
    let cause = "it is missing, although the store has pages (as after an unfinished copy)";
    store.manifest()?.map(Some).ok_or_else(|| blob::damaged("the manifest", cause))
}

fn claim(store: &dyn Store, owner: &Owner<'_>) -> Result<Manifest, Error> {
    let mut found = find_manifest(store)?;
    for _ in 0..TAKEOVER_TRIES {
        let former = found.as_ref().map(Manifest::unseal).transpose()?;
        let manifest = Manifest {
            epoch: former.as_ref().map_or(1, |former| former.epoch + 1),
            owner: owner.nonce,
            sequence: 0,
            log: (owner.fit)(former.as_ref().map(|former| &former.log)).map_err(Error::Refused)?,
            contents: former.and_then(|former| former.contents),
        };
        let sealed = manifest.seal();
        found = swap(store, found.as_ref(), &sealed)?;
        if found == Some(sealed) {
            return Ok(manifest);
        }
    }
    Err(Error::Unavailable(
        "another node keeps changing the store's manifest; stop it first".into(),
    ))
}

/// Tries a swap, and returns the manifest that has replaced `expected`: `new`, or someone else's.
/// An error leaves the swap in doubt, since it may land later.
pub(crate) fn swap(
    store: &dyn Store,
    expected: Option<&Bytes>,
    new: &Bytes,
) -> Result<Option<Bytes>, Error> {
    let swapped = store.swap(expected.map(|bytes| &bytes[..]), new);
    if matches!(swapped, Ok(true)) {
        return Ok(Some(new.clone()));
    }
    let found = store.manifest()?;
    if found.as_ref() != expected {
        return Ok(found);
    }
    swapped?;
    Err(Error::Unavailable("the store did not take the new manifest".into()))
}

fn fenced_by(found: Option<&Bytes>) -> Error {
    Error::Fenced(match found.map(Manifest::unseal) {
        Some(Ok(manifest)) => format!(
            "another node has taken over the store, at epoch {}; this one must stay stopped, or start \
             with a store of its own",
            manifest.epoch
        ),
        Some(Err(damage)) => damage.to_string(),
        None => "the store's manifest has been deleted from under this node".into(),
    })
}
