//! Folds many blocks on several threads.
//!
//! The blocks are dealt into shares, each is folded into a table of its own, and those are merged in order.
//! The shares do not depend on how many threads are free, so neither does the rounding of a sum.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;

use super::QueryError;
use crate::memory::Pool;
use crate::segment::fold::{Fold, Folder, Reserve, Visit};
use crate::table::Table;

/// About 2 ms of work, next to which starting a thread costs little.
const MIN_SHARE_BYTES: u64 = 512 << 10;
/// Merging a larger table costs about as much as a thread saves in making it.
const MAX_TABLE_BYTES: usize = 2 << 20;

/// Counts the threads that help scans. All scans together get one less than there are cores.
static HELPERS: LazyLock<Pool> =
    LazyLock::new(|| Pool::new(thread::available_parallelism().map_or(1, usize::from) - 1));

/// As [`Folder::add_all`] for an empty table, with up to `spare_bytes` more memory.
pub(super) fn add_all(
    fold: &Fold<'_>,
    folder: &mut Folder<'_>,
    visits: &[Visit],
    spare_bytes: usize,
    reserve: Reserve<'_, QueryError>,
) -> Result<(), QueryError> {
    let sizes = visits.iter().map(|visit| fold.plain_bytes(visit));
    let (bytes, largest) =
        sizes.fold((0_u64, 0), |(all, most), it| (all.saturating_add(it), it.max(most)));
    // A table can double with its last block.
    let share_bytes = (largest as usize).saturating_mul(8).saturating_add(2 * MAX_TABLE_BYTES);
    let count = (HELPERS.limit() + 1)
        .min((bytes / MIN_SHARE_BYTES) as usize)
        .min(spare_bytes / share_bytes);
    if count < 2 {
        return folder.add_all(visits, reserve);
    }
    let shares = Vec::from_iter(visits.chunks(visits.len().div_ceil(count)));
    let held_bytes = count * share_bytes;
    reserve(held_bytes)?;
    let (next, has_failed) = (AtomicUsize::new(0), AtomicBool::new(false));
    let work = |check: &mut dyn FnMut() -> Result<(), QueryError>| {
        let mut done = Vec::new();
        while let number = next.fetch_add(1, Relaxed)
            && let Some(mut rest) = shares.get(number).copied()
        {
            let mut own = Folder::new(fold, Table::new(&fold.schema), usize::MAX);
            while own.table.heap_bytes() < MAX_TABLE_BYTES
                && !has_failed.load(Relaxed)
                && let Some(visit) = rest.split_off_first()
            {
                own.add(visit, &mut |_| check())
                    .inspect_err(|_| has_failed.store(true, Relaxed))?;
            }
            done.push((number, own.table, rest));
        }
        Ok::<_, QueryError>(done)
    };
    let mut helpers = HELPERS.reservation();
    let free = HELPERS.limit().saturating_sub(HELPERS.used()).min(count - 1);
    let _ = helpers.resize(free);
    let mut done = thread::scope(|scope| {
        let help = || {
            thread::Builder::new().name("scan".into()).spawn_scoped(scope, || work(&mut || Ok(())))
        };
        let threads = Vec::from_iter((0..helpers.bytes()).filter_map(|_| help().ok()));
        let mut done = work(&mut || reserve(held_bytes))?;
        for thread in threads {
            done.extend(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok::<_, QueryError>(done)
    })?;
    drop(helpers);
    done.sort_by_key(|(number, ..)| *number);
    let mut left = Vec::new();
    for (_, table, rest) in done {
        folder.table.merge(&table);
        reserve(held_bytes + folder.table.heap_bytes())?;
        left.push(rest);
    }
    left.into_iter().try_for_each(|rest| folder.add_all(rest, reserve))
}
