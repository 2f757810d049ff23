//! GROUP BY, and the rule that what comes after it sees only its keys and aggregates.

use std::cmp::Reverse;

use cougar_sql::ast::{Expr as Node, GroupByExpr};
use cougar_sql::expr::Expr;
use cougar_sql::{SqlError, bind, start};

use super::scope::{Allowed, Expressions};
use super::select::{Item, referred_item};
use crate::operator::{Aggregate, AggregateFunction};

/// Each is a hash table that every row goes into.
const MAX_SETS: usize = 256;

/// Lists of places among the keys.
type Sets = Vec<Vec<usize>>;

pub(super) struct Grouping {
    pub is_written: bool,
    pub keys: Vec<Expr>,
    sets: Sets,
}

impl Grouping {
    pub fn bind(
        written: &GroupByExpr,
        items: &[Item],
        scope: &mut Expressions<'_, '_>,
    ) -> Result<Self, SqlError> {
        let mut grouping = Self { is_written: true, keys: Vec::new(), sets: vec![Vec::new()] };
        (scope.allowed, scope.clause) = (Allowed::Scalars, "GROUP BY");
        match written {
            GroupByExpr::All(modifiers) if modifiers.is_empty() => {
                let keys = items.iter().filter(|item| !scope.reads_call(&item.expr));
                let keys = keys.filter(|item| item.expr.as_constant().is_none());
                grouping.sets = vec![keys.map(|item| grouping.place(item.expr.clone())).collect()];
            }
            GroupByExpr::Expressions(nodes, modifiers) if modifiers.is_empty() => {
                grouping.is_written = !nodes.is_empty();
                for node in nodes {
                    let own = grouping.element(node, items, scope)?;
                    if own.len() * grouping.sets.len() > MAX_SETS {
                        return Err(too_many(node));
                    }
                    let sets = grouping.sets.iter();
                    grouping.sets =
                        sets.flat_map(|set| own.iter().map(|it| [&set[..], it].concat())).collect();
                }
            }
            _ => return Err(SqlError::new("write GROUP BY ROLLUP (a, b), with no WITH after it")),
        }
        Ok(grouping)
    }

    /// The grouping sets that one element of the list stands for.
    fn element(
        &mut self,
        node: &Node,
        items: &[Item],
        scope: &mut Expressions<'_, '_>,
    ) -> Result<Sets, SqlError> {
        let mut lists = |lists: &[Vec<Node>]| -> Result<Sets, SqlError> {
            let mut list = |nodes: &Vec<Node>| {
                nodes.iter().map(|node| Ok(self.place(key(node, items, scope)?))).collect()
            };
            lists.iter().map(&mut list).collect()
        };
        Ok(match node {
            Node::GroupingSets(sets) => lists(sets)?,
            Node::Rollup(levels) => {
                let levels = lists(levels)?;
                (0..=levels.len()).rev().map(|depth| levels[..depth].concat()).collect()
            }
            Node::Cube(sides) if sides.len() > MAX_SETS.ilog2() as usize => {
                return Err(too_many(node));
            }
            Node::Cube(sides) => lists(sides)?.iter().fold(vec![Vec::new()], |sets: Sets, side| {
                sets.into_iter().flat_map(|set| [[&set[..], side].concat(), set]).collect()
            }),
            Node::Tuple(nodes) => lists(std::slice::from_ref(nodes))?,
            _ => lists(&[vec![node.clone()]])?,
        })
    }

    fn place(&mut self, key: Expr) -> usize {
        self.keys.iter().position(|known| *known == key).unwrap_or_else(|| {
            self.keys.push(key);
            self.keys.len() - 1
        })
    }

    /// Makes the operator, and rewrites the expressions `above` it to read its columns.
    pub fn finish<'e>(
        self,
        scope: &mut Expressions<'_, '_>,
        above: impl Iterator<Item = &'e mut Expr>,
    ) -> Result<Aggregate, SqlError> {
        let mut calls = std::mem::take(&mut scope.aggregates);
        for call in &mut calls {
            let AggregateFunction::Grouping(places) = &mut call.function else { continue };
            for argument in call.arguments.drain(..) {
                let place = self.keys.iter().position(|key| *key == argument);
                places.push(
                    place.ok_or_else(|| SqlError::new("grouping takes only keys of GROUP BY"))?,
                );
            }
        }
        let columns = &mut scope.binder.columns;
        let keys = Vec::from_iter(self.keys.into_iter().map(|key| {
            let name = key.as_column().map_or("key".into(), |id| columns[id].name.clone());
            (columns.add_like(&name, &key), key)
        }));
        // A constant is the same in every group, unless some set leaves it out.
        let is_constant = |key: &Expr| key.as_constant().is_some();
        let mut longest_first = Vec::from_iter(&keys);
        longest_first.sort_by_key(|(_, key)| Reverse(key.size()));
        for expr in above {
            for (id, key) in &longest_first {
                if !is_constant(key) || key == expr && self.sets.len() > 1 {
                    *expr = expr.replacing(key, *id);
                }
            }
            let read = expr.columns();
            if let Some((_, name)) = scope.mentions.iter().find(|(id, _)| read.contains(id)) {
                let is_measure = read
                    .iter()
                    .any(|id| columns[*id].measure.is_some() && columns[*id].name == name.text);
                return Err(name.error(format!(
                    "\"{0}\" differs from row to row; put it in GROUP BY, or in an aggregate such as {1}({0})",
                    name.text,
                    if is_measure { "MEASURE" } else { "max" },
                )));
            }
        }
        Ok(Aggregate { keys, sets: self.sets, calls, is_streaming: false })
    }
}

/// As in PostgreSQL, a column of FROM hides a selected one of its name.
fn key(node: &Node, items: &[Item], scope: &mut Expressions<'_, '_>) -> Result<Expr, SqlError> {
    let is_column = match node {
        Node::Identifier(name) => scope.names.find(None, &name.into())?.is_some(),
        _ => false,
    };
    match if is_column { None } else { referred_item(node, items)? } {
        Some(item) if scope.reads_call(&item.expr) => Err(SqlError::at(
            start(node),
            format!("\"{}\" is worked out from groups, and so cannot be a key of them", item.name),
        )),
        Some(item) => Ok(item.expr.clone()),
        None => bind(node, scope),
    }
}

fn too_many(node: &Node) -> SqlError {
    SqlError::at(start(node), format!("this makes over {MAX_SETS} grouping sets; list fewer"))
}
