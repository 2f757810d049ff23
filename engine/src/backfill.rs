//! The job that fills new views, and new states of old ones, from the events that are still in the log.
//!
//! They go live at their definition's record, and warn until the job has read what lies before it, so the
//! work has an end however fast events come. It reads from there backwards and pins nothing: ingest never
//! waits for it, and if the log moves on meanwhile, it is the oldest history that is left out.

use std::sync::Arc;
use std::time::Duration;

use cougar_aggregator::catalog::{Catalog, View};
use cougar_aggregator::span::{Span, SpanSet};
use cougar_checkpoint::Checkpoints;
use cougar_ingest::record::{Entry, Record};
use cougar_sql::lookup::Tables;
use parking_lot::Mutex;

use crate::builder::{Builder, Built};
use crate::checkpointer::Checkpointer;
use crate::committer::{Committer, Write};
use crate::context::Context;
use crate::history::{History, break_if};
use crate::partition::{Backfill, Backfilled, Head, Missed, batches_as_in};
use crate::past_tables::{self, PastTables};
use crate::{Error, ErrorKind};

/// The log is read in so many parts, the newest first.
const PARTS: u64 = 32;
/// Between two looks at whether it is still wanted.
const STEP_BYTES: usize = 1 << 20;
const RETRY_AFTER: Duration = Duration::from_secs(5);

pub(crate) struct Backfiller {
    pub context: Arc<Context>,
    pub history: Arc<History>,
    pub checkpoints: Arc<Checkpoints>,
    pub checkpointer: Arc<Checkpointer>,
    pub committer: Arc<Committer>,
    /// One pass at a time bounds the memory. Each takes all the backfills that are waiting.
    pub passing: Mutex<()>,
}

/// One pass over the log.
struct Pass<'a> {
    backfiller: &'a Backfiller,
    /// As it was when the pass began.
    catalog: Arc<Catalog>,
    targets: Vec<Target>,
    builder: Builder,
}

/// One view's backfill. It must put each event in the group where the view's other states have it.
struct Target {
    /// With only the states that it is for.
    view: Arc<View>,
    backfill: Backfill,
    /// What to read the records up to each position by, since some of the keys were not there yet.
    earlier: Vec<(u64, Arc<View>)>,
    /// Events in these seconds are no longer in the view.
    replaced: SpanSet,
    missed: Missed,
}

impl Backfiller {
    /// Its thread, for the backfills that no statement is waiting for, as after a restart.
    pub fn run(&self) {
        let (Context { tasks, wake, .. }, mut seen, mut has_failed) = (&*self.context, 0, false);
        while tasks.is_running() {
            let error = self.finish(|_| true).err().map(|error| tasks.note(error));
            if let Some(error) = error.as_ref().filter(|_| !has_failed && tasks.is_running()) {
                tracing::warn!(%error, "a backfill failed, and will be tried again");
            }
            has_failed = error.is_some();
            wake.backfill.wait(&mut seen, RETRY_AFTER);
        }
    }

    /// Returns once the views with these ids have their history, and it has been saved if that can be.
    pub fn finish(&self, is_awaited: impl Fn(u64) -> bool) -> Result<(), Error> {
        let is_pending = |head: &Head| {
            head.metadata.views.iter().any(|(id, view)| view.filling.is_some() && is_awaited(*id))
        };
        let partition = &self.history.partition;
        if !partition.read(is_pending) {
            return Ok(());
        }
        let (Context { budget, tasks, .. }, passing) = (&*self.context, self.passing.lock());
        while partition.read(is_pending) {
            let mut write = Write::from(Entry::marker());
            let turn = budget.backfills.take(|| tasks.is_running()).ok_or_else(Error::stopping)?;
            write.prepared.backfilled = Pass::start(self)?.run()?;
            drop(turn);
            // Through the log, so that the history arrives at a position that no checkpoint has yet.
            self.committer.submit(write)?;
        }
        drop(passing);
        // A replay would run it again, over a log that may by then have less.
        if !self.context.health.is_store_failing() {
            self.checkpointer.checkpoint().ok();
        }
        Ok(())
    }
}

impl<'a> Pass<'a> {
    fn start(backfiller: &'a Backfiller) -> Result<Self, Error> {
        let (catalog, targets) = backfiller.history.partition.read(|head| {
            // A shard has one table for each view, so a view's later backfills wait for the next pass.
            let targets = head.metadata.catalog.views().filter_map(|view| {
                let known = &head.metadata.views[&view.id];
                let backfill = known.backfills().first()?.clone();
                let view = Arc::new(view.with_only(&backfill.states));
                let earlier = known.keys_since.iter();
                let earlier =
                    earlier.map(|(key, since)| (*since, Arc::new(view.with_null_keys_from(*key))));
                let (earlier, replaced) = (earlier.collect(), known.replaced.clone());
                Some(Target { view, backfill, earlier, replaced, missed: Missed::default() })
            });
            (head.metadata.catalog.clone(), targets.collect())
        });
        let builder = Builder::start(&backfiller.context.budget)?;
        Ok(Self { backfiller, catalog: catalog.without_rows(), targets, builder })
    }

    fn run(mut self) -> Result<Vec<Backfilled>, Error> {
        let Backfiller { context, history, .. } = self.backfiller;
        let names = Vec::from_iter(self.targets.iter().map(|it| it.view.name.as_str()));
        let job = context.jobs.start("backfill", names.join(", "));
        let end = self.targets.iter().map(|it| it.backfill.until).max().unwrap_or(0);
        let total = end.saturating_sub(history.log.start());
        // All the records after this have been read.
        let mut read_from = end;
        let joined = self.targets.iter().flat_map(|it| it.view.tables());
        let mut past = history.partition.read(|head| PastTables::now(head, joined));
        while read_from > history.log.start() && !self.targets.is_empty() {
            let mut reader =
                history.unpinned_reader(read_from.saturating_sub(total.div_ceil(PARTS).max(1)));
            let (mut from, mut tables) = (reader.position(), None);
            while reader.position() < read_from && !self.targets.is_empty() {
                let mut bytes = 0;
                let read = past.rewind(history, from).and_then(|()| {
                    let tables = tables.get_or_insert_with(|| past.rows.clone());
                    reader.read(read_from, |record| {
                        bytes += record.bytes.len();
                        self.add(record, tables).map(|()| break_if(bytes >= STEP_BYTES))
                    })
                });
                match read {
                    // The log has moved on. What was read before its new start only makes short buckets less short.
                    Err(error)
                        if error.kind == ErrorKind::Damaged
                            && history.log.start() > reader.position() =>
                    {
                        from = history.log.start().min(read_from);
                        reader.skip_to(from);
                        let joined = self.targets.iter().flat_map(|it| it.view.tables());
                        (past, tables) =
                            (history.partition.read(|head| PastTables::now(head, joined)), None);
                    }
                    read => read.and_then(|_| self.keep_wanted())?,
                }
                job.advance(end - read_from + reader.position().saturating_sub(from), total);
            }
            read_from = from;
        }
        history.partition.read(|head| {
            for target in &mut self.targets {
                let stream = head.metadata.streams.get(&target.view.stream);
                stream.iter().for_each(|it| {
                    target.missed.lost = it.time_index.lost(read_from.min(target.backfill.until))
                });
            }
        });
        self.builder.seal()?;
        let as_of = self.catalog.definitions_version();
        let built = self.targets.into_iter().map(|Target { view, backfill, missed, .. }| {
            let Built { span, truncated, tables } =
                self.builder.built.remove(&view.id).unwrap_or_default();
            Backfilled { view, backfill, as_of, span, truncated, missed, tables }
        });
        Ok(built.collect())
    }

    /// Gives up the views that have been dropped, and everything if the node is stopping.
    fn keep_wanted(&mut self) -> Result<(), Error> {
        self.backfiller.history.partition.read(|head| {
            self.targets.retain(|it| head.metadata.views.contains_key(&it.view.id));
        });
        if self.backfiller.context.tasks.is_running() { Ok(()) } else { Err(Error::stopping()) }
    }

    /// `tables` are as they were before the record.
    fn add(&mut self, record: Record<'_>, tables: &mut Tables) -> Result<(), Error> {
        let Backfiller { context, history, checkpoints, .. } = self.backfiller;
        let partition = &history.partition;
        let Some(stream) = record.events()?.map(|events| events.stream) else {
            let changes = record.row_changes()?;
            return changes
                .map_or(Ok(()), |it| past_tables::follow(tables, record, &it, partition));
        };
        let reads = |it: &Target| it.view.stream == stream && record.end <= it.backfill.until;
        if !self.targets.iter().any(reads) {
            return Ok(());
        }
        for batch in batches_as_in(&self.catalog, stream, record) {
            let whole = batch?;
            for Target { view, earlier, replaced, missed, .. } in
                self.targets.iter_mut().filter(|it| reads(it))
            {
                let then = earlier.iter().find(|(since, _)| record.end <= *since);
                let view = then.map_or(&*view, |(_, view)| view);
                let is_kept = |row: usize| {
                    replaced.within(Span::of_micros(whole.micros()[row])).next().is_none()
                };
                let batch =
                    if replaced.is_empty() { whole.clone() } else { whole.clone().retain(is_kept) };
                missed.add_narrow(view, &batch);
                if !view.lookups.is_empty()
                    && record.end < partition.read(|head| past_tables::created(head, view.tables()))
                {
                    missed.add_unjoined(view, &batch);
                }
                self.builder.add(view, &batch, tables)?;
                // Before its sealed tables could crowd out ingest's.
                if context.budget.built.used() > context.budget.built.limit() / 2 {
                    self.builder.upload(checkpoints)?;
                }
            }
        }
        Ok(())
    }
}
