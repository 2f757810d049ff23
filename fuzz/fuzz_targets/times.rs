//! Times. The first line is a `timezone` and the second a `time_format`; either may be empty.
//! Each further line is a time, which must read the same alone as after the others, since the
//! reader has a short cut for a time that is like the one before.
#![no_main]

use cougar_aggregator::catalog::Stream;
use cougar_fuzz::{NOW_MICROS, stream};
use cougar_ingest::format::Decoder;
use serde_json::json;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (mut lines, mut stream) = (input.split('\n'), Stream::clone(stream()));
    for (option, value) in ["timezone", "time_format"].into_iter().zip(&mut lines) {
        if !value.is_empty() {
            stream.options.insert(option.into(), value.into());
        }
    }
    let Ok(decoder) = Decoder::new(&stream) else { return };
    let read = |body: &str| {
        let mut micros = Vec::new();
        let mut keep = |batch: cougar_sql::batch::Batch| micros.extend(batch.micros());
        decoder.decode(body.as_bytes(), NOW_MICROS, None, &mut keep).unwrap();
        micros
    };
    let events: Vec<String> = lines.map(|time| format!("{}\n", json!({"ts": time}))).collect();
    let alone: Vec<i64> = events.iter().flat_map(|event| read(event)).collect();
    assert_eq!(read(&events.concat()), alone);
});
