//! A statement from its text to its rows.

use std::hash::{Hash, Hasher};

use cougar_aggregator::catalog::Catalog;
use cougar_aggregator::query::{MAX_ROWS, Now};
use cougar_aggregator::scan::{Allowance, QueryError};
use cougar_aggregator::tenant::Tenant;
use cougar_sql::SqlError;
use cougar_sql::batch::Batch;
use cougar_sql::syntax::query::{Reading, read_query};
use cougar_sql::value::Value;

use crate::bind::{self, Binder, Relation};
use crate::columns::{Columns, Id};
use crate::execution::{Execution, Halt};
use crate::optimize::optimize;
use crate::plan::{Operator, Plan, Subquery};
use crate::selection::make_names_unique;
use crate::{
    Error, OutputColumn, Request, Selection, Source, SourceInput, Type, explain, warnings,
};

/// Chunks go up the tree by calls from the bottom of it. This is twice what a debug build needs.
const STACK_BYTES_PER_OPERATOR: usize = 16 << 10;
const BASE_STACK_BYTES: usize = 256 << 10;

pub struct Query {
    plan: Plan,
    subqueries: Vec<Subquery>,
    outputs: Vec<Id>,
    described: Vec<OutputColumn>,
    columns: Columns,
    sources: Vec<Source>,
    now_micros: i64,
}

/// What a statement takes and gives.
#[derive(Debug, Clone, PartialEq)]
pub struct Description {
    pub parameters: Vec<Type>,
    pub columns: Vec<OutputColumn>,
}

impl Query {
    pub fn plan(catalog: &Catalog, request: &Request, now: Now) -> Result<Self, Error> {
        Self::bind(catalog, request, now, false).map(|it| it.0)
    }

    /// Needs only the declared types of the request's parameters, and not all of those.
    pub fn describe(catalog: &Catalog, request: &Request, now: Now) -> Result<Description, Error> {
        let (query, parameters) = Self::bind(catalog, request, now, true)?;
        Ok(Description { parameters, columns: query.described })
    }

    fn bind(
        catalog: &Catalog,
        request: &Request,
        now: Now,
        is_describing: bool,
    ) -> Result<(Self, Vec<Type>), Error> {
        let tenant = request.tenant.as_deref();
        let open = tenant.map(|tenant| catalog.open_to(tenant));
        let mut binder = Binder::new(open.as_ref().unwrap_or(catalog), request, now.wall_micros);
        binder.is_describing = is_describing;
        let query = read_query(&request.sql, |reading| {
            let relation = binder.statement(&reading)?;
            let (columns, subqueries) =
                (std::mem::take(&mut binder.columns), binder.subqueries.split_off(0));
            let query = Self::new(relation, subqueries, columns, tenant, now)?;
            if matches!(reading, Reading::Explain(_)) { query.explained(now) } else { Ok(query) }
        });
        match query {
            Ok(query) => Ok((
                query,
                binder.parameter_types.iter().map(|it| it.unwrap_or(Type::Text)).collect(),
            )),
            Err(error) if binder.is_forbidden => Err(Error::Forbidden(error.to_string())),
            Err(error) => Err(error.into()),
        }
    }

    fn new(
        relation: Relation,
        subqueries: Vec<Subquery>,
        columns: Columns,
        tenant: Option<&Tenant>,
        now: Now,
    ) -> Result<Self, SqlError> {
        let outputs = Vec::from_iter(relation.outputs.iter().map(|output| output.id));
        let mut described = Vec::from_iter(relation.outputs.into_iter().map(|output| {
            let column = &columns[output.id];
            OutputColumn {
                name: output.name,
                of_type: column.of_type,
                relative_error: column.relative_error,
            }
        }));
        make_names_unique(&mut described);
        let mut plan = optimize(relation.plan, &outputs, &columns);
        let mut subqueries = Vec::from_iter(subqueries.into_iter().map(|subquery| Subquery {
            plan: optimize(subquery.plan, subquery.output.as_slice(), &columns),
            ..subquery
        }));
        let mut sources = Vec::new();
        for plan in subqueries.iter_mut().map(|it| &mut it.plan).chain([&mut plan]) {
            plan.visit_mut(&mut |plan| match &mut plan.operator {
                Operator::View(scan) => {
                    scan.source = sources.len();
                    sources.push(scan.to_scan(tenant, now.retention_micros).map(Source::View));
                }
                Operator::Events(scan) => {
                    scan.source = sources.len();
                    sources.push(Ok(Source::Events {
                        stream: scan.stream.clone(),
                        range: scan.range,
                    }));
                }
                _ => {}
            });
        }
        let sources = sources.into_iter().collect::<Result<_, _>>().map_err(SqlError::new)?;
        Ok(Self {
            plan,
            subqueries,
            outputs,
            described,
            columns,
            sources,
            now_micros: now.wall_micros,
        })
    }

    fn explained(self, now: Now) -> Result<Self, SqlError> {
        let mut columns = Columns::default();
        let lines = self.lines().into_iter().map(|line| [Value::Text(line)]);
        Self::new(
            bind::rows(&mut columns, [("QUERY PLAN", Type::Text)], lines),
            Vec::new(),
            columns,
            None,
            now,
        )
    }

    fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        explain::lines(&self.plan, &self.columns, 0, &mut lines);
        for (place, subquery) in self.subqueries.iter().enumerate() {
            lines.push(format!("Subquery {}", place + 1));
            explain::lines(&subquery.plan, &self.columns, 1, &mut lines);
        }
        lines
    }

    pub fn output_columns(&self) -> &[OutputColumn] {
        &self.described
    }

    /// What [`run`](Self::run) needs an input for, in order.
    pub fn sources(&self) -> &[Source] {
        &self.sources
    }

    /// The same on two nodes only if they have planned the statement alike.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = xxhash_rust::xxh3::Xxh3::new();
        self.lines().hash(&mut hasher);
        for source in &self.sources {
            match source {
                Source::View(scan) => scan.view.identity().hash(&mut hasher),
                Source::Events { stream, .. } => (stream.id, &stream.sql).hash(&mut hasher),
            }
        }
        hasher.finish()
    }

    fn operators(&self) -> Vec<&Plan> {
        let mut all = Vec::new();
        for plan in self.subqueries.iter().map(|it| &it.plan).chain([&self.plan]) {
            plan.visit(&mut |plan| all.push(plan));
        }
        all
    }

    /// Answers from `inputs`, holding no more than `memory` allows.
    pub fn run(
        &self,
        inputs: &[SourceInput<'_>],
        memory: &mut Allowance<'_>,
    ) -> Result<Selection, QueryError> {
        let (mut chunks, mut rows, mut bytes, mut warnings) = (Vec::new(), 0, 0, Vec::new());
        self.execute(inputs, memory, |execution| {
            let (mut held, mut results) = (execution.held(), Vec::new());
            for subquery in &self.subqueries {
                let plan = resolved(&subquery.plan, &results)?;
                self.add_warnings(&plan, inputs, &mut warnings);
                let values = run_subquery(subquery, &plan, execution)?;
                bytes +=
                    values.iter().map(|it| size_of::<Value>() + it.heap_bytes()).sum::<usize>();
                execution.hold(&mut held, bytes)?;
                results.push((subquery, values.into()));
            }
            let (plan, mut held) = (resolved(&self.plan, &results)?, execution.held());
            self.add_warnings(&plan, inputs, &mut warnings);
            bytes = 0;
            execution.each_chunk(&plan, |chunk| {
                let columns = Vec::from_iter(self.outputs.iter().map(|id| chunk.get(*id).clone()));
                (rows, bytes) = (
                    rows + chunk.rows,
                    bytes + columns.iter().map(|it| it.heap_bytes() + 128).sum::<usize>(),
                );
                if rows > MAX_ROWS {
                    let message = format!(
                        "the reply would pass {MAX_ROWS} rows; add a LIMIT, or group by less"
                    );
                    return Err(QueryError::TooLarge(message).into());
                }
                chunks.push((columns, chunk.rows));
                Ok(execution.hold(&mut held, bytes)?)
            })
        })?;
        Ok(Selection {
            columns: self.described.clone(),
            warnings,
            lacks_partitions: false,
            is_filling: false,
            chunks,
            _memory: memory.keep(bytes),
        })
    }

    /// Gives `write` those of one node's events that the statement can use, for the node that runs it.
    pub fn reduce_events(
        &self,
        source: usize,
        inputs: &[SourceInput<'_>],
        memory: &mut Allowance<'_>,
        mut write: impl FnMut(&Batch) -> Result<(), QueryError>,
    ) -> Result<(), QueryError> {
        self.execute(inputs, memory, |execution| {
            self.operators().into_iter().try_for_each(|plan| match &plan.operator {
                Operator::Events(scan) if scan.source == source => {
                    let reduction = scan.reduction(plan);
                    execution.each_chunk(&reduction, |chunk| {
                        Ok(write(&scan.to_batch(&chunk, &reduction.needed))?)
                    })
                }
                _ => Ok(()),
            })
        })
    }

    fn execute(
        &self,
        inputs: &[SourceInput<'_>],
        memory: &mut Allowance<'_>,
        work: impl FnOnce(&Execution<'_>) -> Result<(), Halt>,
    ) -> Result<(), QueryError> {
        let stack_bytes = BASE_STACK_BYTES + self.operators().len() * STACK_BYTES_PER_OPERATOR;
        let (limit_bytes, reserve) = (memory.limit(), &mut |bytes| memory.hold(bytes));
        let execution =
            Execution::new(&self.columns, (&self.sources, inputs), limit_bytes, reserve);
        match stacker::maybe_grow(stack_bytes, stack_bytes, || work(&execution)) {
            Err(Halt::Failed(error)) => Err(error),
            Ok(()) | Err(Halt::Enough) => Ok(()),
        }
    }

    fn add_warnings(&self, plan: &Plan, inputs: &[SourceInput<'_>], all: &mut Vec<String>) {
        plan.visit(&mut |plan| {
            let own = match &plan.operator {
                Operator::View(asked)
                    if let (Source::View(scan), SourceInput::View(input)) =
                        (&self.sources[asked.source], &inputs[asked.source]) =>
                {
                    warnings::of_view(asked, scan, input, self.now_micros)
                }
                Operator::Events(scan) if let SourceInput::Events(log) = &inputs[scan.source] => {
                    warnings::of_events(scan, &**log)
                }
                _ => return,
            };
            for warning in own {
                all.extend((!all.contains(&warning)).then_some(warning));
            }
        });
    }
}

/// Its values in order: a set's, or else just one.
fn run_subquery(
    subquery: &Subquery,
    plan: &Plan,
    execution: &Execution<'_>,
) -> Result<Vec<Value>, Halt> {
    let (mut values, mut held, mut bytes) = (Vec::new(), execution.held(), 0);
    execution.each_chunk(plan, |chunk| {
        for row in 0..chunk.rows {
            let value = subquery.output.map_or(Value::Bool(true), |id| chunk.get(id).value(row));
            bytes += 2 * size_of::<Value>() + value.heap_bytes();
            values.push(value);
        }
        if values.len() > 1 && !subquery.is_set {
            let message = "a subquery that is used as a value gave more than one row; add a LIMIT 1, or use IN";
            return Err(QueryError::Invalid(message.into()).into());
        }
        Ok(execution.hold(&mut held, bytes)?)
    })?;
    if values.is_empty() && !subquery.is_set {
        values.push(if subquery.output.is_some() { Value::Null } else { Value::Bool(false) });
    }
    values.sort_by(Value::order);
    Ok(values)
}

/// `plan` with the results of subqueries in place of their markers.
fn resolved(
    plan: &Plan,
    results: &[(&Subquery, std::sync::Arc<[Value]>)],
) -> Result<Plan, QueryError> {
    let (mut plan, mut outcome) = (plan.clone(), Ok(()));
    plan.visit_mut(&mut |plan| {
        let exprs = match &mut plan.operator {
            Operator::View(scan) => scan.over_time.iter_mut().collect(),
            other => other.exprs(),
        };
        for expr in exprs.into_iter().filter(|_| !results.is_empty()) {
            let read = expr.columns();
            for (subquery, values) in results.iter().filter(|(it, _)| read.contains(&it.marker)) {
                let filled = match subquery.is_set {
                    true => expr.with_members(subquery.marker, values),
                    false => expr.with_value(subquery.marker, &values[0]),
                };
                match filled {
                    Ok(filled) => *expr = filled,
                    Err(cause) => outcome = Err(QueryError::Invalid(cause)),
                }
            }
        }
    });
    outcome.map(|()| plan)
}
