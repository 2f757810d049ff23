//! A node that runs for a long time: its store and log stay bounded, and its answers stay the same.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cougar_checkpoint::tools::Reader;
use cougar_engine::{Delivery, Error, ErrorKind, Saved, Service};
use serde_json::{Value, json};

use crate::check::{needed_pages, rows};
use crate::store::Server;
use crate::world::{FIRST_SECOND, Machine, Process};

const HOUR: i64 = 3_600;

fn start(machine: &Machine, options: &str) -> Process {
    let process = machine.start().unwrap();
    let statements = format!(
        "CREATE STREAM events (ts TIMESTAMP, k BIGINT, size BIGINT) WITH (format = 'csv', time = 'ts');
         CREATE VIEW sizes WITH ({options}) AS
         SELECT k, count(*) AS n, sum(size) AS total, count(DISTINCT size) AS sizes FROM events GROUP BY k"
    );
    process.node.sql(&statements, false).unwrap();
    process
}

impl Process {
    /// An hour passes, with an event in each of its minutes.
    fn send_hour(&self) -> Result<(), Error> {
        let start = self.machine.second.load(Relaxed);
        // Sizes in a pattern would compress to next to nothing.
        let size = |minute: i64| fastrand::Rng::with_seed((start + minute) as u64).u8(..7);
        let line = |at: i64| format!("{},{},{}\n", start + at * 60, at % 2, size(at));
        let body = format!("ts,k,size\n{}", String::from_iter((0..60).map(line)));
        self.node.ingest("events", body.as_bytes(), Delivery::AtLeastOnce)?;
        self.machine.second.fetch_add(HOUR, Relaxed);
        Ok(())
    }

    fn run_hours(&self, hours: usize) {
        for _ in 0..hours {
            self.send_hour().unwrap();
            self.node.checkpoint().unwrap();
            self.node.upkeep().unwrap();
        }
    }

    fn count(&self) -> Value {
        rows(&self.node, "sizes", &[]).unwrap()[0]["n"].take()
    }
}

/// The bytes of the manifest, and of all pages.
fn stored_bytes(server: &Server) -> (usize, usize) {
    let held = server.0.lock();
    (held.manifest.as_ref().unwrap().len(), held.pages.values().map(|page| page.len()).sum())
}

#[test]
fn with_retention_the_store_and_the_log_stop_growing() {
    let server = Server::default();
    let mut machine = Machine::new(&server);
    machine.config.log_bytes = 16 << 10;
    let process = start(&machine, "retention = '1d'");
    let peak_in_two_days = || {
        let hourly = (0..48).map(|_| {
            process.run_hours(1);
            assert!(machine.disk.used() <= machine.config.log_bytes);
            stored_bytes(&server)
        });
        hourly.reduce(|a, b| (a.0.max(b.0), a.1.max(b.1))).unwrap()
    };
    let [_, early, _, late] = [(); 4].map(|()| peak_in_two_days());
    assert!(late.0 < 256 && late.1 < early.1 * 5 / 4, "{early:?} grew to {late:?}");
    assert_eq!(process.count(), json!(24 * 60));

    machine.second.fetch_add(25 * HOUR, Relaxed);
    process.node.upkeep().unwrap();
    assert_eq!((process.node.status().store.segments, process.count()), (0, json!(0)));
}

#[test]
fn without_retention_segments_stay_few_and_a_dropped_view_frees_them() {
    let server = Server::default();
    let machine = Machine::new(&server);
    let process = start(&machine, "bucket = '1m'");
    process.run_hours(100);
    assert!(process.node.status().store.segments < 16);
    assert_eq!(process.count(), json!(100 * 60));

    let before = stored_bytes(&server).1;
    process.node.sql("DROP VIEW sizes", true).unwrap();
    process.node.checkpoint().unwrap();
    for _ in 0..2 {
        process.node.upkeep().unwrap();
        machine.second.fetch_add(HOUR, Relaxed);
    }
    let after = stored_bytes(&server).1;
    assert!(after * 3 < before, "{before} bytes became {after}");
}

#[test]
fn compaction_and_roll_ups_change_no_answer_and_spare_reading_the_minutes() {
    let server = Server::default();
    let mut machine = Machine::new(&server);
    let process = start(&machine, "bucket = '1m'");
    for _ in 0..48 {
        process.send_hour().unwrap();
        process.node.checkpoint().unwrap();
    }
    let (from, to) = ((FIRST_SECOND + 420).to_string(), (FIRST_SECOND + 170_040).to_string());
    let queries = [
        vec![("by", "k")],
        vec![("step", "1m"), ("by", "k")],
        vec![("step", "1h"), ("window", "6h")],
        vec![("step", "1d"), ("from", &from), ("to", &to)],
        vec![("step", "1d"), ("tz", "Asia/Kathmandu")],
    ];
    let answers = || queries.each_ref().map(|query| rows(&process.node, "sizes", query).unwrap());
    let before = answers();
    process.node.upkeep().unwrap();
    assert!(process.node.status().store.segments < 4);
    assert_eq!(answers(), before);
    drop(process);

    let mut bytes_read_for = |step| {
        machine.nonce += 1;
        let process = machine.start().unwrap();
        server.0.lock().read.clear();
        rows(&process.node, "sizes", &[("step", step)]).unwrap();
        let held = server.0.lock();
        held.read.iter().map(|name| held.pages[name].len()).sum::<usize>()
    };
    let (minutes, days) = (bytes_read_for("1m"), bytes_read_for("1d"));
    assert!(days * 3 < minutes, "days read {days} bytes, and minutes {minutes}");
}

#[test]
fn ingest_compaction_and_recent_queries_read_no_page() {
    let process = start(&Machine::new(&Server::default()), "bucket = '1m'");
    process.run_hours(30);
    assert_eq!(process.count(), json!(30 * 60));
    let status = process.node.status();
    assert!(status.checkpoint.compactions > 0 && status.store.pages_read == 0, "{status:?}");
}

#[test]
fn a_reader_that_clean_up_overtakes_starts_again_from_the_newest_checkpoint() {
    let server = Server::default();
    let process = start(&Machine::new(&server), "bucket = '1m'");
    process.run_hours(1);
    let view = process.node.catalog().view("sizes").unwrap().clone();
    let (reader, mut starts) = (Arc::new(Reader::new(server.connect_plainly(), 0)), 0);
    let accepted = Saved::with_newest(&reader, |saved| {
        starts += 1;
        if starts == 1 {
            process.run_hours(20);
        }
        for source in saved.snapshot(&view).unwrap().sources {
            source.segment.index()?;
        }
        Ok(saved.streams()[0].accepted)
    });
    assert_eq!((accepted, starts), (Ok(Some(21 * 60)), 2));
}

#[test]
fn a_full_disk_refuses_ingest_until_it_has_room() {
    let server = Server::default();
    let machine = Machine::new(&server);
    let process = start(&machine, "bucket = '1m'");
    process.send_hour().unwrap();
    machine.disk.set_capacity(machine.disk.used() + 100);
    let refusal = process.send_hour().unwrap_err();
    assert_eq!(refusal.kind, ErrorKind::Unavailable);
    assert!(refusal.message.contains("Free some space"), "{refusal}");
    assert_eq!(process.node.status().refusing, Some(refusal.message));
    assert_eq!(process.count(), json!(60));

    machine.disk.set_capacity(u64::MAX);
    process.run_hours(1);
    assert_eq!((process.node.status().refusing, process.count()), (None, json!(120)));
    needed_pages(&server);
}

#[test]
fn a_log_whose_store_has_gone_is_refused() {
    let mut machine = Machine::new(&Server::default());
    start(&machine, "bucket = '1m'").run_hours(1);
    machine.store = Server::default().connect_plainly();
    let refusal = machine.start().err().unwrap().message;
    assert!(refusal.contains("has no checkpoint") && refusal.contains("store copy"), "{refusal}");
}
