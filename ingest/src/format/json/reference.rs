//! Reads one JSON record with `jiter`. This defines what is accepted: the faster readers fall back on
//! it whenever they are unsure, and every error message comes from here.

use std::ops::Range;

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};

use super::MAX_DEPTH;
use super::tree::{ROOT, Tree};
use crate::format::names::Found;
use crate::format::rows::{Cell, RowBuilder, UNUSED_SLOT};

enum Failure {
    Syntax(JiterError),
    TooDeep,
    NotAnObject,
}

impl From<JiterError> for Failure {
    fn from(error: JiterError) -> Self {
        Self::Syntax(error)
    }
}

pub fn read(tree: &Tree, range: Range<usize>, row: &mut RowBuilder) -> Result<(), String> {
    let bytes = &row.text.as_bytes()[range.clone()];
    let mut result = ReferenceReader::run(tree, bytes, range.start, row);
    if result.is_err()
        && let Some(mended) = mend_surrogates(bytes)
    {
        row.cells.fill(Cell::MISSING);
        result = ReferenceReader::run(tree, &mended, range.start, row);
    }
    result.map_err(|failure| match failure {
        Failure::TooDeep => format!("the JSON is nested over the limit of {MAX_DEPTH} deep"),
        Failure::NotAnObject => "the line is not a JSON object; check the stream's format".into(),
        Failure::Syntax(JiterError { error_type, index }) => match error_type {
            JiterErrorType::JsonError(JsonErrorType::TrailingCharacters) => {
                format!(
                    "more follows the JSON object, at byte {}; put one on each line (curl -d \
                     removes newlines, and --data-binary keeps them)",
                    index + 1
                )
            }
            _ if matches!(
                bytes.get(index..),
                Some([b'N', b'a', b'N', ..] | [b'I', b'n', b'f', ..])
            ) =>
            {
                format!("NaN and Infinity are not JSON, at byte {}; write null", index + 1)
            }
            _ if index >= bytes.len() => "the JSON is cut off before its end".into(),
            problem => format!("invalid JSON at byte {}: {problem}", index + 1),
        },
    })
}

struct ReferenceReader<'a, 'row> {
    tree: &'a Tree,
    json: Jiter<'a>,
    /// Where the record starts in the body.
    base: usize,
    row: &'a mut RowBuilder<'row>,
}

impl<'a, 'row> ReferenceReader<'a, 'row> {
    fn run(
        tree: &'a Tree,
        bytes: &'a [u8],
        base: usize,
        row: &'a mut RowBuilder<'row>,
    ) -> Result<(), Failure> {
        let mut reader = Self { tree, json: Jiter::new(bytes), base, row };
        if reader.json.peek()? != Peek::Object {
            return Err(Failure::NotAnObject);
        }
        reader.value(Found { index: ROOT, exact: true }, 1)?;
        tree.finish(reader.row.cells);
        Ok(reader.json.finish()?)
    }

    fn value(&mut self, found: Found, depth: usize) -> Result<(), Failure> {
        let node = &self.tree.nodes[found.index];
        let slot = found.target(node.slot, self.row.cells);
        let child = |key: &str| node.children.find(key).within(found);
        let peek = self.json.peek()?;
        let start = self.base + self.json.current_index();
        match peek {
            Peek::Object | Peek::Array if depth > MAX_DEPTH => return Err(Failure::TooDeep),
            Peek::Object => {
                let mut next = self.json.known_object()?.map(child);
                while let Some(found) = next {
                    self.value(found, depth + 1)?;
                    next = self.json.next_key()?.map(child);
                }
            }
            Peek::Array => {
                let mut next = self.json.known_array()?.map(|_| 0_usize);
                while let Some(index) = next {
                    let is_wanted = !node.children.is_empty();
                    let found =
                        if is_wanted { child(&index.to_string()) } else { Found::default() };
                    self.value(found, depth + 1)?;
                    next = self.json.array_step()?.map(|_| index + 1);
                }
            }
            Peek::String if slot != UNUSED_SLOT => {
                let text = self.json.known_str()?;
                self.row.cells[slot] = self.row.rewritten(|out| out.push_str(text));
                return Ok(());
            }
            _ => self.json.known_skip(peek)?,
        }
        let written = Cell::new(start..self.base + self.json.current_index());
        self.row.cells[slot] = if peek == Peek::Null { Cell::NULL } else { written };
        Ok(())
    }
}

/// `bytes` with `\ufffd` for each escape that is half a surrogate pair, if there is one. Python
/// writes invalid UTF-8 that way, and JavaScript a string that was cut within an emoji.
fn mend_surrogates(bytes: &[u8]) -> Option<Vec<u8>> {
    let is_half = |at: usize, second_digits: &[u8]| {
        matches!(bytes.get(at..at + 6), Some([b'\\', b'u', b'd' | b'D', digit, rest @ ..])
            if second_digits.contains(digit) && rest.iter().all(u8::is_ascii_hexdigit))
    };
    let (mut mended, mut at) = (None, 0);
    while let Some(gap) = bytes.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += gap;
        let is_high = is_half(at, b"89abAB");
        if is_high && is_half(at + 6, b"cdefCDEF") {
            at += 6;
        } else if is_high || is_half(at, b"cdefCDEF") {
            mended.get_or_insert_with(|| bytes.to_vec())[at..at + 6].copy_from_slice(b"\\ufffd");
        }
        at += 2;
    }
    mended
}
