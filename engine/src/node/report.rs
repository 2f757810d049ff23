//! What a node tells its operators.

use std::collections::VecDeque;
use std::sync::Arc;

use cougar_aggregator::catalog::View;
use cougar_checkpoint::StoredSegment;
use cougar_ingest::ledger::KeptReject;
use cougar_ingest::record::Position;
use cougar_sql::value::{DataType, MICROS_PER_SECOND, Value};

use super::Core;
use super::books::Books;
use crate::reports::*;
use crate::{Error, ErrorKind};

/// Counts and troubles since the start. Each change of a trouble is logged once.
#[derive(Default)]
pub(super) struct Health {
    pub store_error: Option<String>,
    pub log_full: Option<String>,
    pub compactions: u64,
    memory_full: bool,
    started_micros: i64,
    /// The store holds all that was acknowledged before this.
    saved_micros: i64,
    syncs: u64,
    checkpoints: CheckpointStatus,
}

impl Health {
    pub fn new(now_micros: i64) -> Self {
        Self { started_micros: now_micros, saved_micros: now_micros, ..Self::default() }
    }

    pub fn note_append(&mut self, synced: bool, full: Option<&Error>) {
        self.syncs += u64::from(synced);
        match (full, &self.log_full) {
            (Some(error), None) => tracing::warn!(%error, "refusing ingest"),
            (None, Some(_)) if synced => tracing::info!("the log has room again"),
            _ => {}
        }
        self.log_full = full.map(Error::to_string);
    }

    /// Under load memory fills and clears with each checkpoint. It is a trouble only without a store.
    pub fn note_memory_full(&mut self, error: &Error) {
        if self.store_error.is_some() && !std::mem::replace(&mut self.memory_full, true) {
            tracing::warn!(%error, "refusing ingest");
        }
    }

    pub fn note_checkpoint(
        &mut self,
        saved: &Result<Option<u64>, Error>,
        began_micros: i64,
        ended_micros: i64,
    ) {
        let error = saved.as_ref().err().map(Error::to_string);
        // Each try names a file or page of its own, which does not make it another trouble.
        let gist = |cause: &str| cause.replace(|letter: char| letter.is_ascii_hexdigit(), "");
        match &error {
            // Whoever runs the node reports that, and for a cluster's partition it is routine.
            Some(_) if saved.as_ref().is_err_and(|error| error.kind == ErrorKind::Fatal) => {}
            Some(cause) if Some(gist(cause)) != self.store_error.as_deref().map(gist) => {
                tracing::warn!(error = %cause, "cannot checkpoint")
            }
            None if self.store_error.is_some() => {
                tracing::info!("the store is back, and has caught up")
            }
            _ => {}
        }
        self.store_error = error;
        let Ok(bytes) = saved else { return self.checkpoints.failed += 1 };
        self.saved_micros = began_micros;
        self.memory_full = false;
        if let Some(bytes) = bytes {
            // The log may now have room. Only an append can tell, and senders may have given up.
            self.log_full = None;
            self.checkpoints.made += 1;
            self.checkpoints.last_bytes = *bytes;
            self.checkpoints.last_seconds = seconds(ended_micros - began_micros);
        }
    }
}

impl Core {
    pub(super) fn status(&self) -> Status {
        let (now_micros, checkpoint) = (self.now_micros(), self.checkpoints.current());
        let (budget, traffic) = (&self.budget, self.checkpoints.traffic());
        let shard_events = self.state.lock().shards.events();
        let unsaved_bytes = self.log.bytes_after(checkpoint.log().position);
        let no_room =
            self.check_room().and(self.check_rules_keep_up()).err().map(|error| error.message);
        let rules_bytes = self.rules_memory_bytes();
        let health = self.health.lock();
        Status {
            version: env!("CARGO_PKG_VERSION").into(),
            uptime_seconds: seconds(now_micros - health.started_micros),
            refusing: no_room.or_else(|| health.log_full.clone()),
            log: LogStatus {
                bytes: self.log.bytes(),
                limit_bytes: self.config.log_bytes,
                bytes_since_checkpoint: unsaved_bytes,
                syncs: health.syncs,
            },
            checkpoint: CheckpointStatus {
                age_seconds: if unsaved_bytes == 0 {
                    0.0
                } else {
                    seconds(now_micros - health.saved_micros)
                },
                compactions: health.compactions,
                ..health.checkpoints.clone()
            },
            store: StoreStatus {
                location: self.config.store.clone(),
                error: health.store_error.clone(),
                segments: checkpoint.segments().count() as u64,
                bytes: checkpoint.segments().map(StoredSegment::bytes).sum(),
                pages_read: traffic.pages_read,
                bytes_written: traffic.bytes_written,
            },
            memory: MemoryStatus {
                limit_bytes: self.config.memory_bytes,
                tables_bytes: (budget.live.used() + budget.sealed.used()) as u64,
                cache_bytes: traffic.cache_bytes,
                requests_bytes: budget.requests.used() as u64,
                queries_bytes: budget.queries.used() as u64,
                rules_bytes,
            },
            shard_events,
        }
    }

    pub(super) fn sources(&self, stream: &str) -> Result<Vec<SourceReport>, Error> {
        let sources = self.state.lock().books.stream(stream)?.1.sources.clone();
        let reports = sources.iter().map(|(id, position)| SourceReport {
            id: id.clone(),
            offset: position.offset,
            lag: position.lag(),
            note: position.note.clone(),
            updated: time(position.updated_micros),
        });
        Ok(reports.collect())
    }
}

pub(super) fn streams(books: &Books, epoch: u64) -> Vec<StreamReport> {
    let reports = books.catalog.streams().map(|stream| {
        let ledger = &books.streams[&stream.id].ledger;
        StreamReport {
            name: stream.name.clone(),
            id: stream.id,
            epoch,
            sql: stream.sql.clone(),
            columns: stream.columns.iter().map(|each| column(&each.name, each.data_type)).collect(),
            accepted: ledger.accepted,
            rejected: ledger.rejected,
            skipped: ledger.skipped,
            sources: ledger.sources.len() as u64,
            lag: ledger.sources.values().filter_map(Position::lag).fold(0, u64::saturating_add),
        }
    });
    reports.collect()
}

pub(super) fn views(books: &Books, now_micros: i64) -> Vec<ViewReport> {
    books.catalog.views().map(|view| view_report(books, view, now_micros)).collect()
}

pub(super) fn rejects(rejects: &VecDeque<Arc<KeptReject>>) -> Vec<RejectedLine> {
    let lines = rejects.iter().rev().map(|kept| RejectedLine {
        time: time(kept.arrival_micros),
        source: kept.source.clone(),
        line: kept.reject.line,
        reason: kept.reject.reason.clone(),
        text: kept.reject.text.clone(),
    });
    lines.collect()
}

fn view_report(books: &Books, view: &View, now_micros: i64) -> ViewReport {
    let book = &books.views[&view.id];
    let at = |second: i64| time(second.saturating_mul(MICROS_PER_SECOND));
    let data =
        Some(book.span.intersection(view.retained(now_micros))).filter(|data| !data.is_empty());
    let stream = books.catalog.streams().find(|stream| stream.id == view.stream);
    let measures = view.measures.iter().map(|measure| MeasureReport {
        name: measure.name.clone(),
        data_type: measure.expr.data_type().to_string(),
        relative_error: view.relative_error(measure),
        complete_from: book.coverage.view.max(book.coverage.added_measure(view, measure)).map(at),
    });
    ViewReport {
        name: view.name.clone(),
        sql: view.sql.clone(),
        stream: stream.map(|stream| stream.name.clone()).unwrap_or_default(),
        bucket_seconds: view.bucket_seconds,
        retention_seconds: view.retention_seconds,
        keys: view.keys.iter().map(|key| column(&key.name, key.expr.data_type())).collect(),
        measures: measures.collect(),
        complete_from: book.coverage.view.map(at),
        data_from: data.map(|data| at(data.start)),
        data_to: data.map(|data| at(data.end)),
        truncated: book.truncated,
    }
}

pub(super) fn column(name: &str, data_type: DataType) -> ColumnReport {
    ColumnReport { name: name.into(), data_type: data_type.to_string() }
}

fn time(micros: i64) -> String {
    Value::Time(micros).to_string()
}

fn seconds(micros: i64) -> f64 {
    micros.max(0) as f64 / MICROS_PER_SECOND as f64
}
