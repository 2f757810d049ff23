//! Reads Fetch responses and their record batches, in place. It has no I/O, and imports nothing from
//! this crate, so that the fuzz target can include it without building librdkafka.

use std::io::Read;
use std::ops::ControlFlow;

/// The largest reply, and the largest batch once it is decompressed.
pub const MAX_BYTES: usize = 32 << 20;

const FORMAT: i64 = 2;
const CODEC_BITS: i64 = 0b111;
const BROKERS_TIME_BIT: i64 = 0b1000;
const TRANSACTION_BITS: i64 = 0b11_0000;

/// Why the fast path leaves a topic to librdkafka. The codes are those of Kafka's protocol.
#[derive(Debug, thiserror::Error)]
pub enum Fallback {
    #[error("cannot reach a partition's leader: {0}")]
    Connection(#[from] std::io::Error),
    #[error("the broker refused the fetch with error code {code}")]
    Refused { code: i64 },
    #[error("the broker gave error code {code} for partition {partition}")]
    Partition { partition: u32, code: i64 },
    #[error("the topic has transactions")]
    Transaction,
    #[error("a batch has message format {0}")]
    Format(i64),
    #[error("a batch cannot be decompressed within 32 MiB")]
    Compression,
    #[error("a reply is over 32 MiB")]
    TooLarge,
    #[error("the broker has more messages, but sent no whole batch of them")]
    NoProgress,
    #[error(transparent)]
    Damaged(#[from] Damaged),
}

#[derive(Debug, thiserror::Error)]
#[error("a reply is malformed, or a batch fails its checksum")]
pub struct Damaged;

#[derive(Clone, Copy)]
pub struct Message<'a> {
    pub offset: u64,
    /// Kafka's timestamp, or -1.
    pub millis: i64,
    pub value: &'a [u8],
}

/// A partition's part of a reply.
pub struct Fetched<'a> {
    pub partition: u32,
    /// The last stable offset, which is where the committed messages end.
    pub end: u64,
    pub batches: &'a [u8],
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    fn take(&mut self, bytes: i64) -> Result<&'a [u8], Damaged> {
        self.0.split_off(..usize::try_from(bytes).or(Err(Damaged))?).ok_or(Damaged)
    }

    /// Signed and big-endian.
    fn int<const BYTES: usize>(&mut self) -> Result<i64, Damaged> {
        let mut wide = [0; 8];
        wide[..BYTES].copy_from_slice(self.take(BYTES as i64)?);
        Ok(i64::from_be_bytes(wide) >> (64 - 8 * BYTES))
    }

    #[inline]
    fn varint(&mut self) -> Result<i64, Damaged> {
        let mut zigzag = 0;
        for shift in (0..64).step_by(7) {
            let byte = *self.0.split_off_first().ok_or(Damaged)?;
            zigzag |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
        }
        Err(Damaged)
    }

    /// Bytes with a varint length before them. A null field reads as empty.
    #[inline]
    fn field(&mut self) -> Result<&'a [u8], Damaged> {
        let length = self.varint()?;
        self.take(length.max(0))
    }
}

/// Reads a Fetch response of version 10, for one topic.
pub fn partitions(reply: &[u8]) -> Result<Vec<Fetched<'_>>, Fallback> {
    let mut reply = Cursor(reply);
    let (_correlation_and_throttle, code) = (reply.take(8)?, reply.int::<2>()?);
    if code != 0 {
        return Err(Fallback::Refused { code });
    }
    let (_session, topics) = (reply.take(4)?, reply.int::<4>()?);
    // That is how a broker answers a client that is over its quota.
    if topics == 0 {
        return Ok(Vec::new());
    }
    let name_bytes = reply.int::<2>()?;
    reply.take(name_bytes).ok().filter(|_| topics == 1).ok_or(Damaged)?;
    let partitions = (0..reply.int::<4>()?).map(|_| {
        let (partition, code) = (reply.int::<4>()? as u32, reply.int::<2>()?);
        let (_high_watermark, end) = (reply.take(8)?, reply.int::<8>()?.max(0) as u64);
        let (_start, aborted, length) = (reply.take(8)?, reply.int::<4>()?, reply.int::<4>()?);
        match (code, aborted) {
            (0, ..=0) => Ok(Fetched { partition, end, batches: reply.take(length.max(0))? }),
            (0, _) => Err(Fallback::Transaction),
            _ => Err(Fallback::Partition { partition, code }),
        }
    });
    partitions.collect()
}

/// Visits each message from `next` on, and moves `next` past those that `visit` takes.
pub fn read_batches(
    batches: &[u8],
    next: &mut u64,
    unpacked: &mut Vec<u8>,
    mut visit: impl FnMut(Message<'_>) -> ControlFlow<()>,
) -> Result<(), Fallback> {
    let mut batches = Cursor(batches);
    // A reply's last batch may be cut short.
    while let (Ok(base), Ok(length)) = (batches.int::<8>(), batches.int::<4>())
        && let Ok(mut batch) = batches.take(length).map(Cursor)
    {
        let (_leader_epoch, format, crc) = (batch.take(4)?, batch.int::<1>()?, batch.int::<4>()?);
        if format != FORMAT {
            return Err(Fallback::Format(format));
        } else if crc as u32 != crc32c::crc32c(batch.0) {
            return Err(Damaged.into());
        }
        let attributes = batch.int::<2>()?;
        if attributes & TRANSACTION_BITS != 0 {
            return Err(Fallback::Transaction);
        }
        let offset_at =
            |delta| base.checked_add(delta).and_then(|it| u64::try_from(it).ok()).ok_or(Damaged);
        let last = offset_at(batch.int::<4>()?)?;
        let (first_millis, latest_millis) = (batch.int::<8>()?, batch.int::<8>()?);
        let (_producer, count) = (batch.take(14)?, batch.int::<4>()?);
        let records = unpack(attributes & CODEC_BITS, batch.0, unpacked);
        let mut records = Cursor(records.ok_or(Fallback::Compression)?);
        for _ in 0..count {
            let mut record = Cursor(records.field()?);
            let (_attributes, delay) = (record.take(1)?, record.varint()?);
            let millis = match attributes & BROKERS_TIME_BIT {
                0 => first_millis.wrapping_add(delay),
                _ => latest_millis,
            };
            let (offset, _key, value) =
                (offset_at(record.varint()?)?, record.field()?, record.field()?);
            if offset >= *next {
                if visit(Message { offset, millis, value }).is_break() {
                    return Ok(());
                }
                *next = offset + 1;
            }
        }
        // Compaction may have taken the batch's last messages.
        *next = (*next).max(last + 1);
    }
    Ok(())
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
    let _versions = blocks.take(8).ok()?;
    while !blocks.0.is_empty() {
        let length = blocks.int::<4>().ok()?;
        add(blocks.take(length).ok()?)?;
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
        read_batches(batches, &mut next, &mut Vec::new(), |Message { offset, value, .. }| {
            seen += &format!("{offset}={} ", String::from_utf8_lossy(value));
            ControlFlow::Continue(())
        })
        .ok()?;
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
