//! All that the log asks of a file system, so that tests can cut the power at any step.

use std::fs::{self, File};
use std::io::{self, ErrorKind, IoSlice, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// One flat folder. A file's creation, removal or new name survives a power loss only after [`Disk::sync`].
pub trait Disk: Send + Sync {
    fn list(&self) -> io::Result<Vec<String>>;
    /// Makes an empty file, and fails if it exists.
    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>>;
    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>>;
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Whoever has the file `to` open goes on reading the one that it was.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// What messages call the file.
    fn describe(&self, name: &str) -> String {
        name.to_owned()
    }
}

/// An open file. Its contents and size survive a power loss only after [`DiskFile::sync`].
pub trait DiskFile: Send {
    fn size(&self) -> io::Result<u64>;
    /// Fills all of `buffer`, or fails.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;
    /// Writes the parts end to end. After an error, any prefix may have been written.
    fn write_at(&mut self, offset: u64, parts: &[&[u8]]) -> io::Result<()>;
    fn truncate(&mut self, size: u64) -> io::Result<()>;
    fn sync(&mut self) -> io::Result<()>;
}

/// A real folder.
pub struct FolderDisk {
    path: PathBuf,
    /// Kept open so that a sync cannot fail for want of a descriptor.
    folder: File,
}

impl FolderDisk {
    /// Opens the folder, and durably creates it if it is missing.
    pub fn open(path: &Path) -> io::Result<FolderDisk> {
        fs::create_dir_all(path)?;
        // Any ancestor may be new, so each is synced. One that cannot be opened or synced was not made
        // here.
        for ancestor in path.canonicalize()?.ancestors().skip(1) {
            let _ = File::open(ancestor).and_then(|folder| folder.sync_all());
        }
        Ok(FolderDisk { path: path.to_owned(), folder: File::open(path)? })
    }
}

impl Disk for FolderDisk {
    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.path)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect()
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(File::create_new(self.path.join(name))?))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(File::options().read(true).write(true).open(self.path.join(name))?))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))
    }

    fn sync(&self) -> io::Result<()> {
        self.folder.sync_all()
    }

    fn describe(&self, name: &str) -> String {
        self.path.join(name).display().to_string()
    }
}

impl DiskFile for File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(buffer, offset)
    }

    fn write_at(&mut self, offset: u64, parts: &[&[u8]]) -> io::Result<()> {
        let mut slices: Vec<IoSlice> =
            parts.iter().filter(|part| !part.is_empty()).map(|part| IoSlice::new(part)).collect();
        let mut left = slices.as_mut_slice();
        self.seek(SeekFrom::Start(offset))?;
        while !left.is_empty() {
            match self.write_vectored(left) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(written) => IoSlice::advance_slices(&mut left, written),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn truncate(&mut self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn sync(&mut self) -> io::Result<()> {
        self.sync_data()?;
        leave_page_cache(self);
        Ok(())
    }
}

/// Evicts older log data from the page cache. Rules and subscriptions read close behind the writer and
/// the rest is seldom read, so keeping it would only push other files out.
#[cfg(target_os = "linux")]
fn leave_page_cache(file: &mut File) {
    const KEPT_BYTES: u64 = 4 << 20;
    let old_bytes = file.stream_position().unwrap_or(0).saturating_sub(KEPT_BYTES);
    if let Some(bytes) = std::num::NonZero::new(old_bytes - old_bytes % KEPT_BYTES) {
        // It is only advice.
        let _ = rustix::fs::fadvise(file, 0, Some(bytes), rustix::fs::Advice::DontNeed);
    }
}

#[cfg(not(target_os = "linux"))]
fn leave_page_cache(_: &mut File) {}
