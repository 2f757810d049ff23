//! Moves one call's frame along each partition. The loop is generic, so a batch costs one dynamic call.

use std::sync::Arc;

use prefetch_index::prefetch_index;

use super::{Accumulator, Ring, Slider, WindowRows};
use crate::batch::Column;
use crate::codec::{Corrupt, Reader};
use crate::stored::{Stored, UNSOUND};

const FETCHED_AHEAD: usize = 8;

pub(super) struct Frames<A: Accumulator> {
    accumulator: A,
    frames: Vec<Frame<A>>,
    /// The sum of the frames' `held_bytes`.
    held_bytes: usize,
}

impl<A: Accumulator> Frames<A> {
    pub fn new(accumulator: A) -> Self {
        Self { accumulator, frames: Vec::new(), held_bytes: 0 }
    }
}

struct Frame<A: Accumulator> {
    ring: Ring<A::Item>,
    /// How many of the ring's first rows are in the frame.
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

    /// Rows leave before any enters, so that an emptied frame equals a new one. Freeing it then
    /// cannot change the rounding of a later result.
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

/// Which rows enter a frame: they pass the FILTER, and have no NULL argument. `None` if all do.
fn counted(rows: &WindowRows<'_>, nullable: &[Arc<Column>]) -> Option<Vec<bool>> {
    let WindowRows { filter, leaving, ids, .. } = rows;
    let counts = |row| {
        filter.is_none_or(|filter| filter.is_true(row))
            && leaving.is_none_or(|leaving| !leaving.is_true(row))
            && nullable.iter().all(|column| column.is_valid(row))
    };
    let may_skip =
        filter.or(*leaving).is_some() || nullable.iter().any(|column| column.valid.is_some());
    may_skip.then(|| (0..ids.len()).map(counts).collect())
}

impl<A: Accumulator> Slider for Frames<A> {
    fn slide(&mut self, rows: &WindowRows<'_>) -> Column {
        let Self { accumulator, frames, held_bytes } = self;
        let WindowRows { arguments, ids, positions, peers, farthest, nearest, .. } = *rows;
        frames.resize_with(rows.partitions, Frame::new);
        let items = accumulator.items(arguments, ids.len());
        let counted = counted(rows, if A::TAKES_NULLS { &[] } else { arguments });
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
            let is_leaving = rows.leaving.is_some_and(|leaving| leaving.is_true(row));
            let first = position - farthest + i64::from(is_leaving);
            frame.move_to(first, position - nearest, accumulator, held_bytes);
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
