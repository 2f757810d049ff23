//! The real log on a disk in memory, with a way to make a request race its own repeat.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cougar_ingest::log::{Disk, Edit, LocalLog, Log, LogError, MemoryDisk, Span};

pub struct RacingLog {
    pub inner: LocalLog,
    /// While set, each record comes just after a copy of itself.
    pub racing: AtomicBool,
}

impl Log for RacingLog {
    fn append(&self, records: &[&[u8]]) -> Result<Vec<Span>, LogError> {
        match records {
            [record] if self.racing.load(Relaxed) => {
                Ok(self.inner.append(&[record, record])?.split_off(1))
            }
            _ => self.inner.append(records),
        }
    }

    fn id(&self) -> String {
        self.inner.id()
    }

    fn start(&self) -> u64 {
        self.inner.start()
    }

    fn end(&self) -> u64 {
        self.inner.end()
    }

    fn read(
        &self,
        from: u64,
        to: u64,
        visit: &mut dyn FnMut(u64, &[u8]) -> ControlFlow<()>,
    ) -> Result<(), LogError> {
        self.inner.read(from, to, visit)
    }

    fn trim(&self, needed_from: u64) -> Result<(), LogError> {
        self.inner.trim(needed_from)
    }

    fn rewrite(&self, to: u64, edit: Edit<'_>) -> Result<bool, LogError> {
        self.inner.rewrite(to, edit)
    }

    fn bytes(&self) -> u64 {
        self.inner.bytes()
    }

    fn bytes_after(&self, position: u64) -> u64 {
        self.inner.bytes_after(position)
    }
}

/// A copy of the files as they are now.
pub fn snapshot(disk: &MemoryDisk) -> MemoryDisk {
    let copy = MemoryDisk::new(0);
    for name in disk.list().unwrap() {
        let file = disk.open(&name).unwrap();
        let mut bytes = vec![0; file.size().unwrap() as usize];
        file.read_at(0, &mut bytes).unwrap();
        copy.create(&name).unwrap().write_at(0, &[&bytes]).unwrap();
    }
    copy
}
