//! Sends each receiver its notices, and keeps Alertmanager's alerts alive.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cougar_aggregator::catalog::{Catalog, ReceiverKind};
use cougar_ingest::alerts::{AlertState, Delivered, Instance};
use cougar_notify::{Endpoint, Message, Notifier, Period, Post, alertmanager};
use cougar_sql::value::MICROS_PER_SECOND;

use crate::partition::alerts::{AlertMetadata, Notice};
use crate::receivers::{Troubles, url_of};

/// Alertmanager forgets all when it restarts, and ends an alert that is not sent again in time.
const REFRESH_EVERY: Duration = Duration::from_secs(30);
/// Long enough for a restart or a failover.
const LIFETIME_MICROS: i64 = 600 * MICROS_PER_SECOND;
const REFRESHED_AT_ONCE: usize = 1_000;
const POSTS_AT_ONCE: usize = 256;

pub struct Deliveries {
    notifier: Notifier,
    /// By receiver id.
    routes: BTreeMap<u64, Route>,
}

struct Route {
    endpoint: Endpoint,
    troubles: Troubles,
    /// Ahead of the log, until the next note.
    delivered: Delivered,
    refreshed: Option<Instant>,
}

impl Deliveries {
    pub fn new(notifier: Notifier) -> Self {
        Self { notifier, routes: BTreeMap::new() }
    }

    /// Notes the senders' progress, and starts those that are due. Says whether any has work.
    pub fn tend(&mut self, catalog: &Catalog, metadata: &AlertMetadata, now_micros: i64) -> bool {
        let (mut old, mut has_work) = (std::mem::take(&mut self.routes), false);
        for receiver in catalog.receivers() {
            let (url, kind) = (url_of(receiver), receiver.kind);
            let route = self.routes.entry(receiver.id).or_insert(match old.remove(&receiver.id) {
                Some(route) if route.endpoint.url() == url => route,
                // A new address gets a fresh start.
                other => Route {
                    endpoint: Endpoint::new(url),
                    troubles: Troubles::default(),
                    delivered: other.map(|route| route.delivered).unwrap_or_default(),
                    refreshed: None,
                },
            });
            let Some(queue) = metadata.queues.get(&receiver.id) else { continue };
            let done = route.follow(&receiver.name, queue.done);
            has_work |= done < queue.end() || route.endpoint.is_sending();
            if !route.endpoint.is_free() {
                continue;
            } else if done < queue.end() {
                let waiting =
                    queue.notices.iter().skip((done - queue.done) as usize).take(POSTS_AT_ONCE);
                let posts = Vec::from_iter(waiting.cloned()).into_iter().zip(done + 1..).map(
                    move |(notice, done)| Post {
                        done,
                        id: notice.id.clone(),
                        body: body(kind, &notice, now_micros),
                    },
                );
                route.endpoint.send(&self.notifier, posts);
            } else if kind == ReceiverKind::Alertmanager
                && route.refreshed.is_none_or(|refreshed| refreshed.elapsed() >= REFRESH_EVERY)
            {
                route.refreshed = Some(Instant::now());
                route
                    .endpoint
                    .send(&self.notifier, refreshes(receiver.id, metadata, done, now_micros));
            }
        }
        has_work
    }

    /// What the log has yet to hear of.
    pub fn unlogged(&self, metadata: &AlertMetadata) -> BTreeMap<u64, Delivered> {
        let all = self.routes.iter().map(|(id, route)| (*id, route.delivered));
        all.filter(|(id, it)| metadata.queues.get(id).is_some_and(|queue| queue.done < it.done))
            .collect()
    }

    pub fn note_logged(&mut self) {
        self.routes.values_mut().for_each(|route| route.delivered.given_up = 0);
    }

    /// By receiver id.
    pub fn troubles(&self) -> BTreeMap<u64, Troubles> {
        self.routes.iter().map(|(id, route)| (*id, route.troubles.clone())).collect()
    }
}

impl Route {
    /// How far its queue has come, which the log has at `logged`.
    fn follow(&mut self, name: &str, logged: u64) -> u64 {
        let (progress, delivered) =
            (self.troubles.follow(name, &mut self.endpoint), &mut self.delivered);
        delivered.done = delivered.done.max(logged).max(progress.taken.unwrap_or(0));
        if let Some((done, _)) = progress.given_up.filter(|(done, _)| *done > delivered.done) {
            (delivered.done, delivered.given_up) = (done, delivered.given_up + 1);
        }
        if progress.has_failed {
            self.refreshed = None;
        }
        delivered.done
    }
}

fn message<'a>(alert: &'a str, instance: &'a Instance) -> Message<'a> {
    let Instance { labels, values, message, .. } = instance;
    Message { source: alert, labels, values, text: message.as_deref() }
}

fn body(kind: ReceiverKind, notice: &Notice, now_micros: i64) -> Vec<u8> {
    let Notice { id, alert, instance, micros } = notice;
    let Instance { labels, values, state, since_micros: start_micros, .. } = &**instance;
    match kind {
        ReceiverKind::Webhook => {
            let mut body = serde_json::json!({
                "id": id, "alert": alert, "state": state, "labels": labels, "values": values,
            });
            instance.message.iter().for_each(|message| body["message"] = message.as_str().into());
            body.to_string().into()
        }
        ReceiverKind::Slack => message(alert, instance).for_slack(Some(state.name())),
        ReceiverKind::Alertmanager => {
            let is_over = *state == AlertState::Resolved;
            let end_micros = if is_over { *micros } else { now_micros + LIFETIME_MICROS };
            let period = Period { start_micros: *start_micros, end_micros };
            alertmanager([message(alert, instance).for_alertmanager(Some(period))])
        }
    }
}

/// All that a receiver knows to be firing. They leave its queue at `done`.
fn refreshes(
    receiver: u64,
    metadata: &AlertMetadata,
    done: u64,
    now_micros: i64,
) -> impl Iterator<Item = Post> + use<> {
    let firing = metadata.active.values().flat_map(|active| {
        let told = active.instances.iter().filter(|instance| instance.told.contains(&receiver));
        told.map(move |instance: &Arc<Instance>| (active.clone(), instance.clone()))
    });
    let mut firing = Vec::from_iter(firing).into_iter().peekable();
    std::iter::from_fn(move || {
        firing.peek()?;
        let alerts = firing.by_ref().take(REFRESHED_AT_ONCE).map(|(active, instance)| {
            let period = Period {
                start_micros: instance.since_micros,
                end_micros: now_micros + LIFETIME_MICROS,
            };
            message(&active.name, &instance).for_alertmanager(Some(period))
        });
        Some(Post { done, id: format!("{:032x}", fastrand::u128(..)), body: alertmanager(alerts) })
    })
}
