//! Moves one call's frame along each partition. The loop is generic, so a batch costs one dynamic call.

use std::collections::VecDeque;
use std::sync::Arc;

use cougar_sql::batch::{Batch, Column};
use cougar_sql::codec::{Corrupt, Reader};
use prefetch_index::prefetch_index;

use crate::plan::WindowCall;
use crate::rows;
use crate::stored::{Stored, UNSOUND};

const FETCHED_AHEAD: usize = 8;

/// A partition's rows with their positions: those in the frame, then those that have yet to enter it.
pub(super) type Ring<Item> = VecDeque<(i64, Item)>;

/// A function over a frame that rows enter at one end and leave at the other.
pub(super) trait Accumulator: Send + 'static {
    type Item: Stored + Clone + Send;
    type State: Default + Send;
    type Output;
    const TAKES_NULLS: bool = false;

    /// One for each row. That of a NULL is not used.
    fn items(&self, arguments: &[Arc<Column>], rows: usize) -> Vec<Self::Item>;
    fn enter(&self, state: &mut Self::State, item: &Self::Item);
    /// The first of the ring's `framed` items is about to go.
    fn leave(&self, state: &mut Self::State, ring: &mut Ring<Self::Item>, framed: usize);
    fn result(
        &self,
        state: &mut Self::State,
        ring: &Ring<Self::Item>,
        framed: usize,
    ) -> Self::Output;
    fn column(&self, outputs: Vec<Self::Output>) -> Column;

    /// What an item may cost beyond its place in the ring.
    fn extra_bytes(_item: &Self::Item) -> usize {
        0
    }

    /// How many of the ring's first items `leave` has rewritten. A loaded state enters only the rest.
    fn rewritten(_state: &Self::State) -> usize {
        0
    }

    fn resume(_rewritten: usize) -> Self::State {
        Self::State::default()
    }
}

/// Where a batch's rows lie.
pub(super) struct Placed<'a> {
    pub ids: &'a [u32],
    pub positions: &'a [i64],
    /// Every id is below this.
    pub partitions: usize,
    /// Whether rows at one position are in each other's frames.
    pub peers: bool,
}

pub(super) trait Slider: Send {
    /// The call's result for each row.
    fn slide(&mut self, call: &WindowCall, batch: &Batch, placed: &Placed<'_>) -> Column;
    fn clear(&mut self, id: usize);
    fn memory_bytes(&self) -> usize;
    fn store(&self, out: &mut Vec<u8>);
    fn load(&mut self, stored: &mut Reader<'_>) -> Result<(), Corrupt>;
}

pub(super) fn slider(accumulator: impl Accumulator) -> Box<dyn Slider> {
    Box::new(Frames { accumulator, frames: Vec::new(), held_bytes: 0 })
}

struct Frames<A: Accumulator> {
    accumulator: A,
    frames: Vec<Frame<A>>,
    /// The sum of the frames' `held_bytes`.
    held_bytes: usize,
}

struct Frame<A: Accumulator> {
    ring: Ring<A::Item>,
    framed: usize,
    state: A::State,
}

impl<A: Accumulator> Frame<A> {
    const SLOT_BYTES: usize = size_of::<(i64, A::Item)>();

    fn new() -> Self {
        Self { ring: Ring::new(), framed: 0, state: A::State::default() }
    }

    fn held_bytes(&self) -> usize {
        let extra = self.ring.iter().map(|(_, item)| A::extra_bytes(item));
        self.ring.capacity() * Self::SLOT_BYTES + extra.sum::<usize>()
    }

    /// Long rings outgrow the cache together, and each row touches both ends of one.
    #[inline]
    fn prefetch(&self) {
        let (front, wrapped) = self.ring.as_slices();
        let back = if wrapped.is_empty() { front } else { wrapped };
        prefetch_index(front, 1);
        prefetch_index(back, back.len());
    }

    #[inline]
    fn push(&mut self, position: i64, item: A::Item, held_bytes: &mut usize) {
        if self.ring.len() == self.ring.capacity() {
            let before = self.ring.capacity();
            self.ring.reserve_exact(before / 2 + 2);
            *held_bytes += (self.ring.capacity() - before) * Self::SLOT_BYTES;
        }
        *held_bytes += A::extra_bytes(&item);
        self.ring.push_back((position, item));
    }

    /// Rows leave before any enters, so that a frame that empties is as good as new, and freeing it
    /// changes no later result by even a bit.
    #[inline]
    fn move_to(&mut self, first: i64, last: i64, accumulator: &A, held_bytes: &mut usize) {
        while self.ring.front().is_some_and(|(position, _)| *position < first) {
            if self.framed > 0 {
                accumulator.leave(&mut self.state, &mut self.ring, self.framed);
                self.framed -= 1;
            }
            *held_bytes -= self.ring.pop_front().map_or(0, |(_, item)| A::extra_bytes(&item));
        }
        while let Some((_, item)) =
            self.ring.get(self.framed).filter(|(position, _)| *position <= last)
        {
            accumulator.enter(&mut self.state, item);
            self.framed += 1;
        }
    }
}

/// Which rows count, unless all do.
fn counted(call: &WindowCall, batch: &Batch, nullable: &[Arc<Column>]) -> Option<Vec<bool>> {
    let filter = call.filter.as_ref().map(|filter| filter.eval(&batch.columns, batch.rows()));
    let counts = |row| {
        filter.as_ref().is_none_or(|filter| filter.is_true(row))
            && nullable.iter().all(|column| column.is_valid(row))
    };
    let may_skip = filter.is_some() || nullable.iter().any(|column| column.valid.is_some());
    may_skip.then(|| (0..batch.rows()).map(counts).collect())
}

impl<A: Accumulator> Slider for Frames<A> {
    fn slide(&mut self, call: &WindowCall, batch: &Batch, placed: &Placed<'_>) -> Column {
        let Self { accumulator, frames, held_bytes } = self;
        let Placed { ids, positions, partitions, peers } = *placed;
        frames.resize_with(partitions, Frame::new);
        let arguments = rows::evaluate(&call.arguments, batch);
        let items = accumulator.items(&arguments, batch.rows());
        let counted = counted(call, batch, if A::TAKES_NULLS { &[] } else { &arguments });
        let (mut outputs, mut pushed) = (Vec::with_capacity(ids.len()), 0);
        for (row, (id, &position)) in ids.iter().zip(positions).enumerate() {
            if let Some(later) = ids.get(row + FETCHED_AHEAD) {
                frames[*later as usize].prefetch();
            }
            while pushed == row || (peers && positions.get(pushed) == Some(&position)) {
                if counted.as_ref().is_none_or(|counted| counted[pushed]) {
                    frames[ids[pushed] as usize].push(position, items[pushed].clone(), held_bytes);
                }
                pushed += 1;
            }
            let frame = &mut frames[*id as usize];
            frame.move_to(
                position - call.farthest,
                position - call.nearest,
                accumulator,
                held_bytes,
            );
            outputs.push(accumulator.result(&mut frame.state, &frame.ring, frame.framed));
        }
        accumulator.column(outputs)
    }

    fn clear(&mut self, id: usize) {
        self.held_bytes -= std::mem::replace(&mut self.frames[id], Frame::new()).held_bytes();
    }

    fn memory_bytes(&self) -> usize {
        self.frames.capacity() * size_of::<Frame<A>>() + self.held_bytes
    }

    fn store(&self, out: &mut Vec<u8>) {
        self.frames.len().store(out);
        for frame in &self.frames {
            (frame.framed, A::rewritten(&frame.state)).store(out);
            frame.ring.store(out);
        }
    }

    fn load(&mut self, stored: &mut Reader<'_>) -> Result<(), Corrupt> {
        for _ in 0..stored.count()? {
            let ((framed, rewritten), ring): ((usize, usize), Ring<A::Item>) =
                Stored::load(stored)?;
            if rewritten > framed || framed > ring.len() {
                return Err(UNSOUND);
            }
            let mut state = A::resume(rewritten);
            ring.range(rewritten..framed)
                .for_each(|(_, item)| self.accumulator.enter(&mut state, item));
            let frame = Frame { ring, framed, state };
            self.held_bytes += frame.held_bytes();
            self.frames.push(frame);
        }
        Ok(())
    }
}
