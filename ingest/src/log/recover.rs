//! Finds out what a log's folder holds after any crash, and makes that durable.
//!
//! Only the last file is read through, since a file is begun only when all earlier records are
//! synced. In it, a bad frame with a seal after it is damage. Any other was never acknowledged,
//! and is cut off with all that follows. A last file that links to another shows that newer ones are gone.

use std::io;

use super::frame::{self, BEGUN_FILE, HEADER_BYTES, Header, PREFIX_BYTES, Prefix};
use super::scan::{Frame, REMEDY, Scanner, damaged};
use super::{Disk, DiskFile, LogError};

/// A log's files, oldest first.
pub struct Found {
    /// The first position and the size of each file but the last.
    pub older: Vec<(u64, u64)>,
    pub last: Tail,
}

/// The file that is appended to.
pub struct Tail {
    pub file: Box<dyn DiskFile>,
    pub header: Header,
    /// The end of the last record.
    pub end: u64,
    /// Where the next frame goes: `end`, or just after the seal there.
    pub next: u64,
}

impl Tail {
    pub fn size(&self) -> u64 {
        self.header.offset(self.next)
    }

    /// Writes a seal, which marks the records as synced. They are durable without it, so an error is
    /// ignored.
    pub fn seal(&mut self) {
        if self.next != self.end || self.end == self.header.first {
            return;
        }
        match self.file.write_at(self.size(), &[&self.header.seal(self.next)]) {
            Ok(()) => self.next += PREFIX_BYTES,
            // Part of a seal would do no harm, but would take space that is not counted.
            Err(_) => drop(self.file.truncate(self.size())),
        }
    }
}

/// Durably ends a file, whose records end at `end`, with a link to the next. Returns its size. A full
/// disk may leave it without, until the next start.
pub fn link(
    disk: &dyn Disk,
    file: &mut dyn DiskFile,
    header: Header,
    end: u64,
) -> Result<u64, LogError> {
    let mut write = || {
        let size = file.size()?;
        if linked_at(file, header, size)? == Some(end) {
            return Ok(size);
        }
        if file.write_at(header.offset(end), &[&header.link(end)]).is_err() {
            file.truncate(size)?;
        }
        file.sync().and_then(|()| file.size())
    };
    write().map_err(|error| failed(disk, &frame::file_name(header.first), error))
}

/// Where the next file starts, if this one of `size` bytes ends with a link.
fn linked_at(file: &dyn DiskFile, header: Header, size: u64) -> io::Result<Option<u64>> {
    let Some(bytes) = size.checked_sub(HEADER_BYTES + PREFIX_BYTES) else { return Ok(None) };
    let (end, mut last) = (header.first + bytes, Prefix::default());
    file.read_at(header.offset(end), &mut last)?;
    Ok((last == header.link(end)).then_some(end))
}

/// Notes that the folder has a log. A full disk may put that off until the next start.
pub fn note_begun(disk: &dyn Disk) -> Result<(), LogError> {
    match disk.create(BEGUN_FILE) {
        Ok(_) => disk.sync().map_err(|error| failed(disk, "", error)),
        Err(_) => Ok(()),
    }
}

/// `None` if there is no log here yet.
pub fn recover(disk: &dyn Disk) -> Result<Option<Found>, LogError> {
    let names = disk.list().map_err(|error| failed(disk, "", error))?;
    let mut firsts: Vec<u64> =
        names.iter().filter_map(|name| frame::parse_file_name(name)).collect();
    firsts.sort_unstable();

    let unfinished = match firsts[..] {
        // A lone file can be unfinished only if it is the very first, at position 0.
        [.., last] if (firsts.len() > 1 || last == 0) && is_unfinished(disk, last)? => firsts.pop(),
        _ => None,
    };
    let mut found = match firsts.last() {
        Some(&last) => {
            let last = recover_tail(disk, last, unfinished)?;
            let check =
                |pair: &[u64]| check_older(disk, Header { first: pair[0], ..last.header }, pair[1]);
            Some(Found { older: firsts.windows(2).map(check).collect::<Result<_, _>>()?, last })
        }
        None if names.iter().any(|name| name == BEGUN_FILE) => {
            return Err(LogError::Damaged(format!(
                "the log's files in {} are missing or empty. {REMEDY}",
                disk.describe("")
            )));
        }
        None => None,
    };
    if let Some(name) = unfinished.map(frame::file_name) {
        disk.remove(&name).map_err(|error| failed(disk, &name, error))?;
    }
    disk.sync().map_err(|error| failed(disk, "", error))?;
    if let Some(Found { older, last }) = &mut found {
        // A crash or the first release can have left a file without its link.
        for ((first, size), &next_first) in older.iter_mut().zip(&firsts[1..]) {
            let header = Header { first: *first, ..last.header };
            *size = link(disk, &mut *open(disk, *first)?.0, header, next_first)?;
        }
    }
    Ok(found)
}

/// Whether a crash interrupted the file's creation. Records follow only a synced header.
fn is_unfinished(disk: &dyn Disk, first: u64) -> Result<bool, LogError> {
    let (file, size) = open(disk, first)?;
    Ok(size < HEADER_BYTES || size == HEADER_BYTES && read_header(disk, &*file, first).is_err())
}

fn check_older(disk: &dyn Disk, header: Header, next_first: u64) -> Result<(u64, u64), LogError> {
    let (file, size) = open(disk, header.first)?;
    if read_header(disk, &*file, header.first)? != header {
        return Err(damaged(
            disk,
            header.first,
            0,
            "it belongs to another log than the newest file does",
        ));
    }
    // The last seal is not synced, and takes up no positions.
    let expected = header.offset(next_first);
    if !(expected..=expected + PREFIX_BYTES).contains(&size) {
        let next = frame::file_name(next_first);
        let cause = format!(
            "it does not end where {next} starts, so its size changed or a file is missing after it"
        );
        return Err(damaged(disk, header.first, size.min(expected), cause));
    }
    Ok((header.first, size))
}

/// `next_first` is where a later, unfinished file started.
fn recover_tail(disk: &dyn Disk, first: u64, next_first: Option<u64>) -> Result<Tail, LogError> {
    let name = frame::file_name(first);
    let io_failed = |error| failed(disk, &name, error);
    let (mut file, size) = open(disk, first)?;
    let header = read_header(disk, &*file, first)?;
    let limit = first + (size - HEADER_BYTES);
    if let Some(end) = linked_at(&*file, header, size).map_err(io_failed)? {
        return Err(LogError::Damaged(format!(
            "the log file {} is missing or empty, with any that came after it. {REMEDY}",
            disk.describe(&frame::file_name(end))
        )));
    }

    let mut scanner = Scanner::new(&*file, header, limit);
    let (mut end, mut next) = (first, first);
    loop {
        let frame = scanner.frame_at(next).map_err(io_failed)?;
        match frame {
            Frame::Record(_) => end = next + frame.bytes(),
            Frame::Seal => {}
            Frame::Bad => break,
        }
        next += frame.bytes();
    }
    if scanner.has_seal_after(next).map_err(io_failed)?
        || next_first.is_some_and(|expected| expected != end)
    {
        return Err(damaged(
            disk,
            first,
            header.offset(next),
            "a synced record fails its checksum",
        ));
    }
    if next < limit {
        tracing::info!(
            file = disk.describe(&name),
            bytes = limit - next,
            "cutting off an unfinished write"
        );
        file.truncate(header.offset(next)).map_err(io_failed)?;
    }
    // A killed process can leave records that are readable but unsynced. They are synced before they
    // count.
    file.sync().map_err(io_failed)?;
    let mut tail = Tail { file, header, end, next };
    tail.seal();
    Ok(tail)
}

fn open(disk: &dyn Disk, first: u64) -> Result<(Box<dyn DiskFile>, u64), LogError> {
    let name = frame::file_name(first);
    let opened = disk.open(&name).and_then(|file| file.size().map(|size| (file, size)));
    opened.map_err(|error| failed(disk, &name, error))
}

fn read_header(disk: &dyn Disk, file: &dyn DiskFile, first: u64) -> Result<Header, LogError> {
    let mut bytes = [0; HEADER_BYTES as usize];
    file.read_at(0, &mut bytes)
        .map_err(|error| damaged(disk, first, 0, format!("its header is unreadable ({error})")))?;
    match Header::decode(&bytes) {
        Ok(header) if header.first == first => Ok(header),
        Ok(header) => Err(damaged(
            disk,
            first,
            0,
            format!("it was written as {}", frame::file_name(header.first)),
        )),
        Err(cause) => Err(damaged(disk, first, 0, cause)),
    }
}

/// The error for a disk that failed on the file `name`, or on the folder if that is empty.
pub fn failed(disk: &dyn Disk, name: &str, error: io::Error) -> LogError {
    LogError::Failed(format!(
        "the log cannot use {}: {error}. Check the disk, then start again",
        disk.describe(name)
    ))
}
