//! What the targets share: a stream, a view with every kind of measure, and some of its data.

use std::sync::{Arc, LazyLock};

use cougar_aggregator::catalog::{Catalog, Stream, View};
use cougar_aggregator::memory::Pool;
use cougar_aggregator::query::{Coverage, Now, Parameters, Query, QueryError, Source};
use cougar_aggregator::route::Routed;
use cougar_aggregator::scan::{Cancellation, Input, ScanMemory};
use cougar_aggregator::segment::MemorySegment;
use cougar_aggregator::shard::Shards;
use cougar_ingest::format::{Decoder, Formats};
use cougar_sql::batch::Batch;
use serde_json::json;

/// 2026-04-01T00:00:00Z.
pub const NOW_MICROS: i64 = 1_775_001_600_000_000;

const SCHEMA: &str = "
    CREATE STREAM s (ts TIMESTAMP, k TEXT, n BIGINT, x DOUBLE, b BOOLEAN) WITH (time = 'ts');
    CREATE VIEW v WITH (bucket = '15m') AS
    SELECT k, n % 2 AS odd, b, count(*) AS hits, sum(n) AS total, sum(x) AS weight, avg(n) AS mean,
           min(k) AS first, max(x) AS most, max(ts) AS latest, stddev(n) AS spread,
           count(DISTINCT k) AS ks, approx_count_distinct(n) AS ns,
           approx_quantile(x, 0.9) AS p90, topk(k, 2, n) AS top, arg_max(k, x) AS best,
           last(x) AS closing, histogram(x, 0, 1) AS sizes
    FROM s GROUP BY ALL";

pub static CATALOG: LazyLock<Catalog> =
    LazyLock::new(|| Catalog::default().apply(SCHEMA, &Formats).unwrap().catalog);

/// Events on both sides of a clock change, with NULLs and the ends of each type's range.
pub static BATCH: LazyLock<Batch> = LazyLock::new(|| {
    let events = json!([
        {"ts": "2026-03-28T23:59:00Z", "k": "/a/b?q=1", "n": 1, "x": 0.5, "b": true},
        {"ts": "2026-03-28T23:59:30Z", "k": "/a/b?q=1", "n": 3, "x": -2.5, "b": true},
        {"ts": "2026-03-29T01:30:00Z", "k": "http://é.example/%zz", "n": i64::MAX, "x": f64::MAX},
        {"ts": "2026-03-29T01:30:00Z", "k": "", "n": i64::MIN, "x": 0, "b": false},
        {"ts": "2026-03-31T12:00:00Z"},
    ]);
    let (decoder, mut all) = (Decoder::new(stream()).unwrap(), None);
    let body = events.to_string();
    let decoded = decoder.decode(body.as_bytes(), NOW_MICROS, None, &mut |batch| all = Some(batch));
    assert_eq!(decoded.unwrap().accepted, 5);
    all.unwrap()
});

/// [`BATCH`] in the view. It has one block.
pub static SEGMENT: LazyLock<Arc<MemorySegment>> = LazyLock::new(|| {
    let mut shards = Shards::start(1, &memory(), &memory()).unwrap();
    shards.add(&Routed::parts(view(), &BATCH, &Default::default(), 1).collect()).unwrap();
    shards.freeze(view().id).unwrap().seal().unwrap()
});

pub fn stream() -> &'static Arc<Stream> {
    CATALOG.stream("s").unwrap()
}

pub fn view() -> &'static Arc<View> {
    CATALOG.view("v").unwrap()
}

pub fn memory() -> Pool {
    Pool::new(1 << 20)
}

pub fn input(segment: &Arc<MemorySegment>) -> Input {
    let source =
        Source { span: segment.summary().span, segment: segment.clone(), roll_ups: vec![] };
    Input::new(vec![source], Coverage::default())
}

/// Asks the view a query of `NAME=VALUE` pairs between `&`, and writes the reply.
pub fn ask(query: &str, segment: &Arc<MemorySegment>) -> Result<String, QueryError> {
    let pairs = query.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    let query = Query::plan(view().clone(), &Parameters::parse(pairs)?, Now::at(NOW_MICROS))?;
    let (input, memory) = (input(segment), ScanMemory::new(memory().limit()));
    let answer = memory.run(&Cancellation::default(), |memory| query.run(&input, memory))?;
    Ok(serde_json::to_string(&answer).unwrap())
}

/// Every value of a batch must be there to be read.
pub fn read_values(batch: &Batch) {
    for column in &batch.columns {
        assert_eq!(column.len(), batch.rows());
        (0..column.len()).for_each(|row| drop(column.value(row)));
    }
}

/// Applies one of a target's edits to sound bytes, which reaches further into a binary format than
/// bytes from nowhere do. An edit is what to do, two bytes of place, and a value.
pub fn edit(bytes: &mut Vec<u8>, [action, low, high, value]: [u8; 4]) {
    let Some(at) = usize::from(u16::from_le_bytes([low, high])).checked_rem(bytes.len()) else {
        return bytes.push(value);
    };
    match action % 6 {
        0 => bytes[at] = value,
        1 => bytes.insert(at, value),
        2 => drop(bytes.remove(at)),
        3 => bytes.truncate(at),
        4 => bytes[at..].iter_mut().take(8).for_each(|byte| *byte = value),
        // Turns a short varint into one of the longest.
        _ => drop(bytes.splice(at..at, [value | 0x80; 9])),
    }
}
