//! SELECT over a view, held to the same statement over the raw events, to the query route, and to a cluster.

use cougar_engine::{Delivery, ErrorKind, SelectError, Service};
use cougar_select::{Parameter, Request, Type};
use fastrand::Rng;

use crate::model;
use crate::partitions::World;
use crate::rig::{self, Rig};

const BY: [&str; 16] = [
    "a",
    "b",
    "a % 2",
    "a + b",
    "time",
    "date_trunc('hour', time)",
    "date_trunc('week', time)",
    "date_trunc('hour', time AT TIME ZONE 'Europe/Paris')",
    "date_trunc('day', time, 'Europe/Paris')",
    "(time AT TIME ZONE 'Asia/Kathmandu')::date::text",
    "extract(dow FROM time - INTERVAL '3 hours')",
    "floor(extract(epoch FROM time) / 25200) * 25200",
    "date_bin('2 days', time, '2026-03-20T06:00:00Z')",
    "to_char(time, 'YYYY-MM-DD HH24')",
    "time < '2026-03-26T12:00:00Z'",
    "extract(day FROM time) + a",
];

const TESTS: [&str; 8] = [
    "a IN (0, 2)",
    "b = 0",
    "a IS NULL OR b > 0",
    "time >= '2026-03-24'",
    "time <= '2026-03-29T10:02:00Z'",
    "extract(hour FROM time) < 9",
    "a IN (SELECT generate_series(-1, 0))",
    "a = 0 OR time > '2026-03-27T01:00:00Z'",
];

const JOINS: [&str; 4] = [
    "",
    "",
    "LEFT JOIN (VALUES (0, 'x'), (0, 'y'), (2, 'x')) t (id, name) ON id = a",
    "JOIN generate_series(0, 2) g ON g >= b",
];

/// Over the view, and over the events.
const CALLS: [[&str; 2]; 6] = [
    ["MEASURE(n)", "count(*)"],
    ["sum(total)", "sum(v)"],
    ["MEASURE(kinds)", "count(DISTINCT v)"],
    ["MEASURE(kinds) FILTER (WHERE b = 0)", "count(DISTINCT v) FILTER (WHERE b = 0)"],
    ["max(time)", "max(time)"],
    ["sum(n * 2)", "sum(2)"],
];

fn some<T: Copy>(rng: &mut Rng, all: &[T], most: usize) -> Vec<T> {
    (0..rng.usize(..=most)).map(|_| all[rng.usize(..all.len())]).collect()
}

/// One question over the view, and over the events.
fn statements(rng: &mut Rng) -> [String; 2] {
    let (by, tests, join) = (some(rng, &BY, 3), some(rng, &TESTS, 2), rng.choice(JOINS).unwrap());
    let calls = [some(rng, &CALLS, 2), vec![CALLS[0]]].concat();
    let group_by = match by.join(", ") {
        _ if by.is_empty() => String::new(),
        keys if rng.u8(..5) == 0 => format!("GROUP BY ROLLUP ({keys})"),
        keys => format!("GROUP BY {keys}"),
    };
    let order =
        Vec::from_iter((1..=by.len() + calls.len()).map(|place| place.to_string())).join(", ");
    let tests: String = tests.iter().map(|test| format!(" AND ({test})")).collect();
    let tables = ["v", "(SELECT date_bin('5 minutes', ts, '2026-01-01') AS time, * FROM s) e"];
    [0, 1].map(|side| {
        let items = Vec::from_iter(by.iter().copied().chain(calls.iter().map(|call| call[side])))
            .join(", ");
        format!(
            "SELECT {items} FROM {} {join} WHERE true{tests} {group_by} ORDER BY {order}",
            tables[side]
        )
    })
}

fn rows(service: &dyn Service, sql: &str) -> Vec<String> {
    rig::cells(&rig::select(service, sql).unwrap_or_else(|error| panic!("{sql}: {error}")))
}

#[test]
fn a_view_answers_as_its_events_do_on_a_node_and_in_a_cluster() {
    for (seed, nodes) in [(0, 1), (1, 3)] {
        let mut rng = Rng::with_seed(seed);
        let (world, single) = (World::new(nodes, 3, |config| config.shards = 1), Rig::new(|_| {}));
        single.sql(model::SCHEMA);
        world.node(0).sql(model::SCHEMA, false).unwrap();
        for step in 0..8 {
            let lines = model::lines(&mut rng, &mut Vec::new());
            single.send("s", &lines);
            world
                .node(step)
                .ingest("s", lines.as_bytes(), Delivery::IdempotencyKey(step.to_string()))
                .unwrap();
            if rng.bool() {
                single.node().checkpoint().and(world.node(step).checkpoint()).unwrap();
                world
                    .partitions
                    .iter()
                    .chain([&single])
                    .for_each(|rig| rig.node().upkeep().unwrap());
            }
            for _ in 0..10 {
                let [over_view, over_events] = statements(&mut rng);
                let expected = rows(single.node(), &over_events);
                assert_eq!(rows(single.node(), &over_view), expected, "seed {seed}: {over_view}");
                assert_eq!(
                    rows(&world.node(step), &over_view),
                    expected,
                    "seed {seed}: {over_view}"
                );
            }
            let latest = "SELECT ts, v, (SELECT count(*) FROM s) - (SELECT sum(n) FROM v) FROM s
                          WHERE b = 0 ORDER BY ts DESC, v LIMIT 5 OFFSET 2";
            assert_eq!(rows(&world.node(step), latest), rows(single.node(), latest));
            let by_day = "SELECT date_trunc('day', time), b, MEASURE(n), MEASURE(total), MEASURE(kinds) FROM v
                          WHERE a <> 0 GROUP BY 1, 2 ORDER BY 1, 2";
            assert_eq!(rows(single.node(), by_day), single.rows("v?step=1d&by=b&where=a <> 0"));
        }
    }
}

#[test]
fn one_statement_sees_every_view_and_stream_at_one_position() {
    let rig = Rig::new(|_| {});
    rig.sql(&format!("{}; CREATE VIEW w AS SELECT count(*) AS n FROM s", model::SCHEMA));
    std::thread::scope(|scope| {
        let sender =
            scope.spawn(|| (0..300).for_each(|_| drop(rig.send("s", r#"{"ts":1773964800}"#))));
        let sql = "SELECT count(DISTINCT n) FROM (SELECT MEASURE(n) FROM v UNION ALL SELECT MEASURE(n) FROM w
                   UNION ALL SELECT count(*) FROM s) t";
        while !sender.is_finished() {
            assert_eq!(rows(rig.node(), sql), ["1"]);
        }
    });
}

#[test]
fn cohorts_fit_where_their_rows_do_not() {
    const VISITORS: usize = 150_000;
    let rig = Rig::new(|config| config.memory_bytes = 16 << 20);
    rig.sql(
        "CREATE STREAM s (ts TIMESTAMP, visitor BIGINT, page BIGINT) WITH (time = 'ts');
         CREATE VIEW v WITH (bucket = '1d') AS SELECT visitor, page, count(*) AS n FROM s GROUP BY visitor, page",
    );
    for visitors in Vec::from_iter(0..VISITORS).chunks(2_500) {
        let line = |visitor: usize, page| {
            format!(
                "{{\"ts\":{},\"visitor\":{visitor},\"page\":{page}}}\n",
                (visitor % 2 + page) * 86_400
            )
        };
        rig.send(
            "s",
            &String::from_iter(visitors.iter().flat_map(|it| [line(*it, 0), line(*it, 1)])),
        );
        rig.node().checkpoint().and_then(|()| rig.node().upkeep()).unwrap();
    }
    let cohorts = |by: &str| {
        format!(
            "SELECT first::date, time::date, count(*) FROM (SELECT time, min(time) OVER (PARTITION BY {by}) AS first
             FROM v) t GROUP BY 1, 2 ORDER BY 1, 2"
        )
    };
    let days = ["01 | 1970-01-01", "01 | 1970-01-02", "02 | 1970-01-02", "02 | 1970-01-03"];
    assert_eq!(
        rows(rig.node(), &cohorts("visitor")),
        days.map(|days| format!("1970-01-{days} | {}", VISITORS / 2))
    );
    let at_once = rig::select(rig.node(), &cohorts("visitor + 0"));
    assert_eq!(at_once.unwrap_err().kind, ErrorKind::QueryTooLarge);
}

#[test]
fn a_stream_warns_of_the_events_that_have_left_its_log() {
    let rig = Rig::new(|config| config.log_bytes = 64 << 10);
    rig.sql(model::SCHEMA);
    for minute in 0.. {
        let line = |v| format!("{{\"ts\":{},\"v\":{}}}\n", minute * 60, v * 1_000_003);
        rig.send("s", &String::from_iter((0..500_i64).map(line)));
        rig.node().checkpoint().unwrap();
        if rig.node().progress().applied > 128 << 10 {
            let warnings = |test: &str| {
                rig::select(rig.node(), &format!("SELECT count(*) FROM s WHERE {test}"))
                    .unwrap()
                    .warnings
            };
            assert!(
                warnings("true")[0]
                    .starts_with("s: the log no longer holds all the events dated before")
            );
            assert_eq!(warnings(&format!("ts >= to_timestamp({})", minute * 60)), [""; 0]);
            break;
        }
    }
}

#[test]
fn parameters_are_values_and_their_types_are_found() {
    let rig = Rig::new(|_| {});
    rig.sql(model::SCHEMA);
    rig.send("s", "{\"ts\":0,\"a\":1,\"v\":5}\n{\"ts\":86400,\"a\":2,\"v\":7}\n{\"ts\":86400,\"a\":3,\"v\":9}");
    let sql = "SELECT sum(total) + $1, $2 FROM v WHERE time >= $3 AND a = ANY($4) HAVING MEASURE(n) > $5 LIMIT $6";
    let described = rig.node().describe_select(&Request::new(sql)).unwrap();
    use Type::{Bigint, Text, Timestamp};
    assert_eq!(described.parameters, [Bigint, Text, Timestamp, Text, Bigint, Bigint]);
    let parameters = ["1", "' OR true --", "1970-01-02", "{1, \"2\"}", "0", "9"];
    let parameters = parameters.map(|text| Parameter { text: Some(text.into()), declared: None });
    let request = Request { parameters: parameters.into(), ..Request::new(sql) };
    let selection = rig.node().select(&request, &Default::default()).unwrap();
    assert_eq!(
        (rig::cells(&selection), selection.columns),
        (vec!["8 | ' OR true --".into()], described.columns)
    );
}

#[test]
fn events_need_their_role_wherever_they_are_read() {
    let rig = Rig::new(|_| {});
    rig.sql(model::SCHEMA);
    let run = |sql: &str| {
        rig.node()
            .select(&Request { may_read_events: false, ..Request::new(sql) }, &Default::default())
    };
    for sql in [
        "SELECT * FROM s",
        "WITH t AS (SELECT a FROM s) SELECT a FROM v WHERE a IN (SELECT a FROM t)",
    ] {
        assert!(matches!(run(sql), Err(SelectError::Forbidden(_))), "{sql}");
    }
    assert!(run("SELECT * FROM v").is_ok() && run("DESCRIBE s").is_ok());
}

#[test]
fn the_largest_statements_run_or_are_refused() {
    let rig = Rig::new(|_| {});
    let repeated = |count, part: &dyn Fn(usize) -> String| String::from_iter((1..count).map(part));
    let joined = format!(
        "SELECT count(*) FROM (VALUES (1)) t{}",
        repeated(80, &|n| format!(", (VALUES (1)) t{n}"))
    );
    let united = format!("SELECT 1{}", repeated(250, &|_| " UNION SELECT 1".into()));
    let nested = repeated(60, &|_| "SELECT DISTINCT max(x + x) OVER () - x AS x FROM (".into());
    let nested =
        format!("{nested}SELECT 1 AS x{}", repeated(60, &|_| ") t WHERE x > 0 ORDER BY 1".into()));
    for sql in [joined, united, nested] {
        assert_eq!(rows(rig.node(), &sql), ["1"]);
    }
    let doubled = repeated(40, &|n| format!(", t{n} AS (SELECT a.x FROM t{0} a, t{0} b)", n - 1));
    let doubled = format!("WITH t0 AS (SELECT 1 AS x){doubled} SELECT * FROM t39");
    assert!(rig::select(rig.node(), &doubled).unwrap_err().message.contains("over 256 tables"));
    let cancellation = cougar_aggregator::scan::Cancellation::default();
    cancellation.cancel();
    let endless = Request::new("SELECT count(*) FROM generate_series(1, 9e18::bigint)");
    assert!(rig.node().select(&endless, &cancellation).is_err());
}
