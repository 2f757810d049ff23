//! Checksums of the bytes that have been read, by which content is known again.
//!
//! The checksum is CRC-32 because it can be continued from its value alone, and because a gzip file
//! ends with the same one, so an archive that was sent before is known without inflating it.

/// The first lines each get a rung, since files that start alike mostly part there.
const DENSE_RUNGS: usize = 8;
/// Enough for a terabyte, and little enough for a note.
const MAX_RUNGS: usize = 72;
const SEAM_BYTES: usize = 4096;

/// An offset, and the checksum of all that comes before it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Mark {
    pub offset: u64,
    pub crc: u32,
}

impl Mark {
    pub fn after(self, bytes: &[u8]) -> Self {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.crc);
        hasher.update(bytes);
        Self { offset: self.offset + bytes.len() as u64, crc: hasher.finalize() }
    }
}

/// Checksums up to line ends that lie ever further apart. They tell whether a file that is too
/// short to reach a source's position is the start of that source, or another one.
///
/// Nodes store these, so where the rungs lie can never change.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Ladder(Vec<u32>);

impl Ladder {
    pub fn agrees_with(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(ours, theirs)| ours == theirs)
    }

    pub fn to_hex(&self) -> String {
        self.0.iter().map(|rung| format!("{rung:08x}")).collect()
    }

    pub fn from_hex(text: &str) -> Option<Self> {
        let rung = |at: usize| u32::from_str_radix(text.get(at..at + 8)?, 16).ok();
        (0..text.len()).step_by(8).map(rung).collect::<Option<_>>().map(Self)
    }
}

/// All that is remembered of a file's bytes up to some offset.
#[derive(Debug, Clone, Default)]
pub struct Trail {
    pub end: Mark,
    pub lines: u64,
    pub ladder: Ladder,
    pub last_rung: Mark,
    /// A few KiB before the end. If reading on from here gives another end, the file was rewritten.
    pub seam: Mark,
    next_seam: Mark,
}

impl Trail {
    pub fn extend(&mut self, bytes: &[u8]) {
        let (early, late) = bytes.split_at(bytes.len().saturating_sub(SEAM_BYTES));
        if !early.is_empty() {
            self.climb(early);
            self.next_seam = self.end;
        }
        self.climb(late);
        if self.end.offset - self.next_seam.offset >= SEAM_BYTES as u64 {
            self.seam = std::mem::replace(&mut self.next_seam, self.end);
        }
        self.lines += memchr::memchr_iter(b'\n', bytes).count() as u64;
    }

    fn climb(&mut self, mut bytes: &[u8]) {
        while let Some(length) = self.distance_to_rung(bytes) {
            self.end = self.end.after(&bytes[..length]);
            self.last_rung = self.end;
            self.ladder.0.push(self.end.crc);
            bytes = &bytes[length..];
        }
        self.end = self.end.after(bytes);
    }

    fn distance_to_rung(&self, bytes: &[u8]) -> Option<usize> {
        let gap = match self.ladder.0.len() {
            ..DENSE_RUNGS => 0,
            DENSE_RUNGS..MAX_RUNGS => self.last_rung.offset / 5 * 2,
            _ => return None,
        };
        let skip = (self.last_rung.offset + gap).saturating_sub(self.end.offset);
        let skip = usize::try_from(skip).ok()?;
        Some(skip + memchr::memchr(b'\n', bytes.get(skip..)?)? + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(count: usize) -> Vec<u8> {
        (0..count).flat_map(|line| format!("line {line}\n").into_bytes()).collect()
    }

    #[test]
    fn a_trail_does_not_depend_on_how_the_bytes_were_cut() {
        let bytes = lines(5000);
        let mut whole = Trail::default();
        whole.extend(&bytes);
        assert_eq!((whole.end.crc, whole.lines), (crc32fast::hash(&bytes), 5000));
        for piece_bytes in [1, 7, 100, 4096, 9000] {
            let mut trail = Trail::default();
            bytes.chunks(piece_bytes).for_each(|piece| trail.extend(piece));
            assert_eq!((trail.end, &trail.ladder), (whole.end, &whole.ladder));
            let seam = &bytes[trail.seam.offset as usize..];
            assert!((SEAM_BYTES..3 * SEAM_BYTES).contains(&seam.len()));
            assert_eq!(trail.seam.after(seam), trail.end);
        }
    }

    #[test]
    fn the_stored_ladder_never_changes() {
        let mut trail = Trail::default();
        trail.extend(&lines(20));
        let stored =
            "d3a5f06db96bf381d26c5f5261850a4c6f65a686b8c6367b07204c84c43175e1a3d2aa59a60b01db";
        assert_eq!(trail.ladder.to_hex(), stored);
        assert_eq!(Ladder::from_hex(stored), Some(trail.ladder));
    }
}
