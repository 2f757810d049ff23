//! Partial and final aggregation, for data that lies on several nodes.
//!
//! Each node scans what it holds into a segment of unfinished states, and one node merges those. Both
//! work a slice of keys at a time.

use cougar_sql::codec::Corrupt;
use cougar_sql::value::DataType;

use super::Scan;
use crate::key::{self, Keys};
use crate::segment::fold::{Regroup, Rekeyed};
use crate::span::Span;

/// A partial result's keys must start with the view's streamed keys, so that its slices come in order.
/// Where `group_by` does not start with those, they are put in front of it.
fn added_prefix(scan: &Scan) -> Vec<DataType> {
    let streamed = scan.streamed_keys();
    let in_order = (0..streamed).all(|place| scan.group_by[place].as_column() == Some(place));
    scan.key_types()[..if in_order { 0 } else { streamed }].to_vec()
}

/// From a view's rows to a partial result's.
pub(super) struct PartialGrouping<'a>(pub &'a Scan);

impl Regroup for PartialGrouping<'_> {
    fn keys(&self, keys: &Keys) -> Result<Rekeyed, Corrupt> {
        let (mut rekeyed, prefix) = (self.0.keys(keys)?, added_prefix(self.0));
        if let (Some(by), [_, ..]) = (&mut rekeyed.keys, &prefix[..]) {
            let mut longer = Keys::with_capacity(keys.len(), 0);
            for (key, by) in keys.iter().zip(by.iter()) {
                longer.bytes.extend_from_slice(key::prefix(key, &prefix)?);
                longer.push(by);
            }
            *by = longer;
        }
        Ok(rekeyed)
    }

    fn bucket(&self, start: i64) -> Span {
        self.0.bucket(start)
    }
}

/// From a partial result's rows to the final one's: takes the added prefix off again.
pub(super) struct FinalGrouping<'a>(pub &'a Scan);

impl Regroup for FinalGrouping<'_> {
    fn keys(&self, keys: &Keys) -> Result<Rekeyed, Corrupt> {
        let prefix = added_prefix(self.0);
        if prefix.is_empty() {
            return Ok(Rekeyed::default());
        }
        let mut shorter = Keys::with_capacity(keys.len(), 0);
        for key in keys.iter() {
            shorter.push(&key[key::prefix(key, &prefix)?.len()..]);
        }
        Ok(Rekeyed { keys: Some(shorter), filter: None })
    }

    fn bucket(&self, step: i64) -> Span {
        Span::bucket(step, 1)
    }
}
