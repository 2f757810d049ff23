//! CSV and TSV.

use super::*;

const TABLE: &str = "(site TEXT, latency_ms DOUBLE, n BIGINT) WITH (format = 'csv')";

#[test]
fn files_as_people_save_them_read_like_clean_ones() {
    for body in [
        "site,latency_ms,n\nnorth,12.5,1200\nsouth,0.25,4\n",
        "\u{feff}site,latency_ms,n\r\nnorth,12.5,1200\r\nsouth,0.25,4",
        "site,latency_ms,n\rnorth,12.5,1200\rsouth,0.25,4\r",
        "site;latency_ms;n\nnorth;12,5;1.200\nsouth;0,25;4\n",
        "site,latency_ms,n\r\nnorth,12.5,1200\r\nsouth,0.25,4\r\n\x1a",
        "sep=:\nsite:latency_ms:n\nnorth:12.5:1200\nsouth:0.25:4\n",
        "site\tlatency_ms\tn\nnorth\t12.5\t1,200\nsouth\t0.25\t4\n",
        "N|extra|Latency (ms)| SITE \n1200|x|12.5|north\n4|x|0.25|south\n",
        "site, latency_ms, n\nnorth, \"12,5\", 1200\nsouth, \"0,25\", 4\n",
        "\"site\",\"latency_ms\",\"n\",\n\"north\",\"12.5\",\"1200\" ,\n\"south\",0.25,4,,\n",
        "Report,,\nSite,all,\n,,\n# a, b, c, d\nsite,latency_ms,n\nnorth,12.5,1200\n \n,,\n# x\nsouth,.25,4",
        "Latency by site, Friday, March 1, 2024\n\nsite,latency_ms,n\nnorth,12.5,1200\nsouth,0.25,4",
        "site,latency_ms,n\nnorth,12.5,1200\n\u{feff}site,latency_ms,n\n\0\0south,0.25,4\n",
    ] {
        let wanted = ["north|12.5|1200", "south|0.25|4"];
        let counts = check(TABLE, body, &wanted);
        let lines = body.split_inclusive(if body.contains('\n') { '\n' } else { '\r' }).count();
        assert_eq!(counts.accepted + counts.skipped, lines as u64, "{body:?}");
        let body = body.trim_start_matches('\u{feff}');
        check(TABLE, utf16(body, u16::to_le_bytes), &wanted);
        check(TABLE, utf16(body, u16::to_be_bytes), &wanted);
    }
}

#[test]
fn quotes_follow_rfc_4180() {
    let body =
        "site,n\r\n\"a,\"\"b\"\"\r\nc\",1\r\n\"\",\r\n5\" disk,2\r\n#fff,3\r\nshort\r\nx,y\r\n";
    let wanted = [
        "a,\"b\"\r\nc|NULL|1",
        "|NULL|NULL",
        "5\" disk|NULL|2",
        "#fff|NULL|3",
        "short|NULL|NULL",
        "line 8: n: \"y\" is not a BIGINT",
    ];
    check(TABLE, body, &wanted);
}

#[test]
fn a_stray_quote_or_delimiter_costs_one_line() {
    let body = "site,n\n\"open,1\na,2\n\"b\",3\n\"c\"d,4\ne,f,5\n\"last,6\ng,7\n";
    let wanted = [
        "a|NULL|2",
        "b|NULL|3",
        "g|NULL|7",
        "line 2: a field's opening quote is never closed",
        "line 5: text follows a field's closing quote",
        "line 6: the row has 3 fields and the header 2",
        "line 7: a field's opening quote is never closed",
    ];
    check(TABLE, body, &wanted);
    let tsv = "(site TEXT, n BIGINT) WITH (format = 'tsv')";
    check(
        tsv,
        "site\tn\n\"open\t1\n\"a\" b\t2\n\"c\td\"\t3\n",
        &["\"open|1", "\"a\" b|2", "c\td|3"],
    );
}

#[test]
fn an_ambiguous_number_is_never_guessed() {
    let body = "site;latency_ms\nnorth;1,234\n";
    let counts = check(TABLE, body, &["line 2: latency_ms: \"1,234\" is not a DOUBLE until"]);
    assert!(counts.rejects[0].reason.contains("decimal = ','"));
    check(&TABLE.replace("'csv'", "'csv', decimal = ','"), body, &["north|1.234|NULL"]);
    check(&TABLE.replace("'csv'", "'csv', decimal = '.'"), body, &["north|1234|NULL"]);
}

#[test]
fn a_header_that_names_no_column_refuses_the_body() {
    let message = refusal(TABLE, "north,12.5,3\nsouth,1,2\nsite,1,2\n");
    assert!(
        message.contains("\"north,12.5,3\"") && message.contains("header = false"),
        "{message}"
    );
    let timed = "(ts TIMESTAMP, n BIGINT) WITH (format = 'csv', time = 'ts')";
    assert!(refusal(timed, "when,n\n1,2\n").contains("lacks the time, \"ts\""));
    assert!(refusal(TABLE, format!("site,{}\n", "x".repeat(70_000))).contains("64 KiB"));
}

#[test]
fn only_a_blank_body_is_skipped_whole() {
    assert_eq!(check(TABLE, "\n,,\n \n", &[]).skipped, 3);
    check(TABLE, "# note\n".repeat(500) + "site,n\na,1\n", &["a|NULL|1"]);
    assert!(refusal(TABLE, "\n".repeat(70_000) + "site,n\na,1\n").contains("64 KiB"));
}

#[test]
fn with_no_header_fields_go_by_position() {
    let definition = TABLE.replace("'csv'", "'csv', header = false");
    check(&definition, "# note\nnorth;1,5;3;more\nsouth;2\n", &["north|1.5|3", "south|2|NULL"]);
    check(&definition, "# a, b, c\n#site,ms,n\n#fff,1,2\n#000,3,4\n", &["#fff|1|2", "#000|3|4"]);
}

#[test]
fn a_column_added_later_finds_its_field_in_the_remembered_header() {
    let (_, first) = batches(&decoder(TABLE), b"plan;latency_ms\nfree;0,5\n", None);
    let altered = decoder(&TABLE.replace("n BIGINT", "n BIGINT, plan TEXT"));
    let (batches, second) = batches(&altered, b"paid;1,250\n", first.decoder_state.as_deref());
    assert_eq!(rows(&batches), ["NULL|1.25|NULL|paid"]);
    assert_eq!(second.decoder_state, first.decoder_state);
}

#[test]
fn a_number_far_down_settles_the_decimal_mark() {
    for (delimiter, early, late) in
        [(";", "1.234", "0,5"), ("\t", "1.234", "0,5"), (",", "\"1,234\"", "0.5")]
    {
        let row = |number: &str| format!("a{delimiter}{number}\n");
        let body = format!("site{delimiter}latency_ms\n{}{}", row(early).repeat(100), row(late));
        check(TABLE, body, &[vec!["a|1234|NULL"; 100], vec!["a|0.5|NULL"]].concat());
    }
    let body = format!("site;latency_ms\n{}b;1.234\nc;0,5\n", "a;7\n".repeat(100));
    check(TABLE, body, &[vec!["a|7|NULL"; 100], vec!["b|1234|NULL", "c|0.5|NULL"]].concat());
}

#[test]
fn a_table_that_lost_its_newlines_is_refused() {
    for body in ["site,latency_ms,nnorth,12.5,3south,1,2", "n,site,other3,north,x4,south,5"] {
        assert!(refusal(TABLE, body).contains("--data-binary"), "{body}");
    }
    assert_eq!(check(TABLE, "site,notes", &[]).skipped, 1);
}
