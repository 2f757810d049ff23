//! The manifest, whose swap makes a checkpoint exist, and the contents that it points to.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::blob::{self, Blob};
use crate::pages::Pages;
use crate::{Error, StoredSegment};

/// JSON, sealed like a page. Its size does not depend on the data.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// Rises by one each time a node takes the store over.
    pub epoch: u64,
    /// Random for each start, so that two nodes racing for an epoch write different manifests.
    pub owner: u32,
    /// Counts the owner's swaps, so that no manifest is ever written twice.
    pub sequence: u64,
    pub log: LogPosition,
    /// None until the first checkpoint.
    pub contents: Option<Blob>,
}

/// The point in a log up to which a checkpoint holds everything.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogPosition {
    pub id: String,
    pub position: u64,
}

const NAME: &str = "manifest";

impl Manifest {
    pub fn seal(&self) -> Bytes {
        blob::seal(NAME, &serde_json::to_vec(self).expect("a manifest is plain data"))
    }

    pub fn unseal(sealed: &Bytes) -> Result<Self, Error> {
        let json = blob::unseal(NAME, sealed);
        json.and_then(|json| serde_json::from_slice(&json).map_err(|cause| cause.to_string()))
            .map_err(|cause| blob::damaged("the manifest", &cause))
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Contents {
    /// Whatever else the node needs to start again, by names of its choosing.
    pub state: BTreeMap<String, Blob>,
    /// Each view's segments, by its id.
    pub views: BTreeMap<u64, Vec<StoredSegment>>,
    /// By view id, the second before which retention has deleted buckets. A query reaches before it
    /// only if the clock has gone back since.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub expired: BTreeMap<u64, i64>,
    /// By a backfill's id, what it has built. No query reads that until a catalog names the backfill.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub staged: BTreeMap<String, Staged>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Staged {
    /// Only the next definitions after these can name it.
    pub definitions_version: u64,
    /// By view id.
    pub views: BTreeMap<u64, Vec<StoredSegment>>,
}

/// The state of a node at one position in its log.
#[derive(Debug, Clone)]
pub struct Checkpoint {
    pub(crate) manifest: Manifest,
    pub contents: Contents,
}

impl Checkpoint {
    pub(crate) fn load(manifest: Manifest, pages: &Pages) -> Result<Self, Error> {
        let contents = manifest.contents.as_ref().map(|blob| pages.read_json(blob)).transpose()?;
        Ok(Self { manifest, contents: contents.unwrap_or_default() })
    }

    pub fn epoch(&self) -> u64 {
        self.manifest.epoch
    }

    /// Identifies one run of one owner. The epoch alone repeats once a backup is restored.
    pub fn writer_id(&self) -> u64 {
        self.manifest.epoch << 32 | u64::from(self.manifest.owner)
    }

    pub fn log(&self) -> &LogPosition {
        &self.manifest.log
    }

    pub fn segments(&self) -> impl Iterator<Item = &StoredSegment> {
        self.contents.views.values().flatten()
    }

    /// All that it keeps in the store: segments, metadata, keys and the rules' state.
    pub fn bytes(&self) -> u64 {
        self.blobs().map(|blob| blob.bytes).sum()
    }

    pub(crate) fn blobs(&self) -> impl Iterator<Item = &Blob> {
        let staged =
            self.contents.staged.values().flat_map(|staged| staged.views.values().flatten());
        let layers =
            self.segments().chain(staged).flat_map(StoredSegment::layers).map(|it| &it.blob);
        self.manifest.contents.iter().chain(self.contents.state.values()).chain(layers)
    }
}
