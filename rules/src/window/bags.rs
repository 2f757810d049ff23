//! The functions that need the frame's values themselves: distinct counts, quantiles, `topk`, the
//! least or greatest text, and the first or last value. A frame holds its rows anyway, so only the quantile
//! is approximate.

use std::cmp::Reverse;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ahash::AHashMap;
use cougar_sql::batch::{Column, Values};
use cougar_sql::codec::{Corrupt, Put, Reader};
use cougar_sql::value::{DataType, MAX_KEY_BYTES, TopItem, Value};

use super::folds::{double_column, doubles, from_word, sortable, words};
use super::slider::{Accumulator, Ring};
use crate::stored::Stored;

/// A value that sorts and hashes, and is cheap to copy.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Cell {
    Word(i64),
    Text(Arc<str>),
}

impl Cell {
    fn all(column: &Column, most_bytes: usize) -> Vec<Self> {
        let Values::Text(texts) = &column.values else {
            return words(column).into_iter().map(Self::Word).collect();
        };
        let cell = |text: &str| Self::Text(text[..text.floor_char_boundary(most_bytes)].into());
        let entries: Vec<Self> = texts.dictionary.iter().map(cell).collect();
        texts.codes.iter().map(|code| entries[*code as usize].clone()).collect()
    }

    fn value(&self, data_type: DataType) -> Value {
        match self {
            Self::Word(word) => from_word(*word, data_type),
            Self::Text(text) => Value::Text(text.to_string()),
        }
    }

    /// As if no other row had its value, and with an entry in a table.
    fn extra_bytes(&self) -> usize {
        48 + if let Self::Text(text) = self { text.len() + 16 } else { 0 }
    }
}

impl Stored for Cell {
    fn store(&self, out: &mut Vec<u8>) {
        match self {
            Self::Word(word) => (false, *word).store(out),
            Self::Text(text) => {
                true.store(out);
                out.put_bytes(text.as_bytes());
            }
        }
    }

    fn load(stored: &mut Reader<'_>) -> Result<Self, Corrupt> {
        Ok(if bool::load(stored)? {
            Self::Text(stored.text()?.into())
        } else {
            Self::Word(stored.signed()?)
        })
    }
}

/// A column of `cells`, in which a text that repeats from row to row is held once.
fn cell_column(cells: Vec<Option<Cell>>, data_type: DataType) -> Column {
    let runs: Vec<_> = cells.chunk_by(|one, other| one == other).collect();
    let values =
        runs.iter().map(|run| run[0].as_ref().map_or(Value::Null, |cell| cell.value(data_type)));
    let rows = (0..).zip(&runs).flat_map(|(row, run)| std::iter::repeat_n(row, run.len()));
    crate::rows::take_column(&Column::from_values(data_type, values), &Vec::from_iter(rows))
}

fn remove_one<K: Ord>(counts: &mut BTreeMap<K, usize>, key: K) {
    if let Entry::Occupied(mut entry) = counts.entry(key) {
        *entry.get_mut() -= 1;
        if *entry.get() == 0 {
            entry.remove();
        }
    }
}

pub(super) struct Distinct;

impl Accumulator for Distinct {
    type Item = Cell;
    type State = AHashMap<Cell, usize>;
    type Output = i64;

    fn items(&self, arguments: &[Arc<Column>], _: usize) -> Vec<Cell> {
        Cell::all(&arguments[0], usize::MAX)
    }

    fn enter(&self, counts: &mut Self::State, cell: &Cell) {
        *counts.entry(cell.clone()).or_default() += 1;
    }

    fn leave(&self, counts: &mut Self::State, ring: &mut Ring<Cell>, _: usize) {
        match counts.get_mut(&ring[0].1) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(counts.remove(&ring[0].1)),
        }
    }

    fn result(&self, counts: &mut Self::State, _: &Ring<Cell>, _: usize) -> i64 {
        counts.len() as i64
    }

    fn column(&self, counts: Vec<i64>) -> Column {
        Values::Int(counts).into()
    }

    fn extra_bytes(cell: &Cell) -> usize {
        cell.extra_bytes()
    }
}

pub(super) struct TextExtreme {
    pub greatest: bool,
}

impl Accumulator for TextExtreme {
    type Item = Cell;
    /// The texts that no later one beats, so the best is first.
    type State = std::collections::VecDeque<Cell>;
    type Output = Option<Cell>;

    fn items(&self, arguments: &[Arc<Column>], _: usize) -> Vec<Cell> {
        Cell::all(&arguments[0], usize::MAX)
    }

    fn enter(&self, unbeaten: &mut Self::State, cell: &Cell) {
        let is_beaten =
            |earlier: &mut Cell| if self.greatest { *earlier < *cell } else { *earlier > *cell };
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

pub(super) struct End {
    pub last: bool,
    pub data_type: DataType,
}

impl Accumulator for End {
    type Item = Option<Cell>;
    type State = ();
    type Output = Option<Cell>;
    const TAKES_NULLS: bool = true;

    fn items(&self, arguments: &[Arc<Column>], _: usize) -> Vec<Option<Cell>> {
        let cells = Cell::all(&arguments[0], usize::MAX).into_iter().enumerate();
        cells.map(|(row, cell)| arguments[0].is_valid(row).then_some(cell)).collect()
    }

    fn enter(&self, (): &mut (), _: &Option<Cell>) {}

    fn leave(&self, (): &mut (), _: &mut Ring<Option<Cell>>, _: usize) {}

    fn result(&self, (): &mut (), ring: &Ring<Option<Cell>>, framed: usize) -> Option<Cell> {
        let last = framed.checked_sub(1)?;
        ring[if self.last { last } else { 0 }].1.clone()
    }

    fn column(&self, cells: Vec<Option<Cell>>) -> Column {
        cell_column(cells, self.data_type)
    }

    fn extra_bytes(cell: &Option<Cell>) -> usize {
        if let Some(text @ Cell::Text(_)) = cell { text.extra_bytes() } else { 0 }
    }
}

/// The value at rank `ceil(q * count)`, cut to eleven significant bits. That is within 0.1%, keeps
/// integers up to 2,048 exact, and bounds the buckets however long the frame is.
pub(super) struct Quantile(pub f64);

/// The cursor stays on the last answer, and a row seldom moves it more than one bucket.
#[derive(Default)]
pub(super) struct Buckets {
    counts: BTreeMap<i64, usize>,
    cursor: i64,
    below_cursor: usize,
}

impl Accumulator for Quantile {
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
        remove_one(&mut buckets.counts, ring[0].1);
        buckets.below_cursor -= usize::from(ring[0].1 < buckets.cursor);
    }

    fn result(&self, buckets: &mut Buckets, _: &Ring<i64>, framed: usize) -> f64 {
        let Buckets { counts, cursor, below_cursor } = buckets;
        let rank = ((self.0 * framed as f64).ceil() as usize).max(1);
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

pub(super) struct Top {
    pub k: usize,
    pub data_type: DataType,
    /// Whether the weights are integers.
    pub whole: bool,
}

/// A DOUBLE weight is counted in these parts of one, so that subtracting it leaves nothing behind.
const PARTS: f64 = (1_u64 << 32) as f64;

#[derive(Default)]
pub(super) struct Weights {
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

impl Accumulator for Top {
    type Item = (Cell, i128);
    type State = Weights;
    type Output = Value;

    fn items(&self, arguments: &[Arc<Column>], _: usize) -> Vec<Self::Item> {
        let weight = |row| match arguments.get(1).map(|weights| weights.value(row)) {
            Some(Value::Int(weight)) => weight,
            Some(Value::Float(weight)) => {
                (weight.clamp(-1.0, i64::MAX as f64) * PARTS).floor() as i128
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
        /// With a list for each row of a batch, this bounds the batch.
        const MAX_LIST_BYTES: usize = 4 << 10;
        let number = |total: i128| {
            if self.whole { Value::Int(total) } else { Value::Float(total as f64 / PARTS) }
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
