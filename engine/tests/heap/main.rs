//! Holds the heap to the budget, whatever the views, the data and the clients.
//!
//! The allocator counts for the whole process, so this is a binary of its own with one test.
//! `COUGAR_SEEDS=N` runs more seeds, and `COUGAR_SEED=N` one.

mod workload;

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use cougar_aggregator::query::{Answer, Parameters};
use cougar_engine::{Config, Delivery, Error, ErrorKind, Node, RowsFrom, Service, SourceRange};
use fastrand::Rng;
use peak_alloc::PeakAlloc;

use crate::workload::{Workload, view};

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

const MEMORY_BYTES: usize = 24 << 20;
const ORDINARY_SEEDS: u64 = 6;
/// Long enough for a busy machine. Only a deadlock waits this long.
const TIMEOUT: Duration = Duration::from_secs(300);
const PAUSE: Duration = Duration::from_millis(20);

#[test]
fn the_heap_stays_within_the_budget() {
    let setting = |name| std::env::var(name).ok().map(|it: String| it.parse::<u64>().unwrap());
    let all = 0..setting("COUGAR_SEEDS").unwrap_or(ORDINARY_SEEDS);
    setting("COUGAR_SEED").map_or(all, |seed| seed..seed + 1).for_each(run);
}

fn run(seed: u64) {
    let random = &mut Rng::with_seed(seed);
    let workload = &Workload::draw(random);
    let bodies = Vec::from_iter((0..workload.senders).map(|_| workload.body(random)));
    let folder = tempfile::tempdir().unwrap();
    let mut config = Config::new(folder.path());
    (config.memory_bytes, config.shards) = (MEMORY_BYTES as u64, random.usize(1..=4));
    config.checkpoint_every = Duration::from_millis(random.choice([200, 3_600_000]).unwrap());

    let outside_bytes = HEAP.current_usage();
    HEAP.reset_peak_usage();
    let check = |phase: &str| {
        let share = (HEAP.peak_usage() - outside_bytes) as f64 / MEMORY_BYTES as f64;
        let story = format!("seed {seed}, {phase}: {share:.2} times the budget, for {workload:?}");
        println!("{story}");
        assert!(share < 1.5, "{story}");
        HEAP.reset_peak_usage();
    };
    let node = Node::open(config.clone()).unwrap();
    node.sql(&workload.definitions(random), true).unwrap();
    serve(&node, workload, &bodies, random);
    check("serving");

    drop(node);
    let node = Node::open(config).unwrap();
    for stream in 0..workload.streams {
        let senders = (stream..workload.senders).step_by(workload.streams).count();
        let view = format!("s{stream}_{}", random.usize(..workload.views));
        let answer = patiently(|| ask(&node, &view, &[("select", "n")]));
        let counted = answer.rows().next().unwrap().values[0].to_string();
        assert_eq!(
            counted,
            (senders * workload.requests * workload.rows).to_string(),
            "seed {seed}"
        );
    }
    check("after a crash");
}

/// All the senders start together, and the other clients go on until they have finished.
fn serve(node: &Node, workload: &Workload, bodies: &[String], random: &mut Rng) {
    let (start, is_sending) = (&Barrier::new(bodies.len()), &AtomicBool::new(true));
    thread::scope(|scope| {
        for client in 0..random.usize(2..=6) {
            let mut random = random.fork();
            let act = random.choice([query, define, subscribe]).unwrap();
            scope.spawn(move || {
                while is_sending.load(Relaxed) {
                    if let Err(error) = act(node, workload, client, &mut random) {
                        let is_refusal = [ErrorKind::Unavailable, ErrorKind::QueryTooLarge];
                        assert!(is_refusal.contains(&error.kind), "{error}");
                    }
                    thread::sleep(10 * PAUSE);
                }
            });
        }
        let senders = Vec::from_iter(bodies.iter().enumerate().map(|(sender, body)| {
            scope.spawn(move || {
                start.wait();
                for request in 0..workload.requests as u64 {
                    patiently(|| send(node, sender % workload.streams, body, sender, request));
                }
            })
        }));
        let sent = Vec::from_iter(senders.into_iter().map(|sender| sender.join()));
        is_sending.store(false, Relaxed);
        assert!(sent.iter().all(Result::is_ok));
    });
}

/// As a server does, it copies the body only once there is room for it.
fn send(node: &Node, stream: usize, body: &str, sender: usize, request: u64) -> Result<(), Error> {
    let mut memory = node.reserve();
    if !memory.resize(body.len()) {
        return Err(Error::unavailable("other bodies hold the memory"));
    }
    let (id, end) = (sender.to_string(), Some(request + 1));
    let delivery = match sender % 3 {
        0 => Delivery::AtLeastOnce,
        1 => Delivery::IdempotencyKey(format!("{sender}-{request}")),
        _ => Delivery::Source(SourceRange { id, offset: request, end, ..SourceRange::default() }),
    };
    node.ingest(&format!("s{stream}"), &Vec::from(body), delivery).map(drop)
}

fn query(node: &Node, workload: &Workload, _: usize, random: &mut Rng) -> Result<(), Error> {
    let view = format!("s{}_{}", random.usize(..workload.streams), random.usize(..workload.views));
    let questions: [&[_]; 3] =
        [&[], &[("by", "g")], &[("by", "g"), ("order", "-n"), ("limit", "5")]];
    ask(node, &view, random.choice(questions).unwrap()).map(drop)
}

fn define(node: &Node, workload: &Workload, client: usize, random: &mut Rng) -> Result<(), Error> {
    let (name, stream) = (format!("late{client}"), random.usize(..workload.streams));
    node.sql(&format!("DROP VIEW IF EXISTS {name}; {}", view(random, &name, stream)), true)
        .map(drop)
}

fn subscribe(node: &Node, _: &Workload, _: usize, random: &mut Rng) -> Result<(), Error> {
    let from = if random.bool() { RowsFrom::Start } else { RowsFrom::Recent(1_000) };
    node.rule_rows("r", &from).map(drop)
}

fn ask(node: &Node, view: &str, parameters: &[(&str, &str)]) -> Result<Answer, Error> {
    node.query(view, &Parameters::parse(parameters.iter().copied())?)
}

fn patiently<T>(mut attempt: impl FnMut() -> Result<T, Error>) -> T {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        match attempt() {
            Err(error) if error.kind == ErrorKind::Unavailable && Instant::now() < deadline => {
                thread::sleep(PAUSE)
            }
            outcome => return outcome.unwrap(),
        }
    }
}
