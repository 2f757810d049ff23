//! The input is edits to a sound segment of each version: to its block, or to its index.
//! Queries and compaction then read it. In a store, a checksum would stand before all this.
#![no_main]

use std::sync::Arc;

use cougar_aggregator::segment::{
    MemorySegment, Merge, ReadError, Shape, Summary, Version, roll_ups,
};
use cougar_fuzz::{SEGMENT, ask, edit, memory, view};

const QUERIES: [&str; 4] = [
    "by=",
    "by=k,odd,b&step=1d&tz=Europe/Paris",
    "by=b&step=1h&window=2h",
    "by=lower(k) AS l&where=k = '' AND odd = 0",
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let apply = |parts: &[u8], bytes: &mut Vec<u8>| {
        let edits = input.as_chunks::<4>().0.iter().filter(|it| parts.contains(&(it[0] / 6 % 4)));
        edits.for_each(|change| edit(bytes, *change));
    };
    for version in [Version::One, Version::Two] {
        let mut blocks = Vec::new();
        let mut write = |piece: &[u8]| {
            blocks.extend_from_slice(piece);
            Ok::<_, ReadError>(())
        };
        let summary = SEGMENT.write(version, &mut write).unwrap();
        let mut index = blocks.split_off(summary.index_at as usize);
        // Columns this short are stored plain or as literals, so an edit reaches what they hold.
        apply(&[0, 1, 2], &mut blocks);
        blocks.resize(summary.index_at as usize, 0);
        apply(&[3], &mut index);
        read([blocks, index].concat(), summary, input.len() >= 4);
    }
});

fn read(bytes: Vec<u8>, summary: Summary, is_edited: bool) {
    let Ok(segment) = MemorySegment::new(view(), bytes, summary, &memory()) else {
        return assert!(is_edited);
    };
    let segment = Arc::new(segment);
    for query in QUERIES {
        let answer = ask(query, &segment);
        assert!(answer.is_ok() || is_edited, "with no edits: {answer:?}");
    }
    let merge = Merge::new(view(), 1 << 10);
    let shape = Shape { bucket_seconds: 3_600, keys: vec![0, 2], left_out: Vec::new() };
    for merge in [merge.roll_up(&shape), merge] {
        let _ = MemorySegment::merged(merge, &[&*segment, &**SEGMENT], &memory());
    }
    let _ = roll_ups::choose(view(), &*segment, 0, &mut || Ok::<_, ReadError>(()));
}
