//! OTLP in both its forms, and syslog's frames. The first byte picks: `j`, `p`, or a size of the reads.
#![no_main]

use std::sync::LazyLock;

use cougar_aggregator::catalog::Catalog;
use cougar_fuzz::{NOW_MICROS, read_values};
use cougar_ingest::format::{Body, Decoded, Decoder, Formats, Framing, Messages, SyslogFrames};
use cougar_ingest::format::{Unreadable, protobuf_of_json};

const STREAM: &str = "CREATE STREAM s (
    ts TIMESTAMP FROM LABEL 'time', severity TEXT FROM LABEL 'severity', id TEXT FROM LABEL 'trace_id',
    peer TEXT FROM LABEL 'peer', v TEXT FROM LABEL 'v', n BIGINT FROM LABEL 'v', k TEXT, line TEXT FROM LINE
) WITH (unmatched = 'keep', on_bad_value = 'null')";

static DECODER: LazyLock<Decoder> = LazyLock::new(|| {
    let catalog = Catalog::default().apply(STREAM, &Formats).unwrap().catalog;
    Decoder::new(catalog.stream("s").unwrap()).unwrap()
});

fn decode(bytes: &[u8], framing: Framing) -> Result<Decoded, Unreadable> {
    let pieces = [bytes];
    let body = Body { framing, ..Body::of_lines(&pieces) };
    DECODER.decode_body(body, NOW_MICROS, None, &mut |batch| read_values(&batch))
}

fn messages(bytes: &[u8], read_bytes: usize) -> Messages {
    let (mut frames, mut messages) = (SyslogFrames::default(), Messages::default());
    for piece in bytes.chunks(read_bytes) {
        frames.pending.extend_from_slice(piece);
        frames.split(|message, arrival| messages.push("::1", message, arrival));
    }
    frames.finish(true, |message, arrival| messages.push("::1", message, arrival));
    messages
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| match input {
    [] => {}
    [b'j', request @ ..] => {
        if let Ok(protobuf) = protobuf_of_json(request) {
            assert_eq!(
                decode(request, Framing::OtlpJson),
                decode(&protobuf, Framing::OtlpProtobuf)
            );
        }
    }
    [b'p', request @ ..] => drop(decode(request, Framing::OtlpProtobuf)),
    [size, bytes @ ..] => {
        let Messages { body, count } = messages(bytes, usize::from(*size) + 1);
        let decoded = decode(&body, Framing::Messages).unwrap();
        assert_eq!(decoded.accepted + decoded.rejected + decoded.skipped, count);
    }
});
