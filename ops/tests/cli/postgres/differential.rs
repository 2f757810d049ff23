//! Seeded statements give the same rows on Cougar and on PostgreSQL. `COUGAR_SEEDS` sets how many.

use std::fs;
use std::ops::Range;

use fastrand::Rng;

use super::statements::{Dialect, statement};
use super::{psql, start};

const ORDINARY_SEEDS: u64 = 4_000;
const EVENT_COLUMNS: &str =
    "site TEXT, country TEXT, status BIGINT, person BIGINT, bytes BIGINT, ms DOUBLE PRECISION";
const REGIONS: &str = "TABLE regions (code TEXT PRIMARY KEY, region TEXT, weight BIGINT);
    INSERT INTO regions VALUES ('US', 'west', 3), ('BR', 'west', NULL), ('IN', 'east', 1), ('FR', NULL, 2)";
const MEASURES: &str =
    "count(*) AS hits, sum(bytes) AS volume, max(bytes) AS largest, avg(ms) AS latency,
    count(DISTINCT person) AS people";

/// As lines of CSV, over two months in which clocks change. DOUBLEs are eighths, so that sums are exact.
fn events() -> Vec<String> {
    let mut rng = Rng::with_seed(1);
    let event = |_| {
        let second =
            1_772_323_200 + rng.i64(0..60) * 86_400 + rng.i64(0..4) * 19_800 + rng.i64(0..900);
        let values = [
            rng.choice(["a.example", "b.example", "B.test", "é"]).unwrap().to_owned(),
            rng.choice(["US", "IN", "BR", "DE"]).unwrap().to_owned(),
            rng.choice([200, 200, 404]).unwrap().to_string(),
            rng.u8(..40).to_string(),
            rng.i32(-20..500).to_string(),
            (f64::from(rng.u16(..800)) / 8.0).to_string(),
        ];
        let values = values.map(|value| if rng.u8(..12) == 0 { String::new() } else { value });
        format!("{},{}\n", jiff::Timestamp::from_second(second).unwrap(), values.join(","))
    };
    (0..600).map(event).collect()
}

/// In Cougar an empty field of CSV is an empty text, and not NULL.
fn as_json(events: &[String]) -> String {
    let names = ["ts", "site", "country", "status", "person", "bytes", "ms"];
    let line = |event: &String| {
        let fields =
            names.into_iter().zip(event.trim_end().split(',')).filter(|it| !it.1.is_empty());
        format!("{}\n", serde_json::Value::from_iter(fields))
    };
    events.iter().map(line).collect()
}

/// What each statement printed, errors included.
fn answers(address: &str, setup: &str, seeds: Range<u64>, dialect: Dialect) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let script = seeds.map(|seed| format!("\\echo ----\n{};\n", statement(seed, dialect).0));
    let [input, output] = ["input", "output"].map(|name| folder.path().join(name));
    fs::write(&input, String::from_iter([setup.to_owned()].into_iter().chain(script))).unwrap();
    let file = fs::File::create(&output).unwrap();
    let mut psql = psql(address);
    psql.args(["--quiet", "--pset=null=NULL", "--file"]).arg(input);
    assert!(psql.stdout(file.try_clone().unwrap()).stderr(file).status().unwrap().success());
    let output = fs::read_to_string(output).unwrap();
    let mut answers = output.split("----\n").map(String::from);
    assert_eq!(answers.next().unwrap(), "", "the set-up failed");
    answers.collect()
}

/// Its rows, in which a number is a number however it was written.
fn rows(answer: &str, is_ordered: bool) -> Vec<Vec<Result<f64, &str>>> {
    let lines = answer.lines().filter(|line| !line.contains("WARNING:  traffic"));
    let cells = |line| {
        Vec::from_iter(str::split(line, '|').map(|cell| cell.parse::<f64>().map_err(|_| cell)))
    };
    let mut rows = Vec::from_iter(lines.map(cells));
    if !is_ordered {
        let coarse = |cell: &Result<f64, &str>| format!("{:?}", cell.map(|it| it as f32 + 0.0));
        rows.sort_by_cached_key(|row| Vec::from_iter(row.iter().map(coarse)));
    }
    rows
}

fn is_same(ours: &[Vec<Result<f64, &str>>], theirs: &[Vec<Result<f64, &str>>]) -> bool {
    let is_near = |pair: (&Result<f64, &str>, &Result<f64, &str>)| match pair {
        (Ok(a), Ok(b)) => (a - b).abs() <= 1e-9 * b.abs().max(1.0),
        (a, b) => a == b,
    };
    ours.iter().map(Vec::len).eq(theirs.iter().map(Vec::len))
        && ours.iter().flatten().zip(theirs.iter().flatten()).all(is_near)
}

#[test]
#[ignore = "needs PostgreSQL"]
fn statements_agree_with_postgresql() {
    let postgres = std::env::var("COUGAR_TEST_POSTGRES").expect(
        "run `ops/services start postgres`, and then `eval \"$(ops/services env postgres)\"`",
    );
    let seeds = 0..std::env::var("COUGAR_SEEDS").map_or(ORDINARY_SEEDS, |it| it.parse().unwrap());
    let ((node, address), events) = (start(&["--checkpoint-every", "1h"]), events());
    let schema = format!(
        "CREATE STREAM events (ts TIMESTAMP, {EVENT_COLUMNS}) WITH (time = 'ts');
         CREATE VIEW traffic WITH (bucket = '15m') AS SELECT site, country, status, {MEASURES} FROM events GROUP BY 1, 2, 3;
         CREATE {REGIONS}"
    );
    node.client.sql(&schema).unwrap();
    // Half is stored and half is live.
    assert_eq!(node.ingest("events", &as_json(&events[..300])).accepted, 300);
    node.client.checkpoint().unwrap();
    assert_eq!(node.ingest("events", &as_json(&events[300..])).accepted, 300);
    let setup = format!(
        "CREATE TEMPORARY TABLE events (ts TIMESTAMPTZ, {EVENT_COLUMNS}); COPY events FROM STDIN (FORMAT csv);\n{}\\.
         CREATE TEMPORARY TABLE bucketed AS SELECT date_bin('15 minutes', ts, '2000-01-01') AS time, * FROM events;
         CREATE TEMPORARY TABLE traffic AS SELECT time, site, country, status, {MEASURES} FROM bucketed GROUP BY 1, 2, 3, 4;
         ALTER TABLE traffic ALTER volume TYPE BIGINT; CREATE TEMPORARY {REGIONS}; ANALYZE events, bucketed, traffic;\n",
        events.concat()
    );
    let (ours, theirs) = std::thread::scope(|scope| {
        let ours = scope.spawn(|| answers(&address, "", seeds.clone(), Dialect::Cougar));
        let theirs = answers(&postgres, &setup, seeds.clone(), Dialect::Postgres);
        (ours.join().unwrap(), theirs)
    });

    assert_eq!([ours.len(), theirs.len()], [seeds.end as usize; 2]);
    let wrong = seeds.clone().zip(ours.iter().zip(&theirs)).filter_map(|(seed, (ours, theirs))| {
        let (sql, is_ordered) = statement(seed, Dialect::Cougar);
        let agrees = !theirs.contains("ERROR")
            && is_same(&rows(ours, is_ordered), &rows(theirs, is_ordered));
        (!agrees).then(|| {
            format!("seed {seed}: {sql}\nCougar:\n{ours:.200}\nPostgreSQL:\n{theirs:.200}")
        })
    });
    let mut wrong = Vec::from_iter(wrong);
    wrong.sort_by_key(|report| report.find('\n'));
    assert!(
        wrong.is_empty(),
        "{} differ:\n{}",
        wrong.len(),
        wrong[..wrong.len().min(8)].join("\n\n")
    );
    let with_rows = theirs.iter().filter(|answer| !answer.is_empty()).count();
    assert!(with_rows > theirs.len() * 2 / 3, "only {with_rows} statements gave rows");
}
