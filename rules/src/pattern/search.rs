//! The search through one partition's rows.
//!
//! SQL tries each row in turn as the start of a match. Doing that eagerly would make a long run of
//! failed logins cost each new one a step for every earlier one. So a scout runs ahead: it keeps
//! only the latest start that can be in each state, and remembers nothing else. Real attempts are
//! made only when it reaches the end of the pattern.

use std::collections::VecDeque;

use cougar_sql::codec::{Corrupt, Reader};
use cougar_sql::value::Value;

use super::attempt::{Attempt, Memory, evaluate};
use super::automaton::{Automaton, Needs, Next};
use super::history::{History, Kept, PatternRow, text_bytes};
use super::{Match, OutputOrder};
use crate::operator::MAX_CANDIDATES;
use crate::plan::Skip;
use cougar_sql::stored::Stored;

impl History<'_> {
    /// The place in the output of a match that is ordered by its last row.
    fn order(&self, first: u64, last: u64) -> OutputOrder {
        OutputOrder {
            micros: self.row(last).micros,
            last_row: self.row(last).number,
            first_row: self.row(first).number,
        }
    }

    /// The match's output, and the row at which the search goes on.
    fn conclude(&self, first: u64, last: u64, memories: &[Memory]) -> (Match, u64) {
        let pattern = &self.automaton.pattern;
        let values: Vec<Value> =
            pattern.outputs.iter().map(|output| evaluate(output, self, last, memories)).collect();
        let mut order = self.order(first, last);
        if let Some(Value::Time(micros)) = pattern.ordered_by.map(|output| &values[output]) {
            order.micros = *micros;
        }
        let resume = match pattern.skip {
            Skip::PastLastRow => last + 1,
            Skip::ToNextRow => first,
            Skip::To(register) => {
                memories[register].row(pattern.registers[register].pick).unwrap_or(first)
            }
        };
        ((order, values), resume.max(first + 1))
    }
}

#[derive(Default)]
pub(super) struct Search {
    kept: Kept,
    /// The attempts under way or waiting for an earlier one, by their start.
    attempts: VecDeque<Attempt>,
    /// The first row that has not been tried, nor ruled out, as a start.
    untried: u64,
    /// The rows before this are to be tried.
    promising: u64,
    /// The scout's states, each with the latest start that can be in it, the latest first.
    scout: Vec<(usize, u64)>,
}

impl Search {
    pub fn is_empty(&self) -> bool {
        self.kept.rows.is_empty()
    }

    pub fn push(
        &mut self,
        automaton: &Automaton,
        mut row: PatternRow,
        values: impl Iterator<Item = Value>,
        found: &mut Vec<Match>,
    ) -> Result<(), String> {
        let may_start = |next: &Next| matches!(next, Next::Take(state) if automaton.allows(*state, row.variables));
        if self.is_empty() && automaton.depth == 0 && !automaton.start.iter().any(may_start) {
            return Ok(());
        }
        self.pass_over_stale_starts(automaton, row.micros);
        let index = self.kept.end();
        self.kept.values.extend(values.inspect(|value| self.kept.text_bytes += text_bytes(value)));
        for (variable, definition) in automaton.defined_by(Needs::EarlierRows) {
            let holds = evaluate(definition, &History { automaton, kept: &self.kept }, index, &[]);
            row.variables &= !(u64::from(holds != Value::Bool(true)) << variable);
        }
        self.kept.rows.push_back(row);
        self.scout_ahead(automaton, index, row.variables);
        // A match that skips past its last row settles all the starts within it at once.
        let overlapping = match automaton.pattern.skip {
            Skip::PastLastRow => 0,
            _ => self.promising.saturating_sub(self.untried) as usize,
        };
        if self.attempts.len() + overlapping > MAX_CANDIDATES {
            return Err(format!(
                "one partition had over {MAX_CANDIDATES} matches open at once; replace it with one that has a shorter within, or more partitions"
            ));
        }
        self.settle(automaton, row.micros, found)
    }

    fn scout_ahead(&mut self, automaton: &Automaton, index: u64, variables: u64) {
        let before = self.scout.len();
        // New states are appended and the old then drained, so that no row allocates.
        for place in 0..automaton.start.len() + before {
            let (state, start) = match automaton.start.get(place) {
                Some(Next::Take(state)) => (usize::from(*state), index),
                Some(Next::Accept) => continue,
                None => self.scout[place - automaton.start.len()],
            };
            if start < self.untried || !automaton.allows(state as u16, variables) {
                continue;
            }
            for next in &automaton.states[state].1 {
                match *next {
                    Next::Accept => self.promising = self.promising.max(start + 1),
                    Next::Take(next)
                        if self.scout[before..]
                            .iter()
                            .any(|(state, _)| *state == usize::from(next)) => {}
                    Next::Take(next) => self.scout.push((next.into(), start)),
                }
            }
        }
        self.scout.drain(..before);
    }

    /// Rules out the starts from which the scout has found no match, and now never will.
    fn pass_over_stale_starts(&mut self, automaton: &Automaton, watermark: i64) {
        if self.untried < self.promising {
            return;
        }
        let end = self.kept.end();
        if self.scout.iter().all(|(_, start)| *start < self.untried) {
            self.untried = end;
        } else if automaton.pattern.within_micros.is_none() {
            self.untried = self.untried.max(end.saturating_sub(automaton.states.len() as u64));
        }
        while self
            .kept
            .get(self.untried)
            .is_some_and(|row| automaton.deadline(row.micros) < watermark)
        {
            self.untried += 1;
        }
    }

    /// Adds to `found` the matches that no row from `watermark` on can change.
    pub fn settle(
        &mut self,
        automaton: &Automaton,
        watermark: i64,
        found: &mut Vec<Match>,
    ) -> Result<(), String> {
        let history = History { automaton, kept: &self.kept };
        let Self { attempts, untried, promising, .. } = self;
        let try_next = |untried: &mut u64| {
            (*untried < *promising)
                .then(|| Attempt::new(automaton, std::mem::replace(untried, *untried + 1)))
        };
        while let Some(mut first) = attempts.pop_front().or_else(|| try_next(untried)) {
            first.catch_up(&history, watermark)?;
            let resume = match &first.best {
                Some((last, memories)) if first.is_decided() => {
                    let (output, resume) = history.conclude(first.start, *last, memories);
                    found.push(output);
                    resume
                }
                // A better match can only end later, so these rows will be skipped either way.
                Some((last, _)) if automaton.pattern.skip == Skip::PastLastRow => last + 1,
                _ => 0,
            };
            while attempts.pop_front_if(|attempt| attempt.start < resume).is_some() {}
            *untried = resume.max(*untried);
            if !first.is_decided() {
                attempts.push_front(first);
                break;
            }
        }
        attempts.extend(std::iter::from_fn(|| try_next(untried)));
        attempts.iter_mut().try_for_each(|attempt| attempt.catch_up(&history, watermark))?;
        attempts.retain(|attempt| !attempt.is_decided() || attempt.best.is_some());

        self.pass_over_stale_starts(automaton, watermark);
        let unneeded = self
            .earliest_start()
            .saturating_sub(automaton.depth as u64)
            .saturating_sub(self.kept.first);
        self.kept.rows.drain(..unneeded as usize);
        let values =
            self.kept.values.drain(..unneeded as usize * automaton.pattern.arguments.len());
        self.kept.text_bytes -= values.map(|value| text_bytes(&value)).sum::<usize>();
        self.kept.first += unneeded;
        Ok(())
    }

    fn earliest_start(&self) -> u64 {
        self.attempts.front().map_or(self.untried, |attempt| attempt.start)
    }

    pub fn deadline(&self, automaton: &Automaton) -> Option<i64> {
        automaton.pattern.within_micros?;
        self.kept.get(self.earliest_start()).map(|row| automaton.deadline(row.micros))
    }

    /// The earliest place in the output that a match which is still undecided here may take.
    pub fn hold(&self, automaton: &Automaton) -> Option<OutputOrder> {
        if automaton.pattern.ordered_by.is_some() {
            let first = self.kept.get(self.earliest_start())?;
            return Some(OutputOrder { micros: first.micros, last_row: 0, first_row: 0 });
        }
        let history = History { automaton, kept: &self.kept };
        let order = |attempt: &Attempt| {
            attempt.best.as_ref().map(|(last, _)| history.order(attempt.start, *last))
        };
        self.attempts.iter().filter_map(order).min()
    }

    pub fn memory_bytes(&self) -> usize {
        self.kept.rows.capacity() * size_of::<PatternRow>()
            + self.kept.values.capacity() * size_of::<Value>()
            + self.kept.text_bytes
            + self.scout.capacity() * size_of::<(usize, u64)>()
            + self.attempts.iter().map(Attempt::memory_bytes).sum::<usize>()
    }
}

/// Attempts are not stored. Settling a loaded search makes them again, from its rows.
impl Stored for Search {
    fn store(&self, out: &mut Vec<u8>) {
        self.kept.store(out);
        (self.earliest_start(), self.untried).store(out);
        self.scout.store(out);
    }

    fn load(stored: &mut Reader<'_>) -> Result<Self, Corrupt> {
        let (kept, ((untried, promising), scout)) = Stored::load(stored)?;
        Ok(Self { kept, attempts: VecDeque::new(), untried, promising, scout })
    }
}
