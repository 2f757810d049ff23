//! Holds events until the watermark passes them, and gives them back in time order, with ties in log order.
//!
//! Each batch is one sorted run. Runs seldom overlap much, so most rows leave as slices of their
//! batch, and only the overlaps are merged.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use cougar_sql::batch::{Batch, MAX_BATCH_ROWS};
use cougar_sql::codec::{Corrupt, Reader};

use crate::rows::{self, RowRef};
use cougar_sql::stored::Stored;

/// From this many rows on, a slice is worth a batch of its own.
const LONG_SLICE_ROWS: usize = 512;

#[derive(Default)]
pub(crate) struct Reorder {
    runs: BinaryHeap<Run>,
    runs_made: u64,
    bytes: usize,
    rows: usize,
}

struct Run {
    /// The time of its next row and its own number: the order in which runs are due.
    head: (i64, u64),
    batch: Batch,
    next: usize,
    /// Its place among the sources of the merge under way.
    source: u32,
}

impl Run {
    fn times(&self) -> &[i64] {
        &self.batch.micros()[self.next..]
    }
}

impl Reorder {
    pub fn push(&mut self, mut batch: Batch) {
        let times = batch.micros();
        if !times.is_sorted() {
            let mut order = Vec::from_iter(0..times.len() as u32);
            order.sort_by_key(|row| times[*row as usize]);
            batch = rows::take(&batch, &order);
        }
        let Some(&first) = batch.micros().first() else { return };
        self.runs_made += 1;
        self.rows += batch.rows();
        self.bytes += rows::memory_bytes(&batch);
        self.runs.push(Run { head: (first, self.runs_made), batch, next: 0, source: 0 });
    }

    pub fn earliest(&self) -> Option<i64> {
        self.runs.peek().map(|run| run.head.0)
    }

    /// The next rows whose time is at most `through`. With `whole_times`, rows of one time are never
    /// parted, however many they are.
    pub fn pop(&mut self, through: i64, whole_times: bool) -> Option<Batch> {
        let run = self.pop_due(through)?;
        let next = self.earliest().filter(|next| *next <= through);
        let alone = run
            .times()
            .partition_point(|time| *time <= through && next.is_none_or(|next| *time < next));
        if next.is_none() || alone >= LONG_SLICE_ROWS {
            let slice = rows::slice(&run.batch, run.next..run.next + alone);
            self.put_back(run, alone);
            return Some(slice);
        }
        self.runs.push(run);
        Some(self.merge(through, whole_times))
    }

    fn merge(&mut self, through: i64, whole_times: bool) -> Batch {
        let (mut sources, mut picks, mut latest) =
            (Vec::<(u64, Batch)>::new(), Vec::new(), i64::MIN);
        while let Some(mut run) = self.pop_due(through) {
            let next = self.runs.peek().map_or((i64::MAX, 0), |next| next.head);
            let in_turn = |time: &&i64| **time <= through && (**time, run.head.1) < next;
            let mut count = run.times().iter().take_while(in_turn).count();
            if picks.len() + count > MAX_BATCH_ROWS
                || (count >= LONG_SLICE_ROWS && !picks.is_empty())
            {
                let peers = run.times()[..count].partition_point(|time| *time == latest);
                count = if whole_times { peers } else { 0 };
            }
            if count == 0 {
                self.runs.push(run);
                break;
            }
            if sources.get(run.source as usize).is_none_or(|(number, _)| *number != run.head.1) {
                run.source = sources.len() as u32;
                sources.push((run.head.1, run.batch.clone()));
            }
            picks.extend(
                (run.next..run.next + count)
                    .map(|row| RowRef { source: run.source, row: row as u32 }),
            );
            latest = run.times()[count - 1];
            self.put_back(run, count);
        }
        rows::gather(&Vec::from_iter(sources.iter().map(|(_, batch)| batch)), &picks)
    }

    fn pop_due(&mut self, through: i64) -> Option<Run> {
        self.runs.peek_mut().filter(|run| run.head.0 <= through).map(PeekMut::pop)
    }

    fn put_back(&mut self, mut run: Run, taken: usize) {
        run.next += taken;
        self.rows -= taken;
        self.bytes -= rows::memory_bytes(&run.batch);
        let Some(&time) = run.times().first() else { return };
        // A few stragglers, or events dated tomorrow, must not keep their whole batch.
        if run.times().len() * 8 < run.batch.rows() {
            (run.batch, run.next, run.source) =
                (rows::slice(&run.batch, run.next..run.batch.rows()), 0, u32::MAX);
        }
        self.bytes += rows::memory_bytes(&run.batch);
        self.runs.push(Run { head: (time, run.head.1), ..run });
    }

    /// A guess at its memory that, unlike the real figure, is the same after it is stored and loaded.
    pub fn nominal_bytes(&self, columns: usize) -> usize {
        (self.rows * 32 + self.runs.len() * 256) * (columns + 1)
    }

    pub fn memory_bytes(&self) -> usize {
        self.bytes + self.runs.capacity() * size_of::<Run>()
    }
}

impl Stored for Reorder {
    fn store(&self, out: &mut Vec<u8>) {
        let mut runs = Vec::from_iter(&self.runs);
        runs.sort_by_key(|run| run.head.1);
        runs.len().store(out);
        runs.iter().for_each(|run| rows::slice(&run.batch, run.next..run.batch.rows()).store(out));
    }

    fn load(stored: &mut Reader<'_>) -> Result<Self, Corrupt> {
        let mut reorder = Self::default();
        Vec::load(stored)?.into_iter().for_each(|batch| reorder.push(batch));
        Ok(reorder)
    }
}

/// The heap's greatest is the run that is due first.
impl Ord for Run {
    fn cmp(&self, other: &Self) -> Ordering {
        other.head.cmp(&self.head)
    }
}

impl PartialOrd for Run {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Run {
    fn eq(&self, other: &Self) -> bool {
        self.head == other.head
    }
}

impl Eq for Run {}
