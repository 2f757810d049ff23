//! Changes records of a finished file, in a copy that then takes its place.

use std::io::{self, ErrorKind};

use super::frame::{self, Header};
use super::scan::{Frame, Scanner, damaged};
use super::{Disk, DiskFile, Edit, LogError};

/// There is one at a time, and a start deletes it.
pub const COPY_FILE: &str = "rewritten";
/// Syncing this much at a time keeps the copy from holding up the syncs of appends for long.
const PIECE_BYTES: u64 = 1 << 20;

/// Leaves a synced [`COPY_FILE`] of the file whose records end at `end`, unless `edit` changes none of them
/// up to `to`. Says whether it has.
pub fn copy_edited(
    disk: &dyn Disk,
    header: Header,
    (end, to): (u64, u64),
    edit: Edit<'_>,
) -> Result<bool, LogError> {
    let name = frame::file_name(header.first);
    let failed =
        |error| LogError::Unavailable(format!("cannot rewrite {}: {error}", disk.describe(&name)));
    let file = match disk.open(&name) {
        // The log has moved on.
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
        opened => opened.map_err(failed)?,
    };
    let (mut scanner, mut position, mut copy) =
        (Scanner::new(&*file, header, end), header.first, None);
    while position < end.min(to) {
        let frame = scanner.frame_at(position).map_err(failed)?;
        let (offset, next) = (header.offset(position), position + frame.bytes());
        match frame {
            Frame::Record(old) if let Some(new) = edit(next, old)? => {
                assert_eq!(new.len(), old.len(), "an edit moves no position");
                let copy = match &mut copy {
                    Some(copy) => copy,
                    None => copy.insert(duplicate(disk, &*file).map_err(failed)?),
                };
                copy.write_at(offset, &[&header.record_prefix(position, &new), &new])
                    .map_err(failed)?;
            }
            Frame::Record(_) | Frame::Seal => {}
            Frame::Bad => {
                return Err(damaged(
                    disk,
                    header.first,
                    offset,
                    "a synced record fails its checksum",
                ));
            }
        }
        position = next;
    }
    copy.map_or(Ok(false), |mut copy| copy.sync().map(|()| true)).map_err(failed)
}

fn duplicate(disk: &dyn Disk, file: &dyn DiskFile) -> io::Result<Box<dyn DiskFile>> {
    let (mut copy, size, mut piece) = (disk.create(COPY_FILE)?, file.size()?, Vec::new());
    for offset in (0..size).step_by(PIECE_BYTES as usize) {
        piece.resize(PIECE_BYTES.min(size - offset) as usize, 0);
        file.read_at(offset, &mut piece)?;
        copy.write_at(offset, &[&piece])?;
        copy.sync()?;
    }
    Ok(copy)
}
