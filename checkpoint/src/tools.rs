//! Reads a store without owning it: to verify it, copy it, or answer from it while its node is away.
//!
//! The owner may be at work meanwhile. When a page has gone and the manifest has moved on, a reader
//! starts again from the new one, and keeps what it has already done.

use std::collections::HashSet;
use std::sync::Arc;

use cougar_aggregator::segment::Source;
use serde::de::DeserializeOwned;

use crate::manifest::Manifest;
use crate::pages::Pages;
use crate::store::Store;
use crate::{Blob, Cache, Checkpoint, Error, StoredSegment, blob, checkpoints};

const MAX_RESTARTS: usize = 50;

pub struct Reader {
    pages: Arc<Pages>,
}

/// What was read of a checkpoint.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Report {
    pub epoch: u64,
    pub segments: usize,
    pub bytes: u64,
    /// One line for each page that is missing or changed.
    pub damage: Vec<String>,
}

/// Called with the bytes done and the bytes in all.
pub type Progress<'a> = &'a mut dyn FnMut(u64, u64);

/// Called with the bytes of each page that is done.
type Advance<'a> = &'a mut dyn FnMut(usize);

impl Reader {
    pub fn new(store: Arc<dyn Store>, cache_bytes: usize) -> Self {
        Self::with_cache(store, Cache::new(cache_bytes))
    }

    /// What it reads stays in `cache` for the next reader.
    pub fn with_cache(store: Arc<dyn Store>, cache: Cache) -> Self {
        Self { pages: Pages::new(store, cache) }
    }

    /// Gives `read` the newest checkpoint, and again if clean-up takes part of that one away.
    pub fn with_newest<T>(
        &self,
        mut read: impl FnMut(&Checkpoint) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut sealed = checkpoints::find_manifest(self.pages.store.as_ref())?;
        for _ in 0..MAX_RESTARTS {
            let Some(current) = &sealed else {
                return Err(Error::Refused(
                    "the store has no checkpoint; check its address".into(),
                ));
            };
            match Checkpoint::load(Manifest::unseal(current)?, &self.pages)
                .and_then(|newest| read(&newest))
            {
                Err(damage @ Error::Damaged(_)) => {
                    let newer = self.pages.store.manifest()?;
                    if newer == sealed {
                        return Err(damage);
                    }
                    sealed = newer;
                }
                result => return result,
            }
        }
        Err(Error::Unavailable("the store changes faster than it can be read; try again".into()))
    }

    pub fn source(&self, segment: &StoredSegment) -> Source {
        segment.source(&self.pages)
    }

    pub fn read_bytes(&self, blob: &Blob) -> Result<Vec<u8>, Error> {
        self.pages.read_all(blob)
    }

    pub fn read_json<T: DeserializeOwned>(&self, blob: &Blob) -> Result<T, Error> {
        self.pages.read_json(blob)
    }

    /// Checks every page of the newest checkpoint.
    pub fn verify(&self, progress: Progress<'_>) -> Result<Report, Error> {
        let mut sound = HashSet::new();
        self.with_newest(|checkpoint| {
            let mut report = report(checkpoint);
            each_blob(checkpoint, progress, |blob, advance| {
                if sound.contains(&blob.name) {
                    return Ok(());
                }
                let damage = self.damage_in(blob, advance)?;
                match damage.first() {
                    None => drop(sound.insert(blob.name.clone())),
                    Some(_) if self.still_refers_to(blob)? => report.damage.extend(damage),
                    Some(gone) => return Err(Error::Damaged(gone.clone())),
                }
                Ok(())
            })?;
            Ok(report)
        })
    }

    fn damage_in(&self, blob: &Blob, advance: Advance<'_>) -> Result<Vec<String>, Error> {
        let mut damage = Vec::new();
        for page in self.pages.fetch(blob, 0..blob.pages()) {
            match page {
                Ok((_, payload)) => advance(payload.len()),
                Err(Error::Damaged(line)) => {
                    damage.push(line.trim_end_matches(blob::REMEDY).to_owned())
                }
                Err(error) => return Err(error),
            }
        }
        Ok(damage)
    }

    fn still_refers_to(&self, blob: &Blob) -> Result<bool, Error> {
        self.with_newest(|newest| Ok(newest.blobs().any(|each| each.name == blob.name)))
    }

    /// Copies the newest checkpoint to a store that has none. The copy exists only once it is whole,
    /// and an interrupted one can be run again.
    pub fn copy(&self, to: Arc<dyn Store>, progress: Progress<'_>) -> Result<Report, Error> {
        let occupied = || {
            Error::Refused(
                "the destination already holds a checkpoint; copy to a new folder or table".into(),
            )
        };
        if to.manifest()?.is_some() {
            return Err(occupied());
        }
        let mut copied = HashSet::new();
        self.with_newest(|checkpoint| {
            each_blob(checkpoint, progress, |blob, advance| {
                if !copied.contains(&blob.name) {
                    self.copy_blob(blob, to.as_ref(), advance)?;
                    copied.insert(blob.name.clone());
                }
                Ok(())
            })?;
            let sealed = checkpoint.manifest.seal();
            let found = checkpoints::swap(to.as_ref(), None, &sealed)?;
            if found == Some(sealed) { Ok(report(checkpoint)) } else { Err(occupied()) }
        })
    }

    fn copy_blob(&self, blob: &Blob, to: &dyn Store, advance: Advance<'_>) -> Result<(), Error> {
        let mut unsent = Vec::new();
        for page in self.pages.fetch(blob, 0..blob.pages()) {
            let (page, payload) = page?;
            let name = blob::page_name(&blob.name, page);
            let sealed = blob::seal(&name, &payload);
            unsent.push((name, sealed));
            advance(payload.len());
            if unsent.len() == to.pages_per_call() || page + 1 == blob.pages() {
                to.put(&std::mem::take(&mut unsent))?;
            }
        }
        Ok(())
    }
}

/// Smallest first, since those are the first to be replaced.
fn each_blob(
    checkpoint: &Checkpoint,
    progress: Progress<'_>,
    mut visit: impl FnMut(&Blob, Advance<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut blobs: Vec<&Blob> = checkpoint.blobs().collect();
    blobs.sort_by_key(|blob| blob.bytes);
    let (mut done, total) = (0, report(checkpoint).bytes);
    for blob in blobs {
        let mut within = 0;
        visit(blob, &mut |bytes| {
            within += bytes as u64;
            progress(done + within, total);
        })?;
        done += blob.bytes;
        progress(done, total);
    }
    Ok(())
}

fn report(checkpoint: &Checkpoint) -> Report {
    Report {
        epoch: checkpoint.epoch(),
        segments: checkpoint.segments().count(),
        bytes: checkpoint.blobs().map(|blob| blob.bytes).sum(),
        damage: Vec::new(),
    }
}
