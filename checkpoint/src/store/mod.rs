//! Where checkpoints live: immutable pages, and one manifest that is swapped atomically.
//!
//! A store may fail at any time, and a write that failed may still land much later. Callers are safe
//! under both because they never reuse a page's name and never write the same manifest twice.

mod folder;
mod hbase;

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use folder::FolderStore;
use hbase::HBaseStore;

#[doc(hidden)]
pub use hbase::read_hbase_reply;

/// The largest page or manifest that a store must take.
pub const MAX_PAGE_BYTES: usize = 512 << 10;

const MAX_NAME_BYTES: usize = 200;

/// The store could not be reached, or refused. Whether a write applied is unknown.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub String);

/// Names are ASCII letters, digits and `-`. Every call ends within a bounded time.
pub trait Store: Send + Sync {
    /// How many full pages are worth sending or fetching together. Each job holds that many in memory.
    fn pages_per_call(&self) -> usize {
        16
    }

    /// Writes pages durably. On an error, any of them may have been written.
    fn put(&self, pages: &[(String, Bytes)]) -> Result<(), StoreError>;

    /// One entry for each name, `None` where there is no such page.
    fn get(&self, names: &[String]) -> Result<Vec<Option<Bytes>>, StoreError>;

    /// The first `limit` names greater than `after`, in byte order.
    fn list(&self, after: &str, limit: usize) -> Result<Vec<String>, StoreError>;

    /// Deletes the pages that exist.
    fn delete(&self, names: &[String]) -> Result<(), StoreError>;

    fn manifest(&self) -> Result<Option<Bytes>, StoreError>;

    /// Durably replaces the manifest if it is `expected`. `true` means that `new` went in. After
    /// `false` or an error it may have gone in all the same: read the manifest to find out.
    fn swap(&self, expected: Option<&[u8]>, new: &[u8]) -> Result<bool, StoreError>;
}

/// The store that `url` names: `embedded` is the folder `store` under `data`,
/// `hbase://HOST:PORT[,HOST:PORT]/TABLE` is a table, and other text is the path of a store's
/// folder, or of a data folder that has one.
///
/// Nothing is contacted or created here. A store that does not exist reads as empty, and the first
/// write makes it.
pub fn open(url: &str, data: &Path) -> Result<Arc<dyn Store>, StoreError> {
    open_sharing_disk(url, data, Box::new(|_| false))
}

/// Frees some space on the disk of this folder, and says whether it did.
pub type MakeRoom = Box<dyn Fn(&Path) -> bool + Send + Sync>;

/// As [`open`]. A store in a folder calls `make_room` when its disk is full.
pub fn open_sharing_disk(
    url: &str,
    data: &Path,
    make_room: MakeRoom,
) -> Result<Arc<dyn Store>, StoreError> {
    if url == "embedded" {
        Ok(Arc::new(FolderStore::new(data.join("store"), make_room)))
    } else if let Some(address) = url.strip_prefix("hbase://") {
        let explain = |cause| {
            StoreError(format!("{url:?} is not a store: {cause}. Give hbase://HOST:PORT/TABLE"))
        };
        Ok(Arc::new(HBaseStore::new(address).map_err(explain)?))
    } else if url.is_empty() || url.contains("://") || url.starts_with("hbase:") {
        Err(StoreError(format!(
            "{url:?} is not a store: give embedded, hbase://HOST:PORT/TABLE or a folder's path"
        )))
    } else {
        let embedded = Path::new(url).join("store");
        Ok(Arc::new(FolderStore::new(
            if embedded.is_dir() { embedded } else { url.into() },
            make_room,
        )))
    }
}

/// The stores of a cluster's partitions. Each is the same as `url` with `?partition=NUMBER`.
pub fn open_partitions(url: &str, count: u32) -> Result<Vec<Arc<dyn Store>>, StoreError> {
    let address = url.strip_prefix("hbase://").ok_or("every node must reach it".to_owned());
    let stores = address.and_then(|address| HBaseStore::partitions(address, count));
    let stores = stores.map_err(|cause| {
        StoreError(format!(
            "{url:?} is not a cluster's store: {cause}. Give --store hbase://HOST:PORT/TABLE"
        ))
    })?;
    Ok(stores.into_iter().map(|store| Arc::new(store) as _).collect())
}

fn check_name(name: &str) -> Result<(), StoreError> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
    if (1..=MAX_NAME_BYTES).contains(&name.len()) && name.bytes().all(allowed) {
        return Ok(());
    }
    Err(StoreError(format!(
        "{name:?} is not a page's name: use 1 to {MAX_NAME_BYTES} ASCII letters, digits and -"
    )))
}

fn check_pages(pages: &[(String, Bytes)]) -> Result<(), StoreError> {
    for (name, bytes) in pages {
        check_name(name)?;
        if bytes.len() > MAX_PAGE_BYTES {
            return Err(StoreError(format!(
                "page {name} has {} bytes, over the limit of {MAX_PAGE_BYTES}",
                bytes.len()
            )));
        }
    }
    Ok(())
}

/// HBase cannot tell an empty manifest from none.
fn check_manifest(manifest: &[u8]) -> Result<(), StoreError> {
    if (1..=MAX_PAGE_BYTES).contains(&manifest.len()) {
        return Ok(());
    }
    Err(StoreError(format!(
        "a manifest has 1 to {MAX_PAGE_BYTES} bytes, and this one has {}",
        manifest.len()
    )))
}
