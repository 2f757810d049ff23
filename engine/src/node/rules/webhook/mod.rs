//! The rows that wait for each rule's webhook.
//!
//! A row is queued when the runner reads it back from the log, so it has its id and will never be
//! taken back. The queues are in the checkpoint rather than pinning the log, so an endpoint that is
//! down holds up nothing else.

mod send;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use cougar_aggregator::catalog::Rule;
use cougar_ingest::record;
use cougar_rules::Rules;
use cougar_sql::batch::Batch;
use cougar_sql::codec::{Corrupt, Put, Reader};

use super::rows::RowId;
use crate::node::Core;
use crate::node::apply::damaged;
use crate::{Error, WebhookReport};

/// By rule id, for each rule that has a webhook.
#[derive(Default)]
pub(super) struct Hooks {
    queues: BTreeMap<u64, Queue>,
}

/// Rows are numbered from 0 as they are queued.
struct Queue {
    rule: Arc<Rule>,
    chunks: VecDeque<Chunk>,
    bytes: usize,
    queued: u64,
    /// The rows before this have been delivered or dropped.
    done: u64,
    /// What a restart would take `done` to be.
    logged: u64,
    dropped: u64,
    failures: u64,
    sending: send::Sending,
}

#[derive(Clone)]
struct Chunk {
    first_number: u64,
    first_id: RowId,
    batch: Batch,
}

impl Chunk {
    fn end_number(&self) -> u64 {
        self.first_number + self.batch.rows() as u64
    }

    fn memory_bytes(&self) -> usize {
        self.batch.heap_bytes() + 128 * (self.batch.columns.len() + 1)
    }
}

impl Queue {
    fn new(rule: &Arc<Rule>) -> Self {
        let (rule, chunks, sending) = (rule.clone(), VecDeque::new(), send::Sending::default());
        Self {
            rule,
            chunks,
            bytes: 0,
            queued: 0,
            done: 0,
            logged: 0,
            dropped: 0,
            failures: 0,
            sending,
        }
    }

    fn push(&mut self, chunk: Chunk) {
        self.bytes += chunk.memory_bytes();
        self.chunks.push_back(chunk);
    }

    fn finish(&mut self, rows: u64) {
        self.done = self.done.max(rows.min(self.queued));
        while let Some(chunk) = self.chunks.pop_front_if(|chunk| chunk.end_number() <= self.done) {
            self.bytes -= chunk.memory_bytes();
        }
    }
}

impl Hooks {
    pub fn follow(&mut self, rules: &Rules) {
        let mut old = std::mem::take(&mut self.queues);
        for rule in rules.statuses().map(|each| each.rule).filter(|rule| rule.webhook.is_some()) {
            let mut queue = old.remove(&rule.id).unwrap_or_else(|| Queue::new(rule));
            if queue.rule.webhook != rule.webhook {
                queue.sending.forgive();
            }
            self.queues.insert(rule.id, Queue { rule: rule.clone(), ..queue });
        }
    }

    /// Queues a record's rows if they are of a rule with a webhook, and says whether they were.
    pub fn enqueue(
        &mut self,
        core: &Core,
        stream: u64,
        end: u64,
        record: &[u8],
    ) -> Result<bool, Error> {
        let Some(queue) = self.queues.get_mut(&stream) else { return Ok(false) };
        let batches: Result<Vec<Batch>, _> = record::batches(record).collect();
        let mut first_id = RowId { log: RowId::log_tag(&*core.log), end, row: 1 };
        for batch in batches.map_err(|cause| damaged(end, &cause))? {
            let rows = batch.rows() as u64;
            queue.push(Chunk { first_number: queue.queued, first_id, batch });
            (queue.queued, first_id.row) = (queue.queued + rows, first_id.row + rows);
        }
        while self.memory_bytes() > core.budget.rules_bytes / 4 {
            let Some(longest) = self.queues.values_mut().max_by_key(|queue| queue.bytes) else {
                break;
            };
            if longest.dropped == 0 {
                tracing::warn!(
                    rule = longest.rule.name,
                    "dropping the oldest rows that wait for a webhook, for lack of memory"
                );
            }
            let end = longest.chunks.front().map_or(longest.queued, Chunk::end_number);
            longest.dropped += end - longest.done;
            longest.finish(end);
        }
        core.bells.webhooks.ring();
        Ok(true)
    }

    pub fn confirm(&mut self, rule: u64, rows: u64) {
        if let Some(queue) = self.queues.get_mut(&rule) {
            queue.finish(rows);
            queue.logged = queue.logged.max(rows.min(queue.queued));
        }
    }

    pub fn memory_bytes(&self) -> usize {
        self.queues.values().map(|queue| queue.bytes).sum()
    }

    pub fn report(&self, rule: u64) -> WebhookReport {
        self.queues.get(&rule).map_or_else(WebhookReport::default, |queue| WebhookReport {
            delivered: queue.done - queue.dropped,
            pending: queue.queued - queue.done,
            dropped: queue.dropped,
            failures: queue.failures,
            error: queue.sending.error.clone(),
        })
    }

    pub fn store(&self, out: &mut Vec<u8>) {
        for queue in self.queues.values() {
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

    pub fn load(stored: &mut Reader<'_>, rules: &Rules) -> Result<Self, Corrupt> {
        let mut hooks = Self::default();
        hooks.follow(rules);
        for queue in hooks.queues.values_mut() {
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
        Ok(hooks)
    }
}
