//! Finds the header and the delimiter at the start of a delimited file.

use super::split::{Dialect, Record, Splitter};
use crate::format::lines::padding;

const DELIMITERS: &[u8] = b",\t;|";

/// How many title and metadata rows may stand above the header.
const MAX_ROWS_ABOVE: usize = 32;

/// The header must start and end within this many bytes, which keeps what is remembered small.
pub const MAX_HEAD_BYTES: usize = 64 << 10;

/// A row that may be the header.
pub struct Candidate {
    pub dialect: Dialect,
    pub record: Record,
    pub names: Vec<String>,
}

impl Candidate {
    pub fn is_comment(&self) -> bool {
        self.names[0].starts_with('#')
    }

    pub fn filled(&self) -> usize {
        // A row such as `;;;` is blank whichever delimiter is being tried.
        let is_blank = |byte: u8| byte.is_ascii_whitespace() || DELIMITERS.contains(&byte);
        self.names.iter().filter(|name| !name.bytes().all(is_blank)).count()
    }
}

/// The delimiters to try, in order of preference, and where to start: past Excel's `sep=;` line.
pub fn delimiters(bytes: &[u8], given: Option<u8>, usual: u8) -> (Vec<u8>, usize) {
    let start = padding(bytes);
    let (declared, start) = match &bytes[start..] {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter @ ..0x80, b'\r' | b'\n', ..]
            if !matches!(delimiter, b'"' | b'\r' | b'\n') =>
        {
            (Some(*delimiter), start + 6)
        }
        _ => (None, start),
    };
    let others = DELIMITERS.iter().copied().filter(|other| *other != usual);
    match given.or(declared) {
        Some(delimiter) => (vec![delimiter], start),
        None => ([usual].into_iter().chain(others).collect(), start),
    }
}

/// The rows from `start` that are not blank, as `delimiter` splits them.
pub fn rows(bytes: &[u8], mut start: usize, delimiter: u8) -> impl Iterator<Item = Candidate> {
    let bytes = &bytes[..bytes.len().min(start + MAX_HEAD_BYTES)];
    let mut splitter = Splitter::new(bytes, Dialect { delimiter, padded: false });
    let all = std::iter::from_fn(move || {
        start += padding(&bytes[start..]);
        (start < bytes.len()).then_some(())?;
        splitter.dialect.padded = false;
        let (mut record, mut names) = splitter.strings(start);
        if names.len() > 1 && names[1..].iter().all(|name| name.starts_with(' ')) {
            splitter.dialect.padded = true;
            (record, names) = splitter.strings(start);
        }
        start = record.next;
        Some(Candidate { dialect: splitter.dialect, record, names })
    });
    let mut count = 0;
    all.filter(|row| row.filled() > 0).take_while(move |row| {
        count += usize::from(!row.is_comment());
        count <= MAX_ROWS_ABOVE + 1
    })
}

/// The row with the highest `score`, up to `best_possible`. Any row above it must be a comment or
/// narrower, so that data which happens to hold a column's name is not taken for a header. One
/// title with delimiters in it may stand above a row that scores more than once.
pub fn find(
    bytes: &[u8],
    (delimiters, start): (Vec<u8>, usize),
    best_possible: usize,
    score: impl Fn(&Candidate) -> usize,
) -> Option<Candidate> {
    let mut best: Option<(usize, Candidate)> = None;
    for delimiter in delimiters {
        let mut widths_above = Vec::new();
        for row in rows(bytes, start, delimiter) {
            let (width, score) = (row.filled(), score(&row));
            let as_wide = widths_above.iter().filter(|above| **above >= width).count();
            let is_first_to_score = best.as_ref().is_none_or(|(best, _)| *best == 0);
            let may_be_header = as_wide == 0
                || as_wide == 1 && score > 1 && is_first_to_score
                || width == 1 && row.names.len() == 1;
            widths_above.extend((!row.is_comment()).then_some(width));
            if may_be_header && best.as_ref().is_none_or(|(best, _)| score > *best) {
                if score >= best_possible {
                    return Some(row);
                }
                best = Some((score, row));
            }
        }
    }
    best.map(|(_, row)| row)
}
