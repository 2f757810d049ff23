//! Bodies in every format. The first byte, from `a` on, picks the stream; `z` is for `infer`.
#![no_main]

use std::sync::LazyLock;

use cougar_aggregator::catalog::Catalog;
use cougar_fuzz::{NOW_MICROS, read_values};
use cougar_ingest::format::{Decoder, Formats};
use cougar_ingest::infer::infer;
use cougar_ingest::record::{self, Entry, Events, RecordBuilder};

const COLUMNS: &str = "(ts TIMESTAMP, k TEXT, n BIGINT, x DOUBLE, b BOOLEAN)";
const LABELLED: &str = "(ts TIMESTAMP FROM LABEL 'time', k TEXT, line TEXT FROM LINE)";

const STREAMS: [(&str, &str); 19] = [
    (COLUMNS, "format = 'json', time = 'ts'"),
    ("(k TEXT FROM '/a/k', n BIGINT FROM '/a/list/1', a TEXT)", "format = 'json'"),
    (COLUMNS, "format = 'csv', time = 'ts'"),
    (COLUMNS, "format = 'tsv', header = false, decimal = ','"),
    (COLUMNS, "format = 'logfmt'"),
    ("", "format = 'access'"),
    ("", "format = 'access', log_format = '$msec \"$request_uri\" $upstream_response_time $host'"),
    ("", "format = 'access', log_format = '%v:%p %h %t \"%r\" %>s %D'"),
    ("", "format = 'syslog'"),
    ("(k TEXT, n BIGINT)", r"format = 'regex', pattern = '^(?P<k>\S*)(?: (?P<n>\S+))?'"),
    (COLUMNS, "format = 'logfmt', unwrap = 'cri'"),
    (COLUMNS, "format = 'json', unwrap = 'docker'"),
    ("", "format = 'access', unwrap = '/message'"),
    (COLUMNS, "format = 'csv', unwrap = 'cri'"),
    (COLUMNS, "format = 'w3c'"),
    (COLUMNS, "format = 'json', records = '/a/r', on_bad_value = 'null'"),
    (LABELLED, "format = 'logfmt', unwrap = 'cri', record_start = '^k', unmatched = 'keep'"),
    (LABELLED, "format = 'json', unwrap = 'syslog', ansi = 'strip', skip = 'x$'"),
    (LABELLED, "format = 'json', unwrap = '/m', records = '/r'"),
];

static DECODERS: LazyLock<[Decoder; STREAMS.len()]> = LazyLock::new(|| {
    STREAMS.map(|(columns, options)| {
        let sql = format!("CREATE STREAM s {columns} WITH ({options})");
        let catalog = Catalog::default().apply(&sql, &Formats).unwrap().catalog;
        Decoder::new(catalog.stream("s").unwrap()).unwrap()
    })
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| match input {
    [] => {}
    [b'z', sample @ ..] => {
        if let Ok(sql) = infer("sample", sample, NOW_MICROS, Some("Asia/Tokyo")) {
            let applied = Catalog::default().apply(&sql, &Formats);
            assert!(applied.is_ok(), "{sql}\n{:?}", applied.err());
        }
    }
    [choice, body @ ..] => {
        let decoder = &DECODERS[usize::from(choice.wrapping_sub(b'a')) % STREAMS.len()];
        decode(decoder, body, None);
        // As the tailer sends it: in two parts, cut at a record's end.
        assert!(decoder.first_record_end(body).is_none_or(|end| end <= body.len()));
        let (first, rest) = body.split_at(decoder.whole_records(body, &body[..body.len() / 2]));
        decode(decoder, rest, decode(decoder, first, None).as_deref());
    }
});

/// Checks that the counts are true and that the batches survive the log. Returns the decoder's state.
fn decode(decoder: &Decoder, body: &[u8], decoder_state: Option<&str>) -> Option<String> {
    let mut batches = Vec::new();
    let Ok(decoded) = decoder.decode(body, NOW_MICROS, decoder_state, &mut |it| batches.push(it))
    else {
        assert!(batches.is_empty());
        return None;
    };
    assert_eq!(decoded.accepted, batches.iter().map(|it| it.rows() as u64).sum::<u64>());
    assert_eq!(decoded.rejects.len() as u64, decoded.rejected.min(100));
    batches.iter().for_each(read_values);

    let mut builder = RecordBuilder::new(cougar_sql::batch::BatchVersion::V2, 0);
    batches.iter().for_each(|batch| builder.add(batch));
    let written = builder.finish(&Entry::Events(Events::default()));
    assert_eq!(record::batches(&written).count(), batches.len());
    for (read, batch) in record::batches(&written).map(Result::unwrap).zip(&batches) {
        assert_eq!(read.micros(), batch.micros());
        for (read, column) in read.columns.iter().zip(&batch.columns) {
            assert!((0..batch.rows()).all(|row| read.value(row) == column.value(row)));
        }
    }
    decoded.decoder_state
}
