//! Subscriptions to a rule's rows.

use cougar_api::{Limits, Pushed};
use cougar_engine::{Delivery, RowsFrom};

use crate::support::{Site, eventually};

fn site(limits: Limits) -> Site {
    let site = Site::limited(limits);
    let sql = "CREATE STREAM notes (ts TIMESTAMP, text TEXT) WITH (time = 'ts');
               CREATE RULE r WITH (lateness = '0s') AS SELECT text FROM notes";
    site.client().sql(sql).unwrap();
    site
}

fn note(site: &Site, texts: impl IntoIterator<Item = String>) {
    let line = |text| format!("{{\"ts\": 1772000000, \"text\": \"{text}\"}}\n");
    let body: String = texts.into_iter().map(line).collect();
    site.client().ingest("notes", body.as_bytes(), &Delivery::AtLeastOnce).unwrap();
}

#[test]
fn an_event_source_that_has_had_no_row_resumes_from_its_cursor() {
    let site = site(Limits::default());
    let line_after = |headers: &[&str], prefix: &str| {
        let mut socket = site.connect();
        socket.head("GET /v1/subscribe/r", headers);
        (0..30).find_map(|_| Some(socket.line().strip_prefix(prefix)?.trim().to_owned())).unwrap()
    };
    let cursor = line_after(&[], "id: ");
    note(&site, ["missed".into()]);
    eventually("the row is out", || site.client().rule("r").unwrap().emitted == 1);
    assert_eq!(
        line_after(&[&format!("Last-Event-ID: {cursor}")], "data: "),
        r#"{"text":"missed"}"#
    );
}

#[test]
fn a_subscriber_gets_every_row_while_slow_ones_hold_all_the_memory() {
    let site = site(Limits { subscriber_bytes: 1, ..Limits::default() });
    let text = |number: usize| format!("{number:02000}");
    note(&site, (0..4_000).map(text));
    let _slow = [(); 3].map(|()| site.client().subscribe("r", &RowsFrom::Start).unwrap());
    let rows = site.client().subscribe("r", &RowsFrom::Start).unwrap();
    for (number, pushed) in (0..600).zip(rows) {
        assert!(matches!(pushed, Ok(Pushed::Row(row)) if row.json.contains(&text(number))));
    }
}
