//! The kinds of archive that are read, and those that are refused.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};

use cougar_ingest::format::Compression;

use crate::disk::{HEAD_BYTES, read_at};

/// How the names of the archives that are read end. Only their content decides how they are read.
pub const ENDINGS: [&str; 4] = ["gz", "zst", "xz", "bz2"];

pub type Unpacked<'a> = Box<dyn Read + Send + 'a>;

pub fn of_file(file: &File) -> io::Result<Option<Compression>> {
    Ok(Compression::of(&read_at(file, 0, Compression::MAGIC_BYTES as u64)?))
}

pub fn name(kind: Compression) -> String {
    format!("{kind:?}").to_lowercase()
}

/// Each reads on through further members, as its own command does.
pub fn unpack<'a>(kind: Compression, input: impl Read + Send + 'a) -> io::Result<Unpacked<'a>> {
    let input = BufReader::with_capacity(HEAD_BYTES, input);
    Ok(match kind {
        Compression::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
        Compression::Zstd => Box::new(zstd::Decoder::with_buffer(input)?),
        Compression::Xz => Box::new(lzma_rust2::XzReader::new(input, true)),
        Compression::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
        Compression::Zip | Compression::Lz4 => {
            return Err(io::Error::other(format!(
                "it is compressed with {}, and only gzip, zstd, xz and bzip2 are read; \
                 decompress it first",
                name(kind)
            )));
        }
    })
}

/// `input`, unpacked if it is an archive. Waits for its first bytes.
pub fn decompressed<'a>(mut input: impl Read + Send + 'a) -> io::Result<Unpacked<'a>> {
    let mut magic = Vec::new();
    // A short first line is not kept waiting: no magic number holds a newline.
    while magic.len() < Compression::MAGIC_BYTES && !magic.ends_with(b"\n") {
        if input.by_ref().take(1).read_to_end(&mut magic)? == 0 {
            break;
        }
    }
    let (kind, input) = (Compression::of(&magic), Cursor::new(magic).chain(input));
    match kind {
        Some(kind) => unpack(kind, input),
        None => Ok(Box::new(input)),
    }
}
