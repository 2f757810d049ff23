//! Blobs: immutable bytes of any length, stored as checksummed pages.
//!
//! A blob is named `EPOCH-OWNER-NUMBER` and its pages `BLOB-PAGE`, all in hexadecimal. A page is the
//! format's version, up to 256 KiB of the blob, and a CRC-32 of the page's name and those bytes.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::Error;

pub(crate) const PAGE_BYTES: u64 = 256 << 10;

/// The version of every format in a store.
pub(crate) const VERSION: u8 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Blob {
    pub(crate) name: Arc<str>,
    pub(crate) bytes: u64,
    /// Clean-up leaves a blob alone while any clone of this lives.
    #[serde(skip)]
    pub(crate) lease: Arc<()>,
}

impl Blob {
    pub(crate) fn pages(&self) -> u32 {
        self.bytes.div_ceil(PAGE_BYTES) as u32
    }

    /// Checks a page as the store returned it, and gives the blob's bytes in it.
    pub(crate) fn open_page(&self, page: u32, stored: Option<Bytes>) -> Result<Bytes, Error> {
        let name = page_name(&self.name, page);
        let stored = stored.ok_or_else(|| damaged(&format!("page {name}"), "it is missing"))?;
        let payload =
            unseal(&name, &stored).map_err(|cause| damaged(&format!("page {name}"), &cause))?;
        if payload.len() as u64
            != PAGE_BYTES.min(self.bytes.saturating_sub(u64::from(page) * PAGE_BYTES))
        {
            return Err(damaged(&format!("page {name}"), "it has the wrong length"));
        }
        Ok(payload)
    }
}

pub(crate) fn blob_name(epoch: u64, owner: u32, number: u64) -> Arc<str> {
    format!("{epoch:08x}-{owner:08x}-{number:010x}").into()
}

pub(crate) fn page_name(blob: &str, page: u32) -> String {
    format!("{blob}-{page:06x}")
}

/// The epoch, blob and number of a page, if the name is a page's.
pub(crate) fn parse_page_name(name: &str) -> Option<(u64, &str, u32)> {
    let (blob, page) = name.rsplit_once('-')?;
    let [epoch, owner, number] = blob.split('-').collect::<Vec<_>>()[..] else { return None };
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    let (epoch, page) = (hex(epoch)?, u32::try_from(hex(page)?).ok()?);
    let again = page_name(&blob_name(epoch, u32::try_from(hex(owner)?).ok()?, hex(number)?), page);
    (again == name).then_some((epoch, blob, page))
}

/// Adds the version and the checksum. The name is checksummed too, so no page can pass for another.
pub(crate) fn seal(name: &str, payload: &[u8]) -> Bytes {
    let mut sealed = Vec::with_capacity(payload.len() + 5);
    sealed.push(VERSION);
    sealed.extend_from_slice(payload);
    sealed.extend_from_slice(&checksum(name, &sealed));
    sealed.into()
}

pub(crate) fn unseal(name: &str, sealed: &Bytes) -> Result<Bytes, String> {
    match sealed.split_last_chunk() {
        Some((body @ [version, ..], stored)) if *stored == checksum(name, body) => match *version {
            VERSION => Ok(sealed.slice(1..body.len())),
            later => Err(format!("it has format version {later}, which needs a later Cougar")),
        },
        _ => Err("it fails its checksum".into()),
    }
}

fn checksum(name: &str, body: &[u8]) -> [u8; 4] {
    let mut crc = crc32fast::Hasher::new();
    crc.update(name.as_bytes());
    crc.update(body);
    crc.finalize().to_le_bytes()
}

/// Ends every message about damage.
pub(crate) const REMEDY: &str =
    "; `cougar store verify` lists all damage, and `cougar store copy` restores a backup";

pub(crate) fn damaged(what: &str, cause: &str) -> Error {
    Error::Damaged(format!("{what} in the store cannot be read: {cause}{REMEDY}"))
}
