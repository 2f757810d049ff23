//! One field of a record, as the parsers of numbers and times take it.

/// A field with the text around it, into which fixed-width loads may run.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub source: &'a str,
    pub start: usize,
    pub length: usize,
}

impl<'a> Field<'a> {
    #[inline(always)]
    pub fn whole(text: &'a str) -> Self {
        Self { source: text, start: 0, length: text.len() }
    }

    #[inline(always)]
    pub fn text(self) -> &'a str {
        &self.source[self.start..self.start + self.length]
    }

    /// `N` bytes from `offset` in the field; those past its end are arbitrary.
    #[inline(always)]
    pub fn load<const N: usize>(self, offset: usize) -> [u8; N] {
        super::simd::padded(self.source.as_bytes(), self.start + offset)
    }
}
