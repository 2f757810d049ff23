//! Text in, text out: a stream's SQL and a body give rows, reasons and counts.

mod cuts;
mod json;
mod labels;
mod layouts;
mod otlp;
mod records;
mod streams;
mod tables;

use std::sync::Arc;

use cougar_aggregator::catalog::{Catalog, Stream};
use cougar_sql::batch::Batch;
use cougar_sql::value::Value;

use super::{Body, Decoded, Decoder, Formats, Framing, Labels};

/// 2026-01-01T00:00:00Z.
pub const NOW: i64 = 1_767_225_600_000_000;

pub fn stream(definition: &str) -> Result<Arc<Stream>, String> {
    let sql = format!("CREATE STREAM s {definition}");
    let applied = Catalog::default().apply(&sql, &Formats).map_err(|error| error.to_string())?;
    Ok(Arc::clone(applied.catalog.stream("s").unwrap()))
}

fn decoder(definition: &str) -> Decoder {
    Decoder::new(&stream(definition).unwrap()).unwrap()
}

fn batches(decoder: &Decoder, body: &[u8], decoder_state: Option<&str>) -> (Vec<Batch>, Decoded) {
    let mut batches = Vec::new();
    let counts =
        decoder.decode(body, NOW, decoder_state, &mut |batch| batches.push(batch)).unwrap();
    assert_eq!(batches.iter().map(Batch::rows).sum::<usize>() as u64, counts.accepted);
    (batches, counts)
}

/// Each row's values, parted by `|`.
fn rows(batches: &[Batch]) -> Vec<String> {
    let show =
        |value: Value| if value == Value::Null { "NULL".to_owned() } else { value.to_string() };
    let row = |batch: &Batch, row| {
        batch.columns.iter().map(|column| show(column.value(row))).collect::<Vec<_>>().join("|")
    };
    batches.iter().flat_map(|batch| (0..batch.rows()).map(move |at| row(batch, at))).collect()
}

/// Expects the rows, then `line N: reason` for each reject, of which the start is enough.
#[track_caller]
fn check(definition: &str, body: impl AsRef<[u8]>, wanted: &[&str]) -> Decoded {
    check_body(definition, body.as_ref(), Framing::Lines, &[], wanted)
}

fn read_body(
    definition: &str,
    bytes: &[u8],
    framing: Framing,
    labels: &[(&str, &str)],
) -> (Vec<String>, Decoded) {
    let labels =
        Labels::from_iter(labels.iter().map(|(name, it)| (name.to_string(), it.to_string())));
    let (body, mut batches) = (Body { pieces: &[bytes], framing, labels: &labels }, Vec::new());
    let counts =
        decoder(definition).decode_body(body, NOW, None, &mut |it| batches.push(it)).unwrap();
    assert_eq!(batches.iter().map(Batch::rows).sum::<usize>() as u64, counts.accepted);
    (rows(&batches), counts)
}

#[track_caller]
fn check_body(
    definition: &str,
    bytes: &[u8],
    framing: Framing,
    labels: &[(&str, &str)],
    wanted: &[&str],
) -> Decoded {
    let (mut got, counts) = read_body(definition, bytes, framing, labels);
    for reject in &counts.rejects {
        let reason = format!("line {}: {}", reject.line, reject.reason);
        let start = wanted.get(got.len()).filter(|start| reason.starts_with(**start));
        got.push(start.map_or(reason, |start| start.to_string()));
    }
    assert_eq!(got, wanted);
    counts
}

#[track_caller]
fn refusal(definition: &str, body: impl AsRef<[u8]>) -> String {
    let emit = &mut |_| panic!("a refused body gives no batch");
    decoder(definition).decode(body.as_ref(), NOW, None, emit).unwrap_err().to_string()
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes).collect()
}

/// `text` with a few bytes replaced, dropped or added from among `letters`.
fn mutate(text: &str, letters: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..=bytes.len());
        let removed = at..bytes.len().min(at + random.usize(..2));
        let added = random.choice(letters).filter(|_| random.u8(..4) > 0);
        bytes.splice(removed, added.copied());
    }
    bytes
}

/// The inputs were written, and the answers labelled, by a model, after faults of other log tools.
#[test]
fn lines_that_trip_other_tools() {
    for case in include_str!("awkward_lines.jsonl").lines() {
        let case: serde_json::Value = serde_json::from_str(case).unwrap();
        let input = case["input"].as_str().unwrap();
        let body: Vec<u8> = match case["encoding"].as_str() {
            Some("latin-1") => input.chars().map(|letter| letter as u8).collect(),
            _ => input.into(),
        };
        let stream = stream(case["stream"].as_str().unwrap()).unwrap();
        let (batches, counts) = batches(&Decoder::new(&stream).unwrap(), &body, None);
        let wanted = case["rows"].as_array().unwrap();
        assert_eq!((counts.accepted, counts.rejected), (wanted.len() as u64, 0), "{case}");
        for (row, fields) in wanted.iter().enumerate() {
            for (name, wanted) in fields.as_object().unwrap() {
                let index = stream.columns.iter().position(|column| column.name == *name);
                let got = match index {
                    Some(index) => batches[0].columns[index].value(row),
                    None => Value::Time(batches[0].micros()[row] / 1_000_000 * 1_000_000),
                };
                assert_eq!(serde_json::json!(got), *wanted, "{name} in {case}");
            }
        }
    }
}
