//! What the threads of a cluster's node share.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::Instant;

use cougar_aggregator::memory::Pool;
use cougar_api::Client;
use cougar_checkpoint::store::Store;
use cougar_engine::{Config, Error};
use parking_lot::Mutex;
use rdkafka::Offset;

use crate::directory::Directory;
use crate::kafka::{KafkaLog, LogTopic};
use crate::partition::{Held, Slot};
use crate::{no_thread, unavailable};

pub struct Shared {
    pub name: String,
    pub url: String,
    pub started: Instant,
    /// For the whole node, and for each of its partitions.
    pub config: Config,
    pub partition_config: Config,
    pub ca_file: Option<PathBuf>,
    pub directory: Directory,
    pub topic: Arc<LogTopic>,
    /// Both by partition.
    pub stores: Vec<Arc<dyn Store>>,
    pub slots: Vec<Mutex<Slot>>,
    pub requests: Pool,
    pub queries: Pool,
    /// To the other nodes, by address and secret.
    pub clients: Mutex<BTreeMap<(String, String), Client>>,
    /// Why Kafka did not answer when it was last asked.
    pub kafka_problem: Mutex<Option<String>>,
    /// Why it is staying out of the consumer group.
    pub aside: Mutex<Option<String>>,
    /// The sum of the other nodes' changes, and whether anyone has wanted it lately.
    pub others_changes: AtomicU64,
    pub is_watched: AtomicBool,
    pub is_leaving: AtomicBool,
    pub is_stopping: AtomicBool,
    pub threads: Mutex<Vec<JoinHandle<()>>>,
    pub failure: std::sync::OnceLock<Error>,
}

impl Shared {
    pub fn partitions(&self) -> std::ops::Range<u32> {
        0..self.slots.len() as u32
    }

    pub fn is_running(&self) -> bool {
        !self.is_stopping.load(Relaxed)
    }

    /// The partition, if it is open and sound here.
    pub fn held(&self, partition: u32) -> Option<Arc<Held>> {
        let held = self.slots.get(partition as usize)?.lock().held.clone();
        held.filter(|held| held.is_sound())
    }

    pub fn all_held(&self) -> Vec<Arc<Held>> {
        self.partitions().filter_map(|partition| self.held(partition)).collect()
    }

    pub fn open_log(&self, partition: u32) -> Result<Arc<KafkaLog>, Error> {
        KafkaLog::open(&self.topic, partition).map(Arc::new)
    }

    /// Applies whatever any node has acknowledged for these partitions. Nothing stops a former owner
    /// from appending, so only Kafka can tell. A partition that fails at it is no longer sound.
    pub fn catch_up(&self, held: &[Arc<Held>]) -> Result<(), Error> {
        // Asking would only add a time-out to every answer.
        self.kafka_problem.lock().as_ref().map_or(Ok(()), |problem| Err(unavailable(problem)))?;
        self.topic.refresh(&Vec::from_iter(held.iter().map(|held| &*held.log)), Offset::End)?;
        held.iter().for_each(|held| held.catch_up());
        Ok(())
    }

    /// Runs `work` on a thread that closing waits for. If it panics, the node ends.
    pub fn spawn(
        self: &Arc<Self>,
        name: &'static str,
        work: impl FnOnce(&Arc<Self>) + Send + 'static,
    ) -> Result<(), Error> {
        let shared = self.clone();
        let thread = crate::thread(name).spawn(move || {
            if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(&shared))).is_err() {
                let crash = format!("the {name} thread has crashed; restart the node");
                shared.failure.get_or_init(|| cougar_engine::ErrorKind::Fatal.because(crash));
            }
        });
        let mut threads = self.threads.lock();
        threads.retain(|thread| !thread.is_finished());
        threads.push(thread.map_err(no_thread)?);
        Ok(())
    }
}
