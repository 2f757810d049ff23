//! A disk in memory, for crash tests: it fills up, fails, and loses power as badly as a real one may.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::frame::HEADER_BYTES;
use super::{Disk, DiskFile};

/// Clones share their contents. All randomness comes from the seed.
#[derive(Clone)]
pub struct MemoryDisk(Arc<Mutex<State>>);

struct State {
    random: fastrand::Rng,
    /// Maps each file's name to its index in `contents`.
    names: BTreeMap<String, usize>,
    synced_names: BTreeMap<String, usize>,
    contents: Vec<Contents>,
    capacity: u64,
    /// Changes and syncs that will still succeed.
    steps_left: u64,
    crashed: bool,
    syncs: Syncs,
}

#[derive(Default)]
struct Contents {
    present: Vec<u8>,
    synced: Vec<u8>,
    /// What was there before a truncation that is not yet synced.
    untruncated: Option<Vec<u8>>,
}

/// What a file's sync does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syncs {
    Work,
    Fail,
    /// Reports success and saves only headers, to show that a test would notice a missing sync.
    Lie,
}

impl MemoryDisk {
    pub fn new(seed: u64) -> MemoryDisk {
        MemoryDisk(Arc::new(Mutex::new(State {
            random: fastrand::Rng::with_seed(seed),
            names: BTreeMap::new(),
            synced_names: BTreeMap::new(),
            contents: Vec::new(),
            capacity: u64::MAX,
            steps_left: u64::MAX,
            crashed: false,
            syncs: Syncs::Work,
        })))
    }

    /// A write that would take the files past this many bytes stops there, with `StorageFull`.
    pub fn set_capacity(&self, bytes: u64) {
        self.0.lock().capacity = bytes;
    }

    pub fn set_syncs(&self, syncs: Syncs) {
        self.0.lock().syncs = syncs;
    }

    /// After this many more changes and syncs, the next is cut short and all fail until a restart.
    pub fn crash_after(&self, steps: u64) {
        self.0.lock().steps_left = steps;
    }

    pub fn has_crashed(&self) -> bool {
        self.0.lock().crashed
    }

    /// As after a killed process: what was not synced is there, and is still not synced.
    pub fn restart(&self) {
        let mut state = self.0.lock();
        (state.steps_left, state.crashed) = (u64::MAX, false);
    }

    /// A restart that keeps any part of what was not synced, regardless of the order of writing.
    pub fn lose_power(&self) {
        self.restart();
        let State { random, names, synced_names, contents, .. } = &mut *self.0.lock();
        let all: BTreeSet<&String> = names.keys().chain(synced_names.keys()).collect();
        let mut survivor = |name: &String| {
            let file = if random.bool() { names.get(name) } else { synced_names.get(name) };
            file.map(|&file| (name.clone(), file))
        };
        *names = all.into_iter().filter_map(&mut survivor).collect();
        synced_names.clone_from(names);
        for &file in names.values() {
            contents[file].tear(random);
        }
    }

    /// The bytes in all files.
    pub fn used(&self) -> u64 {
        self.0.lock().used()
    }

    /// Changes a file durably, as damage would.
    pub fn edit(&self, name: &str, edit: impl FnOnce(&mut Vec<u8>)) {
        let mut state = self.0.lock();
        let file = state.names[name];
        edit(&mut state.contents[file].present);
        state.contents[file].sync();
    }

    fn alive(&self) -> io::Result<MutexGuard<'_, State>> {
        Some(self.0.lock()).filter(|state| !state.crashed).ok_or_else(crash)
    }

    fn step(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.alive()?;
        state.step().map(|()| state)
    }
}

fn crash() -> io::Error {
    io::Error::other("simulated crash")
}

impl State {
    fn step(&mut self) -> io::Result<()> {
        self.crashed = self.steps_left == 0;
        self.steps_left = self.steps_left.checked_sub(1).ok_or_else(crash)?;
        Ok(())
    }

    fn used(&self) -> u64 {
        self.names.values().map(|&file| self.contents[file].present.len() as u64).sum()
    }
}

impl Contents {
    fn sync(&mut self) {
        self.synced.clone_from(&self.present);
        self.untruncated = None;
    }

    fn tear(&mut self, random: &mut fastrand::Rng) {
        if let Some(untruncated) = self.untruncated.take().filter(|_| random.bool()) {
            self.present = untruncated;
        }
        if self.present == self.synced {
            return;
        }
        let (old, new) = (self.synced.len(), self.present.len());
        let size = [old, new, new, random.usize(old.min(new)..=old.max(new))][random.usize(..4)];
        // Truncated bytes come back as they were, and bytes never written as zeros.
        self.present.extend(self.synced.get(new..).unwrap_or_default());
        self.present.truncate(size);
        self.synced.resize(size, 0);
        let sector = 1 << random.u32(..10);
        for (kept, written) in self.synced.chunks_mut(sector).zip(self.present.chunks(sector)) {
            if random.u8(..4) > 0 {
                kept.copy_from_slice(written);
            }
        }
        self.present.clone_from(&self.synced);
    }
}

impl Disk for MemoryDisk {
    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.alive()?.names.keys().cloned().collect())
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        let mut state = self.step()?;
        if state.names.contains_key(name) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        let file = state.contents.len();
        state.contents.push(Contents::default());
        state.names.insert(name.to_owned(), file);
        Ok(Box::new(MemoryFile { disk: self.clone(), file }))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        let file = *self.alive()?.names.get(name).ok_or(ErrorKind::NotFound)?;
        Ok(Box::new(MemoryFile { disk: self.clone(), file }))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.step()?.names.remove(name).map(drop).ok_or(ErrorKind::NotFound.into())
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.step()?;
        let file = state.names.remove(from).ok_or(ErrorKind::NotFound)?;
        state.names.insert(to.to_owned(), file);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.step()?;
        state.synced_names = state.names.clone();
        Ok(())
    }
}

struct MemoryFile {
    disk: MemoryDisk,
    file: usize,
}

impl DiskFile for MemoryFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.disk.alive()?.contents[self.file].present.len() as u64)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let (state, start) = (self.disk.alive()?, offset as usize);
        let bytes = state.contents[self.file].present.get(start..start + buffer.len());
        buffer.copy_from_slice(bytes.ok_or(ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write_at(&mut self, offset: u64, parts: &[&[u8]]) -> io::Result<()> {
        let (mut state, mut bytes) = (self.disk.alive()?, parts.concat());
        let mut result = state.step();
        if result.is_err() {
            bytes.truncate(state.random.usize(..=bytes.len()));
        }
        let size = state.contents[self.file].present.len() as u64;
        let room =
            state.capacity.saturating_sub(state.used()).saturating_add(size).saturating_sub(offset);
        if bytes.len() as u64 > room {
            bytes.truncate(room as usize);
            result = result.and(Err(ErrorKind::StorageFull.into()));
        }
        let (present, range) = (
            &mut state.contents[self.file].present,
            offset as usize..offset as usize + bytes.len(),
        );
        present.resize(present.len().max(range.end), 0);
        present[range].copy_from_slice(&bytes);
        result
    }

    fn truncate(&mut self, size: u64) -> io::Result<()> {
        let Contents { present, untruncated, .. } = &mut self.disk.step()?.contents[self.file];
        *untruncated = Some(present.clone());
        present.resize(size as usize, 0);
        Ok(())
    }

    fn sync(&mut self) -> io::Result<()> {
        let State { syncs, contents, .. } = &mut *self.disk.step()?;
        match syncs {
            Syncs::Work => contents[self.file].sync(),
            Syncs::Fail => return Err(io::Error::other("simulated failure to sync")),
            Syncs::Lie if contents[self.file].present.len() as u64 > HEADER_BYTES => {}
            Syncs::Lie => contents[self.file].sync(),
        }
        Ok(())
    }
}
