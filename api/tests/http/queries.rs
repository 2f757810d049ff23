//! Answers in each format, and live queries.

use std::time::Duration;

use cougar_aggregator::query::Parameters;
use cougar_api::{ClientError, Limits};
use serde_json::{Value, json};

use crate::support::{INGEST, LINE, Site, eventually, lines};

#[test]
fn a_large_reply_comes_in_pieces_that_make_up_the_whole_answer() {
    let site = Site::new();
    site.call(INGEST, &[], lines(0..5000)).ok();
    let reply = site.get("/v1/query/totals?by=k&step=1h");
    assert_eq!(reply.headers["transfer-encoding"], "chunked");
    let parameters = Parameters::parse([("by", "k"), ("step", "1h")]).unwrap();
    let answer = site.service.query("totals", &parameters).unwrap();
    assert_eq!(answer.rows().count(), 5000);
    assert_eq!(reply.body, serde_json::to_string(&answer).unwrap() + "\n");
    assert!(site.get("/v1/query/totals").headers.contains_key("content-length"));
}

#[test]
fn a_reply_is_compressed_only_for_a_client_that_asks() {
    let site = Site::new();
    site.call(INGEST, &[], lines(0..5000)).ok();
    let plain = site.get("/v1/query/totals?by=k");
    let packed = site.call("GET /v1/query/totals?by=k", &["Accept-Encoding: gzip"], "");
    assert_eq!(
        (plain.headers.get("content-encoding"), &*packed.headers["content-encoding"]),
        (None, "gzip")
    );
    assert_eq!(packed.body, plain.body);
}

#[test]
fn awkward_keys_stay_text_in_csv_and_prometheus() {
    let site = Site::new();
    site.call(INGEST, &[], lines([Some(""), Some("=1+1"), Some("a\"\\\nb"), None])).ok();
    let csv = site.get("/v1/query/totals?by=k&step=1d&format=csv");
    assert_eq!(csv.headers["content-type"], "text/csv; charset=utf-8");
    let rows = ["\"\"", "\"'=1+1\"", "\"a\"\"\\\nb\"", ""];
    let rows = rows.map(|key| format!("2023-11-14T00:00:00Z,{key},1,-2\n")).concat();
    assert_eq!(csv.body, format!("time,k,n,v\n{rows}"));
    let expected = r#"# HELP cougar_totals_v The measure v of the view totals.
# TYPE cougar_totals_v gauge
cougar_totals_v{k="",k_empty="true"} -2
cougar_totals_v{k="=1+1"} -2
cougar_totals_v{k="a\"\\\nb"} -2
cougar_totals_v{k=""} -2
"#;
    assert_eq!(site.get("/v1/query/totals?by=k&select=v&format=prometheus").body, expected);
}

#[test]
fn parameters_are_decoded_strictly() {
    let site = Site::new();
    site.call(INGEST, &[], lines(["a+b &é%", "other"])).ok();
    let reply: Value = site.client().query("totals", &[("where", "k = 'a+b &é%'")]).unwrap();
    assert_eq!(reply["rows"], json!([{"n": 1, "v": -2}]));
    site.get("/v1/query/totals?where=k+LIKE+'%ab%'").refused(400, "%25");
    site.get("/v1/query/totals?stpe=1h").refused(400, "did you mean \"step\"");
    site.get("/v1/query/totals?by=k&by=k").refused(400, "twice");
    site.get("/v1/query/totals?step=1h&format=prometheus").refused(400, "no step");
}

fn live_site(subscribers: usize) -> Site {
    Site::limited(Limits {
        subscribers,
        live_interval: Duration::from_millis(5),
        ..Limits::default()
    })
}

#[test]
fn a_live_query_pushes_only_what_has_changed() {
    let site = live_site(1);
    site.call(INGEST, &[], LINE).ok();
    let mut events = site.client().live("totals", &[("where", "k = 'a'"), ("to", "now")]).unwrap();
    let mut count = || {
        serde_json::from_str::<Value>(&events.next().unwrap().unwrap()).unwrap()["rows"][0]["n"]
            .take()
    };
    assert_eq!(count(), 1);
    for _ in 0..3 {
        site.call(INGEST, &[], lines(["another key"])).ok();
        std::thread::sleep(Duration::from_millis(30));
    }
    site.call(INGEST, &[], LINE).ok();
    assert_eq!(count(), 2);
    site.client().sql("DROP VIEW totals").unwrap();
    assert!(events.next().unwrap().unwrap_err().to_string().contains("totals"));
    assert_eq!(events.next(), None);
}

#[test]
fn subscribers_are_bounded_and_bad_ones_refused_at_once() {
    let site = live_site(1);
    site.get("/v1/query/total/live").refused(404, "totals");
    site.get("/v1/query/totals/live?format=csv").refused(400, "JSON");
    let subscribe = || site.client().live("totals", &[]);
    let first = subscribe().unwrap();
    assert!(matches!(subscribe(), Err(ClientError::Unavailable { .. })));
    drop(first);
    eventually("the place is free", || subscribe().is_ok());
}

/// It would make 16 million rows, and keep one for each step.
const ENDLESS: &str = "/v1/query/totals?by=k&step=1d&fill=true&from=2015-01-01&limit=1";

#[test]
fn a_query_stops_at_its_deadline() {
    let site =
        Site::limited(Limits { query_timeout: Duration::from_millis(50), ..Limits::default() });
    site.call(INGEST, &[], lines(0..5000)).ok();
    let refusal = site.get(ENDLESS).refused(408, "--query-timeout");
    assert_eq!(refusal["error"]["code"], "timeout");
    eventually("it has stopped", || site.service.status().memory.queries_bytes == 0);
}

#[test]
fn long_queries_let_a_short_one_pass_and_stop_when_their_clients_go() {
    let site = Site::new();
    site.call(INGEST, &[], lines(0..5000)).ok();
    let mut clients = Vec::from_iter((0..20).map(|_| site.connect()));
    clients.iter_mut().for_each(|client| client.head(&format!("GET {ENDLESS}"), &[]));
    let memory = || site.service.status().memory.queries_bytes;
    eventually("they are running", || memory() > 0);
    assert_eq!(site.get("/v1/query/totals?select=n").ok()["rows"], json!([{"n": 5000}]));
    assert!(memory() > 0);
    drop(clients);
    eventually("they have stopped", || memory() == 0);
}
