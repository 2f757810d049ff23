//! Reads Thrift replies within limits.
//!
//! The `thrift` crate allocates whatever length the wire names, so a greeting from some other kind
//! of server could abort the process. Here every length is checked first.

use std::io::{self, BufReader, Read, Take};
use std::sync::Arc;

use parking_lot::Mutex;
use thrift::protocol::{
    TBinaryInputProtocol, TCompactInputProtocol, TFieldIdentifier, TInputProtocol, TListIdentifier,
    TMapIdentifier, TMessageIdentifier, TMessageType, TSetIdentifier, TStructIdentifier,
};
use thrift::{ProtocolErrorKind, Result};

use super::address::Dialect;
use crate::store::MAX_PAGE_BYTES;

pub const MAX_REPLY_BYTES: usize = 16 << 20;
const MAX_STRING_BYTES: usize = 2 * MAX_PAGE_BYTES;
/// The limit for all the lists and maps of a reply together.
const MAX_ELEMENTS: u32 = 100_000;
/// Far above any in HBase's interface. The compact reader overflows on ids near the top of `i16`.
const MAX_FIELD_ID: i16 = 1_000;
const BUFFER_BYTES: usize = 64 << 10;

type Limited = Take<BufReader<Box<dyn Read + Send>>>;

/// Shared, because the library's protocols do not lend out their transport.
#[derive(Clone)]
struct SharedInput(Arc<Mutex<Limited>>);

impl Read for SharedInput {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut source = self.0.lock();
        if source.limit() == 0 && !buffer.is_empty() {
            return Err(io::Error::other("the reply is too long"));
        }
        source.read(buffer)
    }
}

/// Reads frames, message headers and strings itself, and leaves the rest to the library.
pub struct BoundedInput {
    inner: Box<dyn TInputProtocol + Send>,
    source: SharedInput,
    dialect: Dialect,
    elements_left: u32,
}

impl BoundedInput {
    pub fn new(replies: impl Read + Send + 'static, dialect: Dialect) -> BoundedInput {
        let buffered =
            BufReader::with_capacity(BUFFER_BYTES, Box::new(replies) as Box<dyn Read + Send>);
        let source = SharedInput(Arc::new(Mutex::new(buffered.take(0))));
        let inner: Box<dyn TInputProtocol + Send> = if dialect.compact {
            Box::new(TCompactInputProtocol::new(source.clone()))
        } else {
            Box::new(TBinaryInputProtocol::new(source.clone(), true))
        };
        BoundedInput { inner, source, dialect, elements_left: 0 }
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.source.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// A length or a sequence number, which the compact protocol writes as a plain varint.
    fn unsigned(&mut self) -> Result<u32> {
        if !self.dialect.compact {
            return Ok(u32::from_be_bytes(self.array()?));
        }
        let mut value = 0;
        for shift in (0..32).step_by(7) {
            let [byte] = self.array()?;
            value |= u32::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(invalid("a number in the reply is too long"))
    }

    fn count_elements(&mut self, size: i32) -> Result<()> {
        let left = u32::try_from(size).ok().and_then(|size| self.elements_left.checked_sub(size));
        self.elements_left = left.ok_or_else(|| invalid("the reply has too many elements"))?;
        Ok(())
    }
}

fn invalid(message: &str) -> thrift::Error {
    thrift::new_protocol_error(ProtocolErrorKind::InvalidData, message)
}

macro_rules! delegate {
    ($($method:ident -> $output:ty,)*) => {
        $(fn $method(&mut self) -> Result<$output> {
            self.inner.$method()
        })*
    };
}

impl TInputProtocol for BoundedInput {
    fn read_message_begin(&mut self) -> Result<TMessageIdentifier> {
        let not_thrift = || invalid("the reply is not Thrift");
        self.elements_left = MAX_ELEMENTS;
        self.source.0.lock().set_limit(MAX_REPLY_BYTES as u64);
        if self.dialect.framed {
            // A reply is one frame, so the frame is no more than a tighter limit.
            let length = u32::from_be_bytes(self.array()?);
            if length as usize > MAX_REPLY_BYTES {
                return Err(not_thrift());
            }
            self.source.0.lock().set_limit(length.into());
        }
        let (kind, name, sequence) = if self.dialect.compact {
            let [0x82, kind_and_version] = self.array()? else { return Err(not_thrift()) };
            let sequence = self.unsigned()?;
            (kind_and_version >> 5, self.read_string()?, sequence)
        } else {
            let [0x80, 0x01, _, kind] = self.array()? else { return Err(not_thrift()) };
            (kind, self.read_string()?, self.unsigned()?)
        };
        Ok(TMessageIdentifier::new(name, TMessageType::try_from(kind)?, sequence.cast_signed()))
    }

    fn read_field_begin(&mut self) -> Result<TFieldIdentifier> {
        let field = self.inner.read_field_begin()?;
        if field.id.is_some_and(|id| id > MAX_FIELD_ID) {
            return Err(invalid("the reply has an impossible field"));
        }
        Ok(field)
    }

    fn read_bytes(&mut self) -> Result<Vec<u8>> {
        let length = self.unsigned()? as usize;
        if length > MAX_STRING_BYTES {
            return Err(invalid("a value in the reply is too long"));
        }
        let mut bytes = vec![0; length];
        self.source.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// Lossy, because unknown binary fields are skipped through here.
    fn read_string(&mut self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.read_bytes()?).into_owned())
    }

    fn read_list_begin(&mut self) -> Result<TListIdentifier> {
        let list = self.inner.read_list_begin()?;
        self.count_elements(list.size).map(|()| list)
    }

    fn read_set_begin(&mut self) -> Result<TSetIdentifier> {
        let set = self.inner.read_set_begin()?;
        self.count_elements(set.size).map(|()| set)
    }

    fn read_map_begin(&mut self) -> Result<TMapIdentifier> {
        let map = self.inner.read_map_begin()?;
        self.count_elements(map.size).map(|()| map)
    }

    delegate! {
        read_message_end -> (),
        read_struct_begin -> Option<TStructIdentifier>,
        read_struct_end -> (),
        read_field_end -> (),
        read_list_end -> (),
        read_set_end -> (),
        read_map_end -> (),
        read_bool -> bool,
        read_byte -> u8,
        read_i8 -> i8,
        read_i16 -> i16,
        read_i32 -> i32,
        read_i64 -> i64,
        read_double -> f64,
    }
}
