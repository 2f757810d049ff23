//! `min(x)` and `max(x)` of any type. Text is ordered by its bytes.
//!
//! Stored: the byte 0 if there was no value; else the byte 1 and the value. That is a number (see
//! `number`; times in microseconds, booleans as 0 or 1), or text after its length as a varint.

use std::cmp::Ordering;
use std::marker::PhantomData;

use super::encoded::{Encoded, decode, from_integer};
use super::number::{Number, load_flag};
use super::{Aggregate, Argument, Measure, exactly};
use crate::codec::{Corrupt, Put, Reader};
use crate::value::{DataType, Value};

pub(super) fn bind<const MAX: bool>(arguments: &[Argument]) -> Result<Aggregate, String> {
    let [Argument { data_type, .. }] = *exactly(arguments)?;
    Ok(match data_type {
        DataType::Text => Aggregate::new(TextExtreme::<MAX>, data_type),
        DataType::Float => Aggregate::new(Extreme::<f64, MAX>(data_type, PhantomData), data_type),
        _ => Aggregate::new(Extreme::<i64, MAX>(data_type, PhantomData), data_type),
    })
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

    fn finish(&self, best: &Option<N>) -> Value {
        match best.map_or(Value::Null, N::value) {
            Value::Int(integer) => from_integer(self.0, integer as i64),
            other => other,
        }
    }
}

#[derive(Debug, Clone)]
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
