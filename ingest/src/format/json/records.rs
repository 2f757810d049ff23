//! `records = '/Records'`: reads each element of an array within a JSON document as a line.
//!
//! A document may be far larger than a body. It is then cut just after an element, so text that starts
//! with a comma or a closing bracket is known to be within the array, and no state is needed.

use std::ops::Range;

use jiter::{Jiter, Peek};

use super::extent::{End, value_end};
use super::tree;
use crate::format::Decoded;
use crate::format::lines::padding;
use crate::format::rows::quoted;
use crate::format::stage::{Output, Stage, Window};

pub struct RecordArray {
    pointer: String,
    keys: Vec<String>,
}

enum Item {
    Element(Range<usize>),
    /// A document or line that lacks the array.
    Other(Range<usize>),
    /// Only brackets, and the document's other members.
    Filling,
}

impl RecordArray {
    pub fn new(pointer: &str) -> Result<Self, String> {
        if !pointer.starts_with('/') {
            let given = quoted(pointer);
            return Err(format!("records is a JSON Pointer such as '/Records', not {given}"));
        }
        Ok(Self { pointer: pointer.into(), keys: tree::path(pointer)? })
    }

    /// See [`Decoder::whole_records`](crate::format::Decoder::whole_records).
    pub fn whole_records(&self, bytes: &[u8]) -> usize {
        let end = self.items(bytes).map_while(|(_, end)| end).last().unwrap_or(0);
        if start_of_text(bytes, end) == bytes.len() { bytes.len() } else { end }
    }

    /// See [`Decoder::first_record_end`](crate::format::Decoder::first_record_end).
    pub fn first_record_end(&self, head: &[u8]) -> Option<usize> {
        self.items(head).find(|(item, _)| !matches!(item, Item::Filling))?.1
    }

    /// Each item with its end, which the last one lacks if more text could change it.
    fn items(&self, bytes: &[u8]) -> impl Iterator<Item = (Item, Option<usize>)> {
        let mut next = Some(0);
        std::iter::from_fn(move || {
            let start = start_of_text(bytes, next?);
            let (item, end) = match *bytes.get(start)? {
                b',' | b']' => self.within_array(bytes, start),
                _ => match self.array_start(&bytes[start..]) {
                    Some(bracket) => self.within_array(bytes, start + bracket),
                    None => other(bytes, start),
                },
            };
            next = end;
            Some((item, end))
        })
    }

    /// Where the array's opening bracket is, in the document that `bytes` starts with.
    fn array_start(&self, bytes: &[u8]) -> Option<usize> {
        let mut json = Jiter::new(bytes);
        for key in &self.keys {
            let mut is_found = json.next_object().ok()?? == key;
            while !is_found {
                json.next_skip().ok()?;
                is_found = json.next_key().ok()?? == key;
            }
        }
        (json.peek().ok()? == Peek::Array).then(|| json.current_index())
    }

    /// Reads on from a bracket or comma of the array.
    fn within_array(&self, bytes: &[u8], mark: usize) -> (Item, Option<usize>) {
        let start = if bytes[mark] == b']' { mark } else { start_of_text(bytes, mark + 1) };
        match bytes.get(start) {
            None => (Item::Filling, None),
            Some(b']') => (Item::Filling, document_end(bytes, start + 1, self.keys.len())),
            Some(_) => match value_end(bytes, start) {
                End::Closed(end) | End::Interrupted(end) => (Item::Element(start..end), Some(end)),
                End::Open => (Item::Element(start..bytes.len()), None),
            },
        }
    }
}

fn start_of_text(bytes: &[u8], at: usize) -> usize {
    let text = bytes[at..].trim_ascii_start();
    bytes.len() - text[padding(text)..].trim_ascii_start().len()
}

fn other(bytes: &[u8], start: usize) -> (Item, Option<usize>) {
    let end = match bytes[start] {
        b'{' => document_end(bytes, start + 1, 1),
        _ => memchr::memchr(b'\n', &bytes[start..]).map(|length| start + length + 1),
    };
    (Item::Other(start..end.unwrap_or(bytes.len())), end)
}

/// Where the `depth` objects around `at` have closed, or another document has begun.
fn document_end(bytes: &[u8], mut at: usize, mut depth: usize) -> Option<usize> {
    let mut in_string = false;
    while depth > 0 {
        match *bytes.get(at)? {
            b'\n' if bytes.get(at + 1) == Some(&b'{') && depth == 1 => break,
            b'\n' => in_string = false,
            b'"' => in_string = !in_string,
            b'\\' if in_string => at += 1,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    Some(at)
}

pub struct Elements<'a> {
    array: &'a RecordArray,
    output: Output<'a>,
}

impl<'a> Elements<'a> {
    pub fn new(array: &'a RecordArray, output: Output<'a>) -> Self {
        Self { array, output }
    }

    /// The elements of a body are numbered in turn, and those of a listed record have its number.
    fn read_text(&mut self, text: &str, window: Window, index: usize, counts: &mut Decoded) {
        let mut count = 0;
        for (item, _) in self.array.items(text.as_bytes()) {
            let (Item::Element(range) | Item::Other(range)) = &item else { continue };
            count += 1;
            let number = window.listed.map_or(count, |it| it.lines[index].number);
            let text = text[range.clone()].trim_end();
            window.copy_labels(index, &mut self.output.labels);
            if matches!(item, Item::Other(_)) {
                let pointer = quoted(&self.array.pointer);
                let reason = format!("there is no array at {pointer}; check the stream's records");
                self.output.reject(number, text, reason, counts);
                continue;
            }
            let line = text.starts_with('"').then(|| serde_json::from_str::<String>(text).ok());
            self.output.push(number, line.flatten().as_deref().unwrap_or(text), counts);
        }
    }
}

impl Stage for Elements<'_> {
    fn read(&mut self, window: Window, counts: &mut Decoded) {
        let Some(listed) = window.listed else {
            return self.read_text(window.text, window, 0, counts);
        };
        for (index, line) in listed.lines.iter().enumerate() {
            let text = &window.text[line.range()];
            if let Err(reason) = listed.labels.check_sharing(index) {
                counts.reject(line.number, text, reason.into());
            } else {
                self.read_text(text, window, index, counts);
            }
        }
    }

    fn finish(&mut self, counts: &mut Decoded) {
        self.output.finish(counts);
    }
}
