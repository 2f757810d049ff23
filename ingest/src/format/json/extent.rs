//! Where JSON records end when newlines do not say: in arrays, and when indented over many lines.
//!
//! These follow only quotes and brackets, so that a faulty record can be passed over by itself.

use crate::format::lines::padding;

/// How a value that does not parse ends.
#[derive(Clone, Copy, PartialEq)]
pub enum End {
    /// At its own closing bracket, or at the comma or bracket that follows it.
    Closed(usize),
    /// At a line that starts another record.
    Interrupted(usize),
    Open,
}

pub fn value_end(bytes: &[u8], start: usize) -> End {
    let (mut depth, mut in_string, mut at) = (0_usize, false, start);
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'\n' if bytes.get(at + 1) == Some(&b'{') => return End::Interrupted(at),
            b'\n' => in_string = false,
            b'"' => in_string = !in_string,
            b'\\' if in_string => at += usize::from(bytes.get(at + 1) != Some(&b'\n')),
            _ if in_string => {}
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return End::Closed(at + 1),
            b']' | b',' if depth == 0 => return End::Closed(at),
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        at += 1;
    }
    End::Open
}

/// Whether `bytes` starts with an array of objects, and not with a line such as `[INFO] ready`.
pub fn starts_array(bytes: &[u8]) -> bool {
    bytes
        .strip_prefix(b"[")
        .is_some_and(|rest| matches!(rest.trim_ascii_start().first(), Some(b'{' | b']') | None))
}

/// Whether `bytes` starts with a brace alone on its line.
pub fn starts_indented_object(bytes: &[u8]) -> bool {
    matches!(bytes, [b'{', b'\n', ..] | [b'{', b'\r', b'\n', ..])
}

/// Whether the file that starts with `head` must be cut by brackets rather than at newlines.
pub fn is_bracketed(head: &[u8]) -> bool {
    let head = head[padding(head)..].trim_ascii_start();
    starts_array(head) || starts_indented_object(head)
}

/// The ends of the whole records in a bracketed file, each with the punctuation that follows it.
pub fn record_ends(bytes: &[u8]) -> impl Iterator<Item = usize> {
    let skip = |at: usize, any: &[u8]| {
        at + bytes[at..].iter().take_while(|byte| any.contains(byte)).count()
    };
    let next = move |at: usize| {
        let start = skip(at + padding(&bytes[at..]), b" \t\r\n,[]");
        match value_end(bytes, start) {
            End::Closed(end) | End::Interrupted(end) => Some(skip(end, b" \t\r\n,]")),
            End::Open => None,
        }
    };
    std::iter::successors(next(0), move |at| next(*at))
}
