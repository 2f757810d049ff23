//! Merges segments into one, for compaction and roll-ups.

use cougar_sql::codec::Corrupt;

use super::fold::{self, Regroup, Rekeyed, SegmentRange, Slice};
use super::writer::Writer;
use super::{MemorySegment, ReadError, Segment, Summary};
use crate::catalog::State;
use crate::key::Keys;
use crate::memory::Pool;
use crate::span::{self, Span};
use crate::table::Table;

#[derive(Clone, Copy)]
pub struct Merge<'a> {
    /// The states to keep. One that a segment lacks is empty there.
    pub states: &'a [State],
    /// The width of the result's buckets.
    pub bucket_seconds: i64,
    /// Buckets that start outside this are dropped.
    pub keep: Span,
    /// About how much memory to work in.
    pub table_bytes: usize,
}

impl Merge<'_> {
    /// Hands the merged segment's bytes to `write`, a piece at a time.
    pub fn run<E: From<ReadError>>(
        &self,
        segments: &[&dyn Segment],
        mut write: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<Summary, E> {
        let ranges = segments.iter().map(|segment| SegmentRange::new(*segment, self.keep));
        let ranges = ranges.collect::<Result<Vec<_>, _>>()?;
        let mut writer = Writer::new(&Vec::from_iter(self.states.iter().map(|state| state.id)));
        let whole_buckets = |(key, bucket)| (key, span::floor(bucket, self.bucket_seconds));
        for slice in Slice::cut(&[Slice::all()], &ranges, self.table_bytes, whole_buckets) {
            let mut table = Table::new(self.states);
            fold::fold(&ranges, &slice, self, &mut table, |_| Ok::<(), E>(()))?;
            writer.add(&[&table]);
            write(&writer.out)?;
            writer.out.clear();
        }
        let (rest, summary) = writer.finish();
        write(&rest)?;
        Ok(summary)
    }

    pub fn in_memory(
        &self,
        segments: &[&dyn Segment],
        memory: &Pool,
    ) -> Result<MemorySegment, ReadError> {
        let mut bytes = Vec::new();
        let summary = self.run(segments, |piece| {
            bytes.extend_from_slice(piece);
            Ok::<(), ReadError>(())
        })?;
        MemorySegment::new(bytes, summary, memory)
            .map_err(|cause| ReadError::corrupt("in memory", cause))
    }
}

impl Regroup for Merge<'_> {
    fn keys(&self, _: &Keys) -> Result<Rekeyed, Corrupt> {
        Ok(Rekeyed::default())
    }

    fn bucket(&self, start: i64) -> Span {
        Span::bucket(start, self.bucket_seconds)
    }
}
