//! The soak's clients: senders, small and large queries, and statements, each on its own schedule.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::Result;
use cougar_api::ClientError;
use cougar_engine::{Delivery, SourceRange};
use fastrand::Rng;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;

use super::caller::Caller;
use super::events::{Body, TENANTS, Tally};
use super::{Options, check, statements};
use crate::schedule::Schedule;

const SENDERS: usize = 8;
const MEAN_LINES: u32 = 500;
const TICK_LINES: u32 = 50;
const TICK_REQUESTS_PER_SECOND: f64 = 10.0;
const SMALL_QUERIES_PER_SECOND: f64 = 20.0;
/// Between two statements, and between two large queries. A short run has a tenth of its duration.
const MAX_PAUSE: Duration = Duration::from_secs(5);

const LARGE_QUERIES: [(&str, &[(&str, &str)]); 4] = [
    ("users", &[("by", "user_id"), ("order", "-bytes"), ("limit", "10")]),
    ("tenants", &[("by", "tenant")]),
    ("tenants", &[("step", "5m")]),
    ("pages", &[("step", "1h")]),
];

/// What the clients did.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Activity {
    /// Acknowledged, in both streams.
    pub events: u64,
    /// Requests that were made again, after no reply or a 503.
    pub retries: u64,
    /// Bodies that were sent again and had already counted.
    pub duplicates: u64,
    pub small_queries: u64,
    pub large_queries: u64,
    /// Those of the large queries that got 422, as needing more than the memory for queries.
    pub large_queries_refused: u64,
    /// With its retries.
    pub slowest_large_query_ms: u64,
    pub statements: u64,
    /// The rows of the rule that lasts.
    pub rule_rows: u64,
}

/// A node's count is at all times between these two.
struct Sent {
    stream: &'static str,
    acknowledged: Mutex<Tally>,
    attempted: Mutex<Tally>,
}

impl Sent {
    fn new(stream: &'static str) -> Self {
        Self { stream, acknowledged: Tally::new().into(), attempted: Tally::new().into() }
    }
}

pub(super) struct Traffic<'a> {
    caller: &'a Caller,
    options: &'a Options,
    began: Instant,
    events: Sent,
    ticks: Sent,
    activity: Mutex<Activity>,
    /// The first error. Those after it only follow from the stop.
    failure: Mutex<Option<anyhow::Error>>,
}

impl<'a> Traffic<'a> {
    pub fn new(caller: &'a Caller, options: &'a Options) -> Self {
        let (events, ticks) = (Sent::new("events"), Sent::new("ticks"));
        let (activity, failure) = Default::default();
        Self { caller, options, began: Instant::now(), events, ticks, activity, failure }
    }

    /// Goes on for the duration, and then checks the totals.
    pub fn run(&self) -> Result<Activity> {
        let rate = self.options.rate;
        let lines = rate.div_ceil(10).min(MEAN_LINES);
        let bodies = f64::from(rate) / f64::from(lines);
        let seldom = 1.0 / MAX_PAUSE.min(self.options.duration / 10).as_secs_f64();
        std::thread::scope(|scope| {
            let sender = |sender| self.sender(&self.events, sender, lines, bodies);
            scope.spawn(move || self.drive(bodies, (0..SENDERS).map(sender)));
            // One sender, so that the rule's input is in order.
            let ticker = self.sender(&self.ticks, 0, TICK_LINES, TICK_REQUESTS_PER_SECOND);
            scope.spawn(|| self.drive(TICK_REQUESTS_PER_SECOND, [ticker]));
            scope.spawn(|| self.drive(SMALL_QUERIES_PER_SECOND, [|n| self.small_query(n); 4]));
            scope.spawn(|| self.drive(seldom, [|n| self.large_query(n); 3]));
            scope.spawn(|| self.drive(seldom, [|n| self.statement(n)]));
        });
        self.failure.lock().take().map_or(Ok(()), Err)?;

        let (events, ticks) = (self.events.acknowledged.lock(), self.ticks.acknowledged.lock());
        let retries = self.caller.retries.load(Relaxed);
        check::totals(self.caller, &events, &ticks)?;
        let rule_rows = check::rule(self.caller, &ticks)?;
        let activity = self.activity.lock().clone();
        Ok(Activity { events: events.all.n + ticks.all.n, retries, rule_rows, ..activity })
    }

    fn drive<C: FnMut(u64) -> Result<()> + Send>(
        &self,
        per_second: f64,
        clients: impl IntoIterator<Item = C>,
    ) {
        let fail = |error| {
            self.failure.lock().get_or_insert(error);
            self.caller.stop();
        };
        let clients = clients.into_iter().map(|mut client| {
            move |number| {
                client(number).unwrap_or_else(fail);
                Ok(())
            }
        });
        let schedule = Schedule::new(Some(per_second), None, Some(self.options.duration));
        schedule.drive(&self.began, clients, &self.caller.stopped).map_or_else(fail, drop);
    }

    /// A request depends on its number alone, whichever client takes it.
    fn random(&self, number: u64) -> Rng {
        Rng::with_seed(Rng::with_seed(self.options.seed).u64(..) ^ number).fork()
    }

    /// Even senders are sources with offsets, and odd ones use idempotency keys.
    fn sender(
        &self,
        sent: &Sent,
        sender: usize,
        mean_lines: u32,
        per_second: f64,
    ) -> impl FnMut(u64) -> Result<()> + Send {
        let mut offset = 0;
        move |number| {
            let mut random = self.random(number);
            let lines = random.u32(1..2 * mean_lines);
            let body = Body::draw(&mut random, lines, number as f64 / per_second);
            let id = format!("sender{sender}");
            let delivery = match sender % 2 {
                0 => Delivery::Source(SourceRange { id, offset, ..SourceRange::default() }),
                _ => Delivery::IdempotencyKey(number.to_string()),
            };
            sent.attempted.lock().add(&body);
            let receipt = self.caller.insist("ingest", |node| {
                node.ingest(sent.stream, body.text.as_bytes(), &delivery)
            })?;
            sent.acknowledged.lock().add(&body);
            offset += body.text.len() as u64;
            self.activity.lock().duplicates += u64::from(receipt.duplicate);
            Ok(())
        }
    }

    fn small_query(&self, number: u64) -> Result<()> {
        self.ask_sums("tenants", Some(self.random(number).usize(..TENANTS)))?;
        self.activity.lock().small_queries += 1;
        Ok(())
    }

    fn large_query(&self, number: u64) -> Result<()> {
        let (view, parameters) = LARGE_QUERIES[self.random(number).usize(..LARGE_QUERIES.len())];
        let began = Instant::now();
        let is_refused =
            self.caller.insist(&format!("a large query of {view}"), |node| {
                match node.query::<Value>(view, parameters) {
                    Err(ClientError::Refused { status: 422, .. }) => Ok(true),
                    outcome => outcome.map(|_| false),
                }
            })?;
        let mut activity = self.activity.lock();
        activity.large_queries += 1;
        activity.large_queries_refused += u64::from(is_refused);
        activity.slowest_large_query_ms =
            activity.slowest_large_query_ms.max(began.elapsed().as_millis() as u64);
        Ok(())
    }

    fn statement(&self, number: u64) -> Result<()> {
        let step = statements::step(self.options.seed, number);
        self.caller.insist(&step.sql, |node| node.sql(&step.sql))?;
        self.activity.lock().statements += 1;
        self.ask_sums(&step.view, None)
    }

    /// Asks for the sums of a tenant, or of all, while events are on their way.
    fn ask_sums(&self, view: &str, tenant: Option<usize>) -> Result<()> {
        let condition = tenant.map(|tenant| format!("tenant = {tenant}"));
        let mut parameters = vec![("select", "n,bytes")];
        parameters.extend(condition.as_deref().map(|condition| ("where", condition)));
        let (least, reply) = self.caller.insist(&format!("a query of {view}"), |node| {
            let least = self.events.acknowledged.lock().of(tenant);
            Ok((least, node.query(view, &parameters)?))
        })?;
        let most = self.events.attempted.lock().of(tenant);
        check::between(view, &reply, least, most)
    }
}
