use cougar_aggregator::catalog::Catalog;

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
        (&format!("10.0.0.1, {access}"), "split_part(http_x_forwarded_for, ',', 1)"),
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
    let wanted = "( created TIMESTAMP, id BIGINT, n BIGINT, x DOUBLE, mixed TEXT, zip TEXT, \
        ok BOOLEAN, geo_a_b BIGINT FROM '/geo/a~1b', big DOUBLE ) WITH (format = 'json', time = 'created')";
    assert!(sql.contains(wanted), "{sql}");
}

#[test]
fn a_saved_spreadsheet_gets_the_options_that_it_needs() {
    let sample = "Sales;;\n;;\nDay;Shop's name;Amount\n01/02/2024;a;1,250\n25/02/2024;b;0,5\n\
                  26/02/2024;b;2\nTotal;;3,75\n";
    let sql = inferred(sample, 3);
    let wanted = "shop_s_name TEXT FROM 'Shop''s name', amount DOUBLE FROM 'Amount' ) WITH (format = \
        'csv', delimiter = ';', decimal = ',', time = 'day', time_format = '%d/%m/%Y')";
    assert!(sql.contains(wanted) && sql.starts_with("-- 1 of the sample's lines"), "{sql}");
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
        let wanted = "( ts TIMESTAMP, cs_uri_stem TEXT, cs_referer TEXT, sc_status BIGINT )";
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
