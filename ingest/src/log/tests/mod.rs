//! The local log in ordinary use.

mod crashes;
mod damage;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

const ID: u128 = 0xc0_06a2;
/// Gives files of 256 bytes.
const LIMIT: u64 = 4096;

type Records = Vec<(u64, Vec<u8>)>;

fn open(disk: &MemoryDisk) -> Result<LocalLog, LogError> {
    LocalLog::open(Arc::new(disk.clone()), LIMIT, ID)
}

fn new_log() -> (MemoryDisk, LocalLog) {
    let disk = MemoryDisk::new(0);
    let log = open(&disk).unwrap();
    (disk, log)
}

fn read(log: &LocalLog, from: u64, to: u64) -> Result<Records, LogError> {
    let mut records = Records::new();
    log.read(from, to, &mut |end, record| {
        records.push((end, record.to_vec()));
        ControlFlow::Continue(())
    })?;
    Ok(records)
}

fn read_all(log: &LocalLog) -> Result<Records, LogError> {
    read(log, log.start(), log.end())
}

/// Appends one record of each size, one at a time.
fn append_each(log: &LocalLog, sizes: &[usize]) -> Records {
    let append = |&size: &usize| {
        let record = vec![log.end() as u8; size];
        (log.append(&[&record]).unwrap()[0].end, record)
    };
    sizes.iter().map(append).collect()
}

#[test]
fn a_real_folder_keeps_records_and_its_id() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("data/log");
    let open =
        |id| LocalLog::open(Arc::new(FolderDisk::open(&path).unwrap()), 16 << 20, id).unwrap();
    let log = open(1);
    assert_eq!((log.start(), log.end(), log.append(&[])), (0, 0, Ok(vec![])));
    // More parts than one system call takes, and a record larger than a file or the read window.
    let mut records: Vec<Vec<u8>> = (0..1500).map(|size| vec![size as u8; size % 50]).collect();
    records.push(vec![7; 2 << 20]);
    let spans = log.append(&records.iter().map(Vec::as_slice).collect::<Vec<_>>()).unwrap();
    assert!(spans[0].after == 0 && spans.windows(2).all(|pair| pair[0].end == pair[1].after));
    let mut expected: Records = spans.iter().map(|span| span.end).zip(records).collect();
    expected.extend(append_each(&log, &[10]));
    std::fs::write(path.join("notes.txt"), "not ours").unwrap();

    let log = open(2);
    assert_eq!(log.id(), format!("{:032x}", 1));
    assert!(read_all(&log).unwrap() == expected);
    assert_eq!(log.append(&[b"more"]).unwrap()[0].after, expected.last().unwrap().0);
}

#[test]
fn format_version_1_is_unchanged() {
    let (disk, log) = new_log();
    log.append(&[b"hi"]).unwrap();
    disk.edit("00000000000000000000.log", |bytes| {
        let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        let header =
            "434f554741524c4701000000a206c000000000000000000000000000000000000000000054aeae6a";
        assert_eq!(hex, format!("{header}{}{}", "0200000032ecfc5a6869", "5345414ce926ca96"));
    });
}

#[test]
fn any_range_gives_the_records_that_end_in_it() {
    let (_, log) = new_log();
    let records = append_each(&log, &[0, 90, 3, 100, 0, 40]);
    for from in 0..log.end() + 3 {
        for to in (0..log.end() + 9).step_by(7).chain(records.iter().map(|record| record.0)) {
            let expected: Records =
                records.iter().filter(|(end, _)| from < *end && *end <= to).cloned().collect();
            assert_eq!(read(&log, from, to), Ok(expected), "{from} to {to}");
        }
    }
    let mut visits = 0;
    let mut stop = |_, _: &[u8]| {
        visits += 1;
        ControlFlow::Break(())
    };
    log.read(0, u64::MAX, &mut stop).unwrap();
    assert_eq!(visits, 1);
}

#[test]
fn history_goes_only_when_allowed_and_needed() {
    let (disk, log) = new_log();
    let mut records = append_each(&log, &[90; 30]);
    log.trim(log.end()).unwrap();
    assert_eq!((log.start(), log.bytes_after(0), log.bytes_after(log.end())), (0, log.end(), 0));

    log.trim(0).unwrap();
    assert!(
        matches!(log.append(&[&[0; 500]]), Err(LogError::Full(message)) if message.contains("--log-size"))
    );
    assert_eq!(read_all(&log).unwrap(), records);

    for _ in 0..100 {
        log.trim(log.end()).unwrap();
        records.extend(append_each(&log, &[90]));
        assert!((LIMIT * 7 / 8..=LIMIT).contains(&log.bytes()) && log.bytes() == disk.used());
    }
    records.retain(|(end, _)| *end > log.start());
    assert_eq!(read_all(&log).unwrap(), records);
    assert!(matches!(read(&log, 0, log.end()), Err(LogError::Damaged(_))));
}

#[test]
fn whatever_is_not_too_large_fits_once_the_rest_may_go() {
    let (disk, log) = new_log();
    for size in [1, 4000, 4000, 1] {
        log.trim(log.end()).unwrap();
        append_each(&log, &[size]);
        assert!(disk.used() <= LIMIT);
    }
    assert!(matches!(log.append(&[&[0; 4001]]), Err(LogError::TooLarge(_))));
}

#[test]
fn a_lowered_limit_is_met_by_trimming() {
    let (disk, log) = new_log();
    append_each(&log, &[90; 30]);
    let log = LocalLog::open(Arc::new(disk.clone()), 1000, ID).unwrap();
    log.trim(log.end()).unwrap();
    assert!((700..=1000).contains(&disk.used()));
}

#[test]
fn a_full_disk_loses_nothing_and_recovers() {
    for spare in 0..250 {
        let disk = MemoryDisk::new(spare);
        let log = open(&disk).unwrap();
        let mut records = append_each(&log, &[90, 90, 10]);
        disk.set_capacity(disk.used() + spare);
        let error = loop {
            match log.append(&[b"one", &[2; 60]]) {
                Ok(spans) => {
                    records.extend([(spans[0].end, b"one".to_vec()), (spans[1].end, vec![2; 60])])
                }
                Err(error) => break error,
            }
        };
        assert!(matches!(error, LogError::Full(_)), "{error}");
        disk.set_capacity(u64::MAX);
        if spare % 2 == 0 {
            records.extend(append_each(&log, &[5]));
        }
        disk.lose_power();
        assert_eq!(read_all(&open(&disk).unwrap()).unwrap(), records, "{spare} bytes spare");
    }
}

#[test]
fn history_gives_way_on_a_full_disk() {
    let (disk, log) = new_log();
    disk.set_capacity(1000);
    for _ in 0..50 {
        append_each(&log, &[90]);
        log.trim(log.end()).unwrap();
    }
    assert!(log.bytes() > 600);
}

#[test]
fn a_failed_sync_is_final() {
    let (disk, log) = new_log();
    let records = append_each(&log, &[10]);
    disk.set_syncs(Syncs::Fail);
    let failure = log.append(&[b"lost"]);
    assert!(matches!(failure, Err(LogError::Failed(_))));
    disk.set_syncs(Syncs::Work);
    assert_eq!(log.append(&[b"refused"]), failure);
    assert_eq!(read_all(&log).unwrap(), records);
    assert_eq!(read_all(&open(&disk).unwrap()).unwrap(), records);
}

#[test]
fn a_reader_keeps_the_files_that_it_has_yet_to_read() {
    let (_, log) = new_log();
    let records = append_each(&log, &[90; 32]);
    log.trim(log.end()).unwrap();
    let (mut seen, mut appended) = (Records::new(), Vec::new());
    let mut visit = |end, record: &[u8]| {
        seen.push((end, record.to_vec()));
        appended.push(log.append(&[&[0; 500]]).is_ok());
        ControlFlow::Continue(())
    };
    log.read(0, log.end(), &mut visit).unwrap();
    assert_eq!(seen, records);
    assert!(!appended[0] && appended.contains(&true));
}

#[test]
fn a_reader_follows_a_writer_on_another_thread() {
    const RECORDS: u32 = 2000;
    let ((_, log), gave_up) = (new_log(), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for number in 0..RECORDS {
                while log.append(&[&number.to_le_bytes()]).is_err()
                    && !gave_up.load(Ordering::Relaxed)
                {
                    std::thread::yield_now();
                }
            }
        });
        let (mut position, mut seen) = (0, Vec::new());
        while !writer.is_finished() || position < log.end() {
            let records = read(&log, position, u64::MAX)
                .inspect_err(|_| gave_up.store(true, Ordering::Relaxed));
            for (end, record) in records.unwrap() {
                position = end;
                seen.push(record);
            }
            log.trim(position).unwrap();
            std::thread::yield_now();
        }
        assert!(seen.into_iter().eq((0..RECORDS).map(u32::to_le_bytes)));
    });
}
