use cougar_aggregator::catalog::Catalog;

use cougar_sql::value::Value;

use super::*;
use crate::format::tests::NOW;

const LENIENT: &str = ", on_bad_value = 'null'";

/// Runs the inferred SQL, reads the sample with it, and gives the SQL on one line, without the option
/// that every stream gets.
#[track_caller]
fn inferred(sample: &str, accepted: u64) -> String {
    let sql = infer("log", sample.as_bytes(), NOW, None).unwrap();
    let applied =
        Catalog::default().apply(&sql, &Formats).unwrap_or_else(|it| panic!("{it}\n{sql}"));
    let decoder = Decoder::new(applied.catalog.stream("log").unwrap()).unwrap();
    let counts = decoder.decode(sample.as_bytes(), NOW, None, &mut drop).unwrap();
    assert_eq!(counts.accepted, accepted, "{sql}");
    assert!(applied.catalog.views().count() > 0);
    assert!(sql.contains(LENIENT), "{sql}");
    sql.replace(LENIENT, "").split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn each_format_is_told_apart() {
    let access = r#"h - - [05/Mar/2024:10:00:00 +0000] "GET /a?b=c,d HTTP/1.1" 200 5 "-" "a, b""#;
    for (line, wanted) in [
        (access, "log WITH (format = 'access');"),
        (&format!("site:80 {access}"), "log_format = '%v:%p"),
        (&format!("2024-03-05T10:00:00Z stdout F {access}"), "'access', unwrap = 'cri'"),
        (&serde_json::json!({"message": access}).to_string(), "'access', unwrap = '/message'"),
        (r#"{"log":"a=1 b=2\n","stream":"stdout"}"#, "'logfmt', unwrap = 'docker'"),
        (r#"{"message":"hello","log":"x"}"#, "(format = 'json')"),
        (r#"[{"at":1709632800123}]"#, "at TIMESTAMP ) WITH (format = 'json', time = 'at')"),
        ("Mar  5 10:00:00 web sshd[1]: a=1, b=2", "(format = 'syslog')"),
        ("2024-03-05T10:00:00+01:00 web kernel: up", "(format = 'syslog')"),
        (r#"t=2024-03-05T10:00:00Z msg="a, b" n=1"#, "(format = 'logfmt', time = 't')"),
        ("2024-03-05 10:00:00,250 INFO job: done", "ts TIMESTAMP, level TEXT, message TEXT"),
        ("2024/03/05 10:00:00 [error] 7#7: gone, client: a, host: b", "ts TIMESTAMP, level TEXT"),
        (r#"{"trace":18446744073709551615,"n":1}"#, "( trace TEXT, n BIGINT )"),
        ("[Tue Mar 05 10:00:00.1 2024] [error] gone", "time = 'ts'"),
        ("2024-03-05T10:00:00Z,a,1", "(format = 'csv', header = 'false', time = 'field_1')"),
        (&format!("site {access}"), "log_format = '%v %h"),
        (&format!("10.0.0.1, {access}"), "agent TEXT, client TEXT )"),
        ("INFO 2024-03-05 10:00:00,250 done", "GROUP BY level"),
        ("I, [2024-03-05T10:00:00.1 #12]  INFO -- : done", "GROUP BY level"),
        ("2024-03-05 10:00:00,250 - app.db - INFO - done", "GROUP BY level"),
        ("2024-03-05 10:00:00.250 [main] WARN  a.App - done", "GROUP BY level"),
        ("1:M 05 Mar 2024 10:00:00.250 * saved", "time = 'ts'"),
        ("2024-03-05T10:00:00Z at=info n=1", "(format = 'logfmt', time = 'ts')"),
        ("bob,2024-03-05 10:00:00 +0100,1", "header = 'false', time = 'field_2'"),
        ("<13>Mar  5 10:00:00 web app: up", "GROUP BY severity"),
        ("just some words", "No known format fits"),
    ] {
        let sql = inferred(&format!("{line}\n").repeat(3), 3);
        assert!(sql.contains(wanted), "{line}: {sql}");
    }
}

#[test]
fn types_fit_the_whole_sample() {
    let usual =
        r#"{"created":"2024-03-05","id":1709632800,"n":1,"x":1,"mixed":1,"zip":"01","ok":true}"#;
    let last = r#"{"created":"2024-03-05","n":"-","x":0.5,"mixed":"a","geo":{"a/b":1},"big":1e3}"#;
    let sql = inferred(&(format!("{usual}\n").repeat(2_000) + last), 2_001);
    let wanted = "( created TIMESTAMP, id TEXT, n BIGINT, x DOUBLE, mixed BIGINT, zip TEXT, \
        ok BOOLEAN, geo_a_b BIGINT FROM '/geo/a~1b', big DOUBLE ) WITH (format = 'json', time = 'created')";
    assert!(sql.contains(wanted) && sql.contains(r#"such as "a", will be NULL"#), "{sql}");
}

#[test]
fn a_saved_spreadsheet_gets_the_options_that_it_needs() {
    let sample = "Sales;;\n;;\nDay;Shop's name;Amount\n01/02/2024;a;1,250\n25/02/2024;b;0,5\n\
                  26/02/2024;b;2\nTotal;;3,75\n";
    let sql = inferred(sample, 3);
    let wanted = "shop_s_name TEXT FROM 'Shop''s name', amount DOUBLE FROM 'Amount' ) WITH (format = \
        'csv', delimiter = ';', skip = '^[;\" ]*Total\"? *;', decimal = ',', time = 'day', time_format = '%d/%m/%Y')";
    assert!(sql.contains(wanted) && sql.starts_with("-- The row that starts with Total"), "{sql}");
}

#[test]
fn what_is_ambiguous_stays_text_and_is_explained() {
    let sql = inferred("day\tn\n01/02/2024\t1,234\n03/02/2024\t2\n", 2);
    for wanted in ["day TEXT, n TEXT", "time_format = '%d/%m/%Y' or '%m/%d/%Y'", "decimal = ','"] {
        assert!(sql.contains(wanted), "{sql}");
    }
}

#[test]
fn a_second_date_that_would_need_its_own_pattern_stays_text() {
    let sql = inferred("ts,due,sent\n2024-03-05,25/03/2024,2024-03-06\n", 1);
    assert!(sql.contains("ts TIMESTAMP, due TEXT, sent TIMESTAMP"), "{sql}");
}

#[test]
fn any_field_name_gives_sql_that_runs() {
    let names = [
        "from", "time", "events", "userId", "user_id", "2xx", "名前", "a'\\nb", "/x", "null", "top",
    ];
    let members = names.map(|name| format!("\"{name}\":\"v\""));
    let sql = inferred(&format!("{{{}}}\n", members.join(",")).repeat(8), 8);
    assert!(sql.contains("user_id TEXT FROM 'userId', user_id_2 TEXT FROM 'user_id'"), "{sql}");
    assert_eq!(
        ["access.log", "access_log", ""].map(sql_name),
        ["access_log", "access_log", "field"]
    );
}

#[test]
fn only_columns_with_few_values_become_keys() {
    let line =
        |row| format!("status={} user=u{} url=/{row} latency_ms={row}.5\n", 200 + row % 2, row % 3);
    let sql = inferred(&(0..200).map(line).collect::<String>(), 200);
    assert_eq!(sql.matches("GROUP BY").count(), 1);
    for wanted in
        ["GROUP BY status", "topk(url, 10)", "approx_count_distinct(user)", "p95_latency_ms"]
    {
        assert!(sql.contains(wanted), "{sql}");
    }
}

#[test]
fn a_sample_with_no_events_is_refused() {
    assert!(infer("log", b"\n \n", NOW, None).unwrap_err().contains("empty"));
    assert!(infer("log", b"a,b\n", NOW, None).unwrap_err().contains("only a header"));
}

#[test]
fn a_time_of_day_is_preferred_and_one_in_its_own_field_is_pointed_out() {
    let sql = inferred("birth_date,signup_time\n1980-01-01,2024-03-05 10:00\n", 1);
    assert!(sql.contains("time = 'signup_time'"), "{sql}");
    let sql = inferred("date,clock\n2024-03-05,10:00:00\n", 1);
    assert!(sql.starts_with("-- Events count at midnight on their date"), "{sql}");
}

#[test]
fn a_w3c_log_gets_the_fields_that_it_names() {
    for gap in [" ", "\t"] {
        let row = "2024-03-05 10:00:00 /a - 200\n".replace(' ', gap);
        let head = "#Version: 1.0\n#Fields: date time cs-uri-stem cs(Referer) sc-status\n";
        let sql = inferred(&format!("{head}{row}{head}{row}"), 2);
        let wanted = "cs_referer TEXT FROM 'cs(Referer)', sc_status BIGINT FROM 'sc-status' )";
        assert!(sql.starts_with("CREATE") && sql.contains(wanted), "{sql}");
    }
}

#[test]
fn a_title_with_a_time_does_not_make_a_table_a_log() {
    let rows = "2024-03-05 10:00:00\t1\n".repeat(5);
    let sql = inferred(&format!("Saved 2024-03-06 09:00:00 by Ann\nat\tn\n{rows}"), 5);
    assert!(sql.contains("( at TIMESTAMP, n BIGINT ) WITH (format = 'tsv'"), "{sql}");
}

#[test]
fn an_epoch_under_an_unusual_name_is_the_last_resort() {
    for (sample, wanted) in [
        ("id,created\n1709632800,1709632800\n", "time = 'created'"),
        ("created,day\n1709632800,2024-03-05\n", "time = 'day'"),
        ("id,bytes\n1709632800,1709632800\n", "No time was found"),
    ] {
        let sql = inferred(sample, 1);
        assert!(sql.contains(wanted), "{sql}");
    }
}

#[test]
fn only_times_of_day_with_no_zone_take_the_local_one() {
    for (sample, is_local) in [
        ("Mar  5 10:00:00 web app: up", true),
        ("ts,n\n2024-03-05 10:00:00,1", true),
        ("ts,n\n2024-03-05T10:00:00Z,1", false),
        ("ts,n\n2024-03-05,1", false),
        ("a,n\nb,1", false),
        ("#Fields: date time n\n2024-03-05 10:00:00 1", false),
    ] {
        let sql = infer("log", sample.as_bytes(), NOW, Some("Asia/Tokyo")).unwrap();
        assert_eq!(sql.contains("timezone = 'Asia/Tokyo'"), is_local, "{sql}");
    }
}

#[test]
fn names_keep_their_letters() {
    let sql = inferred(&format!("Größe,駅,İl\n{}", "1,東京,x\n".repeat(4)), 4);
    for wanted in ["größe BIGINT FROM 'Größe', 駅 TEXT, il TEXT", "VIEW log_by_駅"] {
        assert!(sql.contains(wanted), "{sql}");
    }
}

#[test]
fn another_encoding_is_pointed_out() {
    let sql = infer("log", b"city,n\nK\xf6ln,1\n", NOW, None).unwrap();
    assert!(sql.contains("Save the file as UTF-8"), "{sql}");
}

/// The inferred SQL, and the events of the sample as it reads them: each one's time, then its values.
fn events(sample: &str, zone: &str) -> (String, Vec<String>) {
    let sql = infer("log", sample.as_bytes(), NOW, Some(zone)).unwrap();
    let catalog =
        Catalog::default().apply(&sql, &Formats).unwrap_or_else(|it| panic!("{it}\n{sql}"));
    let (decoder, mut all) =
        (Decoder::new(catalog.catalog.stream("log").unwrap()).unwrap(), Vec::new());
    let emit = &mut |batch: Batch| {
        for (row, micros) in batch.micros().iter().enumerate() {
            let values = batch.columns.iter().map(|it| format!("|{}", it.value(row)));
            all.push(format!("{}{}|", Value::Time(*micros), String::from_iter(values)));
        }
    };
    decoder.decode(sample.as_bytes(), NOW, None, emit).unwrap();
    (sql, all)
}

#[test]
fn each_known_layout_reads_its_sample() {
    for layouts::Layout { pattern, sample: (record, time), .. } in layouts::LAYOUTS {
        let (sql, events) = events(&format!("{record}\n").repeat(3), "UTC");
        assert!(sql.contains(pattern) && events.len() == 3, "{sql}");
        assert!(events.iter().all(|it| it.starts_with(time)), "{events:?}\n{sql}");
    }
}

#[test]
fn each_record_has_its_true_time_and_values() {
    const ACCESS: &str = r#"192.0.2.1 - - [05/Mar/2024:10:00:00 +0000] "GET / HTTP/1.1" 200 5"#;
    for (record, value) in [
        ("2024-03-05 07:00:00 PM INFO a", "|INFO|a|"),
        ("2024-03-05 12:00:00 GMT+2 INFO a", "|INFO|a|"),
        ("Tue Mar  5 11:00:00 CET 2024 INFO a", "|INFO|a|"),
        ("Tue Mar  5 05:00:00 EST 2024 INFO a", "|INFO|a|"),
        ("Tue Mar  5 15:30:00 IST 2024 INFO a", "|INFO|a|"),
        ("2024-03-05 18:00:00 UTC+08:00 INFO a", "|INFO|a|"),
        ("Tue Mar 05 2024 12:00:00 GMT+0200 a", "|a|"),
        ("Mar 5, 2024, 7:00:00\u{202f}PM INFO a", "|INFO|a|"),
        ("2024-03-05 07:00:00 p.m. INFO a", "|INFO|a|"),
        ("\x1b[32m2024-03-05T10:00:00Z\x1b(B\x1b[m INFO a", "|INFO|a|"),
        (r#"api  | {"time":"2024-03-05T10:00:00Z","n":7}"#, "|7|api|"),
        (r#"2024-03-05T10:00:00Z stdout F {"created_at":"2020-01-01T00:00:00Z"}"#, "|2020"),
        (r#"{"@timestamp":"2024-03-05T10:00:00Z","app":"b","message":"{\"n\":7}"}"#, "|b|"),
        (&ACCESS.replace("192.0.2.1", "192.0.2.1,10.0.0.2"), "|192.0.2.1|"),
        (&ACCESS.replace("192.0.2.1", "\"192.0.2.1, 10.0.0.2\""), "|192.0.2.1|"),
        (&ACCESS.replace("192.0.2.1", "192.0.2.1 shop.example"), "Z|192.0.2.1|"),
        (&format!(r#"{ACCESS} "-" "https://a.example/" "curl/8""#), "|https://a.example/|curl/8|"),
        (
            "# User@Host: a[a] @ db []\n# Query_time: 2  Lock_time: 0  Rows_sent: 1  Rows_examined: 9\n\
             SET insert_id=5,timestamp=1709632800;\nSELECT 'a;b';",
            "|SELECT 'a;b'|",
        ),
        ("2024-03-05 13:00:00.000 +03 [7] LOG:  a\n\tb", "|LOG|a|"),
        ("2024-03-05 11:00:00 CET [7] ERROR:  a", "|ERROR|a|"),
        ("2024-03-05 05:00:00 EST [7] LOG:  a", "|LOG|a|"),
        ("[05-Mar-2024 11:00:00 Europe/Berlin] PHP Warning:  a", "|Warning|a|"),
        ("05-Mar-2024 19:00:00.000 SEVERE [main] a", "|SEVERE|"),
        ("Mar 05, 2024 7:00:00 PM shop.Cart add\nINFO: a", "|shop.Cart add|"),
        (
            "2024-03-05 19:00:00,000 ERROR a, b\nshop.CartError: c, d\n\tat e\n\tat f",
            "|a, b|shop.CartError|",
        ),
        ("2024-03-05 19:00:00, Info a\n2024-03-05 19:00:00, Info b, c", "|Info|"),
        ("\x1b[2mts\x1b[0m=2024-03-05T10:00:00Z \x1b[32mn\x1b[0m=7", "|7|"),
        (r#"api-1  | {"time":"2024-03-05T10:00:00Z","n":7}"#, "|7|api-1|"),
        (r#"[pod/web/app] 2024-03-05T10:00:00Z {"n":7}"#, "|web|app|"),
        ("2024-03-05T10:00:00Z stdout F {\"n\":7}\n2024-03-05T10:00:00Z stderr F panic", "|std"),
        (r#"{"Records":[{"eventTime":"2024-03-05T10:00:00Z","n":7}]}"#, "|7|"),
        (r#"{"ts":1709632800,"items":[{"n":7},{"n":8}]}"#, r#"{"n":8}]|"#),
        (r#"{"ts":1709632800,"headers":{"User-Agent":["Mozilla/5.0"]}}"#, "|Mozilla/5.0|"),
        (&format!("Mar  5 09:00:00 web nginx: {ACCESS}"), "Z|192.0.2.1||GET"),
        (&format!("eu west {ACCESS}"), "Z|192.0.2.1||GET"),
        (&format!(r#"{ACCESS} shop.example "-" "curl/8" "-""#), "|shop.example||curl/8|"),
        (
            "#Fields: date time a\n2024-03-05 10:00:00 \"b c\"\n#Fields: date time d a\n2024-03-05 10:00:00 e \"b c\"",
            "|b c|",
        ),
    ] {
        let (sql, events) = events(&format!("{record}\n").repeat(3), "Asia/Tokyo");
        let is_right = |it: &String| it.starts_with("2024-03-05T10:00:00Z|") && it.contains(value);
        assert!(events.len() >= 3 && events.iter().all(is_right), "{record}\n{events:?}\n{sql}");
        assert!(!sql.contains("rejected"), "{sql}");
    }
}

#[test]
fn a_guess_that_is_not_safe_is_named() {
    let access = r#"h - - [05/Mar/2024:10:00:00 +0000] "GET / HTTP/1.1" 200 5 "-" "curl/8" 0.25"#;
    for (sample, wanted) in [
        (access, "not read, such as 0.25"),
        ("2024-03-05 05:00:00 CST a", "several zones share"),
        ("2024-03-05 12:00:00 WIB [7] LOG: a", "WIB after the time is not read"),
        ("2024-03-05 03:00:00:123 PM a", ":123 after the time is not read"),
        ("2024-03-05 12:00:00 -12 degrees", "-12 after the time is read as its zone"),
        ("03/10/24 09:00:00 INFO shop.Cart: done", "two digits"),
        ("placed,printed\n03/04/2024 09:00,2024-03-05 10:00", "day or its month first"),
        ("Time (PST),n\n2024-03-05 10:00,1", "PST is not used as the zone"),
        ("a,n\nb,1\nb,2\nb,05", "n is TEXT because of values such as \"05\""),
        ("a,n\nb,1\nb,2\nb,#DIV/0!", "will be NULL"),
        ("a,n\nb,1\nb,2\nc,3\nd,4\nTotal (4 rows),10\nMade by Shop", "taken for a sum"),
        (&format!("a.log:{access}"), "All of a.log:h is taken for the client"),
        ("node7 2024-03-05 10:00:00 a", "from within each line"),
        ("0305-10:00:00 valid since 2020-01-01 08:00:00 UTC", "No time was found"),
        ("25/03/24 10:00:00 a", "two digits"),
        ("due,placed\n2024-03-06 10:00,2024-03-05 10:00", "dated by placed"),
        ("ts,n\n2024-03-05,1.5\n2024-03-05,NaN", "such as \"NaN\", will be NULL"),
        ("2024-03-05 10:00:00 a\nb", "read as a part of the one before"),
    ] {
        let (sql, _) = events(sample, "UTC");
        assert!(sql.lines().any(|line| line.starts_with("--") && line.contains(wanted)), "{sql}");
    }
}

#[test]
fn a_date_is_on_its_own_day_in_the_local_zone_and_in_utc() {
    for (zone, time) in [("America/New_York", "2024-03-05T05"), ("Asia/Tokyo", "2024-03-05T00")] {
        assert!(events("day,n\n2024-03-05,1", zone).1[0].starts_with(time));
        assert!(
            events("Time (UTC+2),n\n2024-03-05 12:00,1", zone).1[0].starts_with("2024-03-05T10")
        );
        assert!(events("Time (UTC),n\n2024-03-05 10:00,1", zone).1[0].starts_with("2024-03-05T10"));
    }
}

#[test]
fn messages_and_errors_get_a_place_among_any_number_of_fields() {
    let others = String::from_iter((0..80).map(|field| format!(r#""f{field}":"v","#)));
    let line = |row, more| {
        format!("{{{others}\"level\":\"info\",\"msg\":\"m{row}\",\"price\":1{more}}}\n")
    };
    let sample = String::from_iter((0..99).map(|row| line(row, ""))) + &line(99, r#","error":"e""#);
    let sql = inferred(&sample, 100);
    for wanted in ["topk(msg, 10) AS", "topk(error, 10)", "top_error_messages", "Only 64 fields"] {
        assert!(sql.contains(wanted), "{sql}");
    }
    assert!(inferred("price,order_id\n1,2\n", 1).contains("price DOUBLE, order_id TEXT"));
}

#[test]
fn one_line_of_another_kind_does_not_swallow_the_rest() {
    let klog = "W0305 10:00:00.250000   12 a.go:7] slow\n";
    inferred(&("2024-03-05T10:00:00Z INFO step\n".repeat(49) + klog), 49);
    let cri = |text| format!("2024-03-05T10:00:00Z stdout F {text}\n");
    inferred(&(cri("2024-03-05 10:00:00 WARN a") + &cri("working").repeat(60)), 61);
    inferred(&"INFO: Connected to db, pool ready\nWARN: Slow query, retrying\n".repeat(3), 6);
}
