//! One node's turn at the alerts: it keeps their schedule, and logs what changes.
//!
//! The SELECTs run on a few other threads, so that a slow one delays neither the rest nor a notice.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use cougar_aggregator::catalog::{Alert, Catalog, Defined};
use cougar_aggregator::scan::Cancellation;
use cougar_ingest::alerts::{AlertNote, Transition};
use cougar_ingest::record::Entry;
use cougar_notify::Notifier;
use crossbeam::channel::{self, Receiver, Sender};

use super::LOOK_EVERY;
use super::catch_up::CatchUp;
use super::deliveries::Deliveries;
use super::evaluation::{Job, Outcome};
use super::reports::Status;
use super::transitions::{self, Policy, Rows};
use crate::coordinator::Host;
use crate::partition::alerts::{Active, AlertMetadata};
use crate::{Error, Node, Service, Tasks};

const WORKERS: usize = 4;
/// Alerts whose last run took `SLOW` or more have only so many of them, and so cannot delay the rest.
const SLOW_WORKERS: usize = 2;
const SLOW: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(30);
/// A first run after a start waits one period, up to this, for senders that are no sources to come back.
const MAX_GRACE: Duration = Duration::from_secs(15);
/// So that the next start knows when this one ended.
const NOTE_EVERY: Duration = Duration::from_secs(15);
const BUSY_REST: Duration = Duration::from_millis(20);
/// One record has about so much of instances.
const MAX_NOTE_BYTES: usize = 256 << 10;
/// Instances take at most this part of `--memory`.
const MEMORY_SHARE: u64 = 32;

struct Duty<'a, H> {
    host: &'a H,
    node: &'a Node,
    /// The alerts of the catalog of this version, by id.
    slots: BTreeMap<u64, Slot>,
    version: Option<u64>,
    /// By alert id, each with when it began.
    running: BTreeMap<u64, (Instant, Cancellation)>,
    catch_up: CatchUp,
    deliveries: Deliveries,
    noted: Option<Instant>,
}

struct Slot {
    alert: Arc<Defined<Alert>>,
    due: Instant,
    is_slow: bool,
}

/// Returns when `node` has stopped or left `host`.
pub fn run(host: &impl Host, node: &Node, tasks: &Tasks) {
    let is_on = || {
        let is_same = |served: &Node| Arc::ptr_eq(&served.context, &node.context);
        tasks.is_running() && node.is_running() && host.local(0).is_some_and(|it| is_same(&it))
    };
    let (mut duty, mut seen) = (Duty::new(host, node), 0);
    let ((jobs, waiting), (finished, outcomes)) = (channel::unbounded(), channel::unbounded());
    std::thread::scope(|scope| {
        let mut workers = 0;
        while is_on() {
            let rest = duty.step(&jobs, &outcomes);
            while workers < duty.running.len() {
                let (waiting, finished) = (waiting.clone(), finished.clone());
                let worker = Tasks::builder("alert")
                    .spawn_scoped(scope, move || work(host, node, &waiting, &finished));
                let Ok(_) = worker else { break };
                workers += 1;
            }
            node.context.wake.alerts.wait(&mut seen, rest);
        }
        duty.running.values().for_each(|(_, cancellation)| cancellation.cancel());
        drop(jobs);
    });
}

fn work(host: &impl Host, node: &Node, jobs: &Receiver<Job>, finished: &Sender<(Job, Outcome)>) {
    for job in jobs {
        // A panic that ended the node would do so again at each start.
        let outcome = catch_unwind(AssertUnwindSafe(|| job.run(host))).unwrap_or_else(|_| {
            Outcome::Failed(
                "it met a fault in Cougar itself; please report it, with the node's log".into(),
            )
        });
        finished.send((job, outcome)).ok();
        node.context.wake.alerts.notify();
    }
}

impl<'a, H: Host> Duty<'a, H> {
    fn new(host: &'a H, node: &'a Node) -> Self {
        let notifier = Notifier::new(node.context.config.webhook_authorities.clone());
        let (slots, version, running, catch_up, noted) = Default::default();
        let deliveries = Deliveries::new(notifier);
        let mut duty = Self { host, node, slots, version, running, catch_up, deliveries, noted };
        let metadata = duty.metadata();
        if !metadata.is_unused() && node.catalog().alerts().next().is_some() {
            let before_micros = metadata.outage_micros.unwrap_or(metadata.alive_micros);
            duty.catch_up.note_outage(before_micros, node.context.health.started_micros());
            duty.follow(&node.catalog(), MAX_GRACE);
        }
        duty
    }

    fn metadata(&self) -> Arc<AlertMetadata> {
        self.node.partition.read(|head| head.metadata.alerts.clone())
    }

    /// Says how long there is then nothing to do.
    fn step(&mut self, jobs: &Sender<Job>, outcomes: &Receiver<(Job, Outcome)>) -> Duration {
        let catalog = self.node.catalog();
        self.follow(&catalog, Duration::ZERO);
        for (job, outcome) in outcomes.try_iter() {
            let run = self.running.remove(&job.alert.id);
            let slot = self.slots.get_mut(&job.alert.id);
            if let Some(slot) = slot.filter(|slot| slot.alert.sql == job.alert.sql) {
                slot.is_slow = run.is_some_and(|(began, _)| began.elapsed() >= SLOW);
                self.take(&job.alert, outcome, &catalog);
            }
        }
        self.resolve_dropped();
        self.catch_up.look(&catalog, |stream| self.host.sources(stream));
        let rest = self.start_due(jobs);

        let metadata = self.metadata();
        let has_work = self.deliveries.tend(&catalog, &metadata, self.host.now_micros());
        self.node.alerts.lock().troubles = self.deliveries.troubles();
        let delivered = self.deliveries.unlogged(&metadata);
        let is_quiet =
            !self.slots.is_empty() && self.noted.is_none_or(|it| it.elapsed() >= NOTE_EVERY);
        let has_news =
            !delivered.is_empty() || metadata.outage_micros != self.catch_up.outage_micros();
        // What fails is tried the next time.
        if (is_quiet || has_news)
            && self
                .log(AlertNote { step: metadata.step, delivered, ..AlertNote::default() })
                .is_ok()
        {
            self.deliveries.note_logged();
        }
        let is_unused =
            self.slots.is_empty() && metadata.active.is_empty() && self.host.remotes().is_none();
        match (has_work, is_unused) {
            (true, _) => rest.min(BUSY_REST),
            (false, true) => NOTE_EVERY,
            (false, false) => rest.min(LOOK_EVERY),
        }
    }

    /// An alert that is new or has changed runs after its period or `grace`, whichever is less.
    fn follow(&mut self, catalog: &Catalog, grace: Duration) {
        if self.version.replace(catalog.definitions_version())
            == Some(catalog.definitions_version())
        {
            return;
        }
        let (mut old, now) = (std::mem::take(&mut self.slots), Instant::now());
        for alert in catalog.alerts() {
            let kept = old.remove(&alert.id).filter(|slot| slot.alert.sql == alert.sql);
            let first = (now + grace.min(alert.every), false);
            let (due, is_slow) = kept.map_or(first, |slot| (slot.due, slot.is_slow));
            self.slots.insert(alert.id, Slot { alert: alert.clone(), due, is_slow });
        }
        self.node.alerts.lock().alerts.retain(|id, _| self.slots.contains_key(id));
    }

    /// Those that have waited longest go first. Says how long it is until the next is due.
    fn start_due(&mut self, jobs: &Sender<Job>) -> Duration {
        let now = Instant::now();
        self.running
            .values()
            .filter(|(began, _)| *began + TIMEOUT <= now)
            .for_each(|(_, it)| it.cancel());
        while self.running.len() < WORKERS {
            let slow =
                self.running.keys().filter_map(|id| self.slots.get(id)).filter(|it| it.is_slow);
            let may_be_slow = slow.count() < SLOW_WORKERS;
            let free = self.slots.values_mut().filter(|slot| {
                !self.running.contains_key(&slot.alert.id) && (may_be_slow || !slot.is_slow)
            });
            let Some(Slot { alert, due, .. }) = free.min_by_key(|slot| slot.due) else { break };
            if *due > now {
                return *due - now;
            }
            // Runs that were missed are not made up.
            *due = Some(*due + alert.every).filter(|next| *next > now).unwrap_or(now + alert.every);
            let active =
                self.node.partition.read(|it| it.metadata.alerts.active.get(&alert.id).cloned());
            let (awaited, cancellation) = (self.catch_up.awaited.clone(), Cancellation::default());
            self.running.insert(alert.id, (now, cancellation.clone()));
            jobs.send(Job {
                alert: alert.clone(),
                active: active.unwrap_or_default(),
                awaited,
                cancellation,
            })
            .ok();
        }
        Duration::MAX
    }

    fn take(&mut self, alert: &Defined<Alert>, outcome: Outcome, catalog: &Catalog) {
        let last = self
            .node
            .alerts
            .lock()
            .alerts
            .get(&alert.id)
            .map(|it| it.rows.clone())
            .unwrap_or_default();
        let held = |cause| Status { error: Some(cause), warnings: Vec::new(), rows: last.clone() };
        let status = match outcome {
            Outcome::Failed(cause) => held(cause),
            Outcome::LacksPartitions(cause) => {
                let now_micros = self.host.now_micros();
                self.catch_up.note_outage(now_micros - alert.every.as_micros() as i64, now_micros);
                held(cause)
            }
            Outcome::Rows { mut rows, left_out, warnings } => {
                let receivers =
                    alert.notify.iter().filter_map(|name| Some(catalog.receiver(name)?.id));
                let pending_micros = alert.pending_for.as_micros() as i64;
                let policy = Policy { pending_micros, receivers: receivers.collect() };
                let left_out = left_out + self.keep_within_memory(alert.id, &mut rows);
                let error = (left_out > 0).then(|| {
                    format!(
                        "{left_out} of its rows are left out, since an alert has at most 1,000 instances, and all \
                         alerts 1/{MEMORY_SHARE} of --memory; group by less"
                    )
                });
                match self.change((alert.id, &alert.name), (&last, &rows), &policy) {
                    Ok(()) => Status { error, warnings, rows: Arc::new(rows) },
                    Err(error) => held(format!("its state cannot be logged: {error}")),
                }
            }
        };
        let error = status.error.clone();
        let before = self.node.alerts.lock().alerts.insert(alert.id, status);
        if let (Some(error), None) = (error, before.and_then(|before| before.error)) {
            tracing::warn!(alert = alert.name, error, "an alert is in trouble");
        }
    }

    /// Leaves out the new rows that there is no room for, and counts them.
    fn keep_within_memory(&self, alert: u64, rows: &mut Rows) -> usize {
        let (metadata, before) = (self.metadata(), rows.len());
        let is_known =
            |labels: &_| metadata.active.get(&alert).is_some_and(|it| it.find(labels).is_ok());
        if rows.keys().all(is_known) {
            return 0;
        }
        let mut bytes: usize = metadata.active.values().map(|active| active.bytes()).sum();
        // Each is held twice: as it was logged, and with its latest values.
        let limit = (self.host.config().memory_bytes / MEMORY_SHARE / 2) as usize;
        rows.retain(|labels, row| {
            is_known(labels) || {
                bytes += row.bytes();
                bytes <= limit
            }
        });
        before - rows.len()
    }

    /// Whoever was told that a dropped alert fires would otherwise wait for its end for ever.
    fn resolve_dropped(&mut self) {
        let (metadata, none) = (self.metadata(), Rows::new());
        let dropped = metadata.active.iter().filter(|(id, _)| !self.slots.contains_key(id));
        for (id, active) in Vec::from_iter(dropped) {
            self.change((*id, &active.name), (&none, &none), &Policy::default()).ok();
        }
    }

    fn change(
        &mut self,
        (alert, name): (u64, &str),
        rows: (&Rows, &Rows),
        policy: &Policy,
    ) -> Result<(), Error> {
        let (mut step, active) = self.node.partition.read(|head| {
            let AlertMetadata { step, active, .. } = &*head.metadata.alerts;
            (*step, active.get(&alert).cloned().unwrap_or_else(Arc::<Active>::default))
        });
        let mut changes =
            transitions::between(&active, rows, policy, self.host.now_micros()).into_iter();
        let transition = |(instance, tell): (_, BTreeSet<u64>)| {
            let id = format!("{:032x}", fastrand::u128(..));
            Transition { alert, name: name.into(), id, instance, tell }
        };
        while changes.len() > 0 {
            let (mut transitions, mut bytes) = (Vec::new(), 0);
            while bytes < MAX_NOTE_BYTES
                && let Some(next) = changes.next().map(transition)
            {
                bytes += next.instance.bytes();
                transitions.push(next);
            }
            self.log(AlertNote { step, transitions, ..AlertNote::default() })?;
            step += 1;
        }
        Ok(())
    }

    fn log(&mut self, note: AlertNote) -> Result<(), Error> {
        let (step, micros) = (note.step, self.host.now_micros());
        let outage_micros = self.catch_up.outage_micros();
        self.node
            .committer
            .submit(Entry::Alerts(AlertNote { micros, outage_micros, ..note }).into())?;
        self.noted = Some(Instant::now());
        // If a former owner's note has come first, this one has not counted.
        let metadata = self.metadata();
        match (metadata.step, metadata.alive_micros) == (step + 1, micros) {
            true => Ok(()),
            false => Err(Error::unavailable("another node has just had the alerts")),
        }
    }
}
