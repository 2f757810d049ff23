//! The log as a history of what counted: how it is read, and what decides how much is kept.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use cougar_ingest::erase::Erased;
use cougar_ingest::log::Log;
use cougar_ingest::record::Record;
use parking_lot::Mutex;

use crate::Error;
use crate::partition::{Metadata, Partition};

pub(crate) struct History {
    pub log: Arc<dyn Log>,
    pub partition: Arc<Partition>,
    /// By a number of its own, the position of each live [`Pin`].
    pins: Mutex<BTreeMap<u64, u64>>,
}

impl History {
    pub fn new(log: Arc<dyn Log>, partition: Arc<Partition>) -> Self {
        Self { log, partition, pins: Mutex::default() }
    }

    pub fn pin(self: &Arc<Self>, position: u64) -> Result<Pin, Error> {
        let mut pins = self.pins.lock();
        let number = pins.last_key_value().map_or(0, |(last, _)| last + 1);
        pins.insert(number, position);
        let trimmed = self.trim(&pins);
        drop(pins);
        let pin = Pin { history: self.clone(), number };
        trimmed.map(|()| pin)
    }

    /// Reads from `from`, or from the log's start if that is later.
    pub fn reader(self: &Arc<Self>, from: u64) -> Result<LogReader, Error> {
        let pin = Some(self.pin(from)?);
        Ok(LogReader { pin, ..self.unpinned_reader(from) })
    }

    /// For work that must not hold up ingest. A read fails if the log has moved on under it.
    pub fn unpinned_reader(self: &Arc<Self>, from: u64) -> LogReader {
        let position = from.max(self.log.start());
        LogReader { history: self.clone(), pin: None, position, deletions_until: u64::MAX }
    }

    /// Neither a restart nor a rule needs the records up to this position.
    pub fn needed_from(&self) -> u64 {
        self.needed_by(&self.pins.lock()).unwrap_or(0)
    }

    /// There is no pin only before the node has opened, and after it has gone.
    fn needed_by(&self, pins: &BTreeMap<u64, u64>) -> Option<u64> {
        let pinned = *pins.values().min()?;
        Some(pinned.min(self.partition.read(|head| head.metadata.rules.needed_from())))
    }

    /// Lets the log reuse what neither a pin nor a rule needs.
    fn trim(&self, pins: &BTreeMap<u64, u64>) -> Result<(), Error> {
        Ok(self.needed_by(pins).map_or(Ok(()), |from| self.log.trim(from))?)
    }
}

/// Keeps the records after a position in the log for as long as it lives. Kafka may drop them regardless.
pub struct Pin {
    history: Arc<History>,
    number: u64,
}

impl Pin {
    pub fn move_to(&self, position: u64) -> Result<(), Error> {
        let mut pins = self.history.pins.lock();
        pins.insert(self.number, position);
        self.history.trim(&pins)
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        let mut pins = self.history.pins.lock();
        pins.remove(&self.number);
        // A log that has failed says so at the next append.
        self.history.trim(&pins).ok();
    }
}

/// Yields the records that counted, without the events that have been deleted, and may pin the log from where it stands.
pub struct LogReader {
    history: Arc<History>,
    pin: Option<Pin>,
    position: u64,
    deletions_until: u64,
}

impl LogReader {
    /// Heeds no deletion that came after this position. Rules need that, to give the same rows in a replay.
    pub fn with_deletions_until(self, position: u64) -> Self {
        Self { deletions_until: position, ..self }
    }

    /// The end of the last record that was visited or passed over.
    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn skip_to(&mut self, position: u64) {
        self.position = self.position.max(position);
    }

    /// Visits the records up to `to`, which the partition must have applied, or until `visit` breaks.
    pub fn read(
        &mut self,
        to: u64,
        mut visit: impl FnMut(Record<'_>) -> Result<ControlFlow<()>, Error>,
    ) -> Result<ControlFlow<()>, Error> {
        let (History { log, partition, .. }, from) = (&*self.history, self.position);
        let mut flow = ControlFlow::Continue(());
        if from < to {
            let (duplicates, deletions) = partition.read(|head| {
                let Metadata { duplicates, deletions, .. } = &head.metadata;
                let deletions = deletions
                    .iter()
                    .filter(|it| from < it.until && it.until <= self.deletions_until);
                (
                    BTreeSet::from_iter(duplicates.range(from..=to).copied()),
                    Vec::from_iter(deletions.cloned()),
                )
            });
            flow = read_records(&**log, from, to, |record| {
                let mut flow = ControlFlow::Continue(());
                if !duplicates.contains(&record.end) {
                    let erased = Erased::new(record, &deletions)?.map(Erased::into_bytes);
                    flow = visit(Record {
                        bytes: erased.as_deref().unwrap_or(record.bytes),
                        ..record
                    })?;
                }
                self.position = record.end;
                Ok(flow)
            })?;
        }
        if flow.is_continue() {
            self.skip_to(to);
        }
        self.pin.iter().try_for_each(|pin| pin.move_to(self.position)).map(|()| flow)
    }
}

/// Visits every record, duplicates too: for those who decide which are duplicates.
pub fn read_records(
    log: &dyn Log,
    from: u64,
    to: u64,
    mut visit: impl FnMut(Record<'_>) -> Result<ControlFlow<()>, Error>,
) -> Result<ControlFlow<()>, Error> {
    let mut last = Ok(ControlFlow::Continue(()));
    log.read(from, to, &mut |end, bytes| {
        last = visit(Record { end, bytes });
        *last.as_ref().unwrap_or(&ControlFlow::Break(()))
    })?;
    last
}

pub fn break_if(is_done: bool) -> ControlFlow<()> {
    if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}
