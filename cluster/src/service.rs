//! A cluster's node, as the HTTP server sees it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cougar_aggregator::memory::Reservation;
use cougar_aggregator::query::{Answer, Parameters};
use cougar_engine::{
    ClusterReport, Delivery, Error, ErrorKind, Member, Receipt, RejectedLine, RowsFrom, RuleReport,
    RuleRows, Service, Sink, SourceReport, Status, StreamReport, ViewReport, plan_change,
};
use subtle::ConstantTimeEq;

use crate::answer::Question;
use crate::shared::Shared;

/// Dropping it stops it without checkpoints, as a crash would.
pub struct Cluster {
    pub(crate) shared: Arc<Shared>,
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.shared.stop();
    }
}

impl Service for Cluster {
    fn sql(&self, statements: &str, allow_data_loss: bool) -> Result<Vec<String>, Error> {
        let shared = &self.shared;
        let outcomes = shared.directory.change_catalog(|current| {
            let applied = plan_change(current, statements, allow_data_loss, &shared.config)?;
            Ok((Arc::new(applied.catalog), applied.outcomes))
        })?;
        // The change is made. A partition that is out of reach takes it before it next answers.
        if let Err(error) = shared.ask_owners::<()>(shared.partitions(), &Question::Define, &[]) {
            tracing::warn!(%error, "not every partition has the new definitions yet");
        }
        Ok(outcomes)
    }

    fn reserve(&self) -> Reservation {
        self.shared.requests.reservation()
    }

    fn ingest(&self, stream: &str, body: &[u8], delivery: Delivery) -> Result<Receipt, Error> {
        self.shared.ingest(stream, body, delivery)
    }

    fn query(&self, view: &str, parameters: &Parameters) -> Result<Answer, Error> {
        self.shared.query(view, parameters)
    }

    fn checkpoint(&self) -> Result<(), Error> {
        let shared = &self.shared;
        shared.ask_owners::<()>(shared.partitions(), &Question::Checkpoint, &[]).map(drop)
    }

    fn streams(&self) -> Result<Vec<StreamReport>, Error> {
        self.shared.streams()
    }

    fn views(&self) -> Result<Vec<ViewReport>, Error> {
        self.shared.views()
    }

    fn sources(&self, stream: &str) -> Result<Vec<SourceReport>, Error> {
        self.shared.sources(stream)
    }

    fn forget_source(&self, stream: &str, source: &str) -> Result<(), Error> {
        let question = Question::Forget { stream: stream.into(), source: source.into() };
        self.shared.ask_owner(self.shared.partition_of(source), &question, &[])
    }

    fn rejects(&self, stream: &str) -> Result<Vec<RejectedLine>, Error> {
        self.shared.rejects(stream)
    }

    fn rules(&self) -> Result<Vec<RuleReport>, Error> {
        self.shared.rules()
    }

    fn rule_rows(&self, rule: &str, from: &RowsFrom) -> Result<RuleRows, Error> {
        self.shared.rule_rows(rule, from)
    }

    fn status(&self) -> Status {
        self.shared.status()
    }

    fn changes(&self) -> u64 {
        self.shared.is_watched.store(true, Relaxed);
        self.shared.own_changes().wrapping_add(self.shared.others_changes.load(Relaxed))
    }

    fn failure(&self) -> Option<Error> {
        self.shared.failure.get().cloned()
    }

    fn close(&self) -> Result<(), Error> {
        self.shared.close()
    }

    fn member(&self) -> Option<&dyn Member> {
        Some(self)
    }
}

impl Member for Cluster {
    fn report(&self) -> ClusterReport {
        self.shared.report()
    }

    fn admits(&self, secret: &[u8]) -> bool {
        self.shared.directory.secret().as_bytes().ct_eq(secret).into()
    }

    fn answer(&self, call: &[u8], body: &[u8], bulk: Sink<'_>) -> Result<Vec<u8>, Error> {
        let call = serde_json::from_slice(call).map_err(|cause| {
            let url = &self.shared.url;
            ErrorKind::Unavailable.because(format!("{url} runs another release of Cougar: {cause}"))
        })?;
        self.shared.answer(&call, body, bulk)
    }

    fn leave(&self) {
        self.shared.leave();
    }
}
