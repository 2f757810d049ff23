//! A batch as it is kept in the log.
//!
//! The row count, the times, a column count, and the columns. A column is a tag, a bitmap if it has
//! NULLs, and its values. Integers and dictionary codes are offsets from their least, in 0, 1, 2, 4
//! or 8 bytes each. Nothing is compressed further, because that would cost more than the write.
//!
//! Version 2 adds the sparse column: a tag, how many rows have a value, the distance of each such row
//! from the one before, and only their values.

use std::borrow::Cow;
use std::sync::Arc;

use super::{Batch, Column, MAX_BATCH_ROWS, Strings, Texts, Values};
use crate::codec::{Corrupt, Put, Reader};
use crate::value::DataType;

/// A column's tag is its place here, with the flags below.
const TYPES: [DataType; 5] =
    [DataType::Bool, DataType::Int, DataType::Float, DataType::Text, DataType::Time];
const SOME_NULL: u8 = 0x10;
const ALL_NULL: u8 = 0x20;
/// The column is the batch's times again.
const TIMES: u8 = 0x40;
const SPARSE: u8 = 0x80;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum BatchVersion {
    #[default]
    V1,
    V2,
    /// Version 2, with each column tried both ways. A batch with fewer rows is then seldom longer.
    V2Shortest,
}

impl Batch {
    /// In version 1, which every release reads.
    pub fn write(&self, out: &mut Vec<u8>) {
        self.write_as(BatchVersion::V1, out);
    }

    pub fn write_as(&self, version: BatchVersion, out: &mut Vec<u8>) {
        out.put_varint(self.rows() as u64);
        write_integers(self.micros(), out);
        out.put_varint(self.columns.len() as u64);
        for column in &self.columns {
            if Arc::ptr_eq(column, &self.times) {
                out.push(TIMES)
            } else {
                write_either_way(column, version, out)
            }
        }
    }

    pub fn read(reader: &mut Reader<'_>) -> Result<Self, Corrupt> {
        let rows = reader.varint()?;
        if rows > MAX_BATCH_ROWS as u64 {
            return Err(Corrupt("a batch has too many rows"));
        }
        let rows = rows as usize;
        let times = Arc::new(Column::from(Values::Time(read_integers(reader, rows, |n| n)?)));
        let columns = (0..reader.count()?).map(|_| match reader.byte()? {
            TIMES => Ok(times.clone()),
            tag => read_column(reader, tag, rows).map(Arc::new),
        });
        Ok(Self { columns: columns.collect::<Result<_, _>>()?, times })
    }
}

fn write_either_way(column: &Column, version: BatchVersion, out: &mut Vec<u8>) {
    match (version, &column.valid) {
        (BatchVersion::V2, Some(valid)) => write_column(column, is_sparse(column, valid), out),
        (BatchVersion::V2Shortest, Some(_)) => {
            let [mut dense, mut sparse] = [Vec::new(), Vec::new()];
            write_column(column, false, &mut dense);
            write_column(column, true, &mut sparse);
            out.extend(std::cmp::min_by_key(dense, sparse, Vec::len));
        }
        _ => write_column(column, false, out),
    }
}

fn write_column(column: &Column, as_sparse: bool, out: &mut Vec<u8>) {
    let tag = TYPES.iter().take_while(|each| **each != column.data_type()).count() as u8;
    let mut present = None;
    match &column.valid {
        Some(valid) if !valid.contains(&true) => return out.push(tag | ALL_NULL),
        Some(valid) if as_sparse => {
            let rows = Vec::from_iter((0..valid.len() as u32).filter(|row| valid[*row as usize]));
            out.push(tag | SPARSE);
            out.put_varint(rows.len() as u64);
            write_integers(&distances(&rows), out);
            present = Some(rows);
        }
        Some(valid) => {
            out.push(tag | SOME_NULL);
            write_bits(valid, out);
        }
        None => out.push(tag),
    }
    let present = present.as_deref();
    match &column.values {
        Values::Bool(all) => write_bits(&gather(all, present), out),
        Values::Int(all) | Values::Time(all) => write_integers(&gather(all, present), out),
        Values::Float(all) => write_each(&gather(all, present), out, f64::to_le_bytes),
        Values::Text(all) => {
            let (text, ends) = all.dictionary.parts();
            out.put_bytes(text.as_bytes());
            out.put_varint(ends.len() as u64);
            write_integers(&distances(ends), out);
            write_integers(&gather(&all.codes, present), out);
        }
    }
}

/// Whether the NULL rows would take more than it costs to list the others.
fn is_sparse(column: &Column, valid: &[bool]) -> bool {
    let rows_for_each_value = match column.values {
        Values::Bool(_) => 16,
        Values::Text(_) => 8,
        Values::Int(_) | Values::Time(_) => 4,
        Values::Float(_) => 2,
    };
    let present: u32 = valid.iter().map(|is_valid| u32::from(*is_valid)).sum();
    present as usize * rows_for_each_value <= valid.len()
}

/// How far each is from the one before, and the first from 0.
fn distances(ascending: &[u32]) -> Vec<u32> {
    ascending.iter().zip([0].iter().chain(ascending)).map(|(this, last)| this - last).collect()
}

fn read_ascending(reader: &mut Reader<'_>, count: usize) -> Result<Vec<u32>, Corrupt> {
    let mut values = read_integers(reader, count, |distance| distance as u32)?;
    values.iter_mut().fold(0_u32, |last, value| {
        *value = last.saturating_add(*value);
        *value
    });
    Ok(values)
}

fn gather<'a, T: Copy>(all: &'a [T], present: Option<&[u32]>) -> Cow<'a, [T]> {
    present.map_or(all.into(), |rows| rows.iter().map(|row| all[*row as usize]).collect())
}

fn scatter<T: Copy + Default>(values: &mut Vec<T>, present: &[u32], rows: usize) {
    let mut all = vec![T::default(); rows];
    present.iter().zip(&*values).for_each(|(row, value)| all[*row as usize] = *value);
    *values = all;
}

fn read_column(reader: &mut Reader<'_>, tag: u8, rows: usize) -> Result<Column, Corrupt> {
    let data_type = TYPES.get(usize::from(tag & !(SOME_NULL | ALL_NULL | SPARSE)));
    let data_type = *data_type.ok_or(Corrupt("a column has an unknown type"))?;
    if tag & ALL_NULL != 0 {
        return Ok(Column::nulls(data_type, rows));
    } else if tag & SPARSE != 0 {
        return read_sparse(reader, data_type, rows);
    }
    let valid = (tag & SOME_NULL != 0).then(|| read_bits(reader, rows)).transpose()?;
    Ok(Column { values: read_values(reader, data_type, rows)?, valid })
}

fn read_sparse(
    reader: &mut Reader<'_>,
    data_type: DataType,
    rows: usize,
) -> Result<Column, Corrupt> {
    const UNSOUND: Corrupt = Corrupt("a sparse column does not fit its batch");
    let count = Some(reader.varint()?).filter(|count| (1..=rows as u64).contains(count));
    let present = read_ascending(reader, count.ok_or(UNSOUND)? as usize)?;
    if present.last().is_some_and(|last| *last as usize >= rows) {
        return Err(UNSOUND);
    }
    let (mut values, mut valid) =
        (read_values(reader, data_type, present.len())?, vec![true; present.len()]);
    scatter(&mut valid, &present, rows);
    match &mut values {
        Values::Bool(all) => scatter(all, &present, rows),
        Values::Int(all) | Values::Time(all) => scatter(all, &present, rows),
        Values::Float(all) => scatter(all, &present, rows),
        Values::Text(all) => scatter(&mut all.codes, &present, rows),
    }
    Ok(Column { values, valid: Some(valid) })
}

fn read_values(
    reader: &mut Reader<'_>,
    data_type: DataType,
    rows: usize,
) -> Result<Values, Corrupt> {
    Ok(match data_type {
        DataType::Bool | DataType::Top => Values::Bool(read_bits(reader, rows)?),
        DataType::Int => Values::Int(read_integers(reader, rows, |n| n)?),
        DataType::Time => Values::Time(read_integers(reader, rows, |n| n)?),
        DataType::Float => Values::Float(read_each(reader, rows, f64::from_le_bytes)?),
        DataType::Text => Values::Text(read_texts(reader, rows)?),
    })
}

fn read_texts(reader: &mut Reader<'_>, rows: usize) -> Result<Texts, Corrupt> {
    const UNSOUND: Corrupt = Corrupt("a dictionary does not fit its codes");
    let (text, entries) = (reader.text()?, reader.varint()?);
    // Rejected lines leave entries that no row uses, so the row count is no bound. The text's length
    // is one, apart from empty entries.
    if entries > (text.len() + 2 * MAX_BATCH_ROWS) as u64 {
        return Err(UNSOUND);
    }
    let ends = read_ascending(reader, entries as usize)?;
    let dictionary = Strings::from_parts(text.to_owned(), ends).ok_or(UNSOUND)?;
    let codes = read_integers(reader, rows, |code| code as u32)?;
    let sound = codes.iter().max().is_none_or(|code| u64::from(*code) < entries);
    if sound { Ok(Texts { dictionary, codes }) } else { Err(UNSOUND) }
}

fn write_integers<T: Copy + Ord + Into<i64>>(values: &[T], out: &mut Vec<u8>) {
    let widen = |(low, high): (T, T), value: &T| (low.min(*value), high.max(*value));
    let bounds = values.first().map(|first| values.iter().fold((*first, *first), widen));
    let (low, high) = bounds.map_or((0, 0), |(low, high)| (low.into(), high.into()));
    let offset = |value: T| value.into().wrapping_sub(low) as u64;
    let width = (64 - high.abs_diff(low).leading_zeros()).div_ceil(8);
    let width = if width == 0 { 0 } else { width.next_power_of_two() };
    out.put_signed(low);
    out.push(width as u8);
    match width {
        0 => {}
        1 => write_each(values, out, |value| [offset(value) as u8]),
        2 => write_each(values, out, |value| (offset(value) as u16).to_le_bytes()),
        4 => write_each(values, out, |value| (offset(value) as u32).to_le_bytes()),
        _ => write_each(values, out, |value| offset(value).to_le_bytes()),
    }
}

fn read_integers<T: Clone>(
    reader: &mut Reader<'_>,
    count: usize,
    convert: impl Fn(i64) -> T,
) -> Result<Vec<T>, Corrupt> {
    let low = reader.signed()?;
    let value = |offset: u64| convert(low.wrapping_add(offset as i64));
    match reader.byte()? {
        0 => Ok(vec![value(0); count]),
        1 => read_each(reader, count, |[byte]| value(byte.into())),
        2 => read_each(reader, count, |bytes| value(u16::from_le_bytes(bytes).into())),
        4 => read_each(reader, count, |bytes| value(u32::from_le_bytes(bytes).into())),
        8 => read_each(reader, count, |bytes| value(u64::from_le_bytes(bytes))),
        _ => Err(Corrupt("integers have an unknown width")),
    }
}

fn write_each<T: Copy, const N: usize>(
    values: &[T],
    out: &mut Vec<u8>,
    bytes: impl Fn(T) -> [u8; N],
) {
    let start = out.len();
    out.resize(start + values.len() * N, 0);
    for (slot, value) in out[start..].as_chunks_mut().0.iter_mut().zip(values) {
        *slot = bytes(*value);
    }
}

fn read_each<T, const N: usize>(
    reader: &mut Reader<'_>,
    count: usize,
    value: impl Fn([u8; N]) -> T,
) -> Result<Vec<T>, Corrupt> {
    Ok(reader.take(count * N)?.as_chunks().0.iter().map(|bytes| value(*bytes)).collect())
}

fn write_bits(bits: &[bool], out: &mut Vec<u8>) {
    out.extend(
        bits.chunks(8).map(|bits| bits.iter().rfold(0, |byte, bit| byte << 1 | u8::from(*bit))),
    );
}

fn read_bits(reader: &mut Reader<'_>, count: usize) -> Result<Vec<bool>, Corrupt> {
    let bytes = reader.take(count.div_ceil(8))?;
    Ok((0..count).map(|bit| bytes[bit / 8] >> (bit % 8) & 1 == 1).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::Value;

    fn random_batch(rng: &mut fastrand::Rng) -> Batch {
        let rows = rng.usize(..40);
        let times = Arc::new(Column::from(Values::Time((0..rows).map(|_| rng.i64(..)).collect())));
        let mut columns = vec![times.clone()];
        for data_type in TYPES {
            let (bits, null_share) = (rng.u32(..64), rng.choice([0, 8, 15, 15, 16]).unwrap());
            let values = (0..rows).map(|_| match data_type {
                _ if rng.u8(..16) < null_share => Value::Null,
                DataType::Int => Value::Int((rng.i64(..) >> bits).into()),
                DataType::Time => Value::Time(rng.i64(..) >> bits),
                DataType::Float => Value::Float(rng.f64()),
                DataType::Text => Value::Text("é".repeat(rng.usize(..4))),
                _ => Value::Bool(rng.bool()),
            });
            columns.push(Arc::new(Column::from_values(data_type, values)));
        }
        Batch { times, columns }
    }

    #[test]
    fn batches_read_back_and_damage_never_panics() {
        for seed in 0..1000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (batch, mut bytes) = (random_batch(&mut rng), Vec::new());
            batch.write_as([BatchVersion::V1, BatchVersion::V2][seed as usize % 2], &mut bytes);
            assert_eq!(Batch::read(&mut Reader::new(&bytes)), Ok(batch), "seed {seed}");
            let at = rng.usize(..bytes.len());
            bytes[at] = rng.u8(..);
            for column in
                Batch::read(&mut Reader::new(&bytes)).iter().flat_map(|batch| &batch.columns)
            {
                (0..column.len()).for_each(|row| drop(column.value(row)));
            }
        }
    }
}
