//! The rules of `examples/esper.sql` and `examples/metro.sql`.

use cougar_aggregator::catalog::Catalog;
use cougar_api::Pushed;
use cougar_engine::RowsFrom;
use cougar_ingest::format::Formats;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{changed, read};
use crate::support::{Node, eventually};

/// A rule's first rows. Each is an array of these columns.
#[track_caller]
fn rows(node: &Node, rule: &str, count: u64, columns: &[&str]) -> Value {
    eventually("the rule has emitted", || {
        node.client.rule(rule).ok().filter(|it| it.emitted >= count)
    });
    let pushed = node.client.subscribe(rule, &RowsFrom::Start).unwrap().take(count as usize);
    Value::from_iter(pushed.map(|pushed| {
        let Ok(Pushed::Row(row)) = pushed else { panic!("{pushed:?}") };
        let row: Value = serde_json::from_str(&row.json).unwrap();
        Value::from_iter(columns.iter().map(|column| row[column].clone()))
    }))
}

fn at(time: &str) -> String {
    format!("2026-03-01T09:{time}Z")
}

fn esper() -> Node {
    let node = Node::start(&[]);
    node.client.sql(&read("esper.sql")).unwrap();
    node
}

#[test]
fn a_mean_is_emitted_again_as_ticks_expire() {
    let node = esper();
    // The last only moves the clock past the others.
    let ticks =
        [("30:00", "A", 10.5), ("30:10", "A", 20.5), ("30:20", "B", 7.5), ("59:00", "Z", 0.0)];
    let ticks = ticks.map(|(ts, symbol, price)| {
        format!("{}\n", json!({"ts": at(ts), "symbol": symbol, "price": price}))
    });
    node.ingest("ticks", &ticks.concat());
    assert_eq!(
        rows(&node, "mean_price", 6, &["ts", "symbol", "mean"]),
        json!([
            [at("30:00"), "A", 10.5],
            [at("30:10"), "A", 15.5],
            [at("30:20"), "B", 7.5],
            [at("30:30"), "A", 20.5],
            [at("30:40"), "A", null],
            [at("30:50"), "B", null],
        ])
    );
}

#[test]
fn a_timer_ticks_at_five_past_each_hour() {
    let sql = read("esper.sql");
    let catalog = Catalog::default().apply(&sql, &Formats).unwrap().catalog;
    let timer = catalog.rule("five_past").unwrap().timers().next().unwrap();
    let micros = |time: &str| {
        format!("2026-03-01T{time}:00Z").parse::<Timestamp>().unwrap().as_microsecond()
    };
    let ticks = timer.ticks(micros("09:05"), micros("12:04"), 100);
    assert_eq!(ticks.micros(), ["10:05", "11:05"].map(micros));

    // No test can wait an hour, so the node runs it with a tick each second. It makes up what a kill misses.
    let mut node = Node::start(&[]);
    node.client.sql(&changed(&sql, "'5 * * * *'", "'* * * * * *'")).unwrap();
    rows(&node, "five_past", 1, &[]);
    node.process.kill();
    std::thread::sleep(std::time::Duration::from_secs(2));
    node.restart(&[]);
    let ticks = rows(&node, "five_past", 4, &["ts"]);
    let second =
        |row: usize| ticks[row][0].as_str().unwrap().parse::<Timestamp>().unwrap().as_second();
    assert_eq!([1, 2, 3].map(|row| second(row) - second(0)), [1, 2, 3]);
}

#[test]
fn a_followed_by_b_or_c_is_found_over_three_streams() {
    let node = esper();
    // Each pair comes out of order, but within the rule's lateness.
    for (stream, ts, order) in [
        ("paid", "00:05", "o1"),
        ("placed", "00:00", "o1"),
        ("placed", "00:01", "o2"),
        ("placed", "00:02", "too slow"),
        ("paid", "00:06", "never placed"),
        ("paid", "03:05", "o2"),
        ("cancelled", "03:00", "o2"),
        ("paid", "10:03", "too slow"),
        ("placed", "11:00", "o3"),
        ("paid", "11:01", "o3"),
        ("placed", "59:00", "moves the clock"),
    ] {
        node.ingest(stream, &json!({"ts": at(ts), "order_id": order}).to_string());
    }
    assert_eq!(
        rows(&node, "settled", 3, &["order_id", "placed_at", "ts", "outcome"]),
        json!([
            ["o1", at("00:00"), at("00:05"), "paid"],
            ["o2", at("00:01"), at("03:00"), "cancelled"],
            ["o3", at("11:00"), at("11:01"), "paid"],
        ])
    );
}

/// Takes each step on the next of `nodes`, and checks the rows on them all.
pub fn change_the_metros_fare(nodes: &[Node]) {
    let mut turns = nodes.iter().cycle();
    let mut next = || turns.next().unwrap();
    let exits = |node: &Node, exits: &[(&str, &str, u32)]| {
        let lines = exits.iter().map(|(time, station, fare)| {
            format!("2026-03-01 09:{time},{station},G1,c1,out,ok,{fare},Museum\n")
        });
        let header = "Time,Station,Gate,Card,Direction,Result,Fare,Origin\n";
        node.ingest("taps", &format!("{header}{}", String::from_iter(lines)));
    };
    let counts = |node, count| rows(node, "exits_at_fare", count, &["ts", "fare_cents", "exits"]);
    next().client.sql(&read("metro.sql")).unwrap();
    let early = [("00:00", "Quay", 500), ("01:00", "Quay", 400), ("02:00", "Quay", 400)];
    exits(next(), &early);
    counts(next(), 1);
    // The last of each only moves the clock past the others.
    exits(next(), &[("03:00", "Quay", 500), ("03:30", "Zoo", 500), ("04:00", "Quay", 0)]);
    counts(next(), 2);

    next().run(&["sql", "ALTER RULE exits_at_fare SET fare = 500"]).ok();
    exits(next(), &[("05:30", "Quay", 400), ("06:00", "Quay", 500), ("59:00", "Quay", 0)]);
    for node in nodes {
        // The exit at 03:00 is from before the change, and counts.
        let wanted = json!([[at("01:00"), 400, 1], [at("02:00"), 400, 2], [at("06:00"), 500, 2]]);
        assert_eq!(counts(node, 3), wanted);
        assert_eq!(node.client.rule("exits_at_fare").unwrap().parameters[0].value, 500);
    }

    // The file still applies, and leaves the fare as it was set.
    next().client.sql(&read("metro.sql")).unwrap();
    assert_eq!(next().client.rule("exits_at_fare").unwrap().parameters[0].value, 500);
}

#[test]
fn metro_exits_are_counted_at_a_fare_that_can_be_set() {
    change_the_metros_fare(&[Node::start(&[])]);
}
