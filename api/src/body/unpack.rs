//! Decompresses a body, and stops as soon as it passes the limit.

use std::io::{self, Read};
use std::time::Instant;

use axum::http::{HeaderMap, header};
use cougar_aggregator::memory::Reservation;
use cougar_engine::{Error, ErrorKind, Service};
use cougar_ingest::format::Compression;

use super::{MAX_BYTES_IN_PIECES, MEMORY_POLL, Payload, next_capacity, too_large};
use crate::app::App;

/// How much is decompressed between two checks of the size limit and the memory budget.
const STEP_BYTES: usize = 256 << 10;
/// 8 MiB, which is what HTTP allows a sender (RFC 9659) and covers zstd's levels up to 19.
const ZSTD_WINDOW_LOG: u32 = 23;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Encoding {
    /// There is no `Content-Encoding`, so compression is detected from the first bytes.
    Unnamed,
    Identity,
    Gzip,
    Zstd,
}

impl Encoding {
    pub fn of(headers: &HeaderMap) -> Result<Self, Error> {
        let mut encoding = Self::Unnamed;
        for value in headers.get_all(header::CONTENT_ENCODING) {
            let list = String::from_utf8_lossy(value.as_bytes()).to_ascii_lowercase();
            for name in list.split(',').map(str::trim) {
                encoding = match (encoding, name) {
                    (Self::Unnamed, "identity") => Self::Identity,
                    (_, "" | "identity") => encoding,
                    (Self::Unnamed | Self::Identity, "gzip" | "x-gzip") => Self::Gzip,
                    (Self::Unnamed | Self::Identity, "zstd") => Self::Zstd,
                    _ => {
                        return Err(ErrorKind::Unsupported.because(format!(
                            "cannot unpack Content-Encoding \"{list}\"; use one of gzip and zstd, \
                             or none"
                        )));
                    }
                };
            }
        }
        Ok(encoding)
    }

    /// How `body` is packed, if it is.
    pub fn packing(self, body: &Payload) -> Option<Self> {
        self.packing_by(&Vec::from_iter(body.bytes().take(Compression::MAGIC_BYTES)))
    }

    /// The most that unpacking adds to a body that starts with `head`: its pieces joined, the plain
    /// body, and two decoders.
    pub fn unpacking_bytes(self, head: &[u8], limit: usize) -> usize {
        self.packing_by(head)
            .map_or(0, |it| MAX_BYTES_IN_PIECES + limit + 2 * it.window_bytes(limit))
    }

    fn packing_by(self, head: &[u8]) -> Option<Self> {
        // `curl --data-binary @old.log.gz` names no encoding, and no text starts with these bytes.
        match (self, Compression::of(head)) {
            (Self::Unnamed, Some(Compression::Gzip)) => Some(Self::Gzip),
            (Self::Unnamed, Some(Compression::Zstd)) => Some(Self::Zstd),
            (Self::Unnamed | Self::Identity, _) => None,
            _ => (!head.is_empty()).then_some(self),
        }
    }

    /// Blocks.
    pub fn unpack(
        self,
        mut packed: Payload,
        app: &App,
        service: &dyn Service,
        limit: usize,
    ) -> Result<Payload, Error> {
        let Some(encoding) = self.packing(&packed) else { return Ok(packed) };
        // One reservation covers the compressed and the plain body, so that a large body never waits
        // for memory that it holds itself.
        let memory = std::mem::replace(&mut packed.memory, service.reserve());
        let is_joined = packed.pieces().len() > 1;
        let packed_bytes = memory.bytes() + if is_joined { packed.length() } else { 0 };
        let most_bytes = packed_bytes + limit + 2 * encoding.window_bytes(limit);
        let hold = |memory: &mut Reservation, bytes: usize| {
            let deadline = Instant::now() + app.limits.memory_wait;
            while !memory.resize_towards(packed_bytes + bytes, most_bytes) {
                if Instant::now() >= deadline {
                    return Err(app.refusals.note());
                }
                std::thread::sleep(MEMORY_POLL);
            }
            Ok(())
        };
        let mut unpacked = Payload::new(memory, packed.pool.clone());
        hold(&mut unpacked.memory, 0)?;
        let (joined, failed) = (packed.joined(), |error| encoding.failed(&error));
        let (mut reader, mut longest) = (encoding.reader(&joined).map_err(failed)?, None);
        loop {
            let (length, window_bytes) = (unpacked.buffer.len(), encoding.window_bytes(limit));
            // A body that would take much of the memory is first measured, so a bomb gets no further.
            if longest.is_none() && length > unpacked.memory.limit() / 3 {
                hold(&mut unpacked.memory, length + 2 * window_bytes)?;
                let mut whole = encoding.reader(&joined).map_err(failed)?.take(limit as u64 + 1);
                let bytes = io::copy(&mut whole, &mut io::sink()).map_err(failed)? as usize;
                longest = Some((bytes <= limit).then_some(bytes).ok_or_else(|| too_large(limit))?);
            }
            // One byte more shows where the body ends, or that it is too large.
            let room = longest.unwrap_or(limit) + 1;
            let end = (length + STEP_BYTES).min(room);
            let must_move = end > unpacked.buffer.capacity();
            let moved_bytes = if must_move { length } else { 0 };
            hold(&mut unpacked.memory, end + moved_bytes + encoding.window_bytes(end))?;
            if must_move {
                // The first step is for most bodies the only one.
                unpacked.grow(next_capacity(end.max(MAX_BYTES_IN_PIECES), room));
            }
            let mut step = reader.by_ref().take((end - length) as u64);
            step.read_to_end(&mut unpacked.buffer).map_err(failed)?;
            if unpacked.buffer.len() > limit {
                return Err(too_large(limit));
            }
            if unpacked.buffer.len() < end {
                unpacked.memory.force(unpacked.buffer.len());
                return Ok(unpacked);
            }
        }
    }

    /// Both decoders read concatenated gzip members or zstd frames.
    fn reader(self, packed: &[u8]) -> io::Result<Box<dyn Read + '_>> {
        if self == Self::Gzip {
            return Ok(Box::new(flate2::bufread::MultiGzDecoder::new(packed)));
        }
        let mut decoder = zstd::Decoder::with_buffer(packed)?;
        decoder.window_log_max(ZSTD_WINDOW_LOG)?;
        Ok(Box::new(decoder))
    }

    /// The decoder's own copy of recent output, after `unpacked_bytes` of it.
    fn window_bytes(self, unpacked_bytes: usize) -> usize {
        if self == Self::Zstd { unpacked_bytes.min(1 << ZSTD_WINDOW_LOG) } else { 32 << 10 }
    }

    fn failed(self, error: &io::Error) -> Error {
        let (name, remedy) = match self {
            Self::Zstd => ("zstd", "check Content-Encoding, and keep the window within 8 MiB"),
            _ => ("gzip", "check Content-Encoding"),
        };
        ErrorKind::Invalid.because(format!("cannot unpack the body as {name}: {error}; {remedy}"))
    }
}
