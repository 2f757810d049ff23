//! The parts of an HTTP request line.

use std::ops::Range;

use crate::format::simd;

type RequestPart = Option<Range<usize>>;

/// Method, path, query and protocol. A malformed request has none of them.
#[inline(always)]
pub fn split(bytes: &[u8], request: Range<usize>) -> [RequestPart; 4] {
    let line = &bytes[request.clone()];
    let method = match line {
        [b'G', b'E', b'T', b' ', ..] => 3,
        _ => line.iter().take_while(|byte| matches!(byte, b'A'..=b'Z' | b'-' | b'_')).count(),
    };
    let (target, has_protocol) = match &line[method..] {
        _ if method == 0 => return Default::default(),
        [b' ', target @ .., b' ', b'H', b'T', b'T', b'P', b'/', _, b'.', _]
        | [b' ', target @ .., b' ', b'H', b'T', b'T', b'P', b'/', _] => (target, true),
        // HTTP/0.9 names no protocol.
        [b' ', target @ ..] if target.starts_with(b"/") && !target.contains(&b' ') => {
            (target, false)
        }
        _ => return Default::default(),
    };
    if target.is_empty() {
        return Default::default();
    }
    let start = request.start + method + 1;
    let end = start + target.len();
    let [path, query] = split_target(bytes, start..end);
    [Some(request.start..start - 1), path, query, has_protocol.then_some(end + 1..request.end)]
}

/// Path and query.
#[inline(always)]
pub fn split_target(bytes: &[u8], target: Range<usize>) -> [RequestPart; 2] {
    let mark = simd::find(bytes, target.start, target.end, b'?', b'?');
    [Some(target.start..mark), (mark < target.end).then_some(mark + 1..target.end)]
}
