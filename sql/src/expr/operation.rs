//! The operations that expressions are made of. Each has a form for one row, which is the
//! reference, and a form for a batch, which picks a typed loop once.

use std::sync::Arc;

use super::arithmetic::Arithmetic;
use super::choice::Choice;
use super::compare::{self, Comparison};
use super::function::{Call, Math};
use super::logic::Logic;
use super::{cast, kernel};
use crate::batch::Column;
use crate::value::{DataType, Value};

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Operation {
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
    pub(super) fn row(&self, operands: &[Value], data_type: DataType) -> Value {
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
    pub(super) fn batch(
        &self,
        operands: &[Arc<Column>],
        data_type: DataType,
        rows: usize,
    ) -> Column {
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
