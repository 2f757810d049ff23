//! What a predicate says about one field, so that a query can look its keys up instead of scanning.

use super::logic::Logic;
use super::{Comparison, Expr, Operation};
use crate::value::Value;

/// What is known of a step's result.
#[derive(Clone)]
enum Fact {
    IsTheField,
    /// It is true only if the field has one of these values, which are sorted.
    TrueOnlyFor(Vec<Value>),
    Nothing,
}

impl Expr {
    /// If this predicate can hold only when field `column` has one of a few values, those values:
    /// sorted, each once, in the field's type or NULL. It need not hold for all of them.
    pub fn allowed_values(&self, column: usize) -> Option<Vec<Value>> {
        let fact = self.run(
            |index, _| if index == column { Fact::IsTheField } else { Fact::Nothing },
            |value, _| match value {
                Value::Null | Value::Bool(false) => Fact::TrueOnlyFor(Vec::new()),
                _ => Fact::Nothing,
            },
            |operation, operands, _| deduce(operation, operands),
        );
        let Fact::TrueOnlyFor(mut values) = fact else { return None };
        values.retain(|value| !matches!(value, Value::Int(wide) if i64::try_from(*wide).is_err()));
        Some(values)
    }

    /// Bounds, both included, outside which the number in field `column` fails this predicate.
    pub fn allowed_range(&self, column: usize) -> Option<(f64, f64)> {
        use Comparison::{Greater, GreaterOrEqual, Less, LessOrEqual};
        const ALL: (f64, f64) = (f64::NEG_INFINITY, f64::INFINITY);
        // Each step gives whether it is the field itself, and the range in which it can be true.
        let (_, range) = self.run(
            |index, _| (index == column, ALL),
            |_, _| (false, ALL),
            |operation, operands, _| match (operation, operands) {
                (Operation::CompareWith(comparison, value), [(true, _)]) => {
                    match (comparison, value.as_f64()) {
                        (Greater | GreaterOrEqual, Some(low)) => (false, (low, ALL.1)),
                        (Less | LessOrEqual, Some(high)) => (false, (ALL.0, high)),
                        _ => (false, ALL),
                    }
                }
                (Operation::Logic(Logic::And), [(_, left), (_, right)]) => {
                    (false, (left.0.max(right.0), left.1.min(right.1)))
                }
                _ => (false, ALL),
            },
        );
        (range != ALL).then_some(range)
    }
}

fn deduce(operation: &Operation, operands: &[Fact]) -> Fact {
    use Fact::{IsTheField, Nothing, TrueOnlyFor};
    match (operation, operands) {
        (Operation::CompareWith(Comparison::Equal, value), [IsTheField]) => {
            TrueOnlyFor(vec![value.clone()])
        }
        (Operation::In(list), [IsTheField]) => TrueOnlyFor(list.to_vec()),
        (Operation::Logic(Logic::IsNull), [IsTheField]) => TrueOnlyFor(vec![Value::Null]),
        (Operation::Logic(Logic::And), [TrueOnlyFor(left), TrueOnlyFor(right)]) => {
            let in_right =
                |value: &&Value| right.binary_search_by(|item| item.order(value)).is_ok();
            TrueOnlyFor(left.iter().filter(in_right).cloned().collect())
        }
        (
            Operation::Logic(Logic::And),
            [known @ TrueOnlyFor(_), _] | [_, known @ TrueOnlyFor(_)],
        )
        | (Operation::Logic(Logic::IsTrue), [known @ TrueOnlyFor(_)]) => known.clone(),
        (Operation::Logic(Logic::Or), [TrueOnlyFor(left), TrueOnlyFor(right)]) => {
            let mut either = [&left[..], right].concat();
            either.sort_by(Value::order);
            either.dedup();
            TrueOnlyFor(either)
        }
        _ => Nothing,
    }
}
