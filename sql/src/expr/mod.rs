//! Bound, typed expressions, evaluated a batch at a time or for one row.
//!
//! An expression is a flat list of steps in postfix order rather than a tree, so nothing that is
//! done to one recurses, however long it is. No step can fail: what PostgreSQL would refuse at run
//! time is NULL here. That is also why every branch of a CASE may be worked out for every row.

mod allowed;
mod arithmetic;
mod cast;
mod choice;
mod compare;
mod dictionary;
pub mod function;
pub(crate) mod kernel;
mod logic;
mod parts;
mod time_kind;
mod time_use;

use std::sync::Arc;

pub use arithmetic::Arithmetic;
use choice::Choice;
pub use compare::Comparison;
use function::{Call, Math};
use logic::Logic;
pub use time_kind::TimeKind;
pub use time_use::{Grain, TimeUse, Width};

use crate::batch::Column;
use crate::value::{DataType, Value};

/// The longest text constant, and how far `||` and `regexp_replace` may grow a text.
pub const MAX_TEXT_BYTES: usize = 32 << 10;

/// Twice the limit on tokens. Only forms that repeat an operand, such as BETWEEN, can reach it.
const MAX_STEPS: usize = 20_000;

/// An expression, or why its operands do not fit it.
pub type Built = Result<Expr, String>;

/// An expression that refers to the fields of its scope by index.
#[derive(Debug, Clone, PartialEq)]
pub struct Expr {
    steps: Vec<Step>,
    data_type: DataType,
    time_kind: TimeKind,
}

#[derive(Debug, Clone, PartialEq)]
enum Step {
    Column(usize, DataType),
    Constant(Value, DataType),
    /// Replaces the latest `operands` results with one.
    Apply {
        operation: Operation,
        operands: usize,
        data_type: DataType,
    },
}

impl Expr {
    pub fn column(index: usize, data_type: DataType) -> Self {
        Self {
            steps: vec![Step::Column(index, data_type)],
            data_type,
            time_kind: TimeKind::Instant,
        }
    }

    pub fn constant(value: Value, data_type: DataType) -> Self {
        Self {
            steps: vec![Step::Constant(value, data_type)],
            data_type,
            time_kind: TimeKind::Instant,
        }
    }

    pub fn data_type(&self) -> DataType {
        self.data_type
    }

    pub fn as_column(&self) -> Option<usize> {
        match self.steps[..] {
            [Step::Column(index, _)] => Some(index),
            _ => None,
        }
    }

    pub fn as_constant(&self) -> Option<&Value> {
        match &self.steps[..] {
            [Step::Constant(value, _)] => Some(value),
            _ => None,
        }
    }

    /// The fields that it reads, in ascending order.
    pub fn columns(&self) -> Vec<usize> {
        let index = |step: &Step| match step {
            Step::Column(index, _) => Some(*index),
            _ => None,
        };
        let mut columns: Vec<usize> = self.steps.iter().filter_map(index).collect();
        columns.sort_unstable();
        columns.dedup();
        columns
    }

    /// The same over a scope whose fields have moved.
    pub fn renumbered(mut self, moved: impl Fn(usize) -> usize) -> Self {
        for step in &mut self.steps {
            if let Step::Column(index, _) = step {
                *index = moved(*index);
            }
        }
        self
    }

    /// The value in each of `rows` rows. A field past the end of `columns` is NULL, as is an
    /// integer that overflows 64 bits.
    pub fn eval(&self, columns: &[Arc<Column>], rows: usize) -> Arc<Column> {
        let nulls = |data_type| Arc::new(Column::nulls(data_type, rows));
        let field = |index: usize, data_type| {
            columns.get(index).map_or_else(|| nulls(data_type), Arc::clone)
        };
        if let Some(index) = self.as_column() {
            return field(index, self.data_type);
        }
        if rows == 0 {
            return nulls(self.data_type);
        }
        let result = self.run(
            field,
            |value, data_type| match Column::from_values(data_type, [value.clone()]) {
                one_row if one_row.is_valid(0) => Arc::new(one_row),
                _ => nulls(data_type),
            },
            |operation, operands, data_type| Arc::new(operation.batch(operands, data_type, rows)),
        );
        kernel::spread(&result, rows)
    }

    /// The value for one row. Integers have 128 bits here, for arithmetic over sums.
    pub fn eval_row(&self, row: &[Value]) -> Value {
        let field = |index: usize, _| row.get(index).cloned().unwrap_or_default();
        match self.as_column() {
            Some(index) => field(index, self.data_type),
            None => self.run(field, |value, _| value.clone(), Operation::row),
        }
    }

    /// Works through the steps with results of any kind: columns, values, or facts about them.
    fn run<T>(
        &self,
        field: impl Fn(usize, DataType) -> T,
        constant: impl Fn(&Value, DataType) -> T,
        apply: impl Fn(&Operation, &[T], DataType) -> T,
    ) -> T {
        let mut stack = Vec::with_capacity(4);
        for step in &self.steps {
            let result = match step {
                Step::Column(index, data_type) => field(*index, *data_type),
                Step::Constant(value, data_type) => constant(value, *data_type),
                Step::Apply { operation, operands, data_type } => {
                    let first = stack.len() - operands;
                    let result = apply(operation, &stack[first..], *data_type);
                    stack.truncate(first);
                    result
                }
            };
            stack.push(result);
        }
        stack.pop().expect("an expression has a step")
    }

    /// `operation` over operands whose types fit it. Constants are worked out here and now, so
    /// every remaining operation has an operand with a value for each row.
    fn apply(operation: Operation, operands: impl Into<Vec<Self>>, data_type: DataType) -> Built {
        let operands: Vec<Self> = operands.into();
        let constants: Option<Vec<Value>> =
            operands.iter().map(|operand| operand.as_constant().cloned()).collect();
        if let Some(values) = constants {
            return Ok(Self::constant(operation.row(&values, data_type), data_type));
        }
        let last = Step::Apply { operation, operands: operands.len(), data_type };
        let mut parts = operands.into_iter().map(|operand| operand.steps);
        let mut steps = parts.next().unwrap_or_default();
        steps.extend(parts.flatten().chain([last]));
        let applied = Self { steps, data_type, time_kind: TimeKind::Instant };
        applied.check_copies(1)?;
        Ok(applied)
    }

    /// Refuses before `copies` of this make an expression too large.
    pub fn check_copies(&self, copies: usize) -> Result<(), String> {
        if self.steps.len() * copies > MAX_STEPS {
            return Err(format!("this expression takes over {MAX_STEPS} steps; simplify it"));
        }
        Ok(())
    }
}

/// What a step does. Each operation has a form for one row, which is the reference, and a form for
/// a batch, which picks a typed loop once.
#[derive(Debug, Clone, PartialEq)]
enum Operation {
    Arithmetic(Arithmetic),
    Math(Math),
    /// A cast among numbers and booleans. Casts to and from text are calls.
    Convert,
    Compare(Comparison),
    /// A comparison with a constant that is not NULL.
    CompareWith(Comparison, Value),
    /// Membership in a sorted list with no NULL.
    In(Arc<[Value]>),
    Logic(Logic),
    Choice(Choice),
    Call(Call),
}

impl Operation {
    fn row(&self, operands: &[Value], data_type: DataType) -> Value {
        let first = &operands[0];
        match self {
            Self::Logic(logic) => logic.row(operands),
            Self::Choice(choice) => choice.row(operands),
            _ if operands.iter().any(Value::is_null) => Value::Null,
            Self::Arithmetic(arithmetic) => arithmetic.row(first, &operands[1]),
            Self::Math(math) => math.row(operands),
            Self::Convert => cast::convert_row(first, data_type),
            Self::Compare(comparison) => Value::Bool(comparison.holds(first.order(&operands[1]))),
            Self::CompareWith(comparison, constant) => {
                Value::Bool(comparison.holds(first.order(constant)))
            }
            Self::In(list) => Value::Bool(list.binary_search_by(|item| item.order(first)).is_ok()),
            Self::Call(call) => call.row(operands),
        }
    }

    /// An operand has `rows` rows, or is a constant: one row, which is not NULL.
    fn batch(&self, operands: &[Arc<Column>], data_type: DataType, rows: usize) -> Column {
        let spread =
            || -> Vec<_> { operands.iter().map(|one| kernel::spread(one, rows)).collect() };
        let first = &operands[0].values;
        let mut result = match self {
            Self::Logic(logic) => return logic.batch(&spread()),
            Self::Choice(choice) => return choice.batch(&spread()),
            Self::Arithmetic(arithmetic) => arithmetic.batch(first, &operands[1].values),
            Self::Math(math) => math.batch(operands),
            Self::Convert => cast::convert_batch(first, data_type),
            Self::Compare(comparison) => {
                kernel::booleans(comparison.batch(first, &operands[1].values))
            }
            Self::CompareWith(comparison, constant) => {
                kernel::booleans(comparison.batch_with(first, constant))
            }
            Self::In(list) => kernel::booleans(compare::members(first, list)),
            Self::Call(call) => call.batch(operands, data_type, rows),
        };
        operands.iter().for_each(|operand| kernel::inherit_nulls(&mut result, operand));
        result
    }
}
