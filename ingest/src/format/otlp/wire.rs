//! Protobuf's wire format, read in place.
//!
//! Generated code would build the whole request first, with a string for every attribute, in memory that
//! could not be reserved. This allocates nothing.

use cougar_sql::codec::{Corrupt, Reader};

/// A field's number and wire type, as they are written before its value.
pub type Tag = u64;

pub const fn varint(field: u64) -> Tag {
    field << 3
}

pub const fn fixed(field: u64) -> Tag {
    field << 3 | 1
}

pub const fn delimited(field: u64) -> Tag {
    field << 3 | 2
}

/// A field's value. Its tag says which of the two it has.
#[derive(Clone, Copy)]
pub struct Wire<'a> {
    pub number: u64,
    pub bytes: &'a [u8],
}

/// Calls `visit` with each field of `message`.
#[inline(always)]
pub fn fields<'a>(
    message: &'a [u8],
    mut visit: impl FnMut(Tag, Wire<'a>) -> Result<(), Corrupt>,
) -> Result<(), Corrupt> {
    let mut reader = Reader::new(message);
    while !reader.is_empty() {
        let (tag, value) = field(&mut reader)?;
        visit(tag, value)?;
    }
    Ok(())
}

#[inline(always)]
pub fn field<'a>(reader: &mut Reader<'a>) -> Result<(Tag, Wire<'a>), Corrupt> {
    let tag = reader.varint()?;
    let (number, bytes) = match tag & 7 {
        2 => (0, reader.bytes()?),
        0 => (reader.varint()?, &[][..]),
        1 => (u64::from_le_bytes(reader.array()?), &[][..]),
        5 => (u32::from_le_bytes(reader.array()?).into(), &[][..]),
        _ => return Err(Corrupt("a field has an unknown wire type")),
    };
    Ok((tag, Wire { number, bytes }))
}

/// The next field's value, if it is a length-delimited one with this one-byte tag. It spares the jump
/// table in [`field`], which the CPU predicts badly.
#[inline(always)]
pub fn next_if<'a>(reader: &mut Reader<'a>, wanted: Tag) -> Result<Option<&'a [u8]>, Corrupt> {
    if reader.rest().first().is_none_or(|tag| Tag::from(*tag) != wanted) {
        return Ok(None);
    }
    reader.byte().and_then(|_| reader.bytes()).map(Some)
}

/// Calls `visit` with each value of one length-delimited field.
#[inline(always)]
pub fn each<'a>(
    message: &'a [u8],
    wanted: Tag,
    mut visit: impl FnMut(&'a [u8]) -> Result<(), Corrupt>,
) -> Result<(), Corrupt> {
    fields(message, |tag, value| if tag == wanted { visit(value.bytes) } else { Ok(()) })
}
