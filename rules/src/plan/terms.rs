//! Binds DEFINE and MEASURES, in which every column is read from some row of the match so far.

use cougar_sql::expr::Expr;
use cougar_sql::measure::{Running, running_forms};
use cougar_sql::value::DataType;
use cougar_sql::{Call, Name, Scope, SqlError, bind};
use sqlparser::ast::{self, Ident};

use super::scope::{RowScope, whole_number};
use super::window::place;

const MAX_OFFSET: i64 = 1_000;
const MAX_TERMS: usize = 256;

/// What a match in progress remembers about the rows of one variable, or of all.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Register {
    pub variable: Option<usize>,
    pub pick: Pick,
}

/// FIRST and LAST hold an offset. An aggregate holds the index of its argument, if it has one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Pick {
    First(usize),
    Last(usize),
    Aggregate(&'static Running, Option<usize>),
    /// The variable of the last row.
    Classifier,
}

/// A value that a definition or a measure reads. Its expression refers to these as columns.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Term {
    /// An argument, `back` rows before the one that a register picks, or else before the last row.
    Row { register: Option<usize>, back: usize, argument: usize },
    /// A register's own value.
    Total { register: usize },
}

#[derive(Default)]
pub(super) struct Tables {
    /// Over the input's columns.
    pub arguments: Vec<Expr>,
    pub registers: Vec<Register>,
}

pub(super) struct Matched<'a> {
    pub row: RowScope<'a>,
    pub variables: &'a [String],
    /// The variable that the last row is being tried as.
    pub defining: Option<usize>,
    pub tables: &'a mut Tables,
    pub terms: Vec<Term>,
}

/// The row that a navigation lands on, and what it reads there.
struct Landing {
    variable: Option<usize>,
    pick: Pick,
    argument: Expr,
}

impl Matched<'_> {
    fn term(&mut self, term: Term, data_type: DataType) -> Result<Expr, SqlError> {
        let index = place(&mut self.terms, term);
        if index.max(self.tables.registers.len()) >= MAX_TERMS {
            return Err(SqlError::new(format!(
                "a pattern reads at most {MAX_TERMS} values; read fewer"
            )));
        }
        Ok(Expr::column(index, data_type))
    }

    fn row_term(&mut self, landing: Landing, back: usize) -> Result<Expr, SqlError> {
        let Landing { variable, pick, argument } = landing;
        let is_last_row =
            pick == Pick::Last(0) && (variable.is_none() || variable == self.defining);
        let register =
            (!is_last_row).then(|| place(&mut self.tables.registers, Register { variable, pick }));
        let data_type = argument.data_type();
        let argument = place(&mut self.tables.arguments, argument);
        self.term(Term::Row { register, back, argument }, data_type)
    }

    fn one_row(&self) -> OneRow<'_> {
        OneRow { row: self.row, variables: self.variables, variable: None }
    }

    /// `x`, `FIRST(x [, n])` or `LAST(x [, n])`.
    fn landing(&self, node: &ast::Expr) -> Result<Landing, SqlError> {
        let (mut node, mut pick, mut scope) = (node, Pick::Last(0), self.one_row());
        if let ast::Expr::Function(function) = node
            && let call = Call::new(function)?
            && let name @ ("first" | "last") = call.name.text.as_str()
        {
            let offset;
            (node, offset) = with_offset(&call, 0)?;
            pick = if name == "first" { Pick::First(offset) } else { Pick::Last(offset) };
        }
        let argument = bind(node, &mut scope)?;
        Ok(Landing { variable: scope.variable.flatten(), pick, argument })
    }

    fn aggregate(&mut self, call: &Call<'_>) -> Result<Expr, SqlError> {
        let mut scope = self.one_row();
        let measure = call.measure(&mut scope)?;
        let variable = scope.variable.flatten();
        let argument = measure.inputs().pop().map(|input| place(&mut self.tables.arguments, input));
        let is_plain = !call.distinct && call.filter.is_none() && call.over.is_none();
        let pick = Pick::Aggregate(running(&call.name, is_plain)?, argument);
        self.total(Register { variable, pick }, measure.aggregate.data_type())
    }

    fn total(&mut self, register: Register, data_type: DataType) -> Result<Expr, SqlError> {
        let register = place(&mut self.tables.registers, register);
        self.term(Term::Total { register }, data_type)
    }
}

impl Scope for Matched<'_> {
    fn column(&mut self, qualifier: Option<&Ident>, name: &Ident) -> Result<Expr, SqlError> {
        let mut scope = self.one_row();
        let argument = scope.column(qualifier, name)?;
        self.row_term(
            Landing { variable: scope.variable.flatten(), pick: Pick::Last(0), argument },
            0,
        )
    }

    fn special(&mut self, node: &ast::Expr) -> Result<Option<Expr>, SqlError> {
        let ast::Expr::Function(function) = node else { return self.row.special(node) };
        if let Some((count, name)) = counted_variable(function) {
            let register = Register {
                variable: Some(variable(self.variables, name)?),
                pick: Pick::Aggregate(running(&Name::from(count), true)?, None),
            };
            return self.total(register, DataType::Int).map(Some);
        }
        let call = Call::new(function)?;
        let bound = match call.name.text.as_str() {
            "first" | "last" => self.row_term(self.landing(node)?, 0),
            "prev" => {
                let (inner, back) = with_offset(&call, 1)?;
                self.row_term(self.landing(inner)?, back)
            }
            "classifier" if call.arguments.is_empty() => {
                self.total(Register { variable: None, pick: Pick::Classifier }, DataType::Text)
            }
            "next" => Err(call.name.error("NEXT would wait for a row that may never come; add a variable for that row, and use PREV")),
            "match_number" => Err(call.name.error("matches are not numbered; each row of a rule has an id instead")),
            _ if call.is_aggregate() => self.aggregate(&call),
            _ => return self.row.special(node),
        };
        bound.map(Some)
    }
}

/// The form for patterns of the aggregate `name`. A call with DISTINCT, FILTER or OVER is not plain.
fn running(name: &Name, is_plain: bool) -> Result<&'static Running, SqlError> {
    let found =
        running_forms().find(|(known, _)| is_plain && known.eq_ignore_ascii_case(&name.text));
    found.map(|(_, running)| running).ok_or_else(|| {
        let mut names = Vec::from_iter(running_forms().map(|(name, _)| name));
        let (last, others) = (names.pop().unwrap_or_default(), names.join(", "));
        name.error(format!("a pattern has plain {others} and {last}; use one of those"))
    })
}

/// The two names in `count(a.*)`.
fn counted_variable(function: &ast::Function) -> Option<(&Ident, &Ident)> {
    use ast::{FunctionArg::Unnamed, FunctionArgExpr::QualifiedWildcard};
    let ast::FunctionArguments::List(list) = &function.args else { return None };
    let [Unnamed(QualifiedWildcard(name))] = &list.args[..] else { return None };
    let plain =
        function.filter.is_none() && function.over.is_none() && list.duplicate_treatment.is_none();
    let is_count = function.name.to_string().eq_ignore_ascii_case("count");
    Some((function.name.0.last()?.as_ident()?, name.0.last()?.as_ident()?))
        .filter(|_| plain && is_count)
}

fn with_offset<'a>(call: &Call<'a>, default: usize) -> Result<(&'a ast::Expr, usize), SqlError> {
    let plain = !call.distinct && call.filter.is_none() && call.over.is_none();
    match call.arguments[..] {
        [value] if plain => Ok((value, default)),
        [value, offset] if plain => Ok((value, whole_number(offset, 0..=MAX_OFFSET)? as usize)),
        _ => Err(call.name.error(format!("write {0}(x) or {0}(x, rows)", call.name.text))),
    }
}

pub(super) fn variable(variables: &[String], ident: &Ident) -> Result<usize, SqlError> {
    let name = Name::from(ident);
    let found = variables.iter().position(|each| *each == name.text);
    found.ok_or_else(|| name.unknown("pattern variable", variables.iter().map(String::as_str)))
}

/// Binds an expression over a single row, and notes the variable that its columns name.
struct OneRow<'a> {
    row: RowScope<'a>,
    variables: &'a [String],
    /// `None` until a column is met; then its variable, if it names one.
    variable: Option<Option<usize>>,
}

impl Scope for OneRow<'_> {
    fn column(&mut self, qualifier: Option<&Ident>, name: &Ident) -> Result<Expr, SqlError> {
        let named = qualifier.map(|qualifier| variable(self.variables, qualifier)).transpose()?;
        if *self.variable.get_or_insert(named) != named {
            return Err(Name::from(name).error(
                "the columns inside one call must all name the same variable; use a call for each",
            ));
        }
        self.row.column(None, name)
    }
}
