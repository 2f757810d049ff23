//! In a cluster, brings the events that a partition's rules read from every partition's log into its own.
//!
//! The copies fix the order in which the rules meet those events, so the runner is the same as on a
//! single node, and a new owner replays it exactly. Each copy says which stretch of its partition it
//! covers, and counts only if that begins where the last one ended: a former owner that is still
//! relaying can add nothing twice.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cougar_aggregator::catalog::{Catalog, Rule};
use cougar_checkpoint::store::Store;
use cougar_ingest::log::Log;
use cougar_ingest::record::{Entry, RecordBuilder, RuleNote, Shuffled};

use super::feed::Feed;
use crate::Error;
use crate::node::Core;

/// A partition's position is logged this often even with nothing to copy, so that a new owner has little to read.
const NOTE_POSITION_EVERY: Duration = Duration::from_secs(5);
/// How long a change of rules waits for the events that came before it.
const DRAIN_PATIENCE: Duration = Duration::from_secs(5);

/// Which rules a node runs: those whose home is its partition. A single node is the only one.
#[derive(Debug, Clone, Copy)]
pub struct Home {
    pub partition: u32,
    pub partitions: u32,
}

impl Home {
    pub(in crate::node) const ALONE: Self = Self { partition: 0, partitions: 1 };

    pub fn of(rule: &Rule, partitions: u32) -> u32 {
        (rule.home % u64::from(partitions)) as u32
    }

    pub(in crate::node) fn rules(self, catalog: &Catalog) -> impl Iterator<Item = &Arc<Rule>> {
        catalog.rules().filter(move |rule| Self::of(rule, self.partitions) == self.partition)
    }
}

/// What a partition's rules need of their cluster.
pub trait Peers: Send + Sync {
    fn home(&self) -> Home;

    /// Every partition's log, this one's too, with its end as it is now.
    fn logs(&self) -> Result<Vec<Arc<dyn Log>>, Error>;

    fn store(&self, partition: u32) -> Arc<dyn Store>;

    /// Takes or keeps the lease on each of these rules, and gives up any other. Without them all,
    /// nothing is to run.
    fn hold_leases(&self, rules: &[u64]) -> Result<(), Error>;
}

#[derive(Default)]
pub(super) struct Relay {
    /// By partition, or none until they are needed. They judge the repeats of `streams` alone.
    feeds: Vec<Feed>,
    streams: BTreeSet<u64>,
    noted: Option<Instant>,
}

fn note(partition: u32, from: Option<u64>, to: u64) -> (RecordBuilder, Entry) {
    let relayed = Shuffled { partition, from, to, events: None };
    (RecordBuilder::default(), Entry::Rules(RuleNote::Shuffled(relayed)))
}

impl Core {
    /// Copies some events, and says whether that has left none waiting.
    pub(super) fn relay(&self, peers: &dyn Peers) -> Result<bool, Error> {
        let logs = peers.logs()?;
        let ends = Vec::from_iter(logs.iter().map(|log| log.end()));
        self.relay_to(peers, &logs, &ends, NOTE_POSITION_EVERY)
    }

    /// Before the rules here change: what was acknowledged earlier goes to the old ones, or to none.
    pub(super) fn drain_relay(&self, peers: &dyn Peers) -> Result<(), Error> {
        let (logs, began) = (peers.logs()?, Instant::now());
        let ends = Vec::from_iter(logs.iter().map(|log| log.end()));
        if self.state.lock().books.rules.since.is_empty() {
            let starts = (0..).zip(ends).map(|(partition, end)| note(partition, None, end));
            return self.submit_each(starts.collect());
        }
        // The positions are noted at once, because a stream that no rule has read yet is copied from
        // them on. Failing at this only lets a new rule see a few events from just before it.
        while self.relay_to(peers, &logs, &ends, Duration::ZERO) == Ok(false)
            && began.elapsed() < DRAIN_PATIENCE
        {
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    fn relay_to(
        &self,
        peers: &dyn Peers,
        logs: &[Arc<dyn Log>],
        ends: &[u64],
        note_after: Duration,
    ) -> Result<bool, Error> {
        let mut relay = self.rules.relay.lock();
        if self.rules_backlog_bytes() > self.config.log_bytes / 4 {
            return Ok(false);
        }
        // These are read after `ends`, so a stream that they lack was of no rule's when its events came.
        let state = self.state.lock();
        let streams =
            self.home.rules(&state.books.catalog).flat_map(|rule| rule.streams()).collect();
        let position = |partition| state.books.rules.relayed.get(&partition).copied().unwrap_or(0);
        let positions = Vec::from_iter((0..logs.len() as u32).map(position));
        drop(state);
        if relay.streams != streams
            || relay.feeds.iter().zip(&positions).any(|(feed, position)| feed.logged != *position)
        {
            *relay = Relay { streams, ..Relay::default() };
        }
        for partition in relay.feeds.len()..logs.len() {
            let (log, position) = (&*logs[partition], positions[partition]);
            if position < log.start() {
                self.stop_rules(&format!(
                    "Kafka dropped events of partition {partition} before it had read them; raise --log-size, and replace it"
                ));
                return self
                    .submit_each(vec![note(partition as u32, Some(position), log.end())])
                    .map(|()| false);
            }
            let feed = Feed::open(peers.store(partition as u32), log, &relay.streams, position)?;
            relay.feeds.push(feed);
        }
        let filled = relay
            .feeds
            .iter_mut()
            .zip(logs.iter().zip(ends))
            .try_for_each(|(feed, (log, end))| feed.fill(&**log, *end));
        if let Err(error) = filled {
            relay.feeds.clear();
            return Err(error);
        }
        self.submit_each(relay.merge(ends, note_after))?;
        Ok(relay
            .feeds
            .iter()
            .zip(ends)
            .all(|(feed, end)| feed.queue.is_empty() && feed.read_to >= *end))
    }
}

impl Relay {
    /// The copies that can go now, in order of arrival. After a pause, one partition's backlog then
    /// does not make every other's late.
    fn merge(&mut self, ends: &[u64], note_after: Duration) -> Vec<(RecordBuilder, Entry)> {
        let mut records = Vec::new();
        while self
            .feeds
            .iter()
            .zip(ends)
            .all(|(feed, end)| !feed.queue.is_empty() || feed.read_to >= *end)
        {
            let waiting = (0..).zip(&mut self.feeds).filter(|(_, feed)| !feed.queue.is_empty());
            let first = waiting.min_by_key(|(_, feed)| feed.queue[0].events.arrival_micros);
            let Some((partition, (copy, feed))) = first
                .and_then(|(partition, feed)| Some((partition, (feed.queue.pop_front()?, feed))))
            else {
                break;
            };
            let from = Some(std::mem::replace(&mut feed.logged, copy.end));
            let relayed = Shuffled { partition, from, to: copy.end, events: Some(copy.events) };
            records.push((copy.batches, Entry::Rules(RuleNote::Shuffled(relayed))));
        }
        if self.noted.get_or_insert_with(Instant::now).elapsed() >= note_after {
            self.noted = None;
            let idle = (0..)
                .zip(&mut self.feeds)
                .filter(|(_, feed)| feed.queue.is_empty() && feed.last_news > feed.logged);
            records.extend(idle.map(|(partition, feed)| {
                note(
                    partition,
                    Some(std::mem::replace(&mut feed.logged, feed.read_to)),
                    feed.read_to,
                )
            }));
        }
        records
    }
}
