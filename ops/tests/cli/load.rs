//! Sources whose totals are known, sent exactly once through whatever happens to the node.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use cougar_api::{Client, ClientError};
use cougar_engine::{Delivery, SourceRange};
use serde_json::{Value, json};

use crate::support::{Node, eventually, line};

const BODY_LINES: u64 = 500;

/// A source for [`SCHEMA`](crate::support::SCHEMA) whose position counts bodies. Every line has a
/// key of its own, so tables and checkpoints grow with it.
pub struct Source {
    name: &'static str,
    /// The bodies that the node has.
    pub position: u64,
}

impl Source {
    pub fn new(name: &'static str) -> Self {
        Self { name, position: 0 }
    }

    /// Sends the next body once, and moves to where the node says that the source stands.
    pub fn send(&mut self, client: &Client) -> Result<(), ClientError> {
        let (name, offset) = (self.name, self.position);
        let mut random = fastrand::Rng::with_seed(offset);
        let lines = (0..BODY_LINES).map(|_| line(&format!("{name}{:x}", random.u128(..)), 3));
        let range =
            SourceRange { id: name.into(), offset, end: Some(offset + 1), ..<_>::default() };
        let body = String::from_iter(lines);
        self.position = match client.ingest("s", body.as_bytes(), &Delivery::Source(range)) {
            Err(ClientError::WrongOffset { offset, .. }) => offset,
            sent => sent?.offset.expect("a source has a position"),
        };
        Ok(())
    }

    /// Waits out any passing failure.
    pub fn send_until(&mut self, client: &Client, position: u64) {
        while self.position < position {
            eventually("the node takes a body", || match self.send(client) {
                Ok(()) => Some(()),
                Err(error) if error.is_passing() => None,
                Err(error) => panic!("{error}"),
            });
        }
    }
}

/// Runs `work` while two sources send, and returns how many bodies they sent.
pub fn under_load(client: &Client, work: impl FnOnce()) -> u64 {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let stopped = &AtomicBool::new(false);
    std::thread::scope(|scope| {
        let senders = ["left", "right"].map(|name| {
            scope.spawn(move || {
                let mut source = Source::new(name);
                while !stopped.load(Relaxed) {
                    let _ = source.send(client);
                    std::thread::sleep(Duration::from_millis(100));
                }
                // Settles the last body, whose reply may have been lost.
                source.send_until(client, source.position + 1);
                source.position
            })
        });
        let stop = Stop(stopped);
        work();
        drop(stop);
        senders.into_iter().map(|sender| sender.join().unwrap()).sum()
    })
}

pub fn totals(bodies: u64) -> Value {
    json!([{"n": bodies * BODY_LINES, "v": bodies * BODY_LINES * 3}])
}

#[track_caller]
pub fn assert_counted(node: &Node, bodies: u64) {
    assert_eq!(node.rows("totals", &[]), totals(bodies));
    assert_eq!(node.client.stream("s").unwrap().accepted, bodies * BODY_LINES);
}

/// A node with the schema, and so many bodies in its store.
pub fn filled(flags: &[&str], bodies: u64) -> (Node, Source) {
    let (node, mut source) = (Node::start(flags), Source::new("web"));
    node.client.sql(crate::support::SCHEMA).unwrap();
    source.send_until(&node.client, bodies);
    eventually("a checkpoint is made", || node.client.checkpoint().ok());
    (node, source)
}
