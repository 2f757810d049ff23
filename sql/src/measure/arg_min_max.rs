//! `arg_min(x, by)` and `arg_max(x, by)`; and `first(x)` and `last(x)`, whose `by` is the event's time.
//!
//! Ties go to the greater `x`, so the result does not depend on the order of rows or of merges.
//!
//! Stored: the byte 0 if there was no row; else the byte 1, `by` and `x`. Text follows its length as a
//! varint. Anything else is a zigzag varint of an integer that sorts as the value does (see `cell`).

use std::sync::Arc;

use super::input::{Input, each_valid};
use super::number::load_flag;
use super::sliding::{from_word, sortable};
use super::{Aggregate, Argument, Hit, Measure, Widened, exactly};
use crate::batch::{Column, Values};
use crate::codec::{Corrupt, Put, Reader};
use crate::value::{DataType, Value};

pub(super) fn bind<const MAX: bool>(arguments: &[Argument]) -> Result<Aggregate, String> {
    let [x, by] = exactly(arguments)?;
    let measure = ArgExtreme::<MAX> { by: by.data_type, x: x.data_type };
    Ok(Aggregate { inputs: &[0, 1], ..Aggregate::new(measure, x.data_type) })
}

pub(super) fn bind_by_time<const MAX: bool>(arguments: &[Argument]) -> Result<Aggregate, String> {
    let [x] = exactly(arguments)?;
    let measure = ArgExtreme::<MAX> { by: DataType::Time, x: x.data_type };
    Ok(Aggregate { reads_time: true, ..Aggregate::new(measure, x.data_type) })
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sortable<Text> {
    Word(i64),
    Text(Text),
}

impl<'a> Sortable<&'a str> {
    #[inline]
    fn at(column: &'a Column, row: usize) -> Self {
        match &column.values {
            Values::Bool(all) => Self::Word(all[row].into()),
            Values::Int(all) | Values::Time(all) => Self::Word(all[row]),
            Values::Float(all) => Self::Word(sortable((all[row] + 0.0).to_bits() as i64)),
            Values::Text(all) => Self::Text(all.get(row)),
        }
    }

    fn load(data_type: DataType, stored: &mut Reader<'a>) -> Result<Self, Corrupt> {
        Ok(match data_type {
            DataType::Text => Self::Text(stored.text()?),
            _ => Self::Word(stored.signed()?),
        })
    }

    fn owned(self) -> Sortable<Box<str>> {
        match self {
            Self::Word(word) => Sortable::Word(word),
            Self::Text(text) => Sortable::Text(text.into()),
        }
    }
}

impl Sortable<Box<str>> {
    #[inline]
    fn borrowed(&self) -> Sortable<&str> {
        match self {
            Self::Word(word) => Sortable::Word(*word),
            Self::Text(text) => Sortable::Text(text),
        }
    }
}

/// A row's `by` and `x`, unless either is NULL.
struct Pair;

impl Input for Pair {
    type Item<'a> = [Sortable<&'a str>; 2];

    #[inline]
    fn each(hits: &[Hit], columns: &[Arc<Column>], mut visit: impl FnMut(Hit, Self::Item<'_>)) {
        let (x, by) = (&columns[0], &columns[1]);
        each_valid(hits, x, |hit, row| {
            if by.is_valid(row) {
                visit(hit, [Sortable::at(by, row), Sortable::at(x, row)]);
            }
        });
    }
}

#[derive(Debug, Clone)]
struct ArgExtreme<const MAX: bool> {
    by: DataType,
    x: DataType,
}

impl<const MAX: bool> Measure for ArgExtreme<MAX> {
    type Input = Pair;
    type State = Option<[Sortable<Box<str>>; 2]>;

    #[inline]
    fn add(&self, best: &mut Self::State, [by, x]: [Sortable<&str>; 2]) {
        let wins = best.as_ref().is_none_or(|[best_by, best_x]| {
            let order = by.cmp(&best_by.borrowed());
            if MAX { order } else { order.reverse() }
                .then_with(|| x.cmp(&best_x.borrowed()))
                .is_gt()
        });
        if wins {
            *best = Some([by.owned(), x.owned()]);
        }
    }

    fn merge(&self, best: &mut Self::State, other: &Self::State) {
        if let Some(other) = other {
            self.add(best, other.each_ref().map(Sortable::borrowed));
        }
    }

    fn store(&self, best: &Self::State, out: &mut Vec<u8>) {
        out.push(best.is_some().into());
        for part in best.iter().flatten() {
            match part {
                Sortable::Word(word) => out.put_signed(*word),
                Sortable::Text(text) => out.put_bytes(text.as_bytes()),
            }
        }
    }

    fn load(&self, best: &mut Self::State, stored: &mut Reader) -> Result<(), Corrupt> {
        if load_flag(stored)? {
            self.add(best, [Sortable::load(self.by, stored)?, Sortable::load(self.x, stored)?]);
        }
        Ok(())
    }

    fn widen(&self, widened: &[bool], stored: &mut Reader, out: &mut Vec<u8>) -> Widened {
        let mut best = None;
        self.load(&mut best, stored)?;
        for (part, input) in best.iter_mut().flatten().zip([1, 0]) {
            if let (Sortable::Word(word), Some(true)) = (part, widened.get(input)) {
                *word = sortable((*word as f64).to_bits() as i64);
            }
        }
        self.store(&best, out);
        Ok(())
    }

    fn finish(&self, best: &Self::State) -> Value {
        match best {
            None => Value::Null,
            Some([_, Sortable::Word(word)]) => from_word(*word, self.x),
            Some([_, Sortable::Text(text)]) => Value::Text(text.to_string()),
        }
    }

    #[inline]
    fn heap_bytes(best: &Self::State) -> usize {
        let bytes = |part: &_| if let Sortable::<Box<str>>::Text(it) = part { it.len() } else { 0 };
        best.iter().flatten().map(bytes).sum()
    }
}
