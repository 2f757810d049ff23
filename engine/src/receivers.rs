//! Where notifications go, and how that fares. Rules and alerts each keep their own queues.

use cougar_aggregator::catalog::{Receiver, ReceiverKind};
use cougar_notify::{Endpoint, Progress, alertmanager_url};

pub fn url_of(receiver: &Receiver) -> String {
    match receiver.kind {
        ReceiverKind::Alertmanager => alertmanager_url(&receiver.url),
        ReceiverKind::Webhook | ReceiverKind::Slack => receiver.url.clone(),
    }
}

/// What has gone wrong with one queue's deliveries since the node started.
#[derive(Clone, Default)]
pub struct Troubles {
    pub failures: u64,
    pub error: Option<String>,
    pub given_up: Option<String>,
}

impl Troubles {
    /// Looks at the endpoint of the rule or receiver that has this name.
    pub fn follow(&mut self, name: &str, endpoint: &mut Endpoint) -> Progress {
        let progress = endpoint.look();
        if let (Some(error), None) = (endpoint.error(), &self.error) {
            tracing::warn!(name, error, "notifications are failing, and will be tried again");
        }
        if let Some((_, error)) = &progress.given_up {
            tracing::warn!(name, error, "a notification was refused each time, and is given up");
            self.given_up = Some(error.clone());
        }
        self.failures += u64::from(progress.has_failed);
        self.error = endpoint.error().map(Into::into);
        progress
    }
}
