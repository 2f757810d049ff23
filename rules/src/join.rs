//! JOIN, LEFT JOIN, EXISTS and NOT EXISTS.
//!
//! This holds the rows of one side, by key. A row of the other, the anchor, comes to it only when the
//! end of its span has passed, so it meets all its partners at once and the output is in its order.

use std::collections::VecDeque;
use std::sync::Arc;

use ahash::AHashMap;
use cougar_sql::batch::{Batch, Column, MAX_BATCH_ROWS, Values};
use cougar_sql::codec::{Corrupt, Reader};

use crate::operator::{Emit, MAX_CANDIDATES};
use crate::partitions::{ABSENT, Partitions};
use crate::plan::{Join, JoinKind, Plan};
use crate::rows::{self, RowRef};
use cougar_sql::stored::Stored;

pub(crate) struct Partners {
    join: Join,
    /// In time order, each with its rows' key ids. The first has the number `forgotten`.
    batches: VecDeque<(Batch, Vec<u32>)>,
    forgotten: u32,
    keys: Partitions,
    /// By key id, in time order.
    lists: Vec<VecDeque<Partner>>,
    /// One row of NULLs, for an anchor that has no partner.
    nobody: Batch,
    bytes: usize,
}

#[derive(Clone, Copy)]
struct Partner {
    micros: i64,
    /// The number wraps, which is harmless while fewer than 2^32 batches are held.
    batch: u32,
    row: u32,
}

/// An anchor's row with one of its partners, or with none to mark the end of them.
type Pair = (u32, Option<Partner>);

impl Partners {
    pub fn new(plan: &Plan, join: &Join) -> Self {
        let other = 1 - join.anchor;
        let bare = Batch { times: Arc::new(Values::Time(vec![0]).into()), columns: Vec::new() };
        Self {
            join: join.clone(),
            batches: VecDeque::new(),
            forgotten: 0,
            keys: Partitions::default(),
            lists: Vec::new(),
            nobody: rows::narrow(&bare, &plan.inputs[other].fields, &plan.needed(other)),
            bytes: 0,
        }
    }

    pub fn add(&mut self, batch: Batch) {
        let keys = rows::evaluate(&self.join.keys[1 - self.join.anchor], &batch);
        let ids = self.keys.intern(&keys, batch.rows());
        self.lists.resize(self.keys.bound(), VecDeque::new());
        let number = self.forgotten.wrapping_add(self.batches.len() as u32);
        for (row, (id, &micros)) in (0..).zip(ids.iter().zip(batch.micros())) {
            self.lists[*id as usize].push_back(Partner { micros, batch: number, row });
        }
        self.bytes += held_bytes(&batch);
        self.batches.push_back((batch, ids));
    }

    /// Drops the batches that no anchor from `earliest_anchor` on can reach.
    pub fn forget(&mut self, earliest_anchor: i64) {
        let earliest = earliest_anchor.saturating_add(self.join.from_micros);
        let is_past = |(batch, _): &mut (Batch, _)| batch.micros().last() < Some(&earliest);
        while let Some((batch, ids)) = self.batches.pop_front_if(is_past) {
            for id in ids {
                let list = &mut self.lists[id as usize];
                list.pop_front();
                if list.len() * 4 <= list.capacity() {
                    list.shrink_to(list.len() * 2);
                }
                if list.is_empty() {
                    self.keys.release(id);
                }
            }
            self.bytes -= held_bytes(&batch);
            self.forgotten = self.forgotten.wrapping_add(1);
        }
    }

    pub fn probe(&self, anchors: &Batch, emit: Emit<'_>) -> Result<(), String> {
        let Join { kind, anchor, from_micros, to_micros, .. } = self.join;
        let keys = rows::evaluate(&self.join.keys[anchor], anchors);
        let ids = self.keys.find(&keys, anchors.rows());
        let one_is_enough =
            self.join.residual.is_none() && matches!(kind, JoinKind::Exists | JoinKind::NotExists);
        let (mut pairs, mut matched, none) = (Vec::new(), false, VecDeque::new());
        for (row, (id, time)) in ids.into_iter().zip(anchors.micros()).enumerate() {
            let has_key = id != ABSENT && keys.iter().all(|key: &Arc<Column>| key.is_valid(row));
            let list = if has_key { &self.lists[id as usize] } else { &none };
            let first =
                list.partition_point(|partner| partner.micros < time.saturating_add(from_micros));
            let within = list
                .range(first..)
                .take_while(|partner| partner.micros <= time.saturating_add(to_micros));
            let partners =
                within.take(if one_is_enough { 1 } else { usize::MAX }).copied().map(Some);
            for (tried, partner) in
                partners.chain((kind != JoinKind::Inner).then_some(None)).enumerate()
            {
                if tried > MAX_CANDIDATES && self.join.residual.is_some() {
                    return Err(format!(
                        "one event had over {MAX_CANDIDATES} others to be tried against; replace it with one that has a shorter span, or an equality between its sides"
                    ));
                }
                pairs.push((row as u32, partner));
                if pairs.len() == MAX_BATCH_ROWS {
                    self.emit_pairs(anchors, std::mem::take(&mut pairs), &mut matched, emit)?;
                }
            }
        }
        self.emit_pairs(anchors, pairs, &mut matched, emit)
    }

    /// Emits the pairs that belong in the output. `matched` is whether the anchor in hand has had a partner.
    fn emit_pairs(
        &self,
        anchors: &Batch,
        mut pairs: Vec<Pair>,
        matched: &mut bool,
        emit: Emit<'_>,
    ) -> Result<(), String> {
        let residual = self.join.residual.as_ref().filter(|_| !pairs.is_empty());
        let holds = residual.map(|residual| {
            residual.eval(&self.side_by_side(anchors, &pairs).columns, pairs.len())
        });
        let mut index = 0;
        pairs.retain(|(_, partner)| {
            let passes = holds.as_ref().is_none_or(|holds| holds.is_true(index));
            index += 1;
            if partner.is_none() {
                return std::mem::take(matched) == (self.join.kind == JoinKind::Exists);
            }
            *matched |= passes;
            passes && matches!(self.join.kind, JoinKind::Inner | JoinKind::Left)
        });
        if pairs.is_empty() { Ok(()) } else { emit(self.side_by_side(anchors, &pairs)) }
    }

    fn side_by_side(&self, anchors: &Batch, pairs: &[Pair]) -> Batch {
        let (mut sources, mut places) = (Vec::new(), AHashMap::new());
        let picks = pairs.iter().map(|(_, partner)| {
            let number = partner.map(|partner| partner.batch.wrapping_sub(self.forgotten));
            let source = *places.entry(number).or_insert_with(|| {
                sources
                    .push(number.map_or(&self.nobody, |number| &self.batches[number as usize].0));
                sources.len() as u32 - 1
            });
            RowRef { source, row: partner.map_or(0, |partner| partner.row) }
        });
        let picks: Vec<RowRef> = picks.collect();
        let partners = rows::gather(&sources, &picks).columns;
        let Batch { times, columns } =
            rows::take(anchors, &Vec::from_iter(pairs.iter().map(|pair| pair.0)));
        let sides = if self.join.anchor == 0 { [columns, partners] } else { [partners, columns] };
        Batch { times, columns: sides.concat() }
    }

    pub fn memory_bytes(&self) -> usize {
        self.bytes
            + self.keys.memory_bytes()
            + self.lists.capacity() * size_of::<VecDeque<Partner>>()
    }

    pub fn store(&self, out: &mut Vec<u8>) {
        self.batches.len().store(out);
        self.batches.iter().for_each(|(batch, _)| batch.store(out));
    }

    pub fn load(&mut self, stored: &mut Reader<'_>) -> Result<(), Corrupt> {
        Vec::load(stored)?.into_iter().for_each(|batch| self.add(batch));
        Ok(())
    }
}

/// A batch's memory with its entries in `lists`, which are taken to be half full.
fn held_bytes(batch: &Batch) -> usize {
    rows::memory_bytes(batch) + batch.rows() * (size_of::<u32>() + 2 * size_of::<Partner>())
}
