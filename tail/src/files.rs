//! The files being followed: finding them, noticing changes, and limiting open descriptors.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::fs::{self, File, Metadata};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use cougar_ingest::format::Decoder;

use crate::compression::ENDINGS;
use crate::content::sample_open;
use crate::disk::HEAD_BYTES;
use crate::followed::{Followed, Key};
use crate::patterns::{Found, Pattern, Scan, others_in};
use crate::reader::Wait;
use crate::wakeups::Wakeups;
use crate::{Notice, Options, TICK, elapsed};

/// A scan costs a few microseconds a file, so these hold it well under 1% of a core where
/// the kernel gives hints, and to about a tenth where it does not or where names change all the time.
const HINTED_PAUSE_PER_ENTRY: Duration = Duration::from_millis(3);
const MIN_PAUSE_PER_ENTRY: Duration = Duration::from_micros(40);
const MIN_UNPROMPTED_PAUSE: Duration = Duration::from_millis(500);

/// Files whose first events are this close may be sent together. It is well within a rule's default
/// lateness.
pub const SIMULTANEOUS: Duration = Duration::from_secs(1);

pub struct Files {
    pub all: HashMap<Key, Followed>,
    /// Plain files that changed while the tailer ran. They take turns, ahead of the backlog.
    pub live: VecDeque<Key>,
    /// In the order of their first events, and one at a time, so that rules do not find events late.
    pub backlog: VecDeque<Key>,
    /// Idle files that `timeouts` must still look at.
    pub unsettled: BTreeSet<Key>,
    /// Paths that could not be searched, and why.
    pub problems: HashMap<PathBuf, String>,
    pub rescan: bool,
    /// New files whose first events have not been read.
    undated: Vec<Key>,
    patterns: Vec<Pattern>,
    unmatched: Vec<usize>,
    holding: HashSet<Key>,
    /// The open files that the last scan did not find. No hint comes for them, so they are polled.
    nameless: Vec<Arc<File>>,
    open_files: usize,
    once: bool,
    wakeups: Wakeups,
    /// The earliest time for the next scan, and the latest.
    next_scan: Option<(SystemTime, SystemTime)>,
}

impl Files {
    pub fn new(options: &Options) -> Self {
        Self {
            all: HashMap::new(),
            live: VecDeque::new(),
            backlog: VecDeque::new(),
            unsettled: BTreeSet::new(),
            problems: HashMap::new(),
            rescan: false,
            patterns: options.patterns.iter().map(|pattern| Pattern::new(pattern)).collect(),
            undated: Vec::new(),
            unmatched: Vec::new(),
            holding: HashSet::new(),
            nameless: Vec::new(),
            open_files: options.open_files,
            once: options.once,
            wakeups: Wakeups::new(),
            next_scan: None,
        }
    }

    pub fn get(&mut self, key: Key) -> &mut Followed {
        self.all.get_mut(&key).expect("a file is forgotten only with every mention of its key")
    }

    /// Paths, as opposed to globs, that lead to nothing.
    pub fn missing(&self) -> usize {
        self.unmatched.iter().filter(|index| !self.patterns[**index].is_glob()).count()
    }

    /// Queues the files that are new or have changed.
    pub fn look(&mut self, now: SystemTime, notices: &mut Vec<Notice>) {
        let hints = self.wakeups.take();
        self.rescan |= hints.rescan;
        let mut woken = Vec::new();
        if self
            .next_scan
            .is_none_or(|(earliest, latest)| now >= if self.rescan { earliest } else { latest })
        {
            woken = self.scan(now, notices);
        }
        let gone = self.nameless.iter().map(|handle| handle.metadata());
        let seen: Vec<_> = hints.written.iter().map(fs::metadata).chain(gone).flatten().collect();
        woken.extend(seen.iter().filter_map(|metadata| self.observe(metadata, now)));

        woken.sort_by_key(|key| (self.all[key].stamp.modified, *key));
        woken.into_iter().for_each(|key| self.wake(key));
    }

    /// Puts the new files in the order of their first events, which only the stream's decoder can read.
    pub fn date(&mut self, decoder: &Decoder, now: SystemTime) {
        let mut new = HashSet::new();
        for key in std::mem::take(&mut self.undated) {
            if let Some(file) = self.all.get_mut(&key) {
                file.first_event = file.read_first_event(key, decoder, now);
                new.extend(file.first_event.map(|_| key));
            }
        }
        let firsts = || new.iter().filter_map(|key| self.all[key].first_event);
        let Some((earliest, latest)) = firsts().min().zip(firsts().max()) else { return };
        // Files of different times that appear together are history being copied in.
        if elapsed(earliest, latest) > SIMULTANEOUS {
            self.backlog.extend(self.live.iter().filter(|key| new.contains(key)));
            self.live.retain(|key| !new.contains(key));
        }
        self.backlog.make_contiguous().sort_by_key(|key| self.all[key].age());
    }

    fn observe(&mut self, metadata: &Metadata, now: SystemTime) -> Option<Key> {
        let key = Key::of(metadata);
        let file = self.all.get_mut(&key)?;
        if !file.observe(metadata, now) || (self.once && file.wait == Some(Wait::CaughtUp)) {
            return None;
        }
        if file.reader.is_archive() {
            // Each turn inflates an archive from its start, so one that is still being written waits
            // for a time-out.
            self.unsettled.insert(key);
            return None;
        }
        Some(key)
    }

    /// Queues the new files, and returns the old ones that changed.
    fn scan(&mut self, now: SystemTime, notices: &mut Vec<Notice>) -> Vec<Key> {
        let scan = Scan::new(&self.patterns, &self.all.keys().map(|key| key.inode).collect());
        let first = self.next_scan.is_none();
        let hinted = self.wakeups.watch(&scan.folders);
        let pause =
            scan.entries * if hinted { HINTED_PAUSE_PER_ENTRY } else { MIN_PAUSE_PER_ENTRY };
        let earliest = now + TICK.max(scan.entries * MIN_PAUSE_PER_ENTRY);
        self.next_scan = Some((earliest, now + MIN_UNPROMPTED_PAUSE.max(pause)));
        self.rescan = false;

        let before = std::mem::replace(&mut self.problems, scan.problems.into_iter().collect());
        let fresh = self.problems.iter().filter(|(path, reason)| before.get(*path) != Some(reason));
        notices.extend(fresh.map(|(path, reason)| Notice::Unreadable {
            path: path.clone(),
            reason: reason.clone(),
        }));
        if first {
            let patterns = scan.unmatched.iter().map(|index| self.patterns[*index].written.clone());
            notices.extend(patterns.map(|pattern| Notice::NoMatch { pattern }));
            self.unmatched = scan.unmatched;
        }

        let mut names: HashMap<Key, Vec<Found>> = HashMap::new();
        for found in scan.files {
            names.entry(Key::of(&found.metadata)).or_default().push(found);
        }
        let mut changed = self.lose(|key| !names.contains_key(key));
        let mut new = Vec::new();
        for (key, mut names) in names {
            let Some(file) = self.all.get_mut(&key) else {
                self.all.insert(key, Followed::new(names.swap_remove(0), now));
                new.push(key);
                continue;
            };
            let found = names.iter().find(|found| found.path == file.path).unwrap_or(&names[0]);
            if found.path != file.path {
                // Otherwise this may be an unrelated file that was given the same inode.
                file.wanted &= file.handle.is_some() || key.born.is_some();
                (file.path, file.rotated) = (found.path.clone(), true);
            }
            if (found.named && !file.wanted) || file.wait == Some(Wait::Misplaced) {
                changed.push(key);
            }
            (file.gone, file.wanted) = (false, file.wanted || found.named);
            file.rotated |= found.superseded;
            changed.extend(self.observe(&found.metadata, now));
        }

        new.sort_by_key(|key| (self.all[key].stamp.modified, *key));
        // A file that is opened now can be deleted before its turn and still be read.
        for key in new.iter().rev().take(self.open_files) {
            if self.all[key].wanted {
                self.open(*key).ok();
            }
        }
        self.undated.extend(&new);
        for key in new {
            let is_archive = self.all[&key]
                .path
                .extension()
                .is_some_and(|ending| ENDINGS.iter().any(|it| ending == *it));
            if first || is_archive {
                self.backlog.push_back(key);
            } else {
                self.get(key).wait = Some(Wait::Misplaced);
                changed.push(key);
            }
        }
        changed
    }

    /// Follows the files beside this one that `starts_alike`, whatever their names. Says whether there are any.
    pub fn adopt_beside(
        &mut self,
        key: Key,
        now: SystemTime,
        starts_alike: impl Fn(&[u8]) -> bool,
    ) -> bool {
        let (inodes, before) = (self.all.keys().map(|key| key.inode).collect(), self.all.len());
        for found in others_in(&self.all[&key].folder, &inodes) {
            let (key, file) = (Key::of(&found.metadata), Followed::new(found, now));
            let head = file.open(key).and_then(|handle| sample_open(handle, HEAD_BYTES));
            if head.is_ok_and(|(head, _)| starts_alike(&head)) && !self.all.contains_key(&key) {
                self.all.insert(key, file);
                self.backlog.push_front(key);
            }
        }
        self.all.len() > before
    }

    /// Keeps the missing files that are open, for their writer may not be done. Returns those.
    fn lose(&mut self, is_missing: impl Fn(&Key) -> bool) -> Vec<Key> {
        let missing = self.all.iter_mut().filter(|(key, file)| !file.gone && is_missing(key));
        let mut kept = Vec::new();
        for (key, file) in missing {
            (file.gone, file.rotated) = (true, true);
            kept.extend(file.handle.is_some().then_some(*key));
        }
        self.forget_unreachable();
        kept
    }

    pub fn forget_unreachable(&mut self) {
        self.all.retain(|_, file| !file.gone || file.handle.is_some());
        self.live.retain(|key| self.all.contains_key(key));
        self.backlog.retain(|key| self.all.contains_key(key));
        self.unsettled.retain(|key| self.all.contains_key(key));
        let gone = self.all.values().filter(|file| file.gone);
        self.nameless = gone.filter_map(|file| file.handle.clone()).collect();
    }

    pub fn wake(&mut self, key: Key) {
        let file = self.get(key);
        if file.wait.take().is_some() {
            if file.reader.is_archive() { &mut self.backlog } else { &mut self.live }
                .push_back(key);
            self.unsettled.remove(&key);
        }
    }

    /// Queues every file, for when the node may have lost any of them.
    pub fn wake_all(&mut self) {
        for file in self.all.values_mut() {
            file.wait = None;
            file.reader.search.doubt();
        }
        let mut keys: Vec<_> = self.all.keys().copied().collect();
        keys.sort_by_key(|key| (self.all[key].age(), *key));
        (self.live, self.backlog, self.unsettled) = (VecDeque::new(), keys.into(), BTreeSet::new());
    }

    pub fn open(&mut self, key: Key) -> io::Result<Arc<File>> {
        let file = self.get(key);
        let handle = file.open(key)?;
        file.handle = Some(handle.clone());
        self.holding.insert(key);
        if self.holding.len() > self.open_files {
            self.close_the_quietest();
        }
        Ok(handle)
    }

    /// A deleted file is never closed here, since it could not be opened again.
    fn close_the_quietest(&mut self) {
        let mut keys: Vec<_> =
            self.holding.iter().copied().filter(|key| !self.all[key].gone).collect();
        keys.sort_by_key(|key| self.all[key].stamp.modified);
        keys.into_iter().take(1 + self.open_files / 8).for_each(|key| self.close(key));
    }

    pub fn close(&mut self, key: Key) {
        self.get(key).handle = None;
        self.holding.remove(&key);
    }
}
