//! Decompresses a body, and stops as soon as it passes the limit.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, header};
use cougar_engine::{Error, ErrorKind, Service};
use cougar_ingest::format::Compression;

use super::{MEMORY_POLL, Payload, next_capacity, no_memory, too_large};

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
        // `curl --data-binary @old.log.gz` names no encoding, and no text starts with these bytes.
        let head = Vec::from_iter(body.bytes().take(Compression::MAGIC_BYTES));
        match (self, Compression::of(&head)) {
            (Self::Unnamed, Some(Compression::Gzip)) => Some(Self::Gzip),
            (Self::Unnamed, Some(Compression::Zstd)) => Some(Self::Zstd),
            (Self::Unnamed | Self::Identity, _) => None,
            _ => (!head.is_empty()).then_some(self),
        }
    }

    /// Blocks. `wait` is how long it may wait for memory.
    pub fn unpack(
        self,
        packed: Payload,
        service: &dyn Service,
        limit: usize,
        wait: Duration,
    ) -> Result<Payload, Error> {
        let Some(encoding) = self.packing(&packed) else { return Ok(packed) };
        // One reservation covers the compressed and the plain body, so that a large body never waits
        // for memory that it holds itself.
        let mut packed = packed;
        let memory = std::mem::replace(&mut packed.memory, service.reserve());
        let mut unpacked = Payload::new(memory, packed.pool.clone());
        let failed = |error| encoding.failed(&error);
        let joined = packed.joined();
        let packed_bytes = joined.len() * packed.pieces().len().min(2);
        let mut reader = encoding.reader(&joined).map_err(failed)?;
        let deadline = Instant::now() + wait;
        loop {
            let length = unpacked.buffer.len();
            let end = (length + STEP_BYTES).min(limit + 1);
            let held = packed_bytes + end + encoding.window_bytes(end);
            while !unpacked.memory.resize(held) {
                if Instant::now() >= deadline {
                    return Err(no_memory());
                }
                std::thread::sleep(MEMORY_POLL);
            }
            if end > unpacked.buffer.capacity() {
                unpacked.grow(next_capacity(end, limit + 1));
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
