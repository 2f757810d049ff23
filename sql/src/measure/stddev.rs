//! `stddev(x)`: the sample standard deviation, by Welford's update and Chan's merge.
//!
//! Values are taken as offsets from a group's first one, so a small spread among huge numbers
//! (nanosecond clocks, say) keeps its digits.
//!
//! Stored: the count, a varint; from one value on, the origin (see `number`); from two on, the
//! mean offset and the sum of squared deviations, as DOUBLEs.

use std::marker::PhantomData;

use super::number::{Number, Scalar, not_a_number};
use super::sliding::{Fold, TwoStacks, double_column, from_word, words};
use super::{Aggregate, Argument, Measure, Widened, exactly};
use crate::batch::Column;
use crate::codec::{Corrupt, Put, Reader};
use crate::stored::stored_fields;
use crate::value::{DataType, Value};

pub(super) fn bind(arguments: &[Argument]) -> Result<Aggregate, String> {
    let [x] = exactly(arguments)?;
    let stddev = match x.data_type {
        DataType::Int => Aggregate::new(Stddev::<i64>(PhantomData), DataType::Float),
        DataType::Float => Aggregate::new(Stddev::<f64>(PhantomData), DataType::Float),
        other => return Err(not_a_number(other)),
    };
    Ok(stddev.slides(TwoStacks(SlidingStddev(x.data_type))))
}

#[derive(Debug, Clone)]
struct Stddev<N>(PhantomData<N>);

#[derive(Clone, Copy, Default)]
struct Moments<N> {
    count: u64,
    origin: N,
    mean_offset: f64,
    squared_deviations: f64,
}

impl<N: Number> Measure for Stddev<N> {
    type Input = N;
    type State = Moments<N>;

    #[inline]
    fn add(&self, moments: &mut Moments<N>, number: N) {
        self.merge(moments, &Moments { count: 1, origin: number, ..Moments::default() });
    }

    #[inline]
    fn merge(&self, moments: &mut Moments<N>, other: &Moments<N>) {
        if moments.count == 0 {
            *moments = *other;
        } else if other.count > 0 {
            let (ours, theirs) = (moments.count as f64, other.count as f64);
            let gap = other.origin.offset_from(moments.origin) + other.mean_offset;
            let gap = gap - moments.mean_offset;
            let shift = gap * (theirs / (ours + theirs));
            moments.count = moments.count.saturating_add(other.count);
            moments.mean_offset += shift;
            moments.squared_deviations += other.squared_deviations + gap * shift * ours;
        }
    }

    fn store(&self, moments: &Moments<N>, out: &mut Vec<u8>) {
        out.put_varint(moments.count);
        if moments.count > 0 {
            moments.origin.store(out);
        }
        if moments.count > 1 {
            out.put_f64(moments.mean_offset);
            out.put_f64(moments.squared_deviations);
        }
    }

    fn load(&self, moments: &mut Moments<N>, stored: &mut Reader) -> Result<(), Corrupt> {
        let mut other = Moments { count: stored.varint()?, ..Moments::default() };
        if other.count > 0 {
            other.origin = N::load(stored)?;
        }
        if other.count > 1 {
            other.mean_offset = stored.f64()?;
            other.squared_deviations = stored.f64()?;
        }
        self.merge(moments, &other);
        Ok(())
    }

    fn widen(&self, _: &[bool], stored: &mut Reader, out: &mut Vec<u8>) -> Widened {
        let mut moments = Moments::default();
        Stddev::<i64>(PhantomData).load(&mut moments, stored)?;
        let Moments { count, origin, mean_offset, squared_deviations } = moments;
        let widened = Moments { count, origin: origin as f64, mean_offset, squared_deviations };
        Stddev::<f64>(PhantomData).store(&widened, out);
        Ok(())
    }

    fn finish(&self, moments: &Moments<N>) -> Value {
        match moments.count {
            0 | 1 => Value::Null,
            count => (moments.squared_deviations / (count - 1) as f64).sqrt().value(),
        }
    }
}

/// The sliding form, for numbers of this type.
#[derive(Debug, Clone, PartialEq)]
struct SlidingStddev(pub DataType);

/// As [`Moments`], in the form that a rule's state stores.
#[derive(Clone, Copy)]
struct FrameMoments {
    count: f64,
    origin_word: i64,
    mean_offset: f64,
    squared_deviations: f64,
}

stored_fields!(FrameMoments: count, origin_word, mean_offset, squared_deviations);

impl Fold for SlidingStddev {
    type Item = FrameMoments;
    type Output = f64;

    fn items(&self, argument: &Column) -> Vec<FrameMoments> {
        let alone = |origin_word| FrameMoments {
            count: 1.0,
            origin_word,
            mean_offset: 0.0,
            squared_deviations: 0.0,
        };
        words(argument).into_iter().map(alone).collect()
    }

    fn combine(&self, earlier: FrameMoments, later: FrameMoments) -> FrameMoments {
        let origins =
            match (from_word(earlier.origin_word, self.0), from_word(later.origin_word, self.0)) {
                (Value::Float(earlier), Value::Float(later)) => later - earlier,
                _ => (i128::from(later.origin_word) - i128::from(earlier.origin_word)) as f64,
            };
        let (gap, count) =
            (origins + later.mean_offset - earlier.mean_offset, earlier.count + later.count);
        let shift = gap * (later.count / count);
        FrameMoments {
            count,
            origin_word: earlier.origin_word,
            mean_offset: earlier.mean_offset + shift,
            squared_deviations: earlier.squared_deviations
                + later.squared_deviations
                + gap * shift * earlier.count,
        }
    }

    fn finish(&self, moments: Option<FrameMoments>, _: usize) -> f64 {
        moments
            .map_or(f64::NAN, |moments| (moments.squared_deviations / (moments.count - 1.0)).sqrt())
    }

    fn column(&self, outputs: Vec<f64>) -> Column {
        double_column(outputs)
    }
}
