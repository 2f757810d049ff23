//! Damage to synced bytes is named, and never taken for a torn tail.

use super::*;

/// A log of three files, with their names.
fn three_files() -> (MemoryDisk, Vec<String>, Records) {
    let (disk, log) = new_log();
    let records = append_each(&log, &[60, 0, 100, 120, 50, 70, 20]);
    let mut names = disk.list().unwrap();
    names.retain(|name| name != frame::BEGUN_FILE);
    assert_eq!(names.len(), 3);
    (disk, names, records)
}

fn size(disk: &MemoryDisk, name: &str) -> usize {
    disk.open(name).unwrap().size().unwrap() as usize
}

fn damage(result: Result<impl Sized, LogError>) -> String {
    match result {
        Err(LogError::Damaged(message)) => message,
        other => panic!("not reported as damage: {:?}", other.map(drop)),
    }
}

#[test]
fn any_changed_byte_is_named_unless_it_is_in_a_files_last_seal() {
    let (sound, names, records) = three_files();
    for name in &names {
        for offset in 0..size(&sound, name) {
            let (disk, ..) = three_files();
            disk.edit(name, |bytes| bytes[offset] ^= 1 << (offset % 8));
            let found = open(&disk).and_then(|log| read_all(&log));
            if offset >= size(&sound, name) - frame::PREFIX_BYTES as usize {
                assert_eq!(found.unwrap(), records);
                continue;
            }
            let message = damage(found);
            let (_, named) =
                message.split_once(&format!("{name} is damaged at offset ")).expect(&message);
            let named: usize = named.split(':').next().unwrap().parse().unwrap();
            assert!((named..named + 128).contains(&offset), "{offset}: {message}");
            assert_eq!(size(&disk, name), size(&sound, name), "damage must be left as it is");
        }
    }
}

#[test]
fn a_seal_is_found_wherever_the_read_window_ends() {
    for size in (256 << 10) - 20..(256 << 10) {
        let disk = MemoryDisk::new(0);
        let open = || LocalLog::open(Arc::new(disk.clone()), 1 << 30, ID);
        append_each(&open().unwrap(), &[size]);
        disk.edit(&frame::file_name(0), |bytes| bytes[100] ^= 1);
        assert!(damage(open()).contains("at offset 40"));
    }
}

#[test]
fn a_missing_or_shortened_file_is_noticed_at_open() {
    let (disk, names, _) = three_files();
    disk.remove(&names[1]).unwrap();
    let message = damage(open(&disk));
    assert!(
        message.contains(&names[0]) && message.contains(&names[2]) && message.contains("missing"),
        "{message}"
    );

    for size in 0..size(&three_files().0, &names[1]) - frame::PREFIX_BYTES as usize {
        let (disk, ..) = three_files();
        disk.edit(&names[1], |bytes| bytes.truncate(size));
        assert!(damage(open(&disk)).contains(&names[1]));
    }
}

#[test]
fn any_number_of_newest_files_is_missed_whether_deleted_or_emptied() {
    for (kept, is_emptied) in (0..3).flat_map(|kept| [(kept, false), (kept, true)]) {
        let (disk, names, _) = three_files();
        disk.lose_power();
        names[kept + 1..].iter().for_each(|name| disk.remove(name).unwrap());
        match is_emptied {
            true => disk.edit(&names[kept], Vec::clear),
            false => disk.remove(&names[kept]).unwrap(),
        }
        for _ in 0..2 {
            let message = damage(open(&disk));
            assert!(message.contains("missing or empty"), "{message}");
            assert!(kept == 0 || message.contains(&names[kept]), "{message}");
        }
    }
}

#[test]
fn a_log_of_the_first_release_opens_and_is_guarded_from_then_on() {
    for kept in 0..3 {
        let (disk, names, records) = three_files();
        disk.remove(frame::BEGUN_FILE).unwrap();
        for pair in names.windows(2) {
            let [first, end] = [0, 1].map(|at| frame::parse_file_name(&pair[at]).unwrap());
            let header = frame::Header { log_id: ID, first };
            disk.edit(&pair[0], |bytes| {
                bytes[header.offset(end) as usize..].copy_from_slice(&header.seal(end))
            });
        }
        assert_eq!(read_all(&open(&disk).unwrap()).unwrap(), records);
        names[kept..].iter().for_each(|name| disk.remove(name).unwrap());
        assert!(damage(open(&disk)).contains("missing or empty"));
    }
}

#[test]
fn a_trimmed_log_never_starts_again_empty() {
    let (disk, names, _) = three_files();
    disk.remove(&names[0]).and_then(|()| disk.remove(&names[1])).unwrap();
    disk.edit(&names[2], Vec::clear);
    assert!(damage(open(&disk)).contains(&names[2]));
}

#[test]
fn a_file_of_another_log_or_version_is_refused() {
    let (disk, names, _) = three_files();
    disk.edit(&names[0], |bytes| {
        bytes[..40].copy_from_slice(&frame::Header { log_id: 9, first: 0 }.encode())
    });
    assert!(damage(open(&disk)).contains("another log"));

    disk.edit(&names[2], |bytes| {
        bytes[8] = 2;
        let crc = crc32fast::hash(&bytes[..36]);
        bytes[36..40].copy_from_slice(&crc.to_le_bytes());
    });
    assert!(damage(open(&disk)).contains("format version 2"));
}
