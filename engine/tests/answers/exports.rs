//! The running totals that Prometheus reads, which nothing but a DELETE may lower.

use std::collections::BTreeMap;

use cougar_aggregator::export::Exported;
use cougar_engine::{Delivery, Service};
use fastrand::Rng;
use serde_json::json;

use crate::partitions::World;
use crate::repairs::holds_throughout;
use crate::rig::Rig;

const STREAM: &str =
    "CREATE STREAM s (ts TIMESTAMP, k TEXT, v BIGINT) WITH (format = 'json', time = 'ts')";
const VIEW: &str = "
    CREATE OR REPLACE VIEW v WITH (bucket = '1h', retention = '1d', export = true) AS
    SELECT k, count(*) AS n, sum(v) FILTER (WHERE v > 2) AS large, histogram(v, 2, 5) AS spread,
           max(v) AS most
    FROM s GROUP BY k";

/// By measure and labels.
type Series = BTreeMap<String, Vec<f64>>;

pub fn exported(service: &dyn Service) -> Series {
    let mut all = Series::new();
    for it in service.exports().unwrap() {
        for Exported { measure, state, .. } in Exported::all(&it.view) {
            let series = it.totals.of_state(state.id);
            all.extend(series.map(|(labels, numbers)| {
                (format!("{} {}", measure.name, json!(labels)), numbers.to_vec())
            }));
        }
    }
    all
}

/// Some lines of this hour of June, which it adds to `wanted`.
fn lines(hour: i64, rng: &mut Rng, wanted: &mut Series) -> String {
    let mut line = || {
        let k = [Some("a"), Some("b"), Some(""), None][rng.usize(..4)];
        let v = (rng.u8(..5) > 0).then(|| rng.u8(..9));
        let mut add = |measure, numbers: &[f64]| {
            let name = format!("{measure} {}", json!(Vec::from_iter(k)));
            let totals = wanted.entry(name).or_insert(vec![0.0; numbers.len()]);
            totals.iter_mut().zip(numbers).for_each(|(total, more)| *total += more);
        };
        let [low, middle, high] =
            [0..3, 3..6, 6..9].map(|range| f64::from(v.is_some_and(|v| range.contains(&v))));
        add("n", &[1.0]);
        add("large", &[v.filter(|v| *v > 2).map_or(0.0, f64::from)]);
        add("spread", &[low, middle, high, v.map_or(0.0, f64::from)]);
        format!("{}\n", json!({"ts": 1_780_272_000 + hour * 3_600, "k": k, "v": v}))
    };
    (0..20).map(|_| line()).collect()
}

#[test]
fn totals_count_each_event_once_through_retention_repeats_and_crashes() {
    for (seed, nodes, partitions) in [(0, 1, 1), (1, 1, 1), (2, 2, 3)] {
        let mut world = World::new(nodes, partitions, |config| config.shards = 2);
        let (rng, mut wanted) = (&mut Rng::with_seed(seed), Series::new());
        world.node(0).sql(&format!("{STREAM}; {VIEW}"), false).unwrap();
        for step in 0..20 {
            let hour = step as i64 * 6;
            let time = format!("2026-06-{:02}T{:02}:00:00Z", 1 + hour / 24, hour % 24);
            world.partitions.iter().for_each(|rig| rig.set_clock(&time));
            let body = lines(hour, rng, &mut wanted);
            for _ in 0..2 {
                let key = Delivery::IdempotencyKey(step.to_string());
                world.node(step).ingest("s", body.as_bytes(), key).unwrap();
                let rig = &mut world.partitions[rng.usize(..partitions)];
                match rng.u8(..3) {
                    0 => rig.restart(),
                    1 => rig.node().checkpoint().and_then(|()| rig.node().upkeep()).unwrap(),
                    _ => {}
                }
                assert_eq!(exported(&world.node(step + 1)), wanted, "seed {seed}, step {step}");
            }
        }
        let kept = crate::rig::lines(&crate::rig::ask(&world.node(0), "v?select=n").unwrap());
        assert!(kept[0].parse::<u32>().unwrap() <= 100, "retention has not bitten: {kept:?}");
    }
}

#[test]
fn totals_outlive_a_change_of_their_view_and_forget_a_deleted_key() {
    let (mut rig, rng, mut wanted) = (Rig::new(|_| {}), &mut Rng::with_seed(0), Series::new());
    rig.sql(&format!("{STREAM}; {VIEW}"));
    rig.send("s", &lines(0, rng, &mut wanted));
    rig.sql(&VIEW.replace("max(v) AS most", "min(v) AS least"));
    rig.send("s", &lines(0, rng, &mut wanted));
    rig.sql("DELETE FROM s WHERE k = 'b' AND ts < '2026-06-02'");
    holds_throughout(&mut rig, |rig| assert_eq!(exported(rig.node()), wanted));

    rig.sql("DELETE FROM s WHERE k = 'a'");
    wanted.retain(|name, _| !name.contains("\"a\""));
    holds_throughout(&mut rig, |rig| assert_eq!(exported(rig.node()), wanted));

    rig.sql(&VIEW.replace("export = true", "export = false"));
    assert_eq!(exported(rig.node()), Series::new());
}

#[test]
fn keys_past_the_limit_share_one_series() {
    let mut rig = Rig::new(|_| {});
    rig.sql(&format!("{STREAM}; {VIEW}"));
    let line = |k| format!("{}\n", json!({"ts": 1_780_272_000, "k": k}));
    rig.send("s", &String::from_iter((0..12_000).map(line)));
    let first = exported(rig.node());
    let counts = Vec::from_iter(first.iter().filter(|(name, _)| name.starts_with("n ")));
    assert!(counts.len() <= 10_001 && first["n null"][0] >= 2_000.0, "{}", counts.len());
    assert_eq!(counts.iter().map(|(_, count)| count[0]).sum::<f64>(), 12_000.0);
    holds_throughout(&mut rig, |rig| assert!(exported(rig.node()) == first));
}
