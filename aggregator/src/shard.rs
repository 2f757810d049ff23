//! The shard threads. Each owns one table for each view, and nothing else ever touches those.
//!
//! A shard works through its queue in order, so a freeze takes exactly what was sent before it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};

use crossbeam::channel::{self, Receiver, Sender};
use parking_lot::Mutex;

use crate::memory::{Pool, Reservation};
use crate::route::Routed;
use crate::scan::LookUp;
use crate::segment::MemorySegment;
use crate::table::Table;
use crate::wait;

/// Enough to keep a shard busy, and few enough that a query's freeze does not wait long.
const QUEUED_BATCHES: usize = 4;
/// Small batches are sent together, since waking a shard costs more than adding a few rows.
const MIN_SENT_BYTES: usize = 64 << 10;
/// What an empty table takes for each of its states, beyond what they report.
const STATE_OVERHEAD_BYTES: usize = 256;
const LARGE_TABLE_BYTES: usize = 4 << 20;
/// Few, because a freeze must first add a table's waiting batches.
const MAX_WAITING_BATCHES: usize = 16;

/// A shard thread has died, and its tables with it.
#[derive(Debug, Clone, Copy, thiserror::Error)]
#[error("a shard thread has stopped; restart the node, which recovers from its log")]
pub struct ShardLost;

pub struct Shards {
    shards: Vec<Shard>,
    /// For large batches in the queues. Small ones are bounded by their number.
    queued_memory: Pool,
    sealed_memory: Pool,
}

struct Shard {
    queue: Sender<Message>,
    unsent: Vec<Queued>,
    unsent_bytes: usize,
    events: u64,
    thread: JoinHandle<()>,
}

impl Shard {
    fn send_batches(&mut self) -> Result<(), ShardLost> {
        if self.unsent.is_empty() {
            return Ok(());
        }
        self.unsent_bytes = 0;
        self.queue.send(Message::Add(std::mem::take(&mut self.unsent))).map_err(|_| ShardLost)
    }
}

/// One batch, routed for each view, with the memory that it keeps alive.
struct Queued {
    views: Arc<[Routed]>,
    pinned_bytes: usize,
    /// Given back by the last shard to take the batch.
    _memory: Option<Arc<Reservation>>,
}

enum Message {
    Add(Vec<Queued>),
    Freeze { view: u64, to: Ticket },
    Copy { wanted: Arc<LookUp>, shards: usize, to: Ticket },
    Measure(Sender<Vec<(u64, usize)>>),
}

type Ticket = Arc<Sender<Option<Table>>>;
type Replies = Receiver<Option<Table>>;

struct CountedTable {
    table: Table,
    /// Batches that are not in the table yet, each with the place of this view in it.
    waiting: Vec<(Arc<[Routed]>, usize)>,
    waiting_bytes: usize,
    memory: Reservation,
}

impl CountedTable {
    /// A large table takes several batches at once, which saves a tenth at 500,000 groups. One batch
    /// touches most of the table's pages only once, so its time would go to TLB misses.
    fn add(&mut self, batch: &Queued, view: usize, shard: usize) {
        self.waiting.push((batch.views.clone(), view));
        self.waiting_bytes += batch.pinned_bytes;
        let table_bytes = self.table.heap_bytes();
        if table_bytes < LARGE_TABLE_BYTES
            || self.waiting.len() == MAX_WAITING_BATCHES
            || self.waiting_bytes > table_bytes / 2
        {
            self.catch_up(shard);
        } else {
            self.memory.force(table_bytes + self.waiting_bytes);
        }
    }

    fn catch_up(&mut self, shard: usize) {
        let batches = Vec::from_iter(self.waiting.iter().map(|(batch, view)| &batch[*view]));
        Routed::add_all(&batches, &mut self.table, shard);
        self.waiting.clear();
        self.waiting_bytes = 0;
        let overhead_bytes = (self.table.states.len() + 2) * STATE_OVERHEAD_BYTES;
        self.memory.force(self.table.heap_bytes() + overhead_bytes);
    }
}

impl Shards {
    /// Tables count against `live_memory` until they are frozen, and what they are sealed into
    /// against `sealed_memory`.
    pub fn start(count: usize, live_memory: &Pool, sealed_memory: &Pool) -> std::io::Result<Self> {
        let shards = (0..count).map(|number| {
            let (queue, messages) = channel::bounded(QUEUED_BATCHES);
            let memory = live_memory.clone();
            let thread = thread::Builder::new()
                .name(format!("shard-{number}"))
                .spawn(move || run(number, &messages, &memory))?;
            Ok(Shard { queue, unsent: Vec::new(), unsent_bytes: 0, events: 0, thread })
        });
        let shards = shards.collect::<std::io::Result<_>>()?;
        let queued_memory = Pool::new(live_memory.own_limit() / 4);
        Ok(Self { shards, queued_memory, sealed_memory: sealed_memory.clone() })
    }

    /// Queues one batch for some of its views. Waits while the queues are full.
    pub fn add(&mut self, batch: &Arc<[Routed]>) -> Result<(), ShardLost> {
        let pinned_bytes = Routed::pinned_bytes(batch);
        // A batch of this size is sent at once, so what it waits for is always in a shard's hands.
        let memory = (pinned_bytes >= MIN_SENT_BYTES).then(|| {
            let mut memory = self.queued_memory.reservation();
            memory.wait_for(pinned_bytes);
            Arc::new(memory)
        });
        for (number, shard) in self.shards.iter_mut().enumerate() {
            let events: usize = batch.iter().map(|routed| routed.events(number)).sum();
            if events == 0 {
                continue;
            }
            shard.events += events as u64;
            shard.unsent.push(Queued {
                views: batch.clone(),
                pinned_bytes,
                _memory: memory.clone(),
            });
            shard.unsent_bytes = shard.unsent_bytes.saturating_add(pinned_bytes);
            if shard.unsent_bytes >= MIN_SENT_BYTES {
                shard.send_batches()?;
            }
        }
        Ok(())
    }

    /// Has every shard hand over its table for `view` and start an empty one. Does not wait for them.
    pub fn freeze(&mut self, view: u64) -> Result<Frozen, ShardLost> {
        let (tables, ticket) = self.ask(|to| Message::Freeze { view, to })?;
        let stage =
            Stage::Tables { tables, count: self.shards.len(), memory: self.sealed_memory.clone() };
        Ok(Frozen { stage: Mutex::new(stage), awaited: Arc::downgrade(&ticket) })
    }

    /// As [`freeze`](Self::freeze), but the shards keep their tables and give copies of some groups.
    pub fn copy(&mut self, wanted: LookUp) -> Result<Copied, ShardLost> {
        let (wanted, shards) = (Arc::new(wanted), self.shards.len());
        let (tables, _) = self.ask(|to| Message::Copy { wanted: wanted.clone(), shards, to })?;
        Ok(Copied { tables, count: shards, memory: self.sealed_memory.clone() })
    }

    /// Asks each shard for the memory of its tables, by view. The answers come as the iterator is read.
    pub fn measure(&mut self) -> Result<impl Iterator<Item = (u64, usize)> + use<>, ShardLost> {
        let (to, sizes) = channel::bounded(self.shards.len());
        for shard in &mut self.shards {
            shard.send_batches()?;
            shard.queue.send(Message::Measure(to.clone())).map_err(|_| ShardLost)?;
        }
        Ok(sizes.into_iter().flatten())
    }

    fn ask(&mut self, message: impl Fn(Ticket) -> Message) -> Result<(Replies, Ticket), ShardLost> {
        let (to, tables) = channel::bounded(self.shards.len());
        let ticket = Arc::new(to);
        for shard in &mut self.shards {
            shard.send_batches()?;
            shard.queue.send(message(ticket.clone())).map_err(|_| ShardLost)?;
        }
        Ok((tables, ticket))
    }

    /// Events that each shard has been given, once for each view.
    pub fn events(&self) -> Vec<u64> {
        self.shards.iter().map(|shard| shard.events).collect()
    }
}

impl Drop for Shards {
    fn drop(&mut self) {
        for Shard { queue, thread, .. } in self.shards.drain(..) {
            drop(queue);
            // A shard that panicked has already been reported as lost.
            let _ = thread.join();
        }
    }
}

fn run(number: usize, messages: &Receiver<Message>, memory: &Pool) {
    let mut tables: HashMap<u64, CountedTable> = HashMap::new();
    while let Ok(message) = wait::receive(messages) {
        match message {
            Message::Add(batches) => {
                let views = batches
                    .iter()
                    .flat_map(|batch| (0..batch.views.len()).map(move |view| (batch, view)));
                for (batch, view) in
                    views.filter(|(batch, view)| batch.views[*view].events(number) > 0)
                {
                    let routed = &batch.views[view];
                    let live = tables.entry(routed.view.id).or_insert_with(|| CountedTable {
                        table: Table::of(&routed.view),
                        waiting: Vec::new(),
                        waiting_bytes: 0,
                        memory: memory.reservation(),
                    });
                    live.add(batch, view, number);
                }
            }
            Message::Freeze { view, to } => {
                let frozen = tables.remove(&view).map(|mut live| {
                    live.catch_up(number);
                    live.table.stop_growing();
                    live.table
                });
                // Nobody is waiting if the view has been dropped.
                let _ = to.send(frozen);
            }
            Message::Copy { wanted, shards, to } => {
                let copy = match tables.get_mut(&wanted.view.id) {
                    Some(live) => {
                        live.catch_up(number);
                        wanted.copy_from(&live.table, shards)
                    }
                    None => Some(Table::of(&wanted.view)),
                };
                let _ = to.send(copy);
            }
            Message::Measure(to) => {
                let _ =
                    to.send(tables.iter().map(|(view, it)| (*view, it.memory.bytes())).collect());
            }
        }
    }
}

/// Some groups of the live tables, at one point in the log.
pub struct Copied {
    tables: Replies,
    count: usize,
    memory: Pool,
}

impl Copied {
    /// `None` if a shard found them too large to copy.
    pub fn seal(self) -> Result<Option<MemorySegment>, ShardLost> {
        let tables = (0..self.count).map(|_| self.tables.recv().map_err(|_| ShardLost));
        let tables = tables.collect::<Result<Option<Vec<_>>, _>>()?;
        Ok(tables.map(|tables| MemorySegment::of_tables(&Vec::from_iter(&tables), &self.memory)))
    }
}

/// What the shards held for one view at one point in the log.
///
/// The first thread that needs it sorts the tables into a segment, so the shards never do.
pub struct Frozen {
    stage: Mutex<Stage>,
    /// Lives while any shard has yet to reach the freeze.
    awaited: Weak<Sender<Option<Table>>>,
}

enum Stage {
    Tables { tables: Replies, count: usize, memory: Pool },
    Sealed(Arc<MemorySegment>),
}

impl Frozen {
    /// Whether the tables have left the shards, and with them the live memory.
    pub fn is_handed_over(&self) -> bool {
        self.awaited.strong_count() == 0
    }

    pub fn seal(&self) -> Result<Arc<MemorySegment>, ShardLost> {
        let mut stage = self.stage.lock();
        let segment = match &*stage {
            Stage::Sealed(segment) => return Ok(segment.clone()),
            Stage::Tables { tables, count, memory } => {
                let tables = (0..*count).map(|_| tables.recv().map_err(|_| ShardLost));
                let tables = tables.collect::<Result<Vec<_>, _>>()?;
                Arc::new(MemorySegment::of_tables(&Vec::from_iter(tables.iter().flatten()), memory))
            }
        };
        *stage = Stage::Sealed(segment.clone());
        Ok(segment)
    }
}

impl From<MemorySegment> for Frozen {
    fn from(segment: MemorySegment) -> Self {
        Self { stage: Mutex::new(Stage::Sealed(Arc::new(segment))), awaited: Weak::new() }
    }
}
