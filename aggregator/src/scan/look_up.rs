//! A scan of a few whole keys copies their groups out of the live tables. Freezing those would
//! have it sort and compress every other key too.

use std::sync::Arc;

use cougar_sql::measure::Hit;

use super::Scan;
use crate::catalog::View;
use crate::key::{self, Keys};
use crate::span::{self, Span};
use crate::table::{GroupHasher, Table};

/// Shards copy them between two batches and outside the memory budget, so they must be few and small.
const MAX_GROUPS: usize = 256;
const MAX_BYTES: usize = 512 << 10;

/// All the groups of a live table that one scan can read.
pub struct LookUp {
    pub(crate) view: Arc<View>,
    groups: Keys,
}

impl LookUp {
    /// `None` unless the scan reads few groups of a table whose buckets start in `live`.
    pub fn new(scan: &Scan, live: Span) -> Option<Self> {
        let (view, read) = (&scan.view, live.intersection(scan.range));
        let (keys, are_whole) = scan.pinned_keys(&Vec::from_iter(0..view.keys.len()));
        if !are_whole {
            return None;
        }
        let mut groups = Keys::default();
        let width = view.bucket_seconds;
        let first = if read.is_empty() { read.end } else { span::floor(read.start, width) };
        for key in &keys {
            for bucket in (first..read.end).step_by(width as usize) {
                groups.bytes.extend_from_slice(key);
                key::encode_bucket(bucket, &mut groups.bytes);
                if groups.finish() as usize == MAX_GROUPS {
                    return None;
                }
            }
        }
        Some(Self { view: view.clone(), groups })
    }

    /// `None` if the states take more than the share of one of so many `shards`.
    pub(crate) fn copy_from(&self, table: &Table, shards: usize) -> Option<Table> {
        let (hasher, mut copy) = (GroupHasher::new(), Table::new(&table.schema));
        let hits = Vec::from_iter(self.groups.iter().filter_map(|group| {
            let hash = hasher.hash(group);
            Some(Hit { row: table.find(group, hash)?, group: copy.id(group, hash) })
        }));
        let bytes =
            |hit: &Hit| table.states.iter().map(|it| it.group_bytes(hit.row)).sum::<usize>();
        if hits.iter().map(bytes).sum::<usize>() > MAX_BYTES / shards {
            return None;
        }
        copy.grow_states();
        for (copied, states) in copy.states.iter_mut().zip(&table.states) {
            copied.merge(states.as_ref(), &hits);
        }
        Some(copy)
    }
}
