//! `approx_quantile(x, q)`: the value at rank `ceil(q * count)`, within 1%.
//!
//! As in DDSketch, values are counted in buckets of equal relative width. Here a value's bucket is
//! the value rounded to seven significant bits: that is off by at most 1/128, takes no logarithm,
//! is the same on every CPU, and keeps integers up to 128 exact. A doubling spans 64 buckets and
//! all of DOUBLE under 270,000, so none is ever collapsed and the promise holds at every rank.
//!
//! `sketches-ddsketch` is about as fast, but it collapses buckets, and takes 1.2 kB for a group of
//! one value where this takes 56 bytes.
//!
//! Stored: the count, a varint. Unless it is 0: the lowest value, a DOUBLE, and the number of
//! buckets, a varint, which is 0 if all the values are equal. Unless that is 0: the highest value,
//! then for each bucket in ascending order its key less the previous one (or 0) as a zigzag
//! varint, and its count as a varint.

use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::Arc;

use super::number::{Scalar, not_a_number};
use super::sliding::{Accumulator, Ring, double_column, doubles, sortable};
use super::{Aggregate, Argument, Growth, Measure, exactly};
use crate::batch::Column;
use crate::codec::{Corrupt, Put, Reader};
use crate::value::{DataType, Value};

/// Of a DOUBLE's 52 bits of fraction, six are kept.
const DROPPED_BITS: u32 = 46;
/// Subnormal numbers lack significant bits, so small ones are scaled by 2^64 before rounding.
/// The keys of the rest are raised to match.
const SCALE: f64 = (1u128 << 64) as f64;
const SCALE_KEYS: i32 = 64 * 64;
const HIGHEST_KEY: i32 = (f64::INFINITY.to_bits() >> DROPPED_BITS) as i32 + SCALE_KEYS;
/// How many new entries may wait to be settled (sorted and merged), on top of a multiple of the rest.
const SPARE_ENTRIES: usize = 32;

pub(super) fn bind(arguments: &[Argument]) -> Result<Aggregate, String> {
    let [x, q] = exactly(arguments)?;
    if !x.data_type.is_number() {
        return Err(not_a_number(x.data_type));
    }
    let q = q.constant.as_ref().and_then(Value::as_f64).filter(|q| (0.0..=1.0).contains(q));
    let q = q.ok_or("needs a constant from 0 to 1 as its second argument")?;
    let exact = Aggregate::new(ApproxQuantile { q }, DataType::Float).slides(ApproxQuantile { q });
    Ok(Aggregate { relative_error: Some(0.01), growth: Growth::UpTo(600), ..exact })
}

pub(super) fn bind_median(arguments: &[Argument]) -> Result<Aggregate, String> {
    let [x] = exactly(arguments)?;
    bind(&[x.clone(), Argument { data_type: DataType::Float, constant: Some(Value::Float(0.5)) }])
}

/// `ceil(q * count)` for `q` as it was written. The product of the floats can fall on the wrong side of
/// a whole number (0.55 * 100 is 55.00000000000001), but 55 / 100 rounds to the very float that 0.55 does.
fn rank(q: f64, count: u64) -> u64 {
    let near = (q * count as f64).round();
    near as u64 + u64::from(near / (count as f64) < q)
}

/// Keys are ordered as their values are. Zero has the key 0.
#[inline]
fn key_of(value: f64) -> i32 {
    let rounded = |size: f64| ((size.to_bits() + (1 << (DROPPED_BITS - 1))) >> DROPPED_BITS) as i32;
    let size = value.abs();
    let key = if size.is_normal() { rounded(size) + SCALE_KEYS } else { rounded(size * SCALE) };
    if value < 0.0 { -key } else { key }
}

fn value_of(key: i32) -> f64 {
    let unrounded = |key: i32| f64::from_bits((key as u64) << DROPPED_BITS);
    let size = match key.abs() {
        large if large > 2 * SCALE_KEYS => unrounded(large - SCALE_KEYS),
        small => unrounded(small) / SCALE,
    };
    size.copysign(key.into())
}

#[derive(Debug, Clone, PartialEq)]
struct ApproxQuantile {
    q: f64,
}

#[derive(Default)]
struct Histogram {
    count: u64,
    /// The extremes keep a result from passing `min(x)` or `max(x)`.
    lowest: f64,
    highest: f64,
    /// Keys and counts, appended as they come. Empty while all the values are equal.
    buckets: Vec<(i32, u64)>,
    /// How many were left when they were last settled.
    settled: usize,
}

impl Histogram {
    #[inline]
    fn add_equal(&mut self, value: f64, count: u64) {
        if self.buckets.is_empty() && (self.count == 0 || self.lowest == value) {
            (self.lowest, self.highest) = (value, value);
            self.count = self.count.saturating_add(count);
        } else {
            self.widen(value, value, count);
            self.add_to_bucket(key_of(value), count);
        }
    }

    /// Takes in `count` values from `lowest` to `highest`, which the caller then puts in buckets.
    #[inline]
    fn widen(&mut self, lowest: f64, highest: f64, count: u64) {
        if self.count == 0 {
            (self.lowest, self.highest) = (lowest, highest);
        } else if self.buckets.is_empty() {
            self.add_to_bucket(key_of(self.lowest), self.count);
        }
        self.lowest = self.lowest.min(lowest);
        self.highest = self.highest.max(highest);
        self.count = self.count.saturating_add(count);
    }

    #[inline]
    fn add_to_bucket(&mut self, key: i32, count: u64) {
        self.buckets.push((key, count));
        if self.buckets.len() >= 2 * self.settled + SPARE_ENTRIES {
            settle(&mut self.buckets);
            self.settled = self.buckets.len();
        }
    }

    fn ascending(&self) -> Vec<(i32, u64)> {
        let mut buckets = self.buckets.clone();
        settle(&mut buckets);
        buckets
    }
}

/// Leaves each key once, in order.
#[inline(never)]
fn settle(buckets: &mut Vec<(i32, u64)>) {
    /// Counting into an array beats sorting while it has up to this many places an entry.
    const PLACES_PER_ENTRY: usize = 8;
    let keys = || buckets.iter().map(|(key, _)| *key);
    let (Some(lowest), Some(highest)) = (keys().min(), keys().max()) else { return };
    let places = (highest - lowest) as usize + 1;
    if places <= PLACES_PER_ENTRY * buckets.len() {
        let mut counts = vec![0u64; places];
        for &(key, count) in &*buckets {
            let total = &mut counts[(key - lowest) as usize];
            *total = total.saturating_add(count);
        }
        // Every place is written and only used ones are kept, which needs no branch.
        let mut kept = 0;
        for (key, count) in (lowest..).zip(counts) {
            buckets[kept] = (key, count);
            kept += usize::from(count > 0);
        }
        buckets.truncate(kept);
    } else {
        buckets.sort_by_key(|(key, _)| *key);
        buckets.dedup_by(|(key, count), (kept_key, total)| {
            *total = total.saturating_add(if key == kept_key { *count } else { 0 });
            key == kept_key
        });
    }
}

fn read_value(stored: &mut Reader) -> Result<f64, Corrupt> {
    let value = stored.f64()?;
    if value.is_finite() { Ok(value) } else { Err(Corrupt("a quantile's bound is not finite")) }
}

/// Reads one stored state, into `histogram` if there is one.
fn read(stored: &mut Reader, mut histogram: Option<&mut Histogram>) -> Result<(), Corrupt> {
    let count = stored.varint()?;
    if count == 0 {
        return Ok(());
    }
    let lowest = read_value(stored)?;
    let buckets = stored.count()?;
    let highest = if buckets == 0 { lowest } else { read_value(stored)? };
    match &mut histogram {
        Some(histogram) if buckets == 0 => histogram.add_equal(lowest, count),
        Some(histogram) => histogram.widen(lowest, highest, count),
        None => {}
    }
    let mut key = 0i64;
    for _ in 0..buckets {
        key = key.saturating_add(stored.signed()?);
        let count = stored.varint()?;
        if key.unsigned_abs() > HIGHEST_KEY as u64 || count == 0 {
            return Err(Corrupt("a quantile's bucket is out of range"));
        }
        if let Some(histogram) = &mut histogram {
            histogram.add_to_bucket(key as i32, count);
        }
    }
    Ok(())
}

impl Measure for ApproxQuantile {
    type Input = f64;
    type State = Histogram;

    #[inline]
    fn add(&self, histogram: &mut Histogram, value: f64) {
        histogram.add_equal(value, 1);
    }

    fn merge(&self, histogram: &mut Histogram, other: &Histogram) {
        if !other.buckets.is_empty() {
            histogram.widen(other.lowest, other.highest, other.count);
            other.buckets.iter().for_each(|&(key, count)| histogram.add_to_bucket(key, count));
        } else if other.count > 0 {
            histogram.add_equal(other.lowest, other.count);
        }
    }

    fn store(&self, histogram: &Histogram, out: &mut Vec<u8>) {
        out.put_varint(histogram.count);
        if histogram.count == 0 {
            return;
        }
        out.put_f64(histogram.lowest);
        let buckets = histogram.ascending();
        out.put_varint(buckets.len() as u64);
        if !buckets.is_empty() {
            out.put_f64(histogram.highest);
        }
        let mut previous = 0;
        for (key, count) in buckets {
            out.put_signed((key - previous).into());
            out.put_varint(count);
            previous = key;
        }
    }

    fn load(&self, histogram: &mut Histogram, stored: &mut Reader) -> Result<(), Corrupt> {
        read(stored, Some(histogram))
    }

    fn skip(&self, stored: &mut Reader) -> Result<(), Corrupt> {
        read(stored, None)
    }

    fn finish(&self, histogram: &Histogram) -> Value {
        let Histogram { count, lowest, highest, .. } = *histogram;
        let result = match rank(self.q, count) {
            _ if count == 0 => return Value::Null,
            rank if rank >= count => highest,
            0 | 1 => lowest,
            mut rank => {
                let bucket = histogram.ascending().into_iter().find(|(_, count)| {
                    rank = rank.saturating_sub(*count);
                    rank == 0
                });
                bucket.map_or(highest, |(key, _)| value_of(key).max(lowest).min(highest))
            }
        };
        result.value()
    }

    #[inline]
    fn heap_bytes(histogram: &Histogram) -> usize {
        histogram.buckets.capacity() * size_of::<(i32, u64)>()
    }
}

/// A frame's values. The cursor stays on the last answer, which a row seldom moves by over a bucket.
#[derive(Default)]
struct Buckets {
    counts: BTreeMap<i64, usize>,
    cursor: i64,
    below_cursor: usize,
}

/// In a frame, values are cut to eleven significant bits. That is within 0.1%, keeps integers up to
/// 2,048 exact, and bounds the buckets however long the frame is.
impl Accumulator for ApproxQuantile {
    type Item = i64;
    type State = Buckets;
    type Output = f64;

    fn items(&self, arguments: &[Arc<Column>], _: usize) -> Vec<i64> {
        const DROPPED: u64 = (1 << 42) - 1;
        let bucket =
            |number: f64| number.to_bits() & if number.is_subnormal() { !0 } else { !DROPPED };
        doubles(&arguments[0]).into_iter().map(|number| sortable(bucket(number) as i64)).collect()
    }

    fn enter(&self, buckets: &mut Buckets, bucket: &i64) {
        *buckets.counts.entry(*bucket).or_default() += 1;
        buckets.below_cursor += usize::from(*bucket < buckets.cursor);
    }

    fn leave(&self, buckets: &mut Buckets, ring: &mut Ring<i64>, _: usize) {
        if let Entry::Occupied(mut entry) = buckets.counts.entry(ring[0].1) {
            *entry.get_mut() -= 1;
            if *entry.get() == 0 {
                entry.remove();
            }
        }
        buckets.below_cursor -= usize::from(ring[0].1 < buckets.cursor);
    }

    fn result(&self, buckets: &mut Buckets, _: &Ring<i64>, framed: usize) -> f64 {
        let Buckets { counts, cursor, below_cursor } = buckets;
        let rank = rank(self.q, framed as u64).max(1) as usize;
        for (bucket, count) in counts.range(..*cursor).rev() {
            if *below_cursor < rank {
                break;
            }
            (*cursor, *below_cursor) = (*bucket, *below_cursor - count);
        }
        for (bucket, count) in counts.range(*cursor..) {
            *cursor = *bucket;
            if *below_cursor + count >= rank {
                return f64::from_bits(sortable(*bucket) as u64);
            }
            *below_cursor += count;
        }
        f64::NAN
    }

    fn column(&self, outputs: Vec<f64>) -> Column {
        double_column(outputs)
    }

    fn extra_bytes(_: &i64) -> usize {
        32
    }
}
