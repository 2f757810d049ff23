//! What a node does as one partition of a larger whole, and what its checkpoint can say without it.

use std::sync::Arc;

use cougar_aggregator::catalog::Catalog;
use cougar_checkpoint::Checkpoint;
use cougar_checkpoint::tools::Reader;

use super::books::Books;
use super::query::Snapshot;
use super::{Node, report};
use crate::{Error, ErrorKind, RejectedLine, StreamReport, ViewReport};

/// How far a node has come in its log.
#[derive(Debug, Clone, Copy)]
pub struct Progress {
    /// Rises each time that a node takes the store over.
    pub epoch: u64,
    pub applied: u64,
    pub saved: u64,
}

impl Node {
    pub fn catalog(&self) -> Arc<Catalog> {
        self.core.state.lock().books.catalog.clone()
    }

    /// False once it has been closed, or has failed.
    pub fn is_running(&self) -> bool {
        self.core.is_running()
    }

    /// Where a source of the stream with this id stands, if the ledger knows it.
    pub fn position(&self, stream: u64, source: &str) -> Option<u64> {
        let state = self.core.state.lock();
        let known = state.books.streams.get(&stream).and_then(|it| it.ledger.sources.get(source));
        known.map(|position| position.offset)
    }

    /// Takes definitions that were made elsewhere, unless it has later ones.
    pub fn define(&self, catalog: &Arc<Catalog>) -> Result<(), Error> {
        let is_new = || catalog.version() > self.catalog().version();
        if !is_new() {
            return Ok(());
        }
        let _alone = self.core.defining.lock();
        if is_new() { self.core.define(catalog.clone()) } else { Ok(()) }
    }

    /// Applies what others have appended to the log.
    pub fn catch_up(&self) -> Result<(), Error> {
        let (core, end) = (&self.core, self.core.log.end());
        if core.state.lock().position >= end {
            return Ok(());
        }
        let _alone = core.writing.lock();
        core.check_alive()?;
        core.replay_to(end).map_err(|error| core.noting(ErrorKind::Fatal.because(error)))
    }

    pub fn snapshot(&self, view: &str, committed: bool) -> Result<Snapshot, Error> {
        self.core.snapshot(view, committed, None).map_err(|error| self.core.noting(error))
    }

    pub fn progress(&self) -> Progress {
        let checkpoint = self.core.checkpoints.current();
        let applied = self.core.state.lock().position;
        Progress { epoch: checkpoint.epoch(), applied, saved: checkpoint.log().position }
    }
}

/// A store's newest checkpoint, read without taking the store over.
pub struct Saved {
    reader: Arc<Reader>,
    checkpoint: Checkpoint,
    books: Books,
}

impl Saved {
    /// `None` if no node has ever started on the store.
    pub fn read(reader: &Arc<Reader>) -> Result<Option<Self>, Error> {
        Self::with_newest(reader, Ok)
    }

    /// As [`read`](Self::read), for work that reads segments. It starts again from a newer checkpoint
    /// if the store's owner cleans up some of this one meanwhile.
    pub fn with_newest<T>(
        reader: &Arc<Reader>,
        mut work: impl FnMut(Self) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        let done = reader.with_newest(|checkpoint| {
            let books = Books::without_keys(checkpoint, |blob| reader.read_json(blob))?;
            match work(Self { reader: reader.clone(), checkpoint: checkpoint.clone(), books }) {
                Err(Error { kind: ErrorKind::Damaged, message }) => {
                    Err(cougar_checkpoint::Error::Damaged(message))
                }
                done => Ok(done),
            }
        });
        match done {
            Err(cougar_checkpoint::Error::Refused(_)) => Ok(None),
            done => done?.map(Some),
        }
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.books.catalog
    }

    pub fn streams(&self) -> Vec<StreamReport> {
        report::streams(&self.books, self.checkpoint.writer_id())
    }

    pub fn views(&self, now_micros: i64) -> Vec<ViewReport> {
        report::views(&self.books, now_micros)
    }

    pub fn rejects(&self, stream: &str) -> Result<Vec<RejectedLine>, Error> {
        Ok(report::rejects(&self.books.stream(stream)?.1.rejects))
    }

    /// `None` if the view is newer than the checkpoint.
    pub fn snapshot(&self, view_id: u64) -> Option<Snapshot> {
        let segments = self.checkpoint.contents.views.get(&view_id).into_iter().flatten();
        Some(Snapshot {
            view: self.books.view_by_id(view_id)?.clone(),
            sources: segments.map(|segment| self.reader.source(segment)).collect(),
            coverage: self.books.views.get(&view_id)?.coverage.clone(),
        })
    }
}
