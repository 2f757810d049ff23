//! A pattern made ready to run: its forks followed in advance, and its definitions sorted by how
//! much of a match they need to see.

use std::sync::Arc;

use cougar_sql::batch::Column;

use crate::plan::{Definition, Instruction, Pattern, Term};

/// What a variable's definition reads.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Needs {
    /// It is worked out a batch at a time.
    TheRow,
    /// It uses PREV, and is worked out once for each row.
    EarlierRows,
    /// It is worked out for each way of matching.
    TheMatch,
}

/// A state that takes a row, or the end.
#[derive(Clone, Copy)]
pub(super) enum Next {
    Take(u16),
    Accept,
}

pub(super) struct Automaton {
    pub pattern: Pattern,
    /// By variable.
    pub needs: Vec<Needs>,
    /// The states that a match begins in, the preferred first.
    pub start: Vec<Next>,
    /// For each state: its variable, and the states that follow it, the preferred first.
    pub states: Vec<(usize, Vec<Next>)>,
    pub depth: usize,
    pub memory_bytes: usize,
}

fn needs(definition: &Definition) -> Needs {
    let back = |term: &Term| match term {
        Term::Row { register: None, back, .. } => Some(*back),
        _ => None,
    };
    match definition.terms.iter().try_fold(0, |max, term| Some(back(term)?.max(max))) {
        Some(0) => Needs::TheRow,
        Some(_) => Needs::EarlierRows,
        None => Needs::TheMatch,
    }
}

fn reachable(instructions: &[Instruction], from: usize) -> Vec<Next> {
    let (mut unvisited, mut visited, mut found) =
        (vec![from], vec![false; instructions.len()], Vec::new());
    while let Some(index) = unvisited.pop() {
        if std::mem::replace(&mut visited[index], true) {
            continue;
        }
        match instructions[index] {
            Instruction::Take(_) => found.push(Next::Take(index as u16)),
            Instruction::Fork(first, second) => unvisited.extend([second, first]),
            Instruction::Jump(to) => unvisited.push(to),
            Instruction::Accept => {
                // What is less preferred than a certain match is never chosen.
                found.push(Next::Accept);
                break;
            }
        }
    }
    found
}

impl Automaton {
    pub fn new(pattern: &Pattern) -> Self {
        let instructions = &pattern.instructions;
        let state = |(index, instruction): (usize, &Instruction)| match instruction {
            Instruction::Take(variable) => (*variable, reachable(instructions, index + 1)),
            _ => (0, Vec::new()),
        };
        let states: Vec<_> = instructions.iter().enumerate().map(state).collect();
        Self {
            needs: pattern.definitions.iter().map(needs).collect(),
            start: reachable(instructions, 0),
            memory_bytes: states.iter().map(|(_, next)| 32 + size_of_val(&next[..])).sum(),
            states,
            depth: pattern.depth(),
            pattern: pattern.clone(),
        }
    }

    /// For each row, a bit for each variable that the row by itself does not rule out.
    pub fn possible_variables(&self, arguments: &[Arc<Column>], rows: usize) -> Vec<u64> {
        let mut possible = vec![u64::MAX; rows];
        for (variable, definition) in self.defined_by(Needs::TheRow) {
            let columns = definition.terms.iter().filter_map(|term| match term {
                Term::Row { argument, .. } => Some(arguments[*argument].clone()),
                Term::Total { .. } => None,
            });
            let holds = definition.expr.eval(&Vec::from_iter(columns), rows);
            for (row, bits) in possible.iter_mut().enumerate() {
                *bits &= !(u64::from(!holds.is_true(row)) << variable);
            }
        }
        possible
    }

    pub fn defined_by(&self, needs: Needs) -> impl Iterator<Item = (usize, &Definition)> {
        self.pattern
            .definitions
            .iter()
            .enumerate()
            .filter(move |(variable, _)| self.needs[*variable] == needs)
    }

    pub fn allows(&self, state: u16, variables: u64) -> bool {
        variables >> self.states[state as usize].0 & 1 == 1
    }

    /// The last time that a match which starts at `micros` can reach.
    pub fn deadline(&self, micros: i64) -> i64 {
        self.pattern.within_micros.map_or(i64::MAX, |within| micros.saturating_add(within))
    }
}
