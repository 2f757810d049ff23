//! Sliding windows.
//!
//! Every kind of frame is a range of positions: times, row numbers, or a partition's own count. A
//! row enters each call's state once and leaves it once, so its cost does not grow with the frame.

use std::sync::Arc;

use cougar_sql::batch::{Batch, Column, Values};
use cougar_sql::codec::{Corrupt, Reader};
use cougar_sql::measure::sliding::{Slider, WindowRows};

use crate::partitions::Partitions;
use crate::plan::{Axis, Stage};
use crate::rows;
use cougar_sql::stored::{Stored, UNSOUND};

/// The partitions of one window, and the state of each call over it.
pub(crate) struct Windows {
    window: usize,
    partitions: Partitions,
    /// The position of each partition's last row.
    latest: Vec<i64>,
    /// Each call's index in the stage, and its frames. `row_number` has none.
    sliders: Vec<(usize, Option<Box<dyn Slider>>)>,
    rows_until_sweep: usize,
}

impl Windows {
    pub fn new(stage: &Stage, window: usize) -> Self {
        let calls = stage.calls.iter().enumerate().filter(|(_, call)| call.window == window);
        let sliders = calls
            .map(|(index, call)| (index, call.function.as_ref().map(|function| function.slider())))
            .collect();
        Self {
            window,
            partitions: Partitions::default(),
            latest: Vec::new(),
            sliders,
            rows_until_sweep: 0,
        }
    }

    /// Fills in the batch's columns for this window's calls.
    pub fn slide(&mut self, stage: &Stage, batch: &mut Batch, leaving: Option<&Column>) {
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
        for (index, slider) in &mut self.sliders {
            let call = &stage.calls[*index];
            let slide = |slider: &mut Box<dyn Slider>| {
                let filter = call.filter.as_ref().map(|it| it.eval(&batch.columns, batch.rows()));
                Arc::new(slider.slide(&WindowRows {
                    arguments: &rows::evaluate(&call.arguments, batch),
                    filter: filter.as_deref(),
                    ids: &ids,
                    partitions: self.latest.len(),
                    positions,
                    farthest: call.farthest,
                    nearest: call.nearest,
                    peers: window.axis == Axis::Time,
                    leaving,
                }))
            };
            batch.columns[stage.width + *index] =
                slider.as_mut().map_or_else(|| along.clone(), slide);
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
        let longest = self.sliders.iter().map(|(index, _)| stage.calls[*index].farthest).max();
        let earliest = now.saturating_sub(longest.unwrap_or(0));
        for (id, latest) in self.latest.iter().enumerate() {
            if *latest < earliest && self.partitions.is_used(id) {
                self.partitions.release(id as u32);
                self.sliders
                    .iter_mut()
                    .flat_map(|(_, slider)| slider)
                    .for_each(|slider| slider.clear(id));
            }
        }
        // Sweeping this seldom keeps its cost for each row constant, however many partitions there are.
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
