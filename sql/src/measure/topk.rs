//! `topk(x, k [, weight])`: the heaviest values, by a Misra–Gries summary of `50 k` counters.
//!
//! When a summary settles with more values than that, the weight of the heaviest one that does not
//! fit is subtracted from all, and the `50 k` heaviest stay. That takes the amount from over `50 k`
//! counters, so all the subtractions together come to less than the total weight over `50 k`,
//! however summaries are merged. A counter reports all the weight that it saw, and its error is
//! only what was subtracted in its absence: steady leaders have none.
//!
//! The frequent-items sketch of `datasketches` has no DOUBLE weights, and took about twice the CPU
//! time a row over 10,000 skewed groups of URLs.
//!
//! Stored: the length in bytes of the rest, a varint, which is 0 for no values. Then the amount
//! subtracted, and for each value: the value (see `encoded`) after its length as a varint, the
//! weight seen and, unless the amount subtracted is 0, the weight lost. Weights are integers, or
//! DOUBLEs if the `weight` argument is one (see `number`).

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt::Debug;
use std::marker::PhantomData;
use std::sync::Arc;

use ahash::AHashMap;

use super::encoded::{Encoded, decode, double_word, each_counted, with_bytes};
use super::input::Input;
use super::number::{Number, Scalar};
use super::sliding::{Accumulator, Cell, Ring};
use super::states::put_with_length;
use super::value_list::{Payload, ValueList};
use super::{Aggregate, Argument, Growth, Hit, Measure, Widened, wrong_count};
use crate::batch::Column;
use crate::codec::{Corrupt, Put, Reader};
use crate::value::{DataType, MAX_KEY_BYTES, TopItem, Value};

const COUNTERS_PER_ITEM: usize = 50;
/// A summary settles when it has this many times the records that it last kept.
const GROWTH: usize = 3;
const MAX_K: usize = 1_000;

pub(super) fn bind(arguments: &[Argument]) -> Result<Aggregate, String> {
    let (x, k, weight) = match arguments {
        [x, k] => (x, k, None),
        [x, k, weight] => (x, k, Some(weight.data_type)),
        _ => return Err(wrong_count(arguments)),
    };
    let k = match k.constant {
        Some(Value::Int(k)) if (1..=MAX_K as i128).contains(&k) => k as usize,
        _ => return Err(format!("needs a constant integer from 1 to {MAX_K} as its k")),
    };
    let sliding = SlidingTopK { k, data_type: x.data_type, whole: weight != Some(DataType::Float) };
    match weight {
        None => Ok(TopK::<Once>::aggregate(x.data_type, k, &[0]).slides(sliding)),
        Some(DataType::Int) => {
            Ok(TopK::<By<i64>>::aggregate(x.data_type, k, &[0, 2]).slides(sliding))
        }
        Some(DataType::Float) => {
            Ok(TopK::<By<f64>>::aggregate(x.data_type, k, &[0, 2]).slides(sliding))
        }
        Some(other) => Err(format!("needs a BIGINT or DOUBLE as its weight, not {other}")),
    }
}

/// What each row weighs.
trait Weighing: Clone + Debug + Send + Sync + 'static {
    type Weight: Scalar + Payload;

    /// Visits the values of the rows that count, each with its weight.
    fn each(hits: &[Hit], columns: &[Arc<Column>], visit: impl FnMut(Hit, &[u8], Self::Weight));
}

#[derive(Debug, Clone)]
struct Once;

impl Weighing for Once {
    type Weight = i64;

    #[inline]
    fn each(hits: &[Hit], columns: &[Arc<Column>], mut visit: impl FnMut(Hit, &[u8], i64)) {
        each_counted(hits, columns, |hit, value, count| visit(hit, value, count.into()));
    }
}

/// The number in the second column.
#[derive(Debug, Clone)]
struct By<N>(PhantomData<N>);

impl<N: Number<Total: Payload>> Weighing for By<N> {
    type Weight = N::Total;

    #[inline]
    fn each(hits: &[Hit], columns: &[Arc<Column>], mut visit: impl FnMut(Hit, &[u8], N::Total)) {
        let Some(weights) = N::column(&columns[1].values) else { return };
        Encoded::each(hits, columns, |hit, value| {
            let row = hit.row as usize;
            if columns[1].is_valid(row) && weights[row] >= N::default() {
                visit(hit, value, weights[row].into());
            }
        });
    }
}

struct Weighted<W>(PhantomData<W>);

impl<W: Weighing> Input for Weighted<W> {
    type Item<'a> = (&'a [u8], W::Weight);

    #[inline]
    fn each(hits: &[Hit], columns: &[Arc<Column>], mut visit: impl FnMut(Hit, Self::Item<'_>)) {
        W::each(hits, columns, |hit, value, weight| visit(hit, (cut(value), weight)));
    }
}

/// At most `MAX_KEY_BYTES` of a value, up to a character's end. Only text is ever longer.
#[inline]
fn cut(value: &[u8]) -> &[u8] {
    if value.len() <= MAX_KEY_BYTES {
        return value;
    }
    let starts_character = |byte: &u8| byte & 0xc0 != 0x80;
    &value[..value[..=MAX_KEY_BYTES].iter().rposition(starts_character).unwrap_or(0)]
}

#[derive(Clone, Copy, Default)]
struct Counter<T> {
    seen: T,
    /// The part of `seen` that has been subtracted.
    lost: T,
}

impl<T: Scalar> Counter<T> {
    fn remaining(self) -> T {
        self.seen.minus(self.lost)
    }
}

impl<T: Payload> Payload for Counter<T> {
    const BYTES: usize = 2 * T::BYTES;

    #[inline]
    fn read(bytes: &[u8]) -> Self {
        Self { seen: T::read(bytes), lost: T::read(&bytes[T::BYTES..]) }
    }

    #[inline]
    fn write(self, bytes: &mut [u8]) {
        self.seen.write(bytes);
        self.lost.write(&mut bytes[T::BYTES..]);
    }
}

#[derive(Clone, Default)]
struct Summary<T> {
    counters: ValueList<Counter<T>>,
    /// No value's true weight is more than this above what remains in its counter.
    subtracted: T,
}

impl<T: Scalar + Payload> Summary<T> {
    #[inline]
    fn settle_if_due(&mut self, counters: usize) {
        if self.counters.has_grown(GROWTH) {
            self.settle(counters);
        }
    }

    /// Leaves at most `counters` values, each once.
    #[inline(never)]
    fn settle(&mut self, counters: usize) {
        self.counters
            .settle(|a, b| Counter { seen: a.seen.plus(b.seen), lost: a.lost.plus(b.lost) });
        if self.counters.len() > counters {
            self.subtract_down_to(counters);
        }
    }

    fn settled(&self, counters: usize) -> Cow<'_, Self> {
        let mut summary = Cow::Borrowed(self);
        if !self.counters.is_settled() {
            summary.to_mut().settle(counters);
        }
        summary
    }

    /// Emptied counters fill the places left over, so that equal weights still give a full list.
    fn subtract_down_to(&mut self, counters: usize) {
        let mut weights = Vec::with_capacity(self.counters.len());
        weights.extend(self.counters.iter().map(|(_, counter)| counter.remaining()));
        let (heavier, &mut amount, _) = weights.select_nth_unstable_by(counters, |a, b| b.order(a));
        let mut places_left = heavier.iter().filter(|weight| weight.order(&amount).is_eq()).count();
        self.subtracted = self.subtracted.plus(amount);
        self.counters.retain(|_, counter| {
            let order = counter.remaining().order(&amount);
            if order.is_eq() {
                places_left = places_left.checked_sub(1)?;
            }
            order.is_ge().then(|| Counter { lost: counter.lost.plus(amount), ..counter })
        });
    }
}

#[derive(Debug, Clone)]
struct TopK<W> {
    value_type: DataType,
    k: usize,
    counters: usize,
    weighing: PhantomData<W>,
}

impl<W: Weighing> TopK<W> {
    fn aggregate(value_type: DataType, k: usize, inputs: &'static [usize]) -> Aggregate {
        let counters = COUNTERS_PER_ITEM * k;
        let measure = Self { value_type, k, counters, weighing: PhantomData };
        let relative_error = Some(1.0 / counters as f64);
        let growth = Growth::UpTo(6 * counters as u64);
        Aggregate { inputs, growth, relative_error, ..Aggregate::new(measure, DataType::Top) }
    }
}

impl<W: Weighing> Measure for TopK<W> {
    type Input = Weighted<W>;
    type State = Summary<W::Weight>;

    #[inline]
    fn add(&self, summary: &mut Self::State, (value, seen): (&[u8], W::Weight)) {
        summary.counters.push(value, Counter { seen, ..Counter::default() });
        summary.settle_if_due(self.counters);
    }

    fn merge(&self, summary: &mut Self::State, other: &Self::State) {
        summary.counters.extend(&other.counters);
        summary.subtracted = summary.subtracted.plus(other.subtracted);
        summary.settle_if_due(self.counters);
    }

    fn store(&self, summary: &Self::State, out: &mut Vec<u8>) {
        let summary = summary.settled(self.counters);
        if summary.counters.len() == 0 {
            return out.put_varint(0);
        }
        put_with_length(out, |out| {
            summary.subtracted.store(out);
            let has_losses = summary.subtracted != W::Weight::default();
            for (value, counter) in summary.counters.iter() {
                out.put_bytes(value);
                counter.seen.store(out);
                if has_losses {
                    counter.lost.store(out);
                }
            }
        });
    }

    fn load(&self, summary: &mut Self::State, stored: &mut Reader) -> Result<(), Corrupt> {
        let stored = &mut Reader::new(stored.bytes()?);
        if stored.is_empty() {
            return Ok(());
        }
        let (subtracted, zero) = (W::Weight::load(stored)?, W::Weight::default());
        summary.subtracted = summary.subtracted.plus(subtracted);
        while !stored.is_empty() {
            let (value, seen) = (stored.bytes()?, Scalar::load(stored)?);
            let lost = if subtracted == zero { zero } else { Scalar::load(stored)? };
            summary.counters.push(value, Counter { seen, lost });
        }
        summary.settle_if_due(self.counters);
        Ok(())
    }

    fn skip(&self, stored: &mut Reader) -> Result<(), Corrupt> {
        stored.bytes().map(drop)
    }

    fn widen(&self, widened: &[bool], stored: &mut Reader, out: &mut Vec<u8>) -> Widened {
        let (stored, mut copy) = (&mut Reader::new(stored.bytes()?), Vec::new());
        // Says whether the weight is zero.
        let copy_weight = |stored: &mut Reader, copy: &mut Vec<u8>| match widened.get(1) {
            Some(true) => {
                i128::load(stored).inspect(|it| it.to_f64().store(copy)).map(|it| it == 0)
            }
            _ => W::Weight::load(stored).inspect(|it| it.store(copy)).map(|it| it.to_f64() == 0.0),
        };
        let has_losses = !stored.is_empty() && !copy_weight(stored, &mut copy)?;
        while !stored.is_empty() {
            let value = stored.bytes()?;
            match decode(DataType::Int, value).as_f64().filter(|_| widened[0]) {
                Some(number) => with_bytes(double_word(number), |bytes| copy.put_bytes(bytes)),
                None => copy.put_bytes(value),
            }
            for _ in 0..=u8::from(has_losses) {
                copy_weight(stored, &mut copy)?;
            }
        }
        out.put_bytes(&copy);
        Ok(())
    }

    /// Equal counts are in the order of their values.
    fn finish(&self, summary: &Self::State) -> Value {
        type Entry<'a, T> = (&'a [u8], Counter<T>);
        let order = |(a, of_a): &Entry<W::Weight>, (b, of_b): &Entry<W::Weight>| {
            of_b.seen.order(&of_a.seen).then_with(|| match self.value_type {
                DataType::Text => a.cmp(b),
                other => decode(other, a).order(&decode(other, b)),
            })
        };
        let summary = summary.settled(self.counters);
        let mut top: Vec<_> = summary.counters.iter().collect();
        if top.len() > self.k {
            top.select_nth_unstable_by(self.k, order);
            top.truncate(self.k);
        }
        top.sort_unstable_by(order);
        let item = |&(bytes, Counter { seen, lost })| {
            // Rounding can take a DOUBLE's loss just past the amount subtracted.
            let error = summary.subtracted.minus(lost);
            let error = std::cmp::max_by(error, W::Weight::default(), Scalar::order);
            TopItem {
                value: decode(self.value_type, bytes),
                count: Scalar::value(seen),
                error: error.value(),
            }
        };
        Value::Top(top.iter().map(item).collect())
    }

    #[inline]
    fn heap_bytes(summary: &Self::State) -> usize {
        summary.counters.heap_bytes()
    }
}

/// The sliding form, which is exact. It gives the list as JSON text, since no column holds a list.
#[derive(Debug, Clone, PartialEq)]
struct SlidingTopK {
    k: usize,
    data_type: DataType,
    /// Whether the weights are integers.
    whole: bool,
}

/// A DOUBLE weight is held in fixed point, times this, so that subtracting it is exact.
const WEIGHT_SCALE: f64 = (1_u64 << 32) as f64;

#[derive(Default)]
struct Weights {
    /// Each value's rows and total weight.
    totals: AHashMap<Cell, (usize, i128)>,
    ranked: BTreeSet<(Reverse<i128>, Cell)>,
}

impl Weights {
    fn change(&mut self, (cell, weight): &(Cell, i128), sign: isize) {
        if *weight < 0 {
            return;
        }
        let (rows, total) = self.totals.remove(cell).unwrap_or_default();
        self.ranked.remove(&(Reverse(total), cell.clone()));
        let (rows, total) = (rows.wrapping_add_signed(sign), total + weight * sign as i128);
        if rows > 0 {
            self.totals.insert(cell.clone(), (rows, total));
            self.ranked.insert((Reverse(total), cell.clone()));
        }
    }
}

impl Accumulator for SlidingTopK {
    type Item = (Cell, i128);
    type State = Weights;
    type Output = Value;

    fn items(&self, arguments: &[Arc<Column>], _: usize) -> Vec<Self::Item> {
        let weight = |row| match arguments.get(1).map(|weights| weights.value(row)) {
            Some(Value::Int(weight)) => weight,
            Some(Value::Float(weight)) => {
                (weight.clamp(-1.0, i64::MAX as f64) * WEIGHT_SCALE).floor() as i128
            }
            _ => 1,
        };
        Cell::all(&arguments[0], MAX_KEY_BYTES).into_iter().zip((0..).map(weight)).collect()
    }

    fn enter(&self, weights: &mut Weights, item: &Self::Item) {
        weights.change(item, 1);
    }

    fn leave(&self, weights: &mut Weights, ring: &mut Ring<Self::Item>, _: usize) {
        weights.change(&ring[0].1, -1);
    }

    fn result(&self, weights: &mut Weights, _: &Ring<Self::Item>, _: usize) -> Value {
        /// Every row of a batch gets a list, so this bounds the batch's size.
        const MAX_LIST_BYTES: usize = 4 << 10;
        let number = |total: i128| {
            if self.whole { Value::Int(total) } else { Value::Float(total as f64 / WEIGHT_SCALE) }
        };
        let mut bytes = 0;
        let listed = weights.ranked.iter().take(self.k).take_while(|(_, cell)| {
            let has_room = bytes < MAX_LIST_BYTES;
            bytes += cell.extra_bytes() - 16;
            has_room
        });
        let items = listed.map(|(total, cell)| TopItem {
            value: cell.value(self.data_type),
            count: number(total.0),
            error: Value::Int(0),
        });
        serde_json::to_string(&Vec::from_iter(items)).map_or(Value::Null, Value::Text)
    }

    fn column(&self, lists: Vec<Value>) -> Column {
        Column::from_values(DataType::Text, lists)
    }

    fn extra_bytes((cell, _): &Self::Item) -> usize {
        cell.extra_bytes() + 96
    }
}
