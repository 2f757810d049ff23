//! Reading an open file, and noticing that it has changed.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::time::SystemTime;

/// How much of a file's start the decoder is shown.
pub const HEAD_BYTES: usize = 64 << 10;

/// Changes when the file is written, renamed or deleted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    pub size: u64,
    pub modified: SystemTime,
    pub deleted: bool,
    status_changed: (i64, i64),
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            size: metadata.len(),
            modified: metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH),
            deleted: metadata.nlink() == 0,
            status_changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}

pub fn read_at(file: &File, offset: u64, limit: u64) -> io::Result<Vec<u8>> {
    read_into(Vec::new(), file, offset, limit as usize)
}

/// As [`read_at`], reusing `bytes`. Only what it lacks in length is cleared first.
pub fn read_into(
    mut bytes: Vec<u8>,
    file: &File,
    offset: u64,
    limit: usize,
) -> io::Result<Vec<u8>> {
    bytes.reserve_exact(limit.saturating_sub(bytes.len()));
    bytes.resize(limit, 0);
    let mut filled = 0;
    while filled < bytes.len() {
        match file.read_at(&mut bytes[filled..], offset + filled as u64) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    bytes.truncate(filled);
    Ok(bytes)
}
