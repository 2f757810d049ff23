//! From a body's bytes to its text.

use std::borrow::Cow;

use encoding_rs::{UTF_16BE, UTF_16LE};
use serde::{Deserialize, Serialize};

use super::compression::is_tar;
use super::{Compression, Unreadable};

#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
pub enum Encoding {
    #[default]
    Utf8,
    Utf16Le,
    Utf16Be,
}

impl Encoding {
    /// What the byte-order mark at the start of `head` says.
    pub fn of(head: &[u8]) -> Self {
        match head {
            [0xFF, 0xFE, ..] => Self::Utf16Le,
            [0xFE, 0xFF, ..] => Self::Utf16Be,
            _ => Self::Utf8,
        }
    }

    /// Like [`of`](Self::of), but refuses a start that shows the data not to be lines of text.
    pub fn of_readable(head: &[u8]) -> Result<Self, Unreadable> {
        refuse_binary(head).map(|()| Self::of(head))
    }

    /// The text of `body`, with U+FFFD for whatever is invalid. Usual UTF-8 is not copied.
    pub fn decode(self, body: &[u8]) -> Cow<'_, str> {
        let text = self.decode_part(body);
        if has_mac_line_ends(text.as_bytes()) { text.replace('\r', "\n").into() } else { text }
    }

    /// As [`decode`](Self::decode), for a part of a body whose lines are known to end in newlines.
    pub fn decode_part(self, body: &[u8]) -> Cow<'_, str> {
        // Half a code unit at the end is dropped, so that it does not spoil the last line.
        let whole_units = &body[..body.len() & !1];
        match self {
            Self::Utf8 => simdutf8::basic::from_utf8(body)
                .map_or_else(|_| String::from_utf8_lossy(body), Cow::Borrowed),
            Self::Utf16Le => UTF_16LE.decode_without_bom_handling(whole_units).0,
            Self::Utf16Be => UTF_16BE.decode_without_bom_handling(whole_units).0,
        }
    }

    /// The start of a file and a part of it, with one byte for each code unit. ASCII is itself and
    /// lines end in newlines, which is enough to find where records end.
    pub fn narrow(self, parts: [&[u8]; 2]) -> [Cow<'_, [u8]>; 2] {
        let unit = if self == Self::Utf16Be { u16::from_be_bytes } else { u16::from_le_bytes };
        let narrow = |pair: &[u8; 2]| match unit(*pair) {
            ascii @ ..0x80 => ascii as u8,
            0xFEFF => 0,
            _ => b'?',
        };
        let mut parts = parts.map(|bytes| match self {
            Self::Utf8 => Cow::Borrowed(bytes),
            _ => bytes.as_chunks().0.iter().map(narrow).collect(),
        });
        if has_mac_line_ends(&parts[0]) {
            let bytes = parts.iter_mut().flat_map(|part| part.to_mut());
            bytes.filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        }
        parts
    }

    /// A newline in this encoding. Its length is that of a code unit.
    pub fn newline(self) -> &'static [u8] {
        match self {
            Self::Utf8 => b"\n",
            Self::Utf16Le => b"\n\0",
            Self::Utf16Be => b"\0\n",
        }
    }
}

/// Whether lines end in a carriage return alone, as old Mac programs save them. In a file with
/// newlines, a carriage return within a line is text.
fn has_mac_line_ends(bytes: &[u8]) -> bool {
    let first_line = &bytes[..memchr::memchr(b'\n', bytes).unwrap_or(bytes.len())];
    let may_be_mac = first_line.len() == bytes.len() || bytes.ends_with(b"\r");
    may_be_mac && first_line.trim_ascii_end().contains(&b'\r')
}

/// Refuses binary data that was sent by mistake, and names it. It would otherwise become a heap of
/// rejected lines.
fn refuse_binary(body: &[u8]) -> Result<(), Unreadable> {
    let packing = Compression::of(body);
    let problem = match body {
        // A msgpack map or array. The second byte tells it from text that opens with a Windows-1252
        // quote or dash.
        [0x80..=0x9F, ..0x09 | 0x80.., ..] | [0xDC..=0xDF, ..0x09, ..] => {
            return Err(Unreadable::Msgpack);
        }
        _ if packing == Some(Compression::Gzip) => {
            "is gzipped; unpack it, or send it with Content-Encoding: gzip"
        }
        _ if packing == Some(Compression::Zstd) => {
            "is zstd; unpack it, or send it with Content-Encoding: zstd"
        }
        _ if packing == Some(Compression::Zip) => {
            "is a zip archive or a spreadsheet; unpack it, or save it as CSV"
        }
        _ if is_tar(body) => "is a tar archive; unpack it",
        [1..=127, 0, 1..=127, 0, 1..=127, 0, ..] | [0, 1..=127, 0, 1..=127, 0, 1..=127, ..] => {
            "seems to be UTF-16 without a byte-order mark; save it with one, or as UTF-8"
        }
        [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] => "is UTF-32; save it as UTF-8",
        [b'-', b'-', ..] if is_form(body) => {
            "is a multipart form; send the file as the body, as with curl --data-binary @FILE"
        }
        _ => return Ok(()),
    };
    Err(Unreadable::Other(format!("the data {problem}")))
}

fn is_form(body: &[u8]) -> bool {
    const PART: &[u8] = b"content-disposition: form-data";
    let second_line = memchr::memchr(b'\n', body).and_then(|end| body[end + 1..].get(..PART.len()));
    second_line.is_some_and(|start| start.eq_ignore_ascii_case(PART))
}
