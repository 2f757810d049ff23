//! One SELECT over rows in time order: WHERE, the windows, QUALIFY, and the columns.

use cougar_sql::batch::{Batch, Column};
use cougar_sql::codec::{Corrupt, Reader};

use crate::expiry::Expiry;
use crate::plan::Stage;
use crate::rows;
use crate::window::Windows;

pub(crate) struct Selection {
    windows: Vec<Windows>,
    expiry: Option<Expiry>,
}

impl Selection {
    pub fn new(stage: &Stage) -> Self {
        Self {
            windows: (0..stage.windows.len()).map(|window| Windows::new(stage, window)).collect(),
            expiry: stage.on_expiry.as_ref().map(|_| Expiry::new(stage)),
        }
    }

    pub fn apply(&mut self, stage: &Stage, batch: Batch) -> Option<Batch> {
        let batch = rows::filter(batch, stage.filter.as_ref())?;
        let Some(expiry) = &mut self.expiry else { return self.select(stage, batch, None) };
        let (batch, leaving) = expiry.interleave(Some(&batch), *batch.micros().last()?)?;
        self.select(stage, batch, Some(&leaving))
    }

    /// The rows for the events that leave their frames up to this time, before which no more will come.
    pub fn expire(&mut self, stage: &Stage, through: i64) -> Option<Batch> {
        let (batch, leaving) = self.expiry.as_mut()?.interleave(None, through)?;
        self.select(stage, batch, Some(&leaving))
    }

    pub fn next_expiry(&self) -> Option<i64> {
        self.expiry.as_ref()?.earliest()
    }

    fn select(
        &mut self,
        stage: &Stage,
        mut batch: Batch,
        leaving: Option<&Column>,
    ) -> Option<Batch> {
        batch.columns.resize(stage.width + stage.calls.len(), batch.times.clone());
        self.windows.iter_mut().for_each(|windows| windows.slide(stage, &mut batch, leaving));
        stage
            .on_expiry
            .iter()
            .flatten()
            .for_each(|time| batch.columns[*time] = batch.times.clone());
        let batch = rows::filter(batch, stage.qualify.as_ref())?;
        let columns =
            stage.columns.iter().map(|column| column.expr.eval(&batch.columns, batch.rows()));
        Some(Batch { columns: columns.collect(), times: batch.times })
    }

    pub fn memory_bytes(&self) -> usize {
        let expiry = self.expiry.iter().map(Expiry::memory_bytes);
        self.windows.iter().map(Windows::memory_bytes).chain(expiry).sum()
    }

    pub fn store(&self, out: &mut Vec<u8>) {
        self.windows.iter().for_each(|windows| windows.store(out));
        self.expiry.iter().for_each(|expiry| expiry.store(out));
    }

    pub fn load(&mut self, stored: &mut Reader<'_>) -> Result<(), Corrupt> {
        self.windows.iter_mut().try_for_each(|windows| windows.load(stored))?;
        self.expiry.iter_mut().try_for_each(|expiry| expiry.load(stored))
    }
}
