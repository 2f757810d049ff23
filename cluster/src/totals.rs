//! A node's counters, which must not fall when a partition leaves it.

use cougar_engine::Status;

/// What one partition has counted on this node.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    /// In the order of [`counters`].
    counts: [u64; 6],
    events: u64,
}

fn counters(Status { log, checkpoint, store, .. }: &mut Status) -> [&mut u64; 6] {
    [
        &mut log.syncs,
        &mut checkpoint.made,
        &mut checkpoint.failed,
        &mut checkpoint.compactions,
        &mut store.pages_read,
        &mut store.bytes_written,
    ]
}

impl Totals {
    /// With the counts of one more time that the partition was open.
    pub fn plus(mut self, mut part: Status) -> Self {
        self.counts.iter_mut().zip(counters(&mut part)).for_each(|(total, it)| *total += *it);
        self.events += part.shard_events.iter().sum::<u64>();
        self
    }

    /// Each partition becomes a shard of the node's.
    pub fn add_to(self, all: &mut Status) {
        counters(all).into_iter().zip(self.counts).for_each(|(total, count)| *total += count);
        all.shard_events.push(self.events);
    }
}
