//! Joins events to a table on its key, so that each finds at most one row.

use std::sync::Arc;

use sqlparser::ast::{BinaryOperator, Expr as Node, Ident};

use super::gather::Pick;
use super::{Table, Tables};
use crate::batch::{Batch, Values};
use crate::expr::{Comparison, Expr};
use crate::syntax::table::{Join, JoinOn};
use crate::value::{DataType, Field};
use crate::{Fields, Name, Scope, SqlError, bind, condition, conjuncts, start};

/// One join. It fills a column of the joined batch for each of the table's, and then one that says whether
/// the event found a row.
#[derive(Debug, Clone, PartialEq)]
pub struct Lookup {
    pub table: Arc<Table>,
    /// Where its columns start.
    pub first: usize,
    /// For each column of the key, the value to find.
    keys: Vec<Expr>,
    /// What else ON asks of the event and its row.
    residual: Option<Expr>,
}

impl Lookup {
    /// How many columns a join to `table` fills.
    pub fn width(table: &Table) -> usize {
        table.columns.len() + 1
    }

    /// `scope` has the events, the earlier tables, and this one's columns from `first` on.
    pub fn plan(
        join: &Join,
        table: &Arc<Table>,
        first: usize,
        scope: &mut dyn Scope,
    ) -> Result<Self, SqlError> {
        let own = first..first + table.columns.len();
        let (mut keys, mut others) = (vec![None; table.key.len()], Vec::new());
        // Takes `column = value` as part of the key, if it is one.
        let mut take = |column: &Expr, value: &Expr| -> Result<bool, String> {
            let part = table.key.iter().position(|key| column.as_column() == Some(first + key));
            let reads_table = value.columns().iter().any(|it| own.contains(it));
            let Some(part) = part.filter(|part| keys[*part].is_none() && !reads_table) else {
                return Ok(false);
            };
            keys[part] = Some(value.clone().coerce(column.data_type())?);
            Ok(true)
        };
        match &join.on {
            JoinOn::Condition(on) => {
                for node in conjuncts(Some(on)) {
                    let (whole, mut is_key) = (condition(node, scope)?, Ok(false));
                    if let Node::BinaryOp { left, op: BinaryOperator::Eq, right } = node
                        && let (Ok(left), Ok(right)) = (bind(left, scope), bind(right, scope))
                    {
                        is_key = take(&left, &right).and_then(|it| Ok(it || take(&right, &left)?));
                    }
                    if !is_key.map_err(|cause| SqlError::at(start(node), cause))? {
                        others.push(whole);
                    }
                }
            }
            JoinOn::Using(idents) => {
                for ident in idents {
                    let name = Name::from(ident);
                    let index = table.column(&name)?;
                    let column = Expr::column(first + index, table.columns[index].data_type);
                    let value = scope.column(None, ident)?;
                    if !take(&column, &value).map_err(|cause| name.error(cause))? {
                        let equal = column.compare(Comparison::Equal, value);
                        others.push(equal.map_err(|cause| name.error(cause))?);
                    }
                }
            }
        }
        if let Some(part) = keys.iter().position(Option::is_none) {
            return Err(join.table.error(format!(
                "a table is joined on its whole key; add {}.{} = ... to the ON",
                join.name().text,
                table.columns[table.key[part]].name
            )));
        }
        let residual = others.into_iter().map(Ok).reduce(|all, one| all?.and(one?)).transpose();
        Ok(Self {
            table: table.clone(),
            first,
            keys: keys.into_iter().flatten().collect(),
            residual: residual.map_err(|cause| join.table.error(cause))?,
        })
    }

    /// Holds for an event that has found its row. An inner join keeps only those.
    pub fn found(&self) -> Expr {
        Expr::column(self.first + self.table.columns.len(), DataType::Bool)
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        self.keys.iter().chain(&self.residual)
    }

    /// Fills those of its columns in `batch` that are `needed`, which must cover its own expressions.
    pub fn fill(&self, batch: &mut Batch, tables: &Tables, needed: &[usize]) {
        let rows = tables.get(&self.table.id).expect("whoever joins has the table's rows");
        let (count, width) = (batch.rows(), self.table.columns.len());
        let keys = Vec::from_iter(self.keys.iter().map(|key| key.eval(&batch.columns, count)));
        let mut picks = rows.find(&keys);
        let fill = |batch: &mut Batch, picks: &[Pick], needed: &[usize]| {
            for column in (0..width).filter(|column| needed.contains(&(self.first + column))) {
                batch.columns[self.first + column] = Arc::new(rows.gather(column, picks));
            }
        };
        if let Some(residual) = &self.residual {
            fill(batch, &picks, &residual.columns());
            let holds = residual.eval(&batch.columns, count);
            (0..count).filter(|row| !holds.is_true(*row)).for_each(|row| picks[row] = Pick::NONE);
        }
        fill(batch, &picks, needed);
        let found = picks.iter().map(|pick| *pick != Pick::NONE);
        batch.columns[self.first + width] = Arc::new(Values::Bool(found.collect()).into());
    }
}

/// The events, or one of the tables that they are joined to.
pub struct Joined {
    pub name: String,
    pub fields: Vec<Field>,
    /// The column of its first field.
    pub first: usize,
    /// The fields that USING has merged with an earlier one, which their plain names then mean.
    pub merged: Vec<String>,
}

/// Resolves names among the events and their tables.
#[derive(Clone, Copy)]
pub struct JoinScope<'a>(pub &'a [Joined]);

impl Scope for JoinScope<'_> {
    fn column(&mut self, qualifier: Option<&Ident>, ident: &Ident) -> Result<Expr, SqlError> {
        let find = |it: &Joined| {
            let column = Fields { fields: &it.fields, relation: None }.column(None, ident)?;
            Ok(column.renumbered(|index| it.first + index))
        };
        if let Some(qualifier) = qualifier.map(Name::from) {
            let known = self.0.iter().map(|it| it.name.as_str());
            let named = self.0.iter().find(|it| it.name == qualifier.text);
            return find(named.ok_or_else(|| qualifier.unknown("stream or alias", known))?);
        }
        let name = Name::from(ident);
        let has_it = |it: &&Joined| {
            it.fields.iter().any(|field| field.name == name.text) && !it.merged.contains(&name.text)
        };
        match Vec::from_iter(self.0.iter().filter(has_it))[..] {
            [only] => find(only),
            [one, other, ..] => Err(name.error(format!(
                "{0} and {1} both have a column \"{2}\"; say which, as in {0}.{2}",
                one.name, other.name, name.text
            ))),
            [] => {
                let all = self.0.iter().flat_map(|it| &it.fields);
                let others = all.filter(|field| field.name != name.text);
                Fields { fields: &Vec::from_iter(others.cloned()), relation: None }
                    .column(None, ident)
            }
        }
    }
}
