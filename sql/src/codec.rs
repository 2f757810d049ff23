//! The primitives of every stored format: varints and length-prefixed bytes.
//!
//! Reading never panics and never trusts a length beyond the bytes that are there.

/// Stored bytes that do not say what their format promises.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Corrupt(pub &'static str);

/// Appends primitives to a buffer.
pub trait Put {
    fn put_varint(&mut self, value: u64);
    /// Zigzag, so that small negative numbers stay short.
    fn put_signed(&mut self, value: i64);
    fn put_f64(&mut self, value: f64);
    /// A length, then the bytes.
    fn put_bytes(&mut self, bytes: &[u8]);
}

impl Put for Vec<u8> {
    #[inline]
    fn put_varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.push(value as u8);
    }

    #[inline]
    fn put_signed(&mut self, value: i64) {
        self.put_varint(((value << 1) ^ (value >> 63)) as u64);
    }

    #[inline]
    fn put_f64(&mut self, value: f64) {
        self.extend_from_slice(&value.to_le_bytes());
    }

    #[inline]
    fn put_bytes(&mut self, bytes: &[u8]) {
        self.put_varint(bytes.len() as u64);
        self.extend_from_slice(bytes);
    }
}

/// Reads back what [`Put`] wrote.
#[derive(Debug, Clone)]
pub struct Reader<'a> {
    rest: &'a [u8],
}

const CUT_SHORT: Corrupt = Corrupt("the data ends too early");

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes }
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    #[inline]
    pub fn take(&mut self, len: usize) -> Result<&'a [u8], Corrupt> {
        self.rest.split_off(..len).ok_or(CUT_SHORT)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Corrupt> {
        let (head, rest) = self.rest.split_first_chunk().ok_or(CUT_SHORT)?;
        self.rest = rest;
        Ok(*head)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8, Corrupt> {
        self.array().map(|[byte]| byte)
    }

    /// Most are one byte, and a call for each took a sixth of a scan's time.
    #[inline(always)]
    pub fn varint(&mut self) -> Result<u64, Corrupt> {
        match self.rest {
            [byte @ ..0x80, rest @ ..] => {
                self.rest = rest;
                Ok((*byte).into())
            }
            _ => self.long_varint(),
        }
    }

    #[inline]
    fn long_varint(&mut self) -> Result<u64, Corrupt> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Corrupt("a number is too long"))
    }

    #[inline]
    pub fn signed(&mut self) -> Result<i64, Corrupt> {
        self.varint().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    #[inline]
    pub fn f64(&mut self) -> Result<f64, Corrupt> {
        self.array().map(f64::from_le_bytes)
    }

    /// The number of items that follow, each of at least one byte: safe to allocate for.
    #[inline]
    pub fn count(&mut self) -> Result<usize, Corrupt> {
        let count = self.varint()?;
        if count > self.rest.len() as u64 { Err(CUT_SHORT) } else { Ok(count as usize) }
    }

    #[inline]
    pub fn bytes(&mut self) -> Result<&'a [u8], Corrupt> {
        let len = self.count()?;
        self.take(len)
    }

    pub fn text(&mut self) -> Result<&'a str, Corrupt> {
        str::from_utf8(self.bytes()?).map_err(|_| Corrupt("a text is not UTF-8"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extremes_read_back_and_short_input_is_refused() {
        let mut out = Vec::new();
        out.put_varint(u64::MAX);
        out.put_signed(i64::MIN);
        out.put_bytes(b"abc");
        let mut reader = Reader::new(&out);
        assert_eq!(reader.varint(), Ok(u64::MAX));
        assert_eq!(reader.signed(), Ok(i64::MIN));
        assert_eq!(reader.text(), Ok("abc"));
        assert_eq!(reader.byte(), Err(CUT_SHORT));
        assert_eq!(Reader::new(&[9, 1]).bytes(), Err(CUT_SHORT));
    }
}
