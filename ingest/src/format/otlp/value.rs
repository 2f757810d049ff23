//! OTLP's `AnyValue`, as a label or as a line.

use std::fmt::Write;

use cougar_sql::codec::{Corrupt, Reader};

use super::schema::*;
use super::wire::{self, Tag, Wire};
use crate::format::MAX_LINE_BYTES;
use crate::format::field::Field;
use crate::format::labels::Label;

pub const MAX_DEPTH: usize = 32;

/// The key and the encoded value of a `KeyValue`.
#[inline(always)]
pub fn pair(message: &[u8]) -> Result<(&[u8], &[u8]), Corrupt> {
    // Encoders write the key and then the value, and most of each is short.
    if let [0x0a, length @ ..0x80, rest @ ..] = message
        && let Some((key, [0x12, length @ ..0x80, value @ ..])) =
            rest.split_at_checked(usize::from(*length))
        && usize::from(*length) == value.len()
    {
        return Ok((key, value));
    }
    let (mut key, mut value) = (&[][..], &[][..]);
    wire::fields(message, |tag, it| {
        match tag {
            KEY => key = it.bytes,
            VALUE => value = it.bytes,
            _ => {}
        }
        Ok(())
    })?;
    Ok((key, value))
}

/// Arrays and maps become JSON, which is written in `scratch`.
#[inline(always)]
pub fn read<'a>(message: &'a [u8], scratch: &'a mut String) -> Result<Label<Field<'a>>, Corrupt> {
    // The usual forms, each as the message's only field.
    match message {
        [0x0a, length @ ..0x80, bytes @ ..] if usize::from(*length) == bytes.len() => {
            Ok(Label::Text(Field::whole(text(bytes, scratch))))
        }
        [0x18, low @ ..0x80] => Ok(Label::Int((*low).into())),
        [0x18, low @ 0x80..=0xff, high @ ..0x80] => {
            Ok(Label::Int(i64::from(*high) << 7 | i64::from(low & 0x7f)))
        }
        [0x21, bytes @ ..] if bytes.len() == 8 => {
            Ok(Label::Float(f64::from_le_bytes(Reader::new(bytes).array()?)))
        }
        _ => read_any(message, scratch),
    }
}

#[inline(always)]
fn read_any<'a>(message: &'a [u8], scratch: &'a mut String) -> Result<Label<Field<'a>>, Corrupt> {
    Ok(match variant(message)? {
        None => Label::Missing,
        Some((STRING | BYTES, it)) => Some(text(it.bytes, scratch)).into(),
        Some((BOOL, it)) => Some(if it.number == 0 { "false" } else { "true" }).into(),
        Some((INT, it)) => Label::Int(it.number as i64),
        Some((DOUBLE, it)) => Label::Float(f64::from_bits(it.number)),
        Some(_) => {
            scratch.clear();
            write_json(message, 0, scratch)?;
            Some(&scratch[..]).into()
        }
    })
}

#[inline(always)]
pub fn text<'a>(bytes: &'a [u8], scratch: &'a mut String) -> &'a str {
    let bytes = within_limit(bytes);
    std::str::from_utf8(bytes).unwrap_or_else(|_| {
        *scratch = String::from_utf8_lossy(bytes).into();
        scratch
    })
}

/// Enough of `bytes` to show that their record is too long, if it is.
#[inline(always)]
fn within_limit(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.len().min(MAX_LINE_BYTES + 1)]
}

#[inline(always)]
fn variant(message: &[u8]) -> Result<Option<(Tag, Wire<'_>)>, Corrupt> {
    let mut last = None;
    wire::fields(message, |tag, it| {
        if matches!(tag, STRING | BOOL | INT | DOUBLE | ARRAY | MAP | BYTES) {
            last = Some((tag, it));
        }
        Ok(())
    })?;
    Ok(last)
}

/// It stops writing once `out` is longer than any line may be.
#[inline(never)]
fn write_json(message: &[u8], depth: usize, out: &mut String) -> Result<(), Corrupt> {
    let string = |bytes| serde_json::Value::from(String::from_utf8_lossy(within_limit(bytes)));
    let scalar = match variant(message)? {
        None => serde_json::Value::Null,
        Some((STRING | BYTES, it)) => string(it.bytes),
        Some((BOOL, it)) => (it.number != 0).into(),
        Some((INT, it)) => (it.number as i64).into(),
        Some((DOUBLE, it)) => f64::from_bits(it.number).into(),
        Some(_) if depth == MAX_DEPTH => return Err(Corrupt("a value is nested over 32 deep")),
        Some((tag, it)) => {
            let mut comma = "";
            out.push(if tag == MAP { '{' } else { '[' });
            wire::each(it.bytes, VALUES, |mut value| {
                if out.len() > MAX_LINE_BYTES {
                    return Ok(());
                }
                out.push_str(std::mem::replace(&mut comma, ","));
                if tag == MAP {
                    let key;
                    (key, value) = pair(value)?;
                    write!(out, "{}:", string(key)).unwrap_or_default();
                }
                write_json(value, depth + 1, out)
            })?;
            out.push(if tag == MAP { '}' } else { ']' });
            return Ok(());
        }
    };
    write!(out, "{scalar}").unwrap_or_default();
    Ok(())
}
