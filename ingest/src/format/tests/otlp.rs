//! OTLP, written as JSON and read in both forms. The binary's tests have a real SDK's protobuf.

use serde_json::{Value, json};

use super::*;
use crate::format::{Framing, Labels, protobuf_of_json};

fn pair(key: &str, value: Value) -> Value {
    json!({"key": key, "value": value})
}

fn request(resource: &[Value], records: &[Value]) -> Vec<u8> {
    let scopes = json!([{"logRecords": records, "scope": {"name": "lib"}, "unknown": [1]}]);
    let logs =
        format!(r#"{{"scopeLogs":{scopes},"resource":{}}}"#, json!({"attributes": resource}));
    format!(r#"{{"resourceLogs":[{logs}]}}"#).into()
}

#[track_caller]
fn check_both(definition: &str, request: &[u8], wanted: &[&str]) {
    let protobuf = protobuf_of_json(request).unwrap();
    assert!(protobuf.len() <= request.len());
    check_body(definition, request, Framing::OtlpJson, &[("dc", "fra")], wanted);
    check_body(definition, &protobuf, Framing::OtlpProtobuf, &[("dc", "fra")], wanted);
}

#[test]
fn a_records_own_fields_are_labels() {
    let definition = "(ts TIMESTAMP FROM LABEL 'time', s TEXT FROM LABEL 'severity', t TEXT FROM LABEL 'trace_id', \
        scope TEXT FROM LABEL 'scope', line TEXT FROM LINE) WITH (time = 'ts', unmatched = 'keep')";
    let records = [
        json!({"timeUnixNano": "1709632800123456789", "observedTimeUnixNano": 5, "severityText": "Warn",
            "traceId": "0AF7651916CD43DD8448EB211C80319C", "body": {"stringValue": "two\nlines"}}),
        json!({"observedTimeUnixNano": 1_000_000_000, "severityNumber": 18, "traceId": "", "body": null}),
        json!({"body": {"intValue": "7"}}),
        json!({"timeUnixNano": "9000000000000000000"}),
    ];
    let wanted = [
        "2024-03-05T10:00:00.123456Z|Warn|0af7651916cd43dd8448eb211c80319c|lib|two\nlines",
        "1970-01-01T00:00:01Z|ERROR|NULL|lib|",
        "line 3: ts: the line has no time",
        "line 4: ts: \"2255-03-14T16:00:00Z\" is over a day in the future",
    ];
    check_both(definition, &request(&[], &records), &wanted);
}

#[test]
fn attributes_of_every_kind_fill_columns_of_every_type() {
    let definition = "(t TEXT FROM LABEL 'v', n BIGINT FROM LABEL 'v', x DOUBLE FROM LABEL 'v', \
        b BOOLEAN FROM LABEL 'v', dc TEXT FROM LABEL 'dc') WITH (on_bad_value = 'null')";
    let values = [
        json!({"intValue": "-12"}),
        json!({"doubleValue": 0.5}),
        json!({"doubleValue": "NaN"}),
        json!({"stringValue": "3"}),
        json!({"boolValue": true}),
        json!({"bytesValue": "aGk="}),
        json!({"arrayValue": {"values": [{"intValue": 1}, {}]}}),
        json!({}),
    ];
    let records =
        values.map(|value| json!({"attributes": [pair("other", json!({})), pair("v", value)]}));
    let wanted = [
        "-12|-12|-12|NULL|fra",
        "0.5|NULL|0.5|NULL|fra",
        "NaN|NULL|NULL|NULL|fra",
        "3|3|3|NULL|fra",
        "true|NULL|NULL|true|fra",
        "hi|NULL|NULL|NULL|fra",
        "[1,null]|NULL|NULL|NULL|fra",
        "shared|NULL|NULL|NULL|fra",
    ];
    check_both(
        definition,
        &request(&[pair("v", json!({"stringValue": "shared"}))], &records),
        &wanted,
    );
}

#[test]
fn a_body_is_read_in_the_streams_format() {
    let map = json!({"kvlistValue": {"values": [pair("n", json!({"intValue": 2})), pair("\"", json!({}))]}});
    let bodies = [json!({"stringValue": "{\"n\":1}"}), map, json!({"stringValue": "# text"})];
    let request = request(&[], &bodies.map(|body| json!({"body": body})));
    check_both("(n BIGINT)", &request, &["1", "2", "line 3: "]);
}

#[test]
fn a_resources_labels_reach_all_its_records_and_no_others() {
    let logs = |name: Option<&str>| {
        let attributes = Vec::from_iter(name.map(|it| pair("s", json!({"stringValue": it}))));
        json!({"resource": {"attributes": attributes}, "scopeLogs": [{"logRecords": vec![json!({}); 12_000]}]})
    };
    let long = "x".repeat(9_000);
    let body =
        json!({"resourceLogs": [logs(Some("a")), logs(None), logs(Some(&long)), logs(Some("b"))]});
    let (rows, counts) =
        read_body("(s TEXT FROM LABEL 's')", body.to_string().as_bytes(), Framing::OtlpJson, &[]);
    assert_eq!(rows, ["a", "NULL", "b"].map(|it| vec![it; 12_000]).concat());
    assert!(counts.rejected == 12_000 && counts.rejects[0].reason.contains("8 KiB"));
}

#[test]
fn a_faulty_request_is_refused_whole() {
    let decoder = decoder("(v TEXT FROM LABEL 'v', line TEXT FROM LINE) WITH (unmatched = 'keep')");
    let decode = |bytes: &[u8], framing| {
        let body = Body { pieces: &[bytes], framing, labels: &Labels::new() };
        decoder.decode_body(body, NOW, None, &mut drop).map_err(|error| error.to_string())
    };
    let deep = (0..40).fold(json!({}), |value, _| json!({"arrayValue": {"values": [value]}}));
    for (body, wanted) in [
        (br#"{"resource_logs":[]}"#.to_vec(), "such as resourceLogs"),
        (
            request(&[], &[json!({"timeUnixNano": "soon"})]),
            "timeUnixNano has a value of the wrong kind",
        ),
        (request(&[], &[json!({"body": deep})]), "nested over 32 deep"),
        (b"{}{}".to_vec(), "cannot be read as an OTLP request"),
    ] {
        let message = decode(&body, Framing::OtlpJson).unwrap_err();
        assert!(message.contains(wanted), "{message}");
    }
    // A scope of 1,000,001 records, each of two bytes, in a resource.
    let many = [&b"\x0a\x86\x89\x7a\x12\x82\x89\x7a"[..], &b"\x12\0".repeat(1_000_001)].concat();
    assert!(decode(&many, Framing::OtlpProtobuf).unwrap_err().contains("over 1,000,000"));

    let value = json!({"kvlistValue": {"values": [pair("é", json!({"stringValue": "é"}))]}});
    let record =
        json!({"body": value, "attributes": [pair("v", value.clone())], "timeUnixNano": 1});
    let (sound, random) =
        (protobuf_of_json(&request(&[], &[record])).unwrap(), &mut fastrand::Rng::with_seed(1));
    for _ in 0..3_000 {
        let mut damaged = sound.clone();
        damaged[random.usize(..sound.len())] = random.u8(..);
        let counts = decode(&damaged, Framing::OtlpProtobuf).unwrap_or_default();
        assert!(counts.accepted + counts.rejected <= 2 && counts.skipped == 0);
    }
}
