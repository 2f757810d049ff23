//! `histogram(x, bound, ...)`: how many values are at most each bound, as in Prometheus.
//!
//! Stored: the byte 0 if there was no value. Else the byte 1; a varint for each bound and one more, which
//! counts the values above the bound before; and the sum, a DOUBLE, which Prometheus's histograms also have.

use std::sync::Arc;

use super::number::{Scalar, load_flag, not_a_number};
use super::{Aggregate, Argument, Measure, wrong_count};
use crate::codec::{Corrupt, Put, Reader};
use crate::value::{DataType, TopItem, Value};

const MAX_BOUNDS: usize = 100;

pub(super) fn bind(arguments: &[Argument]) -> Result<Aggregate, String> {
    let ([x, bounds @ ..], 2..) = (arguments, arguments.len()) else {
        return Err(wrong_count(arguments));
    };
    if !x.data_type.is_number() {
        return Err(not_a_number(x.data_type));
    }
    let written: Vec<Value> = bounds.iter().filter_map(|bound| bound.constant.clone()).collect();
    let numbers: Arc<[f64]> = written.iter().filter_map(Value::as_f64).collect();
    if numbers.len() != bounds.len() || !numbers.is_sorted_by(|a, b| a < b) {
        return Err("needs constant numbers in ascending order as its bounds".into());
    } else if numbers.len() > MAX_BOUNDS {
        return Err(format!("takes at most {MAX_BOUNDS} bounds"));
    }
    let labels = written.into_iter().chain([Value::Text("+Inf".into())]).collect();
    let histogram = Histogram { bounds: numbers, labels };
    let filled = histogram.finish(&Buckets::default());
    Ok(Aggregate { filled, ..Aggregate::new(histogram, DataType::Top) })
}

#[derive(Debug, Clone)]
struct Histogram {
    bounds: Arc<[f64]>,
    /// Each bucket's `le`.
    labels: Arc<[Value]>,
}

#[derive(Default)]
struct Buckets {
    /// Empty until the first value. They are not cumulative, so a value changes only one.
    counts: Box<[u64]>,
    sum: f64,
}

impl Histogram {
    #[inline]
    fn count(&self, buckets: &mut Buckets, place: usize, count: u64) {
        if buckets.counts.is_empty() {
            buckets.counts = vec![0; self.labels.len()].into();
        }
        buckets.counts[place] = buckets.counts[place].wrapping_add(count);
    }
}

impl Measure for Histogram {
    type Input = f64;
    type State = Buckets;

    #[inline]
    fn add(&self, buckets: &mut Buckets, number: f64) {
        self.count(buckets, self.bounds.partition_point(|bound| *bound < number), 1);
        buckets.sum += number;
    }

    fn merge(&self, buckets: &mut Buckets, other: &Buckets) {
        (0..).zip(&other.counts).for_each(|(place, count)| self.count(buckets, place, *count));
        buckets.sum += other.sum;
    }

    fn store(&self, buckets: &Buckets, out: &mut Vec<u8>) {
        out.push((!buckets.counts.is_empty()).into());
        if !buckets.counts.is_empty() {
            buckets.counts.iter().for_each(|count| out.put_varint(*count));
            buckets.sum.store(out);
        }
    }

    fn load(&self, buckets: &mut Buckets, stored: &mut Reader) -> Result<(), Corrupt> {
        if load_flag(stored)? {
            for place in 0..self.labels.len() {
                self.count(buckets, place, stored.varint()?);
            }
            buckets.sum += f64::load(stored)?;
        }
        Ok(())
    }

    fn finish(&self, buckets: &Buckets) -> Value {
        let mut total = 0;
        let items = self.labels.iter().enumerate().map(|(place, le)| {
            total += buckets.counts.get(place).map_or(0, |count| i128::from(*count));
            TopItem { value: le.clone(), count: Value::Int(total), error: Value::Null }
        });
        Value::Top(items.collect())
    }

    #[inline]
    fn heap_bytes(buckets: &Buckets) -> usize {
        size_of_val(&*buckets.counts)
    }
}
