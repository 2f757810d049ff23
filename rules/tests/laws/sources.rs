//! The clock waits for the slowest source that is sending, and for no longer than it should.

use cougar_rules::{Arrival, Sender};

use crate::rig::{Event, Rig, SECOND, define, seeds, time};

const COPY: &str =
    "CREATE RULE r WITH (lateness = '2s', idle = '5s', max_wait = '60s') AS SELECT ts FROM t";

/// At the wall clock's second `now`, a source sends the events of these seconds.
fn send(rig: &mut Rig, now: i64, id: u64, seconds: impl IntoIterator<Item = i64>, has_lag: bool) {
    (rig.arrival_micros, rig.sender) = (now * SECOND, Some(Sender { id, has_lag }));
    rig.push(&Vec::from_iter(seconds.into_iter().map(|second| Event::at(second, "a", 0))));
}

fn send_nothing(rig: &mut Rig, now: i64, id: u64, has_lag: bool) {
    rig.position += 1;
    let (stream, sender) = (rig.catalog.rules["r"].streams()[0], Some(Sender { id, has_lag }));
    rig.rules.note_sender(stream, Arrival { micros: now * SECOND, position: rig.position, sender });
}

fn clock(rig: &Rig) -> i64 {
    rig.status("r").clock_micros.unwrap() / SECOND
}

/// Both have sent at second 0. Gives the second at which the clock stops waiting for source 2.
fn released_at(rig: &mut Rig, from: i64) -> i64 {
    let is_released = |now: &i64| {
        send(rig, *now, 1, [*now], false);
        rig.reload();
        clock(rig) == *now
    };
    (from..1_000).find(is_released).unwrap()
}

fn two_sources(has_lag: bool) -> Rig {
    let mut rig = Rig::new(COPY);
    send(&mut rig, 0, 1, [0], false);
    send(&mut rig, 0, 2, [0], has_lag);
    rig
}

#[test]
fn a_silent_source_is_waited_for_until_idle_or_with_lag_until_max_wait() {
    assert_eq!(released_at(&mut two_sources(false), 1), 5);
    assert_eq!(released_at(&mut two_sources(true), 1), 60);
}

#[test]
fn a_request_with_no_events_can_end_the_lag() {
    let mut rig = two_sources(true);
    (1..10).for_each(|now| send(&mut rig, now, 1, [now], false));
    send_nothing(&mut rig, 9, 2, false);
    assert_eq!(clock(&rig), 9);
}

#[test]
fn a_source_that_tells_of_its_lag_is_waited_for_before_its_first_event() {
    let mut rig = Rig::new(COPY);
    (1..=2).for_each(|id| send_nothing(&mut rig, 50, id, true));
    rig.reload();
    (1..=2).for_each(|id| send(&mut rig, 50, id, 0..=50, false));
    assert_eq!((clock(&rig), rig.status("r").counts.late), (50, 0));
}

#[test]
fn a_source_with_lag_and_never_an_event_is_waited_for_once() {
    let mut rig = Rig::new(COPY);
    send(&mut rig, 0, 1, [0], false);
    for now in 1..200 {
        send_nothing(&mut rig, now, 2, true);
        send(&mut rig, now, 1, [now], false);
        assert_eq!(clock(&rig), if now <= 60 { 0 } else { now });
    }

    let mut rig = Rig::new(COPY);
    send_nothing(&mut rig, 0, 2, true);
    rig.finish();
    assert_eq!((rig.rules.idle_timeouts().count(), rig.status("r").clock_micros), (0, None));
}

#[test]
fn after_a_start_only_the_sources_that_were_sending_are_waited_for() {
    let mut rig = two_sources(false);
    rig.rules.note_outage(100 * SECOND);
    assert_eq!(released_at(&mut rig, 100), 158);

    let mut rig = two_sources(false);
    rig.finish();
    rig.rules.note_outage(100 * SECOND);
    assert_eq!(released_at(&mut rig, 100), 100);
}

#[test]
fn a_long_gap_that_no_time_out_told_of_is_not_silence() {
    let mut rig = two_sources(false);
    send(&mut rig, 30, 1, 1..=30, false);
    send(&mut rig, 30, 2, 1..=30, false);
    assert_eq!((clock(&rig), rig.status("r").counts.late), (30, 0));
}

#[test]
fn a_source_that_is_steadily_behind_is_seen_unless_it_is_far_behind() {
    for (behind, late, last_clock) in [(15, 13, 184), (90, 200, 199)] {
        let mut rig = Rig::new(COPY);
        for now in 0..200 {
            send(&mut rig, now, 1, [now], false);
            send(&mut rig, now, 2, [now - behind], false);
        }
        assert_eq!((rig.status("r").counts.late, clock(&rig)), (late, last_clock));
    }
}

#[test]
fn other_requests_are_held_but_never_waited_for() {
    let mut rig = Rig::new(COPY);
    rig.push(&[Event::at(0, "a", 0)]);
    send(&mut rig, 20, 1, [10], false);
    rig.sender = None;
    rig.push(&[Event::at(20, "a", 0)]);
    assert_eq!(clock(&rig), 10);
    rig.finish();
    assert_eq!(rig.rows("r"), [[time(0)], [time(10)], [time(20)]]);
}

#[test]
fn a_rule_stops_waiting_rather_than_run_out_of_memory() {
    let mut rig = Rig::of(define(COPY).unwrap(), 200 << 10);
    send(&mut rig, 0, 2, [0], true);
    for now in 1..50 {
        send(&mut rig, now, 1, [now; 1_000], false);
    }
    assert_eq!((rig.status("r").stopped, clock(&rig)), (None, 49));
}

#[test]
fn backlogs_in_any_order_make_no_event_late() {
    seeds(100, |rng| {
        let (mut rig, mut sent, mut now) = (Rig::new(COPY), vec![0; rng.usize(2..6)], 0);
        (0..sent.len()).for_each(|id| send(&mut rig, 0, id as u64, [0], false));
        for _ in 0..4 {
            now += rng.i64(1..40);
            rig.rules.note_outage(now * SECOND);
            while let Some(id) =
                rng.choice(Vec::from_iter((0..sent.len()).filter(|id| sent[*id] < now)))
            {
                let to = rng.i64(sent[id] + 1..=now);
                send(&mut rig, now, id as u64, sent[id] + 1..=to, to < now);
                sent[id] = to;
                if rng.u8(..4) == 0 {
                    rig.reload();
                }
            }
            assert_eq!(clock(&rig), now);
        }
        rig.finish();
        let all = (0..=now).flat_map(|second| vec![[time(second)]; sent.len()]);
        assert_eq!(rig.rows("r"), Vec::from_iter(all));
    });
}
