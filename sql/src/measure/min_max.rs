//! `min(x)` and `max(x)` of any type, which for a BOOLEAN are `bool_and` and `bool_or`. Text is ordered by its
//! bytes.
//!
//! Stored: the byte 0 if there was no value; else the byte 1 and the value. That is a number (see
//! `number`; times in microseconds, booleans as 0 or 1), or text after its length as a varint.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::Arc;

use super::encoded::{Encoded, decode, from_integer};
use super::number::{Number, load_flag, widen_optional};
use super::sliding::{Accumulator, Cell, Fold, Ring, TwoStacks, cell_column, from_word, words};
use super::{Aggregate, Argument, Measure, Running, Tally, Widened, exactly};
use crate::batch::Column;
use crate::codec::{Corrupt, Put, Reader};
use crate::value::{DataType, Value};

pub(super) fn bind<const MAX: bool>(arguments: &[Argument]) -> Result<Aggregate, String> {
    let [Argument { data_type, .. }] = *exactly(arguments)?;
    let sliding = TwoStacks(WordExtreme::<MAX>(data_type));
    Ok(match data_type {
        DataType::Text => Aggregate::new(TextExtreme::<MAX>, data_type).slides(TextExtreme::<MAX>),
        DataType::Float => {
            Aggregate::new(Extreme::<f64, MAX>(data_type, PhantomData), data_type).slides(sliding)
        }
        _ => Aggregate::new(Extreme::<i64, MAX>(data_type, PhantomData), data_type).slides(sliding),
    })
}

pub(super) fn bind_boolean<const MAX: bool>(arguments: &[Argument]) -> Result<Aggregate, String> {
    match exactly(arguments)? {
        [Argument { data_type: DataType::Bool, .. }] => bind::<MAX>(arguments),
        [other] => Err(format!("needs a BOOLEAN, not {}", other.data_type)),
    }
}

pub(super) static RUNNING_MIN: Running =
    Running { add: keep_best::<false>, finish: |tally| tally.value.clone() };
pub(super) static RUNNING_MAX: Running = Running { add: keep_best::<true>, ..RUNNING_MIN };

fn keep_best<const MAX: bool>(tally: &mut Tally, value: &Value) {
    if tally.value.is_null() || beats::<MAX>(value.order(&tally.value)) {
        tally.value = value.clone();
    }
}

#[inline]
fn beats<const MAX: bool>(challenger: Ordering) -> bool {
    if MAX { challenger.is_gt() } else { challenger.is_lt() }
}

#[derive(Debug, Clone)]
struct Extreme<N, const MAX: bool>(DataType, PhantomData<N>);

impl<N: Number, const MAX: bool> Measure for Extreme<N, MAX> {
    type Input = N;
    type State = Option<N>;

    #[inline]
    fn add(&self, best: &mut Option<N>, number: N) {
        if best.is_none_or(|best| beats::<MAX>(number.order(&best))) {
            *best = Some(number);
        }
    }

    #[inline]
    fn merge(&self, best: &mut Option<N>, other: &Option<N>) {
        if let Some(other) = *other {
            self.add(best, other);
        }
    }

    fn store(&self, best: &Option<N>, out: &mut Vec<u8>) {
        out.push(best.is_some().into());
        if let Some(best) = best {
            best.store(out);
        }
    }

    #[inline]
    fn load(&self, best: &mut Option<N>, stored: &mut Reader) -> Result<(), Corrupt> {
        if load_flag(stored)? {
            self.add(best, N::load(stored)?);
        }
        Ok(())
    }

    fn widen(&self, _: &[bool], stored: &mut Reader, out: &mut Vec<u8>) -> Widened {
        widen_optional::<i64>(stored, out)
    }

    fn finish(&self, best: &Option<N>) -> Value {
        match best.map_or(Value::Null, N::value) {
            Value::Int(integer) => from_integer(self.0, integer as i64),
            other => other,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
struct TextExtreme<const MAX: bool>;

impl<const MAX: bool> Measure for TextExtreme<MAX> {
    type Input = Encoded;
    type State = Option<Vec<u8>>;

    #[inline]
    fn add(&self, best: &mut Self::State, text: &[u8]) {
        if best.as_deref().is_none_or(|best| beats::<MAX>(text.cmp(best))) {
            text.clone_into(best.get_or_insert_default());
        }
    }

    fn merge(&self, best: &mut Self::State, other: &Self::State) {
        if let Some(other) = other {
            self.add(best, other);
        }
    }

    fn store(&self, best: &Self::State, out: &mut Vec<u8>) {
        out.push(best.is_some().into());
        if let Some(best) = best {
            out.put_bytes(best);
        }
    }

    fn load(&self, best: &mut Self::State, stored: &mut Reader) -> Result<(), Corrupt> {
        if load_flag(stored)? {
            self.add(best, stored.bytes()?);
        }
        Ok(())
    }

    fn skip(&self, stored: &mut Reader) -> Result<(), Corrupt> {
        if load_flag(stored)? {
            stored.bytes()?;
        }
        Ok(())
    }

    fn finish(&self, best: &Self::State) -> Value {
        best.as_deref().map_or(Value::Null, |best| decode(DataType::Text, best))
    }

    #[inline]
    fn heap_bytes(best: &Self::State) -> usize {
        best.as_ref().map_or(0, Vec::capacity)
    }
}

impl<const MAX: bool> Accumulator for TextExtreme<MAX> {
    type Item = Cell;
    /// The texts that no later one beats, so the best is first.
    type State = VecDeque<Cell>;
    type Output = Option<Cell>;

    fn items(&self, arguments: &[Arc<Column>], _: usize) -> Vec<Cell> {
        Cell::all(&arguments[0], usize::MAX)
    }

    fn enter(&self, unbeaten: &mut Self::State, cell: &Cell) {
        let is_beaten = |earlier: &mut Cell| beats::<MAX>(cell.cmp(earlier));
        while unbeaten.pop_back_if(is_beaten).is_some() {}
        unbeaten.push_back(cell.clone());
    }

    fn leave(&self, unbeaten: &mut Self::State, ring: &mut Ring<Cell>, _: usize) {
        unbeaten.pop_front_if(|best| *best == ring[0].1);
    }

    fn result(&self, unbeaten: &mut Self::State, _: &Ring<Cell>, _: usize) -> Option<Cell> {
        unbeaten.front().cloned()
    }

    fn column(&self, cells: Vec<Option<Cell>>) -> Column {
        cell_column(cells, DataType::Text)
    }

    fn extra_bytes(cell: &Cell) -> usize {
        cell.extra_bytes()
    }
}

/// The sliding form for every type but text.
#[derive(Debug, Clone, PartialEq)]
struct WordExtreme<const MAX: bool>(DataType);

impl<const MAX: bool> Fold for WordExtreme<MAX> {
    type Item = i64;
    type Output = Option<i64>;

    fn items(&self, argument: &Column) -> Vec<i64> {
        words(argument)
    }

    #[inline]
    fn combine(&self, earlier: i64, later: i64) -> i64 {
        if MAX { earlier.max(later) } else { earlier.min(later) }
    }

    fn finish(&self, best: Option<i64>, _: usize) -> Option<i64> {
        best
    }

    fn column(&self, outputs: Vec<Option<i64>>) -> Column {
        let value = |best: Option<i64>| best.map_or(Value::Null, |word| from_word(word, self.0));
        Column::from_values(self.0, outputs.into_iter().map(value))
    }
}
