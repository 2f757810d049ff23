//! Time-outs for quiet files. They decide that a last line will get no newline, that a short file is a
//! copy, and that a deleted file will not be written again.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::disk::Stamp;
use crate::files::Files;
use crate::followed::{Followed, Key};
use crate::reader::{Comparison, Wait};
use crate::sources::{Scope, Sources};
use crate::{Notice, elapsed};

const SETTLE_AFTER: Duration = Duration::from_secs(1);
/// A writer goes on with a rotated file until it is told to reopen.
pub const ROTATED_SETTLE_AFTER: Duration = Duration::from_secs(5);
/// A record that looks whole, such as a stack trace, is taken once nothing has followed it for so long.
pub const WHOLE_AFTER: Duration = Duration::from_secs(2);
const REPORT_UNFINISHED_AFTER: Duration = Duration::from_secs(3);
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);
/// Short, because holding a deleted file holds its disk space.
const DELETED_CLOSE_AFTER: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_secs(10);
/// Inflating takes far less than this, so an archive that keeps growing costs little of a core.
const ARCHIVE_BYTES_PER_SECOND: u64 = 2 << 20;

pub struct Timeouts<'a> {
    pub files: &'a mut Files,
    pub sources: &'a Sources,
    pub notices: &'a mut Vec<Notice>,
    pub once: bool,
    pub now: SystemTime,
}

impl Timeouts<'_> {
    pub fn apply(&mut self) {
        if self.files.unsettled.is_empty() {
            return;
        }
        // Nothing is decided about a source while a queued file might still advance it or turn out to
        // hold it.
        let queued = self.files.live.iter().chain(&self.files.backlog);
        let in_play: HashSet<_> = queued
            .map(|key| self.files.all[key].reader.holds().map(|(id, _)| id.clone()))
            .collect();
        let is_calm =
            |id: &Arc<str>| !in_play.contains(&None) && !in_play.contains(&Some(id.clone()));

        let mut last_lines = Vec::new();
        let mut closed = false;
        for key in Vec::from_iter(self.files.unsettled.iter().copied()) {
            let file = &self.files.all[&key];
            if let Some(Wait::LastLine { place, bytes, patience }) = &file.wait
                && is_calm(&place.source)
            {
                last_lines.push((key, place.clone(), *bytes, self.is_finished(file, *patience)));
            }
            if self.is_due_a_turn(file) {
                self.files.get(key).second_look = false;
                self.files.wake(key);
                continue;
            }
            let quiet = file.quiet_for(self.now);
            match &file.wait {
                Some(Wait::Succeeds(source)) if is_calm(source) => {
                    self.succeed(key, source.clone())
                }
                Some(Wait::Succeeds(_)) => {}
                _ if quiet < SETTLE_AFTER => {}
                Some(Wait::LastLine { patience: None, .. }) => self.report_unfinished(key),
                Some(Wait::LastLine { .. }) => {}
                Some(Wait::Behind(source)) if is_calm(source) => self.compare(key, source.clone()),
                Some(Wait::Behind(_)) => {}
                Some(Wait::CutShort) if self.once || self.is_abandoned(file) => {
                    let reason =
                        "its compressed data ends early; the lines before that are counted";
                    let file = self.files.get(key);
                    file.fail(reason.into(), false, self.notices);
                }
                Some(Wait::Failed { retry: true, .. }) if !file.gone => {}
                Some(Wait::CutShort) if !file.gone => {}
                _ if file.gone => {
                    if quiet
                        >= if file.stamp.deleted { DELETED_CLOSE_AFTER } else { ABANDONED_AFTER }
                    {
                        self.files.close(key);
                        closed = true;
                    }
                }
                _ if file.second_look => {}
                _ => drop(self.files.unsettled.remove(&key)),
            }
        }

        // A copy may have been cut mid-line. So a last line is taken only when every file that ends
        // in it is finished, and then from the one that has the most of it.
        last_lines.sort_by_key(|(.., bytes, finished)| (*finished, Reverse(*bytes)));
        let mut decided = HashSet::new();
        for (key, place, _, finished) in last_lines {
            if decided.insert(place.clone()) && finished {
                self.files.get(key).finish = Some(place);
                self.files.wake(key);
            }
        }
        if closed {
            self.files.forget_unreachable();
        }
    }

    /// Lets a file go on, once any file beside it that may continue `earlier` has had its turns.
    fn succeed(&mut self, key: Key, earlier: Arc<str>) {
        let starts_alike = |head: &[u8]| {
            self.sources.candidates(head, &Scope::default()).iter().any(|it| it.id == earlier)
        };
        let is_held = self.files.all.values().any(|it| it.holds(&earlier) && !it.stamp.deleted);
        if is_held || !self.files.adopt_beside(key, self.now, starts_alike) {
            self.files.get(key).succeeds = Some(earlier);
            self.files.wake(key);
        }
    }

    fn is_due_a_turn(&self, file: &Followed) -> bool {
        let rested = elapsed(file.rested, self.now);
        match file.wait {
            Some(Wait::CaughtUp) if self.once => false,
            Some(Wait::Failed { retry: true, .. }) if rested >= RETRY_AFTER => true,
            _ if !file.second_look => false,
            _ if file.reader.is_archive() && !self.once => {
                rested
                    > SETTLE_AFTER
                        .max(Duration::from_secs(file.stamp.size / ARCHIVE_BYTES_PER_SECOND))
            }
            _ => file.quiet_for(self.now) >= SETTLE_AFTER,
        }
    }

    fn is_finished(&self, file: &Followed, patience: Option<Duration>) -> bool {
        let quiet = file.quiet_for(self.now);
        let over = self.once || file.reader.is_archive() || self.is_abandoned(file);
        let patience = patience.or(file.rotated.then_some(ROTATED_SETTLE_AFTER));
        !file.second_look
            && quiet >= SETTLE_AFTER
            && (over || patience.is_some_and(|it| quiet >= it))
    }

    fn report_unfinished(&mut self, key: Key) {
        let file = &self.files.all[&key];
        let is_taken_soon = file.rotated || self.is_finished(file, None) || self.once;
        if !is_taken_soon
            && !file.is_reported_unfinished
            && file.quiet_for(self.now) >= REPORT_UNFINISHED_AFTER
        {
            self.notices.push(Notice::Unfinished { path: file.path.clone() });
            self.files.get(key).is_reported_unfinished = true;
        }
    }

    fn is_abandoned(&self, file: &Followed) -> bool {
        elapsed(file.stamp.modified, self.now) >= ABANDONED_AFTER
    }

    /// Checks the bytes after a short file's last prefix checksum against a file that holds the source.
    fn compare(&mut self, key: Key, source: Arc<str>) {
        let fingerprint = &self.files.all[&key].reader.search.fingerprint;
        let comparison = self.files.all.iter().find_map(|(key, witness)| {
            witness
                .reader
                .holds()
                .filter(|(id, held)| **id == source && *held >= fingerprint.end.offset)?;
            let handle = witness.open(*key).ok()?;
            let stamp = Stamp::of(&handle.metadata().ok()?);
            witness
                .reader
                .compare(&handle, stamp, fingerprint)
                .ok()
                .filter(|it| *it != Comparison::Unknown)
        });
        let file = self.files.get(key);
        file.wait = Some(Wait::CaughtUp);
        match comparison.unwrap_or(Comparison::Unknown) {
            Comparison::Same => {}
            Comparison::Different => {
                file.reader.search.refute(source);
                self.files.wake(key);
            }
            Comparison::Unknown => {
                let of = self.sources.get(&source).map(|source| source.path.clone());
                let (path, of) = (file.path.clone(), of.unwrap_or_default());
                self.notices.push(Notice::TakenForCopy { path, of });
            }
        }
    }
}
