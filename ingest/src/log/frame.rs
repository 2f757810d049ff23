//! The bytes of a log file, format version 1. Integers are little-endian.
//!
//! ```text
//! file   = header (record | seal)* link?
//! header = "COUGARLG" version:u32 log_id:u128 first_position:u64 crc:u32
//! record = length:u32 crc:u32 payload
//! seal   = "SEAL" crc:u32
//! link   = "NEXT" crc:u32
//! ```
//!
//! A position is the file's first position plus the bytes since its header. A frame's CRC-32 also
//! covers the log's id and the frame's position, so bytes from elsewhere cannot pass for a frame.
//! A seal is written only after a sync: it proves that all before it was once safely on disk. A link
//! takes the place of a file's last seal once the next file is durable: it proves that there was a next.
//! The first release wrote no links, and never reads that seal.

pub const HEADER_BYTES: u64 = 40;
/// The size of a seal, and of what precedes a record's payload.
pub const PREFIX_BYTES: u64 = 8;
pub const SEAL_TAG: [u8; 4] = *b"SEAL";
/// Below `SEAL_TAG` read as a length, so that a record is never mistaken for a seal.
pub const MAX_RECORD_BYTES: usize = 1 << 30;

/// An empty file, made once the first log file is durable. It proves that the folder had one.
pub const BEGUN_FILE: &str = "begun";

const LINK_TAG: [u8; 4] = *b"NEXT";
const MAGIC: [u8; 8] = *b"COUGARLG";
const VERSION: u32 = 1;

pub type Prefix = [u8; PREFIX_BYTES as usize];

/// A file's header, which identifies its log and its first position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub log_id: u128,
    pub first: u64,
}

impl Header {
    pub fn encode(self) -> Vec<u8> {
        let mut bytes = [
            &MAGIC[..],
            &VERSION.to_le_bytes(),
            &self.log_id.to_le_bytes(),
            &self.first.to_le_bytes(),
        ]
        .concat();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    pub fn decode(bytes: &[u8; HEADER_BYTES as usize]) -> Result<Header, String> {
        fn field<const N: usize>(bytes: &[u8], offset: usize) -> [u8; N] {
            std::array::from_fn(|index| bytes[offset + index])
        }
        if field(bytes, 0) != MAGIC
            || field(bytes, 36) != crc32fast::hash(&bytes[..36]).to_le_bytes()
        {
            return Err("its header fails its checksum".to_owned());
        }
        match u32::from_le_bytes(field(bytes, 8)) {
            VERSION => Ok(Header {
                log_id: u128::from_le_bytes(field(bytes, 12)),
                first: u64::from_le_bytes(field(bytes, 28)),
            }),
            other => Err(format!(
                "it has format version {other}, and this Cougar reads only version {VERSION}"
            )),
        }
    }

    /// Where in the file a position is.
    pub fn offset(self, position: u64) -> u64 {
        HEADER_BYTES + (position - self.first)
    }

    pub fn record_prefix(self, position: u64, payload: &[u8]) -> Prefix {
        self.prefix(position, (payload.len() as u32).to_le_bytes(), payload)
    }

    pub fn seal(self, position: u64) -> Prefix {
        self.prefix(position, SEAL_TAG, &[])
    }

    pub fn link(self, position: u64) -> Prefix {
        self.prefix(position, LINK_TAG, &[])
    }

    fn prefix(self, position: u64, tag: [u8; 4], payload: &[u8]) -> Prefix {
        let mut crc = crc32fast::Hasher::new();
        for part in [&self.log_id.to_le_bytes()[..], &position.to_le_bytes(), &tag, payload] {
            crc.update(part);
        }
        let mut prefix = Prefix::default();
        prefix[..4].copy_from_slice(&tag);
        prefix[4..].copy_from_slice(&crc.finalize().to_le_bytes());
        prefix
    }
}

pub fn file_name(first: u64) -> String {
    format!("{first:020}.log")
}

/// The first position of the log file so named; `None` for any other name.
pub fn parse_file_name(name: &str) -> Option<u64> {
    let first: i64 = name.strip_suffix(".log")?.parse().ok()?;
    u64::try_from(first).ok().filter(|&first| file_name(first) == name)
}
