//! Where the next body ends, and whether it is to be decoded or discarded.

use cougar_ingest::format::{Decoder, Encoding};
use memchr::memmem;
use serde::{Deserialize, Serialize};

const TOO_LONG: &str = "the line is over the limit of 1 MiB";
const GREW: &str = "the rest of a line that had been taken without its newline";
const UNCOUNTED: &str = "";
/// A crash leaves a run of NULs where lines were lost. The decoder passes over those before a line,
/// but a long run is cut out here, or it might push its line past the size of a body.
const PADDING: &[u8] = &{
    let mut padding = [0; 257];
    padding[0] = b'\n';
    padding
};

/// How to treat the rest of a line, when a source's position is in the middle of it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Remainder {
    #[default]
    None,
    /// The line was sent without its newline. Any text that is added before the newline is one rejected
    /// line.
    Unwanted,
    /// The line has been counted as rejected already.
    Rejected,
}

impl Remainder {
    pub fn is_none(&self) -> bool {
        *self == Self::None
    }
}

/// What comes after the bytes that are to be cut.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Beyond {
    /// Perhaps the rest of a record, which can be waited for or read.
    More,
    /// More than any body can hold.
    TooMuch,
    Nothing,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Cut {
    pub length: usize,
    pub discard: Option<&'static str>,
    pub remainder: Remainder,
}

/// Cuts the next body from `bytes`, which start at a source's position. `head` is the source's start.
/// `None` if more bytes are needed.
pub fn cut(
    decoder: &Decoder,
    head: &[u8],
    bytes: &[u8],
    remainder: Remainder,
    beyond: Beyond,
) -> Option<Cut> {
    let newline = Encoding::of(head).newline();
    if bytes.is_empty() {
        return None;
    }
    if !remainder.is_none() {
        let ended = line_end(bytes, newline);
        let length = ended.or((beyond != Beyond::More).then_some(bytes.len()))?;
        let blank = bytes[..length].iter().all(|byte| byte.is_ascii_whitespace() || *byte == 0);
        let counts = remainder == Remainder::Unwanted && !blank;
        let remainder = match ended {
            Some(_) => Remainder::None,
            None if counts => Remainder::Rejected,
            None => remainder,
        };
        return Some(Cut {
            length,
            discard: Some(if counts { GREW } else { UNCOUNTED }),
            remainder,
        });
    }

    let lines = |length| Some(Cut { length, discard: None, remainder: Remainder::None });
    if !is_utf16(head) {
        if bytes.starts_with(&PADDING[1..]) {
            let length = bytes.iter().position(|byte| *byte != 0).unwrap_or(bytes.len());
            return Some(Cut { length, discard: Some(UNCOUNTED), remainder });
        }
        let before_padding = find_padding(bytes).map(|at| &bytes[..=at]);
        if let Some(length @ 1..) = before_padding.map(|bytes| decoder.whole_records(head, bytes)) {
            return lines(length);
        }
    }
    match (decoder.whole_records(head, bytes), beyond) {
        (0, Beyond::More) => None,
        (0, Beyond::TooMuch) => {
            let (length, remainder) = line_end(bytes, newline)
                .map_or((bytes.len(), Remainder::Rejected), |length| (length, Remainder::None));
            Some(Cut { length, discard: Some(TOO_LONG), remainder })
        }
        (_, Beyond::Nothing) if !bytes.ends_with(newline) => {
            Some(Cut { length: bytes.len(), discard: None, remainder: Remainder::Unwanted })
        }
        (_, Beyond::Nothing) => lines(bytes.len()),
        (length, _) => lines(length),
    }
}

/// A run of 256 NULs covers a multiple of 256, so a look at those bytes spares most bodies a search.
fn find_padding(bytes: &[u8]) -> Option<usize> {
    let may_hold_some = bytes.iter().step_by(PADDING.len() - 1).any(|byte| *byte == 0);
    may_hold_some.then(|| memmem::find(bytes, PADDING))?
}

/// In UTF-16 a NUL byte is half of a letter, and not padding.
pub fn is_utf16(head: &[u8]) -> bool {
    Encoding::of(head) != Encoding::Utf8
}

fn line_end(bytes: &[u8], newline: &[u8]) -> Option<usize> {
    let start = memmem::find_iter(bytes, newline).find(|at| at % newline.len() == 0)?;
    Some(start + newline.len())
}
