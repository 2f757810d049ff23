//! How a log record lies in Kafka records, which are smaller. No I/O.
//!
//! A record is cut into pieces, each with a [`Label`] as its key, and it counts at its last piece. That
//! one is sent only once Kafka has all the others, and says where the first lies. So a record is either
//! whole or has no last piece, whatever another writer puts in between.

/// Leaves room within the 1,000,000 bytes that Kafka's clients and brokers take by default.
pub const PIECE_BYTES: usize = 900_000;

const MARK: &[u8] = b"cougar";
const VERSION: u8 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Label {
    /// Random, and the same for all of a record's pieces.
    pub record: u64,
    pub index: u32,
    pub count: u32,
    /// In the last of several pieces: the first one's offset.
    pub first_offset: u64,
}

impl Label {
    pub fn write(self) -> Vec<u8> {
        let (record, first_offset) = (self.record.to_le_bytes(), self.first_offset.to_le_bytes());
        let (index, count) = (self.index.to_le_bytes(), self.count.to_le_bytes());
        [MARK, &[VERSION], &record, &index, &count, &first_offset].concat()
    }

    /// `None` if Cougar did not write it.
    pub fn read(key: &[u8]) -> Option<Result<Self, String>> {
        let (version, rest) = key.strip_prefix(MARK)?.split_first()?;
        if *version != VERSION {
            return Some(Err(format!(
                "it has format version {version}, which needs a later Cougar"
            )));
        }
        let (record, rest) = rest.split_first_chunk()?;
        let (index, rest) = rest.split_first_chunk()?;
        let (count, rest) = rest.split_first_chunk()?;
        Some(Ok(Self {
            record: u64::from_le_bytes(*record),
            index: u32::from_le_bytes(*index),
            count: u32::from_le_bytes(*count),
            first_offset: u64::from_le_bytes(rest.try_into().ok()?),
        }))
    }
}

/// Joins pieces in log order. It holds one unfinished record, so abandoned ones take no memory.
#[derive(Default)]
pub struct Joiner {
    /// The id of the unfinished record, and the index of the piece that it needs next.
    expected: Option<(u64, u32)>,
    bytes: Vec<u8>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Joined<'a> {
    Unfinished,
    Whole(&'a [u8]),
    /// This piece ends a record whose earlier pieces were not kept. Read that record again from its
    /// first offset.
    Scattered,
}

impl Joiner {
    pub fn add<'a>(&'a mut self, label: Label, piece: &'a [u8]) -> Joined<'a> {
        let is_last = label.index.checked_add(1) == Some(label.count);
        if label.index == 0 && is_last {
            return Joined::Whole(piece);
        } else if label.index == 0 {
            self.bytes.clear();
        } else if self.expected != Some((label.record, label.index)) {
            return if is_last { Joined::Scattered } else { Joined::Unfinished };
        }
        self.bytes.extend_from_slice(piece);
        self.expected = (!is_last).then(|| (label.record, label.index + 1));
        if is_last { Joined::Whole(&self.bytes) } else { Joined::Unfinished }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Three writers take turns at random, and give up some records before their last piece.
    fn mixed_log(rng: &mut fastrand::Rng) -> Vec<(Label, [u8; 2])> {
        let (mut log, mut writers) = (Vec::new(), [None::<Label>; 3]);
        for offset in 0..200 {
            let writer = &mut writers[rng.usize(..3)];
            let new =
                Label { record: offset, index: 0, count: rng.u32(1..5), first_offset: offset };
            let label = writer.filter(|it| it.index < it.count && rng.u8(..8) > 0).unwrap_or(new);
            log.push((label, [label.record as u8, label.index as u8]));
            *writer = Some(Label { index: label.index + 1, ..label });
        }
        log
    }

    #[test]
    fn a_record_is_whole_at_its_last_piece_wherever_reading_starts() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (log, mut joiner) = (mixed_log(&mut rng), Joiner::default());
            for (label, piece) in &log[rng.usize(..log.len())..] {
                assert_eq!(Label::read(&label.write()), Some(Ok(*label)));
                let whole = (0..label.count as u8).flat_map(|index| [label.record as u8, index]);
                let expected = (label.index + 1 == label.count).then(|| Vec::from_iter(whole));
                let mut again = Joiner::default();
                let whole = |joined: Joined<'_>| match joined {
                    Joined::Whole(record) => Some(record.to_vec()),
                    _ => None,
                };
                let found = match joiner.add(*label, piece) {
                    Joined::Scattered => (log[label.first_offset as usize..].iter())
                        .filter(|(other, _)| other.record == label.record)
                        .find_map(|(label, piece)| whole(again.add(*label, piece))),
                    joined => whole(joined),
                };
                assert_eq!(found, expected, "seed {seed}");
            }
        }
    }

    #[test]
    fn a_stranger_is_told_from_a_later_version() {
        assert_eq!(Label::read(b"user-17"), None);
        assert!(Label::read(b"cougar\x02").unwrap().unwrap_err().contains("later Cougar"));
    }
}
