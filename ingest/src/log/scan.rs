//! Reads one file's frames through a window, so that memory is bounded by the largest record.

use std::io;

use super::frame::{self, Header, MAX_RECORD_BYTES, PREFIX_BYTES, Prefix, SEAL_TAG};
use super::{Disk, DiskFile, LogError};

pub const REMEDY: &str = "Restore the file, or move the log's folder aside to go on from the last \
    checkpoint and have the sources send the rest again";

const WINDOW_BYTES: u64 = 256 << 10;

pub enum Frame<'a> {
    Record(&'a [u8]),
    Seal,
    /// Cut short, or failing its checksum.
    Bad,
}

impl Frame<'_> {
    pub fn bytes(&self) -> u64 {
        match self {
            Frame::Record(payload) => PREFIX_BYTES + payload.len() as u64,
            Frame::Seal | Frame::Bad => PREFIX_BYTES,
        }
    }
}

pub struct Scanner<'a> {
    file: &'a dyn DiskFile,
    header: Header,
    /// Nothing past this position is read.
    limit: u64,
    window: Vec<u8>,
    window_position: u64,
}

impl<'a> Scanner<'a> {
    pub fn new(file: &'a dyn DiskFile, header: Header, limit: u64) -> Self {
        Scanner { file, header, limit, window: Vec::new(), window_position: header.first }
    }

    pub fn frame_at(&mut self, position: u64) -> io::Result<Frame<'_>> {
        let header = self.header;
        let Some(&prefix) = self.bytes_at(position, PREFIX_BYTES)?.and_then(<[u8]>::first_chunk)
        else {
            return Ok(Frame::Bad);
        };
        let [a, b, c, d, ..]: Prefix = prefix;
        let length = u32::from_le_bytes([a, b, c, d]);
        if length as usize > MAX_RECORD_BYTES {
            return Ok(if prefix == header.seal(position) { Frame::Seal } else { Frame::Bad });
        }
        Ok(match self.bytes_at(position + PREFIX_BYTES, length.into())? {
            Some(payload) if prefix == header.record_prefix(position, payload) => {
                Frame::Record(payload)
            }
            _ => Frame::Bad,
        })
    }

    /// Searches byte by byte, since no length after a bad frame can be trusted.
    pub fn has_seal_after(&mut self, mut position: u64) -> io::Result<bool> {
        let header = self.header;
        while self.limit - position >= PREFIX_BYTES {
            let length = WINDOW_BYTES.min(self.limit - position);
            let bytes = self.bytes_at(position, length)?.unwrap_or_default();
            let is_seal =
                |index: usize| bytes[index..].starts_with(&header.seal(position + index as u64));
            if memchr::memmem::find_iter(bytes, &SEAL_TAG).any(is_seal) {
                return Ok(true);
            }
            // Windows overlap, for a seal that lies across two.
            position += length - (PREFIX_BYTES - 1);
        }
        Ok(false)
    }

    /// `None` if they would pass the limit.
    fn bytes_at(&mut self, position: u64, length: u64) -> io::Result<Option<&[u8]>> {
        if position + length > self.limit {
            return Ok(None);
        }
        if position < self.window_position
            || position + length > self.window_position + self.window.len() as u64
        {
            self.window.resize(length.max(WINDOW_BYTES).min(self.limit - position) as usize, 0);
            self.window_position = position;
            self.file.read_at(self.header.offset(position), &mut self.window)?;
        }
        let start = (position - self.window_position) as usize;
        Ok(Some(&self.window[start..start + length as usize]))
    }
}

/// The error for damage at `offset` of the file that starts at position `first`.
pub fn damaged(
    disk: &dyn Disk,
    first: u64,
    offset: u64,
    cause: impl std::fmt::Display,
) -> LogError {
    LogError::Damaged(format!(
        "the log file {} is damaged at offset {offset}: {cause}. {REMEDY}",
        disk.describe(&frame::file_name(first))
    ))
}
