//! A node that alone cannot reach ZooKeeper or HBase leaves the consumer group until it can.
//!
//! The group knows only who reaches Kafka. It would leave partitions with a node that no other can find,
//! or that cannot open or save them. When a service is down for all, a move would not help.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use cougar_engine::{Error, Service};

use crate::answer::Question;
use crate::shared::Shared;

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// After an outage, nodes do not all find a service again at the same moment.
const PATIENCE: Duration = Duration::from_secs(6);

impl Shared {
    pub fn watch_fitness(&self) {
        let (mut alone_since, mut heard) = (None::<Instant>, 0);
        while self.is_running() {
            self.directory.bell.wait(&mut heard, LOOK_EVERY);
            let is_aside = self.is_aside();
            // In this order, so that a service that comes back in between is not held against this node.
            let is_alone = !is_aside && self.has_trouble() && self.knows_a_fit_node();
            let fault = (is_aside || is_alone).then(|| self.reach_services().err()).flatten();
            let Some(fault) = fault else {
                alone_since = None;
                if self.aside.lock().take().is_some() {
                    tracing::info!("taking a share of the partitions again");
                }
                continue;
            };
            if !is_aside && alone_since.get_or_insert_with(Instant::now).elapsed() >= PATIENCE {
                let problem = format!("this node has left its partitions to the others: {fault}");
                tracing::warn!("{problem}");
                *self.aside.lock() = Some(problem);
            }
        }
    }

    pub fn is_aside(&self) -> bool {
        self.aside.lock().is_some()
    }

    /// Whether this node could take more partitions.
    pub fn is_fit(&self) -> bool {
        let is_in_group = !self.is_aside() && !self.is_leaving.load(Relaxed);
        is_in_group && self.kafka_problem.lock().is_none() && self.reach_services().is_ok()
    }

    /// Calls no service, so a healthy cluster pays nothing for the watch.
    fn has_trouble(&self) -> bool {
        self.directory.problem().is_some()
            || self.slots.iter().any(|slot| slot.lock().cannot_open())
            || self.all_held().iter().any(|held| held.node.status().store.error.is_some())
    }

    fn knows_a_fit_node(&self) -> bool {
        let mut others = self.directory.nodes();
        others.retain(|node| node.url != self.url);
        fastrand::shuffle(&mut others);
        // A few will do, however many there are.
        let asked = others.into_iter().take(3).map(|node| (node.url, Vec::new())).collect();
        let heard = self.call_all::<bool>(&asked, &Question::Fit, &[]).unwrap_or_default();
        heard.into_iter().flatten().any(|(reply, _)| reply.answer)
    }

    fn reach_services(&self) -> Result<(), Error> {
        self.directory.latest_catalog()?;
        Ok(self.stores[0].manifest().map(drop).map_err(cougar_checkpoint::Error::from)?)
    }
}
