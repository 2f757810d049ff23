//! Senders that keep a cluster busy, and know exactly what it must then have counted.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::Duration;

use cougar_api::Client;
use cougar_engine::{Delivery, SourceRange};
use serde_json::{Value, json};

use crate::support::{Node, eventually, line};

const SENDERS: usize = 12;
const LINES: u64 = 20;

#[derive(Default)]
struct Progress {
    is_stopped: AtomicBool,
    /// The bodies that each sender has had acknowledged.
    bodies: [AtomicU64; SENDERS],
}

pub struct Load {
    progress: Arc<Progress>,
    senders: Vec<JoinHandle<()>>,
}

impl Load {
    /// Sends to `SCHEMA` through these nodes. Half the senders name offsets, and half use keys.
    pub fn start(nodes: &[Node]) -> Self {
        let progress = Arc::new(Progress::default());
        let spawn = |sender| {
            let clients = Vec::from_iter(nodes.iter().map(|node| node.client.clone()));
            let progress = progress.clone();
            std::thread::spawn(move || send(sender, &clients, &progress))
        };
        Self { senders: (0..SENDERS).map(spawn).collect(), progress }
    }

    fn bodies(&self) -> [u64; SENDERS] {
        self.progress.bodies.each_ref().map(|bodies| bodies.load(Relaxed))
    }

    pub fn acknowledged(&self) -> u64 {
        self.bodies().iter().sum::<u64>() * LINES
    }

    /// Waits until every sender has got further.
    #[track_caller]
    pub fn advance(&self) {
        let before = self.bodies();
        let is_further = || self.bodies().iter().zip(before).all(|(now, before)| *now > before + 2);
        eventually("every sender gets further", || is_further().then_some(()));
    }

    /// Stops, and checks that each of `nodes` has every line once.
    #[track_caller]
    pub fn check(mut self, nodes: &[Node]) {
        self.advance();
        self.progress.is_stopped.store(true, Relaxed);
        self.senders.drain(..).for_each(|sender| sender.join().unwrap());
        let row = |(sender, bodies): (usize, u64)| json!({"k": key(sender), "n": bodies * LINES, "v": bodies * (bodies - 1) / 2 * LINES});
        let rows: Value = self.bodies().into_iter().enumerate().map(row).collect();
        for node in nodes {
            let answer = eventually("every owner answers", || {
                let answer: Value = node.client.query("totals", &[("by", "k")]).ok()?;
                (answer["warnings"] == json!([])).then_some(answer)
            });
            assert_eq!(answer["rows"], rows);
            assert_eq!(node.client.stream("s").unwrap().accepted, self.acknowledged());
        }
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.progress.is_stopped.store(true, Relaxed);
    }
}

fn key(sender: usize) -> String {
    format!("sender{sender:02}")
}

fn send(sender: usize, clients: &[Client], progress: &Progress) {
    let (bodies, mut offset) = (&progress.bodies[sender], 0);
    while !progress.is_stopped.load(Relaxed) {
        let (id, number) = (key(sender), bodies.load(Relaxed));
        let body = line(&id, number as i64).repeat(LINES as usize);
        let delivery = match sender % 2 {
            0 => Delivery::Source(SourceRange { id, offset, ..SourceRange::default() }),
            _ => Delivery::IdempotencyKey(format!("{id}-{number}")),
        };
        eventually("a body is acknowledged", || {
            std::thread::sleep(Duration::from_millis(100));
            match fastrand::choice(clients)?.ingest("s", body.as_bytes(), &delivery) {
                Err(error) if error.is_passing() => None,
                outcome => Some(outcome.unwrap()),
            }
        });
        offset += body.len() as u64;
        bodies.fetch_add(1, Relaxed);
    }
}
