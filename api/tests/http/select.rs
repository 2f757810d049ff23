//! `POST /v1/select`.

use cougar_api::{Auth, Limits, ServerConfig};
use serde_json::{Value, json};

use crate::support::{INGEST, Site, lines};

const SELECT: &str = "POST /v1/select";

#[test]
fn a_reply_has_typed_columns_with_unique_names_and_its_errors_and_warnings() {
    let site = Site::new();
    site.call(INGEST, &[], lines(["a", "b"])).ok();
    let sql = "\u{feff}SELECT time, time::date, time AT TIME ZONE 'Asia/Tokyo' AS time_2, approx_count_distinct(k) AS n
               FROM totals WHERE time > '2023-01-01T00:30:00Z' GROUP BY 1;\r\n";
    let reply = site.call(SELECT, &[], sql).ok();
    let types = [
        ("time", "TIMESTAMP"),
        ("time_3", "DATE"),
        ("time_2", "TIMESTAMP WITHOUT TIME ZONE"),
        ("n", "BIGINT"),
    ];
    assert_eq!(reply["columns"], json!(types.map(|(name, it)| json!({"name": name, "type": it}))));
    let row = json!({"time": "2023-11-14T22:00:00Z", "time_3": "2023-11-14", "time_2": "2023-11-15T07:00:00", "n": 2});
    assert_eq!(reply["rows"], json!([row]));
    assert_eq!(reply["approximate"], json!({"n": {"relative_error": 0.0081}}));
    assert!(reply["warnings"][0].as_str().unwrap().contains("was read as 2023-01-01T01:00:00Z"));
}

#[test]
fn parameters_stay_values_and_text_stays_text_in_csv() {
    let site = Site::new();
    site.call(INGEST, &[], lines(["=1+1", "' OR ''='"])).ok();
    let sql = r#"SELECT k AS "=k", n + $2 AS n, $3 AS nothing FROM totals WHERE k = ANY($1)"#;
    let parameters = [json!(["=1+1", "x"]), json!(-2.5), Value::Null];
    let (csv, warnings) = site.client().select_bytes(sql, &parameters, "csv").unwrap();
    assert_eq!(std::io::read_to_string(csv).unwrap(), "\"'=k\",n,nothing\n\"'=1+1\",-1.5,\n");
    assert!(warnings.is_empty());
    let found: Value =
        site.client().select("SELECT k FROM totals WHERE k = $1", &[json!("' OR ''='")]).unwrap();
    assert_eq!(found["rows"], json!([{"k": "' OR ''='"}]));
}

#[test]
fn mistakes_are_named() {
    let site = Site::new();
    let error =
        site.call(SELECT, &[], "SELECT k,\n  m FROM totals").refused(400, "no column \"m\"");
    assert_eq!((&error["error"]["line"], &error["error"]["column"]), (&json!(2), &json!(3)));
    site.call(SELECT, &[], "").refused(400, "expected SELECT");
    site.call(SELECT, &[], "DROP VIEW totals").refused(400, "POST /v1/sql");
    site.call("POST /v1/sql", &[], "SELECT 1").refused(400, "POST /v1/select");
    site.call(SELECT, &[], r#"{"query": "SELECT 1"}"#).refused(400, "unknown field `query`");
    site.call(SELECT, &[], b"SELECT '\xff'").refused(400, "UTF-8");
    site.call("POST /v1/select?format=xml", &[], "SELECT 1").refused(400, "format=csv");
}

#[test]
fn a_statement_ends_at_the_deadline() {
    let site = Site::limited(Limits {
        query_timeout: std::time::Duration::from_millis(100),
        ..Limits::default()
    });
    let endless = "SELECT count(*) FROM generate_series(1, 9e18::bigint) a, generate_series(1, 9) b WHERE a < b";
    site.call(SELECT, &[], endless).refused(408, "--query-timeout");
}

#[test]
fn a_stream_needs_the_role_events() {
    let tokens = "read read\nevents events\nadmin admin\ningest ingest".parse().unwrap();
    let site = Site::with(ServerConfig { auth: Auth::Tokens(tokens), ..ServerConfig::default() });
    let statuses = |table: &str| {
        ["nobody", "ingest", "read", "events", "admin"].map(|token| {
            site.call(
                SELECT,
                &[&format!("Authorization: Bearer {token}")],
                format!("SELECT * FROM {table}"),
            )
            .status
        })
    };
    assert_eq!(statuses("totals"), [401, 403, 200, 200, 200]);
    assert_eq!(statuses("s"), [401, 403, 403, 200, 200]);
}
