//! What names and calls mean in the expressions of one SELECT.

use cougar_sql::ast::{self, Expr as Node, Ident};
use cougar_sql::expr::Expr;
use cougar_sql::{Name, Scope, SqlError};

use super::grouping::Grouping;
use super::names::Names;
use super::select::{Item, item_named};
use super::{
    Binder, aggregate, builtin, from, parameter, refuse, subquery, table_function, window,
};
use crate::columns::Id;
use crate::operator::{AggregateCall, Window};
use crate::plan::Plan;

/// The calls that an expression may have. Each allows those before it too.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Allowed {
    Scalars,
    Aggregates,
    Windows,
}

/// A call of an aggregate or a window function is collected here, and stands for a column of its result.
pub(super) struct Expressions<'s, 'a> {
    pub binder: &'s mut Binder<'a>,
    pub names: Names,
    pub allowed: Allowed,
    /// Where it is, for the error about a call that is not allowed.
    pub clause: &'static str,
    pub named_windows: &'s [ast::NamedWindowDefinition],
    pub aggregates: Vec<AggregateCall>,
    pub windows: Vec<Window>,
    /// `generate_series` among the items of a SELECT with no FROM. `None` anywhere else.
    pub series: Option<Vec<Plan>>,
    /// The columns that are named outside any aggregate, for the error if one is not grouped.
    pub mentions: Vec<(Id, Name)>,
    /// Whether it is binding one side of a comparison only to learn its type.
    pub is_inferring: bool,
    /// The selected items, once later clauses may use their names; and the columns that hide those.
    aliases: Vec<Item>,
    hiding: Option<Vec<Id>>,
    /// A call that is written twice is worked out once.
    calls: Vec<(ast::Function, Expr)>,
}

impl<'s, 'a> Expressions<'s, 'a> {
    pub fn new(binder: &'s mut Binder<'a>, names: Names, clause: &'static str) -> Self {
        Self {
            binder,
            names,
            allowed: Allowed::Scalars,
            clause,
            named_windows: &[],
            aggregates: Vec::new(),
            windows: Vec::new(),
            series: None,
            mentions: Vec::new(),
            is_inferring: false,
            aliases: Vec::new(),
            hiding: None,
            calls: Vec::new(),
        }
    }

    /// From here on, an item's name means that item wherever PostgreSQL would give an error instead.
    pub fn show_aliases(&mut self, items: &[Item], grouping: &Grouping) {
        self.aliases = items.to_vec();
        let is_grouped = grouping.is_written || !self.aggregates.is_empty();
        self.hiding = is_grouped.then(|| grouping.keys.iter().flat_map(Expr::columns).collect());
    }

    /// Whether `expr` has an aggregate or a window function in it.
    pub fn reads_call(&self, expr: &Expr) -> bool {
        let (read, windows) = (expr.columns(), self.windows.iter().flat_map(|it| &it.calls));
        let mut calls = self.aggregates.iter().map(|it| it.id).chain(windows.map(|it| it.id));
        calls.any(|id| read.contains(&id))
    }

    /// Binds the arguments of a call, in which less is allowed than around it.
    pub fn within<T>(
        &mut self,
        allowed: Allowed,
        clause: &'static str,
        bind: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let (around, mentions) = ((self.allowed, self.clause), self.mentions.len());
        (self.allowed, self.clause) = (allowed, clause);
        let bound = bind(self);
        (self.allowed, self.clause) = around;
        if allowed == Allowed::Scalars {
            self.mentions.truncate(mentions);
        }
        bound
    }

    /// `*`, or `table.*`.
    pub fn all_columns(
        &mut self,
        table: Option<&Name>,
        options: &ast::WildcardAdditionalOptions,
    ) -> Result<Vec<Item>, SqlError> {
        let star = &options.wildcard_token.0;
        refuse(star, [(*options != Default::default(), "an option after *")])?;
        table.map(|table| self.names.check_table(table)).transpose()?;
        if self.names.0.is_empty() {
            return Err(SqlError::at(star.span.start, "* needs a FROM to take its columns from"));
        }
        let items = self.names.of(table).map(|column| {
            self.mentions
                .push((column.id, Name { text: column.name.clone(), at: star.span.start }));
            Item { name: column.name.clone(), expr: self.binder.columns.expr(column.id) }
        });
        Ok(items.collect())
    }

    fn call(&mut self, function: &ast::Function) -> Result<Option<Expr>, SqlError> {
        let (_, name) = from::name_parts(&function.name)?;
        let needs = match &*name.text {
            _ if function.over.is_some() => Allowed::Windows,
            "generate_series" | "unnest" => {
                return table_function::as_item(self, &name, function).map(Some);
            }
            text if window::is_function(text) => {
                return Err(
                    name.error(format!("{text} is a window function; add OVER (...) after it"))
                );
            }
            text if aggregate::is_function(text) => Allowed::Aggregates,
            _ => return builtin::call(self, &name, function),
        };
        if self.allowed < needs {
            let (kind, instead) = match needs {
                Allowed::Windows => ("a window function", "QUALIFY"),
                _ => ("an aggregate", "HAVING"),
            };
            let remedy = if self.clause == "WHERE" { instead } else { "a subquery" };
            return Err(
                name.error(format!("{kind} cannot be used in {}; use {remedy}", self.clause))
            );
        }
        if let Some((_, result)) = self.calls.iter().find(|(known, _)| known == function) {
            return Ok(Some(result.clone()));
        }
        let result = aggregate::bind(self, &name, function)?;
        self.calls.push((function.clone(), result.clone()));
        Ok(Some(result))
    }
}

impl Scope for Expressions<'_, '_> {
    fn is_select(&self) -> bool {
        true
    }

    fn column(&mut self, table: Option<&Ident>, ident: &Ident) -> Result<Expr, SqlError> {
        let (table, name) = (table.map(Name::from), Name::from(ident));
        let found = self.names.find(table.as_ref(), &name)?.map(|column| column.id);
        let hides = |id| self.hiding.as_ref().is_none_or(|hiding| hiding.contains(&id));
        if table.is_none()
            && self.allowed > Allowed::Scalars
            && !found.is_some_and(hides)
            && let Some(item) = item_named(&name, &self.aliases)?
        {
            let (read, windows) =
                (item.expr.columns(), self.windows.iter().flat_map(|it| &it.calls));
            if self.allowed < Allowed::Windows
                && windows.into_iter().any(|it| read.contains(&it.id))
            {
                return Err(
                    name.error(format!("a window function cannot be used in {}", self.clause))
                );
            }
            return Ok(item.expr.clone());
        }
        if let Some(id) = found {
            self.mentions.push((id, name));
            return Ok(self.binder.columns.expr(id));
        }
        let is_plain = table.is_none() && ident.quote_style.is_none();
        if let Some(value) = builtin::constant(self.binder, &name.text).filter(|_| is_plain) {
            return Ok(value);
        }
        let is_outer = |names: &Names| !matches!(names.find(table.as_ref(), &name), Ok(None));
        if self.binder.outer.iter().any(is_outer) {
            return Err(name.error(format!(
                "\"{}\" belongs to the query around this one, and a correlated subquery is not \
                 supported; use a JOIN or a window function",
                name.text
            )));
        }
        Err(self.names.unknown(table.as_ref(), &name))
    }

    fn special(&mut self, node: &Node) -> Result<Option<Expr>, SqlError> {
        parameter::infer(self, node);
        match node {
            Node::Function(function) => self.call(function),
            Node::Value(written) if let ast::Value::Placeholder(name) = &written.value => {
                parameter::bind(self.binder, name)
                    .map(Some)
                    .map_err(|it| SqlError::at(written.span.start, it))
            }
            // With its schema.
            Node::CompoundIdentifier(parts) if let [_, table, name] = &parts[..] => {
                self.column(Some(table), name).map(Some)
            }
            _ => subquery::bind(self, node),
        }
    }
}
