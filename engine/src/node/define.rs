//! Changes the definitions of streams and views.

use std::sync::Arc;

use cougar_aggregator::catalog::{Applied, Catalog, Stream};
use cougar_ingest::format::Formats;
use cougar_ingest::record::{Entry, RecordBuilder};

use super::apply::Prepared;
use super::{Core, state};
use crate::{Config, Error, ErrorKind};

impl Core {
    pub(super) fn sql(
        &self,
        statements: &str,
        allow_data_loss: bool,
    ) -> Result<Vec<String>, Error> {
        let _alone = self.defining.lock();
        let current = self.state.lock().books.catalog.clone();
        let applied = plan_change(&current, statements, allow_data_loss, &self.config)?;
        if applied.catalog.version() > current.version() {
            self.define(Arc::new(applied.catalog))?;
        }
        Ok(applied.outcomes)
    }

    /// Builds what `catalog` adds off to the side, while ingest goes on, and then logs it.
    pub(super) fn define(&self, catalog: Arc<Catalog>) -> Result<(), Error> {
        let logged = self.backfill(&catalog).and_then(|backfill| {
            let warm_from = self.prepare_rules(&catalog)?;
            let has_history = backfill.has_history() || warm_from.is_some();
            let entry = Entry::Catalog { catalog, now_micros: self.now_micros(), warm_from };
            self.submit(RecordBuilder::default(), entry, Prepared::Backfill(Box::new(backfill)))?;
            Ok(has_history)
        });
        let mut state = self.state.lock();
        state.pin = None;
        let installed = state.books.catalog.version();
        state.books.rules.warming.retain(|version, _| *version <= installed);
        self.release_log(&state)?;
        drop(state);
        // A replay would redo the backfill, from a log that may by then have less. So it is saved now
        // if the store is there; the statements have taken effect either way.
        if logged? && self.health.lock().store_error.is_none() {
            self.checkpoint().ok();
        }
        Ok(())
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
            applied.losses.join(", ")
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
    state::decoders(&applied.catalog)?;
    Ok(applied)
}
