//! Reads files for `cougar backfill`, into segments that no query sees until a catalog names them.
//!
//! Nothing goes through the log, so a backfill has a ledger of its own, and is lost if the node stops.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cougar_aggregator::calendar::spell;
use cougar_aggregator::catalog::{Catalog, Stream, View};
use cougar_aggregator::query::parse_time;
use cougar_aggregator::span::{self, Span};
use cougar_checkpoint::{Checkpoints, Staged};
use cougar_ingest::format::{Body, Decoder};
use cougar_ingest::ledger::{Ledger, Outcome};
use cougar_ingest::record::{Events, Token};
use cougar_sql::batch::Batch;
use cougar_sql::value::{MICROS_PER_DAY, MICROS_PER_SECOND, Value};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::builder::Builder;
use crate::context::Context;
use crate::ingester::{self, ROUTING_BYTES};
use crate::jobs::Job;
use crate::partition::{Effect, Immutable, Partition, reports};
use crate::{
    BackfillReport, BackfillRequest, Delivery, Error, ErrorKind, Receipt, SourceReport, no_thread,
};

/// Each has tables of a quarter of the live ones' size.
const MAX_IMPORTS: usize = 4;
/// A backfill that has not been asked about for so long is given up, or for so long if another needs its place.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);
const REPLACEABLE_AFTER: Duration = Duration::from_secs(30);
const MAX_DAYS_WITHOUT_YEARS: i64 = 186;

pub(crate) struct Importer {
    context: Arc<Context>,
    partition: Arc<Partition>,
    checkpoints: Arc<Checkpoints>,
    /// By id, each with when it was last used.
    imports: Mutex<BTreeMap<String, (Instant, Arc<Import>)>>,
}

struct Import {
    id: String,
    stream: Arc<Stream>,
    views: Vec<Arc<View>>,
    span: Span,
    decoder: Arc<Decoder>,
    /// The stream's, when it began.
    last_deletion: Option<u64>,
    /// Held for a whole body.
    state: Mutex<State>,
    _job: Job,
}

struct State {
    builder: Builder,
    ledger: Ledger,
    outside: u64,
    latest_micros: i64,
    /// Some file's times have no year.
    lacks_years: bool,
    /// Its commit has begun.
    is_closed: bool,
}

/// A backfill whose segments are in a checkpoint, ready for the catalog after the one of this version.
#[derive(Serialize, Deserialize)]
pub struct Ready {
    pub definitions_version: u64,
    pub stream: u64,
    pub views: Vec<u64>,
    pub span: Span,
    pub events_end: i64,
    pub report: BackfillReport,
}

impl Importer {
    pub fn new(
        context: &Arc<Context>,
        partition: &Arc<Partition>,
        checkpoints: &Arc<Checkpoints>,
    ) -> Self {
        let (context, partition, checkpoints) =
            (context.clone(), partition.clone(), checkpoints.clone());
        Self { context, partition, checkpoints, imports: Mutex::default() }
    }

    pub fn begin(&self, id: &str, request: &BackfillRequest) -> Result<BackfillReport, Error> {
        let (catalog, stream, decoder) = self.partition.read(|head| {
            let (stream, _) = head.metadata.writable_stream(&request.stream)?;
            Ok::<_, Error>((
                head.metadata.catalog.clone(),
                stream.clone(),
                head.decoders[&stream.id].clone(),
            ))
        })?;
        let (views, now_micros) =
            (views(&catalog, &stream, &request.views)?, self.context.now_micros());
        let bound = |name: &str, text| {
            parse_time(text, now_micros)
                .map_err(|cause| ErrorKind::Invalid.because(format!("{name}: {cause}")))
        };
        let span = Span { start: bound("from", &request.from)?, end: bound("to", &request.to)? };
        check_range(&stream, &views, span, now_micros)?;
        let last_deletion = self.last_deletion(&stream);
        self.forget_abandoned();
        let mut imports = self.imports.lock();
        if imports.len() >= MAX_IMPORTS {
            let idle = imports.iter().filter(|(_, (used, _))| used.elapsed() > REPLACEABLE_AFTER);
            let oldest = idle.min_by_key(|(_, (used, _))| *used).map(|(id, _)| id.clone());
            imports.remove(&oldest.ok_or_else(|| {
                Error::unavailable(format!(
                    "{MAX_IMPORTS} backfills are under way, which is the limit; try again"
                ))
            })?);
        }
        let builder = behind_ingest(|| Builder::start(&self.context.budget))?;
        let state = Mutex::new(State {
            builder,
            ledger: Ledger::default(),
            outside: 0,
            latest_micros: 0,
            lacks_years: false,
            is_closed: false,
        });
        let names = Vec::from_iter(views.iter().map(|view| view.name.as_str())).join(", ");
        let _job = self.context.jobs.start("backfill", format!("{names}, from files"));
        let import = Arc::new(Import {
            id: id.into(),
            stream,
            views,
            span,
            decoder,
            last_deletion,
            state,
            _job,
        });
        imports.insert(id.into(), (Instant::now(), import.clone()));
        Ok(import.report(&import.state.lock()))
    }

    pub fn describe(
        &self,
        id: &str,
        lists_sources: bool,
    ) -> Result<(BackfillReport, Vec<SourceReport>), Error> {
        let import = self.find(id)?;
        let state = import.state.lock();
        Ok((
            import.report(&state),
            if lists_sources { reports::sources(&state.ledger) } else { Vec::new() },
        ))
    }

    pub fn add(&self, id: &str, body: Body, delivery: &Delivery) -> Result<Receipt, Error> {
        let (import, catalog) = (self.find(id)?, self.partition.catalog());
        import.check_fits(&catalog, self.last_deletion(&import.stream))?;
        let State { builder, ledger, outside, latest_micros, lacks_years, is_closed } =
            &mut *import.state.lock();
        if *is_closed {
            return Err(ErrorKind::Invalid
                .because("this backfill is being committed, and takes no more lines"));
        }
        let (now_micros, body_bytes) = (self.context.now_micros(), body.length());
        let (mut token, discard) = ingester::token(delivery.clone(), body_bytes, now_micros)?;
        let outcome = ledger.check(&token, now_micros);
        if outcome != Outcome::New {
            return ingester::answer(Effect::Events(outcome), Receipt::default());
        }
        if ledger.heap_bytes() > self.context.budget.sources_bytes / 8 {
            return Err(ErrorKind::Invalid
                .because("this backfill has too many sources; use a shorter range"));
        }
        // What the last body has sealed. Nothing of this one has counted if the store is away.
        builder.upload(&self.checkpoints)?;
        let mut memory = self.context.budget.decoding.reservation();
        memory.wait_for(import.decoder.working_bytes(body) + body_bytes.min(ROUTING_BYTES));
        let state = match &token {
            Token::Source { id, .. } => {
                ledger.sources.get(id).and_then(|known| known.decoder_state)
            }
            _ => None,
        };
        let is_first = !matches!(delivery, Delivery::Source(range) if range.offset > 0);
        let (micros, mut added) = (import.micros(), Ok(()));
        let take = &mut |all: Batch| {
            let batch = all.clone().retain(|row| micros.contains(&all.micros()[row]));
            *outside += (all.rows() - batch.rows()) as u64;
            *latest_micros = batch.micros().iter().fold(*latest_micros, |all, it| all.max(*it));
            if batch.rows() > 0 && added.is_ok() {
                added = import
                    .views
                    .iter()
                    .try_for_each(|view| builder.add(view, &batch, catalog.rows()));
            }
        };
        // A time with no year is taken to be shortly before its arrival.
        let end_micros = now_micros.min(micros.end);
        if is_first {
            let head = body.pieces.first().copied().unwrap_or_default();
            *lacks_years |= import.lacks_years(head, end_micros)?;
        }
        let arrival_micros = if *lacks_years { end_micros } else { now_micros };
        let decoded = behind_ingest(|| {
            ingester::decode(&import.decoder, body, (discard, state), arrival_micros, take)
        })?;
        added.inspect_err(|_| self.end(id))?;
        let receipt = ingester::receipt(&decoded, &mut token);
        let Receipt { accepted, rejected, skipped, .. } = receipt;
        ledger.record(&Events {
            arrival_micros: now_micros,
            token,
            accepted,
            rejected,
            skipped,
            ..Events::default()
        });
        Ok(receipt)
    }

    /// Puts all that it has built in a checkpoint, beside the views.
    pub fn stage(&self, id: &str) -> Result<Ready, Error> {
        let (import, catalog) = (self.find(id)?, self.partition.catalog());
        import.check_fits(&catalog, self.last_deletion(&import.stream))?;
        let now =
            Vec::from_iter(import.views.iter().filter_map(|it| catalog.view_by_id(it.id)).cloned());
        check_range(&import.stream, &now, import.span, self.context.now_micros())?;
        let state = &mut *import.state.lock();
        let report = import.report(state);
        if report.accepted == 0 {
            return Err(ErrorKind::Invalid.because(format!(
                "no event lies in the range ({} outside it, {} lines rejected), so nothing was replaced; to empty \
                 a range, use DELETE",
                report.outside, report.rejected
            )));
        }
        state.is_closed = true;
        behind_ingest(|| state.builder.seal())?;
        state.builder.upload(&self.checkpoints)?;
        let uploaded = |table: &Immutable| match table {
            Immutable::Uploaded(segment) => Some(segment.clone()),
            Immutable::Frozen(_) => None,
        };
        let built = state.builder.built.iter();
        let views =
            built.map(|(view, built)| (*view, built.tables.iter().filter_map(uploaded).collect()));
        let definitions_version = catalog.definitions_version();
        let staged = Staged { definitions_version, views: views.collect() };
        let commit = self.checkpoints.commit(self.checkpoints.upload(), |contents, _| {
            contents.staged.insert(id.into(), staged);
        });
        commit.map_err(|error| self.context.tasks.note(error.into()))?;
        let views = import.views.iter().map(|view| view.id).collect();
        Ok(Ready {
            definitions_version,
            stream: import.stream.id,
            views,
            span: import.span,
            events_end: Span::of_micros(state.latest_micros).end,
            report,
        })
    }

    pub fn end(&self, id: &str) {
        // Its thread is joined once the lock has been let go.
        let _ended = self.imports.lock().remove(id);
    }

    pub fn forget_abandoned(&self) {
        let is_abandoned =
            |_: &String, (used, _): &mut (Instant, _)| used.elapsed() > ABANDONED_AFTER;
        let _ended = Vec::from_iter(self.imports.lock().extract_if(.., is_abandoned));
    }

    fn last_deletion(&self, stream: &Stream) -> Option<u64> {
        self.partition.read(|head| head.metadata.streams.get(&stream.id)?.last_deletion)
    }

    fn find(&self, id: &str) -> Result<Arc<Import>, Error> {
        self.context.tasks.check()?;
        let mut imports = self.imports.lock();
        let (used, import) = imports.get_mut(id).ok_or_else(|| no_such_backfill(id))?;
        *used = Instant::now();
        Ok(import.clone())
    }
}

impl Import {
    fn micros(&self) -> std::ops::Range<i64> {
        self.span.start * MICROS_PER_SECOND..self.span.end * MICROS_PER_SECOND
    }

    /// A time with no year is taken to be shortly before the range's end, which is no guide to a long range.
    fn lacks_years(&self, head: &[u8], arrival_micros: i64) -> Result<bool, Error> {
        let first = |later_days: i64| {
            let head = &head[..head.len().min(64 << 10)];
            self.decoder.first_event_micros(head, arrival_micros + later_days * MICROS_PER_DAY)
        };
        let is_long =
            arrival_micros - self.micros().start > MAX_DAYS_WITHOUT_YEARS * MICROS_PER_DAY;
        match first(0).is_some_and(|micros| Some(micros) != first(800)) {
            true if is_long => Err(ErrorKind::Invalid.because(format!(
                "these times have no year, so give a range of at most {MAX_DAYS_WITHOUT_YEARS} days, and only its files"
            ))),
            lacks_years => Ok(lacks_years),
        }
    }

    /// What it has built is of no use to other definitions, and would undo a DELETE.
    fn check_fits(&self, catalog: &Catalog, last_deletion: Option<u64>) -> Result<(), Error> {
        let is_same = |view: &&Arc<View>| {
            catalog.view_by_id(view.id).is_some_and(|it| it.has_tables_like(view))
        };
        let changed = match self.views.iter().find(|view| !is_same(view)) {
            Some(view) => format!("view {}", view.name),
            None if last_deletion != self.last_deletion => {
                format!("by a DELETE, stream {}", self.stream.name)
            }
            None if catalog.stream_by_id(self.stream.id) == Some(&self.stream) => return Ok(()),
            None => format!("stream {}", self.stream.name),
        };
        Err(ErrorKind::NotFound
            .because(format!("{changed} has changed since this backfill began; run it again")))
    }

    fn report(&self, State { ledger, outside, .. }: &State) -> BackfillReport {
        let [from, to] = [self.span.start, self.span.end].map(time);
        let loss = |view: &Arc<View>| {
            format!("view {} loses what it has counted from {from} to {to}", view.name)
        };
        BackfillReport {
            id: self.id.clone(),
            stream: self.stream.name.clone(),
            sql: self.stream.sql.clone(),
            views: self.views.iter().map(|view| view.name.clone()).collect(),
            accepted: ledger.accepted - outside,
            outside: *outside,
            rejected: ledger.rejected,
            skipped: ledger.skipped,
            losses: self.views.iter().map(loss).collect(),
            from,
            to,
        }
    }
}

/// Runs `work` on a thread of low priority, which the threads that it starts have too.
fn behind_ingest<T: Send>(work: impl FnOnce() -> Result<T, Error> + Send) -> Result<T, Error> {
    std::thread::scope(|scope| {
        let thread =
            std::thread::Builder::new().name("backfill".into()).spawn_scoped(scope, || {
                // Only Linux has a priority for each thread. A tenth of a busy core is still left to it.
                #[cfg(target_os = "linux")]
                rustix::process::nice(10).ok();
                work()
            });
        thread.map_err(no_thread)?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

pub(crate) fn no_such_backfill(id: &str) -> Error {
    ErrorKind::NotFound.because(format!(
        "no backfill \"{id:.60}\"; it has been committed or cancelled, or was lost when its node stopped"
    ))
}

/// Those of the stream's that are named, or else all of them.
fn views(catalog: &Catalog, stream: &Stream, names: &[String]) -> Result<Vec<Arc<View>>, Error> {
    let own = || catalog.views().filter(|view| view.stream == stream.id);
    if let Some(name) = names.iter().find(|name| own().all(|view| view.name != **name)) {
        let Error { kind, message } =
            Error::not_found("view", name, own().map(|view| view.name.as_str()));
        return Err(kind.because(format!("stream {} has {message}", stream.name)));
    }
    let views = Vec::from_iter(
        own().filter(|view| names.is_empty() || names.contains(&view.name)).cloned(),
    );
    if views.is_empty() {
        return Err(ErrorKind::Invalid
            .because(format!("stream {} has no view; create one first", stream.name)));
    }
    Ok(views)
}

fn check_range(
    stream: &Stream,
    views: &[Arc<View>],
    range: Span,
    now_micros: i64,
) -> Result<(), Error> {
    let refuse = |cause: String| Err(ErrorKind::Invalid.because(cause));
    if stream.time.is_none() {
        return refuse(format!(
            "stream {0} dates events by their arrival, so old lines have no place in it; ALTER STREAM {0} SET \
             (time = ...) first, and also replace the days on which its earlier lines arrived",
            stream.name
        ));
    } else if range.is_empty() {
        return refuse("from must be before to; the range ends just before that".into());
    } else if views.iter().all(|view| !view.retained(now_micros).overlaps(range)) {
        return refuse(
            "the range lies before the retention of each view; lengthen that first".into(),
        );
    }
    for (name, second) in [("from", range.start), ("to", range.end)] {
        let cuts =
            views.iter().filter_map(|view| Some((view.bucket_cut_by(second, now_micros)?, view)));
        if let Some((width, view)) = cuts.max_by_key(|(width, _)| *width) {
            let [before, after] = [span::floor(second, width), span::ceil(second, width)].map(time);
            return refuse(format!(
                "{name}: {} cuts one of view {}'s buckets of {}; use {before} or {after}",
                time(second),
                view.name,
                spell(width)
            ));
        }
    }
    Ok(())
}

fn time(second: i64) -> String {
    Value::Time(second * MICROS_PER_SECOND).to_string()
}
