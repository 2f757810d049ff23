//! Reads Kafka's record batches, of format 2. No I/O.

use std::io::Read;
use std::ops::ControlFlow;

/// Of a reply, and of a batch once it is unpacked.
pub const MAX_BYTES: usize = 32 << 20;

const FORMAT: i64 = 2;
const CODEC_BITS: i64 = 0b111;
const TRANSACTION_BITS: i64 = 0b11_0000;

pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn take(&mut self, bytes: i64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(bytes).ok()?)
    }

    /// Signed and big-endian.
    pub fn int<const BYTES: usize>(&mut self) -> Option<i64> {
        let mut wide = [0; 8];
        wide[..BYTES].copy_from_slice(self.take(BYTES as i64)?);
        Some(i64::from_be_bytes(wide) >> (64 - 8 * BYTES))
    }

    #[inline]
    fn varint(&mut self) -> Option<i64> {
        let mut zigzag = 0;
        for shift in (0..64).step_by(7) {
            let byte = *self.0.split_off_first()?;
            zigzag |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
        }
        None
    }

    /// Empty if it is null.
    #[inline]
    fn field(&mut self) -> Option<&'a [u8]> {
        let length = self.varint()?;
        self.take(length.max(0))
    }
}

/// Visits the offset and value of each message from `next` on, and moves `next` past those that `visit`
/// takes. `None` at a batch that is damaged, of another format, or part of a transaction.
pub fn read(
    batches: &[u8],
    next: &mut u64,
    unpacked: &mut Vec<u8>,
    mut visit: impl FnMut(u64, &[u8]) -> ControlFlow<()>,
) -> Option<()> {
    let mut batches = Cursor(batches);
    // A reply's last batch may be cut short.
    while let (Some(base), Some(length)) = (batches.int::<8>(), batches.int::<4>())
        && let Some(mut batch) = batches.take(length).map(Cursor)
    {
        let (_leader_epoch, format, crc) = (batch.take(4)?, batch.int::<1>()?, batch.int::<4>()?);
        if format != FORMAT || crc as u32 != crc32c::crc32c(batch.0) {
            return None;
        }
        let attributes = batch.int::<2>().filter(|bits| bits & TRANSACTION_BITS == 0)?;
        let offset_at = |delta| u64::try_from(base.checked_add(delta)?).ok();
        let last = offset_at(batch.int::<4>()?)?;
        let (_times_and_producer, count) = (batch.take(30)?, batch.int::<4>()?);
        let mut records = Cursor(unpack(attributes & CODEC_BITS, batch.0, unpacked)?);
        for _ in 0..count {
            let mut record = Cursor(records.field()?);
            let (_attributes, _time) = (record.take(1)?, record.varint()?);
            let (offset, _key, value) =
                (offset_at(record.varint()?)?, record.field()?, record.field()?);
            if offset >= *next {
                if visit(offset, value).is_break() {
                    return Some(());
                }
                *next = offset + 1;
            }
        }
        // Compaction may have taken the batch's last messages.
        *next = (*next).max(last + 1);
    }
    Some(())
}

fn unpack<'a>(codec: i64, packed: &'a [u8], out: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    out.clear();
    let unpacker: Box<dyn Read> = match codec {
        0 => return Some(packed),
        1 => Box::new(flate2::read::MultiGzDecoder::new(packed)),
        2 => return unpack_snappy(packed, out).map(|()| &out[..]),
        3 => Box::new(lz4_flex::frame::FrameDecoder::new(packed)),
        4 => Box::new(zstd::Decoder::with_buffer(packed).ok()?),
        _ => return None,
    };
    let length = unpacker.take(MAX_BYTES as u64).read_to_end(out).ok()?;
    (length < MAX_BYTES).then_some(out)
}

/// Java's producers write a header and then blocks with their lengths. Others write one bare block.
fn unpack_snappy(packed: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let mut add = |block: &[u8]| {
        let (start, length) = (out.len(), snap::raw::decompress_len(block).ok()?);
        out.resize(start.checked_add(length).filter(|end| *end < MAX_BYTES)?, 0);
        snap::raw::Decoder::new().decompress(block, &mut out[start..]).ok().map(drop)
    };
    let Some(mut blocks) = packed.strip_prefix(b"\x82SNAPPY\0").map(Cursor) else {
        return add(packed);
    };
    let _versions = blocks.take(8)?;
    while !blocks.0.is_empty() {
        let length = blocks.int::<4>()?;
        add(blocks.take(length)?)?;
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Offset 11 with a key, and a tombstone at 13: what compaction has left of 10 to 15.
    const RECORDS: &[u8] = b"\x12\0\0\x02\x02k\x04hi\0\x0c\0\0\x06\x01\x01\0";

    fn batch(attributes: u8, records: &[u8]) -> Vec<u8> {
        let checked = [&[0, attributes, 0, 0, 0, 5][..], &[0; 30], &[0, 0, 0, 2], records].concat();
        let (length, crc) = (checked.len() as u32 + 9, crc32c::crc32c(&checked));
        let (base, epoch_and_format) = (10_u64.to_be_bytes(), [0, 0, 0, 0, 2]);
        [&base[..], &length.to_be_bytes(), &epoch_and_format, &crc.to_be_bytes(), &checked].concat()
    }

    fn messages(batches: &[u8], mut next: u64) -> Option<String> {
        let mut seen = String::new();
        read(batches, &mut next, &mut Vec::new(), |offset, value| {
            seen += &format!("{offset}={} ", String::from_utf8_lossy(value));
            ControlFlow::Continue(())
        })?;
        Some(format!("{seen}next {next}"))
    }

    #[test]
    fn a_compacted_batch_is_read_from_any_offset() {
        let plain = batch(0, RECORDS);
        assert_eq!(messages(&plain, 10).unwrap(), "11=hi 13= next 16");
        assert_eq!(messages(&plain, 12).unwrap(), "13= next 16");
        assert!((0..plain.len()).all(|cut| messages(&plain[..cut], 10).unwrap() == "next 10"));
    }

    #[test]
    fn snappy_is_read_in_javas_blocks_too() {
        let mut packed = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01".to_vec();
        for part in RECORDS.chunks(7) {
            let block = snap::raw::Encoder::new().compress_vec(part).unwrap();
            packed.extend((block.len() as u32).to_be_bytes().into_iter().chain(block));
        }
        assert_eq!(messages(&batch(2, &packed), 10).unwrap(), "11=hi 13= next 16");
    }

    #[test]
    fn it_gives_up_on_transactions_and_damage() {
        assert_eq!(messages(&batch(0b1_0000, RECORDS), 10), None);
        for place in 16..batch(0, RECORDS).len() {
            let mut damaged = batch(0, RECORDS);
            damaged[place] ^= 1;
            assert_eq!(messages(&damaged, 10), None);
        }
        for (codec, cut) in (0..8).flat_map(|codec| (1..RECORDS.len()).map(move |cut| (codec, cut)))
        {
            assert_eq!(messages(&batch(codec, &RECORDS[..cut]), 10), None);
        }
    }
}
