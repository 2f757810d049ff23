//! GROUP BY and DISTINCT: a hash table of groups for each grouping set.

use cougar_sql::batch::Column;
use cougar_sql::expr::Expr;

use super::accumulator::{Accumulator, AggregateCall};
use crate::chunk::{self, Chunk};
use crate::columns::Id;
use crate::execution::{Execution, Halt, Item, Sink};
use crate::key_table::KeyTable;
use crate::plan::Plan;

#[derive(Clone)]
pub(crate) struct Aggregate {
    pub keys: Vec<(Id, Expr)>,
    /// Each lists places in `keys`. The others are NULL in its rows.
    pub sets: Vec<Vec<usize>>,
    pub calls: Vec<AggregateCall>,
    /// Whether its groups are complete at each boundary.
    pub is_streaming: bool,
}

/// The groups of one grouping set.
struct Table<'a> {
    set: &'a [usize],
    keys: KeyTable,
    accumulators: Vec<Box<dyn Accumulator + 'a>>,
}

impl Aggregate {
    pub fn new(keys: Vec<(Id, Expr)>) -> Self {
        Self { sets: vec![(0..keys.len()).collect()], keys, calls: Vec::new(), is_streaming: false }
    }

    pub fn defines(&self) -> Vec<Id> {
        self.keys.iter().map(|(id, _)| *id).chain(self.calls.iter().map(|call| call.id)).collect()
    }

    pub fn exprs(&mut self) -> Vec<&mut Expr> {
        let keys = self.keys.iter_mut().map(|(_, key)| key);
        keys.chain(self.calls.iter_mut().flat_map(AggregateCall::exprs)).collect()
    }

    /// The keys that every grouping set has.
    pub fn common_keys(&self) -> impl Iterator<Item = &(Id, Expr)> {
        let is_common = |place: &usize| self.sets.iter().all(|set| set.contains(place));
        (0..self.keys.len()).filter(is_common).map(|place| &self.keys[place])
    }

    pub fn run(&self, plan: &Plan, execution: &Execution<'_>, sink: Sink<'_>) -> Result<(), Halt> {
        let fresh = || Vec::from_iter(self.sets.iter().map(|set| Table::new(self, set)));
        let (mut tables, mut held) = (fresh(), execution.held());
        execution.run(&plan.inputs[0], &mut |item| match item {
            Item::Rows(chunk) => (0..tables.len()).try_for_each(|set| {
                tables[set].add(self, &chunk, execution)?;
                Ok(execution.hold(&mut held, tables.iter().map(Table::heap_bytes).sum())?)
            }),
            Item::Boundary if self.is_streaming => {
                self.emit(std::mem::replace(&mut tables, fresh()), execution, sink)?;
                execution.hold(&mut held, 0)?;
                sink(Item::Boundary)
            }
            Item::Boundary => Ok(()),
        })?;
        self.emit(tables, execution, sink)
    }

    fn emit(
        &self,
        tables: Vec<Table<'_>>,
        execution: &Execution<'_>,
        sink: Sink<'_>,
    ) -> Result<(), Halt> {
        for mut table in tables {
            for groups in chunk::pieces(table.keys.len()) {
                let (mut made, picks) = (Chunk::new(groups.len()), chunk::picks(groups.clone()));
                for (place, (id, key)) in self.keys.iter().enumerate() {
                    let column = match table.set.iter().position(|own| *own == place) {
                        Some(at) => chunk::take(&table.keys.keys[at], &picks),
                        None => Column::nulls(key.data_type(), groups.len()),
                    };
                    made.set(*id, column);
                }
                for (call, accumulator) in self.calls.iter().zip(&mut table.accumulators) {
                    let mut column = chunk::empty(execution.columns[call.id].of_type.data_type());
                    for group in &picks {
                        chunk::push_result(&mut column, accumulator.finish(*group))?;
                    }
                    made.set(call.id, column);
                }
                execution.push(made, sink)?;
            }
        }
        Ok(())
    }
}

impl<'a> Table<'a> {
    fn new(aggregate: &'a Aggregate, set: &'a [usize]) -> Self {
        let mut keys = KeyTable::new(set.iter().map(|place| aggregate.keys[*place].1.data_type()));
        // With no keys there is one group, whether or not there are rows.
        keys.insert(&[], usize::from(set.is_empty()));
        let accumulators = aggregate.calls.iter().map(|call| call.accumulator(set));
        let mut table = Self { set, keys, accumulators: accumulators.collect() };
        table.grow();
        table
    }

    fn add(
        &mut self,
        aggregate: &Aggregate,
        chunk: &Chunk,
        execution: &Execution<'_>,
    ) -> Result<(), Halt> {
        let keys = chunk.eval_all(self.set.iter().map(|place| &aggregate.keys[*place].1));
        let groups = self.keys.insert(&keys, chunk.rows);
        self.grow();
        for (call, accumulator) in aggregate.calls.iter().zip(&mut self.accumulators) {
            let rows = chunk.matching(call.filter.as_ref()).into_iter();
            let hit = |row| cougar_sql::measure::Hit { row, group: groups[row as usize] };
            accumulator.add(chunk, rows.map(hit).collect(), execution);
            execution.check()?;
        }
        Ok(())
    }

    fn grow(&mut self) {
        self.accumulators.iter_mut().for_each(|accumulator| accumulator.resize(self.keys.len()));
    }

    fn heap_bytes(&self) -> usize {
        self.keys.heap_bytes() + self.accumulators.iter().map(|it| it.heap_bytes()).sum::<usize>()
    }
}
