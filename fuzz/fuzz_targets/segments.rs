//! The input is edits to a sound segment: to its block before or after compression, or to its
//! index. Queries and compaction then read it. In a store, a checksum would stand before all this.
#![no_main]

use std::sync::Arc;

use cougar_aggregator::segment::{MemorySegment, Merge, Summary};
use cougar_aggregator::span::Span;
use cougar_fuzz::{SEGMENT, ask, edit, memory, view};
use cougar_sql::codec::{Put, Reader};

const QUERIES: [&str; 3] = ["by=", "by=k,odd,b&step=1d&tz=Europe/Paris", "by=b&step=1h&window=2h"];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let apply = |parts: &[u8], bytes: &mut Vec<u8>| {
        let edits = input.as_chunks::<4>().0.iter().filter(|it| parts.contains(&(it[0] / 6 % 4)));
        edits.for_each(|change| edit(bytes, *change));
    };
    let (block, index) = SEGMENT.bytes().split_at(SEGMENT.summary().index_at as usize);
    let mut plain = lz4_flex::decompress(block, 1 << 12).unwrap();
    apply(&[0, 1], &mut plain);
    let mut block = lz4_flex::compress(&plain);
    apply(&[2], &mut block);
    let mut index = with_sizes(index, block.len(), plain.len());
    apply(&[3], &mut index);

    let summary = Summary { index_at: block.len() as u64, ..SEGMENT.summary() };
    let Ok(segment) = MemorySegment::new([block, index].concat(), summary, &memory()) else {
        return;
    };
    let segment = Arc::new(segment);
    for query in QUERIES {
        let answer = ask(query, &segment);
        assert!(answer.is_ok() || input.len() >= 4, "with no edits: {answer:?}");
    }
    let states = &view().states;
    let merge = Merge { states, bucket_seconds: 3_600, keep: Span::ALL, table_bytes: 1 };
    let _ = merge.in_memory(&[&*segment, &**SEGMENT], &memory());
});

/// The index of one block, with that block's new sizes.
fn with_sizes(index: &[u8], packed_bytes: usize, plain_bytes: usize) -> Vec<u8> {
    let mut reader = Reader::new(index);
    let skip = |reader: &mut Reader, count| (0..count).for_each(|_| _ = reader.varint().unwrap());
    // The count of states, their ids, and the count of blocks.
    skip(&mut reader, view().states.len() + 2);
    let mut changed = index[..index.len() - reader.rest().len()].to_vec();
    skip(&mut reader, 2);
    changed.put_varint(packed_bytes as u64);
    changed.put_varint(plain_bytes as u64);
    changed.extend(reader.rest());
    changed
}
