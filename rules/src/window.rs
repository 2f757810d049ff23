//! Sliding windows.
//!
//! Every kind of frame is a range of positions: times, row numbers, or a partition's own count. A
//! row enters each call's state once and leaves it once, so its cost does not grow with the frame.

mod bags;
mod folds;
mod slider;

use std::sync::Arc;

use cougar_sql::batch::{Batch, Values};
use cougar_sql::codec::{Corrupt, Reader};
use cougar_sql::value::DataType;
use slider::{Placed, Slider, slider};

use crate::partitions::Partitions;
use crate::plan::{Axis, Stage, WindowCall, WindowFunction as Function};
use crate::rows;
use crate::stored::{Stored, UNSOUND};

/// The partitions of one window, and the state of each call over it.
pub(crate) struct Windows {
    window: usize,
    partitions: Partitions,
    /// The position of each partition's last row.
    latest: Vec<i64>,
    /// With their places among the stage's calls. `row_number` needs none.
    sliders: Vec<(usize, Option<Box<dyn Slider>>)>,
    rows_until_sweep: usize,
}

fn new_slider(call: &WindowCall) -> Option<Box<dyn Slider>> {
    use bags::{Distinct, End, Quantile, TextExtreme, Top};
    use folds::{Count, Extreme, FloatSum, IntegerSum, Stddev, TwoStacks};
    let input = call.arguments.first().map_or(DataType::Int, |argument| argument.data_type());
    let (mean, greatest) = (call.function == Function::Avg, call.function == Function::Max);
    Some(match (call.function, input) {
        (Function::RowNumber, _) => return None,
        (Function::Count, _) => slider(Count),
        (Function::Sum | Function::Avg, DataType::Int) => slider(IntegerSum { mean }),
        (Function::Sum | Function::Avg, _) => slider(TwoStacks(FloatSum { mean })),
        (Function::Min | Function::Max, DataType::Text) => slider(TextExtreme { greatest }),
        (Function::Min | Function::Max, data_type) => {
            slider(TwoStacks(Extreme { greatest, data_type }))
        }
        (Function::Stddev, data_type) => slider(TwoStacks(Stddev(data_type))),
        (Function::CountDistinct, _) => slider(Distinct),
        (Function::Quantile(q), _) => slider(Quantile(q)),
        (Function::Top(k), data_type) => {
            let whole =
                call.arguments.get(1).is_none_or(|weight| weight.data_type() == DataType::Int);
            slider(Top { k, data_type, whole })
        }
        (Function::First | Function::Last, data_type) => {
            slider(End { last: call.function == Function::Last, data_type })
        }
    })
}

impl Windows {
    pub fn new(stage: &Stage, window: usize) -> Self {
        let calls = stage.calls.iter().enumerate().filter(|(_, call)| call.window == window);
        let sliders = calls.map(|(index, call)| (index, new_slider(call))).collect();
        Self {
            window,
            partitions: Partitions::default(),
            latest: Vec::new(),
            sliders,
            rows_until_sweep: 0,
        }
    }

    /// Fills in the batch's columns for this window's calls.
    pub fn slide(&mut self, stage: &Stage, batch: &mut Batch) {
        let window = &stage.windows[self.window];
        let ids = self.partitions.intern(&rows::evaluate(&window.partition, batch), batch.rows());
        self.latest.resize(self.partitions.bound(), 0);
        let along = match window.axis {
            Axis::Time => batch.times.clone(),
            Axis::Numbers(column) => batch.columns[column].clone(),
            Axis::Rows => {
                let count = |id: &u32| {
                    self.latest[*id as usize] += 1;
                    self.latest[*id as usize]
                };
                Arc::new(Values::Int(ids.iter().map(count).collect()).into())
            }
        };
        let (Values::Time(positions) | Values::Int(positions)) = &along.values else { return };
        let placed = Placed {
            ids: &ids,
            positions,
            partitions: self.latest.len(),
            peers: window.axis == Axis::Time,
        };
        for (index, slider) in &mut self.sliders {
            batch.columns[stage.width + *index] = match slider {
                Some(slider) => Arc::new(slider.slide(&stage.calls[*index], batch, &placed)),
                None => along.clone(),
            };
        }
        if window.axis != Axis::Rows {
            ids.iter()
                .zip(positions)
                .for_each(|(id, position)| self.latest[*id as usize] = *position);
            self.rows_until_sweep = self.rows_until_sweep.saturating_sub(ids.len());
            if let (0, Some(now)) = (self.rows_until_sweep, positions.last()) {
                self.sweep(stage, *now);
            }
        }
    }

    /// Frees the partitions whose rows have all left their frames.
    fn sweep(&mut self, stage: &Stage, now: i64) {
        let reach = self.sliders.iter().map(|(index, _)| stage.calls[*index].farthest).max();
        let earliest = now.saturating_sub(reach.unwrap_or(0));
        for (id, latest) in self.latest.iter().enumerate() {
            if *latest < earliest && self.partitions.is_used(id) {
                self.partitions.release(id as u32);
                self.sliders
                    .iter_mut()
                    .flat_map(|(_, slider)| slider)
                    .for_each(|slider| slider.clear(id));
            }
        }
        // So a sweep costs each row the same, however many partitions there are.
        self.rows_until_sweep = self.latest.len() / 4;
    }

    pub fn memory_bytes(&self) -> usize {
        let sliders =
            self.sliders.iter().flat_map(|(_, slider)| slider).map(|slider| slider.memory_bytes());
        self.partitions.memory_bytes()
            + self.latest.capacity() * size_of::<i64>()
            + sliders.sum::<usize>()
    }

    pub fn store(&self, out: &mut Vec<u8>) {
        self.partitions.store(out);
        self.latest.store(out);
        self.sliders.iter().flat_map(|(_, slider)| slider).for_each(|slider| slider.store(out));
    }

    pub fn load(&mut self, stored: &mut Reader<'_>) -> Result<(), Corrupt> {
        (self.partitions, self.latest) = Stored::load(stored)?;
        if self.latest.len() != self.partitions.bound() {
            return Err(UNSOUND);
        }
        self.sliders
            .iter_mut()
            .flat_map(|(_, slider)| slider)
            .try_for_each(|slider| slider.load(stored))
    }
}
