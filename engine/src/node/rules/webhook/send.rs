//! Posts each rule's rows to its webhook, one at a time and in order, until each gets a 2xx.
//!
//! Each endpoint with work has a thread of its own, so one that hangs delays no other. The threads
//! know nothing of the node, so it can stop without waiting for them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use cougar_aggregator::catalog::Rule;
use cougar_ingest::record::{Entry, RecordBuilder, RuleNote};
use serde::Serialize;
use ureq::Agent;
use ureq::tls::TlsConfig;

use super::{Chunk, Queue};
use crate::node::Core;
use crate::node::rules::rows::{JsonRow, RowId};

const MAX_SENDERS: usize = 64;
const TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// How long a sender keeps its thread, so that others get a turn.
const TURN: Duration = Duration::from_secs(1);
/// A crash repeats the deliveries of about this long.
const LOG_EVERY: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Sending {
    pub error: Option<String>,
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

impl Sending {
    /// A new address gets a fresh start.
    pub fn forgive(&mut self) {
        *self = Self::default();
    }
}

#[derive(Serialize)]
struct Body<'a> {
    id: &'a str,
    rule: &'a str,
    row: JsonRow<'a>,
}

fn agent() -> Agent {
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but needs only a C compiler"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .proxy(None)
        .user_agent(concat!("cougar/", env!("CARGO_PKG_VERSION")))
        .tls_config(TlsConfig::builder().unversioned_rustls_crypto_provider(provider).build())
        .timeout_global(Some(TIMEOUT));
    config.build().new_agent()
}

fn post(agent: &Agent, rule: &Rule, chunk: &Chunk, row: u64) -> Result<(), String> {
    let id = RowId { row: chunk.first_id.row + row, ..chunk.first_id }.to_string();
    let body = Body { id: &id, rule: &rule.name, row: JsonRow(rule, &chunk.batch, row as usize) };
    let request = agent.post(rule.webhook.as_deref().unwrap_or_default());
    let request = request.header("Content-Type", "application/json").header("Idempotency-Key", &id);
    let mut reply = request
        .send(serde_json::to_vec(&body).expect("a row is plain data"))
        .map_err(|error| error.to_string())?;
    // A connection can be used again only once its reply has been read.
    reply.body_mut().with_config().limit(64 << 10).read_to_vec().ok();
    match reply.status() {
        status if status.is_success() => Ok(()),
        status if status.is_redirection() => Err(format!(
            "it answered {status}, and redirects are not followed; give the final address"
        )),
        status => Err(format!("it answered {status}")),
    }
}

impl Queue {
    fn start_sender(&mut self, agent: &Agent) {
        let progress = Arc::new(Progress { done: self.done.into(), cancelled: false.into() });
        let chunks = Vec::from_iter(self.chunks.iter().take(64).cloned());
        let (agent, rule, shared, began) =
            (agent.clone(), self.rule.clone(), progress.clone(), Instant::now());
        let thread = std::thread::Builder::new().name("webhook".into()).spawn(move || {
            for chunk in &chunks {
                for number in shared.done.load(Relaxed).max(chunk.first_number)..chunk.end_number()
                {
                    if shared.cancelled.load(Relaxed) || began.elapsed() > TURN {
                        return Ok(());
                    }
                    post(&agent, &rule, chunk, number - chunk.first_number)?;
                    shared.done.store(number + 1, Relaxed);
                }
            }
            Ok(())
        });
        self.sending.sender = Some(Sender { thread: thread.ok(), progress });
    }

    /// Notes how far its sender has come, and how it ended if it has.
    fn check_sender(&mut self) {
        let Some(sender) = &mut self.sending.sender else { return };
        let ended = sender.thread.as_ref().is_none_or(JoinHandle::is_finished);
        let (done, thread) = (sender.progress.done.load(Relaxed), sender.thread.take_if(|_| ended));
        if done > self.done {
            (self.sending.error, self.sending.retry) = (None, None);
        }
        self.finish(done);
        if !ended {
            return;
        }
        self.sending.sender = None;
        let outcome = thread.and_then(|thread| thread.join().ok());
        let Err(cause) = outcome.unwrap_or_else(|| Err("its thread could not run".into())) else {
            return;
        };
        if self.sending.error.is_none() {
            tracing::warn!(
                rule = self.rule.name,
                error = cause,
                "a webhook is failing, and will be tried again"
            );
        }
        let wait = self.sending.retry.map_or(FIRST_RETRY, |(_, wait)| LONGEST_RETRY.min(wait * 2));
        (self.sending.error, self.sending.retry) =
            (Some(cause), Some((Instant::now() + wait, wait)));
        self.failures += 1;
    }

    fn is_due(&self) -> bool {
        let has_waited = self.sending.retry.is_none_or(|(when, _)| when <= Instant::now());
        self.done < self.queued && self.sending.sender.is_none() && has_waited
    }
}

impl Core {
    pub(in crate::node) fn keep_calling_webhooks(&self) {
        // Until the runner has replayed the log, it has not heard of the last run's deliveries.
        let replayed_at = self.state.lock().position;
        let (mut agent_in_use, mut logged, mut turn) = (None, Instant::now(), 0);
        while self.is_running() {
            let mut hooks = self.rules.hooks.lock();
            hooks.queues.values_mut().for_each(Queue::check_sender);
            let mut senders =
                hooks.queues.values().filter(|queue| queue.sending.sender.is_some()).count();
            let mut due = Vec::from_iter(hooks.queues.values_mut().filter(|queue| queue.is_due()));
            due.sort_by_key(|queue| queue.rule.id <= turn);
            let may_send = self.rules.position.load(Relaxed) >= replayed_at
                && !self.rules.lacks_leases.load(Relaxed);
            for queue in due.into_iter().filter(|_| may_send) {
                if senders < MAX_SENDERS {
                    queue.start_sender(agent_in_use.get_or_insert_with(agent));
                    (senders, turn) = (senders + 1, queue.rule.id);
                }
            }
            let has_work = hooks.queues.values().any(|queue| queue.logged < queue.queued);
            drop(hooks);
            if logged.elapsed() >= LOG_EVERY && self.log_deliveries() {
                logged = Instant::now();
            }
            self.bells.webhooks.wait(match (senders, has_work) {
                (0, false) => LONGEST_RETRY,
                (0, true) => FIRST_RETRY / 5,
                _ => Duration::from_millis(10),
            });
        }
        for queue in self.rules.hooks.lock().queues.values_mut() {
            queue.check_sender();
            queue.sending.sender = None;
        }
    }

    /// Says whether there was anything to log. What fails is tried the next time.
    fn log_deliveries(&self) -> bool {
        let hooks = self.rules.hooks.lock();
        let unlogged = hooks.queues.values().filter(|queue| queue.logged < queue.done);
        let notes =
            unlogged.map(|queue| RuleNote::Delivered { rule: queue.rule.id, rows: queue.done });
        let records =
            Vec::from_iter(notes.map(|note| (RecordBuilder::default(), Entry::Rules(note))));
        drop(hooks);
        !self.submit_all(records).is_empty()
    }
}
