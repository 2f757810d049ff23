//! The one thread that orders the log. It syncs all the records that are waiting at once, then applies
//! and answers each in turn.

use cougar_aggregator::wait;
use cougar_ingest::ledger::Outcome;
use cougar_ingest::log::{LogError, Span};
use cougar_ingest::record::{Entry, RecordBuilder};
use crossbeam::channel::{self, Receiver, Sender};

use super::Core;
use super::apply::Prepared;
use crate::{Error, ErrorKind};

/// This also bounds how many share one sync.
const QUEUED_RECORDS: usize = 256;

pub(super) type Committed = Result<Option<Outcome>, Error>;

pub(super) struct Submission {
    record: Vec<u8>,
    entry: Entry,
    prepared: Prepared,
    reply: Box<dyn FnOnce(Committed) + Send>,
}

pub(super) fn queue() -> (Sender<Submission>, Receiver<Submission>) {
    channel::bounded(QUEUED_RECORDS)
}

fn stopping() -> Error {
    ErrorKind::Unavailable.because("the node is stopping; try again when it is back")
}

impl Core {
    /// Waits until the record is synced and applied, and returns what [`apply`](Self::apply) did.
    pub(super) fn submit(
        &self,
        record: RecordBuilder,
        entry: Entry,
        prepared: Prepared,
    ) -> Result<Option<Outcome>, Error> {
        wait::receive(&self.enqueue(record, entry, prepared)?).map_err(|_| stopping())?
    }

    /// As [`submit`](Self::submit) for each in turn, but they share their syncs.
    pub(super) fn submit_all(&self, records: Vec<(RecordBuilder, Entry)>) -> Vec<Committed> {
        let queued = records
            .into_iter()
            .map(|(record, entry)| self.enqueue(record, entry, Prepared::Nothing));
        Vec::from_iter(queued)
            .into_iter()
            .map(|answer| answer?.recv().map_err(|_| stopping())?)
            .collect()
    }

    /// As [`submit_all`](Self::submit_all), where it only matters whether all were logged.
    pub(super) fn submit_each(&self, records: Vec<(RecordBuilder, Entry)>) -> Result<(), Error> {
        self.submit_all(records).into_iter().try_for_each(|outcome| outcome.map(drop))
    }

    /// As [`submit`](Self::submit), but `reply` gets the outcome. False if the queue is full or closed.
    pub(super) fn try_submit(
        &self,
        record: RecordBuilder,
        entry: Entry,
        prepared: Prepared,
        reply: impl FnOnce(Committed) + Send + 'static,
    ) -> bool {
        let (record, reply) = (record.finish(&entry), Box::new(reply));
        let submission = Submission { record, entry, prepared, reply };
        self.submissions.lock().as_ref().is_some_and(|queue| queue.try_send(submission).is_ok())
    }

    fn enqueue(
        &self,
        record: RecordBuilder,
        entry: Entry,
        prepared: Prepared,
    ) -> Result<Receiver<Committed>, Error> {
        let (to, answer) = channel::bounded(1);
        let reply = Box::new(move |outcome| drop(to.send(outcome)));
        let submission = Submission { record: record.finish(&entry), entry, prepared, reply };
        let queue = self.submissions.lock().clone().ok_or_else(stopping)?;
        queue.send(submission).map_err(|_| stopping())?;
        Ok(answer)
    }

    pub(super) fn write_log(&self, submitted: &Receiver<Submission>) {
        while let Ok(first) = wait::receive(submitted) {
            let writing = self.writing.lock();
            self.commit(
                [first].into_iter().chain(submitted.try_iter().take(QUEUED_RECORDS)).collect(),
            );
            drop(writing);
            if self.needs_checkpoint() {
                self.bells.checkpoint.ring();
            }
        }
    }

    fn commit(&self, group: Vec<Submission>) {
        let records: Vec<&[u8]> =
            group.iter().map(|submission| submission.record.as_slice()).collect();
        let appended = match self.check_alive().map(|()| self.log.append(&records)) {
            Ok(Err(LogError::TooLarge(_) | LogError::Full(_))) if group.len() > 1 => {
                return group.into_iter().for_each(|alone| self.commit(vec![alone]));
            }
            Ok(appended) => self.note_append(appended),
            Err(failure) => Err(failure),
        };
        for (place, Submission { record, entry, prepared, reply }) in group.into_iter().enumerate()
        {
            let outcome = appended.as_ref().map_err(Error::clone).and_then(|spans| {
                // A record that is in the log but not in the tables would make every answer short.
                self.apply_own(spans[place], &record, entry, prepared)
                    .map_err(|error| self.noting(ErrorKind::Fatal.because(error)))
            });
            reply(outcome);
        }
    }

    fn apply_own(
        &self,
        span: Span,
        record: &[u8],
        entry: Entry,
        prepared: Prepared,
    ) -> Result<Option<Outcome>, Error> {
        self.check_alive()?;
        // In a log that others can write, their records may have come first.
        if self.state.lock().position < span.after {
            self.replay_to(span.after)?;
        }
        self.apply(span.end, record, entry, prepared)
    }

    fn note_append(&self, appended: Result<Vec<Span>, LogError>) -> Result<Vec<Span>, Error> {
        let full = match &appended {
            Err(LogError::Full(cause)) => Some(self.waiting_for_the_store(cause)),
            _ => None,
        };
        self.health.lock().note_append(appended.is_ok(), full.as_ref());
        appended.map_err(|error| full.unwrap_or_else(|| self.noting(error.into())))
    }
}
