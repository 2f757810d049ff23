//! Blobs that belong to a whole cluster, and to no checkpoint: the rows of its lookup tables.
//!
//! Their pages are named `shared-NAME-PAGE`, which a checkpoint's clean-up passes over. A blob's last page is
//! never full, so one that is cut short is noticed.

use std::sync::Arc;

use crate::Error;
use crate::blob::{self, PAGE_BYTES};
use crate::store::Store;

const PREFIX: &str = "shared-";
const NAMES_PER_CALL: usize = 1_000;

pub struct SharedBlobs(pub Arc<dyn Store>);

fn page_name(name: &str, page: usize) -> String {
    blob::page_name(&format!("{PREFIX}{name}"), page as u32)
}

impl SharedBlobs {
    /// A name must always have the same bytes.
    pub fn put(&self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        let whole = bytes.chunks_exact(PAGE_BYTES as usize);
        let pages = Vec::from_iter(whole.clone().chain([whole.remainder()]).enumerate());
        pages.chunks(self.0.pages_per_call()).try_for_each(|pages| {
            let named = pages.iter().map(|(page, bytes)| (page_name(name, *page), bytes));
            let sealed = named.map(|(name, bytes)| (name.clone(), blob::seal(&name, bytes)));
            Ok(self.0.put(&Vec::from_iter(sealed))?)
        })
    }

    pub fn get(&self, name: &str) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        loop {
            let first = bytes.len() / PAGE_BYTES as usize;
            let names = Vec::from_iter(
                (first..first + self.0.pages_per_call()).map(|it| page_name(name, it)),
            );
            for (name, sealed) in names.iter().zip(self.0.get(&names)?) {
                let page =
                    sealed.ok_or("it is missing".into()).and_then(|it| blob::unseal(name, &it));
                let page = page.map_err(|cause| {
                    Error::Damaged(format!("page {name} of a lookup table cannot be read: {cause}"))
                })?;
                bytes.extend_from_slice(&page);
                if page.len() < PAGE_BYTES as usize {
                    return Ok(bytes);
                }
            }
        }
    }

    /// Deletes each page whose blob `is_unused`.
    pub fn delete(&self, is_unused: impl Fn(&str) -> bool) -> Result<(), Error> {
        let mut after = PREFIX.to_owned();
        loop {
            let names = self.0.list(&after, NAMES_PER_CALL)?;
            let unused = names.iter().filter(|name| {
                let parts = name.strip_prefix(PREFIX).and_then(|name| name.rsplit_once('-'));
                parts.is_some_and(|(blob, _)| is_unused(blob))
            });
            let unused = Vec::from_iter(unused.cloned());
            if !unused.is_empty() {
                self.0.delete(&unused)?;
            }
            match names.into_iter().nth(NAMES_PER_CALL - 1) {
                Some(last) => after = last,
                None => return Ok(()),
            }
        }
    }
}
