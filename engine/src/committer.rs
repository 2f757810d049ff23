//! The one thread that orders the log. It syncs all the records that are waiting at once, then applies
//! and answers each in turn.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use cougar_aggregator::wait;
use cougar_ingest::log::{LogError, Span};
use cougar_ingest::record::{Entry, Record, RecordBuilder, entry_bytes};
use crossbeam::channel::{self, Receiver, Sender};
use parking_lot::Mutex;

use crate::checkpointer::Checkpointer;
use crate::context::Context;
use crate::history::{History, read_records};
use crate::partition::{Effect, Prepared};
use crate::{Error, ErrorKind};

/// This also bounds how many share one sync.
const QUEUED_RECORDS: usize = 256;
/// How long requests wait for a checkpoint to free the memory for their aggregates.
const CHECKPOINT_WAIT: Duration = Duration::from_secs(5);

/// A record on its way to the log.
pub struct Write {
    bytes: Vec<u8>,
    entry: Entry,
    pub prepared: Prepared,
    /// For a sender's events, about the most that they can add to the tables. Such a record waits or is
    /// refused while memory is full.
    pub table_bytes: usize,
}

impl Write {
    pub fn new(batches: RecordBuilder, entry: Entry) -> Self {
        let (bytes, prepared) = (batches.finish(&entry), Prepared::default());
        Self { bytes, entry, prepared, table_bytes: 0 }
    }

    /// Without its routed batches. The entry takes about as much as its JSON.
    pub fn heap_bytes(&self) -> usize {
        self.bytes.capacity() + entry_bytes(&self.bytes)
    }
}

impl From<Entry> for Write {
    fn from(entry: Entry) -> Self {
        Self::new(RecordBuilder::default(), entry)
    }
}

type Reply = Box<dyn FnOnce(Result<Effect, Error>) + Send>;
type Submission = (Write, Reply);

pub(crate) struct Committer {
    context: Arc<Context>,
    history: Arc<History>,
    checkpointer: Arc<Checkpointer>,
    /// Taken away to stop the thread.
    queue: Mutex<Option<Sender<Submission>>>,
    /// Whoever holds it is the only one who applies records.
    turn: Mutex<Turn>,
}

struct Turn;

impl Committer {
    /// Replays the log, and starts the thread.
    pub fn start(
        context: &Arc<Context>,
        history: &Arc<History>,
        checkpointer: &Arc<Checkpointer>,
    ) -> Result<Arc<Self>, Error> {
        let (queue, submitted) = channel::bounded(QUEUED_RECORDS);
        let committer = Arc::new(Self {
            context: context.clone(),
            history: history.clone(),
            checkpointer: checkpointer.clone(),
            queue: Mutex::new(Some(queue)),
            turn: Mutex::new(Turn),
        });
        committer.replay_to(&committer.turn.lock(), history.log.end())?;
        let running = committer.clone();
        context.tasks.spawn("log", move || running.run(&submitted))?;
        Ok(committer)
    }

    /// The thread ends once it has finished what it has been given.
    pub fn close(&self) {
        self.queue.lock().take();
    }

    /// Waits until the record is synced and applied.
    pub fn submit(&self, write: Write) -> Result<Effect, Error> {
        wait::receive(&self.enqueue(write)?).map_err(|_| Error::stopping())?
    }

    /// As [`submit`](Self::submit) for each in turn, but they share their syncs.
    pub fn submit_all(
        &self,
        writes: impl IntoIterator<Item = Write>,
    ) -> Vec<Result<Effect, Error>> {
        let queued = Vec::from_iter(writes.into_iter().map(|write| self.enqueue(write)));
        queued.into_iter().map(|answer| answer?.recv().map_err(|_| Error::stopping())?).collect()
    }

    /// Whether [`try_submit`](Self::try_submit) is all but sure to work.
    pub fn has_room(&self) -> bool {
        self.queue.lock().as_ref().is_some_and(|queue| queue.len() < QUEUED_RECORDS * 3 / 4)
    }

    /// As [`submit`](Self::submit), but `reply` is told. False if the queue is full or closed.
    pub fn try_submit(&self, write: Write, reply: Reply) -> bool {
        self.queue.lock().as_ref().is_some_and(|queue| queue.try_send((write, reply)).is_ok())
    }

    /// Applies what others have appended to the log.
    pub fn catch_up(&self) -> Result<(), Error> {
        let end = self.history.log.end();
        if self.history.partition.position() >= end {
            return Ok(());
        }
        let turn = self.turn.lock();
        self.context.tasks.check()?;
        self.replay_to(&turn, end).map_err(|error| self.fatal(error))
    }

    fn enqueue(&self, write: Write) -> Result<Receiver<Result<Effect, Error>>, Error> {
        let (to, answer) = channel::bounded(1);
        let queue = self.queue.lock().clone().ok_or_else(Error::stopping)?;
        queue
            .send((write, Box::new(move |effect| drop(to.send(effect)))))
            .map_err(|_| Error::stopping())?;
        Ok(answer)
    }

    fn run(&self, submitted: &Receiver<Submission>) {
        while let Ok(first) = wait::receive(submitted) {
            let turn = self.turn.lock();
            let waiting = [first].into_iter().chain(submitted.try_iter().take(QUEUED_RECORDS));
            self.commit_as_memory_allows(&turn, Vec::from_iter(waiting));
            drop(turn);
            if self.checkpointer.is_urgent() {
                self.context.wake.checkpointer.notify();
            }
        }
    }

    /// A record in the log has to be applied, and many requests can be admitted before the first has
    /// filled the memory. So only as many share a sync as there is room for.
    fn commit_as_memory_allows(&self, turn: &Turn, mut waiting: Vec<Submission>) {
        while !waiting.is_empty() {
            if waiting.iter().any(|(write, _)| write.table_bytes > 0)
                && let Err(error) = self.wait_for_room()
            {
                let refused = waiting.extract_if(.., |(write, _)| write.table_bytes > 0);
                refused.for_each(|(_, reply)| reply(Err(error.clone())));
                continue;
            }
            let mut room = Some(self.context.budget.sealed.limit() / 2);
            let fitting = waiting.iter().take_while(|(write, _)| {
                room = room.and_then(|room| room.checked_sub(write.table_bytes));
                room.is_some()
            });
            let rest = waiting.split_off(fitting.count().max(1));
            self.commit(turn, std::mem::replace(&mut waiting, rest));
        }
    }

    /// Gives a checkpoint some time to bring the aggregates that wait for it within their share.
    fn wait_for_room(&self) -> Result<(), Error> {
        let Context { budget, health, tasks, .. } = &*self.context;
        self.context.check_room().or_else(|refusal| {
            let can_free = tasks.is_running() && !health.is_store_failing();
            let has_room = can_free && budget.sealed.wait_for_room(CHECKPOINT_WAIT);
            if has_room { Ok(()) } else { Err(refusal) }
        })
    }

    fn commit(&self, turn: &Turn, group: Vec<Submission>) {
        let Context { tasks, health, .. } = &*self.context;
        let records: Vec<&[u8]> = group.iter().map(|(write, _)| write.bytes.as_slice()).collect();
        let appended = match tasks.check().map(|()| self.history.log.append(&records)) {
            Ok(Err(LogError::TooLarge(_) | LogError::Full(_))) if group.len() > 1 => {
                return group.into_iter().for_each(|alone| self.commit(turn, vec![alone]));
            }
            Ok(Err(LogError::Full(cause))) => Err(health.note_log_full(&cause)),
            Ok(appended) => {
                health.note_append(appended.is_ok());
                appended.map_err(|error| tasks.note(error.into()))
            }
            Err(failure) => Err(failure),
        };
        for (place, (write, reply)) in group.into_iter().enumerate() {
            let apply = |spans: &Vec<Span>| {
                self.apply_own(turn, spans[place], write).map_err(|it| self.fatal(it))
            };
            reply(appended.as_ref().map_err(Error::clone).and_then(apply));
        }
    }

    /// A record that is in the log but not in the tables would make every answer short.
    fn fatal(&self, error: Error) -> Error {
        self.context.tasks.note(ErrorKind::Fatal.because(error))
    }

    fn apply_own(&self, turn: &Turn, span: Span, write: Write) -> Result<Effect, Error> {
        self.context.tasks.check()?;
        // In a log that others can write, their records may have come first.
        self.replay_to(turn, span.after)?;
        let record = Record { end: span.end, bytes: &write.bytes };
        self.apply(turn, record, write.entry, write.prepared)
    }

    /// Applies the records up to `end` that are in the log but not yet in the partition.
    fn replay_to(&self, turn: &Turn, end: u64) -> Result<(), Error> {
        let (from, sealed) = (self.history.partition.position(), &self.context.budget.sealed);
        if from >= end {
            return Ok(());
        }
        let replayed = read_records(&*self.history.log, from, end, |record| {
            self.apply(turn, record, record.entry()?, Prepared::default())?;
            if sealed.used() > sealed.limit() {
                self.checkpointer.checkpoint()?;
            }
            Ok(ControlFlow::Continue(()))
        });
        replayed.map(drop)
    }

    fn apply(
        &self,
        _: &Turn,
        record: Record<'_>,
        entry: Entry,
        prepared: Prepared,
    ) -> Result<Effect, Error> {
        self.history.partition.apply(record, entry, prepared, self.history.log.start())
    }
}
