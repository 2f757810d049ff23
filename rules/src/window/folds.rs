//! The functions whose state is a few numbers: `count`, `sum`, `avg`, `min`, `max` and `stddev`.
//!
//! Only integers are taken out again by subtraction. With DOUBLEs that would leave the rounding of a
//! huge value behind long after it had gone, so they, and the functions with no inverse, use [`TwoStacks`].

use std::sync::Arc;

use cougar_sql::batch::{Column, Values};
use cougar_sql::value::{DataType, Value};

use super::slider::{Accumulator, Ring};
use crate::stored::{Stored, stored_fields};

/// Turns the bits of a DOUBLE into an integer that sorts as it does, and back.
pub(super) fn sortable(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

/// Any column but text, as integers that sort as its values do.
pub(super) fn words(column: &Column) -> Vec<i64> {
    match &column.values {
        Values::Bool(all) => all.iter().map(|flag| i64::from(*flag)).collect(),
        Values::Int(all) | Values::Time(all) => all.clone(),
        Values::Float(all) => {
            all.iter().map(|number| sortable((number + 0.0).to_bits() as i64)).collect()
        }
        Values::Text(_) => Vec::new(),
    }
}

pub(super) fn from_word(word: i64, data_type: DataType) -> Value {
    match data_type {
        DataType::Bool => Value::Bool(word != 0),
        DataType::Float => Value::Float(f64::from_bits(sortable(word) as u64)),
        DataType::Time => Value::Time(word),
        _ => Value::Int(word.into()),
    }
}

pub(super) fn doubles(column: &Column) -> Vec<f64> {
    match &column.values {
        Values::Float(all) => all.clone(),
        Values::Int(all) => all.iter().map(|number| *number as f64).collect(),
        _ => Vec::new(),
    }
}

/// NULL wherever a number is not finite.
pub(super) fn double_column(mut numbers: Vec<f64>) -> Column {
    let all_finite = numbers.iter().fold(true, |all, number| all & number.is_finite());
    let clear = |number: &mut f64| number.is_finite() || std::mem::take(number).is_finite();
    let valid = (!all_finite).then(|| numbers.iter_mut().map(clear).collect());
    Column { values: Values::Float(numbers), valid }
}

pub(super) struct Count;

impl Accumulator for Count {
    type Item = ();
    type State = ();
    type Output = i64;

    fn items(&self, _: &[Arc<Column>], rows: usize) -> Vec<()> {
        vec![(); rows]
    }

    fn enter(&self, (): &mut (), (): &()) {}

    fn leave(&self, (): &mut (), _: &mut Ring<()>, _: usize) {}

    fn result(&self, (): &mut (), _: &Ring<()>, framed: usize) -> i64 {
        framed as i64
    }

    fn column(&self, counts: Vec<i64>) -> Column {
        Values::Int(counts).into()
    }
}

pub(super) struct IntegerSum {
    pub mean: bool,
}

impl Accumulator for IntegerSum {
    type Item = i64;
    type State = i128;
    type Output = (i128, usize);

    fn items(&self, arguments: &[Arc<Column>], _: usize) -> Vec<i64> {
        words(&arguments[0])
    }

    fn enter(&self, total: &mut i128, number: &i64) {
        *total += i128::from(*number);
    }

    fn leave(&self, total: &mut i128, ring: &mut Ring<i64>, _: usize) {
        *total -= i128::from(ring[0].1);
    }

    fn result(&self, total: &mut i128, _: &Ring<i64>, framed: usize) -> (i128, usize) {
        (*total, framed)
    }

    fn column(&self, totals: Vec<(i128, usize)>) -> Column {
        if self.mean {
            return double_column(
                totals.iter().map(|(total, count)| *total as f64 / *count as f64).collect(),
            );
        }
        let sum = |(total, count)| if count == 0 { Value::Null } else { Value::Int(total) };
        Column::from_values(DataType::Int, totals.into_iter().map(sum))
    }
}

/// An associative way to combine rows.
pub(super) trait Fold: Send + 'static {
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
pub(super) struct TwoStacks<F>(pub F);

pub(super) struct Stacks<Item> {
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

pub(super) struct FloatSum {
    pub mean: bool,
}

impl Fold for FloatSum {
    type Item = f64;
    type Output = f64;

    fn items(&self, argument: &Column) -> Vec<f64> {
        doubles(argument)
    }

    #[inline]
    fn combine(&self, earlier: f64, later: f64) -> f64 {
        earlier + later
    }

    #[inline]
    fn finish(&self, total: Option<f64>, rows: usize) -> f64 {
        total.map_or(f64::NAN, |total| if self.mean { total / rows as f64 } else { total })
    }

    fn column(&self, outputs: Vec<f64>) -> Column {
        double_column(outputs)
    }
}

pub(super) struct Extreme {
    pub greatest: bool,
    pub data_type: DataType,
}

impl Fold for Extreme {
    type Item = i64;
    type Output = Option<i64>;

    fn items(&self, argument: &Column) -> Vec<i64> {
        words(argument)
    }

    #[inline]
    fn combine(&self, earlier: i64, later: i64) -> i64 {
        if self.greatest { earlier.max(later) } else { earlier.min(later) }
    }

    fn finish(&self, best: Option<i64>, _: usize) -> Option<i64> {
        best
    }

    fn column(&self, outputs: Vec<Option<i64>>) -> Column {
        let value =
            |best: Option<i64>| best.map_or(Value::Null, |word| from_word(word, self.data_type));
        Column::from_values(self.data_type, outputs.into_iter().map(value))
    }
}

/// The sample standard deviation of numbers of this type, by Chan's merge.
pub(super) struct Stddev(pub DataType);

/// Offsets from one of the values keep the digits of a small spread among huge numbers.
#[derive(Clone, Copy)]
pub(super) struct Moments {
    count: f64,
    origin_word: i64,
    mean_offset: f64,
    squared_deviations: f64,
}

stored_fields!(Moments: count, origin_word, mean_offset, squared_deviations);

impl Fold for Stddev {
    type Item = Moments;
    type Output = f64;

    fn items(&self, argument: &Column) -> Vec<Moments> {
        let alone = |origin_word| Moments {
            count: 1.0,
            origin_word,
            mean_offset: 0.0,
            squared_deviations: 0.0,
        };
        words(argument).into_iter().map(alone).collect()
    }

    fn combine(&self, earlier: Moments, later: Moments) -> Moments {
        let origins =
            match (from_word(earlier.origin_word, self.0), from_word(later.origin_word, self.0)) {
                (Value::Float(earlier), Value::Float(later)) => later - earlier,
                _ => (i128::from(later.origin_word) - i128::from(earlier.origin_word)) as f64,
            };
        let (gap, count) =
            (origins + later.mean_offset - earlier.mean_offset, earlier.count + later.count);
        let shift = gap * (later.count / count);
        Moments {
            count,
            origin_word: earlier.origin_word,
            mean_offset: earlier.mean_offset + shift,
            squared_deviations: earlier.squared_deviations
                + later.squared_deviations
                + gap * shift * earlier.count,
        }
    }

    fn finish(&self, moments: Option<Moments>, _: usize) -> f64 {
        moments
            .map_or(f64::NAN, |moments| (moments.squared_deviations / (moments.count - 1.0)).sqrt())
    }

    fn column(&self, outputs: Vec<f64>) -> Column {
        double_column(outputs)
    }
}
