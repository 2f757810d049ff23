//! Plans MATCH_RECOGNIZE.

use cougar_sql::expr::Expr;
use cougar_sql::value::{DataType, Field, Value};
use cougar_sql::{Name, SqlError, bind, condition, start};
use sqlparser::ast::{self, AfterMatchSkip, RowsPerMatch, TableFactor};

use super::{Planner, refusal};
use crate::plan::program::{Instruction, Program};
use crate::plan::scope::{Relation, RowScope};
use crate::plan::terms::{Matched, Pick, Register, Tables, Term, variable};
use crate::plan::window::place;
use crate::plan::{OperatorPlan, Plan, Stage, TIME_COLUMN};

#[derive(Debug, Clone, PartialEq)]
pub struct Pattern {
    /// Columns of the input.
    pub partition: Vec<Expr>,
    /// What is kept of each row, over the input's columns.
    pub arguments: Vec<Expr>,
    pub instructions: Vec<Instruction>,
    pub variables: Vec<String>,
    /// For each variable.
    pub definitions: Vec<Definition>,
    /// The partition's columns, then the measures.
    pub outputs: Vec<Definition>,
    pub registers: Vec<Register>,
    /// The definitions read only the first this many registers.
    pub deciding_registers: usize,
    pub skip: Skip,
    /// The most that a match's last row may come after its first.
    pub within_micros: Option<i64>,
    /// The output that orders the matches, unless the time of their last rows does.
    pub ordered_by: Option<usize>,
    /// The argument that is the row's time.
    time: Option<usize>,
}

impl Pattern {
    pub(in crate::plan) fn is_time_of_a_row(&self, output: usize) -> bool {
        let Definition { expr, terms } = &self.outputs[output];
        matches!(expr.as_column().map(|term| terms[term]),
            Some(Term::Row { argument, .. }) if Some(argument) == self.time)
    }
}

/// An expression, and the terms that its columns stand for.
#[derive(Debug, Clone, PartialEq)]
pub struct Definition {
    pub expr: Expr,
    pub terms: Vec<Term>,
}

/// Where the search goes on after a match. It always moves at least one row.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Skip {
    PastLastRow,
    ToNextRow,
    /// To the row that this register picks.
    To(usize),
}

impl Pattern {
    /// The most rows that PREV looks back.
    pub fn depth(&self) -> usize {
        let terms = self.definitions.iter().chain(&self.outputs).flat_map(|each| &each.terms);
        terms
            .map(|term| if let Term::Row { back, .. } = term { *back } else { 0 })
            .max()
            .unwrap_or(0)
    }

    /// Orders the matches by the row that gives the output its time.
    pub(super) fn follow_output_time(&mut self, stage: &Stage) -> Result<(), &'static str> {
        let time = stage.columns.iter().find(|column| column.name == TIME_COLUMN);
        let [output] = time.map_or(Vec::new(), |time| time.expr.columns())[..] else {
            return Ok(());
        };
        let Definition { expr, terms } = &self.outputs[output];
        let (Some(_), [Term::Row { register: Some(register), back: 0, argument }]) =
            (expr.as_column(), &terms[..])
        else {
            return Ok(());
        };
        let is_last_row = match self.registers[*register] {
            Register { variable: Some(variable), pick: Pick::Last(0) } => {
                self.always_ends_in(variable)
            }
            _ => false,
        };
        if Some(*argument) != self.time || is_last_row {
            return Ok(());
        }
        self.ordered_by = Some(output);
        self.within_micros.map(drop).ok_or(
            "matches timed by an earlier row could wait for ever for their turn; use LAST(ts) AS ts, or add WITH (within = '1m')",
        )
    }

    fn always_ends_in(&self, variable: usize) -> bool {
        // Jumps back land on forks that come before a row, so one pass from the end settles all but
        // those, and a second pass settles them.
        let mut accepts = vec![false; self.instructions.len()];
        for index in (0..accepts.len()).rev().cycle().take(2 * self.instructions.len()) {
            accepts[index] = match self.instructions[index] {
                Instruction::Accept => true,
                Instruction::Take(_) => false,
                Instruction::Jump(to) => accepts[to],
                Instruction::Fork(first, second) => accepts[first] || accepts[second],
            };
        }
        let mut steps = self.instructions.iter().zip(&accepts[1..]);
        !steps.any(|(step, ends)| {
            *ends && matches!(step, Instruction::Take(other) if *other != variable)
        })
    }
}

pub(super) fn plan(
    planner: Planner<'_>,
    factor: &TableFactor,
) -> Result<(Plan, Relation), SqlError> {
    let TableFactor::MatchRecognize {
        table,
        partition_by,
        order_by,
        measures,
        rows_per_match,
        after_match_skip,
        pattern,
        symbols,
        ..
    } = factor
    else {
        return Err(refusal(factor, "expected MATCH_RECOGNIZE"));
    };
    let (input, relation) = planner.input(table)?;
    let mut row = RowScope::of(std::slice::from_ref(&relation));
    row.order(order_by)?;
    if matches!(rows_per_match, Some(RowsPerMatch::AllRows(_))) {
        return Err(refusal(
            &**table,
            "a rule gives ONE ROW PER MATCH; put what you need in MEASURES",
        ));
    }
    let Program { instructions, variables, fixed_length } =
        Program::compile(pattern).map_err(|cause| refusal(&**table, cause))?;
    if !fixed_length && planner.options.within_micros.is_none() {
        return Err(refusal(
            &**table,
            "a match of this pattern could stay open for ever; bound it, as in WITH (within = '60s')",
        ));
    }

    let mut tables = Tables::default();
    let define = |node: &ast::Expr, defining: Option<usize>, tables: &mut Tables| {
        let mut scope = Matched { row, variables: &variables, defining, tables, terms: Vec::new() };
        let expr =
            if defining.is_some() { condition(node, &mut scope) } else { bind(node, &mut scope) }?;
        Ok::<_, SqlError>(Definition { expr, terms: scope.terms })
    };
    let always =
        Definition { expr: Expr::constant(Value::Bool(true), DataType::Bool), terms: Vec::new() };
    let mut definitions = vec![always; variables.len()];
    let defined: Vec<Name> = symbols.iter().map(|each| Name::from(&each.symbol)).collect();
    Name::all_different(&defined, "variable", "define it once")?;
    for ast::SymbolDefinition { symbol, definition } in symbols {
        let defining = variable(&variables, symbol)?;
        definitions[defining] = define(definition, Some(defining), &mut tables)?;
    }
    let deciding_registers = tables.registers.len();

    let (mut names, mut outputs) = (Vec::new(), Vec::new());
    for key in partition_by {
        let column = match key {
            ast::Expr::Identifier(name) => Some(name),
            ast::Expr::CompoundIdentifier(parts) => parts.last(),
            _ => None,
        };
        let unnamed = || {
            SqlError::at(
                start(key),
                "a pattern is partitioned by columns; compute this one in a subquery",
            )
        };
        let column = column.ok_or_else(unnamed)?;
        names.push(column.into());
        outputs.push(define(&ast::Expr::Identifier(column.clone()), None, &mut tables)?);
    }
    for ast::Measure { expr, alias } in measures {
        names.push(alias.into());
        outputs.push(define(expr, None, &mut tables)?);
    }
    Name::all_different(&names, "column", "rename one")?;
    if names.is_empty() {
        return Err(refusal(&**table, "a match has no columns; add MEASURES LAST(ts) AS ts"));
    }
    let mut skip_to = |name, pick| {
        let register = Register { variable: Some(variable(&variables, name)?), pick };
        Ok::<_, SqlError>(Skip::To(place(&mut tables.registers, register)))
    };
    let skip = match after_match_skip {
        None | Some(AfterMatchSkip::PastLastRow) => Skip::PastLastRow,
        Some(AfterMatchSkip::ToNextRow) => Skip::ToNextRow,
        Some(AfterMatchSkip::ToFirst(name)) => skip_to(name, Pick::First(0))?,
        Some(AfterMatchSkip::ToLast(name)) => skip_to(name, Pick::Last(0))?,
    };

    let field = |(name, output): (Name, &Definition)| Field {
        name: name.text,
        data_type: output.expr.data_type(),
    };
    let fields = names.into_iter().zip(&outputs).map(field).collect();
    let is_time = |argument: &Expr| {
        argument.as_column().is_some_and(|column| Some(column) == relation.time())
    };
    let pattern = Pattern {
        partition: partition_by.iter().map(|key| bind(key, &mut row)).collect::<Result<_, _>>()?,
        time: tables.arguments.iter().position(is_time),
        arguments: tables.arguments,
        registers: tables.registers,
        within_micros: planner.options.within_micros,
        ordered_by: None,
        instructions,
        variables,
        definitions,
        outputs,
        deciding_registers,
        skip,
    };
    let plan = Plan {
        inputs: vec![input],
        operator: OperatorPlan::Pattern(Box::new(pattern)),
        stages: Vec::new(),
    };
    Ok((plan, Relation::new(fields, Vec::new())))
}
