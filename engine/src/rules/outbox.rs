//! The rows that wait for each rule's webhook or receiver.
//!
//! A row is queued when the runner reads it back from the log, so it has its id and will never be
//! taken back. The queues are in the checkpoint rather than pinning the log, so an endpoint that is
//! down holds up nothing else.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use cougar_aggregator::catalog::Rule;
use cougar_ingest::log::Log;
use cougar_ingest::record::Record;
use cougar_rules::Rules;
use cougar_sql::batch::Batch;
use cougar_sql::codec::{Corrupt, Put, Reader};
use parking_lot::Mutex;

use super::rows::RowId;
use crate::receivers::Troubles;
use crate::{Error, WebhookReport};

pub(crate) struct Outbox {
    /// By rule id, for each rule that has a webhook.
    queues: Mutex<BTreeMap<u64, Queue>>,
    limit_bytes: usize,
}

/// Rows are numbered from 0 as they are queued.
pub(super) struct Queue {
    pub rule: Arc<Rule>,
    pub chunks: VecDeque<Chunk>,
    bytes: usize,
    pub queued: u64,
    /// The rows before this have been delivered or dropped.
    pub done: u64,
    /// What a restart would take `done` to be.
    pub logged: u64,
    pub dropped: u64,
    pub troubles: Troubles,
}

#[derive(Clone)]
pub(super) struct Chunk {
    pub first_number: u64,
    pub first_id: RowId,
    pub batch: Batch,
}

impl Chunk {
    pub fn end_number(&self) -> u64 {
        self.first_number + self.batch.rows() as u64
    }

    fn memory_bytes(&self) -> usize {
        self.batch.heap_bytes() + 128 * (self.batch.columns.len() + 1)
    }
}

impl Queue {
    fn new(rule: &Arc<Rule>) -> Self {
        Self {
            rule: rule.clone(),
            chunks: VecDeque::new(),
            bytes: 0,
            queued: 0,
            done: 0,
            logged: 0,
            dropped: 0,
            troubles: Troubles::default(),
        }
    }

    fn push(&mut self, chunk: Chunk) {
        self.bytes += chunk.memory_bytes();
        self.chunks.push_back(chunk);
    }

    pub fn give_up(&mut self, rows: u64) {
        self.dropped += rows.min(self.queued).saturating_sub(self.done);
        self.finish(rows);
    }

    pub fn finish(&mut self, rows: u64) {
        self.done = self.done.max(rows.min(self.queued));
        while let Some(chunk) = self.chunks.pop_front_if(|chunk| chunk.end_number() <= self.done) {
            self.bytes -= chunk.memory_bytes();
        }
    }
}

impl Outbox {
    pub fn new(limit_bytes: usize) -> Self {
        Self { queues: Mutex::default(), limit_bytes }
    }

    pub(super) fn with_queues<T>(&self, work: impl FnOnce(&mut BTreeMap<u64, Queue>) -> T) -> T {
        work(&mut self.queues.lock())
    }

    /// Keeps a queue for just those of `rules` that have a webhook.
    pub fn follow(&self, rules: &Rules) {
        let mut queues = self.queues.lock();
        let mut old = std::mem::take(&mut *queues);
        for rule in rules.statuses().map(|each| each.rule).filter(|rule| rule.destination.is_some())
        {
            let mut queue = old.remove(&rule.id).unwrap_or_else(|| Queue::new(rule));
            queue.troubles.error.take_if(|_| queue.rule.destination != rule.destination);
            queues.insert(rule.id, Queue { rule: rule.clone(), ..queue });
        }
    }

    pub fn has_queue(&self, rule: u64) -> bool {
        self.queues.lock().contains_key(&rule)
    }

    /// Queues the rows of one of a rule's records.
    pub fn enqueue(&self, rule: u64, log: &dyn Log, record: Record<'_>) -> Result<(), Error> {
        let batches: Vec<Batch> = record.batches().collect::<Result<_, _>>()?;
        let mut first_id = RowId { log: RowId::log_tag(log), end: record.end, row: 1 };
        let mut queues = self.queues.lock();
        let Some(queue) = queues.get_mut(&rule) else { return Ok(()) };
        for batch in batches {
            let rows = batch.rows() as u64;
            queue.push(Chunk { first_number: queue.queued, first_id, batch });
            (queue.queued, first_id.row) = (queue.queued + rows, first_id.row + rows);
        }
        while queues.values().map(|queue| queue.bytes).sum::<usize>() > self.limit_bytes {
            let Some(longest) = queues.values_mut().max_by_key(|queue| queue.bytes) else { break };
            if longest.dropped == 0 {
                tracing::warn!(
                    rule = longest.rule.name,
                    "dropping the oldest rows that wait for a webhook, for lack of memory"
                );
            }
            let end = longest.chunks.front().map_or(longest.queued, Chunk::end_number);
            longest.give_up(end);
        }
        Ok(())
    }

    pub fn confirm(&self, rule: u64, rows: u64, dropped: u64) {
        if let Some(queue) = self.queues.lock().get_mut(&rule) {
            queue.finish(rows);
            queue.dropped = queue.dropped.max(dropped.min(queue.done));
            queue.logged = queue.logged.max(rows.min(queue.queued));
        }
    }

    pub fn memory_bytes(&self) -> usize {
        self.queues.lock().values().map(|queue| queue.bytes).sum()
    }

    pub fn report(&self, rule: u64) -> WebhookReport {
        self.queues.lock().get(&rule).map_or_else(WebhookReport::default, |queue| {
            WebhookReport::new(queue.done, queue.queued, queue.dropped, &queue.troubles)
        })
    }

    pub fn store(&self, out: &mut Vec<u8>) {
        for queue in self.queues.lock().values() {
            let counts = [queue.queued, queue.done, queue.dropped, queue.chunks.len() as u64];
            counts.into_iter().for_each(|count| out.put_varint(count));
            for Chunk { first_number, first_id: RowId { log, end, row }, batch } in &queue.chunks {
                [first_number, log, end, row]
                    .into_iter()
                    .for_each(|number| out.put_varint(*number));
                batch.write(out);
            }
        }
    }

    pub fn load(&self, stored: &mut Reader<'_>, rules: &Rules) -> Result<(), Corrupt> {
        self.follow(rules);
        for queue in self.queues.lock().values_mut() {
            (queue.queued, queue.done, queue.dropped) =
                (stored.varint()?, stored.varint()?, stored.varint()?);
            queue.logged = queue.done;
            for _ in 0..stored.count()? {
                let first_number = stored.varint()?;
                let first_id =
                    RowId { log: stored.varint()?, end: stored.varint()?, row: stored.varint()? };
                queue.push(Chunk { first_number, first_id, batch: Batch::read(stored)? });
            }
        }
        Ok(())
    }
}
