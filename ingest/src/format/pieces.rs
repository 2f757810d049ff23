//! Reads a body in the pieces that the socket gave, without joining them.
//!
//! Joining costs a copy, and then every pass over the body misses the second-level cache, which
//! holds a piece. Only the records that straddle two pieces are copied.

use std::ops::Range;

use memchr::memmem;

/// Where a body can be split, so that reading the parts in turn gives the same rows as reading it
/// whole.
#[derive(Clone, Copy)]
pub enum SplitPoints {
    Nowhere,
    AfterLines,
    /// After a line that closes an object and before one that opens another. No JSON value holds that.
    BetweenObjects,
}

impl SplitPoints {
    /// The range from the first split point in `piece` to the last.
    fn span(self, piece: &[u8]) -> Option<Range<usize>> {
        let (mark, to_cut): (&[u8], _) = match self {
            Self::Nowhere => return None,
            Self::AfterLines => (b"\n", 1),
            Self::BetweenObjects => (b"}\n{", 2),
        };
        Some(memmem::find(piece, mark)? + to_cut..memmem::rfind(piece, mark)? + to_cut)
    }

    /// Hands the bytes of `pieces` to `read` in order, in parts that end at a split point or at the
    /// end.
    pub fn each_part(self, pieces: &[&[u8]], mut read: impl FnMut(&[u8])) {
        match (self, pieces) {
            (_, [whole]) => return read(whole),
            (Self::Nowhere, _) => return read(&pieces.concat()),
            _ => {}
        }
        let mut straddling = Vec::new();
        for piece in pieces {
            let Some(span) = self.span(piece) else {
                straddling.extend_from_slice(piece);
                continue;
            };
            straddling.extend_from_slice(&piece[..span.start]);
            read(&straddling);
            read(&piece[span.clone()]);
            straddling.clear();
            straddling.extend_from_slice(&piece[span.end..]);
        }
        read(&straddling);
    }
}
