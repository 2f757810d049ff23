//! A reply equals a naive count of the raw events, or it warns; and it does not warn without cause.
//!
//! Definitions, their changes, repairs, late and early events, zones and bounds are all drawn at random.
//! `HONEST_SEEDS=1000` tries more of them, and `HONEST_SEED=N` one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use cougar_engine::{BackfillRequest, Delivery, Service};
use fastrand::Rng;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::partitions::World;
use crate::rig::{Rig, ask};

const DAY: i64 = 86_400;
/// 2026-03-06, so that New York changes its clocks within the data.
const START: i64 = 1_772_755_200;
const LATENESS: i64 = 3 * 3_600;

/// Every line has `w`, but the stream gains that column only later.
#[derive(Clone, Copy)]
struct Event {
    second: i64,
    a: i64,
    v: i64,
    w: i64,
}

#[derive(Clone, Default)]
struct View {
    reads_rule: bool,
    bucket: i64,
    retention: Option<i64>,
    key: &'static str,
    has_filter: bool,
    /// The columns that it sums, beside its count.
    sums: Vec<&'static str>,
    /// Where it has an excuse to be incomplete: before a second, and in single buckets.
    excused_before: i64,
    excused: BTreeSet<i64>,
    /// If it has gained a second key: before when that may be NULL.
    split_before: Option<i64>,
    /// It keeps only days, after two days.
    is_downsampled: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Bound {
    Open,
    At(i64),
    Ago(i64),
}

struct Game {
    rng: Rng,
    world: World,
    now: i64,
    /// As repairs have left them.
    events: Vec<Event>,
    /// All that there have ever been. The log remembers their times.
    sent: Vec<Event>,
    views: Vec<View>,
    has_w: bool,
    /// How many events had come when the rule was made.
    rule_since: Option<usize>,
    late: Vec<i64>,
    is_log_small: bool,
    /// Rules are not repaired, so a game has one or the other.
    has_repairs: bool,
    /// The end of the latest range that a backfill has replaced.
    replaced_until: i64,
}

fn floor(second: i64, width: i64) -> i64 {
    second - second.rem_euclid(width)
}

fn time(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

impl Event {
    fn get(self, column: &str) -> i64 {
        BTreeMap::from([("a", self.a), ("v", self.v), ("w", self.w)])[column]
    }
}

impl View {
    fn sql(&self, number: usize) -> String {
        let Self { bucket, key, .. } = self;
        let retention = self.retention.map_or("forever".into(), |seconds| format!("{seconds}s"));
        let sums = String::from_iter(self.sums.iter().map(|it| format!(", sum({it}) AS sum_{it}")));
        let downsample = if self.is_downsampled { ", downsample = '1d after 2d'" } else { "" };
        let split = if self.split_before.is_some() { ", v > 4 AS big" } else { "" };
        format!(
            "CREATE OR REPLACE VIEW v{number} WITH (bucket = '{bucket}s', retention = '{retention}'{downsample}) AS
             SELECT {key} AS k{split}, count(*) AS n{sums} FROM {} WHERE {} GROUP BY ALL",
            if self.reads_rule { "r" } else { "s" },
            if self.has_filter { "w > 0" } else { "true" },
        )
    }

    fn excuse(&mut self, events: &[Event], now: i64) {
        for event in events {
            let bucket = floor(event.second, self.bucket);
            match event.second <= now {
                true => self.excused_before = self.excused_before.max(bucket + self.bucket),
                false => drop(self.excused.insert(bucket)),
            }
        }
    }

    fn retained_from(&self, now: i64) -> i64 {
        self.retention.map_or(0, |kept| {
            floor(now - kept, if self.is_downsampled && kept > 2 * DAY { DAY } else { self.bucket })
        })
    }

    fn width_at(&self, second: i64, now: i64) -> i64 {
        if self.is_downsampled && second < floor(now - 2 * DAY, DAY) { DAY } else { self.bucket }
    }
}

impl Game {
    fn new(seed: u64) -> Self {
        let (mut rng, is_log_small) = (Rng::with_seed(seed), seed.is_multiple_of(2));
        let configure: fn(&mut cougar_engine::Config) = match is_log_small {
            true => |config| (config.shards, config.log_bytes) = (1, 64 << 10),
            false => |config| config.shards = 1,
        };
        let world =
            if seed % 3 == 2 { World::new(2, 2, configure) } else { World::new(1, 1, configure) };
        let now = START + rng.i64(0..DAY);
        let (events, sent, views, late) = Default::default();
        let game = Self {
            rng,
            world,
            now,
            events,
            sent,
            views,
            has_w: false,
            rule_since: None,
            late,
            is_log_small,
            has_repairs: seed % 5 >= 3,
            replaced_until: 0,
        };
        game.set_clock();
        game.sql(
            "CREATE STREAM s (ts TIMESTAMP, a BIGINT, v BIGINT, padding TEXT) WITH (time = 'ts')",
        );
        game
    }

    fn with<T>(&self, work: impl FnOnce(&dyn Service) -> T) -> T {
        match &self.world.partitions[..] {
            [alone] => work(alone.node()),
            _ => work(&self.world.node(self.events.len())),
        }
    }

    fn sql(&self, statements: &str) {
        println!("{statements}");
        self.with(|service| service.sql(statements, true)).unwrap();
    }

    fn set_clock(&self) {
        self.world.partitions.iter().for_each(|rig| rig.set_clock(&time(self.now).to_string()));
    }

    /// Makes up events for these seconds, and gives them as lines.
    fn happen(&mut self, seconds: Vec<i64>) -> String {
        let mut lines = String::new();
        for second in seconds {
            let [a, v, w] = [0..3, 1..9, 0..3].map(|range| self.rng.i64(range));
            let padding = String::from_iter((0..400).map(|_| self.rng.alphanumeric()));
            lines +=
                &format!("{}\n", json!({"ts": second, "a": a, "v": v, "w": w, "padding": padding}));
            self.late
                .extend(self.rule_since.filter(|_| second < self.now - LATENESS).map(|_| second));
            self.events.push(Event { second, a, v, w });
            self.sent.push(Event { second, a, v, w });
        }
        lines
    }

    fn send(&mut self, seconds: Vec<i64>) {
        println!("send {} events at {}", seconds.len(), time(self.now));
        let (lines, key) =
            (self.happen(seconds), Delivery::IdempotencyKey(self.rng.u64(..).to_string()));
        assert_eq!(self.with(|it| it.ingest("s", lines.as_bytes(), key)).unwrap().rejected, 0);
        self.world.partitions.iter().for_each(|rig| rig.node().upkeep().unwrap());
        if self.is_log_small || self.rng.bool() {
            self.with(|service| service.checkpoint()).unwrap();
        }
    }

    fn repair(&mut self) {
        let start = floor(self.now - self.rng.i64(0..5 * DAY), DAY);
        let days = start..start + self.rng.i64(1..4) * DAY;
        let [from, to] = [days.start, days.end].map(|second| time(second).to_string());
        let Some(number) = self.rng.choice(0..self.views.len()) else { return };
        match self.rng.u8(..10) {
            0..2 => {
                let has_key = self.views.iter().all(|view| view.key == "a");
                let a = Some(self.rng.i64(0..3)).filter(|_| has_key && self.rng.bool());
                let of_key = a.map(|a| format!("AND a = {a}")).unwrap_or_default();
                self.sql(&format!("DELETE FROM s WHERE ts >= '{from}' AND ts < '{to}' {of_key}"));
                self.events
                    .retain(|it| !(days.contains(&it.second) && a.is_none_or(|a| it.a == a)));
            }
            2..5 if self.views.iter().all(|view| view.retained_from(self.now) >= days.end) => {}
            2..5 => {
                self.events.retain(|event| !days.contains(&event.second));
                // A line that is dated over a day ahead is rejected.
                let possible = days.start..days.end.min(self.now + DAY);
                let seconds = (0..20).map(|_| self.rng.i64(possible.clone())).collect();
                let lines = self.happen(seconds);
                println!("backfill {from} to {to}");
                let asked = BackfillRequest { stream: "s".into(), from, to, views: Vec::new() };
                self.with(|service| crate::repairs::backfill(service, &asked, &lines)).unwrap();
                self.replaced_until = self.replaced_until.max(days.end);
                for view in &mut self.views {
                    view.excused.retain(|bucket| !days.contains(bucket));
                    for before in
                        [&mut view.excused_before].into_iter().chain(&mut view.split_before)
                    {
                        *before = if *before <= days.end { start.min(*before) } else { *before };
                    }
                }
            }
            5 => self.sql(&format!(
                "ALTER STREAM s ALTER {} TYPE DOUBLE",
                self.rng.clone().choice(["a", "v"]).unwrap()
            )),
            6 => {
                self.sql(&format!(
                    "ALTER VIEW v0 RENAME TO v{number}; ALTER VIEW v{number} RENAME TO v0"
                ));
                self.views.swap(0, number);
            }
            7 => {
                let (latest, view) = (
                    self.sent.iter().map(|it| it.second).fold(self.replaced_until, i64::max),
                    &mut self.views[number],
                );
                view.split_before.get_or_insert(floor(latest, view.bucket) + view.bucket);
                self.sql(&self.views[number].sql(number));
            }
            _ => {
                self.views[number].is_downsampled = self.views[number].bucket < DAY;
                self.sql(&self.views[number].sql(number));
            }
        }
    }

    fn step(&mut self) {
        if self.has_repairs && self.rng.u8(..3) == 0 {
            return self.repair();
        }
        match self.rng.u8(..16) {
            0..7 => {
                self.now += self.rng.i64(60..DAY / 2);
                self.set_clock();
                // The first is of the present, so a rule's clock is too.
                let mut seconds = vec![self.now];
                seconds.extend(
                    (0..self.rng.usize(10..30)).map(|_| self.now - self.rng.i64(0..LATENESS)),
                );
                seconds.extend(
                    (self.rng.u8(..4) == 0).then(|| self.now - self.rng.i64(LATENESS..4 * DAY)),
                );
                seconds.extend((self.rng.u8(..4) == 0).then(|| self.now + self.rng.i64(60..DAY)));
                self.send(seconds);
            }
            7 => self.world.partitions.iter_mut().for_each(Rig::restart),
            8 if !self.has_w => {
                self.sql("ALTER STREAM s ADD COLUMN w BIGINT");
                self.has_w = true;
            }
            9 if self.rule_since.is_none()
                && !self.has_repairs
                && self.world.partitions.len() == 1 =>
            {
                self.sql(&format!("CREATE RULE r WITH (lateness = '{LATENESS}s', idle = '1h') AS SELECT ts, a, v FROM s"));
                self.rule_since = Some(self.events.len());
            }
            10..13 if self.views.len() < 4 => self.create_view(),
            _ if !self.views.is_empty() => self.replace_view(),
            _ => {}
        }
    }

    fn create_view(&mut self) {
        let (rng, reads_rule) =
            (&mut self.rng, self.rule_since.is_some() && self.views.len() % 2 == 1);
        let mut uses_w = || self.has_w && !reads_rule && rng.u8(..3) == 0;
        let (key, has_filter) = (if uses_w() { "w" } else { "a" }, uses_w());
        let sums = Vec::from_iter(uses_w().then_some("w"));
        let bucket = rng.choice([60, 900, 3_600, DAY]).unwrap();
        let retention = rng.choice([None, None, Some(2 * DAY)]).unwrap();
        let mut view =
            View { reads_rule, bucket, retention, key, has_filter, sums, ..View::default() };
        if self.is_log_small || reads_rule || key == "w" || has_filter || !view.sums.is_empty() {
            view.excuse(&self.sent, self.now);
        }
        view.excused_before = view.excused_before.max(self.replaced_until);
        self.sql(&view.sql(self.views.len()));
        self.views.push(view);
    }

    fn replace_view(&mut self) {
        let number = self.rng.usize(..self.views.len());
        let mut view = self.views[number].clone();
        let column = if self.has_w && !view.reads_rule && self.rng.bool() { "w" } else { "v" };
        if self.rng.u8(..3) == 0 {
            view.excused_before = view.excused_before.max(view.retained_from(self.now));
            view.retention = self.rng.choice([None, Some(DAY), Some(3 * DAY)]).unwrap();
        } else if view.sums.contains(&column) {
            view.sums.retain(|summed| *summed != column);
        } else {
            view.sums.push(column);
            if self.is_log_small || column == "w" {
                view.excuse(&self.sent, self.now);
            }
            view.excused_before = view.excused_before.max(self.replaced_until);
        }
        self.sql(&view.sql(number));
        self.views[number] = view;
    }

    fn bound(&mut self, bucket: i64, zone: &str) -> Bound {
        let ago = self.rng.i64(0..4 * DAY);
        let midnight = time(self.now - ago).in_tz(zone).unwrap().start_of_day().unwrap();
        match self.rng.u8(..8) {
            0 => Bound::Open,
            1 => Bound::At(self.now - ago - 60),
            2 => Bound::At(midnight.timestamp().as_second()),
            3 => Bound::Ago(1 + ago / 60 * 60),
            // Whole days would go by the zone's calendar.
            4 if bucket < DAY => Bound::Ago(floor(ago / 4, bucket).max(bucket)),
            _ => Bound::At(floor(self.now - ago + DAY, bucket)),
        }
    }

    /// Says whether the reply was exact with no warning, if there was a reply.
    fn check_a_question(&mut self) -> Option<bool> {
        let number = self.rng.choice(0..self.views.len())?;
        let (view, now) = (self.views[number].clone(), self.now);
        let zone = self.rng.choice(["UTC", "America/New_York", "Asia/Kolkata"]).unwrap();
        let (from, mut to) = (self.bound(view.bucket, zone), self.bound(view.bucket, zone));
        if view.reads_rule {
            // Later events are still waiting in the rule.
            to = Bound::At(floor(now - LATENESS - self.rng.i64(1..DAY), view.bucket));
        }
        let is_daily = self.rng.bool() && (zone == "UTC" || view.bucket <= 900);
        let day = |second| {
            time(second).in_tz(zone).unwrap().start_of_day().unwrap().timestamp().as_second()
        };

        // What the manual says that the bounds mean.
        let is_whole = |bound| match bound {
            Bound::Open => true,
            Bound::At(second) => second % view.width_at(second, now) == 0,
            Bound::Ago(seconds) => seconds % view.bucket == 0,
        };
        let start_of = |second| floor(second, view.width_at(second, now));
        let is_split = view.split_before.is_some() && self.rng.bool();
        let meant = |bound, is_from: bool| match bound {
            Bound::Open => {
                if is_from {
                    view.retained_from(now)
                } else {
                    i64::MAX
                }
            }
            Bound::At(second) => second,
            Bound::Ago(seconds) if !is_whole(bound) => now - seconds,
            Bound::Ago(seconds) if is_from && is_daily => day(start_of(now - seconds)),
            Bound::Ago(seconds) => start_of(now - seconds),
        };
        let range = meant(from, true)..meant(to, false);
        let text = |bound| match bound {
            Bound::Open => String::new(),
            Bound::At(second) => second.to_string(),
            Bound::Ago(seconds) => format!("-{seconds}s"),
        };
        let step = if is_daily { "1d" } else { "" };
        let by = if is_split { "k,big" } else { "k" };
        let question =
            format!("v{number}?by={by}&tz={zone}&step={step}&from={}&to={}", text(from), text(to));
        if range.is_empty() {
            return None;
        }

        let mut expected = BTreeMap::<(i64, Vec<i64>), Vec<i64>>::new();
        for event in self
            .events
            .iter()
            .filter(|it| range.contains(&it.second) && (it.w > 0 || !view.has_filter))
        {
            let keys =
                [event.get(view.key)].into_iter().chain(is_split.then_some((event.v > 4).into()));
            let group = (if is_daily { day(event.second) } else { 0 }, keys.collect());
            let totals = expected.entry(group).or_insert(vec![0; 1 + view.sums.len()]);
            let values = [1].into_iter().chain(view.sums.iter().map(|column| event.get(column)));
            totals.iter_mut().zip(values).for_each(|(total, value)| *total += value);
        }
        let expected = Vec::from_iter(
            expected.into_iter().map(|((day, key), totals)| json!([day, key, totals])),
        );
        let answer = self
            .with(|service| ask(service, &question))
            .unwrap_or_else(|it| panic!("{question}: {it}"));
        let found: Vec<Value> = Vec::from_iter(answer.rows().map(|row| {
            let day = row.time.map_or(0, |time| time.parse::<Timestamp>().unwrap().as_second());
            let numbers = row.values.iter().map(|value| match value {
                cougar_sql::value::Value::Bool(is_big) => Some(i64::from(*is_big)),
                other => other.as_f64().map(|number| number as i64),
            });
            let numbers = Vec::from_iter(numbers);
            json!([day, numbers[..answer.keys()], numbers[answer.keys()..]])
        }));

        let late = self.late.iter().filter(|_| view.reads_rule).map(|it| floor(*it, view.bucket));
        let has_excuse = !is_whole(from)
            || !is_whole(to)
            || is_split && Some(range.start) < view.split_before
            || is_daily && zone != "UTC" && view.width_at(range.start, now) > view.bucket
            || range.start < view.excused_before.max(view.retained_from(now))
            || view.excused.iter().copied().chain(late).any(|bucket| range.contains(&bucket));
        let context = format!("{question} at {now} of {}: {:?}", view.sql(number), answer.warnings);
        assert!(has_excuse || answer.warnings.is_empty(), "no cause to warn: {context}");
        if answer.warnings.is_empty() {
            assert_eq!(found, expected, "{context}");
        }
        Some(answer.warnings.is_empty())
    }
}

#[test]
fn every_reply_is_right_or_says_that_it_may_not_be() {
    let seeds = std::env::var("HONEST_SEEDS").map_or(30, |seeds| seeds.parse().unwrap());
    let (mut exact, mut warned) = (0, 0);
    let only = std::env::var("HONEST_SEED").ok().map(|seed| seed.parse().unwrap());
    for seed in only.map_or(0..seeds, |seed| seed..seed + 1) {
        println!("seed {seed}");
        let mut game = Game::new(seed);
        for _ in 0..40 {
            game.step();
            for is_exact in (0..4).filter_map(|_| game.check_a_question()) {
                *(if is_exact { &mut exact } else { &mut warned }) += 1;
            }
        }
    }
    assert!(
        only.is_some() || exact.min(warned) > seeds * 5,
        "{exact} exact, {warned} with a warning"
    );
}

#[test]
fn one_event_from_tomorrow_spoils_only_its_own_bucket() {
    let mut game = Game::new(0);
    game.sql("CREATE VIEW v WITH (bucket = '1h') AS SELECT count(*) AS n FROM s");
    let (today, tomorrow) = (floor(game.now, 3_600) + 3_600, floor(game.now + DAY - 60, 3_600));
    game.send(vec![tomorrow]);
    (0..12).for_each(|_| game.send(vec![game.now; 25]));
    game.sql("CREATE OR REPLACE VIEW v WITH (bucket = '1h') AS SELECT count(*) AS n, count(v) AS added FROM s");
    game.send(vec![today, tomorrow]);
    let rig = &game.world.partitions[0];
    let until = |to| rig.ask(&format!("v?from={today}&to={to}")).unwrap();
    assert_eq!(
        (crate::rig::lines(&until(tomorrow)), until(tomorrow).warnings),
        (vec!["1 | 1".into()], vec![])
    );
    assert_eq!(crate::rig::lines(&until(tomorrow + 3_600)), ["3 | null"]);
    assert!(until(tomorrow + 3_600).warnings[0].contains("dated ahead"));
}

#[test]
fn a_clock_that_is_a_year_ahead_for_a_moment_deletes_and_hides_nothing() {
    let mut rig = Rig::new(|_| {});
    rig.uptime = Some(Arc::new(|| 0));
    rig.restart();
    rig.sql("CREATE STREAM s (k TEXT); CREATE VIEW v WITH (retention = '30d') AS SELECT count(*) AS n FROM s");
    rig.send("s", "{}");
    rig.node().checkpoint().unwrap();
    for (clock, restarts) in [
        ("2027-06-01T00:00:00Z", false),
        ("2027-06-01T00:00:00Z", true),
        ("2026-06-01T00:00:04Z", false),
    ] {
        rig.set_clock(clock);
        if restarts {
            rig.restart();
        }
        rig.node().upkeep().unwrap();
        assert_eq!(rig.rows("v"), ["1"], "at {clock}");
    }
}

#[test]
fn what_retention_deleted_under_a_wrong_clock_is_owned_up_to() {
    let rig = Rig::new(|_| {});
    rig.sql("CREATE STREAM s (k TEXT); CREATE VIEW v WITH (retention = '30d') AS SELECT count(*) AS n FROM s");
    rig.send("s", "{}");
    rig.node().checkpoint().unwrap();
    rig.set_clock("2027-06-01T00:00:00Z");
    rig.node().upkeep().unwrap();
    rig.set_clock("2026-06-01T00:05:00Z");
    assert_eq!(rig.rows("v"), ["0"]);
    assert!(rig.ask("v").unwrap().warnings[0].contains("complete from 2026-06-01T00:01:00Z"));
    assert_eq!(rig.ask("v?from=-2m").unwrap().warnings, [""; 0]);
}
