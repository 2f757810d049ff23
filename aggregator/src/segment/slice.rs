//! Ranges of a segment's rows, by key and then time.

use super::index::Place;

/// The rows from one place in the order up to another.
#[derive(Debug, Clone)]
pub(crate) struct Slice {
    start: (Vec<u8>, i64),
    end: Option<(Vec<u8>, i64)>,
}

impl Slice {
    /// The rows whose keys start with `prefix`.
    pub fn with_prefix(prefix: Vec<u8>) -> Self {
        let end = prefix.iter().rposition(|byte| *byte < u8::MAX).map(|last| {
            let mut end = prefix[..=last].to_vec();
            end[last] += 1;
            (end, i64::MIN)
        });
        Self { start: (prefix, i64::MIN), end }
    }

    pub fn all() -> Self {
        Self::with_prefix(Vec::new())
    }

    pub fn start(&self) -> Place<'_> {
        (&self.start.0, self.start.1)
    }

    pub fn end(&self) -> Option<Place<'_>> {
        self.end.as_ref().map(|(key, bucket)| (key.as_slice(), *bucket))
    }

    pub fn contains(&self, place: Place<'_>) -> bool {
        self.start() <= place && self.end().is_none_or(|end| place < end)
    }

    pub fn intersection(&self, other: &Self) -> Option<Self> {
        let start = (&self.start).max(&other.start);
        let end = self.end.iter().chain(&other.end).min();
        end.is_none_or(|end| start < end).then(|| Self { start: start.clone(), end: end.cloned() })
    }

    /// Cuts all the rows into slices that weigh about `limit` each, given where each weight begins.
    pub fn cut(mut weights: Vec<(Place<'_>, u64)>, limit: u64) -> Vec<Self> {
        weights.sort_unstable();
        let (mut slices, mut rest, mut total) = (Vec::new(), Self::all(), 0_u64);
        for (number, &((key, bucket), weight)) in weights.iter().enumerate() {
            if total >= limit && number > 0 && weights[number - 1].0 < (key, bucket) {
                let start = std::mem::replace(&mut rest.start, (key.to_vec(), bucket));
                slices.push(Self { start, end: Some(rest.start.clone()) });
                total = 0;
            }
            total = total.saturating_add(weight);
        }
        slices.push(rest);
        slices
    }
}
