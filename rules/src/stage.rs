//! One SELECT over rows in time order: WHERE, the windows, QUALIFY, and the columns.

use cougar_sql::batch::Batch;
use cougar_sql::codec::{Corrupt, Reader};

use crate::plan::Stage;
use crate::rows;
use crate::window::Windows;

pub(crate) struct Selection {
    windows: Vec<Windows>,
}

impl Selection {
    pub fn new(stage: &Stage) -> Self {
        Self {
            windows: (0..stage.windows.len()).map(|window| Windows::new(stage, window)).collect(),
        }
    }

    pub fn apply(&mut self, stage: &Stage, batch: Batch) -> Option<Batch> {
        let mut batch = rows::filter(batch, stage.filter.as_ref())?;
        batch.columns.resize(stage.width + stage.calls.len(), batch.times.clone());
        self.windows.iter_mut().for_each(|windows| windows.slide(stage, &mut batch));
        let batch = rows::filter(batch, stage.qualify.as_ref())?;
        let columns =
            stage.columns.iter().map(|column| column.expr.eval(&batch.columns, batch.rows()));
        Some(Batch { columns: columns.collect(), times: batch.times })
    }

    pub fn memory_bytes(&self) -> usize {
        self.windows.iter().map(Windows::memory_bytes).sum()
    }

    pub fn store(&self, out: &mut Vec<u8>) {
        self.windows.iter().for_each(|windows| windows.store(out));
    }

    pub fn load(&mut self, stored: &mut Reader<'_>) -> Result<(), Corrupt> {
        self.windows.iter_mut().try_for_each(|windows| windows.load(stored))
    }
}
