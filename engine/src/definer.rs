//! Changes a partition's definitions of streams, views and rules.

use std::sync::Arc;

use cougar_aggregator::catalog::{Applied, Catalog, Stream};
use cougar_ingest::format::Formats;
use cougar_ingest::record::Entry;
use parking_lot::Mutex;

use crate::checkpointer::Checkpointer;
use crate::committer::Committer;
use crate::context::Context;
use crate::history::History;
use crate::partition::decoders;
use crate::rules::Scheduler;
use crate::{Config, Error, ErrorKind};

pub(crate) struct Definer {
    pub context: Arc<Context>,
    pub history: Arc<History>,
    pub checkpointer: Arc<Checkpointer>,
    pub committer: Arc<Committer>,
    pub rules: Arc<Scheduler>,
    /// Held from reading the catalog until its successor is applied.
    pub one_at_a_time: Mutex<()>,
}

impl Definer {
    /// Installs the catalog that `change` makes of the present one, if it is a later version.
    pub fn change<T>(
        &self,
        change: impl FnOnce(&Catalog) -> Result<(Arc<Catalog>, T), Error>,
    ) -> Result<T, Error> {
        let turn = self.one_at_a_time.lock();
        let current = self.history.partition.catalog();
        let (catalog, outcome) = change(&current)?;
        if catalog.version() <= current.version() {
            return Ok(outcome);
        }
        let warming = self.rules.prepare_for(&catalog)?;
        let (warm_from, now_micros) =
            (warming.as_ref().map(|(position, _pin)| *position), self.context.retention_micros());
        self.committer.submit(Entry::Catalog { catalog, now_micros, warm_from }.into())?;
        drop((warming, turn));
        // The log is kept for a rule's warming until that has been saved.
        if warm_from.is_some() && !self.context.health.is_store_failing() {
            self.checkpointer.checkpoint().ok();
        }
        Ok(outcome)
    }
}

/// What `statements` would make of `current`. Once a catalog is in a log it cannot be refused, so
/// whatever can fail is tried here.
pub fn plan_change(
    current: &Catalog,
    statements: &str,
    allow_data_loss: bool,
    config: &Config,
) -> Result<Applied, Error> {
    let applied = current.apply(statements, &Formats)?;
    if !allow_data_loss && !applied.losses.is_empty() {
        return Err(ErrorKind::Sql { position: None }.because(format!(
            "these statements would lose data: {}; pass --allow-data-loss if that is meant",
            applied.losses.join("; ")
        )));
    }
    let is_new = |stream: &&Arc<Stream>| current.streams().all(|old| old.id != stream.id);
    for stream in applied.catalog.streams().filter(is_new) {
        let Some(topic) = stream.options.get("topic") else { continue };
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        let fault = if !(1..=249).contains(&topic.len()) || !topic.bytes().all(allowed) {
            "a topic's name is 1 to 249 letters, digits, dots, _ and -"
        } else if !config.reads_topics {
            "this node reads no topics; start it with --kafka"
        } else {
            continue;
        };
        let message = format!("stream {} cannot read the topic \"{topic}\": {fault}", stream.name);
        return Err(ErrorKind::Sql { position: None }.because(message));
    }
    decoders(&applied.catalog)?;
    Ok(applied)
}
