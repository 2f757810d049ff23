//! Builds views' tables aside from the live ones, in bounded memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use cougar_aggregator::catalog::View;
use cougar_aggregator::memory::Pool;
use cougar_aggregator::route::Routed;
use cougar_aggregator::shard::Shards;
use cougar_aggregator::span::Span;
use cougar_checkpoint::Checkpoints;
use cougar_sql::batch::Batch;
use cougar_sql::lookup::Tables;

use crate::config::Budget;
use crate::partition::Immutable;
use crate::{Error, no_thread};

pub(crate) struct Builder {
    /// By view id.
    pub built: BTreeMap<u64, Built>,
    shards: Shards,
    /// For its live tables, which it seals when that is full.
    memory: Pool,
}

#[derive(Default)]
pub(crate) struct Built {
    pub span: Span,
    pub truncated: u64,
    pub tables: Vec<Immutable>,
}

impl Builder {
    pub fn start(budget: &Budget) -> Result<Self, Error> {
        let memory = Pool::new(budget.builder_bytes);
        let shards = Shards::start(1, &memory, &budget.built).map_err(no_thread)?;
        Ok(Self { built: BTreeMap::new(), shards, memory })
    }

    /// A view at a time, so that many views do not multiply the batch.
    pub fn add(&mut self, view: &Arc<View>, batch: &Batch, tables: &Tables) -> Result<(), Error> {
        for routed in Routed::parts(view, batch, tables, 1) {
            let built = self.built.entry(view.id).or_default();
            (built.span, built.truncated) =
                (built.span.union(routed.span), built.truncated + routed.truncated);
            self.shards.add(&Arc::from([routed]))?;
            if self.memory.used() > self.memory.limit() {
                self.seal()?;
            }
        }
        Ok(())
    }

    pub fn seal(&mut self) -> Result<(), Error> {
        for (view, built) in &mut self.built {
            let frozen = self.shards.freeze(*view)?;
            if frozen.seal()?.summary().rows > 0 {
                built.tables.push(Immutable::Frozen(Arc::new(frozen)));
            }
        }
        Ok(())
    }

    /// Moves the sealed tables to the store, where no checkpoint refers to them yet. If that fails they stay.
    pub fn upload(&mut self, checkpoints: &Checkpoints) -> Result<(), Error> {
        let (mut upload, mut uploaded) = (checkpoints.upload(), Vec::new());
        for table in self.built.values_mut().flat_map(|built| &mut built.tables) {
            if let Immutable::Frozen(frozen) = table {
                let segment = upload.segment(&*frozen.seal()?)?;
                uploaded.push((table, segment));
            }
        }
        upload.finish()?;
        uploaded.into_iter().for_each(|(table, segment)| *table = Immutable::Uploaded(segment));
        Ok(())
    }
}
