//! A file's fingerprint: checksums of the bytes that have been read, which identify its content.
//!
//! The checksum is CRC-32 because it can be continued from its value alone, and because a gzip file
//! ends with the same one, so an archive that was sent before is recognised without inflating it.

/// Each of the first lines ends a prefix, since files that start alike mostly diverge there.
const DENSE_PREFIXES: usize = 8;
/// Enough for a terabyte, and little enough for a note.
const MAX_PREFIXES: usize = 72;
const SEAM_BYTES: usize = 4096;
/// Lines are counted and the checksum is made in steps of this size, so that memory is read once for both.
const CACHED_BYTES: usize = 64 << 10;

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

/// Checksums of ever longer prefixes, each ending at a line end. They tell whether a file that is too
/// short to reach a source's position is the start of that source, or another one.
///
/// Nodes store these, so the choice of prefixes can never change.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PrefixChecksums(Vec<u32>);

impl PrefixChecksums {
    pub fn agrees_with(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(ours, theirs)| ours == theirs)
    }

    pub fn to_hex(&self) -> String {
        self.0.iter().map(|crc| format!("{crc:08x}")).collect()
    }

    pub fn from_hex(text: &str) -> Option<Self> {
        let crc = |at: usize| u32::from_str_radix(text.get(at..at + 8)?, 16).ok();
        (0..text.len()).step_by(8).map(crc).collect::<Option<_>>().map(Self)
    }
}

/// All that is remembered of a file's bytes up to some offset.
#[derive(Debug, Clone, Default)]
pub struct Fingerprint {
    pub end: Mark,
    pub lines: u64,
    pub prefixes: PrefixChecksums,
    pub last_prefix: Mark,
    /// A few KiB before the end. If reading on from here gives another end, the file was rewritten.
    pub seam: Mark,
    next_seam: Mark,
}

impl Fingerprint {
    pub fn extend(&mut self, bytes: &[u8]) {
        let (early, late) = bytes.split_at(bytes.len().saturating_sub(SEAM_BYTES));
        if !early.is_empty() {
            early.chunks(CACHED_BYTES).for_each(|chunk| self.advance(chunk));
            self.next_seam = self.end;
        }
        self.advance(late);
        if self.end.offset - self.next_seam.offset >= SEAM_BYTES as u64 {
            self.seam = std::mem::replace(&mut self.next_seam, self.end);
        }
    }

    fn advance(&mut self, mut bytes: &[u8]) {
        self.lines += memchr::memchr_iter(b'\n', bytes).count() as u64;
        while let Some(length) = self.distance_to_prefix_end(bytes) {
            self.end = self.end.after(&bytes[..length]);
            self.last_prefix = self.end;
            self.prefixes.0.push(self.end.crc);
            bytes = &bytes[length..];
        }
        self.end = self.end.after(bytes);
    }

    fn distance_to_prefix_end(&self, bytes: &[u8]) -> Option<usize> {
        let gap = match self.prefixes.0.len() {
            ..DENSE_PREFIXES => 0,
            DENSE_PREFIXES..MAX_PREFIXES => self.last_prefix.offset / 5 * 2,
            _ => return None,
        };
        let skip = (self.last_prefix.offset + gap).saturating_sub(self.end.offset);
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
    fn a_fingerprint_does_not_depend_on_how_the_bytes_were_cut() {
        let bytes = lines(5000);
        let mut whole = Fingerprint::default();
        whole.extend(&bytes);
        assert_eq!((whole.end.crc, whole.lines), (crc32fast::hash(&bytes), 5000));
        for piece_bytes in [1, 7, 100, 4096, 9000] {
            let mut fingerprint = Fingerprint::default();
            bytes.chunks(piece_bytes).for_each(|piece| fingerprint.extend(piece));
            assert_eq!((fingerprint.end, &fingerprint.prefixes), (whole.end, &whole.prefixes));
            let seam = &bytes[fingerprint.seam.offset as usize..];
            assert!((SEAM_BYTES..3 * SEAM_BYTES).contains(&seam.len()));
            assert_eq!(fingerprint.seam.after(seam), fingerprint.end);
        }
    }

    #[test]
    fn the_stored_prefix_checksums_never_change() {
        let mut fingerprint = Fingerprint::default();
        fingerprint.extend(&lines(20));
        let stored =
            "d3a5f06db96bf381d26c5f5261850a4c6f65a686b8c6367b07204c84c43175e1a3d2aa59a60b01db";
        assert_eq!(fingerprint.prefixes.to_hex(), stored);
        assert_eq!(PrefixChecksums::from_hex(stored), Some(fingerprint.prefixes));
    }
}
