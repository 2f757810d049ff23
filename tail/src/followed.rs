//! One file on disk, whatever its name is now.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use cougar_ingest::format::Decoder;
use rustix::fs::{Mode, OFlags};

use crate::content::sample_open;
use crate::disk::{HEAD_BYTES, Stamp};
use crate::patterns::Found;
use crate::reader::{FileReader, Place, Wait};
use crate::{Notice, elapsed};

/// Identifies a file while the tailer runs. It only saves work: sources are identified by content.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    device: u64,
    pub inode: u64,
    /// The creation time, where the file system has one. It reveals a reused inode.
    pub born: Option<SystemTime>,
}

impl Key {
    pub fn of(metadata: &Metadata) -> Self {
        Self { device: metadata.dev(), inode: metadata.ino(), born: metadata.created().ok() }
    }
}

pub struct Followed {
    pub path: PathBuf,
    /// The folder that it was found in, past any links.
    pub folder: PathBuf,
    /// The source that its name held before, once the rest of that has been looked for.
    pub succeeds: Option<Arc<str>>,
    /// A pattern names it or once did, or it was seen to continue a source.
    pub wanted: bool,
    pub rotated: bool,
    /// This run began its source, and has never seen it end with a whole line, as a log does.
    pub may_be_export: bool,
    /// The last scan did not find it, so only `handle` reaches it.
    pub gone: bool,
    pub handle: Option<Arc<File>>,
    pub stamp: Stamp,
    /// When the stamp was last seen to change.
    changed: SystemTime,
    /// Its size when it was found, which is where `--once` stops.
    pub first_size: u64,
    /// When its first event happened, if it had one when it was found.
    pub first_event: Option<SystemTime>,
    /// `None` while it is in a queue.
    pub wait: Option<Wait>,
    pub rested: SystemTime,
    /// One more turn is owed, once it is quiet. File times are too coarse to show every change.
    pub second_look: bool,
    /// Permission to send the unfinished record at this place. It lapses when the file changes.
    pub finish: Option<Place>,
    /// What was last reported about it.
    pub reported: Option<String>,
    pub is_reported_unfinished: bool,
    pub reader: FileReader,
}

impl Followed {
    pub fn new(found: Found, now: SystemTime) -> Self {
        let stamp = Stamp::of(&found.metadata);
        let mut folder = fs::canonicalize(&found.path).unwrap_or_else(|_| found.path.clone());
        folder.pop();
        Self {
            path: found.path,
            folder,
            succeeds: None,
            wanted: found.named,
            rotated: found.superseded,
            may_be_export: false,
            gone: false,
            handle: None,
            stamp,
            changed: now,
            first_size: stamp.size,
            first_event: None,
            wait: None,
            rested: now,
            second_look: elapsed(stamp.modified, now) < Duration::from_secs(2),
            finish: None,
            reported: None,
            is_reported_unfinished: false,
            reader: FileReader::default(),
        }
    }

    /// Says whether the file has changed.
    pub fn observe(&mut self, metadata: &Metadata, now: SystemTime) -> bool {
        let stamp = Stamp::of(metadata);
        let changed = stamp != self.stamp;
        if changed {
            (self.stamp, self.changed, self.finish, self.second_look) = (stamp, now, None, true);
        }
        changed
    }

    /// Marks the file as failed. That is reported once for each reason, and only if the file is
    /// `wanted`.
    pub fn fail(&mut self, reason: String, retry: bool, notices: &mut Vec<Notice>) {
        if self.wanted && self.reported.replace(reason.clone()).as_ref() != Some(&reason) {
            notices.push(Notice::Unreadable { path: self.path.clone(), reason: reason.clone() });
        }
        self.wait = Some(Wait::Failed { reason, retry });
    }

    /// Files are sent in this order. A copy's time of modification says nothing of its events.
    pub fn age(&self) -> (SystemTime, SystemTime) {
        (self.first_event.unwrap_or(self.stamp.modified), self.stamp.modified)
    }

    /// `None` also if it cannot be read, which its turn will report.
    pub fn read_first_event(
        &self,
        key: Key,
        decoder: &Decoder,
        now: SystemTime,
    ) -> Option<SystemTime> {
        let (head, is_cut) = sample_open(self.open(key).ok()?, HEAD_BYTES).ok()?;
        let head = if is_cut { &head[..decoder.whole_records(&head, &head)] } else { &head };
        let now_micros = elapsed(SystemTime::UNIX_EPOCH, now).as_micros() as i64;
        let micros = decoder.first_event_micros(head, now_micros)?;
        Some(SystemTime::UNIX_EPOCH + Duration::from_micros(micros.max(0) as u64))
    }

    /// Whether it has the bytes of `source`, or is a copy that was made while that still grew.
    pub fn holds(&self, source: &Arc<str>) -> bool {
        self.reader.holds().is_some_and(|(id, _)| id == source)
            || self.reader.search.behind.as_ref() == Some(source)
    }

    pub fn quiet_for(&self, now: SystemTime) -> Duration {
        elapsed(self.changed, now)
    }

    /// Fails as not found if its name now leads to another file.
    pub fn open(&self, key: Key) -> io::Result<Arc<File>> {
        if let Some(handle) = &self.handle {
            return Ok(handle.clone());
        }
        // A named pipe may have taken the name, and opening that would wait for a writer.
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
        let file = File::from(rustix::fs::open(&self.path, flags, Mode::empty())?);
        match Key::of(&file.metadata()?) == key {
            true => Ok(Arc::new(file)),
            false => Err(io::ErrorKind::NotFound.into()),
        }
    }
}
