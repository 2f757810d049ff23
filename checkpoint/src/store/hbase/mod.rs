//! A store in one HBase table, through Thrift1 gateways.
//!
//! | Row | `p:v` | `n:v` |
//! |---|---|---|
//! | `manifest` | The manifest | |
//! | `STRIPE:NAME` | The page | Empty |
//!
//! A cluster keeps a store for each partition in the one table, with `pNUMBER/` before its rows.
//!
//! Names grow with time, so alone they would send every write to the last region. The stripe, one
//! digit from the name's CRC-32, spreads them. Family `n` lets a listing pass over the pages' bytes.
//!
//! The crate's types are built field by field, since their defaults skip HBase's write-ahead log.

mod address;
mod bounded;
mod connection;
mod gateways;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use address::{Address, Dialect};
use bytes::Bytes;
use connection::Client;
use gateways::Gateways;
use hbase_thrift::hbase::{
    BatchMutation, ColumnDescriptor, Mutation, THbaseSyncClient, TRowResult, TScan,
};

use super::{
    MAX_NAME_BYTES, MAX_PAGE_BYTES, Store, StoreError, check_manifest, check_name, check_pages,
};
use crate::blob::PAGE_BYTES;

const PAYLOAD: &[u8] = b"p:v";
const MARKER: &[u8] = b"n:v";
const STRIPES: u8 = 8;

const TIMEOUT: Duration = Duration::from_secs(10);
/// Well below the 2 MiB frame that a gateway accepts.
const MAX_REQUEST_BYTES: usize = 1536 << 10;
/// More than a row costs on the wire, apart from its page.
const ROW_OVERHEAD_BYTES: usize = MAX_NAME_BYTES + 128;
const PAGES_PER_READ: usize = bounded::MAX_REPLY_BYTES / MAX_PAGE_BYTES / 2;
const NAMES_PER_CALL: usize = 1_000;

pub struct HBaseStore {
    gateways: Arc<Gateways>,
    table: String,
    row_prefix: String,
    /// Never unset: a table that vanishes must give errors, and not read as empty.
    table_seen: Arc<AtomicBool>,
}

impl HBaseStore {
    /// `address` is what follows `hbase://`.
    pub fn new(address: &str) -> Result<HBaseStore, String> {
        Self::with_timeout(address, TIMEOUT)
    }

    fn with_timeout(address: &str, timeout: Duration) -> Result<HBaseStore, String> {
        let Address { gateways, table, dialect, partition } = Address::parse(address)?;
        Ok(HBaseStore {
            gateways: Arc::new(Gateways::new(gateways, dialect, timeout)),
            row_prefix: partition.map(row_prefix).unwrap_or_default(),
            table,
            table_seen: Arc::default(),
        })
    }

    /// The stores of the table's first partitions. They share their connections.
    pub fn partitions(address: &str, count: u32) -> Result<Vec<HBaseStore>, String> {
        let whole = Self::new(address)?;
        if !whole.row_prefix.is_empty() {
            return Err("a cluster takes the whole table, not one partition".into());
        }
        let store = |partition| HBaseStore {
            gateways: whole.gateways.clone(),
            table: whole.table.clone(),
            row_prefix: row_prefix(partition),
            table_seen: whole.table_seen.clone(),
        };
        Ok((0..count).map(store).collect())
    }

    fn manifest_row(&self) -> Vec<u8> {
        format!("{}manifest", self.row_prefix).into_bytes()
    }

    fn row(&self, stripe: u8, name: &str) -> Vec<u8> {
        format!("{}{stripe}:{name}", self.row_prefix).into_bytes()
    }

    fn page_row(&self, name: &str) -> Vec<u8> {
        self.row(crc32fast::hash(name.as_bytes()) as u8 % STRIPES, name)
    }

    /// Runs calls that are safe to repeat, giving them the table's name.
    fn run<T>(
        &self,
        action: &str,
        calls: impl Fn(&mut Client, Vec<u8>) -> thrift::Result<T>,
    ) -> Result<T, StoreError> {
        let result = self.gateways.run(|client| calls(client, self.table.clone().into_bytes()));
        result.map_err(|causes| {
            StoreError(format!("cannot {action} HBase table {}: {causes}", self.table))
        })
    }

    fn table_exists(&self) -> Result<bool, StoreError> {
        if !self.table_seen.load(Ordering::Relaxed)
            && self
                .run("look for", |client, table| Ok(client.get_table_names()?.contains(&table)))?
        {
            self.table_seen.store(true, Ordering::Relaxed);
        }
        Ok(self.table_seen.load(Ordering::Relaxed))
    }

    fn ensure_table(&self) -> Result<(), StoreError> {
        if !self.table_seen.load(Ordering::Relaxed) {
            // The loser of a race gets an error, and finds the table on its next attempt.
            self.run("create", |client, table| match client.get_table_names()?.contains(&table) {
                true => Ok(()),
                false => client.create_table(table, vec![family("p:"), family("n:")]),
            })?;
            self.table_seen.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Writes each page, or deletes it if it is `None`.
    fn mutate(&self, action: &str, pages: &[(&str, Option<&[u8]>)]) -> Result<(), StoreError> {
        self.run(action, |client, table| {
            let rows = pages.iter().map(|&(name, page)| BatchMutation {
                row: Some(self.page_row(name)),
                mutations: Some(vec![
                    mutation(PAYLOAD, page),
                    mutation(MARKER, page.map(|_| &[][..])),
                ]),
            });
            client.mutate_rows(table, rows.collect(), BTreeMap::new())
        })
    }

    fn read_rows(&self, keys: &[Vec<u8>]) -> Result<Vec<Option<Bytes>>, StoreError> {
        if !self.table_exists()? {
            return Ok(vec![None; keys.len()]);
        }
        let mut values = Vec::with_capacity(keys.len());
        for keys in keys.chunks(PAGES_PER_READ) {
            let rows = self.run("read", |client, table| {
                client.get_rows_with_columns(
                    table,
                    keys.to_vec(),
                    vec![PAYLOAD.to_vec()],
                    BTreeMap::new(),
                )
            })?;
            // Missing rows are left out of the reply.
            let found: HashMap<Vec<u8>, Bytes> =
                rows.into_iter().filter_map(key_and_payload).collect();
            values.extend(keys.iter().map(|key| found.get(key).cloned()));
        }
        Ok(values)
    }

    /// A stripe's first `limit` names that are greater than `after` and less than `before`.
    fn list_stripe(
        &self,
        stripe: u8,
        after: &str,
        before: &str,
        limit: usize,
    ) -> Result<Vec<String>, StoreError> {
        let mut names: Vec<String> = Vec::new();
        while names.len() < limit {
            let start =
                self.row(stripe, &format!("{}\0", names.last().map_or(after, String::as_str)));
            let (range, count) =
                (start..self.row(stripe, before), (limit - names.len()).min(NAMES_PER_CALL));
            if range.is_empty() {
                break;
            }
            let rows =
                self.run("list", |client, table| scan(client, table, &range, count as i32))?;
            let keys = rows.into_iter().filter_map(|row| row.row).filter(|key| range.contains(key));
            let (known, name_at) = (names.len(), self.row(stripe, "").len());
            names.extend(keys.map(|key| String::from_utf8_lossy(&key[name_at..]).into_owned()));
            if names.len() - known < count {
                break;
            }
        }
        Ok(names)
    }
}

impl Store for HBaseStore {
    /// More would be split over several requests anyway.
    fn pages_per_call(&self) -> usize {
        MAX_REQUEST_BYTES / (PAGE_BYTES as usize + ROW_OVERHEAD_BYTES)
    }

    fn put(&self, pages: &[(String, Bytes)]) -> Result<(), StoreError> {
        check_pages(pages)?;
        let mut left = pages;
        while !left.is_empty() {
            self.ensure_table()?;
            let mut bytes = 0;
            let fitting = left.iter().take_while(|(_, page)| {
                bytes += page.len() + ROW_OVERHEAD_BYTES;
                bytes <= MAX_REQUEST_BYTES
            });
            let batch: Vec<_> =
                fitting.map(|(name, page)| (name.as_str(), Some(&page[..]))).collect();
            self.mutate("write to", &batch)?;
            left = &left[batch.len()..];
        }
        Ok(())
    }

    fn get(&self, names: &[String]) -> Result<Vec<Option<Bytes>>, StoreError> {
        let keys = names.iter().map(|name| check_name(name).map(|()| self.page_row(name)));
        self.read_rows(&keys.collect::<Result<Vec<_>, _>>()?)
    }

    fn list(&self, after: &str, limit: usize) -> Result<Vec<String>, StoreError> {
        /// Sorts after every name.
        const END: &str = "~";
        let mut names: Vec<String> = Vec::new();
        if self.table_exists()? {
            for stripe in 0..STRIPES {
                let before =
                    names.last().filter(|_| names.len() == limit).map_or(END, String::as_str);
                names.extend(self.list_stripe(stripe, after, before, limit)?);
                names.sort();
                names.truncate(limit);
            }
        }
        Ok(names)
    }

    fn delete(&self, names: &[String]) -> Result<(), StoreError> {
        names.iter().try_for_each(|name| check_name(name))?;
        for names in names.chunks(NAMES_PER_CALL) {
            if self.table_exists()? {
                self.mutate(
                    "delete from",
                    &names.iter().map(|name| (name.as_str(), None)).collect::<Vec<_>>(),
                )?;
            }
        }
        Ok(())
    }

    fn manifest(&self) -> Result<Option<Bytes>, StoreError> {
        Ok(self.read_rows(&[self.manifest_row()])?.pop().flatten())
    }

    fn swap(&self, expected: Option<&[u8]>, new: &[u8]) -> Result<bool, StoreError> {
        check_manifest(new)?;
        // To HBase an empty value means a missing one. No manifest is empty, or too large.
        if expected.is_some_and(|expected| check_manifest(expected).is_err()) {
            return Ok(false);
        }
        self.ensure_table()?;
        let swapped = self.run("swap the manifest of", |client, table| {
            let (expected, put) =
                (expected.unwrap_or_default().to_vec(), mutation(PAYLOAD, Some(new)));
            client.check_and_put(
                table,
                self.manifest_row(),
                PAYLOAD.to_vec(),
                expected,
                put,
                BTreeMap::new(),
            )
        })?;
        // A retry, ours or the gateway's, reports failure if the first attempt succeeded.
        Ok(swapped || self.manifest()?.as_deref() == Some(new))
    }
}

fn row_prefix(partition: u32) -> String {
    format!("p{partition:04}/")
}

fn key_and_payload(row: TRowResult) -> Option<(Vec<u8>, Bytes)> {
    Some((row.row?, row.columns?.remove(PAYLOAD)?.value?.into()))
}

/// A put, or with no value a delete.
fn mutation(column: &[u8], value: Option<&[u8]>) -> Mutation {
    Mutation {
        is_delete: Some(value.is_none()),
        column: Some(column.to_vec()),
        value: value.map(<[u8]>::to_vec),
        write_to_w_a_l: Some(true),
    }
}

/// Uncompressed, since pages already are.
fn family(name: &str) -> ColumnDescriptor {
    ColumnDescriptor {
        name: Some(name.into()),
        max_versions: Some(1),
        compression: Some("NONE".to_owned()),
        in_memory: Some(false),
        bloom_filter_type: Some("ROW".to_owned()),
        bloom_filter_vector_size: None,
        bloom_filter_nb_hashes: None,
        block_cache_enabled: Some(true),
        time_to_live: Some(i32::MAX),
    }
}

/// Opens, reads and closes a scanner in one go, so that none expires or outlives its gateway.
fn scan(
    client: &mut Client,
    table: Vec<u8>,
    range: &std::ops::Range<Vec<u8>>,
    count: i32,
) -> thrift::Result<Vec<TRowResult>> {
    let scan = TScan {
        start_row: Some(range.start.clone()),
        stop_row: Some(range.end.clone()),
        timestamp: None,
        columns: Some(vec![MARKER.to_vec()]),
        caching: Some(count),
        filter_string: None,
        batch_size: None,
        sort_columns: None,
        reversed: None,
        cache_blocks: None,
    };
    let scanner = client.scanner_open_with_scan(table, scan, BTreeMap::new())?;
    let rows = client.scanner_get_list(scanner, count);
    if matches!(rows, Ok(_) | Err(thrift::Error::User(_))) {
        client.scanner_close(scanner)?;
    }
    rows
}

/// For fuzzing: reads `reply` as a gateway's answer to each kind of call, in each dialect, and says
/// how many of those it answers.
#[doc(hidden)]
pub fn read_hbase_reply(reply: &[u8]) -> usize {
    let calls: [fn(&mut Client) -> bool; 6] = [
        |client| client.get_table_names().is_ok(),
        |client| client.create_table(vec![], vec![]).is_ok(),
        |client| client.mutate_rows(vec![], vec![], BTreeMap::new()).is_ok(),
        |client| client.get_rows_with_columns(vec![], vec![], vec![], BTreeMap::new()).is_ok(),
        |client| {
            client
                .check_and_put(
                    vec![],
                    vec![],
                    vec![],
                    vec![],
                    mutation(PAYLOAD, None),
                    BTreeMap::new(),
                )
                .is_ok()
        },
        |client| scan(client, vec![], &(vec![]..vec![]), 1).is_ok(),
    ];
    let reply = Bytes::copy_from_slice(reply);
    let mut answered = 0;
    for (framed, compact) in [(false, false), (false, true), (true, false), (true, true)] {
        for call in calls {
            let replies = std::io::Cursor::new(reply.clone());
            answered += usize::from(call(&mut connection::client(
                replies,
                std::io::sink(),
                Dialect { framed, compact },
            )));
        }
    }
    answered
}
