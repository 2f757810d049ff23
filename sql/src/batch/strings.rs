//! Many strings in one allocation.

#[derive(Debug, Clone, PartialEq, Eq, Default)]
pub struct Strings {
    text: String,
    ends: Vec<u32>,
}

impl Strings {
    pub fn with_capacity(strings: usize, bytes: usize) -> Self {
        Self { text: String::with_capacity(bytes), ends: Vec::with_capacity(strings) }
    }

    /// `None` unless `ends` ascend, on character boundaries, to the end of `text`.
    pub fn from_parts(text: String, ends: Vec<u32>) -> Option<Self> {
        let sound = ends.is_sorted()
            && ends.last().map_or(0, |end| *end as usize) == text.len()
            && ends.iter().all(|end| text.is_char_boundary(*end as usize));
        sound.then_some(Self { text, ends })
    }

    /// All the strings end to end, and where each one ends.
    pub fn parts(&self) -> (&str, &[u32]) {
        (&self.text, &self.ends)
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// Appends `string` and returns its index.
    #[inline]
    pub fn push(&mut self, string: &str) -> u32 {
        self.text.push_str(string);
        self.ends.push(self.text.len() as u32);
        self.ends.len() as u32 - 1
    }

    #[inline]
    pub fn get(&self, index: u32) -> &str {
        &self.text[self.span(index)]
    }

    /// As [`get`](Self::get), without its checks for character boundaries.
    #[inline]
    pub fn bytes(&self, index: u32) -> &[u8] {
        &self.text.as_bytes()[self.span(index)]
    }

    /// All the bytes from a string's start on, and how many of them are its own.
    #[inline]
    pub fn bytes_from(&self, index: u32) -> (&[u8], usize) {
        let span = self.span(index);
        (&self.text.as_bytes()[span.start..], span.len())
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> {
        (0..self.ends.len() as u32).map(|index| self.get(index))
    }

    pub fn heap_bytes(&self) -> usize {
        self.text.capacity() + self.ends.capacity() * size_of::<u32>()
    }

    #[inline]
    fn span(&self, index: u32) -> std::ops::Range<usize> {
        let start = if index == 0 { 0 } else { self.ends[index as usize - 1] };
        start as usize..self.ends[index as usize] as usize
    }
}

impl<S: AsRef<str>> FromIterator<S> for Strings {
    fn from_iter<I: IntoIterator<Item = S>>(strings: I) -> Self {
        let mut all = Self::default();
        for string in strings {
            all.push(string.as_ref());
        }
        all
    }
}
