//! A page's short columns, which the cache can keep long after the page.
//!
//! Beside sketches, keys and counts are a few hundredths of a page. A query for only those would
//! otherwise need room for all the sketches too, or fetch them again each time.

use std::ops::Range;

use bytes::Bytes;

pub(crate) const SHORT_COLUMN_BYTES: u64 = 2 << 10;

pub(crate) struct Extract {
    /// In order: where each run lies in the page, and where it starts in `bytes`.
    runs: Vec<(Range<usize>, usize)>,
    bytes: Bytes,
}

impl Extract {
    /// Copies `parts`, which must be in order and in the page. `None` unless that saves much.
    pub fn new(page: &[u8], parts: impl Iterator<Item = Range<usize>>) -> Option<Self> {
        let (mut runs, mut bytes) = (Vec::<(Range<usize>, usize)>::new(), Vec::new());
        for part in parts {
            match runs.last_mut() {
                Some((run, _)) if run.end == part.start => run.end = part.end,
                _ => runs.push((part.clone(), bytes.len())),
            }
            bytes.extend_from_slice(&page[part]);
        }
        let saves_much = (1..=page.len() / 8).contains(&bytes.len());
        saves_much.then(|| Self { runs, bytes: bytes.into_boxed_slice().into() })
    }

    /// These bytes of the page, if it has them all.
    pub fn get(&self, part: &Range<usize>) -> Option<Bytes> {
        let (run, at) = self.runs.get(self.runs.partition_point(|(run, _)| run.end < part.end))?;
        let start = at + part.start.checked_sub(run.start)?;
        Some(self.bytes.slice(start..start + part.len()))
    }

    pub fn heap_bytes(&self) -> usize {
        self.bytes.len() + self.runs.capacity() * size_of::<(Range<usize>, usize)>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_gives_the_bytes_that_it_has_and_no_others() {
        let page = Vec::from_iter(0..=255);
        let extract = Extract::new(&page, [3..5, 5..9, 20..21, 250..256].into_iter()).unwrap();
        for (start, end) in
            (0..256).flat_map(|start| (start + 1..=256).map(move |end| (start, end)))
        {
            let has = [3..9, 20..21, 250..256].iter().any(|it| it.start <= start && end <= it.end);
            assert_eq!(extract.get(&(start..end)).as_deref(), has.then(|| &page[start..end]));
        }
        assert!(Extract::new(&page, [0..20, 30..50].into_iter()).is_none());
    }
}
