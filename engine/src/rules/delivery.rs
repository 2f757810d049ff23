//! Posts each rule's rows to its webhook, one at a time and in order, until each gets a 2xx.
//!
//! Each endpoint with work has a thread of its own, so one that hangs delays no other. The threads
//! know nothing of the node, so it can stop without waiting for them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use cougar_ingest::record::{Entry, RuleNote};
use cougar_notify::Notifier;
use serde::Serialize;

use super::outbox::Queue;
use super::rows::{JsonRow, RowId};
use super::scheduler::Scheduler;

const MAX_SENDERS: usize = 64;
const FIRST_RETRY: Duration = Duration::from_millis(250);
const MAX_RETRY: Duration = Duration::from_secs(30);
/// How long a sender keeps its thread, so that others get a turn.
const TURN: Duration = Duration::from_secs(1);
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

#[derive(Default)]
struct Endpoint {
    url: Option<String>,
    sender: Option<Sender>,
    /// When it may be tried again, and how long the last wait was.
    retry: Option<(Instant, Duration)>,
}

struct Sender {
    thread: Option<JoinHandle<Result<(), String>>>,
    progress: Arc<Progress>,
}

struct Progress {
    done: AtomicU64,
    cancelled: AtomicBool,
}

impl Drop for Sender {
    fn drop(&mut self) {
        self.progress.cancelled.store(true, Relaxed);
    }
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
        let replayed_at = runner.history.partition.position();
        while runner.context.tasks.is_running() {
            let may_send = runner.statuses.has_read_to(replayed_at) && scheduler.has_leases();
            let (rest, delivered) = runner.outbox.with_queues(|queues| {
                let rest = self.tend(queues, may_send);
                let unlogged = queues.values().filter(|queue| queue.logged < queue.done);
                (
                    rest,
                    Vec::from_iter(
                        unlogged.map(|it| RuleNote::Delivered { rule: it.rule.id, rows: it.done }),
                    ),
                )
            });
            if logged.elapsed() >= LOG_EVERY && !delivered.is_empty() {
                // What fails is tried the next time.
                scheduler
                    .committer
                    .submit_all(delivered.into_iter().map(|note| Entry::Rules(note).into()));
                logged = Instant::now();
            }
            runner.context.wake.webhooks.wait(&mut seen, rest);
        }
        runner.outbox.with_queues(|queues| self.tend(queues, false));
    }

    /// Notes the senders' progress, and starts those that are due. Says when to look again.
    fn tend(&mut self, queues: &mut BTreeMap<u64, Queue>, may_send: bool) -> Duration {
        // A new address gets a fresh start.
        self.endpoints
            .retain(|rule, it| queues.get(rule).is_some_and(|queue| queue.rule.webhook == it.url));
        for (rule, queue) in queues.iter_mut() {
            let new = || Endpoint { url: queue.rule.webhook.clone(), ..Endpoint::default() };
            self.endpoints.entry(*rule).or_insert_with(new).check_sender(queue);
        }
        let mut senders = self.endpoints.values().filter(|it| it.sender.is_some()).count();
        let mut due = Vec::from_iter(queues.values().zip(self.endpoints.values_mut()));
        due.retain(|(queue, endpoint)| may_send && queue.done < queue.queued && endpoint.is_free());
        due.sort_by_key(|(queue, _)| queue.rule.id <= self.last_served);
        for (queue, endpoint) in due.into_iter().take(MAX_SENDERS - senders) {
            endpoint.sender = Some(Sender::start(queue, self.notifier.clone()));
            (senders, self.last_served) = (senders + 1, queue.rule.id);
        }
        match senders {
            0 if queues.values().all(|queue| queue.logged >= queue.queued) => MAX_RETRY,
            0 => FIRST_RETRY / 5,
            _ => Duration::from_millis(10),
        }
    }
}

impl Sender {
    fn start(queue: &Queue, notifier: Notifier) -> Self {
        let progress = Arc::new(Progress { done: queue.done.into(), cancelled: false.into() });
        let chunks = Vec::from_iter(queue.chunks.iter().take(64).cloned());
        let (rule, shared, began) = (queue.rule.clone(), progress.clone(), Instant::now());
        let thread = std::thread::Builder::new().name("webhook".into()).spawn(move || {
            for chunk in &chunks {
                for number in shared.done.load(Relaxed).max(chunk.first_number)..chunk.end_number()
                {
                    if shared.cancelled.load(Relaxed) || began.elapsed() > TURN {
                        return Ok(());
                    }
                    let row = number - chunk.first_number;
                    let id = RowId { row: chunk.first_id.row + row, ..chunk.first_id }.to_string();
                    let body = Body {
                        id: &id,
                        rule: &rule.name,
                        row: JsonRow(&rule, &chunk.batch, row as usize),
                    };
                    let body = serde_json::to_vec(&body).expect("a row is plain data");
                    notifier.post(rule.webhook.as_deref().unwrap_or_default(), &id, body)?;
                    shared.done.store(number + 1, Relaxed);
                }
            }
            Ok(())
        });
        Self { thread: thread.ok(), progress }
    }
}

impl Endpoint {
    fn is_free(&self) -> bool {
        self.sender.is_none() && self.retry.is_none_or(|(when, _)| when <= Instant::now())
    }

    /// Notes how far its sender has come, and how it ended if it has.
    fn check_sender(&mut self, queue: &mut Queue) {
        let Some(sender) = &mut self.sender else { return };
        let ended = sender.thread.as_ref().is_none_or(JoinHandle::is_finished);
        let (done, thread) = (sender.progress.done.load(Relaxed), sender.thread.take_if(|_| ended));
        if done > queue.done {
            (queue.error, self.retry) = (None, None);
        }
        queue.finish(done);
        if !ended {
            return;
        }
        self.sender = None;
        let outcome = thread.and_then(|thread| thread.join().ok());
        let Err(cause) = outcome.unwrap_or_else(|| Err("its thread could not run".into())) else {
            return;
        };
        if queue.error.is_none() {
            tracing::warn!(
                rule = queue.rule.name,
                error = cause,
                "a webhook is failing, and will be tried again"
            );
        }
        let wait = self.retry.map_or(FIRST_RETRY, |(_, wait)| MAX_RETRY.min(wait * 2));
        (queue.error, self.retry) = (Some(cause), Some((Instant::now() + wait, wait)));
        queue.failures += 1;
    }
}
