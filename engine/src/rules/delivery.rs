//! Sends each rule's rows to its webhook or receiver, and logs how far that has come.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cougar_aggregator::catalog::{Catalog, Receiver, ReceiverKind, Rule};
use cougar_ingest::record::{Entry, RuleNote};
use cougar_notify::{Endpoint, Message, Notifier, Post, alertmanager};
use cougar_rules::Destination;
use cougar_sql::value::DataType;
use serde::Serialize;

use super::outbox::Queue;
use super::rows::{JsonRow, RowId};
use super::scheduler::Scheduler;
use crate::receivers::url_of;

const MAX_SENDERS: usize = 64;
/// How often it looks while something is being sent, while something waits, and otherwise.
const BUSY_REST: Duration = Duration::from_millis(10);
const WAITING_REST: Duration = Duration::from_millis(50);
const IDLE_REST: Duration = Duration::from_secs(30);
/// A crash repeats the deliveries of about this long.
const LOG_EVERY: Duration = Duration::from_millis(250);

/// The thread that starts the senders, and logs what they have delivered.
pub(crate) struct Deliverer {
    scheduler: Arc<Scheduler>,
    notifier: Notifier,
    /// By rule id.
    endpoints: BTreeMap<u64, Endpoint>,
    /// The rule that was last given a sender.
    last_served: u64,
}

#[derive(Serialize)]
struct Body<'a> {
    id: &'a str,
    rule: &'a str,
    row: JsonRow<'a>,
}

impl Deliverer {
    pub fn new(scheduler: Arc<Scheduler>, notifier: Notifier) -> Self {
        Self { scheduler, notifier, endpoints: BTreeMap::new(), last_served: 0 }
    }

    pub fn run(mut self) {
        let scheduler = self.scheduler.clone();
        let (runner, mut logged, mut seen) = (&scheduler.runner, Instant::now(), 0);
        // Until the runner has replayed the log, it has not heard of the last run's deliveries.
        let (partition, replayed_at) =
            (&runner.history.partition, runner.history.partition.position());
        while runner.context.tasks.is_running() {
            let may_send = runner.statuses.has_read_to(replayed_at) && scheduler.has_leases();
            let catalog = partition.catalog();
            let (rest, delivered) = runner.outbox.with_queues(|queues| {
                let rest = self.tend(queues, &catalog, may_send);
                let unlogged = queues.values().filter(|queue| queue.logged < queue.done);
                let note = |it: &Queue| RuleNote::Delivered {
                    rule: it.rule.id,
                    rows: it.done,
                    dropped: it.dropped,
                };
                (rest, Vec::from_iter(unlogged.map(note)))
            });
            drop(catalog);
            if logged.elapsed() >= LOG_EVERY && !delivered.is_empty() {
                // What fails is tried the next time.
                scheduler
                    .committer
                    .submit_all(delivered.into_iter().map(|note| Entry::Rules(note).into()));
                logged = Instant::now();
            }
            runner.context.wake.webhooks.wait(&mut seen, rest);
        }
        let catalog = partition.catalog();
        runner.outbox.with_queues(|queues| self.tend(queues, &catalog, false));
    }

    /// Notes the senders' progress, and starts those that are due. Says when to look again.
    fn tend(
        &mut self,
        queues: &mut BTreeMap<u64, Queue>,
        catalog: &Catalog,
        may_send: bool,
    ) -> Duration {
        let (mut old, mut due) = (std::mem::take(&mut self.endpoints), Vec::new());
        for (id, queue) in queues.iter_mut() {
            let Some(receiver) = receiver_of(&queue.rule, catalog) else { continue };
            // A new address gets a fresh start.
            let url = url_of(&receiver);
            let kept = old.remove(id).filter(|endpoint| endpoint.url() == url);
            let endpoint =
                self.endpoints.entry(*id).or_insert(kept.unwrap_or_else(|| Endpoint::new(url)));
            let progress = queue.troubles.follow(&queue.rule.name, endpoint);
            progress.taken.into_iter().for_each(|rows| queue.finish(rows));
            progress.given_up.into_iter().for_each(|(rows, _)| queue.give_up(rows));
            if may_send && queue.done < queue.queued && endpoint.is_free() {
                due.push((*id, receiver.kind));
            }
        }
        let mut senders = self.endpoints.values().filter(|it| it.is_sending()).count();
        due.sort_by_key(|(rule, _)| *rule <= self.last_served);
        for (rule, kind) in due.into_iter().take(MAX_SENDERS - senders) {
            let send = |it: &mut Endpoint| it.send(&self.notifier, posts(&queues[&rule], kind));
            self.endpoints.entry(rule).and_modify(send);
            (senders, self.last_served) = (senders + 1, rule);
        }
        match senders {
            0 if queues.values().all(|queue| queue.logged >= queue.queued) => IDLE_REST,
            0 => WAITING_REST,
            _ => BUSY_REST,
        }
    }
}

fn receiver_of(rule: &Rule, catalog: &Catalog) -> Option<Receiver> {
    match rule.destination.as_ref()? {
        Destination::Webhook(url) => {
            Some(Receiver { kind: ReceiverKind::Webhook, url: url.clone() })
        }
        Destination::Receiver(name) => Some(catalog.receiver(name)?.definition.clone()),
    }
}

/// Some of the rows that wait. Their bodies are made on the sender's thread.
fn posts(queue: &Queue, kind: ReceiverKind) -> impl Iterator<Item = Post> + Send + use<> {
    let (rule, done) = (queue.rule.clone(), queue.done);
    Vec::from_iter(queue.chunks.iter().take(64).cloned()).into_iter().flat_map(move |chunk| {
        let rule = rule.clone();
        (done.max(chunk.first_number)..chunk.end_number()).map(move |number| {
            let row = number - chunk.first_number;
            let id = RowId { row: chunk.first_id.row + row, ..chunk.first_id }.to_string();
            let body = body(kind, &id, JsonRow(&rule, &chunk.batch, row as usize));
            Post { done: number + 1, id, body }
        })
    })
}

fn body(kind: ReceiverKind, id: &str, row: JsonRow<'_>) -> Vec<u8> {
    let JsonRow(rule, batch, place) = row;
    if kind == ReceiverKind::Webhook {
        return serde_json::to_vec(&Body { id, rule: &rule.name, row })
            .expect("a row is plain data");
    }
    let columns = || rule.plan.columns().iter().map(|it| &it.name).zip(&batch.columns);
    let (mut labels, mut values) = (BTreeMap::new(), BTreeMap::new());
    for (name, column) in columns() {
        let value = column.value(place);
        if column.data_type() == DataType::Text {
            labels.insert(name.clone(), (!value.is_null()).then(|| value.to_string()));
        } else {
            values.insert(name.clone(), serde_json::json!(value));
        }
    }
    let cell =
        |wanted: &str| columns().find(|(name, _)| *name == wanted).map(|(_, it)| it.value(place));
    let text =
        rule.message.as_ref().map(|it| it.fill(|name| cell(name).unwrap_or_default().to_string()));
    let message =
        Message { source: &rule.name, labels: &labels, values: &values, text: text.as_deref() };
    match kind {
        ReceiverKind::Slack => message.for_slack(None),
        _ => alertmanager([message.for_alertmanager(None)]),
    }
}
