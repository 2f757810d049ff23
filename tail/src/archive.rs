//! The text of a compressed file, which can only be read from its start.
//!
//! An archive is inflated to its end before any of it is sent. Only its trailer reveals damage, and
//! damaged text would look like a new source and have its lines counted again.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cougar_ingest::format::Compression;

use crate::compression::{self, Unpacked};
use crate::cut::is_utf16;
use crate::disk::{HEAD_BYTES, read_at};
use crate::fingerprint::Mark;

/// What inflating all of an archive showed.
#[derive(Debug, Clone, Copy, Default)]
pub struct Survey {
    pub length: u64,
    /// It is still being written, or was cut off. The text before that point is sound.
    pub cut_short: bool,
}

pub struct Archive {
    inflater: Inflater,
    head: Vec<u8>,
    survey: Survey,
    unsurveyed_from: Option<u64>,
}

impl Archive {
    pub fn open(
        file: Arc<File>,
        kind: Compression,
        size: u64,
        survey: Option<Survey>,
    ) -> io::Result<Self> {
        let mut inflater = Inflater::new(file, kind, size)?;
        let mut head = inflater.read(0, HEAD_BYTES)?.to_vec();
        head.truncate(text_length(&head, &head));
        Ok(Self {
            inflater,
            head,
            survey: survey.unwrap_or_default(),
            unsurveyed_from: survey.is_none().then_some(0),
        })
    }

    pub fn head(&self) -> &[u8] {
        &self.head
    }

    pub fn length(&self) -> u64 {
        self.survey.length
    }

    /// How much of the file on disk has been inflated.
    pub fn disk_offset(&self) -> u64 {
        self.inflater.input.offset.load(Relaxed)
    }

    /// The index of the mark whose length and CRC match the archive's trailer. Only gzip has both.
    pub fn ends_at(&self, marks: impl IntoIterator<Item = Mark>) -> io::Result<Option<usize>> {
        if self.inflater.kind != Compression::Gzip {
            return Ok(None);
        }
        let FileSnapshot { file, size, .. } = &self.inflater.input;
        let trailer = read_at(file, size.saturating_sub(8), 8)?;
        let expected = |mark: Mark| [mark.crc.to_le_bytes(), (mark.offset as u32).to_le_bytes()];
        Ok(marks.into_iter().position(|mark| expected(mark).as_flattened() == trailer))
    }

    /// Inflates up to `limit` more bytes. Gives the survey once it is complete.
    pub fn survey(&mut self, limit: usize) -> io::Result<Option<Survey>> {
        if let Some(offset) = self.unsurveyed_from {
            let bytes = self.inflater.read(offset, limit)?;
            if let length @ 1.. = text_length(&self.head, bytes) {
                self.survey.length = offset + length as u64;
            }
            self.unsurveyed_from = (bytes.len() == limit).then_some(offset + limit as u64);
            self.survey.cut_short = self.inflater.cut_short;
        }
        Ok(self.unsurveyed_from.is_none().then_some(self.survey))
    }

    pub fn read(&mut self, offset: u64, limit: usize) -> io::Result<Vec<u8>> {
        self.inflater.read(offset, limit).map(<[u8]>::to_vec)
    }
}

fn text_length(head: &[u8], bytes: &[u8]) -> usize {
    match is_utf16(head) {
        true => bytes.len(),
        false => bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1),
    }
}

struct Inflater {
    kind: Compression,
    input: FileSnapshot,
    decoder: Unpacked<'static>,
    /// Inflated text from `offset` on. It is kept because a body usually ends before what was read
    /// does.
    window: Vec<u8>,
    offset: u64,
    cut_short: bool,
}

impl Inflater {
    fn new(file: Arc<File>, kind: Compression, size: u64) -> io::Result<Self> {
        let input = FileSnapshot { file, offset: Arc::default(), size };
        let decoder = compression::unpack(kind, input.clone())?;
        let mut inflater =
            Self { kind, input, decoder, window: Vec::new(), offset: 0, cut_short: false };
        while inflater.window.is_empty() && inflater.inflate(HEAD_BYTES)? > 0 {
            let padding = inflater.window.iter().take_while(|byte| **byte == 0).count();
            inflater.window.drain(..padding);
        }
        Ok(inflater)
    }

    fn read(&mut self, offset: u64, limit: usize) -> io::Result<&[u8]> {
        if offset < self.offset {
            *self = Self::new(self.input.file.clone(), self.kind, self.input.size)?;
        }
        loop {
            let passed = (offset - self.offset).min(self.window.len() as u64);
            self.window.drain(..passed as usize);
            self.offset += passed;
            if self.offset == offset || self.inflate(HEAD_BYTES)? == 0 {
                break;
            }
        }
        self.inflate(limit.saturating_sub(self.window.len()))?;
        Ok(&self.window[..limit.min(self.window.len())])
    }

    fn inflate(&mut self, limit: usize) -> io::Result<usize> {
        let before = self.window.len();
        if !self.cut_short {
            match self.decoder.by_ref().take(limit as u64).read_to_end(&mut self.window) {
                Ok(_) => {}
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => self.cut_short = true,
                Err(error) if error.raw_os_error().is_some() => return Err(error),
                Err(error) => {
                    let kind = compression::name(self.kind);
                    let reason =
                        format!("its {kind} data is damaged ({error}); restore or remove it");
                    return Err(io::Error::new(io::ErrorKind::InvalidData, reason));
                }
            }
        }
        Ok(self.window.len() - before)
    }
}

/// A file up to the size that it had, so that each pass over it sees the same bytes.
#[derive(Clone)]
struct FileSnapshot {
    file: Arc<File>,
    /// Shared with the copy that the decoder owns.
    offset: Arc<AtomicU64>,
    size: u64,
}

impl Read for FileSnapshot {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let offset = self.offset.load(Relaxed);
        let wanted = (self.size - offset).min(buffer.len() as u64) as usize;
        let count = self.file.read_at(&mut buffer[..wanted], offset)?;
        self.offset.store(offset + count as u64, Relaxed);
        Ok(count)
    }
}
