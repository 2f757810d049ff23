//! Brings the events that a partition's rules read from every partition's log into its own.
//!
//! The copies fix the order in which the rules meet those events, so the runner is the same as on a
//! single node, and a new owner replays it exactly. Each copy says which range of its partition it
//! covers, and counts only if that begins where the last one ended: a former owner that is still
//! copying can add nothing twice.

mod reader;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cougar_checkpoint::store::Store;
use cougar_engine::{Error, Inbox, Peers, Placement, Shuffle};
use cougar_ingest::log::Log;
use cougar_ingest::record::{RecordBuilder, Shuffled};
use parking_lot::Mutex;
use rdkafka::Offset;

use self::reader::RemoteReader;
use crate::kafka::{KafkaLog, LogTopic};
use crate::leases::Leases;
use crate::peers;

/// A partition's position is logged this often even with nothing to copy, so that a new owner has little to read.
const NOTE_POSITION_EVERY: Duration = Duration::from_secs(5);
/// How long a change of rules waits for the events that came before it.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

/// The cluster, as one open partition's rules see it.
pub struct RulePeers {
    pub leases: Leases,
    nodes: Arc<peers::Peers>,
    partition: u32,
    topic: Arc<LogTopic>,
    /// Both by partition. The logs are for reading only, and are opened when first needed.
    stores: Vec<Arc<dyn Store>>,
    logs: Mutex<Vec<Arc<KafkaLog>>>,
    readers: Mutex<Readers>,
}

#[derive(Default)]
struct Readers {
    /// By partition, or none until they are needed. They deduplicate `streams` alone.
    all: Vec<RemoteReader>,
    streams: BTreeSet<u64>,
    noted: Option<Instant>,
}

/// A range of a partition's log that has nothing to copy.
fn note(partition: u32, from: Option<u64>, to: u64) -> (RecordBuilder, Shuffled) {
    (RecordBuilder::default(), Shuffled { partition, from, to, events: None })
}

impl Peers for RulePeers {
    fn placement(&self) -> Placement {
        Placement { partition: self.partition, partitions: self.stores.len() as u32 }
    }

    fn hold_leases(&self, rules: &[u64]) -> Result<(), Error> {
        self.leases.hold(rules)
    }

    fn shuffle(&self, inbox: &dyn Inbox) -> Result<Shuffle, Error> {
        if inbox.wanted().0.is_empty() {
            *self.readers.lock() = Readers::default();
            return Ok(Shuffle::CaughtUp);
        }
        let (logs, ends) = self.logs()?;
        self.copy(inbox, &logs, &ends, NOTE_POSITION_EVERY)
    }

    fn has_outage(&self) -> bool {
        self.nodes.has_outage(self.stores.len() as u32)
    }

    fn drain(&self, inbox: &dyn Inbox) -> Result<(), Error> {
        let ((logs, ends), began) = (self.logs()?, Instant::now());
        if inbox.wanted().0.is_empty() {
            return inbox.append(
                (0..).zip(ends).map(|(partition, end)| note(partition, None, end)).collect(),
            );
        }
        // The positions are noted at once, because a stream that no rule has read yet is copied from
        // them on. Failing at this only lets a new rule see a few events from just before it.
        while self.copy(inbox, &logs, &ends, Duration::ZERO) == Ok(Shuffle::Behind)
            && began.elapsed() < DRAIN_TIMEOUT
        {
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }
}

impl RulePeers {
    pub fn new(
        leases: Leases,
        nodes: Arc<peers::Peers>,
        partition: u32,
        topic: Arc<LogTopic>,
        stores: Vec<Arc<dyn Store>>,
    ) -> Self {
        Self {
            leases,
            nodes,
            partition,
            topic,
            stores,
            logs: Mutex::default(),
            readers: Mutex::default(),
        }
    }

    /// Every partition's log, and its end as it is now.
    fn logs(&self) -> Result<(Vec<Arc<KafkaLog>>, Vec<u64>), Error> {
        let mut logs = self.logs.lock();
        for partition in logs.len()..self.stores.len() {
            logs.push(Arc::new(KafkaLog::open(&self.topic, partition as u32)?));
        }
        self.topic.refresh(&Vec::from_iter(logs.iter().map(|log| &**log)), Offset::End)?;
        Ok((logs.clone(), logs.iter().map(|log| log.end()).collect()))
    }

    /// Copies some of what lies before `ends`.
    fn copy(
        &self,
        inbox: &dyn Inbox,
        logs: &[Arc<KafkaLog>],
        ends: &[u64],
        note_after: Duration,
    ) -> Result<Shuffle, Error> {
        let mut readers = self.readers.lock();
        if inbox.is_full() {
            return Ok(Shuffle::Behind);
        }
        // These are read after `ends`, so a stream that they lack was of no rule's when its events came.
        let (streams, positions) = inbox.wanted();
        let position = |partition: u32| positions.get(&partition).copied().unwrap_or(0);
        if readers.streams != streams
            || (0..).zip(&readers.all).any(|(at, it)| it.logged != position(at))
        {
            *readers = Readers { streams, ..Readers::default() };
        }
        for (partition, log) in (0..).zip(logs).skip(readers.all.len()) {
            if position(partition) < log.start() {
                inbox.stop_rules(&format!(
                    "Kafka dropped events of partition {partition} before it had read them; raise --log-size, and replace it"
                ));
                inbox.append(vec![note(partition, Some(position(partition)), log.end())])?;
                return Ok(Shuffle::Behind);
            }
            let store = self.stores[partition as usize].clone();
            let reader = RemoteReader::open(store, &**log, &readers.streams, position(partition))?;
            readers.all.push(reader);
        }
        let mut each = readers.all.iter_mut().zip(logs.iter().zip(ends));
        let filled = each.try_for_each(|(reader, (log, end))| reader.fill(&**log, *end));
        filled.inspect_err(|_| readers.all.clear())?;
        inbox.append(readers.merge(ends, note_after))?;
        let is_done =
            readers.all.iter().zip(ends).all(|(it, end)| it.queue.is_empty() && it.read_to >= *end);
        Ok(if is_done { Shuffle::CaughtUp } else { Shuffle::Behind })
    }
}

impl Readers {
    /// The copies that can go now, in order of arrival. After a pause, one partition's backlog then
    /// does not make every other's late.
    fn merge(&mut self, ends: &[u64], note_after: Duration) -> Vec<(RecordBuilder, Shuffled)> {
        let mut records = Vec::new();
        while self
            .all
            .iter()
            .zip(ends)
            .all(|(reader, end)| !reader.queue.is_empty() || reader.read_to >= *end)
        {
            let waiting = (0..).zip(&mut self.all).filter(|(_, reader)| !reader.queue.is_empty());
            let first = waiting.min_by_key(|(_, reader)| reader.queue[0].events.arrival_micros);
            let Some((partition, (copy, reader))) = first.and_then(|(partition, reader)| {
                Some((partition, (reader.queue.pop_front()?, reader)))
            }) else {
                break;
            };
            let from = Some(std::mem::replace(&mut reader.logged, copy.end));
            let shuffled = Shuffled { partition, from, to: copy.end, events: Some(copy.events) };
            records.push((copy.batches, shuffled));
        }
        if self.noted.get_or_insert_with(Instant::now).elapsed() >= note_after {
            self.noted = None;
            let idle = (0..)
                .zip(&mut self.all)
                .filter(|(_, reader)| reader.queue.is_empty() && reader.last_news > reader.logged);
            records.extend(idle.map(|(partition, reader)| {
                note(
                    partition,
                    Some(std::mem::replace(&mut reader.logged, reader.read_to)),
                    reader.read_to,
                )
            }));
        }
        records
    }
}
