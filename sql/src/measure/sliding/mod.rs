//! The sliding form of an aggregate, for a rule's windows: rows leave a frame as well as enter it.
//!
//! An aggregate implements `Accumulator`, or `Fold` if it can only combine rows. A frame's items
//! are stored with the rule's state, so their stored form may never change.

mod cell;
mod ends;
mod frames;
mod two_stacks;

use std::any::Any;
use std::collections::VecDeque;
use std::fmt::Debug;
use std::sync::Arc;

pub(super) use cell::{Cell, cell_column, double_column, doubles, from_word, sortable, words};
pub use ends::first_or_last;
pub(super) use two_stacks::{Fold, TwoStacks};

use crate::batch::Column;
use crate::codec::{Corrupt, Reader};
use crate::stored::Stored;

/// A partition's rows with their positions: those in the frame, then those that have yet to enter it.
pub(super) type Ring<Item> = VecDeque<(i64, Item)>;

/// A function over a frame that rows enter at one end and leave at the other. `self` holds the
/// parameters of the call; a `State` and a `Ring` hold one partition.
pub(super) trait Accumulator: Clone + Debug + PartialEq + Send + Sync + 'static {
    type Item: Stored + Clone + Send;
    type State: Default + Send;
    type Output;
    const TAKES_NULLS: bool = false;

    /// What the frame keeps of each row. The item of a NULL row is not used.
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

    /// The state in which that many items have been rewritten, and no others have entered.
    fn resume(_rewritten: usize) -> Self::State {
        Self::State::default()
    }
}

/// An accumulator with its types erased. Equal ones over the same rows give the same results.
pub trait Sliding: Any + Debug + Send + Sync {
    /// Frames for no partitions yet.
    fn slider(&self) -> Box<dyn Slider>;
    fn equals(&self, other: &dyn Any) -> bool;
}

impl<A: Accumulator> Sliding for A {
    fn slider(&self) -> Box<dyn Slider> {
        Box::new(frames::Frames::new(self.clone()))
    }

    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }
}

impl PartialEq for dyn Sliding {
    fn eq(&self, other: &Self) -> bool {
        self.equals(other)
    }
}

/// A batch's rows, as one call with OVER sees them.
pub struct WindowRows<'a> {
    pub arguments: &'a [Arc<Column>],
    pub filter: Option<&'a Column>,
    /// Each row's partition, which is below `partitions`.
    pub ids: &'a [u32],
    pub partitions: usize,
    /// Each row's time or number. Its frame runs from `farthest` to `nearest` before that.
    pub positions: &'a [i64],
    pub farthest: i64,
    pub nearest: i64,
    /// Whether rows at one position are in each other's frames.
    pub peers: bool,
    /// Which rows stand for one that leaves its frame. Their frames start just after `farthest`.
    pub leaving: Option<&'a Column>,
}

/// One call's frames, one for each partition.
pub trait Slider: Send {
    /// The call's result for each row.
    fn slide(&mut self, rows: &WindowRows<'_>) -> Column;
    fn clear(&mut self, id: usize);
    fn memory_bytes(&self) -> usize;
    fn store(&self, out: &mut Vec<u8>);
    fn load(&mut self, stored: &mut Reader<'_>) -> Result<(), Corrupt>;
}
