//! Records that are not one line each, and lines that need cleaning.

use super::*;
use crate::format::MAX_LINE_BYTES;

const JOINED: &str =
    r"(n BIGINT, record TEXT FROM LINE) WITH (format = 'logfmt', record_start = '^n=')";

#[test]
fn lines_that_start_no_record_join_the_one_before() {
    let body =
        "# header\n  at old\n  at older\nn=1\r\n  at a\r\n\n# b\n\nn=2\nn=x\n  at c\nn=3\n  at d";
    let wanted = [
        "1|n=1\n  at a\n\n# b",
        "2|n=2",
        "3|n=3\n  at d",
        "line 2: these lines do not match record_start",
        "line 10: n: \"x\" is not",
    ];
    assert_eq!(check(JOINED, body, &wanted).skipped, 1);
}

#[test]
fn a_joined_record_that_is_too_long_goes_alone() {
    let body = format!("n=1\n{}n=2\n", "  at é\n".repeat(MAX_LINE_BYTES / 4));
    check(JOINED, body, &["2|n=2", "line 1: the record is over the limit"]);
}

#[test]
fn a_joined_record_has_the_labels_of_its_first_line_in_any_window() {
    let definition = "(t BIGINT FROM LABEL 'time', record TEXT FROM LINE) \
        WITH (unwrap = 'cri', record_start = '^e', unmatched = 'keep')";
    let record = |id| format!("{id} stderr F e{id}\n{}", "0 stderr F at\n".repeat(9));
    let body = String::from_iter((0..5_000).map(record));
    let wanted = (0..5_000).map(|id| format!("{id}|e{id}{}", "\nat".repeat(9)));
    assert!(rows(&batches(&decoder(definition), body.as_bytes(), None).0).into_iter().eq(wanted));
}

#[test]
fn each_element_of_the_named_array_is_a_line() {
    let body = r#"{"x":[{"n":9}],"a":{"b":[{"n":1}, 5 ,{"n":2}],"c":"}"},"d":{}}{"a":{"b":[]}}
{"a":{}}
junk
{"a":{"b":[{"n":3},{"n"
{"a":{"b":["{\"n\":4}"]}}"#;
    let wanted = [
        "1",
        "2",
        "3",
        "4",
        "line 2: the line is not a JSON object",
        "line 4: there is no array at \"/a/b\"",
        "line 5: there is no array",
        "line 7: the JSON is cut off",
    ];
    check("(n BIGINT) WITH (records = '/a/b')", body, &wanted);
}

#[test]
fn only_an_element_is_held_to_the_limit_of_a_line() {
    let body = format!("{{\"r\":[{}{{}}]}}", "{\"n\":1,\"pad\":\"0123456789\"},".repeat(50_000));
    let (_, counts) = batches(&decoder("(n BIGINT) WITH (records = '/r')"), body.as_bytes(), None);
    assert_eq!((counts.accepted, counts.rejected), (50_001, 0));
}

#[test]
fn an_array_may_hold_envelopes_or_lie_in_one() {
    let columns = "(t BIGINT FROM LABEL 'time', n BIGINT)";
    let outer = format!("{columns} WITH (format = 'logfmt', records = '/r', unwrap = '/m')");
    check(&outer, r#"{"r":[{"m":"n=1","time":5},{"m":"n=2"}]}"#, &["5|1", "NULL|2"]);
    let inner = format!("{columns} WITH (records = '/r', unwrap = 'cri')");
    check(&inner, r#"5 stdout F {"r":[{"n":1},{"n":2}]}"#, &["5|1", "5|2"]);
}

#[test]
fn colours_are_stripped_outside_an_envelope_and_inside() {
    let definition = "(n BIGINT, line TEXT FROM LINE) WITH (format = 'logfmt', ansi = 'strip'";
    check(&format!("{definition})"), "\x1b[1;32mn\x1b[0m=1\x1b[K", &["1|n=1"]);
    check(&format!("{definition}, unwrap = 'docker')"), r#"{"log":"\u001b[2mn=1\n"}"#, &["1|n=1"]);
}

#[test]
fn records_that_match_skip_are_not_events() {
    let definition = "(a TEXT, n BIGINT) WITH (format = 'csv', skip = '^Total,')";
    let counts =
        check(definition, "a,n\nx,1\nTotal,1\nTotals,2\nTotal,3,4\n", &["x|1", "Totals|2"]);
    assert_eq!(counts.skipped, 3);
}

#[test]
fn a_w3c_log_follows_its_latest_fields() {
    let definition =
        "(ts TIMESTAMP, c TEXT FROM 'cs(Cookie)', n BIGINT FROM 'sc-bytes') WITH (format = 'w3c')";
    let body = "early 1\n#Date: 2024-03-05 09:00:00\n#Fields: time cs(Cookie) sc-bytes\n\
        10:00:00 \"a=1; b=\"\"c\"\"\" 5\n10:00:01 \"odd 6 \n10:00:02 a b 7\n\
        #Fields: date time sc-bytes cs(Cookie)\n2024-03-06 10:00:00 - \"x y\"\n\
        #fields\tts\tcs(Cookie)\tsc-bytes\n1709632800.5\t(empty)\t8\n";
    let wanted = [
        "2024-03-05T10:00:00Z|a=1; b=\"c\"|5",
        "2024-03-05T10:00:01Z|\"odd|6",
        "2024-03-06T10:00:00Z|x y|NULL",
        "2024-03-05T10:00:00.5Z||8",
        "line 1: no #Fields line",
        "line 6: the line has 4 fields, and #Fields names 3",
    ];
    check(definition, body, &wanted);
}

#[test]
fn a_layout_may_come_in_pieces_and_take_its_client_from_a_list() {
    let definition = "(client TEXT, http_x_forwarded_for TEXT, status BIGINT)
        WITH (format = 'access', log_format = '$http_x_forwarded_for '
                                              '$status')";
    check(definition, "a, b 200\nc 404\n- 500", &["a|a, b|200", "c|c|404", "NULL|NULL|500"]);
}

#[test]
fn a_time_may_end_in_the_name_of_its_zone() {
    let body = r#"{"t":"10-Jul-2025 12:00:00 Europe/Berlin"}
{"t":"10-Jul-2025 12:00:01 Europe/Berlin"}
{"t":"2025-07-10 12:00:00.5 CEST"}
{"t":"2025-07-10 12:00:00 IST"}"#;
    let wanted =
        ["2025-07-10T10:00:00Z", "2025-07-10T10:00:01Z", "2025-07-10T10:00:00.5Z", "line 4: t: "];
    check("(t TIMESTAMP) WITH (timezone = 'Asia/Tokyo')", body, &wanted);
}

#[test]
fn a_zone_before_the_year_may_be_the_streams_own() {
    let read = |zone, times: &[&str], wanted: &[&str]| {
        let body = String::from_iter(times.iter().map(|time| format!("{{\"t\":\"{time}\"}}\n")));
        check(&format!("(t TIMESTAMP) WITH (timezone = '{zone}')"), &body, wanted);
    };
    let times = ["Tue Mar  5 18:00:00 CST 2024", "Tue Mar  5 18:00:00 CST 2023"];
    read("Asia/Shanghai", &times, &["2024-03-05T10:00:00Z", "2023-03-05T10:00:00Z"]);
    let times = ["Sun Oct 27 01:30:00 BST 2024", "Sun Oct 27 01:30:00 GMT 2024"];
    read("Europe/London", &times, &["2024-10-27T00:30:00Z", "2024-10-27T01:30:00Z"]);
    let times = ["Tue Mar  5 11:00:00 AM CET 2024", "Tue Mar  5 15:30:00 IST 2024"];
    read("UTC", &times, &["2024-03-05T10:00:00Z", "line 2: t: "]);
}

#[test]
fn a_w3c_log_with_no_dates_goes_on_past_midnight() {
    let body = "#Date: 2024-02-28 23:00:00\n#Fields: time n\n23:59:58 1\n00:00:01 2\n23:59:59 3\n\
        00:00:02 4\n20:00:00 5\n02:00:00 6\n";
    let wanted = [
        "2024-02-28T23:59:58Z|1",
        "2024-02-29T00:00:01Z|2",
        "2024-02-28T23:59:59Z|3",
        "2024-02-29T00:00:02Z|4",
        "2024-02-29T20:00:00Z|5",
        "2024-03-01T02:00:00Z|6",
    ];
    check("(ts TIMESTAMP, n BIGINT) WITH (format = 'w3c')", body, &wanted);
}
