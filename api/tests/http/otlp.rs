//! OTLP's replies, which tell a sender whether to try again.

use std::time::Duration;

use cougar_api::{Auth, Limits, ServerConfig};
use cougar_ingest::format::protobuf_of_json;
use serde_json::json;

use crate::support::{LINE, Site};

const LOGS: &str = "POST /v1/otlp/s/v1/logs";
const JSON: &str = "Content-Type: application/json; charset=utf-8";
const PROTOBUF: &str = "Content-Type: application/x-protobuf";

fn request(lines: &[&str]) -> String {
    let records = Vec::from_iter(lines.iter().map(|line| json!({"body": {"stringValue": line}})));
    json!({"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}).to_string()
}

#[test]
fn success_is_whole_or_partial_in_the_requests_own_type() {
    let site = Site::new();
    assert_eq!(site.call(LOGS, &[JSON], request(&[LINE])).ok(), json!({}));
    let message = "record 1: ts: the line has no time";
    let partial = json!({"partialSuccess": {"rejectedLogRecords": "2", "errorMessage": message}});
    assert_eq!(site.call(LOGS, &[JSON], request(&["{}", "{}"])).ok(), partial);

    let export = |lines| {
        site.client().export_logs("s", &protobuf_of_json(request(lines).as_bytes()).unwrap())
    };
    assert_eq!(export(&[LINE]).unwrap(), b"");
    assert_eq!(
        export(&["{}", LINE]).unwrap(),
        [b"\x0a\x26\x08\x01\x12\x22", message.as_bytes()].concat()
    );
    assert_eq!(site.call(LOGS, &[PROTOBUF], "").headers["content-type"], "application/x-protobuf");
    assert_eq!((site.accepted(), site.client().stream("s").unwrap().rejected), (3, 3));
}

#[test]
fn a_lasting_refusal_is_a_status_message() {
    let site = Site::new();
    let refusal = |reply: crate::support::Reply| (reply.status, reply.json()["code"].clone());
    assert_eq!(refusal(site.call(LOGS, &[JSON], "{")), (400, json!(3)));
    assert_eq!(refusal(site.call("POST /v1/otlp/z/v1/logs", &[JSON], "{}")), (404, json!(5)));
    let reply = site.call(LOGS, &[PROTOBUF], "\x0a\x05");
    assert!(reply.status == 400 && reply.body.starts_with("\x08\x03\x12"), "{reply:?}");
    site.call(LOGS, &[], "{}").refused(415, "application/x-protobuf");

    let auth = Auth::Tokens("read r".parse().unwrap());
    let guarded = Site::with(ServerConfig { auth, ..ServerConfig::default() });
    assert_eq!(refusal(guarded.call(LOGS, &[JSON], "{}")), (401, json!(16)));
    assert_eq!(
        refusal(guarded.call(LOGS, &[JSON, "Authorization: Bearer r"], "{}")),
        (403, json!(7))
    );
}

#[test]
fn whatever_may_pass_gets_a_status_that_senders_retry() {
    let recovering = Site::recovering(ServerConfig::default()).call(LOGS, &[JSON], "{}");
    let site =
        Site::limited(Limits { stall_timeout: Duration::from_millis(50), ..Limits::default() });
    let mut socket = site.connect();
    socket.head(LOGS, &[JSON, "Content-Length: 9"]);
    for reply in [recovering, socket.reply()] {
        assert_eq!(
            (reply.status, &*reply.headers["retry-after"], &reply.json()["code"]),
            (503, "1", &json!(14))
        );
    }
}
