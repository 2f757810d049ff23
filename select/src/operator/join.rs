//! Every kind of join. The second input is built into a hash table, and the first streams past it.

use cougar_sql::batch::Column;
use cougar_sql::expr::Expr;

use crate::chunk::{self, Buffer, CHUNK_ROWS, Chunk, NO_ROW};
use crate::columns::Id;
use crate::execution::{Execution, Halt, Held, Sink};
use crate::key_table::KeyTable;
use crate::plan::Plan;

#[derive(Clone, Default)]
pub(crate) struct Join {
    /// For each input, whether its rows that match none are kept.
    pub is_outer: [bool; 2],
    /// Pairs that must be equal, each with an expression over either input. With none, all rows pair up.
    pub keys: Vec<[Expr; 2]>,
    /// What else must hold.
    pub conditions: Vec<Expr>,
}

/// The second input.
struct Built {
    rows: Chunk,
    keys: KeyTable,
    /// The rows of one key are a chain: `first` by the key's number, `next` by row.
    first: Vec<u32>,
    next: Vec<u32>,
    is_matched: Vec<bool>,
    _held: Held,
}

/// Rows of the first input, and beside each one of the second.
type Pairs = [Vec<u32>; 2];

struct Probe<'a, 'e> {
    join: &'a Join,
    execution: &'a Execution<'e>,
    built: Built,
    /// Of each input: the columns that the conditions read, and those that are handed on.
    tested: [Vec<Id>; 2],
    needed: [Vec<Id>; 2],
}

impl Join {
    pub fn exprs(&mut self) -> Vec<&mut Expr> {
        self.keys.iter_mut().flatten().chain(&mut self.conditions).collect()
    }

    pub fn run(&self, plan: &Plan, execution: &Execution<'_>, sink: Sink<'_>) -> Result<(), Halt> {
        let by_input = |ids: &[Id]| {
            [0, 1].map(|side| {
                Vec::from_iter(
                    plan.inputs[side].needed.iter().copied().filter(|id| ids.contains(id)),
                )
            })
        };
        let tested = Vec::from_iter(self.conditions.iter().flat_map(Expr::columns));
        let [_, stored] = by_input(&[&tested[..], &plan.needed].concat());
        let built = self.build(&plan.inputs[1], &stored, execution)?;
        let (tested, needed) = (by_input(&tested), by_input(&plan.needed));
        let mut probe = Probe { join: self, execution, built, tested, needed };
        execution.pipe(&plan.inputs[0], sink, |chunk, sink| probe.chunk(&chunk, sink))?;
        if self.is_outer[1] {
            let no_rows = Buffer::new(&probe.needed[0], execution.columns).drain();
            for rows in chunk::pieces(probe.built.rows.rows) {
                let mut alone = chunk::picks(rows);
                alone.retain(|row| !probe.built.is_matched[*row as usize]);
                probe.emit(&no_rows, &[vec![NO_ROW; alone.len()], alone], sink)?;
            }
        }
        Ok(())
    }

    fn build(&self, input: &Plan, ids: &[Id], execution: &Execution<'_>) -> Result<Built, Halt> {
        let mut keys = KeyTable::new(self.keys.iter().map(|[_, key]| key.data_type()));
        let (mut buffer, mut held) = (Buffer::new(ids, execution.columns), execution.held());
        // Until the chains are made, it holds each row's key.
        let mut next = Vec::new();
        execution.each_chunk(input, |chunk| {
            next.extend(
                keys.insert(&chunk.eval_all(self.keys.iter().map(|[_, key]| key)), chunk.rows),
            );
            buffer.append(&chunk, &chunk::picks(0..chunk.rows));
            let chains = (next.capacity() + keys.len()) * size_of::<u32>() + next.len();
            Ok(execution.hold(&mut held, buffer.heap_bytes() + keys.heap_bytes() + chains)?)
        })?;
        let mut first = vec![NO_ROW; keys.len()];
        for (row, link) in next.iter_mut().enumerate().rev() {
            let has_null = |key: &Column| !key.is_valid(*link as usize);
            if !keys.keys.iter().any(has_null) {
                *link = std::mem::replace(&mut first[*link as usize], row as u32);
            }
        }
        let is_matched = vec![false; next.len()];
        Ok(Built { rows: buffer.drain(), keys, first, next, is_matched, _held: held })
    }
}

impl Probe<'_, '_> {
    fn chunk(&mut self, chunk: &Chunk, sink: Sink<'_>) -> Result<(), Halt> {
        let keys = chunk.eval_all(self.join.keys.iter().map(|[key, _]| key));
        let (mut pairs, mut is_matched) = (Pairs::default(), vec![false; chunk.rows]);
        for (row, key) in (0..).zip(self.built.keys.find(&keys, chunk.rows)) {
            let mut other = self.built.first.get(key as usize).copied().unwrap_or(NO_ROW);
            while other != NO_ROW {
                pairs[0].push(row);
                pairs[1].push(other);
                if pairs[0].len() == CHUNK_ROWS {
                    self.test(chunk, std::mem::take(&mut pairs), &mut is_matched, sink)?;
                }
                other = self.built.next[other as usize];
            }
        }
        self.test(chunk, pairs, &mut is_matched, sink)?;
        if !self.join.is_outer[0] {
            return Ok(());
        }
        let alone = Vec::from_iter((0..chunk.rows as u32).filter(|row| !is_matched[*row as usize]));
        let nothing = vec![NO_ROW; alone.len()];
        self.emit(chunk, &[alone, nothing], sink)
    }

    /// Hands on the pairs for which the conditions hold.
    fn test(
        &mut self,
        chunk: &Chunk,
        mut pairs: Pairs,
        is_matched: &mut [bool],
        sink: Sink<'_>,
    ) -> Result<(), Halt> {
        for condition in &self.join.conditions {
            let kept = self.paired(chunk, &self.tested, &pairs).matching(Some(condition));
            pairs = pairs.map(|rows| kept.iter().map(|pair| rows[*pair as usize]).collect());
        }
        pairs[0].iter().for_each(|row| is_matched[*row as usize] = true);
        pairs[1].iter().for_each(|row| self.built.is_matched[*row as usize] = true);
        self.emit(chunk, &pairs, sink)
    }

    fn emit(&self, chunk: &Chunk, pairs: &Pairs, sink: Sink<'_>) -> Result<(), Halt> {
        self.execution.push(self.paired(chunk, &self.needed, pairs), sink)
    }

    fn paired(&self, chunk: &Chunk, ids: &[Vec<Id>; 2], pairs: &Pairs) -> Chunk {
        let mut paired = chunk.take(&ids[0], &pairs[0]);
        ids[1]
            .iter()
            .for_each(|id| paired.set(*id, chunk::take(self.built.rows.get(*id), &pairs[1])));
        paired
    }
}
