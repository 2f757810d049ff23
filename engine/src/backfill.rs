//! The job that fills new views, and new states of old ones, from the events that are still in the log.
//!
//! They go live at their definition's record, and warn until the job has read what lies before it, so the
//! work has an end however fast events come. It reads from there backwards and pins nothing: ingest never
//! waits for it, and if the log moves on meanwhile, it is the oldest history that is left out.

use std::sync::Arc;
use std::time::Duration;

use cougar_aggregator::catalog::View;
use cougar_aggregator::memory::Pool;
use cougar_aggregator::route::Routed;
use cougar_aggregator::shard::Shards;
use cougar_aggregator::span::Span;
use cougar_checkpoint::Checkpoints;
use cougar_ingest::record::{Entry, Record};
use cougar_sql::lookup::Tables;
use parking_lot::Mutex;

use crate::checkpointer::Checkpointer;
use crate::committer::{Committer, Write};
use crate::context::Context;
use crate::history::{History, break_if};
use crate::partition::{Backfill, Backfilled, Head, Immutable, Missed};
use crate::past_tables::{self, PastTables};
use crate::{Error, ErrorKind, no_thread};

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
    built: Vec<Backfilled>,
    shards: Shards,
    /// For its live tables, which it seals when that is full.
    memory: Pool,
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
        let passing = self.passing.lock();
        while partition.read(is_pending) {
            let mut write = Write::from(Entry::marker());
            write.prepared.backfilled = Pass::start(self)?.run()?;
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
        let built = backfiller.history.partition.read(|head| {
            let views = head.metadata.catalog.views();
            let backfills = |view: &Arc<View>| {
                Vec::from_iter(
                    head.metadata.views[&view.id]
                        .backfills()
                        .iter()
                        .map(|it| nothing_yet(view, it)),
                )
            };
            views.flat_map(backfills).collect()
        });
        let budget = &backfiller.context.budget;
        let memory = Pool::new(budget.live.limit() / 4);
        let shards = Shards::start(1, &memory, &budget.sealed).map_err(no_thread)?;
        Ok(Self { backfiller, built: one_for_each_view(built), shards, memory })
    }

    fn run(mut self) -> Result<Vec<Backfilled>, Error> {
        let Backfiller { context, history, .. } = self.backfiller;
        let names = Vec::from_iter(self.built.iter().map(|built| built.view.name.as_str()));
        let job = context.jobs.start("backfill", names.join(", "));
        let end = self.built.iter().map(|built| built.backfill.until).max().unwrap_or(0);
        let total = end.saturating_sub(history.log.start());
        // All the records after this have been read.
        let mut read_from = end;
        let joined = self.built.iter().flat_map(|built| built.view.tables());
        let mut past = history.partition.read(|head| PastTables::now(head, joined));
        while read_from > history.log.start() && !self.built.is_empty() {
            let mut reader =
                history.unpinned_reader(read_from.saturating_sub(total.div_ceil(PARTS).max(1)));
            let (mut from, mut tables) = (reader.position(), None);
            while reader.position() < read_from && !self.built.is_empty() {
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
                        let joined = self.built.iter().flat_map(|built| built.view.tables());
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
            for built in &mut self.built {
                let stream = head.metadata.streams.get(&built.view.stream);
                stream.iter().for_each(|it| {
                    built.missed.lost = it.time_index.lost(read_from.min(built.backfill.until))
                });
            }
        });
        self.seal()?;
        Ok(self.built)
    }

    /// Gives up the views that have been dropped, and everything if the node is stopping.
    fn keep_wanted(&mut self) -> Result<(), Error> {
        self.backfiller.history.partition.read(|head| {
            self.built.retain(|built| head.metadata.views.contains_key(&built.view.id));
        });
        if self.backfiller.context.tasks.is_running() { Ok(()) } else { Err(Error::stopping()) }
    }

    /// `tables` are as they were before the record.
    fn add(&mut self, record: Record<'_>, tables: &mut Tables) -> Result<(), Error> {
        let partition = &self.backfiller.history.partition;
        let Some(stream) = record.events()?.map(|events| events.stream) else {
            let changes = record.row_changes()?;
            return changes
                .map_or(Ok(()), |it| past_tables::follow(tables, record, &it, partition));
        };
        let reads =
            |built: &Backfilled| built.view.stream == stream && record.end <= built.backfill.until;
        if !self.built.iter().any(reads) {
            return Ok(());
        }
        for batch in record.batches() {
            let batch = batch?;
            // A view at a time, so that many views do not multiply the batch.
            for place in 0..self.built.len() {
                let built = &mut self.built[place];
                if !reads(built) {
                    continue;
                }
                built.missed.add_narrow(&built.view, &batch);
                if !built.view.lookups.is_empty()
                    && record.end
                        < partition.read(|head| past_tables::created(head, built.view.tables()))
                {
                    built.missed.add_unjoined(&built.view, &batch);
                }
                for routed in Routed::parts(&built.view, &batch, tables, 1) {
                    let built = &mut self.built[place];
                    built.span = built.span.union(routed.span);
                    built.truncated += routed.truncated;
                    self.shards.add(&Arc::from([routed]))?;
                    if self.memory.used() > self.memory.limit() {
                        self.seal()?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Seals the live tables. Before they could crowd out ingest's, it moves them to the store, where no
    /// checkpoint refers to them yet.
    fn seal(&mut self) -> Result<(), Error> {
        let Backfiller { context, checkpoints, .. } = self.backfiller;
        for built in self.built.iter_mut().filter(|built| !built.span.is_empty()) {
            let frozen = self.shards.freeze(built.view.id)?;
            if frozen.seal()?.summary().rows > 0 {
                built.tables.push(Immutable::Frozen(Arc::new(frozen)));
            }
        }
        if context.budget.sealed.used() <= context.budget.sealed.limit() / 2 {
            return Ok(());
        }
        let mut upload = checkpoints.upload();
        for table in self.built.iter_mut().flat_map(|built| &mut built.tables) {
            if let Immutable::Frozen(frozen) = table {
                *table = Immutable::Uploaded(upload.segment(&*frozen.seal()?)?);
            }
        }
        upload.finish()?;
        Ok(())
    }
}

fn nothing_yet(view: &View, backfill: &Backfill) -> Backfilled {
    let (view, backfill, missed) =
        (Arc::new(view.with_only(&backfill.states)), backfill.clone(), Missed::default());
    Backfilled { view, backfill, span: Span::NONE, truncated: 0, missed, tables: Vec::new() }
}

/// A shard has one table for each view, so a view's later backfills wait for the next pass.
fn one_for_each_view(mut built: Vec<Backfilled>) -> Vec<Backfilled> {
    built.dedup_by_key(|built| built.view.id);
    built
}
