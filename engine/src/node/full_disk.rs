//! On a full disk, the log's saved history makes way for a store that shares the disk.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cougar_checkpoint::store::Store;
use cougar_checkpoint::tools::Reader;
use cougar_ingest::log::{LocalLog, Log};

use crate::Error;
use crate::saved::Saved;

pub struct SharedDisk {
    pub log: Arc<LocalLog>,
    log_folder: PathBuf,
    /// The store has asked for room, and the log had nothing that it knew to be saved.
    is_stuck: AtomicBool,
}

impl SharedDisk {
    pub fn new(log: LocalLog, log_folder: PathBuf) -> Self {
        Self { log: Arc::new(log), log_folder, is_stuck: false.into() }
    }

    /// Deletes the log's oldest file, if it is saved and that helps a store in `folder`.
    pub fn make_room(&self, folder: &Path) -> bool {
        let device = |path: &Path| path.metadata().map(|it| it.dev()).ok();
        if device(folder) != device(&self.log_folder) {
            return false;
        }
        // A log that has failed says so at the next append.
        let has_room = self.log.give_up_oldest() == Ok(true);
        self.is_stuck.store(!has_room, Relaxed);
        has_room
    }

    /// A start keeps the whole log, for the definitions that it may replay. If it fails for want of
    /// room, saved history goes after all: one file, then twice as many before each further try.
    pub fn start<T>(
        &self,
        store: &Arc<dyn Store>,
        mut start: impl FnMut() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut files = 1;
        loop {
            match start() {
                Err(_) if self.is_stuck.swap(false, Relaxed) && self.give_up(store, files)? => {
                    files *= 2
                }
                started => return started,
            }
        }
    }

    /// Deletes up to so many files that the store's checkpoint does not need, and says whether any went.
    fn give_up(&self, store: &Arc<dyn Store>, files: usize) -> Result<bool, Error> {
        let saved = Saved::read(&Arc::new(Reader::new(store.clone(), 0)))?;
        let Some(saved) = saved.filter(|saved| saved.log().id == self.log.id()) else {
            return Ok(false);
        };
        let start = self.log.start();
        self.log.trim(saved.log_needed_from())?;
        for _ in 0..files {
            self.log.give_up_oldest()?;
        }
        self.log.trim(0)?;
        Ok(self.log.start() > start)
    }
}
