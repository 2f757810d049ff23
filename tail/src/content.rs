//! A file's text: inflated if it is an archive, and without the NULs that may pad either end.
//!
//! NULs at the start are the hole that truncation leaves under a writer that does not append. NULs
//! at the end are room that a writer has reserved. Offsets count from the first byte of text.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use crate::archive::Archive;
use crate::compression;
use crate::cut::is_utf16;
use crate::disk::{HEAD_BYTES, read_at, read_into};

pub enum Content {
    Plain(Plain),
    Archive(Box<Archive>),
}

impl Content {
    pub fn head(&self) -> &[u8] {
        match self {
            Self::Plain(plain) => &plain.head,
            Self::Archive(archive) => archive.head(),
        }
    }

    pub fn length(&self) -> u64 {
        match self {
            Self::Plain(plain) => plain.length,
            Self::Archive(archive) => archive.length(),
        }
    }

    /// Gives less than `limit` only at the end, or if the file has shrunk.
    pub fn read(&mut self, offset: u64, limit: usize) -> io::Result<Vec<u8>> {
        self.read_into(Vec::new(), offset, limit)
    }

    /// As [`read`](Self::read), reusing `buffer` if it can.
    pub fn read_into(&mut self, buffer: Vec<u8>, offset: u64, limit: usize) -> io::Result<Vec<u8>> {
        let limit = self.length().saturating_sub(offset).min(limit as u64) as usize;
        match self {
            Self::Plain(plain) => read_into(buffer, &plain.file, plain.start + offset, limit),
            Self::Archive(archive) => archive.read(offset, limit),
        }
    }
}

pub struct Plain {
    file: Arc<File>,
    pub start: u64,
    length: u64,
    head: Vec<u8>,
}

impl Plain {
    /// `start` saves looking for the text again, if it was found before.
    pub fn open(file: Arc<File>, size: u64, start: Option<u64>) -> io::Result<Self> {
        let start = start.map_or_else(|| text_start(&file, size), Ok)?;
        let mut head = read_at(&file, start, size.saturating_sub(start).min(HEAD_BYTES as u64))?;
        let end = if is_utf16(&head) { size } else { text_end(&file, start, size)? };
        let length = end.saturating_sub(start);
        head.truncate(length.min(HEAD_BYTES as u64) as usize);
        Ok(Self { file, start, length, head })
    }

    pub fn read(&self, offset: u64, limit: usize) -> io::Result<Vec<u8>> {
        read_at(&self.file, self.start + offset, limit as u64)
    }
}

fn text_start(file: &File, size: u64) -> io::Result<u64> {
    // The hole grows with all that was ever logged, so it is jumped where the system can.
    #[cfg(any(target_os = "linux", target_os = "macos"))]
    let mut start = rustix::fs::seek(file, rustix::fs::SeekFrom::Data(0)).unwrap_or(0);
    #[cfg(not(any(target_os = "linux", target_os = "macos")))]
    let mut start = 0;
    while start < size {
        let block = read_at(file, start, 4096)?;
        match block.iter().position(|byte| *byte != 0) {
            Some(at) => return Ok(start + at as u64),
            None => start += 4096,
        }
    }
    Ok(size)
}

fn text_end(file: &File, start: u64, mut end: u64) -> io::Result<u64> {
    let mut block_bytes = 64;
    while end > start {
        let from = end.saturating_sub(block_bytes).max(start);
        if let Some(at) = read_at(file, from, end - from)?.iter().rposition(|byte| *byte != 0) {
            return Ok(from + at as u64 + 1);
        }
        (end, block_bytes) = (from, HEAD_BYTES as u64);
    }
    Ok(end)
}

/// Up to `limit` bytes from the start of a regular file's text, and whether there are more.
pub fn sample(path: &Path, limit: usize) -> io::Result<(Vec<u8>, bool)> {
    sample_open(Arc::new(File::open(path)?), limit)
}

pub fn sample_open(file: Arc<File>, limit: usize) -> io::Result<(Vec<u8>, bool)> {
    let size = file.metadata()?.len();
    let mut bytes = match compression::of_file(&file)? {
        Some(kind) => Archive::open(file, kind, size, None)?.read(0, limit + 1)?,
        None => Content::Plain(Plain::open(file, size, None)?).read(0, limit + 1)?,
    };
    let more = bytes.len() > limit;
    bytes.truncate(limit);
    Ok((bytes, more))
}
