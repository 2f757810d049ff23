//! What a rule reads, before its events are put in time order.

use cougar_sql::expr::Expr;
use cougar_sql::lookup::Lookup;
use cougar_sql::value::Field;

use crate::Timer;

#[derive(Debug, Clone)]
pub struct Input {
    pub source: Source,
    /// The source's columns when the rule was defined, and then those that `lookups` fill.
    pub fields: Vec<Field>,
    pub lookups: Vec<Lookup>,
    pub filter: Option<Expr>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Source {
    Stream(u64),
    Timer(Timer),
    /// The rows of every branch, each at its event's time. A SELECT that computes columns is one branch.
    Union(Vec<Branch>),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Branch {
    pub input: Input,
    pub columns: Vec<Expr>,
}

/// Expressions hold the types of the fields that they read. The other fields may change, or be dropped.
impl PartialEq for Input {
    fn eq(&self, other: &Self) -> bool {
        (&self.source, self.fields.len(), &self.lookups, &self.filter)
            == (&other.source, other.fields.len(), &other.lookups, &other.filter)
    }
}

impl Input {
    pub(super) fn new(source: Source, fields: Vec<Field>) -> Self {
        Self { source, fields, lookups: Vec::new(), filter: None }
    }

    /// The id of its stream or timer. `None` for a union.
    pub fn stream(&self) -> Option<u64> {
        match &self.source {
            Source::Stream(id) | Source::Timer(Timer { id, .. }) => Some(*id),
            Source::Union(_) => None,
        }
    }

    pub fn branches(&self) -> &[Branch] {
        if let Source::Union(branches) = &self.source { branches } else { &[] }
    }

    /// Itself, and all that it is made from, from left to right.
    pub fn parts(&self) -> impl Iterator<Item = &Self> {
        let mut unvisited = vec![self];
        std::iter::from_fn(move || {
            let next = unvisited.pop()?;
            unvisited.extend(next.branches().iter().rev().map(|branch| &branch.input));
            Some(next)
        })
    }

    /// How many of `fields` are the source's own.
    pub fn stream_width(&self) -> usize {
        self.lookups.first().map_or(self.fields.len(), |lookup| lookup.first)
    }

    /// Whether a column has each event's time. `time_of` gives a stream's time column.
    pub(super) fn is_time(&self, column: usize, time_of: &impl Fn(u64) -> Option<usize>) -> bool {
        match &self.source {
            Source::Stream(id) => time_of(*id) == Some(column),
            Source::Timer(_) => column == 0,
            Source::Union(branches) => branches.iter().all(|Branch { input, columns }| {
                let own = columns.get(column).and_then(Expr::as_column);
                own.is_some_and(|own| input.is_time(own, time_of))
            }),
        }
    }
}
