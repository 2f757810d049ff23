//! The log of a single node: a run of files in one folder, within a size limit.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use super::frame::{self, HEADER_BYTES, Header, MAX_RECORD_BYTES, PREFIX_BYTES};
use super::recover::{Found, Tail, failed, link, note_begun, recover};
use super::rewrite::{COPY_FILE, copy_edited};
use super::scan::{Frame, Scanner, damaged};
use super::writer::WriteError;
use super::{Disk, Edit, Log, LogError, Span};

/// Old records are deleted a file at a time, so a file is this fraction of the size limit.
const FILES_PER_LIMIT: u64 = 16;
/// Bounds the time of recovery, which reads the whole last file.
const MAX_FILE_BYTES: u64 = 64 << 20;
/// A full disk cannot take the newest file, so a young log's files start at this size and grow with it.
const FIRST_FILE_BYTES: u64 = 1 << 20;

/// A [`Log`] whose positions count bytes.
pub struct LocalLog {
    disk: Arc<dyn Disk>,
    id: u128,
    size_limit: u64,
    /// Held across I/O, and taken before `index`. An error here has ended all writing.
    tail: Mutex<Result<Tail, LogError>>,
    /// Never held across I/O.
    index: Mutex<Index>,
    /// History has gone for a full disk, which is logged once.
    has_given_way: AtomicBool,
}

struct Index {
    /// Oldest first, and never empty.
    files: VecDeque<Extent>,
    bytes: u64,
    needed_from: u64,
}

/// One file, with the records that end in `first + 1 ..= end`.
#[derive(Clone)]
struct Extent {
    first: u64,
    end: u64,
    size: u64,
    /// Each reader holds a clone, which keeps the file from being removed.
    readers: Arc<()>,
}

impl Index {
    fn start(&self) -> u64 {
        self.files[0].first
    }

    fn end(&self) -> u64 {
        self.files[self.files.len() - 1].end
    }

    fn push(&mut self, first: u64, end: u64, size: u64) {
        self.files.push_back(Extent { first, end, size, readers: Arc::default() });
        self.bytes += size;
    }

    fn grow(&mut self, end: u64, size: u64) {
        if let Some(last) = self.files.back_mut() {
            self.bytes += size - last.size;
            (last.end, last.size) = (end, size);
        }
    }

    /// Takes the oldest file out of the index, unless a checkpoint or a reader still needs it.
    fn pop_unneeded(&mut self) -> Option<Extent> {
        let oldest = &self.files[0];
        if self.files.len() == 1
            || oldest.end > self.needed_from
            || Arc::strong_count(&oldest.readers) > 1
        {
            return None;
        }
        self.bytes -= oldest.size;
        self.files.pop_front()
    }
}

impl LocalLog {
    /// Recovers the log on `disk`, or makes one with the id `new_id`. All that it holds is then
    /// durable, and none of it goes until [`Log::trim`] allows.
    pub fn open(disk: Arc<dyn Disk>, size_limit: u64, new_id: u128) -> Result<LocalLog, LogError> {
        let Found { older, last } = match recover(&*disk)? {
            Some(found) => found,
            None => Found {
                older: Vec::new(),
                last: Tail::create(&*disk, Header { log_id: new_id, first: 0 })?,
            },
        };
        note_begun(&*disk)?;
        // There seldom is one.
        disk.remove(COPY_FILE).ok();
        let mut index = Index { files: VecDeque::new(), bytes: 0, needed_from: 0 };
        let ends = older.iter().skip(1).map(|&(first, _)| first).chain([last.header.first]);
        for (&(first, size), end) in older.iter().zip(ends) {
            index.push(first, end, size);
        }
        index.push(last.header.first, last.end, last.size());
        Ok(LocalLog {
            disk,
            id: last.header.log_id,
            size_limit,
            tail: Mutex::new(Ok(last)),
            index: Mutex::new(index),
            has_given_way: false.into(),
        })
    }

    /// For another writer on a full disk: deletes the oldest file if [`Log::trim`] allows, and says
    /// whether it did.
    pub fn give_up_oldest(&self) -> Result<bool, LogError> {
        Self::write(&mut self.tail.lock(), |_| self.make_room())
    }

    /// Runs `step` unless the log has failed, and remembers if it fails now.
    fn write<T>(
        tail: &mut Result<Tail, LogError>,
        step: impl FnOnce(&mut Tail) -> Result<T, LogError>,
    ) -> Result<T, LogError> {
        let result = step(tail.as_mut().map_err(|error| error.clone())?);
        if let Err(error @ LogError::Failed(_)) = &result {
            *tail = Err(error.clone());
        }
        result
    }

    fn append_to(
        &self,
        tail: &mut Tail,
        records: &[&[u8]],
        bytes: u64,
    ) -> Result<Vec<Span>, LogError> {
        let file_bytes = (self.bytes() / 4).clamp(FIRST_FILE_BYTES, MAX_FILE_BYTES);
        let file_bytes = file_bytes.min(self.size_limit / FILES_PER_LIMIT);
        if tail.size() + bytes > file_bytes {
            self.begin_file(tail)?;
        }
        // Always leaves room for a new file's header. Otherwise the last file could never be deleted.
        if !self.shrink_to(self.size_limit - bytes - HEADER_BYTES)? {
            return Err(LogError::Full(format!(
                "the log has reached --log-size ({} bytes), and its oldest records are still needed. \
                 It makes room after the next checkpoint",
                self.size_limit
            )));
        }
        let spans = self.freeing_space(|| tail.append(&*self.disk, records))?;
        self.index.lock().grow(tail.end, tail.size());
        Ok(spans)
    }

    /// Does nothing if the last file has no records.
    fn begin_file(&self, tail: &mut Tail) -> Result<(), LogError> {
        if tail.end == tail.header.first {
            return Ok(());
        }
        let header = Header { log_id: self.id, first: tail.end };
        let next = self.freeing_space(|| Tail::create(&*self.disk, header))?;
        let size = link(&*self.disk, &mut *tail.file, tail.header, tail.end)?;
        *tail = next;
        let mut index = self.index.lock();
        index.grow(tail.end, size);
        index.push(tail.end, tail.end, tail.size());
        Ok(())
    }

    /// Makes sure that the records up to `position` are in files that no longer grow.
    fn finish_files_to(&self, position: u64) -> Result<(), LogError> {
        Self::write(&mut self.tail.lock(), |tail| match tail.header.first < position {
            true => self.begin_file(tail),
            false => Ok(()),
        })
    }

    /// Puts the copy in the place of the file that starts at `first`, unless that has gone.
    fn take_copy(&self, first: u64) -> Result<(), LogError> {
        let name = frame::file_name(first);
        Self::write(&mut self.tail.lock(), |_| {
            if self.start() > first {
                return Ok(());
            }
            let renamed = self.disk.rename(COPY_FILE, &name).and_then(|()| self.disk.sync());
            renamed.map_err(|error| failed(&*self.disk, &name, error))
        })
    }

    /// Runs `step`, deleting old files while the disk is full: new records matter more than history.
    fn freeing_space<T>(
        &self,
        mut step: impl FnMut() -> Result<T, WriteError>,
    ) -> Result<T, LogError> {
        loop {
            match step() {
                Err(WriteError::NoSpace(_)) if self.make_room()? => {}
                result => return Ok(result?),
            }
        }
    }

    fn make_room(&self) -> Result<bool, LogError> {
        let has_room = self.remove_oldest()?;
        if has_room && !self.has_given_way.swap(true, Relaxed) {
            tracing::warn!(
                "the disk is full, so the log gives up saved history, and new views reach less far \
                 back; free some space, or lower --log-size"
            );
        }
        Ok(has_room)
    }

    /// Deletes old files until the log is within `bytes`, and says whether it got there.
    fn shrink_to(&self, bytes: u64) -> Result<bool, LogError> {
        while self.bytes() > bytes {
            if !self.remove_oldest()? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Deletes the oldest file unless it is needed, and says whether it did. Each removal is synced
    /// before the next, so that no crash leaves a gap.
    fn remove_oldest(&self) -> Result<bool, LogError> {
        let Some(oldest) = self.index.lock().pop_unneeded() else { return Ok(false) };
        let name = frame::file_name(oldest.first);
        self.disk
            .remove(&name)
            .and_then(|()| self.disk.sync())
            .map_err(|error| failed(&*self.disk, &name, error))?;
        Ok(true)
    }

    fn read_file(
        &self,
        extent: &Extent,
        from: u64,
        to: u64,
        visit: &mut dyn FnMut(u64, &[u8]) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>, LogError> {
        let header = Header { log_id: self.id, first: extent.first };
        let damaged_at = |position, cause: &str| {
            damaged(&*self.disk, extent.first, header.offset(position), cause)
        };
        let unreadable =
            |position, error| damaged_at(position, &format!("it is unreadable ({error})"));
        let file = self
            .disk
            .open(&frame::file_name(extent.first))
            .map_err(|error| unreadable(extent.first, error))?;
        let mut scanner = Scanner::new(&*file, header, extent.end);

        let mut position = from.max(extent.first);
        // `from` is nearly always the end of a record. If it is not, the scan starts at the file's
        // first frame.
        if position > extent.first && matches!(scanner.frame_at(position), Ok(Frame::Bad)) {
            position = extent.first;
        }
        while position < to.min(extent.end) {
            let frame = scanner.frame_at(position).map_err(|error| unreadable(position, error))?;
            let end = position + frame.bytes();
            match frame {
                Frame::Record(payload)
                    if from < end && end <= to && visit(end, payload).is_break() =>
                {
                    return Ok(ControlFlow::Break(()));
                }
                Frame::Record(_) => {}
                Frame::Seal if end < extent.end => {}
                Frame::Seal => return Err(damaged_at(position, "a file is missing after it")),
                Frame::Bad => {
                    return Err(damaged_at(position, "a synced record fails its checksum"));
                }
            }
            position = end;
        }
        Ok(ControlFlow::Continue(()))
    }
}

impl Log for LocalLog {
    fn id(&self) -> String {
        format!("{:032x}", self.id)
    }

    fn start(&self) -> u64 {
        self.index.lock().start()
    }

    fn end(&self) -> u64 {
        self.index.lock().end()
    }

    fn append(&self, records: &[&[u8]]) -> Result<Vec<Span>, LogError> {
        let bytes = PREFIX_BYTES
            + records.iter().map(|record| PREFIX_BYTES + record.len() as u64).sum::<u64>();
        Self::write(&mut self.tail.lock(), |tail| {
            if records.is_empty() {
                Ok(Vec::new())
            } else if records.iter().any(|record| record.len() > MAX_RECORD_BYTES) {
                Err(LogError::TooLarge(
                    "a log record is at most 1 GiB. Send smaller requests".to_owned(),
                ))
            } else if bytes + 2 * HEADER_BYTES > self.size_limit {
                Err(LogError::TooLarge(format!(
                    "{bytes} bytes do not fit in a log of {} bytes. Send smaller requests, or raise --log-size",
                    self.size_limit
                )))
            } else {
                self.append_to(tail, records, bytes)
            }
        })
    }

    fn read(
        &self,
        from: u64,
        to: u64,
        visit: &mut dyn FnMut(u64, &[u8]) -> ControlFlow<()>,
    ) -> Result<(), LogError> {
        if from >= to {
            return Ok(());
        }
        let extents: Vec<Extent> = {
            let index = self.index.lock();
            if from < index.start() {
                return Err(LogError::Damaged(format!(
                    "the records after position {from} are needed, but the log's oldest file is {}: earlier ones are missing",
                    self.disk.describe(&frame::file_name(index.start()))
                )));
            }
            index
                .files
                .iter()
                .filter(|extent| extent.end > from && extent.first < to)
                .cloned()
                .collect()
        };
        // Consumes the extents, so that each file can be deleted as soon as it has been read.
        for extent in extents {
            if self.read_file(&extent, from, to, visit)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    fn trim(&self, needed_from: u64) -> Result<(), LogError> {
        self.index.lock().needed_from = needed_from;
        // The log can be over its limit only if the limit was lowered. If an append holds the lock, it
        // shrinks the log itself.
        if self.bytes() > self.size_limit
            && let Some(mut tail) = self.tail.try_lock()
        {
            Self::write(&mut tail, |_| self.shrink_to(self.size_limit))?;
        }
        Ok(())
    }

    fn discard(&self, position: u64) -> Result<(), LogError> {
        self.finish_files_to(position)?;
        let remove = |_: &mut Tail| Ok(self.start() < position && self.remove_oldest()?);
        while Self::write(&mut self.tail.lock(), remove)? {}
        Ok(())
    }

    fn roll(&self) -> Result<(), LogError> {
        self.finish_files_to(u64::MAX)
    }

    /// It does not count as a reader, since an append must be free to delete the file meanwhile.
    fn rewrite(&self, to: u64, edit: Edit<'_>) -> Result<bool, LogError> {
        self.finish_files_to(to)?;
        let files = Vec::from_iter(self.index.lock().files.iter().map(|it| (it.first, it.end)));
        for (first, end) in files.into_iter().take_while(|(first, _)| *first < to) {
            let copied =
                copy_edited(&*self.disk, Header { log_id: self.id, first }, (end, to), edit);
            let taken =
                copied.and_then(|is_copied| if is_copied { self.take_copy(first) } else { Ok(()) });
            self.disk.remove(COPY_FILE).ok();
            taken?;
        }
        Ok(true)
    }

    fn bytes(&self) -> u64 {
        self.index.lock().bytes
    }

    fn bytes_after(&self, position: u64) -> u64 {
        let index = self.index.lock();
        index.end().saturating_sub(position.max(index.start()))
    }
}
