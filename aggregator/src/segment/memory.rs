//! A segment that is held in memory.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use cougar_sql::codec::Corrupt;
use cougar_sql::measure::HashRange;

use super::packing::Codec;
use super::writer::{Write, Writer};
use super::{Index, Merge, ReadError, Segment, Summary, Version};
use crate::catalog::View;
use crate::memory::{Pool, Reservation};
use crate::table::{Schema, Table};

const NAME: &str = "in memory";

pub struct MemorySegment {
    bytes: Vec<u8>,
    summary: Summary,
    index: Arc<Index>,
    schema: Arc<Schema>,
    _memory: Reservation,
}

impl MemorySegment {
    /// Takes the bytes of a segment of `view`.
    pub fn new(
        view: &View,
        bytes: Vec<u8>,
        summary: Summary,
        memory: &Pool,
    ) -> Result<Self, Corrupt> {
        Self::with(Arc::new(Schema::of(view)), bytes, summary, memory)
    }

    fn with(
        schema: Arc<Schema>,
        mut bytes: Vec<u8>,
        summary: Summary,
        memory: &Pool,
    ) -> Result<Self, Corrupt> {
        let index = usize::try_from(summary.index_at).ok().and_then(|at| bytes.get(at..));
        let index = Index::read(index.ok_or(Corrupt("the index is missing"))?)?;
        bytes.shrink_to_fit();
        let mut memory = memory.reservation();
        memory.force(bytes.len() + index.heap_bytes());
        Ok(Self { bytes, summary, index: Arc::new(index), schema, _memory: memory })
    }

    /// The tables must all have the same schema.
    pub(crate) fn of_tables(tables: &[&Table], memory: &Pool) -> Self {
        let schema = tables.first().map(|table| table.schema.clone()).unwrap_or_default();
        let (mut writer, mut bytes) = (Writer::new(&schema, Version::Two, Codec::Lz4), Vec::new());
        let mut write = append_to::<ReadError>(&mut bytes);
        let written = writer.add(tables, HashRange::ALL, &mut write);
        let summary = written.and_then(|()| writer.finish(&mut write));
        let summary = summary.expect("a live table's keys have its schema's types");
        drop(write);
        Self::with(schema, bytes, summary, memory).expect("a segment reads as it was written")
    }

    pub fn merged(
        merge: Merge,
        segments: &[&dyn Segment],
        memory: &Pool,
    ) -> Result<Self, ReadError> {
        // It will soon be merged again, so speed counts for more than size.
        let (mut merge, mut bytes) = (merge, Vec::new());
        merge.sketch_codec = Codec::Lz4;
        let summary = merge.run(segments, &mut append_to::<ReadError>(&mut bytes))?.summary;
        Self::with(merge.schema, bytes, summary, memory).map_err(|it| ReadError::corrupt(NAME, it))
    }

    /// Hands its bytes to `write`, rewritten if it has another version.
    pub fn write<E: From<ReadError>>(
        &self,
        version: Version,
        write: Write<'_, E>,
    ) -> Result<Summary, E> {
        const TABLE_BYTES: usize = 1 << 20;
        if version == self.summary.version {
            return write(&self.bytes).map(|()| self.summary);
        }
        let mut merge = Merge::of(self.schema.clone(), TABLE_BYTES);
        merge.version = version;
        Ok(merge.run(&[self], write)?.summary)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn summary(&self) -> Summary {
        self.summary
    }
}

fn append_to<E>(bytes: &mut Vec<u8>) -> impl FnMut(&[u8]) -> Result<(), E> {
    |piece| {
        bytes.extend_from_slice(piece);
        Ok(())
    }
}

impl Segment for MemorySegment {
    fn name(&self) -> &str {
        NAME
    }

    fn index(&self) -> Result<Arc<Index>, ReadError> {
        Ok(self.index.clone())
    }

    fn read(&self, bytes: Range<u64>) -> Result<Cow<'_, [u8]>, ReadError> {
        let found = self.bytes.get(bytes.start as usize..bytes.end as usize);
        found
            .map(Cow::Borrowed)
            .ok_or_else(|| ReadError::corrupt(NAME, Corrupt("a block is missing")))
    }
}
