//! Timers: when they tick, and as an input beside a stream.

use cougar_rules::{Arrival, Timer};
use jiff::Timestamp;

use crate::rig::{
    Event, LATENESS, Rig, SECOND, assert_rows, define, int, on_time, random_log, seeds, time,
};

fn timer(pattern: &str, zone: &str) -> Timer {
    let sql =
        format!("CREATE RULE r WITH (timezone = '{zone}') AS SELECT ts FROM timer('{pattern}')");
    define(&sql).unwrap().rules["r"].timers().next().unwrap().clone()
}

/// In the `hours` after `from`, by day and time in UTC.
fn ticks(timer: &Timer, from: &str, hours: i64) -> Vec<String> {
    let from = from.parse::<Timestamp>().unwrap().as_microsecond();
    let until = from + hours * 3_600 * SECOND;
    let made_up = timer.ticks(from, until, 1_000);
    let awaited = std::iter::successors(timer.next_after(from), |last| timer.next_after(*last));
    let awaited = Vec::from_iter(awaited.take_while(|tick| *tick <= until));
    assert_eq!(made_up.micros(), awaited, "a node that was down ticks at other times");
    let written = |micros| Timestamp::from_microsecond(micros).unwrap().to_string()[8..16].into();
    awaited.into_iter().map(written).collect()
}

#[test]
fn a_timer_follows_its_zone_through_clock_changes() {
    let kolkata = timer("5 * * * *", "Asia/Kolkata");
    assert_eq!(ticks(&kolkata, "2026-03-01T00:35Z", 2), ["01T01:35", "01T02:35"]);
    let nine = timer("0 9 * * MON-FRI", "America/New_York");
    assert_eq!(ticks(&nine, "2026-03-06T00:00Z", 96), ["06T14:00", "09T13:00"]);
    // Once a day, though one night has no such time and another has it twice.
    let night = timer("30 2 * * *", "Europe/Paris");
    assert_eq!(ticks(&night, "2026-03-28T00:00Z", 72), ["28T01:30", "29T01:00", "30T00:30"]);
    assert_eq!(ticks(&night, "2026-10-24T00:00Z", 72), ["24T00:30", "25T00:30", "26T01:30"]);
    let hourly = timer("5 * * * *", "Europe/Paris");
    assert_eq!(ticks(&hourly, "2026-10-24T23:30Z", 3), ["25T00:05", "25T01:05", "25T02:05"]);
    assert_eq!(ticks(&hourly, "2026-03-28T23:30Z", 3), ["29T00:05", "29T01:05", "29T02:05"]);
}

#[test]
fn of_too_many_missed_ticks_the_latest_are_made_up() {
    let ticks = timer("* * * * *", "UTC").ticks(0, 86_400 * SECOND, 2);
    assert_eq!(ticks.micros(), [86_340 * SECOND, 86_400 * SECOND]);
}

#[test]
fn each_tick_sees_the_events_before_it() {
    let sql = format!(
        "CREATE RULE r WITH ({LATENESS}) AS
         SELECT ts, sum(n) OVER (ORDER BY ts RANGE INTERVAL '7' SECOND PRECEDING) AS total
         FROM (SELECT ts, 1 AS n FROM t UNION ALL SELECT ts, 0 FROM timer('*/5 * * * * *'))
         QUALIFY n = 0"
    );
    seeds(40, |rng| {
        let (log, mut rig) = (random_log(rng, 90, &["t"]), Rig::new(&sql));
        let timer = rig.catalog.rules["r"].timers().next().unwrap().clone();
        let (mut now, mut seen) = (0, Vec::<Event>::new());
        for events in log.chunks(rng.usize(1..9)) {
            let latest = events.iter().map(|event| event.second).fold(now, i64::max);
            // The ticks come first, so they move the clock for the events behind them.
            let ticks = timer.ticks(now * SECOND, latest * SECOND, usize::MAX);
            let tick =
                |micros: &i64| Event { stream: "timer", ..Event::at(micros / SECOND, "", 0) };
            seen.extend(ticks.micros().iter().map(tick).chain(events.iter().copied()));
            rig.position += 1;
            let arrival = Arrival { micros: i64::MAX, position: rig.position, sender: None };
            rig.rules.push(timer.id, &ticks, arrival);
            rig.push_roughly(events, rng);
            now = latest;
        }
        rig.finish();
        let (events, ticks): (Vec<_>, Vec<_>) =
            on_time(&seen).into_iter().partition(|event| event.stream == "t");
        let wanted = ticks.iter().map(|tick| {
            let before = events.iter().filter(|it| (0..=7).contains(&(tick.second - it.second)));
            vec![time(tick.second), int(before.count() as i64)]
        });
        assert_rows(&sql, &rig.rows("r"), &Vec::from_iter(wanted), 0.0);
    });
}
