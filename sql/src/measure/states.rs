//! The trait that a measure implements, and its one adapter to [`States`].
//!
//! The adapter is generic, so a batch costs one dynamic call and each loop is compiled for its
//! measure.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use prefetch_index::prefetch_index;

use super::input::{Input, Item};
use super::{Hit, MIN_FETCHED_GROUPS, SKIP, States};
use crate::batch::Column;
use crate::codec::{Corrupt, Put, Reader};
use crate::value::Value;

/// `self` holds the parameters of the call; a `State` holds one group.
///
/// No bytes may make a measure panic, at once or later, so totals wrap or saturate.
pub(super) trait Measure: Clone + Debug + Send + Sync + 'static {
    type Input: Input;
    /// The default is the state of no rows, and holds no heap memory.
    type State: Default + Send + Sync;

    fn add(&self, state: &mut Self::State, item: Item<'_, Self>);
    fn merge(&self, state: &mut Self::State, other: &Self::State);
    fn store(&self, state: &Self::State, out: &mut Vec<u8>);
    /// Merges one stored state into `state`.
    fn load(&self, state: &mut Self::State, stored: &mut Reader) -> Result<(), Corrupt>;
    fn finish(&self, state: &Self::State) -> Value;

    /// Passes over one stored state. Worth replacing if `load` allocates.
    fn skip(&self, stored: &mut Reader) -> Result<(), Corrupt> {
        self.load(&mut Self::State::default(), stored)
    }

    /// Rewrites one state that was stored while the inputs that are `widened` were BIGINT, for the DOUBLEs
    /// that they are now. The default is for a measure that stores both alike.
    fn widen(&self, _widened: &[bool], stored: &mut Reader, out: &mut Vec<u8>) -> Widened {
        let before = stored.rest();
        self.skip(stored)?;
        out.extend_from_slice(&before[..before.len() - stored.rest().len()]);
        Ok(())
    }

    /// Memory beyond the state's own size. It is asked around every change, so it must be cheap.
    fn heap_bytes(_state: &Self::State) -> usize {
        0
    }
}

pub(super) type Widened = Result<(), Corrupt>;

/// Writes a state after its length as a varint, so that `skip` can jump over it.
pub(super) fn put_with_length(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    write(out);
    let end = out.len();
    out.put_varint((end - start) as u64);
    let length_bytes = out.len() - end;
    out[start..].rotate_right(length_bytes);
}

/// A measure with its types erased.
pub(super) trait AnyMeasure: Debug + Send + Sync {
    fn states(&self) -> Box<dyn States>;
    fn widen_all(&self, widened: &[bool], stored: &[u8]) -> Result<Vec<u8>, Corrupt>;
}

impl<M: Measure> AnyMeasure for M {
    fn states(&self) -> Box<dyn States> {
        Box::new(Groups { measure: self.clone(), states: Vec::new(), held_bytes: 0 })
    }

    fn widen_all(&self, widened: &[bool], stored: &[u8]) -> Result<Vec<u8>, Corrupt> {
        let (mut stored, mut out) = (Reader::new(stored), Vec::new());
        while !stored.is_empty() {
            self.widen(widened, &mut stored, &mut out)?;
        }
        Ok(out)
    }
}

pub(super) struct Groups<M: Measure> {
    pub measure: M,
    pub states: Vec<M::State>,
    /// The sum of every state's `heap_bytes`.
    pub held_bytes: usize,
}

/// Changes a state and keeps `held_bytes` true. With no heap, the accounting compiles to nothing.
#[inline(always)]
fn change<M: Measure, T>(
    state: &mut M::State,
    held_bytes: &mut usize,
    edit: impl FnOnce(&mut M::State) -> T,
) -> T {
    let before = M::heap_bytes(state);
    let outcome = edit(state);
    *held_bytes = *held_bytes + M::heap_bytes(state) - before;
    outcome
}

impl<M: Measure> States for Groups<M> {
    fn resize(&mut self, groups: usize) {
        self.held_bytes -= self.states.iter().skip(groups).map(M::heap_bytes).sum::<usize>();
        self.states.resize_with(groups, M::State::default);
    }

    fn clear(&mut self, group: u32) {
        self.held_bytes -= M::heap_bytes(&std::mem::take(&mut self.states[group as usize]));
    }

    fn update(&mut self, hits: &[Hit], inputs: &[Arc<Column>]) {
        /// Fetching states this many rows ahead halves the loop's time at 500,000 groups.
        const FETCHED_AHEAD: usize = 24;
        let Self { measure, states, held_bytes } = self;
        let states = states.as_mut_slice();
        let is_large = states.len() >= MIN_FETCHED_GROUPS;
        let mut ahead = hits.get(FETCHED_AHEAD..).filter(|_| is_large).unwrap_or_default().iter();
        M::Input::each(hits, inputs, |hit, item| {
            if let Some(later) = ahead.next() {
                prefetch_index(&*states, later.group as usize);
            }
            let state = &mut states[hit.group as usize];
            change::<M, _>(state, held_bytes, |state| measure.add(state, item));
        });
    }

    fn merge(&mut self, other: &dyn States, hits: &[Hit]) {
        let Self { measure, states, held_bytes } = self;
        let other: &Self = (other as &dyn Any).downcast_ref().expect("states of the same measure");
        for hit in hits {
            let (state, other) = (&mut states[hit.group as usize], &other.states[hit.row as usize]);
            change::<M, _>(state, held_bytes, |state| measure.merge(state, other));
        }
    }

    fn prefetch(&self, groups: &[u32]) {
        groups.iter().for_each(|group| prefetch_index(&self.states, *group as usize));
    }

    fn store(&self, group: u32, out: &mut Vec<u8>) {
        self.measure.store(&self.states[group as usize], out);
    }

    fn merge_stored(&mut self, stored: &[u8], groups: &[u32]) -> Result<(), Corrupt> {
        let Self { measure, states, held_bytes } = self;
        let mut stored = Reader::new(stored);
        groups.iter().try_for_each(|&group| match group {
            SKIP => measure.skip(&mut stored),
            _ => change::<M, _>(&mut states[group as usize], held_bytes, |state| {
                measure.load(state, &mut stored)
            }),
        })
    }

    fn stored_length(&self, stored: &[u8]) -> Result<usize, Corrupt> {
        let mut reader = Reader::new(stored);
        self.measure.skip(&mut reader).map(|()| stored.len() - reader.rest().len())
    }

    fn finish(&self, group: u32) -> Value {
        self.measure.finish(&self.states[group as usize])
    }

    fn heap_bytes(&self) -> usize {
        self.states.capacity() * size_of::<M::State>() + self.held_bytes
    }

    fn group_bytes(&self, group: u32) -> usize {
        size_of::<M::State>() + M::heap_bytes(&self.states[group as usize])
    }
}
