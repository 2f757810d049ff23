//! Fills new views, and new states of old ones, from the events that are still in the log.
//!
//! It builds in a shard of its own, and shows nothing until the catalog's record is applied.

use std::ops::ControlFlow;
use std::sync::Arc;

use cougar_aggregator::catalog::{Catalog, View};
use cougar_aggregator::memory::Pool;
use cougar_aggregator::shard::Shards;
use cougar_checkpoint::Checkpoints;
use cougar_ingest::record::Record;

use crate::context::Context;
use crate::history::{History, LogReader, break_if};
use crate::partition::{Backfilled, Immutable, Metadata, Missed, ViewMetadata, route};
use crate::{Error, ErrorKind, no_thread};

/// The log behind a backfill is let go after each step of this size, so a full log never stalls ingest for long.
const STEP_BYTES: usize = 8 << 20;
const MAX_STARTS: usize = 8;

pub struct Backfill {
    /// That of the catalog which it adds to.
    pub base_version: u64,
    /// `None` if there is nothing to build.
    work: Option<(LogReader, Builder)>,
}

struct Builder {
    views: Vec<Backfilled>,
    shards: Shards,
    memory: Pool,
}

impl Backfill {
    /// Builds what `catalog` adds, up to nearly the log's end, without holding up ingest.
    pub(crate) fn run(
        context: &Context,
        history: &Arc<History>,
        checkpoints: &Checkpoints,
        catalog: &Catalog,
    ) -> Result<Self, Error> {
        let attempt = || {
            let (mut backfill, sealed) =
                (Self::start(context, history, catalog)?, &context.budget.sealed);
            while backfill.step(history.partition.position())?.is_break() {
                if sealed.used() > sealed.limit() / 2 {
                    backfill.spill(checkpoints)?;
                }
            }
            Ok::<_, Error>(backfill)
        };
        // Kafka heeds no pin. It may have dropped the oldest records, or part of one, unannounced.
        for _ in 1..MAX_STARTS {
            let start = history.log.start();
            match attempt() {
                Err(error) if error.kind == ErrorKind::Damaged && history.log.start() > start => {}
                outcome => return outcome,
            }
        }
        attempt()
    }

    fn start(context: &Context, history: &Arc<History>, catalog: &Catalog) -> Result<Self, Error> {
        let reader = history.reader(0)?;
        let (base_version, views) = history.partition.read(|head| {
            let lacking = |view| lacking(view, &head.metadata, reader.position());
            (head.metadata.catalog.version(), Vec::from_iter(catalog.views().filter_map(lacking)))
        });
        if views.is_empty() {
            return Ok(Self { base_version, work: None });
        }
        let memory = Pool::new(context.budget.live.limit() / 2);
        let shards = Shards::start(1, &memory, &context.budget.sealed).map_err(no_thread)?;
        Ok(Self { base_version, work: Some((reader, Builder { views, shards, memory })) })
    }

    pub fn has_history(&self) -> bool {
        let mut views = self.work.iter().flat_map(|(_, builder)| &builder.views);
        views.any(|view| !view.metadata.span.is_empty())
    }

    /// Reads on up to `end`, however far that is.
    pub fn catch_up(&mut self, end: u64) -> Result<(), Error> {
        while self.step(end)?.is_break() {}
        Ok(())
    }

    /// Breaks if it has stopped short of `end`.
    fn step(&mut self, end: u64) -> Result<ControlFlow<()>, Error> {
        let (Some((reader, builder)), mut bytes) = (&mut self.work, 0) else {
            return Ok(ControlFlow::Continue(()));
        };
        reader.read(end, |record| {
            builder.add(record)?;
            bytes += record.bytes.len();
            Ok(break_if(bytes >= STEP_BYTES))
        })
    }

    /// Moves what has been built from memory to the store, where no checkpoint refers to it yet.
    fn spill(&mut self, checkpoints: &Checkpoints) -> Result<(), Error> {
        let mut upload = checkpoints.upload();
        let views = self.work.iter_mut().flat_map(|(_, builder)| &mut builder.views);
        for table in views.flat_map(|view| &mut view.tables) {
            if let Immutable::Frozen(frozen) = table {
                *table = Immutable::Uploaded(upload.segment(&*frozen.seal()?)?);
            }
        }
        upload.finish()?;
        Ok(())
    }

    pub fn finish(self) -> Result<Vec<Backfilled>, Error> {
        let Some((_, Builder { mut views, mut shards, .. })) = self.work else {
            return Ok(Vec::new());
        };
        for built in views.iter_mut().filter(|built| !built.metadata.span.is_empty()) {
            built.tables.push(Immutable::Frozen(Arc::new(shards.freeze(built.view.id)?)));
        }
        Ok(views)
    }
}

/// What a partition lacks of `view`, to be built from a log that begins at `log_start`.
fn lacking(view: &Arc<View>, metadata: &Metadata, log_start: u64) -> Option<Backfilled> {
    let stream = metadata.streams.get(&view.stream)?;
    let (mut view, old) = (View::clone(view), metadata.view_by_id(view.id));
    view.states.retain(|new| old.is_none_or(|old| old.states.iter().all(|old| old.id != new.id)));
    let (mut missed, is_new) = (Missed::default(), old.is_none());
    missed.lost = stream.time_index.lost(log_start);
    let (metadata, tables) = (ViewMetadata::default(), Vec::new());
    (!view.states.is_empty()).then(|| Backfilled {
        view: Arc::new(view),
        is_new,
        metadata,
        missed,
        tables,
    })
}

impl Builder {
    fn add(&mut self, record: Record<'_>) -> Result<(), Error> {
        let Some(stream) = record.events()?.map(|events| events.stream) else { return Ok(()) };
        if self.views.iter().all(|built| built.view.stream != stream) {
            return Ok(());
        }
        for batch in record.batches() {
            let batch = batch?;
            let routed = route(self.views.iter().map(|built| &built.view), stream, &batch, 1);
            let readers = self.views.iter_mut().filter(|built| built.view.stream == stream);
            for (built, routed) in readers.zip(routed.iter()) {
                built.metadata.note(routed);
                built.missed.add_narrow(&built.view, &batch);
            }
            self.shards.add(&routed)?;
            if self.memory.used() > self.memory.limit() {
                for built in &mut self.views {
                    let frozen = self.shards.freeze(built.view.id)?;
                    frozen.seal()?;
                    built.tables.push(Immutable::Frozen(Arc::new(frozen)));
                }
            }
        }
        Ok(())
    }
}
