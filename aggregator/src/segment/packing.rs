//! Compresses one column of a block: a byte that names the codec, then what the codec made.

use std::cell::RefCell;

use cougar_sql::codec::Corrupt;
use zstd::bulk::{Compressor, Decompressor};

const PLAIN: u8 = 0;
const LZ4: u8 = 1;
const ZSTD: u8 = 2;

const UNPACKING: Corrupt = Corrupt("a block does not unpack to its stated size");

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Codec {
    Lz4,
    /// Slower, but it also codes bytes by their frequency, which is what shrinks a sketch.
    Zstd,
}

thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> =
        RefCell::new(Compressor::new(1).expect("1 is a level of Zstandard"));
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// Appends the packed column. An empty one takes no bytes.
pub(super) fn pack(plain: &[u8], codec: Codec, out: &mut Vec<u8>) {
    if plain.is_empty() {
        return;
    }
    let packed = match codec {
        Codec::Lz4 => Some((LZ4, lz4_flex::compress(plain))),
        Codec::Zstd => {
            COMPRESSOR.with_borrow_mut(|it| it.compress(plain)).ok().map(|it| (ZSTD, it))
        }
    };
    // Hashes do not shrink, and are read in place.
    let packed = packed.filter(|(_, packed)| packed.len() < plain.len() - plain.len() / 8);
    let (tag, bytes) = packed.as_ref().map_or((PLAIN, plain), |(tag, packed)| (*tag, packed));
    out.push(tag);
    out.extend_from_slice(bytes);
}

/// The column's plain bytes, which may be put in `buffer`.
pub(super) fn unpack<'a>(
    packed: &'a [u8],
    plain_bytes: u64,
    buffer: &'a mut Vec<u8>,
) -> Result<&'a [u8], Corrupt> {
    /// Zstandard's highest ratio.
    const BEST_RATIO: u64 = 1 << 15;
    match packed.split_first() {
        Some((&PLAIN, plain)) if plain.len() as u64 == plain_bytes => Ok(plain),
        Some((&LZ4, packed)) => unpack_lz4(packed, plain_bytes, buffer),
        Some((&ZSTD, packed)) => {
            let plain = room(buffer, plain_bytes, packed.len() as u64 * BEST_RATIO)?;
            let filled = DECOMPRESSOR.with_borrow_mut(|it| it.decompress_to_buffer(packed, plain));
            if filled.ok() == Some(plain.len()) { Ok(plain) } else { Err(UNPACKING) }
        }
        _ => Err(UNPACKING),
    }
}

pub(super) fn unpack_lz4<'a>(
    packed: &[u8],
    plain_bytes: u64,
    buffer: &'a mut Vec<u8>,
) -> Result<&'a [u8], Corrupt> {
    /// LZ4's highest ratio.
    const BEST_RATIO: u64 = 255;
    let plain = room(buffer, plain_bytes, packed.len() as u64 * BEST_RATIO)?;
    let filled = lz4_flex::decompress_into(packed, plain);
    if filled.ok() == Some(plain.len()) { Ok(plain) } else { Err(UNPACKING) }
}

/// `limit` bounds the size that a damaged block can claim.
fn room(buffer: &mut Vec<u8>, bytes: u64, limit: u64) -> Result<&mut [u8], Corrupt> {
    if bytes > limit {
        return Err(UNPACKING);
    }
    if buffer.len() < bytes as usize {
        *buffer = vec![0; bytes as usize];
    }
    Ok(&mut buffer[..bytes as usize])
}
