//! MATCH_RECOGNIZE.
//!
//! Each partition searches by itself (`search`), in SQL's order of preference (`attempt`). A match can
//! be decided long after its last row, so decided ones wait here until no undecided one could come
//! before them, and leave in time order.

mod attempt;
mod automaton;
mod history;
mod search;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use automaton::Automaton;
use cougar_sql::batch::{Batch, Column, MAX_BATCH_ROWS, Values};
use cougar_sql::codec::{Corrupt, Reader};
use cougar_sql::value::Value;
use history::PatternRow;
use search::Search;

use crate::operator::Emit;
use crate::partitions::Partitions;
use crate::plan::Pattern;
use crate::rows;
use cougar_sql::stored::{Stored, UNSOUND, stored_fields};

/// A match's place in the output. Rows are numbered across partitions.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct OutputOrder {
    micros: i64,
    last_row: u64,
    first_row: u64,
}

stored_fields!(OutputOrder: micros, last_row, first_row);

type Match = (OutputOrder, Vec<Value>);

pub(crate) struct Matcher {
    automaton: Automaton,
    partitions: Partitions,
    searches: Vec<Search>,
    /// What each search has contributed to the two sets below and to `bytes`.
    notes: Vec<Note>,
    /// The last time that each partition's earliest open match can reach.
    deadlines: BTreeSet<(i64, u32)>,
    /// The earliest place in the output that each partition's undecided matches may take. Decided
    /// matches after the first of these must wait.
    holds: BTreeSet<(OutputOrder, u32)>,
    decided: BTreeMap<OutputOrder, Vec<Value>>,
    rows_seen: u64,
    watermark: i64,
    bytes: usize,
}

#[derive(Clone, Copy, Default)]
struct Note {
    deadline: Option<i64>,
    hold: Option<OutputOrder>,
    bytes: usize,
}

fn match_bytes(values: &[Value]) -> usize {
    64 + size_of_val(values) + values.iter().map(Value::heap_bytes).sum::<usize>()
}

fn renote<T: Ord + Copy>(set: &mut BTreeSet<(T, u32)>, id: u32, old: Option<T>, new: Option<T>) {
    if old != new {
        old.map(|old| set.remove(&(old, id)));
        set.extend(new.map(|new| (new, id)));
    }
}

impl Matcher {
    pub fn new(pattern: &Pattern) -> Self {
        Self {
            automaton: Automaton::new(pattern),
            partitions: Partitions::default(),
            searches: Vec::new(),
            notes: Vec::new(),
            deadlines: BTreeSet::new(),
            holds: BTreeSet::new(),
            decided: BTreeMap::new(),
            rows_seen: 0,
            watermark: i64::MIN,
            bytes: 0,
        }
    }

    pub fn push(&mut self, batch: &Batch) -> Result<(), String> {
        let pattern = &self.automaton.pattern;
        let ids = self.partitions.intern(&rows::evaluate(&pattern.partition, batch), batch.rows());
        let arguments = rows::evaluate(&pattern.arguments, batch);
        let variables = self.automaton.possible_variables(&arguments, batch.rows());
        self.searches.resize_with(self.partitions.bound(), Search::default);
        self.notes.resize(self.partitions.bound(), Note::default());
        let mut found = Vec::new();
        for (index, (id, &micros)) in ids.iter().zip(batch.micros()).enumerate() {
            self.rows_seen += 1;
            let row = PatternRow { micros, number: self.rows_seen, variables: variables[index] };
            let values = arguments.iter().map(|argument| argument.value(index));
            self.searches[*id as usize].push(&self.automaton, row, values, &mut found)?;
        }
        let mut touched = ids;
        touched.sort_unstable();
        touched.dedup();
        touched.into_iter().for_each(|id| self.note(id));
        self.decide(found);
        Ok(())
    }

    /// Closes the matches that no row from `watermark` on can join, and emits those that nothing holds back.
    pub fn advance(&mut self, watermark: i64, emit: Emit<'_>) -> Result<(), String> {
        self.watermark = watermark;
        while let Some(&(_, id)) =
            self.deadlines.first().filter(|(deadline, _)| *deadline < watermark)
        {
            self.settle(id)?;
        }
        let hold = self.holds.first().map(|(order, _)| *order);
        let is_due = |order: &OutputOrder| hold.is_none_or(|hold| *order < hold);
        loop {
            let next = || {
                self.decided
                    .first_entry()
                    .filter(|entry| is_due(entry.key()))
                    .map(|entry| entry.remove_entry())
            };
            let matches: Vec<Match> = std::iter::from_fn(next).take(MAX_BATCH_ROWS).collect();
            if matches.is_empty() {
                return Ok(());
            }
            self.bytes -= matches.iter().map(|(_, values)| match_bytes(values)).sum::<usize>();
            let columns =
                self.automaton.pattern.outputs.iter().enumerate().map(|(index, output)| {
                    let values = matches.iter().map(|(_, values)| values[index].clone());
                    Arc::new(Column::from_values(output.expr.data_type(), values))
                });
            let times = Values::Time(matches.iter().map(|(order, _)| order.micros).collect());
            emit(Batch { times: Arc::new(times.into()), columns: columns.collect() })?;
        }
    }

    fn settle(&mut self, id: u32) -> Result<(), String> {
        let mut found = Vec::new();
        self.searches[id as usize].settle(&self.automaton, self.watermark, &mut found)?;
        self.note(id);
        self.decide(found);
        Ok(())
    }

    fn decide(&mut self, found: Vec<Match>) {
        self.bytes += found.iter().map(|(_, values)| match_bytes(values)).sum::<usize>();
        self.decided.extend(found);
    }

    fn note(&mut self, id: u32) {
        let search = &mut self.searches[id as usize];
        if search.is_empty() {
            *search = Search::default();
            self.partitions.release(id);
        }
        let new = Note {
            deadline: search.deadline(&self.automaton),
            hold: search.hold(&self.automaton),
            bytes: search.memory_bytes(),
        };
        let old = std::mem::replace(&mut self.notes[id as usize], new);
        renote(&mut self.deadlines, id, old.deadline, new.deadline);
        renote(&mut self.holds, id, old.hold, new.hold);
        self.bytes = self.bytes + new.bytes - old.bytes;
    }

    /// The watermark at which a match may be decided with no further rows.
    pub fn due(&self) -> Option<i64> {
        let deadline = self.deadlines.first().filter(|_| !self.holds.is_empty());
        deadline.map(|(deadline, _)| deadline.saturating_add(1))
    }

    /// The time from which matches are being held back.
    pub fn held_from(&self) -> Option<i64> {
        self.holds.first().map(|(order, _)| order.micros)
    }

    pub fn memory_bytes(&self) -> usize {
        let each = size_of::<Search>() + size_of::<Note>();
        let sets = (self.deadlines.len() + self.holds.len()) * 48;
        self.bytes
            + self.partitions.memory_bytes()
            + self.searches.capacity() * each
            + sets
            + self.automaton.memory_bytes
    }

    pub fn store(&self, out: &mut Vec<u8>) {
        (self.rows_seen, self.watermark).store(out);
        self.partitions.store(out);
        self.searches.store(out);
        Vec::from_iter(self.decided.clone()).store(out);
    }

    pub fn load(&mut self, stored: &mut Reader<'_>) -> Result<(), Corrupt> {
        ((self.rows_seen, self.watermark), (self.partitions, self.searches)) =
            Stored::load(stored)?;
        self.decide(Stored::load(stored)?);
        if self.searches.len() != self.partitions.bound() {
            return Err(UNSOUND);
        }
        self.notes.resize(self.searches.len(), Note::default());
        (0..self.searches.len() as u32).try_for_each(|id| self.settle(id)).map_err(|_| UNSOUND)
    }
}
