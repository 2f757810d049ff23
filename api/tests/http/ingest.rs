//! Bodies, their encodings and limits, and the three kinds of delivery.

use std::io::Write;
use std::time::Duration;

use cougar_api::{ClientError, Limits, ServerConfig};
use cougar_engine::{Delivery, SourceRange};
use serde_json::json;

use crate::support::{INGEST, LINE, Site, eventually};

const GZIP: &str = "Content-Encoding: gzip";
const ZSTD: &str = "Content-Encoding: zstd";

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn zstd(text: &str) -> Vec<u8> {
    zstd::encode_all(text.as_bytes(), 1).unwrap()
}

#[test]
fn the_bodies_of_curl_vector_and_fluent_bit_count() {
    let site = Site::new();
    let accepted =
        |headers: &[&str], body: &[u8]| site.call(INGEST, headers, body).ok()["accepted"].take();
    // curl --data-binary, of a plain file and of a gzipped one.
    let form = "Content-Type: application/x-www-form-urlencoded";
    assert_eq!(accepted(&[form], LINE.trim_end().as_bytes()), 1);
    assert_eq!(accepted(&[form], &gzip(LINE)), 1);
    // curl -T -, which waits for leave to send, and then sends chunks that split lines.
    let mut socket = site.connect();
    socket.head(INGEST, &["Transfer-Encoding: chunked", "Expect: 100-continue"]);
    assert_eq!(socket.reply().status, 100);
    let text = LINE.repeat(5000);
    [&text[..7], &text[7..100_001], &text[100_001..], ""]
        .into_iter()
        .for_each(|chunk| socket.send_chunk(chunk));
    assert_eq!(socket.reply().ok()["accepted"], 5000);
    // Vector: one array on one line, longer than a line may be.
    let event =
        r#"{"host":"web","k":"a","source_type":"file","ts":"2023-11-14T22:13:20.123456789Z"}"#;
    let array = format!("[{}]", vec![event; 15_000].join(","));
    assert_eq!(accepted(&["Content-Type: application/json", ZSTD], &zstd(&array)), 15_000);
    // Fluent Bit: json_lines, json, and its default of msgpack.
    let record = r#"{"ts":1700000000.123456,"k":"a","v":1}"#;
    let ndjson = "Content-Type: application/x-ndjson";
    assert_eq!(accepted(&[ndjson, GZIP], &gzip(&format!("{record}\n{record}\n"))), 2);
    assert_eq!(accepted(&[], format!("[{record},{record}]").as_bytes()), 2);
    let msgpack = b"\x92\x92\xd7\x00\x65\x53\xf1\x00\x00\x00\x00\x00\x80\x81\xa1k\xa1a";
    site.call(INGEST, &["Content-Type: application/msgpack"], msgpack).refused(415, "json");
    site.call(INGEST, &[], msgpack).refused(415, "json");
    assert_eq!(site.get("/v1/query/totals").ok()["rows"][0]["n"], 20_006);
}

#[test]
fn shippers_envelopes_around_raw_lines_count() {
    let site = Site::new();
    let raw = r#"192.0.2.1 - - [14/Nov/2023:22:13:20 +0000] "GET / HTTP/1.1" 200 5 "-" "curl""#;
    let vector = json!([{"message": raw, "timestamp": "2023-11-14T22:13:21Z"}]).to_string();
    let fluent_bit = format!("{}\n", json!({"date": 1_700_000_001.5, "log": raw}));
    for (field, header, body) in
        [("message", ZSTD, zstd(&vector)), ("log", GZIP, gzip(&fluent_bit))]
    {
        let options = format!("format = 'access', unwrap = '/{field}'");
        site.client().sql(&format!("CREATE STREAM {field} WITH ({options})")).unwrap();
        let reply = site.call(&format!("POST /v1/ingest/{field}"), &[header], body);
        assert_eq!(reply.ok()["accepted"], 1);
    }
}

#[test]
fn packed_bodies_count_whole_or_not_at_all() {
    let site = Site::new();
    for (header, packed) in [(GZIP, gzip(LINE)), (ZSTD, zstd(LINE))] {
        let three = packed.repeat(3);
        assert_eq!(site.call(INGEST, &[header], &three).ok()["accepted"], 3);
        site.call(INGEST, &[header], &three[..three.len() - 3]).refused(400, "cannot unpack");
        site.call(INGEST, &[header], LINE).refused(400, "cannot unpack");
    }
    let mut wide = zstd::Encoder::new(Vec::new(), 1).unwrap();
    wide.window_log(24).unwrap();
    wide.write_all(LINE.as_bytes()).unwrap();
    site.call(INGEST, &[ZSTD], wide.finish().unwrap()).refused(400, "8 MiB");
    site.call(INGEST, &["Content-Encoding: br"], LINE).refused(415, "gzip and zstd");
    site.call(INGEST, &[GZIP, ZSTD], LINE).refused(415, "gzip and zstd");
    assert_eq!(site.accepted(), 6);
}

#[test]
fn the_size_limit_is_exact_in_every_form() {
    let most = LINE.repeat(100);
    let site = Site::limited(Limits { body_bytes: most.len(), ..Limits::default() });
    let each_form = |text: &str| {
        let mut socket = site.connect();
        socket.head(INGEST, &["Transfer-Encoding: chunked"]);
        [text, ""].into_iter().for_each(|chunk| socket.send_chunk(chunk));
        let packed = [(GZIP, gzip(text)), (ZSTD, zstd(text)), ("Accept: */*", text.into())];
        let replies = packed.map(|(header, body)| site.call(INGEST, &[header], body));
        replies.into_iter().chain([socket.reply()])
    };
    each_form(&most).for_each(|reply| assert_eq!(reply.ok()["accepted"], 100));
    each_form(&format!("{most}\n")).for_each(|reply| drop(reply.refused(413, "3200 bytes")));
    assert_eq!(site.accepted(), 400);
}

#[test]
fn a_client_that_is_still_sending_can_read_its_refusal() {
    let site = Site::new();
    let huge = vec![b'\n'; (64 << 20) + 1];
    let reply = site.call(INGEST, &[], &huge);
    reply.refused(413, "64 MiB");
    assert_eq!(reply.headers["connection"], "close");
    let client = site.client();
    let refusal = client.ingest("s", &huge, &Delivery::AtLeastOnce).unwrap_err();
    assert!(matches!(refusal, ClientError::Refused { status: 413, .. }), "{refusal:?}");
    client.ready().unwrap();
    // One that asks first is spared the sending.
    let mut socket = site.connect();
    socket.head(INGEST, &["Content-Length: 99999999999", "Expect: 100-continue"]);
    socket.reply().refused(413, "64 MiB");
}

#[test]
fn a_body_waits_briefly_for_memory_and_then_gets_503() {
    let site =
        Site::limited(Limits { memory_wait: Duration::from_millis(50), ..Limits::default() });
    let mut hog = site.service.reserve();
    assert!(site.get("/metrics").body.contains("cougar_ingest_refusing 0"));
    assert!(hog.resize(hog.limit() - 1000));
    site.call(INGEST, &[], LINE.repeat(100)).refused(503, "memory");
    site.call(INGEST, &[GZIP], gzip(&LINE.repeat(100))).refused(503, "memory");
    assert!(site.get("/metrics").body.contains("cougar_ingest_refusing 1"));
    assert!(site.client().status().unwrap().node.refusing.unwrap().contains("memory for bodies"));
    drop(hog);
    site.call(INGEST, &[], LINE.repeat(100)).ok();
    assert_eq!((site.accepted(), site.service.status().memory.requests_bytes), (100, 0));
}

#[test]
fn slow_uploads_hold_only_what_they_have_sent() {
    let (site, sent) = (Site::new(), LINE.repeat(1000));
    let held = || site.service.status().memory.requests_bytes as usize;
    let _slow = ["Content-Length: 66400000"; 8].map(|length| {
        let mut socket = site.connect();
        socket.head(INGEST, &[length]);
        socket.send(&sent);
        socket
    });
    eventually("their bytes are counted", || held() >= 8 * sent.len());
    assert_eq!(site.call(INGEST, &[], LINE.repeat(20_000)).ok()["accepted"], 20_000);
    assert!(held() < 32 * sent.len());
}

#[test]
fn bodies_that_together_outgrow_their_memory_take_turns() {
    let site = Site::limited(Limits { memory_wait: Duration::from_secs(25), ..Limits::default() });
    let mut hog = site.service.reserve();
    assert!(hog.resize(hog.limit() - (3 << 20)));
    let body = LINE.to_owned() + &" ".repeat(900_000);
    std::thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| site.call(INGEST, &[], &body).ok());
        }
    });
    assert_eq!(site.accepted(), 16);
}

#[test]
fn a_packed_body_that_needs_much_of_the_memory_is_measured_before_it_is_unpacked() {
    let limits = Limits { body_bytes: 8 << 20, ..Limits::default() };
    let site = Site::with_memory(ServerConfig { limits, ..ServerConfig::default() }, 16 << 20);
    let text = (LINE.to_owned() + &" ".repeat((512 << 10) - LINE.len() - 1) + "\n").repeat(16);
    let (most, bomb) = (zstd(&text), zstd(&text).repeat(1000));
    site.call(INGEST, &[], bomb).refused(413, "8 MiB");
    assert_eq!(site.call(INGEST, &[], most).ok()["accepted"], 16);
}

#[test]
fn rejected_lines_are_reported_and_alone_get_422() {
    let site = Site::new();
    let bad = "{\"ts\":1700000000,\"v\":\"lots\"}\n";
    let mixed = site.call(INGEST, &[], format!("{LINE}\n{bad}")).ok();
    assert_eq!([&mixed["accepted"], &mixed["skipped"], &mixed["errors"][0]["line"]], [1, 1, 3]);
    assert_eq!(site.call(INGEST, &[], bad).refused(422, "lots")["rejected"], 1);
    assert_eq!(site.call(INGEST, &["Idempotency-Key: k"], bad).ok()["rejected"], 1);
    assert_eq!(site.call(INGEST, &[], "").ok()["accepted"], 0);
    assert_eq!(site.client().rejects("s").unwrap().len(), 3);
}

#[test]
fn a_repeated_key_counts_once() {
    let (site, key) = (Site::new(), Delivery::IdempotencyKey("clé 1".into()));
    let send = || site.client().ingest("s", LINE.as_bytes(), &key).unwrap();
    assert_eq!([send(), send()].map(|it| (it.accepted, it.duplicate)), [(1, false), (0, true)]);
}

#[test]
fn a_source_resumes_from_its_position() {
    let site = Site::new();
    let (client, id, length) = (site.client(), "web 1:/var/log/é%.log", LINE.len() as u64);
    let send = |offset| {
        let (note, size) = (Some("{\"sum\": 7}".into()), Some(length * 3));
        let range = SourceRange { id: id.into(), offset, note, size, ..SourceRange::default() };
        client.ingest("s", LINE.as_bytes(), &Delivery::Source(range))
    };
    assert_eq!(send(0).unwrap().offset, Some(length));
    assert!(send(0).unwrap().duplicate);
    assert!(matches!(send(5), Err(ClientError::WrongOffset { offset, .. }) if offset == length));
    let source = client.sources("s").unwrap().remove(0);
    let expected = (id, Some(length * 2), Some("{\"sum\": 7}"));
    assert_eq!((&*source.id, source.lag, source.note.as_deref()), expected);
    client.forget_source("s", id).unwrap();
    assert_eq!(client.sources("s").unwrap(), []);

    let at = |offset: u64| ["Cougar-Source: b".to_owned(), format!("Cougar-Offset: {offset}")];
    let packed = site.call(INGEST, &[GZIP, &at(0)[0], &at(0)[1]], gzip(LINE));
    assert_eq!(packed.ok()["offset"], length);
    let gap = site.call(INGEST, &[&at(99)[0], &at(99)[1]], LINE);
    assert_eq!(gap.refused(409, "")["offset"], json!(length));
}

#[test]
fn a_source_can_pass_over_bytes_with_or_without_a_rejection() {
    let site = Site::new();
    let discard = |offset, end, reason: &str| {
        let (id, end, discard) = ("a".into(), Some(end), Some(reason.into()));
        let range = SourceRange { id, offset, end, discard, ..SourceRange::default() };
        let receipt = site.client().ingest("s", LINE.as_bytes(), &Delivery::Source(range)).unwrap();
        (receipt.accepted, receipt.rejected, receipt.offset)
    };
    assert_eq!(discard(0, 5000, "too long"), (0, 1, Some(5000)));
    assert_eq!(discard(5000, 9000, ""), (0, 0, Some(9000)));
}

#[test]
fn muddled_delivery_headers_are_refused() {
    let site = Site::new();
    let long = format!("Idempotency-Key: {}", "k".repeat(1025));
    let cases: [(&[&str], &str); 8] = [
        (&["Cougar-Source: a"], "needs Cougar-Offset"),
        (&["Cougar-Offset: 0"], "needs Cougar-Source"),
        (&["Cougar-Source: a", "Cougar-Offset: -1"], "whole number"),
        (&["Cougar-Source: a", "Cougar-Offset: 18446744073709551615"], "whole number"),
        (&["Cougar-Source: a", "Cougar-Offset: 0", "Idempotency-Key: k"], "not both"),
        (&["Idempotency-Key: a", "Idempotency-Key: b"], "only once"),
        (&["Idempotency-Key:"], "empty"),
        (&[&long], "1024 bytes"),
    ];
    for (headers, cause) in cases {
        site.call(INGEST, headers, LINE).refused(400, cause);
    }
    assert_eq!(site.accepted(), 0);
}

#[test]
fn many_clients_with_a_line_each_all_count() {
    let site = Site::new();
    let client = site.client();
    let send = |_| drop(client.ingest("s", LINE.as_bytes(), &Delivery::AtLeastOnce).unwrap());
    std::thread::scope(|scope| (0..64).for_each(|_| drop(scope.spawn(|| (0..10).for_each(send)))));
    assert_eq!(site.get("/v1/query/totals").ok()["rows"][0]["n"], 640);
}

/// Fluent Bit sends a chunk again for ever if the reply and its headers are over 4,096 bytes.
#[test]
fn a_reply_to_a_shipper_is_short_however_many_lines_are_rejected() {
    let site = Site::new();
    let bad = format!("{}\n", json!({"ts": 1_700_000_000, "v": "\u{1}\"".repeat(100)})).repeat(200);
    for (body, status) in [(format!("{bad}{LINE}"), 200), (bad.clone(), 422)] {
        let reply = site.call(INGEST, &[], body);
        let json = reply.json();
        assert_eq!((reply.status, &json["rejected"]), (status, &json!(200)));
        assert_eq!(json["errors"][1]["line"], 2);
        assert!(json.to_string().len() < 3 << 10);
    }
    let keyed = site.call(INGEST, &["Idempotency-Key: a"], bad).ok();
    assert_eq!(keyed["errors"][99]["line"], 100);
}

#[test]
fn labels_come_in_a_header() {
    let site = Site::new();
    let sql = "CREATE STREAM l (host TEXT FROM LABEL 'host');
        CREATE VIEW hosts AS SELECT host, count(*) AS n FROM l GROUP BY host";
    site.client().sql(sql).unwrap();
    let post =
        |labels: &str| site.call("POST /v1/ingest/l", &[&format!("Cougar-Labels: {labels}")], "{}");
    post("dc=fra&host=caf%C3%A9+1%261").ok();
    post("host=a&host=b").refused(400, "\"host\" twice");
    post("host=%ff").refused(400, "UTF-8");
    post(&"x".repeat(20_000)).refused(400, "at most 16384 bytes");
    let labels = [("host".into(), "café 1&1".into())].into();
    site.client().ingest_labelled("l", b"{}", &Delivery::AtLeastOnce, &labels).unwrap();
    let rows = &site.get("/v1/query/hosts?by=host").ok()["rows"];
    assert_eq!(*rows, serde_json::json!([{"host": "café 1&1", "n": 2}]));
}
