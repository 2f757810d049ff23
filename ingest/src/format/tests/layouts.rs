//! Access logs, syslog, logfmt, regular expressions and envelopes.

use super::*;

fn names(definition: &str) -> String {
    let columns = &stream(definition).unwrap().columns;
    columns.iter().map(|it| format!("{} {}", it.name, it.data_type)).collect::<Vec<_>>().join(", ")
}

#[test]
fn common_and_combined_logs_need_no_columns() {
    let definition = "WITH (format = 'access')";
    assert_eq!(
        names(definition).replace(" TEXT", ""),
        "ts TIMESTAMP, client, user, request, method, path, query, protocol, status BIGINT, \
         bytes BIGINT, referer, agent"
    );
    let body = r#"::1 - Ann Lee [05/Mar/2024:11:00:00 +0100] "POST /a b?x=1?y HTTP/2" 201 -
h - - [05/Mar/2024:10:00:00 +0000] "GET /old" 200 5 "-" "a \"b\" \x22c\\ \xe4" "more" 0.1
h - - [05/Mar/2024:10:00:00 +0000] "\x16\x03 x" 400 0 "r"
h - - [05/Mar/2024:10:00:00 +0000] "GET / HTTP/1.1" 200 5 "-" "cut off
site:80 h - - [05/Mar/2024:10:00:00 +0000] "GET / HTTP/1.1" 200 5
#Fields: date time
h - - [05/Mar/2024:10:00:00 +0000] "GET / HTTP/1.1" ok 5
hello"#;
    let wanted = [
        "2024-03-05T10:00:00Z|::1|Ann Lee|POST /a b?x=1?y HTTP/2|POST|/a b|x=1?y|HTTP/2|201|NULL|NULL|NULL",
        r#"2024-03-05T10:00:00Z|h|NULL|GET /old|GET|/old|NULL|NULL|200|5|NULL|a "b" "c\ \xe4"#,
        r"2024-03-05T10:00:00Z|h|NULL|\x16\x03 x|NULL|NULL|NULL|NULL|400|0|r|NULL",
        "line 4: agent: its quotes are missing or unclosed",
        "line 5: too many fields come before the time",
        "line 7: status: \"ok\" is not a BIGINT",
        "line 8: client: no \" \" follows it; if this is not a common or combined log",
    ];
    assert_eq!(check(definition, body, &wanted).skipped, 1);
}

#[test]
fn a_request_in_another_protocol_is_malformed() {
    let line = r#"h - - [05/Mar/2024:10:00:00 +0000] "OPTIONS / RTSP/1.0" 400 5"#;
    let definition = "(method TEXT, path TEXT) WITH (format = 'access')";
    check(definition, line, &["NULL|NULL|2024-03-05T10:00:00Z"]);
}

#[test]
fn a_column_list_picks_from_a_format_and_keeps_its_time() {
    let definition =
        "(ip TEXT FROM 'remote_addr', client TEXT, status TEXT) WITH (format = 'access')";
    let line = r#"h - - [05/Mar/2024:10:00:00 +0000] "GET / HTTP/1.1" 200 5"#;
    check(definition, line, &["h|h|200|2024-03-05T10:00:00Z"]);
    assert_eq!(stream(definition).unwrap().time, Some(3));
}

#[test]
fn an_nginx_layout_names_and_types_its_variables() {
    let definition = "WITH (format = 'access', log_format = '$time_local $remote_addr ${host}:$uri$is_args$args \
        rt=$request_time $upstream_response_time $upstream_status $bytes_sent $http_user_agent')";
    assert_eq!(
        names(definition).replace(" TEXT", ""),
        "ts TIMESTAMP, client, host, request_uri, path, query, request_time DOUBLE, \
         upstream_response_time DOUBLE, upstream_status, bytes BIGINT, agent"
    );
    let body = "05/Mar/2024:10:00:00 +0000 c h:/a?b rt=0.5 0.100, 0.200 : - 502, 504 : 200 9 A b\n\
                05/Mar/2024:10:00:00 +0000 c h:/ rt=0.000 - - 9 -\n";
    let wanted = [
        "2024-03-05T10:00:00Z|c|h|/a?b|/a|b|0.5|0.3|502, 504 : 200|9|A b",
        "2024-03-05T10:00:00Z|c|h|/|/|NULL|0|NULL|NULL|9|NULL",
    ];
    check(definition, body, &wanted);
}

#[test]
fn an_apache_layout_takes_the_same_names() {
    let definition = r#"WITH (format = 'access', log_format = '%v:%p %{%Y-%m-%d %H:%M:%S}t \"%m %U%q\" %>s %D %{X-Id}i 5%%')"#;
    assert_eq!(
        names(definition).replace(" TEXT", ""),
        "ts TIMESTAMP, server_name, server_port BIGINT, method, request_uri, path, query, \
         status BIGINT, request_time DOUBLE, http_x_id"
    );
    let line = r#"site:443 2024-03-05 10:00:00 "GET /a?b" 200 1500 abc 5%"#;
    check(definition, line, &["2024-03-05T10:00:00Z|site|443|GET|/a?b|/a|b|200|0.0015|abc"]);
}

#[test]
fn a_time_in_several_directives_is_one_time() {
    let (second, milli) = ("2026-01-01T04:37:09Z", "2026-01-01T04:37:09.69Z");
    for (layout, line, wanted) in [
        ("[%{%d/%b/%Y %T}t.%{msec_frac}t %{%z}t] %h", "[31/Dec/2025 23:37:09.690 -0500] h", milli),
        ("%{%F}t\t%h\t%{%T}t\t%{%Z}t\t%{%z}t", "2025-12-31\th\t23:37:09\tEST\t-0500", second),
        ("%{%T}t,%{usec_frac}t %{%F}t %h", "04:37:09,690000 2026-01-01 h", milli),
        ("%{%FT%T}t.%{msec_frac}t%{%z}t %h", "2025-12-31T23:37:09.690-0500 h", milli),
        ("%{%F %T}t:%{msec_frac}t %h", "2026-01-01 04:37:09:690 h", milli),
        ("%{%m}t/%{%d}t/%{%y}t %{%H}t.%{%M}t.%{%S}t %h", "01/01/26 04.37.09 h", second),
        ("%{%d/%m/%Y %T}t.%{msec_frac}t %{%z}t %h", "01/01/2026 05:37:09.690 +0100 h", milli),
        ("%{%m/%d/%Y %T}t %h", "01/02/2025 04:37:09 h", "2025-01-02T04:37:09Z"),
        ("%{%b %e %T}t %{%Y}t %h", "Jan  1 04:37:09 2026 h", second),
        ("%{sec}t.%{msec_frac}t %h", "1767242229.690 h", milli),
        ("%{msec}t %{msec_frac}t %h", "1767242229690 690 h", milli),
        (
            "%t %{end:%T}t %{end:msec_frac}t %h",
            "[31/Dec/2025:23:37:09 -0500] 23:38:00 123 h",
            second,
        ),
        ("%{%F %T}t %{%Z}t %h", "2025-12-31 23:37:09 EST h", "line 1: ts: "),
    ] {
        check(
            &format!("(ts TIMESTAMP) WITH (format = 'access', log_format = '{layout}')"),
            line,
            &[wanted],
        );
    }
    // The columns that such a layout always had, and a time_format for its first part.
    let definition = "WITH (format = 'access', time_format = '%d/%m/%Y %T',
        log_format = '%{%d/%m/%Y %T}t.%{msec_frac}t %{%z}t')";
    assert_eq!(names(definition), "ts TIMESTAMP, time_local TIMESTAMP");
    check(definition, "31/12/2025 23:37:09.690 -0500", &[&format!("{milli}|{milli}")]);
}

#[test]
fn a_header_that_is_no_number_rejects_no_line() {
    let options = r#"WITH (format = 'access', log_format = '$content_length "$upstream_http_x_time" $status')"#;
    let body =
        "12 \"0.5\" 200\nabc \"12ms\" 400\n99999999999999999999 \"10:00:01\" 413\n1, 1 \"-\" 400";
    check(options, body, &["12|0.5|200", "NULL|NULL|400", "NULL|NULL|413", "NULL|NULL|400"]);
    let as_text = format!("(content_length TEXT, upstream_http_x_time TEXT) {options}");
    check(&as_text, body, &["12|0.5", "abc|12ms", "99999999999999999999|10:00:01", "1, 1|NULL"]);
}

#[test]
fn a_thread_id_may_be_hexadecimal() {
    let options = "WITH (format = 'access', log_format = '%{hextid}P %>s')";
    check(options, "7f3a9c7fe700 200\n10 200", &["139889710458624|200", "16|200"]);
    check(&format!("(pid TEXT) {options}"), "7f3a9c7fe700 200", &["7f3a9c7fe700"]);
}

#[test]
fn a_value_with_no_quotes_may_hold_spaces() {
    let layout = |it| format!("WITH (format = 'access', log_format = '{it}')");
    check(
        &layout(r#"$request_method $uri $server_protocol $status $bytes_sent "$http_user_agent""#),
        "GET /a HTTP/1.1 200 5 \"x\" more\nGET /my file 2.pdf HTTP/1.1 404 6 \"a \\\"b\"\nGET /a HTTP/1.1 ok 5 \"x\"",
        &["GET|/a|HTTP/1.1|200|5|x", "GET|/my file 2.pdf|HTTP/1.1|404|6|a \"b", "line 3: status"],
    );
    check(
        &layout("$uri$is_args$args $status $bytes_sent"),
        "/a 5 200 9",
        &["/a 5|/a 5|NULL|200|9"],
    );
    check(
        &layout("$msec $upstream_http_content_type $upstream_response_time $status"),
        "1767242229.690 text/html; charset=utf-8 0.1, 0.2 200",
        &["2026-01-01T04:37:09.69Z|text/html; charset=utf-8|0.3|200"],
    );
    check(&layout("$uri $http_accept $status"), "/a b c 200", &["line 1: a value holds a space"]);
}

#[test]
fn syslog_reads_both_rfcs_with_or_without_a_priority() {
    let body = "<34>Dec 31 23:59:59 web sshd[12]: a: b
Jan  1 00:00:01 web kernel: [0.5] up
<13>Mar  5 10:00:00 cron[7]: no host
2024-03-05T11:00:00.5+01:00 web last message repeated
<165>1 2024-03-05T10:00:00Z web app 9 ID [a b=\"] \\\"\"][c] \u{feff}[hello]
1 2024-03-05T10:00:00Z - app - - -
<14>1 - web app - - - timeless
<999>Mar  5 10:00:00 web app: x
plain text with no time at all";
    let wanted = [
        "2025-12-31T23:59:59Z|web|sshd|12|crit|a: b",
        "2026-01-01T00:00:01Z|web|kernel|NULL|NULL|[0.5] up",
        "2025-03-05T10:00:00Z|NULL|cron|7|notice|no host",
        "2024-03-05T10:00:00.5Z|web|NULL|NULL|NULL|last message repeated",
        "2024-03-05T10:00:00Z|web|app|9|notice|[hello]",
        "2024-03-05T10:00:00Z|NULL|app|NULL|NULL|",
        "line 7: ts: the line has no time",
        "line 8: the priority",
        "line 9: the line does not start with a syslog time",
    ];
    check("WITH (format = 'syslog')", body, &wanted);
    let more = "(facility TEXT, msgid TEXT, structured_data TEXT) WITH (format = 'syslog')";
    let line = "<165>1 2024-03-05T10:00:00Z web app 9 ID [a][b] c";
    check(more, line, &["local4|ID|[a][b]|2024-03-05T10:00:00Z"]);
}

#[test]
fn logfmt_values_may_hold_anything() {
    let body = r#"url=/a?b=c msg="say \"x=1\"\n\u00e9 C:\dir" cached
  MSG=loose  url= cached=false
msg="open
# cached
only words"#;
    let wanted = [
        "/a?b=c|say \"x=1\"\né C:\\dir|true",
        "|loose|false",
        "line 3: msg: its quote is never closed",
        "line 5: the line has no key=value pair",
    ];
    check("(url TEXT, msg TEXT, cached BOOLEAN) WITH (format = 'logfmt')", body, &wanted);
}

#[test]
fn a_time_before_logfmt_pairs_is_ts_unless_a_pair_is() {
    let body = "2024-03-05T10:00:00Z app[web]: n=1\n2024/03/05 11:00:00 n=2\n\
                2024-03-05T10:00:00Z ts=60 n=3\n2024-03-05T10:00:00Z words";
    let wanted = [
        "2024-03-05T10:00:00Z|1",
        "2024-03-05T11:00:00Z|2",
        "1970-01-01T00:01:00Z|3",
        "line 4: the line has no key=value pair",
    ];
    check("(ts TIMESTAMP, n BIGINT) WITH (format = 'logfmt', time = 'ts')", body, &wanted);
}

#[test]
fn a_pattern_with_no_column_list_gives_its_groups() {
    let definition =
        r"WITH (format = 'regex', time = 'at', pattern = '^(?P<at>\d+)( (?P<Word>\w+))?$')";
    let wanted =
        ["1970-01-01T00:00:01Z|a", "1970-01-01T00:00:02Z|NULL", "line 3: the line does not match"];
    check(definition, "1 a\r\n2\nx\n", &wanted);
}

#[test]
fn cri_parts_are_rejoined_within_each_output_stream() {
    let body = "t stdout P {\"a\":\nt stderr F {\"a\":2}\nt stdout P 1\nt stdout F 0}\nt stdout F\n\
                {\"a\":3}\nt stdout F {\"a\":\"x\"}\nt stdout P {\"a\":4}\n";
    let wanted =
        ["2", "10", "line 6: the line is not in a CRI", "line 7: a:", "line 8: the last part"];
    assert_eq!(check("(a BIGINT) WITH (unwrap = 'cri')", body, &wanted).skipped, 1);
}

#[test]
fn cri_parts_may_end_inside_a_character() {
    let line = "{\"a\":\"é€😀\"}".as_bytes();
    for cut in 1..line.len() {
        let (start, end) = line.split_at(cut);
        let other: &[u8] = b"\nt stderr F {\"a\":\"\xff\"}\nt stdout F ";
        let body = [b"t stdout P ", start, other, end, b"\n"].concat();
        check("(a TEXT) WITH (unwrap = 'cri')", body, &["\u{fffd}", "é€😀"]);
    }
}

#[test]
fn docker_parts_are_rejoined() {
    let body = r#"{"log":"a=1","stream":"stdout"}
{"log":"a=2\r\n","stream":"stderr"}
{"log":"0\n","stream":"stdout"}
{"stream":"stdout"}
{"log":"a=3","stream":"stdout"}"#;
    let wanted = ["2", "10", "3", "line 4: the envelope has no \"log\""];
    check("(a BIGINT) WITH (format = 'logfmt', unwrap = 'docker')", body, &wanted);
}

#[test]
fn a_shippers_envelope_holds_one_line_whatever_is_in_it() {
    let body = r#"[{"message":"{\"a\":1}"},{"message":{"a":2}},{"message":"{\"a\":3}\n{}"},
        {"message":"{\n\"a\":4}"}]"#;
    check("(a BIGINT) WITH (unwrap = '/message')", body, &["1", "2", "4", "line 3: more follows"]);
    let table = "(a BIGINT, b TEXT) WITH (format = 'csv', header = false, unwrap = '/m')";
    check(table, r#"[{"m":"1,x"},{"m":"z,y"},{"m":"3,z"}]"#, &["1|x", "3|z", "line 2: a:"]);
}
