//! Takes out of the log what must not stay there: deleted events, and those that have passed `--log-age`.
//!
//! It touches only records that neither a restart nor a rule still needs, so a replay never sees its work. Its
//! thread also ends the backfills that have been abandoned.

use std::sync::Arc;
use std::time::Duration;

use cougar_ingest::erase::Erased;
use cougar_ingest::log::LogError;
use cougar_ingest::record::Record;
use parking_lot::Mutex;

use crate::Error;
use crate::context::Context;
use crate::history::{History, break_if, read_records};
use crate::importer::Importer;

/// A file goes whole, so it spans at most this fraction of `--log-age`.
const FILES_PER_AGE: u32 = 16;
/// Between two looks at whether the node is stopping.
const STEP_BYTES: usize = 16 << 20;

pub(crate) struct Janitor {
    context: Arc<Context>,
    history: Arc<History>,
    importer: Arc<Importer>,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// The deletions up to here have been tried. Any that remain, the log cannot carry out.
    erased_to: u64,
    /// The events in the records up to here are too old.
    aged_to: u64,
    /// The next event after the records up to `read_to` came no earlier than this.
    next_arrival_micros: i64,
    read_to: u64,
    rolled_micros: i64,
}

impl Janitor {
    pub fn new(context: &Arc<Context>, history: &Arc<History>, importer: &Arc<Importer>) -> Self {
        let (context, history, importer) = (context.clone(), history.clone(), importer.clone());
        Self { context, history, importer, progress: Mutex::default() }
    }

    /// Its thread.
    pub fn run(&self) {
        let (Context { tasks, wake, config, .. }, mut seen, mut last_error) =
            (&*self.context, 0, None);
        let longest = Duration::from_secs(60);
        let every = config.log_age.map_or(longest, |age| longest.min(age / FILES_PER_AGE));
        while tasks.is_running() {
            self.importer.forget_abandoned();
            let error = self.sweep().err();
            if let Some(error) =
                error.as_ref().filter(|_| error != last_error && tasks.is_running())
            {
                tracing::warn!(%error, "cannot take old or deleted events out of the log, and will try again");
            }
            last_error = error;
            wake.janitor.wait(&mut seen, every);
        }
    }

    pub fn sweep(&self) -> Result<(), Error> {
        let progress = &mut *self.progress.lock();
        let aged =
            self.context.config.log_age.map_or(Ok(()), |age| self.discard_aged(age, progress));
        self.erase_deleted(progress).and(aged).map_err(|error| self.context.tasks.note(error))
    }

    fn erase_deleted(&self, progress: &mut Progress) -> Result<(), Error> {
        let (History { log, partition, .. }, needed_from) =
            (&*self.history, self.history.needed_from());
        let mut deletions = partition.read(|head| head.metadata.deletions.clone());
        deletions.retain(|deletion| deletion.until < needed_from);
        let Some(until) = deletions.last().map(|it| it.until).filter(|it| *it > progress.erased_to)
        else {
            return Ok(());
        };
        let (job, start) = (self.context.jobs.start("erasing", "the log".into()), log.start());
        let mut misfits = 0;
        let has_rewritten = log.rewrite(until, &mut |end, bytes| {
            if !self.context.tasks.is_running() {
                return Err(LogError::Unavailable("the node is stopping".into()));
            }
            job.advance(end.saturating_sub(start), until.saturating_sub(start));
            let erased = Erased::new(Record { end, bytes }, &deletions)?;
            let fitted = erased.map(|erased| erased.into_bytes_of(bytes.len()));
            misfits += usize::from(fitted == Some(None));
            Ok(fitted.flatten())
        })?;
        progress.erased_to = until;
        if misfits > 0 {
            tracing::warn!(
                records = misfits,
                "some deleted events stay in the log, unread, until it moves on"
            );
        } else if has_rewritten {
            partition.forget_deletions(until);
        }
        Ok(())
    }

    fn discard_aged(&self, age: Duration, progress: &mut Progress) -> Result<(), Error> {
        let History { log, partition, .. } = &*self.history;
        let (now_micros, age_micros) = (self.context.retention_micros(), age.as_micros() as i64);
        let file_micros = age_micros / i64::from(FILES_PER_AGE);
        if now_micros - progress.rolled_micros >= file_micros {
            log.roll()?;
            progress.rolled_micros = now_micros;
        }
        // It looks ahead by the time until its next turn.
        let oldest_micros = now_micros - age_micros + file_micros.min(60_000_000);
        loop {
            let aged_to = progress.aged_to.min(self.history.needed_from());
            if log.start() < aged_to {
                log.discard(aged_to)?;
            }
            let (from, end) = (progress.read_to.max(log.start()), partition.position());
            if from >= end
                || progress.next_arrival_micros > oldest_micros
                || !self.context.tasks.is_running()
            {
                return Ok(());
            }
            let mut bytes = 0;
            let flow = read_records(&**log, from, end, |record| {
                if let Some(events) = record.events()? {
                    progress.next_arrival_micros = events.arrival_micros;
                    if events.arrival_micros > oldest_micros {
                        return Ok(break_if(true));
                    }
                    progress.aged_to = record.end;
                }
                (progress.read_to, bytes) = (record.end, bytes + record.bytes.len());
                Ok(break_if(bytes >= STEP_BYTES))
            })?;
            if flow.is_continue() {
                progress.read_to = end;
            }
        }
    }
}
