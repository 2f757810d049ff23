//! Labels, the whole record as a column, and records that do not parse.

use super::*;
use crate::format::{Arrival, Framing, Messages};

#[test]
fn a_label_comes_from_the_request_and_never_from_the_line() {
    let definition = "(host TEXT FROM LABEL 'host', rack BIGINT FROM LABEL 'rack', \
        dc TEXT FROM LABEL 'dc', n BIGINT)";
    let (body, labels) =
        (b"{\"host\":\"line\",\"dc\":\"x\",\"n\":1}\n{}", [("host", "é 1"), ("rack", "7")]);
    check_body(definition, body, Framing::Lines, &labels, &["é 1|7|NULL|1", "é 1|7|NULL|NULL"]);
    check_body(
        definition,
        b"{}",
        Framing::Lines,
        &[("rack", "top")],
        &["line 1: rack: \"top\" is not"],
    );
}

#[test]
fn a_table_is_read_beside_labels() {
    let columns = "(host TEXT FROM LABEL 'host', a TEXT, line TEXT FROM LINE, b BIGINT)";
    for (options, body) in [("header = false", "x,1"), ("header = true", "a,host,b\nx,y,1")] {
        let definition = format!("{columns} WITH (format = 'csv', {options})");
        let wanted = format!("h|x|{}|1", body.lines().last().unwrap());
        check_body(&definition, body.as_bytes(), Framing::Lines, &[("host", "h")], &[&wanted]);
    }
}

#[test]
fn each_envelope_gives_its_labels() {
    let columns = "(ts TIMESTAMP FROM LABEL 'time', a TEXT FROM LABEL 'stream', \
        b TEXT FROM LABEL 'host', n BIGINT)";
    for (unwrap, body, wanted) in [
        (
            "cri",
            "2024-03-05T10:00:00Z stderr P n=\n2024-03-05T10:00:01Z stderr F 1",
            "stderr|sender",
        ),
        (
            "docker",
            r#"{"log":"n=1\n","stream":"stdout","time":"2024-03-05T10:00:00Z"}"#,
            "stdout|sender",
        ),
        ("/message", r#"{"message":"n=1","host":"own","time":1709632800}"#, "NULL|own"),
        ("/a/m", r#"{"host":"outer","a":{"m":"n=1","stream":2,"time":1709632800}}"#, "2|sender"),
        ("syslog", "<14>1 2024-03-05T10:00:00Z own app - - - n=1", "NULL|own"),
        (r"^(?P<host>\S+) \| (?P<time>\S+) ", "own | 2024-03-05T10:00:00Z n=1", "NULL|own"),
    ] {
        let definition =
            format!("{columns} WITH (format = 'logfmt', time = 'ts', unwrap = '{unwrap}')");
        let wanted = format!("2024-03-05T10:00:00Z|{wanted}|1");
        check_body(&definition, body.as_bytes(), Framing::Lines, &[("host", "sender")], &[&wanted]);
    }
    let nested = "(pod TEXT FROM LABEL '/k8s/pod', n BIGINT) WITH (unwrap = '/log')";
    check(nested, r#"{"log":"{\"n\":1}","k8s":{"pod":"web"}}"#, &["web|1"]);
}

#[test]
fn each_row_keeps_its_own_labels_among_many_rejected_ones() {
    let line = |id: usize| match id % 7 {
        3 => format!("{id} stdout F {{\"id\":\"bad\"}}\n"),
        5 => format!("{id} stdout F\n"),
        _ => format!("{id} stdout F {{\"id\":{id}}}\n"),
    };
    let decoder = decoder(
        "(a TEXT FROM LABEL 'time', b BIGINT FROM LABEL 'time', id BIGINT) WITH (unwrap = 'cri')",
    );
    let (batches, _) = batches(&decoder, String::from_iter((0..30_000).map(line)).as_bytes(), None);
    let wanted =
        (0..30_000).filter(|id| ![3, 5].contains(&(id % 7))).map(|id| format!("{id}|{id}|{id}"));
    assert!(rows(&batches).into_iter().eq(wanted));
}

#[test]
fn a_record_that_does_not_parse_may_count_if_it_has_a_time() {
    let options = "WITH (unwrap = 'cri', time = 'ts', unmatched = 'keep')";
    let body = "1 stdout F {\"ts\":5,\"a\":\"x\"}\n2 stderr F {\"a\":\"y\", panic\n3 stdout F # up\n4 stdout F \nno stdout F ?";
    let wanted = [
        r#"1970-01-01T00:00:01Z|x|{"ts":5,"a":"x"}"#,
        r#"1970-01-01T00:00:02Z|NULL|{"a":"y", panic"#,
        "1970-01-01T00:00:03Z|NULL|# up",
        "line 5: ts: \"no\" is not",
    ];
    let labelled =
        format!("(ts TIMESTAMP FROM LABEL 'time', a TEXT, line TEXT FROM LINE) {options}");
    assert_eq!(check(&labelled, body, &wanted).skipped, 1);
    let wanted = ["1970-01-01T00:00:05Z", "line 2: invalid JSON", "line 5: "];
    check(&format!("(ts TIMESTAMP) {options}"), body, &wanted);
    check(
        "(a TEXT, b TEXT) WITH (format = 'csv', unmatched = 'keep')",
        "a,b\n1,2,3\n",
        &["NULL|NULL"],
    );
}

#[test]
fn a_syslog_message_is_one_record_with_its_peer() {
    let mut messages = Messages::default();
    messages.push(
        "::1",
        b"<14>1 2024-03-05T10:00:00Z h a - - - two\nlines \xff\r\n",
        Arrival::Whole,
    );
    messages.push("::2", b"\n", Arrival::Whole);
    messages.push("::3", b"# no syslog", Arrival::Whole);
    messages.push("::4", b"<14>1 2024-03-05T10:00:00Z h a - - - ha", Arrival::CutOff);
    messages.push("::5", b"<14>", Arrival::TooLong);
    let wanted = [
        "::1|two\nlines \u{fffd}|2024-03-05T10:00:00Z",
        "line 2: the line does not start with a syslog time",
        "line 3: the connection from ::4 ended",
        "line 4: the line is over the limit",
    ];
    let definition = "(peer TEXT FROM LABEL 'peer', message TEXT) WITH (format = 'syslog')";
    check_body(definition, &messages.body, Framing::Messages, &[], &wanted);
}

#[test]
fn a_definition_reads_back_as_it_is_shown_and_stored() {
    let shown = "CREATE STREAM s (\n  a TEXT FROM LABEL 'it''s',\n  b TEXT FROM LINE,\n  \
        c TEXT FROM 'line',\n  d TEXT FROM 'label'\n)";
    let written = "CREATE STREAM s (a TEXT from label 'it''s', b TEXT from line, c TEXT FROM 'line', d TEXT FROM label)";
    let catalog = Catalog::default().apply(written, &Formats).unwrap().catalog;
    assert_eq!(catalog.stream("s").unwrap().sql, shown);
    let stored: Catalog = serde_json::from_str(&serde_json::to_string(&catalog).unwrap()).unwrap();
    assert_eq!(stored.stream("s"), catalog.stream("s"));
    assert!(crate::format::version_2_feature(stored.stream("s").unwrap()).is_some());
    assert_eq!(
        crate::format::version_2_feature(&stream("WITH (format = 'access')").unwrap()),
        None
    );
}
