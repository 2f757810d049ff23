//! Slides an aggregate that cannot subtract a row again, such as `min`.

use std::fmt::Debug;
use std::sync::Arc;

use super::{Accumulator, Ring};
use crate::batch::Column;
use crate::stored::Stored;

/// An associative way to combine rows.
pub trait Fold: Clone + Debug + PartialEq + Send + Sync + 'static {
    type Item: Stored + Copy + Send;
    type Output;

    fn items(&self, argument: &Column) -> Vec<Self::Item>;
    fn combine(&self, earlier: Self::Item, later: Self::Item) -> Self::Item;
    fn finish(&self, folded: Option<Self::Item>, rows: usize) -> Self::Output;
    fn column(&self, outputs: Vec<Self::Output>) -> Column;
}

/// Slides a fold with two combinations a row, on average.
///
/// New rows are folded into one running value. When the oldest of those must leave, each is
/// rewritten in place as the fold of itself and all that came after it. From then on the frame is
/// its first item combined with the running value of the rows that are newer still.
#[derive(Debug, Clone, PartialEq)]
pub struct TwoStacks<F>(pub F);

pub struct Stacks<Item> {
    rewritten: usize,
    running: Option<Item>,
}

impl<Item> Default for Stacks<Item> {
    fn default() -> Self {
        Self { rewritten: 0, running: None }
    }
}

impl<F: Fold> Accumulator for TwoStacks<F> {
    type Item = F::Item;
    type State = Stacks<F::Item>;
    type Output = F::Output;

    fn items(&self, arguments: &[Arc<Column>], _: usize) -> Vec<F::Item> {
        self.0.items(&arguments[0])
    }

    #[inline]
    fn enter(&self, stacks: &mut Self::State, item: &F::Item) {
        stacks.running =
            Some(stacks.running.map_or(*item, |running| self.0.combine(running, *item)));
    }

    #[inline]
    fn leave(&self, stacks: &mut Self::State, ring: &mut Ring<F::Item>, framed: usize) {
        if stacks.rewritten == 0 {
            let mut later = ring[framed - 1].1;
            for (_, item) in ring.range_mut(..framed - 1).rev() {
                later = self.0.combine(*item, later);
                *item = later;
            }
            *stacks = Self::resume(framed);
        }
        stacks.rewritten -= 1;
    }

    #[inline]
    fn result(&self, stacks: &mut Self::State, ring: &Ring<F::Item>, framed: usize) -> F::Output {
        let folded = match (ring.front().filter(|_| stacks.rewritten > 0), stacks.running) {
            (Some((_, older)), Some(newer)) => Some(self.0.combine(*older, newer)),
            (older, newer) => older.map(|(_, older)| *older).or(newer),
        };
        self.0.finish(folded, framed)
    }

    fn column(&self, outputs: Vec<F::Output>) -> Column {
        self.0.column(outputs)
    }

    fn rewritten(stacks: &Self::State) -> usize {
        stacks.rewritten
    }

    fn resume(rewritten: usize) -> Self::State {
        Stacks { rewritten, running: None }
    }
}
