//! The relations in a rule's FROM, and how names resolve among them.

use cougar_sql::expr::Expr;
use cougar_sql::value::Field;
use cougar_sql::{Call, Fields, Name, Scope, SqlError, bind, start};
use sqlparser::ast::{self, Ident};

/// A stream or a subquery, under its name or alias.
#[derive(Clone)]
pub(super) struct Relation {
    pub name: Option<String>,
    /// The fields that can be named, and the column of each. A subquery that a join or a pattern reads
    /// may show only some of the `width` columns of its stream.
    pub fields: Vec<Field>,
    pub columns: Vec<usize>,
    pub width: usize,
    /// The columns that rows are known to be sorted by.
    pub sorted: Vec<(usize, Sorted)>,
    /// `Some` for a lookup table: the fields that USING has merged with an earlier one.
    pub merged: Option<Vec<String>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sorted {
    ByTime,
    ByRowNumber,
}

impl Relation {
    pub fn new(fields: Vec<Field>, sorted: Vec<(usize, Sorted)>) -> Self {
        let width = fields.len();
        Self { name: None, fields, columns: (0..width).collect(), width, sorted, merged: None }
    }

    pub fn has_merged(&self, field: &str) -> bool {
        self.merged.iter().flatten().any(|merged| merged == field)
    }

    pub fn time(&self) -> Option<usize> {
        self.sorted.iter().find(|(_, how)| *how == Sorted::ByTime).map(|(field, _)| *field)
    }
}

/// The fields of some relations, end to end.
#[derive(Clone, Copy)]
pub(super) struct RowScope<'a> {
    pub relations: &'a [Relation],
    /// In a subquery, its own relation, the last, hides the outer one.
    pub nested: bool,
}

impl<'a> RowScope<'a> {
    pub fn of(relations: &'a [Relation]) -> Self {
        Self { relations, nested: false }
    }

    pub fn width(self) -> usize {
        self.relations.iter().map(|relation| relation.width).sum()
    }

    /// Each relation, with the index of its first column.
    pub fn placed(self) -> impl Iterator<Item = (usize, &'a Relation)> {
        self.relations.iter().scan(0, |next, relation| {
            *next += relation.width;
            Some((*next - relation.width, relation))
        })
    }

    pub fn named(self, qualifier: &Ident) -> Result<(usize, &'a Relation), SqlError> {
        let name = Name::from(qualifier);
        let found = self.placed().filter(|(_, each)| each.name.as_ref() == Some(&name.text)).last();
        let known = self.relations.iter().filter_map(|relation| relation.name.as_deref());
        found.ok_or_else(|| name.unknown("stream or alias", known))
    }

    pub fn sorted(self, expr: &Expr) -> Option<Sorted> {
        let ((relation, others), column) = (self.relations.split_first()?, expr.as_column()?);
        // A join to a table keeps the events' order.
        others.iter().all(|other| other.merged.is_some()).then_some(())?;
        relation.sorted.iter().find(|(field, _)| *field == column).map(|(_, how)| *how)
    }

    /// Checks the ORDER BY of a window or a pattern, which can only name the order that rows have.
    pub fn order(
        mut self,
        order_by: &[ast::OrderByExpr],
    ) -> Result<Option<(usize, Sorted)>, SqlError> {
        let Some(first) = order_by.first() else { return Ok(None) };
        let expr = bind(&first.expr, &mut self)?;
        let ascends = matches!(first.options.sort, None | Some(ast::OrderBySort::Asc));
        let sorted = expr.as_column().zip(self.sorted(&expr));
        if sorted.is_some() && ascends && order_by.len() == 1 {
            return Ok(sorted);
        }
        let relation = &self.relations[0];
        let remedy =
            match relation.columns.iter().position(|column| Some(*column) == relation.time()) {
                Some(time) => format!(
                    "write ORDER BY {}, and ties keep the order of the log",
                    relation.fields[time].name
                ),
                None => "this input has no time column, so leave ORDER BY out".into(),
            };
        let message = format!("a rule takes events in time order, and cannot sort them; {remedy}");
        Err(SqlError::at(start(&first.expr), message))
    }
}

impl Scope for RowScope<'_> {
    fn column(&mut self, qualifier: Option<&Ident>, name: &Ident) -> Result<Expr, SqlError> {
        let find = |(offset, relation): (usize, &Relation)| {
            let column = Fields { fields: &relation.fields, relation: None }.column(None, name)?;
            Ok(column.renumbered(|index| relation.columns[index] + offset))
        };
        if let Some(qualifier) = qualifier {
            return find(self.named(qualifier)?);
        }
        let plain = self.placed().filter(|(_, it)| !it.has_merged(&Name::from(name).text));
        let (found, missing): (Vec<_>, Vec<_>) = plain.map(find).partition(Result::is_ok);
        if found.len() > 1 && !self.nested {
            let name = Name::from(name);
            return Err(name.error(format!(
                "both sides have a column \"{0}\"; say which, as in {1}.{0}",
                name.text,
                self.relations[0].name.as_deref().unwrap_or("alias")
            )));
        }
        missing.into_iter().chain(found).next_back().expect("a row has a relation")
    }

    fn special(&mut self, node: &ast::Expr) -> Result<Option<Expr>, SqlError> {
        let refusal = match node {
            ast::Expr::Exists { .. } => {
                "a rule takes one EXISTS or NOT EXISTS, joined to the rest of its WHERE by AND, and \
                 not beside a JOIN; for more, read this rule from another"
            }
            ast::Expr::Subquery(_) | ast::Expr::In { target: ast::InTarget::Subquery(_), .. } => {
                "this subquery would need every event for ever; use a window, or EXISTS with a time span"
            }
            ast::Expr::Function(function) => match Call::new(function)? {
                call if call.over.is_some() => {
                    "OVER works only in SELECT and QUALIFY, and not inside another window; \
                     to filter on a window's result, use QUALIFY"
                }
                call if call.is_aggregate() => {
                    "an aggregate over every event never ends; give it a window with OVER or GROUP BY, or use a view"
                }
                _ => return Ok(None),
            },
            _ => return Ok(None),
        };
        Err(SqlError::at(start(node), refusal))
    }
}

/// Adds a condition to those that `all` joins with AND.
pub(super) fn require(all: &mut Option<Expr>, condition: Expr) -> Result<(), SqlError> {
    *all = Some(match all.take() {
        Some(earlier) => earlier.and(condition).map_err(SqlError::new)?,
        None => condition,
    });
    Ok(())
}

/// A constant whole number within `range`.
pub(super) fn whole_number(
    node: &ast::Expr,
    range: std::ops::RangeInclusive<i64>,
) -> Result<i64, SqlError> {
    let constant = bind(node, &mut Fields { fields: &[], relation: None }).ok();
    let number = match constant.as_ref().and_then(Expr::as_constant) {
        Some(cougar_sql::value::Value::Int(number)) => i64::try_from(*number).ok(),
        _ => None,
    };
    number.filter(|number| range.contains(number)).ok_or_else(|| {
        let message = format!("expected a whole number from {} to {}", range.start(), range.end());
        SqlError::at(start(node), message)
    })
}
