//! The reports that a scrape needs of every partition.
//!
//! In a cluster they come from other nodes, which may be silent, or be replaced by one that is still at a
//! checkpoint. Prometheus waits only 10 s, and takes a counter that falls for one that began again at zero.
//! So the latest reports are kept: they stand in for those that are late, and no counter goes below them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cougar_engine::coordinator::in_parallel;
use cougar_engine::{
    AlertsReport, ClusterReport, Error, Member, RuleReport, Service, StreamReport, ViewReport,
    WebhookReport,
};
use parking_lot::Mutex;

/// How long a scrape waits for other nodes.
pub(crate) const SCRAPE_WAIT: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Default)]
pub(crate) struct Reports {
    pub streams: Vec<StreamReport>,
    pub views: Vec<ViewReport>,
    pub rules: Vec<RuleReport>,
    pub alerts: AlertsReport,
    pub cluster: Option<ClusterReport>,
    /// When all of them were last renewed.
    pub renewed: Option<Instant>,
}

impl Reports {
    /// For a node that is in no cluster.
    pub fn of(service: &dyn Service) -> Result<Self, Error> {
        let (streams, views, rules) = (service.streams()?, service.views()?, service.rules()?);
        Ok(Self { streams, views, rules, alerts: service.alerts()?, ..Self::default() })
    }

    fn take_streams(&mut self, mut streams: Vec<StreamReport>) {
        for new in &mut streams {
            if let Some(old) = self.streams.iter().find(|old| old.id == new.id) {
                new.accepted = new.accepted.max(old.accepted);
                new.rejected = new.rejected.max(old.rejected);
                new.skipped = new.skipped.max(old.skipped);
            }
        }
        self.streams = streams;
    }

    fn take_views(&mut self, mut views: Vec<ViewReport>) {
        for new in &mut views {
            if let Some(old) = self.views.iter().find(|old| old.sql == new.sql) {
                new.truncated = new.truncated.max(old.truncated);
            }
        }
        self.views = views;
    }

    fn take_rules(&mut self, mut rules: Vec<RuleReport>) {
        for new in &mut rules {
            let is_same = |old: &&RuleReport| old.id == new.id && old.sql == new.sql;
            let Some(old) = self.rules.iter().find(is_same) else { continue };
            if new.node.is_none() {
                // No node has answered for it, so its figures are not zero but unknown.
                *new = old.clone();
            }
            new.events = new.events.max(old.events);
            new.late = new.late.max(old.late);
            new.emitted = new.emitted.max(old.emitted);
            if let (Some(new), Some(old)) = (&mut new.webhook, &old.webhook) {
                keep_rising(new, old);
            }
        }
        self.rules = rules;
    }

    fn take_alerts(&mut self, mut alerts: AlertsReport) {
        for new in &mut alerts.receivers {
            if let Some(old) = self.alerts.receivers.iter().find(|old| old.name == new.name) {
                keep_rising(&mut new.deliveries, &old.deliveries);
            }
        }
        self.alerts = alerts;
    }
}

fn keep_rising(new: &mut WebhookReport, old: &WebhookReport) {
    (new.delivered, new.dropped) = (new.delivered.max(old.delivered), new.dropped.max(old.dropped));
}

#[derive(Default)]
pub(crate) struct Scrapes {
    pub latest: Mutex<Reports>,
    /// Held by the one renewal that may run, so that a silent node does not take up every thread.
    pub turn: Arc<tokio::sync::Mutex<()>>,
}

impl Scrapes {
    /// Asks for all the reports at once, and keeps each as it comes.
    pub fn renew(&self, service: &dyn Service) -> Result<(), Error> {
        let latest = || self.latest.lock();
        let parts: [&(dyn Fn() -> Result<(), Error> + Sync); 5] = [
            &|| service.streams().map(|streams| latest().take_streams(streams)),
            &|| service.views().map(|views| latest().take_views(views)),
            &|| service.rules().map(|rules| latest().take_rules(rules)),
            &|| service.alerts().map(|alerts| latest().take_alerts(alerts)),
            &|| {
                let cluster = service.member().map(Member::report);
                latest().cluster = cluster;
                Ok(())
            },
        ];
        in_parallel(parts, |part| part())?.into_iter().collect::<Result<(), _>>()?;
        latest().renewed = Some(Instant::now());
        Ok(())
    }
}
