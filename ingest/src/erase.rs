//! Takes deleted events out of the log's records: for whoever reads them, and then for good.

use std::sync::Arc;

use cougar_aggregator::erasure::Deletion;
use cougar_sql::batch::BatchVersion;
use serde::{Deserialize, Serialize};

use crate::log::LogError;
use crate::record::{Entry, Record, RecordBuilder, RuleNote, Shuffled};

/// A deletion from the records of one stream that end at or before `until`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LogDeletion {
    pub stream: u64,
    pub until: u64,
    pub deletion: Arc<Deletion>,
}

/// A record that has lost something.
pub struct Erased {
    batches: RecordBuilder,
    entry: Entry,
}

impl Erased {
    /// `None` if the deletions leave the record as it is. Nobody can tell whose a rejected line was, so a
    /// deletion takes them all.
    pub fn new(record: Record<'_>, deletions: &[LogDeletion]) -> Result<Option<Self>, LogError> {
        let later = Vec::from_iter(deletions.iter().filter(|it| record.end <= it.until));
        let mut entry = if later.is_empty() { None } else { record.entry_unless_catalog()? };
        let (stream, mut has_changed) = match &mut entry {
            Some(Entry::Events(events)) => {
                (events.stream, !std::mem::take(&mut events.rejects).is_empty())
            }
            Some(Entry::Rules(RuleNote::Shuffled(Shuffled { events: Some(it), .. }))) => {
                (it.stream, false)
            }
            _ => return Ok(None),
        };
        let own = Vec::from_iter(later.into_iter().filter(|it| it.stream == stream));
        if own.is_empty() {
            return Ok(None);
        }
        let mut batches = RecordBuilder::new(BatchVersion::V2Shortest, 0);
        for batch in record.batches() {
            let batch = batch?;
            let rows = batch.rows();
            let left = own.iter().fold(batch, |batch, it| it.deletion.apply(batch));
            has_changed |= left.rows() < rows;
            if left.rows() > 0 {
                batches.add(&left);
            }
        }
        Ok(entry.filter(|_| has_changed).map(|entry| Self { batches, entry }))
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.batches.finish(&self.entry)
    }

    /// The record in exactly so many bytes, so that no position in the log moves. Fewer rows can need wider
    /// integers, and then it is compressed. `None` if even that is too long.
    pub fn into_bytes_of(self, length: usize) -> Option<Vec<u8>> {
        let Self { batches, entry } = self;
        batches
            .finish_padded(&entry, length)
            .or_else(|| batches.packed()?.finish_padded(&entry, length))
    }
}

#[cfg(test)]
mod tests {
    use cougar_aggregator::catalog::{Catalog, RepairKind};
    use cougar_sql::batch::{Batch, Column};
    use cougar_sql::value::{DataType, Value};

    use super::*;
    use crate::format::Formats;
    use crate::record::Events;

    fn deleting(condition: &str) -> [LogDeletion; 1] {
        let sql = format!("CREATE STREAM s (who TEXT, n BIGINT); DELETE FROM s WHERE {condition}");
        let catalog = Catalog::default().apply(&sql, &Formats).unwrap().catalog;
        let RepairKind::Delete(deletion) = &catalog.repairs_after(0).next().unwrap().kind else {
            panic!()
        };
        [LogDeletion { stream: 1, until: 9, deletion: deletion.clone() }]
    }

    fn record(rows: &[(&str, Option<i64>)]) -> Vec<u8> {
        let column =
            |data_type, values: Vec<Value>| Arc::new(Column::from_values(data_type, values));
        let numbers = rows.iter().map(|row| row.1.map_or(Value::Null, |n| Value::Int(n.into())));
        let mut names =
            column(DataType::Text, rows.iter().map(|row| Value::Text(row.0.into())).collect());
        let first = |row: &(&str, _)| rows.iter().position(|it| it.0 == row.0).unwrap() as u32;
        names = Arc::new(Column::clone(&names).only(&Vec::from_iter(rows.iter().map(first))));
        let batch = Batch {
            times: column(DataType::Time, vec![Value::Time(0); rows.len()]),
            columns: vec![names, column(DataType::Int, numbers.collect())],
        };
        let mut record = RecordBuilder::new(BatchVersion::V2, 0);
        record.add(&batch);
        record.finish(&Entry::Events(Events { stream: 1, ..Events::default() }))
    }

    fn erased(bytes: &[u8], condition: &str) -> Option<Erased> {
        Erased::new(Record { end: 9, bytes }, &deleting(condition)).unwrap()
    }

    #[test]
    fn a_record_keeps_its_length_and_nothing_of_the_deleted() {
        let before = record(&[("ann", Some(1)), ("bob", Some(2)), ("ann", None)]);
        assert!(erased(&before, "who = 'cy'").is_none());
        assert!(
            Erased::new(Record { end: 10, bytes: &before }, &deleting("n = 1")).unwrap().is_none()
        );
        let after = erased(&before, "who = 'ann'").unwrap().into_bytes_of(before.len()).unwrap();
        assert_eq!(after.len(), before.len());
        assert!(memchr::memmem::find(&after, b"ann").is_none());
        let left = Record { end: 9, bytes: &after };
        assert_eq!(left.events().unwrap().unwrap().stream, 1);
        let batch = left.batches().next().unwrap().unwrap();
        assert_eq!((batch.rows(), batch.columns[0].value(0)), (1, Value::Text("bob".into())));
    }

    #[test]
    fn a_record_that_would_grow_is_compressed() {
        // Without the row in the middle, two numbers are too far apart for one byte to say.
        let number =
            |n: i64| (n % 8 == 0 && !(2_001..2_400).contains(&n)).then_some(n % 16 * 1_000);
        let mut rows = Vec::from_iter((0..4_000).map(|n| (["a", "c"][n as usize % 2], number(n))));
        rows[2_200] = ("b", Some(0));
        let before = record(&rows);
        assert!(erased(&before, "who = 'b'").unwrap().into_bytes().len() > before.len());
        let after = erased(&before, "who = 'b'").unwrap().into_bytes_of(before.len()).unwrap();
        let batches =
            Vec::from_iter(Record { end: 9, bytes: &after }.batches().map(Result::unwrap));
        assert_eq!((after.len(), batches.len(), batches[0].rows()), (before.len(), 1, 3_999));
        assert_eq!(batches[0].columns[1].value(3_991), Value::Int(8_000));
    }

    #[test]
    fn a_small_record_always_fits_in_its_old_place() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2_000 {
            let row = |_| {
                (
                    if random.bool() { "a" } else { "b" },
                    (random.u8(..4) == 0).then(|| random.i64(..)),
                )
            };
            let rows = Vec::from_iter((0..12).map(row));
            let before = record(&rows[..random.usize(1..12)]);
            assert!(
                erased(&before, "who = 'b'")
                    .is_none_or(|it| it.into_bytes_of(before.len()).is_some())
            );
        }
    }
}
