//! Writes records and begins files. A step either is durable, or is durably undone, or gives
//! [`LogError::Failed`].

use std::io::{self, ErrorKind};

use super::frame::{self, Header, PREFIX_BYTES, Prefix};
use super::recover::{Tail, failed};
use super::{Disk, LogError, Span};

pub enum WriteError {
    /// Nothing changed, and freeing space may help.
    NoSpace(LogError),
    Other(LogError),
}

impl From<WriteError> for LogError {
    fn from(error: WriteError) -> LogError {
        let (WriteError::NoSpace(error) | WriteError::Other(error)) = error;
        error
    }
}

impl Tail {
    pub fn create(disk: &dyn Disk, header: Header) -> Result<Tail, WriteError> {
        let name = frame::file_name(header.first);
        let fatal = |error| WriteError::Other(failed(disk, &name, error));
        let mut file = disk.create(&name).map_err(|error| undone(disk, &name, error))?;
        if let Err(error) = file.write_at(0, &[&header.encode()]) {
            disk.remove(&name).and_then(|()| disk.sync()).map_err(fatal)?;
            return Err(undone(disk, &name, error));
        }
        file.sync().and_then(|()| disk.sync()).map_err(fatal)?;
        Ok(Tail { file, header, end: header.first, next: header.first })
    }

    pub fn append(&mut self, disk: &dyn Disk, records: &[&[u8]]) -> Result<Vec<Span>, WriteError> {
        let mut prefixes: Vec<Prefix> = Vec::with_capacity(records.len());
        let mut spans = Vec::with_capacity(records.len());
        let (mut after, mut position) = (self.end, self.next);
        for record in records {
            prefixes.push(self.header.record_prefix(position, record));
            position += PREFIX_BYTES + record.len() as u64;
            spans.push(Span { after, end: position });
            after = position;
        }
        let parts: Vec<&[u8]> =
            prefixes.iter().zip(records).flat_map(|(prefix, record)| [prefix, *record]).collect();

        let (name, size) = (frame::file_name(self.header.first), self.size());
        let fatal = |error| WriteError::Other(failed(disk, &name, error));
        if let Err(error) = self.file.write_at(size, &parts) {
            // The truncation is synced, or a power loss could bring back records that their senders
            // will repeat.
            self.file.truncate(size).and_then(|()| self.file.sync()).map_err(fatal)?;
            return Err(undone(disk, &name, error));
        }
        if let Err(error) = self.file.sync() {
            // After a failed sync Linux keeps the pages as if written. Truncating keeps the next start
            // from reading them.
            let _ = self.file.truncate(size);
            return Err(fatal(error));
        }
        (self.end, self.next) = (position, position);
        self.seal();
        Ok(spans)
    }
}

fn undone(disk: &dyn Disk, name: &str, error: io::Error) -> WriteError {
    let cause = format!("the log cannot write {}: {error}", disk.describe(name));
    match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            WriteError::NoSpace(LogError::Full(format!("{cause}. Free some space on that disk")))
        }
        _ => WriteError::Other(LogError::Full(cause)),
    }
}
