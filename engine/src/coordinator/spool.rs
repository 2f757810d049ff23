//! Holds the bulk of another node's answer: in memory while it is small, else in a file with no name.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cougar_aggregator::memory::{Pool, Reservation};
use cougar_aggregator::segment::{Index, ReadError, Segment};
use cougar_sql::codec::Corrupt;

use crate::{Error, ErrorKind};

const MAX_BYTES: u64 = 4 << 30;

pub struct Spool {
    folder: PathBuf,
    bytes: Vec<u8>,
    memory: Reservation,
    file: Option<File>,
    length: u64,
}

impl Spool {
    pub fn new(folder: &Path, memory: &Pool) -> Self {
        let (folder, memory) = (folder.into(), memory.reservation());
        Self { folder, bytes: Vec::new(), memory, file: None, length: 0 }
    }

    pub fn write(&mut self, piece: &[u8]) -> Result<(), Error> {
        self.length += piece.len() as u64;
        if self.length > MAX_BYTES {
            return Err(ErrorKind::QueryTooLarge.because(
                "one node's part of the answer passes 4 GiB; shorten the range, or add `where`",
            ));
        }
        let length = self.length as usize;
        if self.file.is_none() && length <= self.memory.limit() / 16 && self.memory.resize(length) {
            self.bytes.extend_from_slice(piece);
            return Ok(());
        }
        self.write_to_file(piece).map_err(|cause| {
            Error::unavailable(format!(
                "cannot write a query's file in {}: {cause}",
                self.folder.display()
            ))
        })
    }

    fn write_to_file(&mut self, piece: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile_in(&self.folder)?),
        };
        file.write_all(&std::mem::take(&mut self.bytes))?;
        self.memory.force(0);
        file.write_all(piece)
    }

    pub fn all_bytes(&self) -> Range<u64> {
        0..self.length
    }

    /// The segment that it holds at `bytes`, with an index so far into those.
    pub fn segment(
        self: Arc<Self>,
        bytes: Range<u64>,
        index_at: u64,
    ) -> Result<Arc<dyn Segment>, ReadError> {
        let index = Index::read(&self.read(bytes.start.saturating_add(index_at)..bytes.end)?);
        let index = Arc::new(index.map_err(|cause| ReadError::corrupt(NAME, cause))?);
        Ok(Arc::new(Spooled { spool: self, start: bytes.start, index }))
    }

    pub fn read(&self, range: Range<u64>) -> Result<Cow<'_, [u8]>, ReadError> {
        if range.start > range.end || range.end > self.length {
            return Err(ReadError::corrupt(NAME, Corrupt("it is shorter than its index says")));
        }
        let Some(file) = &self.file else {
            return Ok(self.bytes[range.start as usize..range.end as usize].into());
        };
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let failed = |cause| ReadError::Unavailable(format!("cannot read a query's file: {cause}"));
        file.read_exact_at(&mut bytes, range.start).map_err(failed)?;
        Ok(bytes.into())
    }
}

const NAME: &str = "from another node";

struct Spooled {
    spool: Arc<Spool>,
    start: u64,
    index: Arc<Index>,
}

impl Segment for Spooled {
    fn name(&self) -> &str {
        NAME
    }

    fn index(&self) -> Result<Arc<Index>, ReadError> {
        Ok(self.index.clone())
    }

    fn read(&self, bytes: Range<u64>) -> Result<Cow<'_, [u8]>, ReadError> {
        self.spool
            .read(self.start.saturating_add(bytes.start)..self.start.saturating_add(bytes.end))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_the_same_before_and_after_it_moves_to_a_file() {
        let (folder, memory) = (tempfile::tempdir().unwrap(), Pool::new(16 * 8));
        let mut spool = Spool::new(folder.path(), &memory);
        spool.write(b"abcdef").unwrap();
        assert_eq!((&*spool.read(1..4).unwrap(), memory.used()), (&b"bcd"[..], 6));
        spool.write(b"ghijkl").unwrap();
        assert_eq!((&*spool.read(4..9).unwrap(), memory.used()), (&b"efghi"[..], 0));
        assert!(spool.read(4..13).is_err());
    }
}
