//! Crashes at every step, checked against a list of what was acknowledged.

use super::*;

#[derive(Default)]
struct Model {
    id: Option<String>,
    /// What was acknowledged, or was found by an earlier start.
    records: Records,
    /// The append that a crash interrupted: any prefix of it may be there.
    undecided: Vec<Vec<u8>>,
    needed_from: u64,
}

impl Model {
    /// Opens the log, checks it, and works on it until the disk crashes or `appends` are done.
    fn live(
        &mut self,
        disk: &MemoryDisk,
        random: &mut fastrand::Rng,
        appends: usize,
    ) -> Result<(), String> {
        // Files of 64 bytes, so that they are begun and removed all the time.
        let log = match LocalLog::open(Arc::new(disk.clone()), 1024, random.u128(..)) {
            Ok(log) if !disk.has_crashed() => log,
            Err(error) if !disk.has_crashed() => return Err(error.to_string()),
            _ => return Ok(()),
        };
        self.check(&log)?;
        for _ in 0..appends {
            let size = [4, 30, 150][random.usize(..3)];
            let batch: Vec<_> = (0..random.usize(1..4))
                .map(|_| vec![random.u8(..); random.usize(..size)])
                .collect();
            disk.set_capacity(if random.u8(..8) == 0 {
                disk.used() + random.u64(..100)
            } else {
                u64::MAX
            });
            let result = log.append(&batch.iter().map(Vec::as_slice).collect::<Vec<_>>());
            disk.set_capacity(u64::MAX);
            match result {
                Ok(spans) => self.records.extend(spans.iter().map(|span| span.end).zip(batch)),
                Err(LogError::Full(_)) => {}
                Err(LogError::Failed(_)) if disk.has_crashed() => self.undecided = batch,
                Err(error) => return Err(error.to_string()),
            }
            if disk.has_crashed() {
                break;
            }
            if disk.used() != log.bytes() {
                return Err(format!(
                    "{} bytes are counted, and {} are used",
                    log.bytes(),
                    disk.used()
                ));
            }
            self.needed_from = random.u64(self.needed_from..=log.end());
            match log.trim(self.needed_from) {
                Err(_) if disk.has_crashed() => break,
                result => result.map_err(|error| error.to_string())?,
            }
        }
        Ok(())
    }

    fn check(&mut self, log: &LocalLog) -> Result<(), String> {
        let found = read_all(log).map_err(|error| error.to_string())?;
        let kept: Records =
            self.records.iter().filter(|(end, _)| *end > log.start()).cloned().collect();
        let extra = found.strip_prefix(&kept[..]).ok_or("an acknowledged record is lost")?;
        if !self
            .undecided
            .starts_with(&extra.iter().map(|(_, record)| record.clone()).collect::<Vec<_>>())
        {
            return Err("a refused or unknown record is there".to_owned());
        }
        if log.start() > self.needed_from || *self.id.get_or_insert(log.id()) != log.id() {
            return Err("a needed file, or the log's id, is lost".to_owned());
        }
        self.records.extend_from_slice(extra);
        self.undecided.clear();
        Ok(())
    }
}

/// Crashes after `steps`, and then three more times, soon after or during recovery.
/// Gives whether the first crash came before the work was done.
fn simulate(seed: u64, steps: u64, syncs: Syncs) -> Result<bool, String> {
    let (disk, mut model) = (MemoryDisk::new(seed << 32 | steps), Model::default());
    disk.set_syncs(syncs);
    disk.crash_after(steps);
    model.live(&disk, &mut fastrand::Rng::with_seed(seed), 16)?;
    let (crashed, mut random) = (disk.has_crashed(), fastrand::Rng::with_seed(steps << 32 | seed));
    for steps in [random.u64(..6), random.u64(..12), random.u64(..40), u64::MAX] {
        match random.bool() {
            true => disk.lose_power(),
            false => disk.restart(),
        }
        disk.crash_after(steps);
        model.live(&disk, &mut random, 3)?;
    }
    Ok(crashed)
}

#[test]
fn a_crash_at_any_step_loses_nothing_and_invents_nothing() {
    for seed in 0..12 {
        let mut steps = 0;
        while simulate(seed, steps, Syncs::Work)
            .unwrap_or_else(|error| panic!("seed {seed}, step {steps}: {error}"))
        {
            steps += 1;
        }
        assert!(steps > 50);
    }
}

#[test]
fn the_simulation_notices_missing_syncs() {
    assert!((20..40).filter(|&steps| simulate(0, steps, Syncs::Lie).is_err()).count() > 10);
}

#[test]
fn a_tail_cut_at_any_byte_keeps_the_whole_records() {
    let name = frame::file_name(0);
    for size in 40..=150 {
        let (disk, log) = new_log();
        let mut records = append_each(&log, &[20, 0, 40]);
        disk.edit(&name, |bytes| bytes.truncate(size));
        records.retain(|(end, _)| frame::HEADER_BYTES + end <= size as u64);
        records.extend(append_each(&open(&disk).unwrap(), &[3]));
        assert_eq!(read_all(&open(&disk).unwrap()).unwrap(), records, "cut at {size}");
    }
}

#[test]
fn frames_inside_a_torn_payload_do_not_pass_for_the_logs_own() {
    let (disk, log) = new_log();
    let (records, name, mut copy) = (append_each(&log, &[5]), frame::file_name(0), Vec::new());
    disk.edit(&name, |bytes| copy.clone_from(bytes));
    log.append(&[&copy]).unwrap();
    disk.edit(&name, |bytes| {
        bytes.truncate(bytes.len() - frame::PREFIX_BYTES as usize);
        bytes[copy.len()..][..8].fill(0);
    });
    assert_eq!(read_all(&open(&disk).unwrap()).unwrap(), records);
}
