//! Tumbling and session windows. Each open one holds the measures' own states, and none of its events.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use cougar_sql::batch::{Batch, Column, MAX_BATCH_ROWS, Values};
use cougar_sql::codec::{Corrupt, Put, Reader};
use cougar_sql::measure::{Hit, States};
use cougar_sql::span::floor;
use cougar_sql::stored::{Stored, UNSOUND, stored_fields};
use cougar_sql::value::Value;

use crate::operator::Emit;
use crate::partitions::{ABSENT, Partitions};
use crate::plan::{Grouping, WindowKind};
use crate::rows;

pub(crate) struct OpenWindows {
    plan: Grouping,
    keys: Partitions,
    /// By key id: the slot of its latest window, or [`ABSENT`].
    latest: Vec<u32>,
    /// By slot, which is also a window's group in `states`.
    windows: Vec<Option<Window>>,
    free: Vec<u32>,
    states: Vec<Box<dyn States>>,
    /// Each window's end, number and slot. A session's end may since have moved on.
    ends: BinaryHeap<Reverse<(i64, u64, u32)>>,
    opened: u64,
    value_bytes: usize,
}

struct Window {
    key: usize,
    values: Vec<Value>,
    start: i64,
    /// The first time after it.
    end: i64,
    /// Windows that end together are emitted in the order that they opened.
    number: u64,
}

stored_fields!(Window: key, values, start, end, number);

impl Window {
    fn value_bytes(&self) -> usize {
        self.values.iter().map(|value| size_of::<Value>() + value.heap_bytes()).sum()
    }
}

impl OpenWindows {
    pub fn new(plan: &Grouping) -> Self {
        Self {
            plan: plan.clone(),
            keys: Partitions::default(),
            latest: Vec::new(),
            windows: Vec::new(),
            free: Vec::new(),
            states: plan.measures.iter().map(|measure| measure.aggregate.states()).collect(),
            ends: BinaryHeap::new(),
            opened: 0,
            value_bytes: 0,
        }
    }

    /// Takes the next events in time order.
    pub fn push(&mut self, batch: &Batch, emit: Emit<'_>) -> Result<(), String> {
        let keys = rows::evaluate(&self.plan.keys, batch);
        let ids = self.keys.intern(&keys, batch.rows());
        self.latest.resize(self.keys.bound(), ABSENT);
        let hits = (0..).zip(ids).zip(batch.micros()).map(|((row, key), time)| Hit {
            row,
            group: self.slot_for(key as usize, *time, &keys, row as usize),
        });
        let hits = Vec::from_iter(hits);
        for (measure, states) in self.plan.measures.iter().zip(&mut self.states) {
            let mut inputs = rows::evaluate(&measure.inputs(), batch);
            inputs.extend(measure.aggregate.reads_time().then(|| batch.times.clone()));
            states.resize(self.windows.len());
            let Some(filter) = &measure.filter else {
                states.update(&hits, &inputs);
                continue;
            };
            let passed = rows::rows_where(filter, batch).into_iter().map(|row| hits[row as usize]);
            states.update(&Vec::from_iter(passed), &inputs);
        }
        batch.micros().last().map_or(Ok(()), |time| self.close(*time, emit))
    }

    fn slot_for(&mut self, key: usize, time: i64, keys: &[Arc<Column>], row: usize) -> u32 {
        let (slot, length) = (self.latest[key], self.plan.length_micros);
        let open = self.windows.get_mut(slot as usize).and_then(Option::as_mut);
        let start = match (open.filter(|window| time < window.end), self.plan.kind) {
            (Some(_), WindowKind::Tumbling) => return slot,
            (Some(window), WindowKind::Session) => {
                window.end = time.saturating_add(length);
                return slot;
            }
            (None, WindowKind::Tumbling) => floor(time, length),
            (None, WindowKind::Session) => time,
        };
        let values = keys.iter().map(|column| column.value(row)).collect();
        self.opened += 1;
        self.open(Window {
            key,
            values,
            start,
            end: start.saturating_add(length),
            number: self.opened,
        })
    }

    fn open(&mut self, window: Window) -> u32 {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.windows.push(None);
            self.windows.len() as u32 - 1
        });
        self.value_bytes += window.value_bytes();
        self.ends.push(Reverse((window.end, window.number, slot)));
        self.latest[window.key] = slot;
        self.windows[slot as usize] = Some(window);
        slot
    }

    /// Emits the windows that no event at or after this time can fall in.
    pub fn close(&mut self, micros: i64, emit: Emit<'_>) -> Result<(), String> {
        loop {
            let closing = std::iter::from_fn(|| self.take_ended(micros)).take(MAX_BATCH_ROWS);
            let closed = Vec::from_iter(closing);
            if closed.is_empty() {
                return Ok(());
            }
            emit(self.rows_of(&closed))?;
            for (slot, _) in closed {
                self.states.iter_mut().for_each(|states| states.clear(slot));
                self.free.push(slot);
            }
        }
    }

    /// Ends all the open windows at this time, if they would go on past it.
    pub fn cut(&mut self, micros: i64) {
        self.ends.clear();
        for (slot, window) in (0..).zip(&mut self.windows) {
            let Some(window) = window else { continue };
            window.end = window.end.min(micros);
            self.ends.push(Reverse((window.end, window.number, slot)));
        }
    }

    fn take_ended(&mut self, micros: i64) -> Option<(u32, Window)> {
        loop {
            self.due().filter(|due| *due <= micros)?;
            let Reverse((end, number, slot)) = self.ends.pop()?;
            let place = &mut self.windows[slot as usize];
            let Some(window) = place.take_if(|window| window.end == end) else {
                self.ends.push(Reverse((place.as_ref()?.end, number, slot)));
                continue;
            };
            self.value_bytes -= window.value_bytes();
            if self.latest[window.key] == slot {
                self.latest[window.key] = ABSENT;
                self.keys.release(window.key as u32);
            }
            return Some((slot, window));
        }
    }

    fn rows_of(&self, closed: &[(u32, Window)]) -> Batch {
        let times = |time: fn(&Window) -> i64| {
            Arc::new(Column::from(Values::Time(closed.iter().map(|(_, it)| time(it)).collect())))
        };
        let mut columns = vec![times(|window| window.start), times(|window| window.end)];
        for (place, key) in self.plan.keys.iter().enumerate() {
            let values = closed.iter().map(|(_, window)| window.values[place].clone());
            columns.push(Arc::new(Column::from_values(key.data_type(), values)));
        }
        for (measure, states) in self.plan.measures.iter().zip(&self.states) {
            let results = closed.iter().map(|(slot, _)| states.finish(*slot).into_cell());
            columns.push(Arc::new(Column::from_values(Grouping::result_type(measure), results)));
        }
        Batch { times: columns[Grouping::END].clone(), columns }
    }

    /// No window ends before this.
    pub fn due(&self) -> Option<i64> {
        self.ends.peek().map(|Reverse((end, ..))| *end)
    }

    pub fn memory_bytes(&self) -> usize {
        const SLOT_BYTES: usize = size_of::<Option<Window>>() + size_of::<(i64, u64, u32)>() + 8;
        let states = self.states.iter().map(|states| states.heap_bytes()).sum::<usize>();
        self.keys.memory_bytes() + self.windows.capacity() * SLOT_BYTES + self.value_bytes + states
    }

    pub fn store(&self, out: &mut Vec<u8>) {
        let open = (0..).zip(&self.windows).filter_map(|(slot, it)| Some((slot, it.as_ref()?)));
        let open = Vec::from_iter(open);
        self.keys.store(out);
        (self.opened, open.len()).store(out);
        open.iter().for_each(|(_, window)| window.store(out));
        for states in &self.states {
            let mut bytes = Vec::new();
            open.iter().for_each(|(slot, _)| states.store(*slot, &mut bytes));
            out.put_bytes(&bytes);
        }
    }

    /// A key has one open window at most between two calls, since each closes those that have ended.
    pub fn load(&mut self, stored: &mut Reader<'_>) -> Result<(), Corrupt> {
        (self.keys, self.opened) = Stored::load(stored)?;
        self.latest.resize(self.keys.bound(), ABSENT);
        for window in Vec::<Window>::load(stored)? {
            if window.key >= self.latest.len() || window.values.len() != self.plan.keys.len() {
                return Err(UNSOUND);
            }
            self.open(window);
        }
        let slots = Vec::from_iter(0..self.windows.len() as u32);
        self.states.iter_mut().try_for_each(|states| {
            states.resize(slots.len());
            states.merge_stored(stored.bytes()?, &slots)
        })
    }
}
