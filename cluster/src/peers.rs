//! Calls to the other nodes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use cougar_engine::coordinator::{Request, Response, in_parallel, to_json};
use cougar_engine::{CallError, Connect, Connection, Sink, Tasks};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use crate::directory::Directory;

const MAX_CONNECTIONS: usize = 4_096;
const ASK_FOR_CHANGES_EVERY: Duration = Duration::from_millis(250);
/// A node that takes longer to answer that may be frozen or cut off.
const SLOW_ANSWER: Duration = Duration::from_secs(1);

/// The operations that are about a node, and not its partitions.
pub const REPORT: &str = "report";
pub const CHANGES: &str = "changes";
pub const FIT: &str = "fit";

pub struct Peers {
    directory: Arc<Directory>,
    connect: Connect,
    /// By address and secret.
    connections: Mutex<BTreeMap<(String, String), Arc<dyn Connection>>>,
    /// The sum of the other nodes' changes, and whether anyone has wanted it lately.
    changes: AtomicU64,
    is_watched: AtomicBool,
    /// Since when some node has owed an answer to that.
    unanswered_since: Mutex<Option<Instant>>,
}

impl Peers {
    pub fn new(directory: Arc<Directory>, connect: Connect) -> Self {
        Self {
            directory,
            connect,
            connections: Mutex::default(),
            changes: 0.into(),
            is_watched: false.into(),
            unanswered_since: Mutex::default(),
        }
    }

    pub fn addresses(&self) -> Vec<String> {
        let all = self.directory.nodes().into_iter().map(|node| node.url);
        all.filter(|url| *url != self.directory.url).collect()
    }

    pub fn call(
        &self,
        address: &str,
        request: &[u8],
        body: &[u8],
        bulk: Sink<'_>,
    ) -> Result<Vec<u8>, CallError> {
        let connection = self.connection(address).map_err(CallError::NoAnswer);
        connection.and_then(|it| it.call(request, body, bulk)).map_err(|error| match error {
            CallError::NoAnswer(cause) => {
                CallError::NoAnswer(format!("no answer from {address}: {cause}"))
            }
            failed => failed,
        })
    }

    /// What each of these nodes says about itself, or why it does not, by address.
    pub fn ask<T: DeserializeOwned + Send>(
        &self,
        addresses: Vec<String>,
        operation: &str,
    ) -> BTreeMap<String, Result<T, String>> {
        let request =
            to_json(&Request::new(operation, &(), Vec::new(), self.directory.catalog().version()));
        let ask = |address: String| {
            let output = match self.call(&address, &request, &[], &mut |_| Ok(())) {
                Ok(json) => serde_json::from_slice(&json)
                    .map(|it: Response<T>| it.output)
                    .map_err(|it| it.to_string()),
                Err(CallError::Failed(error)) => Err(error.message),
                Err(CallError::NoAnswer(cause)) => Err(cause),
            };
            (address, output)
        };
        in_parallel(addresses, ask).unwrap_or_default().into_iter().collect()
    }

    pub fn changes(&self) -> u64 {
        self.is_watched.store(true, Relaxed);
        self.changes.load(Relaxed)
    }

    /// Whether one of so many partitions has no owner, or some node is not answering. ZooKeeper takes
    /// far longer to tell.
    pub fn has_outage(&self, partitions: u32) -> bool {
        self.is_watched.store(true, Relaxed);
        self.unanswered_since.lock().is_some_and(|since| since.elapsed() > SLOW_ANSWER)
            || (0..partitions).any(|partition| self.directory.owner(partition).is_none())
    }

    /// Follows the other nodes' changes, for as long as live queries or rules here ask about them.
    pub fn watch_changes(&self, tasks: &Tasks) {
        while tasks.is_running() {
            std::thread::sleep(ASK_FOR_CHANGES_EVERY);
            if self.is_watched.swap(false, Relaxed) {
                self.unanswered_since.lock().get_or_insert_with(Instant::now);
                let answers = self.ask::<u64>(self.addresses(), CHANGES);
                self.unanswered_since.lock().take_if(|_| answers.values().all(Result::is_ok));
                self.changes
                    .store(answers.into_values().flatten().fold(0, u64::wrapping_add), Relaxed);
            } else {
                self.unanswered_since.lock().take();
            }
        }
    }

    fn connection(&self, address: &str) -> Result<Arc<dyn Connection>, String> {
        let (key, mut connections) =
            ((address.to_owned(), self.directory.secret()), self.connections.lock());
        if let Some(connection) = connections.get(&key) {
            return Ok(connection.clone());
        }
        if connections.len() >= MAX_CONNECTIONS {
            connections.clear();
        }
        let connection = (self.connect)(address, Some(&key.1))?;
        Ok(connections.entry(key).or_insert(connection).clone())
    }
}
