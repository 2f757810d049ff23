//! What holds for every format: options, values, limits and batches.

use cougar_sql::batch::{MAX_BATCH_ROWS, Values};

use super::*;
use crate::format::{MAX_LINE_BYTES, Unreadable};

const TIMED: &str = "(ts TIMESTAMP, k TEXT, v BIGINT) WITH (format = 'json', time = 'ts')";

#[test]
fn a_faulty_option_is_refused_with_its_remedy() {
    for (definition, wanted) in [
        ("(a TEXT) WITH (format = 'jsno')", "did you mean \"json\""),
        ("(a TEXT) WITH (timezon = 'UTC')", "did you mean \"timezone\""),
        ("(a TEXT) WITH (pattern = 'x')", "is for format = 'regex'"),
        ("(a TEXT) WITH (time = 'a')", "declare it as TIMESTAMP"),
        ("(ts TIMESTAMP) WITH (time = 'tss')", "did you mean \"ts\""),
        ("(a TEXT) WITH (timezone = 'Paris')", "Europe/Paris"),
        ("(a TEXT) WITH (time_format = 'yyyy-MM-dd')", "strftime"),
        ("(a TEXT) WITH (unwrap = 'message')", "'/message'"),
        ("(a TEXT) WITH (decimal = 'x')", "'.' or ','"),
        ("(a TEXT) WITH (on_bad_value = 'skip')", "'reject' or 'null'"),
        ("(a TEXT) WITH (unmatched = 'drop')", "'reject' or 'keep'"),
        ("(a TEXT) WITH (record_start = '(')", "in record_start is faulty"),
        ("(a TEXT) WITH (format = 'csv', record_start = 'a')", "not for tables"),
        ("(a TEXT) WITH (records = 'Records')", "'/Records'"),
        ("(a TEXT FROM '/a~b')", "~0"),
        ("(a TEXT) WITH (format = 'csv', delimiter = '||')", "one ASCII character"),
        ("(a TEXT) WITH (format = 'csv', header = 'maybe')", "true or false"),
        ("(a TEXT) WITH (format = 'regex')", "needs a pattern"),
        ("(a TEXT) WITH (format = 'regex', pattern = '(')", "unclosed group"),
        ("(levl TEXT) WITH (format = 'regex', pattern = '(?P<level>.)')", "mean \"level\""),
        ("(referrer TEXT) WITH (format = 'access')", "did you mean \"referer\""),
        ("WITH (format = 'access', log_format = '%h %J')", "%J"),
        ("WITH (format = 'access', log_format = '$host$status')", "cannot be told apart"),
    ] {
        let message = stream(definition).unwrap_err();
        assert!(message.contains(wanted), "{definition}: {message}");
    }
}

#[test]
fn values_fill_columns_of_every_type() {
    let body = r#"{"t": 1.50, "n": "12", "x": 1e2, "b": "Yes", "at": 1709632800}
{"t": [1, {"a": null}], "n": 12.0, "x": " -0.5 ", "b": false, "at": "2024-03-05"}
{"t": "", "n": "", "x": "-", "b": "NA", "at": "null"}
{"t": null, "n": null}
{"t": "NA", "n": 1.5}
{"x": 1e999}
{"b": 2}
{"x": "12,5"}"#;
    let wanted = [
        "1.50|12|100|true|2024-03-05T10:00:00Z",
        r#"[1, {"a": null}]|12|-0.5|false|2024-03-05T00:00:00Z"#,
        "|NULL|NULL|NULL|NULL",
        "NULL|NULL|NULL|NULL|NULL",
        r#"line 5: n: "1.5" is not a BIGINT"#,
        r#"line 6: x: "1e999" is not a DOUBLE"#,
        r#"line 7: b: "2" is not a BOOLEAN"#,
        r#"line 8: x: "12,5" is not a DOUBLE until"#,
    ];
    check("(t TEXT, n BIGINT, x DOUBLE, b BOOLEAN, at TIMESTAMP)", body, &wanted);
}

#[test]
fn a_bad_line_goes_alone() {
    let long = format!(r#"{{"ts":1,"k":"{}"}}"#, "x".repeat(MAX_LINE_BYTES));
    let body = [
        r#"{"ts":1,"k":"first"}"#,
        r#"{"ts":1,"k":"gone","v":"lots"}"#,
        r#"{"ts":1,"k":"gone""#,
        "  ",
        r#"{"k":"gone"}"#,
        r#"{"ts":"2026-01-02T00:00:01Z"}"#,
        "# a comment",
        &long,
        "\0\0\0{\"ts\":\"2026-01-02T00:00:00Z\",\"v\":2}\r",
    ];
    let wanted = [
        "1970-01-01T00:00:01Z|first|NULL",
        "2026-01-02T00:00:00Z|NULL|2",
        r#"line 2: v: "lots" is not a BIGINT"#,
        "line 3: the JSON is cut off",
        "line 5: ts: the line has no time",
        r#"line 6: ts: "2026-01-02T00:00:01Z" is over a day in the future"#,
        "line 8: the line is over the limit of 1 MiB",
    ];
    let counts = check(TIMED, body.join("\n"), &wanted);
    assert_eq!((counts.accepted, counts.rejected, counts.skipped), (2, 5, 2));
    assert_eq!(counts.rejects[4].text.len(), 1 << 10);
}

#[test]
fn a_bad_value_other_than_the_time_may_be_null() {
    let definition = "(ts TIMESTAMP, n BIGINT, ok BOOLEAN, due TIMESTAMP) \
        WITH (time = 'ts', on_bad_value = 'null')";
    let body = r#"{"ts":1,"n":"slow","ok":true,"due":"soon"}
{"ts":"never","n":"slow"}
{"ts":1,"n":1.5,"ok":"-"}
{"ts":1,"n":2}"#;
    let wanted = [
        "1970-01-01T00:00:01Z|NULL|true|NULL",
        "1970-01-01T00:00:01Z|NULL|NULL|NULL",
        "1970-01-01T00:00:01Z|2|NULL|NULL",
        r#"line 2: ts: "never" is not"#,
    ];
    assert_eq!(check(definition, body, &wanted).nulled, [(1, 2), (3, 1)].into());
}

#[test]
fn a_carriage_return_ends_lines_only_in_a_file_that_uses_it_so() {
    let definition = "(a TEXT) WITH (format = 'logfmt')";
    check(definition, "a=1\r// note\ra=2", &["1", "2"]);
    check(definition, "a=1\ra=2\na=3\n", &["1\ra=2", "3"]);
    check("(a TEXT, b TEXT) WITH (format = 'csv')", "a,b\r\"x\ny\",1\r", &["x\ny|1"]);
}

#[test]
fn the_first_hundred_rejects_are_kept_in_order() {
    let (_, counts) = batches(&decoder(TIMED), "{}\n{x\n".repeat(300).as_bytes(), None);
    assert_eq!(counts.rejected, 600);
    assert!(counts.rejects.iter().map(|reject| reject.line).eq(1..=100));
}

#[test]
fn a_stream_with_no_time_column_takes_the_time_of_arrival() {
    let (batches, _) = batches(&decoder("(ts TIMESTAMP)"), b"{\"ts\":5}\n{}", None);
    assert_eq!(batches[0].micros(), [NOW, NOW]);
}

#[test]
fn batches_are_bounded_and_share_repeated_text() {
    let line = |row: usize| match row % 1_000 {
        7 => "x,y,z\n".to_owned(),
        8 => format!("{},,\n", row % 5),
        _ => format!("{},a value longer than a short key {row},{row}\n", row % 5),
    };
    let body: String = (0..40_000).map(line).collect();
    let decoder = decoder("(few TEXT, many TEXT, n BIGINT) WITH (format = 'csv', header = false)");
    let (batches, counts) = batches(&decoder, body.as_bytes(), None);
    assert_eq!(counts.rejected, 40);
    let kept = (0..40_000).filter(|row| row % 1_000 != 7).map(line);
    let wanted = kept.map(|line| line.trim().replace(",,", ",,NULL").replace(',', "|"));
    assert!(rows(&batches).into_iter().eq(wanted));
    for batch in &batches {
        let Values::Text(few) = &batch.columns[0].values else { panic!("not text") };
        assert!(batch.rows() <= MAX_BATCH_ROWS && few.dictionary.len() == 5);
    }

    let wide: String = (0..24).map(|row| format!("{row}{},,\n", "x".repeat(500_000))).collect();
    let (batches, _) = super::batches(&decoder, wide.as_bytes(), None);
    assert!(batches.iter().all(|batch| batch.rows() <= 8));
}

#[test]
fn binary_bodies_are_named() {
    let fluent_bit = b"\x92\xd7\x00\x65\xe6\xed\x20\0\0\0\0\x81\xa1k\xa1a";
    let decoded = decoder(TIMED).decode(fluent_bit, NOW, None, &mut drop);
    assert_eq!(decoded, Err(Unreadable::Msgpack));
    assert!(refusal(TIMED, b"\x81\xa1k\x01").contains("msgpack"));
    assert!(refusal(TIMED, b"\x1f\x8b\x08\0").contains("Content-Encoding: gzip"));
    assert!(refusal(TIMED, b"PK\x03\x04").contains("save it as CSV"));
    assert!(refusal(TIMED, b"{\0\"\0k\0").contains("byte-order mark"));
    assert!(refusal(TIMED, b"\xff\xfe\0\0{\0\0\0").contains("UTF-32"));
    let form = "--x\r\nContent-Disposition: form-data; name=\"f\"\r\n\r\n{}\r\n--x--\r\n";
    assert!(refusal(TIMED, form).contains("--data-binary"));
}

#[test]
fn junk_that_opens_a_later_body_costs_one_line() {
    let decoder = decoder("(k TEXT) WITH (format = 'json')");
    let (_, first) = batches(&decoder, b"{}\n", None);
    for junk in [&b"\xff\xfeab"[..], b"\x93\xe9t", b"\x1f\x8b\x08", b"a\0b\0c\0", b"PK\x03\x04"] {
        let body = [junk, b"\n{\"k\":\"after\"}\n"].concat();
        let (batches, counts) = batches(&decoder, &body, first.decoder_state.as_deref());
        assert_eq!((rows(&batches), counts.rejected), (vec!["after".to_owned()], 1));
        assert_eq!(counts.decoder_state, first.decoder_state);
    }
}
