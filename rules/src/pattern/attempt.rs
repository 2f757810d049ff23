//! The search for the preferred match that starts at one row.
//!
//! All the ways of matching advance together, a row at a time and in order of preference, as in
//! Pike's machine for regular expressions. When one reaches the end, those less preferred are
//! dropped; its match stands unless a more preferred one ends later.

use cougar_sql::measure::Tally;
use cougar_sql::value::Value;

use super::automaton::{Automaton, Needs, Next};
use super::history::History;
use crate::plan::{Definition, Pick, Register, Term};

/// Ways of matching differ only in what DEFINE remembers, so a usual pattern has a handful.
const MAX_WAYS: usize = 1_000;

pub(super) struct Attempt {
    pub start: u64,
    next_row: u64,
    ways: Vec<(u16, Vec<Memory>)>,
    /// The last row and the registers of the best match so far.
    pub best: Option<(u64, Vec<Memory>)>,
}

/// What one register holds.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Memory {
    rows: Vec<u64>,
    tally: Tally,
}

impl Memory {
    fn take(&mut self, pick: Pick, variable: usize, row: u64, history: &History<'_>) {
        match pick {
            Pick::First(offset) => self.rows.extend((self.rows.len() <= offset).then_some(row)),
            Pick::Last(offset) => {
                self.rows.drain(..usize::from(self.rows.len() > offset));
                self.rows.push(row);
            }
            Pick::Classifier => self.tally.count = variable as u64,
            Pick::Aggregate(running, None) => (running.add)(&mut self.tally, &Value::Null),
            Pick::Aggregate(running, Some(argument)) => {
                if let Some(value) = history.value(row, argument).filter(|value| !value.is_null()) {
                    (running.add)(&mut self.tally, value);
                }
            }
        }
    }

    /// The row that FIRST or LAST picks.
    pub fn row(&self, pick: Pick) -> Option<u64> {
        match pick {
            Pick::First(offset) => self.rows.get(offset).copied(),
            Pick::Last(offset) if self.rows.len() > offset => Some(self.rows[0]),
            _ => None,
        }
    }

    fn total(&self, pick: Pick, variables: &[String]) -> Value {
        let total = match pick {
            Pick::Aggregate(running, _) => (running.finish)(&self.tally),
            Pick::Classifier => Value::Text(variables[self.tally.count as usize].clone()),
            Pick::First(_) | Pick::Last(_) => Value::Null,
        };
        if total.as_f64().is_some_and(|number| !number.is_finite()) { Value::Null } else { total }
    }
}

/// A definition or a measure, over a match that has reached `last_row`.
pub(super) fn evaluate(
    definition: &Definition,
    history: &History<'_>,
    last_row: u64,
    memories: &[Memory],
) -> Value {
    let pattern = &history.automaton.pattern;
    let pick = |register: usize| pattern.registers[register].pick;
    let terms = definition.terms.iter().map(|term| match *term {
        Term::Total { register } => memories[register].total(pick(register), &pattern.variables),
        Term::Row { register, back, argument } => {
            let row =
                register.map_or(Some(last_row), |register| memories[register].row(pick(register)));
            let value = row.and_then(|row| history.value(row.checked_sub(back as u64)?, argument));
            value.cloned().unwrap_or_default()
        }
    });
    definition.expr.eval_row(&Vec::from_iter(terms))
}

impl Attempt {
    pub fn new(automaton: &Automaton, start: u64) -> Self {
        let blank = vec![Memory::default(); automaton.pattern.registers.len()];
        let ways = automaton.start.iter().filter_map(|next| match next {
            Next::Take(state) => Some((*state, blank.clone())),
            Next::Accept => None,
        });
        Self { start, next_row: start, ways: ways.collect(), best: None }
    }

    pub fn is_decided(&self) -> bool {
        self.ways.is_empty()
    }

    /// Takes the rows that it has not seen, and ends if none from `watermark` on could join it.
    pub fn catch_up(&mut self, history: &History<'_>, watermark: i64) -> Result<(), String> {
        let deadline = history.automaton.deadline(history.row(self.start).micros);
        while !self.is_decided()
            && self.next_row < history.end()
            && history.row(self.next_row).micros <= deadline
        {
            self.step(history)?;
        }
        if deadline < watermark {
            self.ways.clear();
        }
        Ok(())
    }

    fn step(&mut self, history: &History<'_>) -> Result<(), String> {
        let (automaton, row) = (history.automaton, self.next_row);
        let (pattern, possible) = (&automaton.pattern, history.row(row).variables);
        self.next_row += 1;
        for (state, mut memories) in std::mem::take(&mut self.ways) {
            let (variable, following) = &automaton.states[state as usize];
            if !automaton.allows(state, possible) {
                continue;
            }
            for (memory, Register { variable: only, pick }) in
                memories.iter_mut().zip(&pattern.registers)
            {
                if only.is_none_or(|only| only == *variable) {
                    memory.take(*pick, *variable, row, history);
                }
            }
            let holds = || {
                evaluate(&pattern.definitions[*variable], history, row, &memories)
                    == Value::Bool(true)
            };
            if automaton.needs[*variable] == Needs::TheMatch && !holds() {
                continue;
            }
            for next in following {
                let Next::Take(next) = *next else {
                    self.best = Some((row, memories));
                    return Ok(());
                };
                // Of two ways that no definition can tell apart, the earlier would always win.
                let deciding = ..pattern.deciding_registers;
                if !self
                    .ways
                    .iter()
                    .any(|(state, other)| *state == next && other[deciding] == memories[deciding])
                {
                    self.ways.push((next, memories.clone()));
                }
            }
            if self.ways.len() > MAX_WAYS.max(automaton.states.len()) {
                return Err(format!(
                    "its rows could match in over {MAX_WAYS} ways at once; replace it with one whose variables overlap less"
                ));
            }
        }
        Ok(())
    }

    pub fn memory_bytes(&self) -> usize {
        let all = self
            .ways
            .iter()
            .map(|(_, memories)| memories)
            .chain(self.best.iter().map(|(_, memories)| memories));
        let each = |memory: &Memory| {
            size_of::<Memory>() + memory.rows.capacity() * 8 + memory.tally.value.heap_bytes()
        };
        size_of::<Self>()
            + all.map(|memories| 32 + memories.iter().map(each).sum::<usize>()).sum::<usize>()
    }
}
