//! A log record's payload: the input as it is, and the input as edits to sound records.
#![no_main]

use std::sync::{Arc, LazyLock};

use cougar_fuzz::{BATCH, CATALOG, NOW_MICROS, edit, read_values};
use cougar_ingest::record::{self, Entry, Events, Position, RecordBuilder, Token};

static RECORDS: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| {
    let token = Token::Source { id: "file".into(), from: 0, to: Position::default() };
    let mut events = RecordBuilder::default();
    events.add(&BATCH);
    let (catalog, warm_from) = (Arc::new(CATALOG.clone()), Default::default());
    let catalog = Entry::Catalog { catalog, now_micros: NOW_MICROS, warm_from, rows: None };
    [
        events.finish(&Entry::Events(Events { token, ..Events::default() })),
        RecordBuilder::default().finish(&catalog),
    ]
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    read(input);
    // A catalog is slow to plan, so it gets few of the inputs.
    let mut record = RECORDS[usize::from(input.starts_with(b"C"))].clone();
    input.as_chunks().0.iter().for_each(|change| edit(&mut record, *change));
    read(&record);
});

fn read(record: &[u8]) {
    let _ = record::entry(record);
    record::batches(record).flatten().for_each(|batch| read_values(&batch));
}
