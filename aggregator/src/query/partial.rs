//! A query in two halves, for data that lies on several nodes.
//!
//! Each node folds what it holds by the query's grouping into a segment of unfinished states. One node
//! then merges those and finishes the rows. Both halves work a slice of keys at a time.

use cougar_sql::codec::Corrupt;
use cougar_sql::value::DataType;

use super::rows::hold;
use super::run::Run;
use super::{Answer, Coverage, Query, QueryError, Source, sources};
use crate::key::{self, Keys};
use crate::memory::Reservation;
use crate::segment::fold::{Regroup, Rekeyed, Scan, Slice};
use crate::segment::writer::Writer;
use crate::segment::{Segment, Summary};
use crate::span::Span;

impl Query {
    /// Hands the segment's bytes to `write`, a piece at a time. Every part of one query needs the same
    /// `coverage`: that of all the data.
    pub fn fold_part<E: From<QueryError>>(
        &self,
        sources: &[Source],
        coverage: &Coverage,
        mut memory: Reservation,
        mut write: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<Summary, E> {
        let states = self.merged_states(coverage);
        let scans = sources::scans(sources, &self.timeline, coverage.states.values().copied())?;
        let mut writer = Writer::new(&Vec::from_iter(states.iter().map(|(id, _)| *id)));
        let wanted = self.wanted_keys();
        for slice in self.slices(&wanted, &scans, memory.limit()) {
            let check = |bytes| hold(&mut memory, bytes);
            let table = slice.fold(&wanted, &scans, &Leaving(self), &states, check)?;
            writer.add(&[&table]);
            write(&writer.out)?;
            writer.out.clear();
        }
        let (rest, summary) = writer.finish();
        write(&rest)?;
        Ok(summary)
    }

    /// Merges what [`fold_part`](Self::fold_part) wrote. `data` spans the sources of all the parts.
    pub fn finish_parts(
        &self,
        parts: &[&dyn Segment],
        data: Span,
        coverage: &Coverage,
        memory: Reservation,
    ) -> Result<Answer, QueryError> {
        let all_rows = Span { start: i64::MIN, end: i64::MAX };
        let scans = parts.iter().map(|part| Scan::new(*part, all_rows));
        let scans = scans.collect::<Result<Vec<_>, _>>()?;
        let run = Run::new(self, coverage, data, memory)?;
        run.over(&scans, &[Slice::all()], &Arriving(self.added_prefix()), coverage, data)
    }

    /// A part's keys must start with the view's streamed keys, so that its slices come in order. Where
    /// `by` does not start with those, they are put in front of it.
    fn added_prefix(&self) -> &[DataType] {
        let streamed = self.streamed_keys();
        let in_order = (0..streamed).all(|place| self.by[place].expr.as_column() == Some(place));
        &self.key_types[..if in_order { 0 } else { streamed }]
    }
}

/// From a view's rows to a part's.
struct Leaving<'a>(&'a Query);

impl Regroup for Leaving<'_> {
    fn keys(&self, keys: &Keys) -> Result<Rekeyed, Corrupt> {
        let (mut rekeyed, prefix) = (self.0.keys(keys)?, self.0.added_prefix());
        if let (Some(by), [_, ..]) = (&mut rekeyed.keys, prefix) {
            let mut longer = Keys::with_capacity(keys.len(), 0);
            for (key, by) in keys.iter().zip(by.iter()) {
                longer.bytes.extend_from_slice(key::prefix(key, prefix)?);
                longer.push(by);
            }
            *by = longer;
        }
        Ok(rekeyed)
    }

    fn bucket(&self, start: i64) -> Span {
        self.0.bucket(start)
    }
}

/// From a part's rows to the answer's: takes a prefix of these types off again.
struct Arriving<'a>(&'a [DataType]);

impl Regroup for Arriving<'_> {
    fn keys(&self, keys: &Keys) -> Result<Rekeyed, Corrupt> {
        if self.0.is_empty() {
            return Ok(Rekeyed::default());
        }
        let mut shorter = Keys::with_capacity(keys.len(), 0);
        for key in keys.iter() {
            shorter.push(&key[key::prefix(key, self.0)?.len()..]);
        }
        Ok(Rekeyed { keys: Some(shorter), filter: None })
    }

    fn bucket(&self, step: i64) -> Span {
        Span::bucket(step, 1)
    }
}
