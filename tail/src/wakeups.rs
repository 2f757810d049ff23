//! Hints from the kernel about which files changed, so that idle files need not be polled.
//!
//! Hints only cut the delay. Folders are also scanned, which is the only mechanism outside Linux.

use std::collections::BTreeSet;
use std::path::PathBuf;

#[derive(Default)]
pub struct Hints {
    pub written: BTreeSet<PathBuf>,
    /// Names came or went, or hints were lost.
    pub rescan: bool,
}

pub use system::Wakeups;

#[cfg(target_os = "linux")]
mod system {
    use std::collections::{BTreeSet, HashMap};
    use std::ffi::OsStr;
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::os::unix::ffi::OsStrExt;
    use std::path::{Path, PathBuf};

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

    use super::Hints;

    /// The kernel's own queue is this long by default.
    const MAX_EVENTS: usize = 16_384;
    /// NFS, SMB, CIFS, SMB2, FUSE, 9P and Ceph: writes from other machines raise no event.
    const SHARED_FILE_SYSTEMS: [u32; 7] =
        [0x6969, 0x517b, 0xff53_4d42, 0xfe53_4d42, 0x6573_5546, 0x0102_1997, 0x00c3_6400];

    pub struct Wakeups {
        inotify: Option<OwnedFd>,
        folders: HashMap<i32, PathBuf>,
        /// A folder may have changed between its listing and its watch.
        newly_watched: bool,
    }

    impl Wakeups {
        pub fn new() -> Self {
            let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
            Self { inotify, folders: HashMap::new(), newly_watched: false }
        }

        /// Watches these folders and no others. Says whether every change in them will be hinted.
        pub fn watch(&mut self, folders: &BTreeSet<PathBuf>) -> bool {
            let Some(inotify) = &self.inotify else { return false };
            let events = WatchFlags::MODIFY
                | WatchFlags::ATTRIB
                | WatchFlags::CREATE
                | WatchFlags::DELETE
                | WatchFlags::MOVE
                | WatchFlags::MOVE_SELF;
            let before = std::mem::take(&mut self.folders);
            let mut complete = true;
            for folder in folders {
                let watch = inotify::add_watch(inotify, folder, events).ok();
                complete &= watch.is_some() && is_local(folder);
                self.newly_watched |= watch.is_some_and(|watch| !before.contains_key(&watch));
                self.folders.extend(watch.map(|watch| (watch, folder.clone())));
            }
            for watch in before.keys().filter(|watch| !self.folders.contains_key(watch)) {
                // It fails only if the folder is gone, and its watch with it.
                inotify::remove_watch(inotify, *watch).ok();
            }
            complete
        }

        pub fn take(&mut self) -> Hints {
            let mut hints =
                Hints { rescan: std::mem::take(&mut self.newly_watched), ..Hints::default() };
            let Some(inotify) = &self.inotify else { return hints };
            let mut buffer = [MaybeUninit::uninit(); 8192];
            let mut events = inotify::Reader::new(inotify, &mut buffer);
            for _ in 0..MAX_EVENTS {
                let Ok(event) = events.next() else { return hints };
                match (self.folders.get(&event.wd()), event.file_name()) {
                    (Some(folder), Some(name)) if event.events() == ReadFlags::MODIFY => {
                        hints.written.insert(folder.join(OsStr::from_bytes(name.to_bytes())));
                    }
                    _ => hints.rescan = true,
                }
            }
            Hints { rescan: true, ..hints }
        }
    }

    fn is_local(folder: &Path) -> bool {
        rustix::fs::statfs(folder)
            .is_ok_and(|it| !SHARED_FILE_SYSTEMS.contains(&(it.f_type as u32)))
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub struct Wakeups;

    impl Wakeups {
        pub fn new() -> Self {
            Self
        }

        pub fn watch(&mut self, _folders: &super::BTreeSet<super::PathBuf>) -> bool {
            false
        }

        pub fn take(&mut self) -> super::Hints {
            super::Hints::default()
        }
    }
}
