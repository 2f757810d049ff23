//! The input is edits to the files of a sound log. The log must then name the damage, or give
//! back an unbroken run of its records and take another. It may never give a changed one.
#![no_main]

use std::ops::ControlFlow;
use std::sync::Arc;

use cougar_fuzz::edit;
use cougar_ingest::log::{Disk, LocalLog, Log, LogError, MemoryDisk};

/// Small enough that the records take several files.
const LIMIT_BYTES: u64 = 64 << 10;
const RECORD_BYTES: [usize; 8] = [1, 9, 4_000, 5_000, 40, 9_000, 2, 300];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let disk = MemoryDisk::new(0);
    let open = || LocalLog::open(Arc::new(disk.clone()), LIMIT_BYTES, 7);
    let written: Vec<Vec<u8>> = (0..).zip(RECORD_BYTES).map(|(n, size)| vec![n; size]).collect();
    let log = open().unwrap();
    for pair in written.chunks(2) {
        log.append(&[&pair[0], &pair[1]]).unwrap();
    }
    drop(log);

    let mut names = disk.list().unwrap();
    names.retain(|name| name.ends_with(".log"));
    assert!(names.len() > 1);
    for change in input.as_chunks::<4>().0 {
        disk.edit(&names[usize::from(change[0] / 6) % names.len()], |file| edit(file, *change));
    }
    match open().and_then(|log| Ok((records(&log)?, log))) {
        Ok((mut found, log)) => {
            assert!(written.starts_with(&found));
            log.append(&[b"next"]).unwrap();
            drop(log);
            found.push(b"next".into());
            assert!(records(&open().unwrap()).unwrap() == found);
        }
        Err(error) => assert!(matches!(error, LogError::Damaged(_)), "{error:?}"),
    }
});

fn records(log: &LocalLog) -> Result<Vec<Vec<u8>>, LogError> {
    let mut records = Vec::new();
    log.read(log.start(), log.end(), &mut |_, record| {
        records.push(record.to_vec());
        ControlFlow::Continue(())
    })?;
    Ok(records)
}
