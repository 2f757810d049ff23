//! A stream's events for a SELECT: from this node's logs, or as other nodes have sent them.

use std::cell::Cell;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use cougar_aggregator::catalog::Stream;
use cougar_aggregator::scan::{Cancellation, QueryError};
use cougar_select::EventLog;
use cougar_sql::batch::Batch;
use cougar_sql::codec::Reader;
use cougar_sql::span::{Span, SpanSet};

use super::spool::Spool;
use crate::history::History;
use crate::{Error, ErrorKind};

type Visit<'a> = &'a mut dyn FnMut(Batch) -> ControlFlow<()>;

/// It pins no log, since ingest must not wait for a query. What leaves meanwhile counts as lost.
pub struct LocalEvents {
    stream: Arc<Stream>,
    range: Span,
    /// Each with the positions that it is read from and to.
    logs: Vec<(Arc<History>, Cell<u64>, u64)>,
    warnings: Vec<String>,
    cancellation: Cancellation,
}

impl LocalEvents {
    /// `logs` come with the positions to read to.
    pub(super) fn new(
        stream: Arc<Stream>,
        range: Span,
        logs: impl Iterator<Item = (Arc<History>, u64)>,
        warnings: Vec<String>,
        cancellation: &Cancellation,
    ) -> Self {
        let logs =
            logs.map(|(history, end)| (history.clone(), Cell::new(history.log.start()), end));
        Self { stream, range, logs: logs.collect(), warnings, cancellation: cancellation.clone() }
    }

    fn read_log(&self, place: usize, visit: Visit<'_>) -> Result<ControlFlow<()>, Error> {
        let (history, start, end) = &self.logs[place];
        let mut position = 0;
        loop {
            let mut reader = history.unpinned_reader(position);
            start.set(start.get().max(reader.position()));
            let read = reader.read(*end, |record| {
                self.cancellation.check()?;
                let latest = record
                    .events()?
                    .filter(|it| it.stream == self.stream.id)
                    .and_then(|it| it.latest_micros);
                let is_wanted = latest.is_some_and(|it| Span::of_micros(it).end > self.range.start);
                for batch in is_wanted.then(|| record.batches()).into_iter().flatten() {
                    if visit(self.stream.conform(batch?)).is_break() {
                        return Ok(ControlFlow::Break(()));
                    }
                }
                Ok(ControlFlow::Continue(()))
            });
            position = reader.position();
            let has_moved_on =
                |error: &Error| error.kind == ErrorKind::Damaged && history.log.start() > position;
            if !read.as_ref().is_err_and(has_moved_on) {
                return read;
            }
        }
    }
}

impl EventLog for LocalEvents {
    fn read(&self, visit: Visit<'_>) -> Result<(), QueryError> {
        for place in 0..self.logs.len() {
            match self.read_log(place, visit) {
                Ok(ControlFlow::Continue(())) => {}
                Ok(ControlFlow::Break(())) => break,
                Err(Error { kind: ErrorKind::Damaged, message }) => {
                    return Err(QueryError::Damaged(message));
                }
                Err(error) => return Err(QueryError::Unavailable(error.message)),
            }
        }
        Ok(())
    }

    fn lost(&self) -> SpanSet {
        let mut lost = SpanSet::default();
        for (history, start, _) in &self.logs {
            let index = history.partition.read(|head| {
                let stream = head.metadata.streams.get(&self.stream.id)?;
                // A rule's own gaps are among the warnings.
                let is_rule = head.metadata.catalog.rule_by_id(self.stream.id).is_some();
                let backfilled = stream.missed.iter().filter(|_| !is_rule);
                Some(SpanSet::from_iter(
                    stream.time_index.lost(start.get()).iter().chain(backfilled),
                ))
            });
            lost.extend(index.unwrap_or_default().iter());
        }
        lost
    }

    fn warnings(&self) -> Vec<String> {
        self.warnings.clone()
    }
}

#[derive(Default)]
pub struct SentEvents {
    /// Each holds [`frame`]s end to end.
    pub parts: Vec<(Arc<Spool>, Range<u64>)>,
    pub lost: SpanSet,
    pub warnings: Vec<String>,
}

const LENGTH_BYTES: usize = size_of::<u64>();

/// A batch after its length.
pub fn frame(batch: &Batch) -> Vec<u8> {
    let mut frame = vec![0; LENGTH_BYTES];
    batch.write(&mut frame);
    let length = (frame.len() - LENGTH_BYTES) as u64;
    frame[..LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
    frame
}

impl EventLog for SentEvents {
    fn read(&self, visit: Visit<'_>) -> Result<(), QueryError> {
        for (spool, bytes) in &self.parts {
            let mut at = bytes.start;
            while at < bytes.end {
                let start = at + LENGTH_BYTES as u64;
                at = start.saturating_add(u64::from_le_bytes(
                    Reader::new(&spool.read(at..start)?).array()?,
                ));
                if visit(Batch::read(&mut Reader::new(&spool.read(start..at)?))?).is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn lost(&self) -> SpanSet {
        self.lost.clone()
    }

    fn warnings(&self) -> Vec<String> {
        self.warnings.clone()
    }
}
