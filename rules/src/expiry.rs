//! `on_expiry`: each event comes through its windows a second time, as it leaves their frames.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use cougar_sql::batch::{Batch, Column, Values};
use cougar_sql::codec::{Corrupt, Reader};
use cougar_sql::expr::Expr;
use cougar_sql::stored::Stored;

use crate::plan::Stage;
use crate::reorder::Reorder;
use crate::rows::{self, RowRef};

pub(crate) struct Expiry {
    /// By a frame's length: the events that are in it, each timed by when it leaves.
    leaving: BTreeMap<i64, Reorder>,
    /// The columns that the stage reads.
    kept: BTreeSet<usize>,
}

impl Expiry {
    pub fn new(stage: &Stage) -> Self {
        let read = stage.expressions().flat_map(Expr::columns);
        Self {
            leaving: stage.calls.iter().map(|call| (call.farthest, Reorder::default())).collect(),
            kept: read.filter(|column| *column < stage.width).collect(),
        }
    }

    /// The events that come, and those that leave up to `through`, in time order; and which rows are the latter.
    /// An event is in its frame at both ends, so it leaves after those that come at that time.
    pub fn interleave(&mut self, coming: Option<&Batch>, through: i64) -> Option<(Batch, Column)> {
        let mut parts = Vec::from_iter(coming.map(|batch| self.later(batch, 0)));
        let first_leaving = parts.len() as u32;
        for length in Vec::from_iter(self.leaving.keys().copied()) {
            let later = coming.map(|batch| self.later(batch, length));
            let waiting = self.leaving.get_mut(&length)?;
            later.into_iter().for_each(|batch| waiting.push(batch));
            parts.extend(std::iter::from_fn(|| waiting.pop(through, true)));
        }
        let picks = (0..).zip(&parts).flat_map(|(source, batch)| {
            (0..batch.rows() as u32).map(move |row| RowRef { source, row })
        });
        let mut picks = Some(Vec::from_iter(picks)).filter(|picks| !picks.is_empty())?;
        picks.sort_by_key(|pick| parts[pick.source as usize].micros()[pick.row as usize]);
        let is_leaving = picks.iter().map(|pick| pick.source >= first_leaving).collect();
        Some((rows::gather(&Vec::from_iter(&parts), &picks), Values::Bool(is_leaving).into()))
    }

    /// The columns stay as they were, since a partition may be worked out from the time.
    fn later(&self, batch: &Batch, micros: i64) -> Batch {
        let times = batch.micros().iter().map(|time| time.saturating_add(micros)).collect();
        let times = Arc::new(Column::from(Values::Time(times)));
        let mut columns = vec![times.clone(); batch.columns.len()];
        self.kept.iter().for_each(|index| columns[*index] = batch.columns[*index].clone());
        Batch { times, columns }
    }

    pub fn earliest(&self) -> Option<i64> {
        self.leaving.values().filter_map(Reorder::earliest).min()
    }

    pub fn memory_bytes(&self) -> usize {
        self.leaving.values().map(Reorder::memory_bytes).sum()
    }

    pub fn store(&self, out: &mut Vec<u8>) {
        self.leaving.values().for_each(|waiting| waiting.store(out));
    }

    pub fn load(&mut self, stored: &mut Reader<'_>) -> Result<(), Corrupt> {
        self.leaving.values_mut().try_for_each(|it| Reorder::load(stored).map(|all| *it = all))
    }
}
