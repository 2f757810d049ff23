//! A store in a folder, for one machine and for backups.
//!
//! ```text
//! manifest     replaced by a rename, while `lock` is held
//! pages/NAME   one file for each page
//! incoming/    files being written; they are renamed into place once synced
//! ```
//!
//! Reading creates nothing and takes no lock, so a running node's store can be verified or copied.

use std::collections::BinaryHeap;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::{MAX_PAGE_BYTES, MakeRoom, Store, StoreError, check_manifest, check_name, check_pages};

const LOCK_TIMEOUT: Duration = Duration::from_secs(10);
/// A file that has been incoming for this long was left by a crash.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);
/// Bounds the descriptors that one `put` holds.
const PAGES_PER_ROUND: usize = 32;

pub struct FolderStore {
    root: PathBuf,
    prepared: AtomicBool,
    make_room: MakeRoom,
}

/// A temporary file, which is removed unless it is renamed into place.
struct Incoming {
    file: File,
    path: PathBuf,
}

impl Drop for Incoming {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

impl FolderStore {
    pub fn new(root: PathBuf, make_room: MakeRoom) -> FolderStore {
        FolderStore { root, prepared: AtomicBool::new(false), make_room }
    }

    /// Repeats `step` while the disk is full and room can be made.
    fn with_room<T>(&self, mut step: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        loop {
            match step() {
                Err(error) if self.has_made_room(&error) => {}
                result => return result,
            }
        }
    }

    fn has_made_room(&self, error: &io::Error) -> bool {
        matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
            && (self.make_room)(&self.root)
    }

    /// A second sync would prove nothing, so any room that is made serves the caller's next try.
    fn sync(&self, incoming: &Incoming) -> Result<(), StoreError> {
        let synced = incoming.file.sync_data().inspect_err(|error| _ = self.has_made_room(error));
        synced.map_err(cannot("sync", &incoming.path))
    }

    fn place(&self, incoming: Incoming, target: &Path) -> Result<(), StoreError> {
        self.with_room(|| fs::rename(&incoming.path, target)).map_err(cannot("write", target))
    }

    fn pages(&self) -> PathBuf {
        self.root.join("pages")
    }

    fn incoming(&self) -> PathBuf {
        self.root.join("incoming")
    }

    fn page(&self, name: &str) -> Result<PathBuf, StoreError> {
        check_name(name)?;
        Ok(self.pages().join(name))
    }

    /// Durably makes the folders, before the first write.
    fn prepare(&self) -> Result<(), StoreError> {
        if self.prepared.load(Ordering::Acquire) {
            return Ok(());
        }
        for folder in [self.pages(), self.incoming()] {
            fs::create_dir_all(&folder).map_err(cannot("create", &folder))?;
        }
        sync_folder(&self.root)?;
        // Any ancestor may be new too. One that cannot be synced is not ours.
        for ancestor in
            self.root.canonicalize().map_err(cannot("find", &self.root))?.ancestors().skip(1)
        {
            let _ = sync_folder(ancestor);
        }
        self.prepared.store(true, Ordering::Release);
        Ok(())
    }

    fn write(&self, bytes: &[u8]) -> Result<Incoming, StoreError> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        loop {
            let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
            let path = self.incoming().join(format!("{}-{serial}", std::process::id()));
            let incoming = match self.with_room(|| File::create_new(&path)) {
                Ok(file) => Incoming { file, path },
                // Left by an earlier process with our id.
                Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
                Err(error) => return Err(cannot("create", &path)(error)),
            };
            self.with_room(|| incoming.file.write_all_at(bytes, 0))
                .map_err(cannot("write", &incoming.path))?;
            return Ok(incoming);
        }
    }

    /// Excludes other threads and processes until the file is dropped.
    fn lock(&self) -> Result<File, StoreError> {
        let path = self.root.join("lock");
        let file =
            File::options().create(true).append(true).open(&path).map_err(cannot("open", &path))?;
        let deadline = Instant::now() + LOCK_TIMEOUT;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(2));
                }
                Err(TryLockError::WouldBlock) => {
                    return Err(StoreError(format!(
                        "another process is holding {}",
                        path.display()
                    )));
                }
                Err(TryLockError::Error(error)) => return Err(cannot("lock", &path)(error)),
            }
        }
    }

    /// For the store's owner. Such a file may hold what has since been deleted. Errors are ignored.
    fn remove_abandoned(&self) {
        let own = format!("{}-", std::process::id());
        for entry in fs::read_dir(self.incoming()).into_iter().flatten().flatten() {
            let modified = entry.metadata().and_then(|metadata| metadata.modified());
            if !entry.file_name().as_encoded_bytes().starts_with(own.as_bytes())
                || modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > ABANDONED_AFTER))
            {
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}

impl Store for FolderStore {
    fn put(&self, pages: &[(String, Bytes)]) -> Result<(), StoreError> {
        check_pages(pages)?;
        if pages.is_empty() {
            return Ok(());
        }
        self.prepare()?;
        for round in pages.chunks(PAGES_PER_ROUND) {
            // Each step is done for all files before the next: a create or rename between two syncs
            // would cost each sync a journal commit.
            let files =
                round.iter().map(|(_, bytes)| self.write(bytes)).collect::<Result<Vec<_>, _>>()?;
            files.iter().try_for_each(|file| self.sync(file))?;
            for (file, (name, _)) in files.into_iter().zip(round) {
                self.place(file, &self.page(name)?)?;
            }
        }
        sync_folder(&self.pages())
    }

    fn get(&self, names: &[String]) -> Result<Vec<Option<Bytes>>, StoreError> {
        names.iter().map(|name| read(&self.page(name)?)).collect()
    }

    fn list(&self, after: &str, limit: usize) -> Result<Vec<String>, StoreError> {
        let folder = self.pages();
        let mut smallest = BinaryHeap::new();
        for entry in if_present(fs::read_dir(&folder))
            .map_err(cannot("list", &folder))?
            .into_iter()
            .flatten()
        {
            let name = entry
                .map_err(cannot("list", &folder))?
                .file_name()
                .into_string()
                .unwrap_or_default();
            if name.as_str() > after && check_name(&name).is_ok() {
                smallest.push(name);
                if smallest.len() > limit {
                    smallest.pop();
                }
            }
        }
        Ok(smallest.into_sorted_vec())
    }

    /// Not synced: a page that comes back after a power loss is an orphan, and is deleted again.
    fn delete(&self, names: &[String]) -> Result<(), StoreError> {
        for name in names {
            let path = self.page(name)?;
            if_present(fs::remove_file(&path)).map_err(cannot("delete", &path))?;
        }
        Ok(())
    }

    fn manifest(&self) -> Result<Option<Bytes>, StoreError> {
        let manifest = read(&self.root.join("manifest"))?;
        // A swap may have stopped between its rename and its sync, and the caller will rely on this.
        if manifest.is_some() {
            sync_folder(&self.root)?;
        }
        Ok(manifest)
    }

    fn swap(&self, expected: Option<&[u8]>, new: &[u8]) -> Result<bool, StoreError> {
        check_manifest(new)?;
        self.prepare()?;
        let incoming = self.write(new)?;
        self.sync(&incoming)?;
        let path = self.root.join("manifest");
        let lock = self.lock()?;
        if read(&path)?.as_deref() != expected {
            return Ok(false);
        }
        self.place(incoming, &path)?;
        self.remove_abandoned();
        drop(lock);
        sync_folder(&self.root)?;
        Ok(true)
    }
}

fn read(path: &Path) -> Result<Option<Bytes>, StoreError> {
    let Some(file) = if_present(File::open(path)).map_err(cannot("read", path))? else {
        return Ok(None);
    };
    let size = file.metadata().map_err(cannot("read", path))?.len();
    if size > MAX_PAGE_BYTES as u64 {
        return Err(StoreError(format!(
            "{} is damaged: at {size} bytes it is too large for a page",
            path.display()
        )));
    }
    let mut bytes = Vec::with_capacity(size as usize);
    file.take(size).read_to_end(&mut bytes).map_err(cannot("read", path))?;
    Ok(Some(bytes.into()))
}

fn sync_folder(path: &Path) -> Result<(), StoreError> {
    match File::open(path).and_then(|folder| folder.sync_all()) {
        // A backup on read-only media has nothing to sync, and may refuse to.
        Err(error)
            if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::ReadOnlyFilesystem) =>
        {
            Ok(())
        }
        result => result.map_err(cannot("sync", path)),
    }
}

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn cannot(action: &str, path: &Path) -> impl FnOnce(io::Error) -> StoreError {
    move |error| StoreError(format!("cannot {action} {}: {error}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_full_disk_asks_for_room_and_only_while_there_is_some() {
        let asked = std::sync::Arc::new(AtomicU64::new(0));
        let count = asked.clone();
        let make_room = Box::new(move |_: &Path| count.fetch_add(1, Ordering::Relaxed) < 3);
        let store = FolderStore::new("unused".into(), make_room);
        let failing = |kind: ErrorKind, mut times: u32| {
            let step = || {
                times.checked_sub(1).map_or(Ok(()), |left| {
                    times = left;
                    Err(kind.into())
                })
            };
            (store.with_room(step).is_ok(), asked.load(Ordering::Relaxed))
        };
        assert_eq!(failing(ErrorKind::PermissionDenied, 1), (false, 0));
        assert_eq!(failing(ErrorKind::StorageFull, 2), (true, 2));
        assert_eq!(failing(ErrorKind::QuotaExceeded, 9), (false, 4));
    }
}
