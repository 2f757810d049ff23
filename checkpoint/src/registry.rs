//! Every blob that this node has inherited, written or found, and the names of new ones.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use crate::blob::{self, Blob};

pub(crate) struct BlobRegistry {
    pub blobs: BTreeMap<Arc<str>, Entry>,
    epoch: u64,
    owner: u32,
    blobs_made: u64,
}

#[derive(Default)]
pub(crate) struct Entry {
    pub lease: Weak<()>,
    pub pages: u32,
    pub unused_since_micros: Option<i64>,
}

impl BlobRegistry {
    pub fn new(epoch: u64, owner: u32) -> Self {
        Self { blobs: BTreeMap::new(), epoch, owner, blobs_made: 0 }
    }

    pub fn new_blob(&mut self) -> Blob {
        let name = blob::blob_name(self.epoch, self.owner, self.blobs_made);
        self.blobs_made += 1;
        Blob { name, bytes: 0, lease: Arc::default() }
    }

    pub fn enter(&mut self, blob: &Blob) {
        let entry = self.blobs.entry(blob.name.clone()).or_default();
        entry.lease = Arc::downgrade(&blob.lease);
        entry.pages = blob.pages();
    }
}
