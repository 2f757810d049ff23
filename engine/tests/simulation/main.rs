//! A node on a fake disk, store and clock.
//!
//! In the crash simulation one seed picks the requests and the faults, and after each step the node
//! must agree with a [model](model). `COUGAR_SEEDS=100000` runs more seeds, and `COUGAR_SEED=N` runs
//! one and prints its steps.

mod check;
mod log;
mod model;
mod pause;
mod repairs;
mod rules;
mod starts;
mod steps;
mod store;
mod tables;
mod upkeep;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::world::{Flaw, World};

const ORDINARY_SEEDS: u64 = 200;

/// What the simulation is there to meet. If a change makes any of it unreachable, the test says so.
const SITUATIONS: [&str; 29] = [
    "a backfill from a trimmed log",
    "a backfill from files",
    "a backup restored under its log",
    "a backup too old for the log",
    "a checkpoint that failed",
    "a compaction",
    "a crash in a backfill's commit",
    "a crash in a checkpoint",
    "a crash in a definition",
    "a crash in a repair",
    "a crash in a rule's definition",
    "a crash in a table's change",
    "a crash in recovery",
    "a crash in upkeep",
    "a deletion",
    "a former owner fenced",
    "a lost disk that lost events",
    "a refusal for want of room",
    "a repeat that raced",
    "a rule dropped",
    "a stale log refused",
    "a swap of views",
    "an unanswered request that counted",
    "an unanswered request that did not count",
    "rows of a join",
    "rows of a pattern",
    "rows of a replaced rule",
    "rows of a table joined",
    "rows of a window",
];

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect(name))
}

/// The situations that the seed met, or its story if it broke an invariant.
fn run(seed: u64, flaw: Option<Flaw>) -> Result<Vec<&'static str>, String> {
    let mut world = World::new(seed, flaw);
    let outcome = catch_unwind(AssertUnwindSafe(|| world.run()));
    let story = world.story.join("\n");
    if setting("COUGAR_SEED").is_some() {
        println!("{story}");
    }
    outcome.map(|()| world.met).map_err(|panic| {
        let cause = panic.downcast_ref::<String>().map(String::as_str);
        let cause = cause.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
        format!("{story}\n{cause}\nto repeat this, set COUGAR_SEED={seed}")
    })
}

/// Counts the seeds that met each situation.
fn run_all(seeds: Range<u64>) -> BTreeMap<&'static str, u64> {
    let (next, met) = (AtomicU64::new(seeds.start), Mutex::new(BTreeMap::new()));
    let work = || {
        while let Some(seed) = Some(next.fetch_add(1, Relaxed)).filter(|seed| *seed < seeds.end) {
            let situations = run(seed, None).unwrap_or_else(|story| {
                next.store(seeds.end, Relaxed);
                panic!("{story}")
            });
            if seed % 100 == 99 {
                println!("seed {seed} passed");
            }
            for situation in situations {
                *met.lock().entry(situation).or_default() += 1;
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    met.into_inner()
}

#[test]
fn every_event_counts_once_through_any_faults() {
    if let Some(seed) = setting("COUGAR_SEED") {
        return drop(run_all(seed..seed + 1));
    }
    let seeds = 0..setting("COUGAR_SEEDS").unwrap_or(ORDINARY_SEEDS);
    let met = run_all(seeds.clone());
    println!("seeds {seeds:?} passed, and met {met:#?}");
    if seeds.end >= ORDINARY_SEEDS {
        assert_eq!(Vec::from_iter(met.into_keys()), SITUATIONS);
    }
}

/// Some seed must fail with the flaw, for this reason, and pass without it.
fn assert_caught(flaw: Flaw, reason: &str) {
    let caught = |seed: &u64| run(*seed, Some(flaw)).is_err_and(|story| story.contains(reason));
    let seed = (0..ORDINARY_SEEDS).find(caught).expect("no seed notices the flaw");
    run(seed, None).unwrap();
}

#[test]
fn the_simulation_notices_a_missing_sync() {
    assert_caught(Flaw::NoSync, starts::WRONG_STATE);
}

#[test]
fn the_simulation_notices_a_missing_fence() {
    assert_caught(Flaw::NoFence, starts::NOT_FENCED);
}
