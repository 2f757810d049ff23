//! Three-valued logic, in which NULL means "unknown".

use std::sync::Arc;

use super::kernel::{booleans, map, rows_that_are, validity, with_validity, zip};
use super::{Built, Expr, Operation};
use crate::batch::{Column, Values};
use crate::value::{DataType, Value};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Logic {
    And,
    Or,
    Not,
    IsTrue,
    IsNull,
}

#[expect(clippy::should_implement_trait, reason = "named after the SQL that they build")]
impl Expr {
    pub fn and(self, right: Self) -> Built {
        Logic::And.over([self, right])
    }

    pub fn or(self, right: Self) -> Built {
        Logic::Or.over([self, right])
    }

    pub fn not(self) -> Built {
        Logic::Not.over([self])
    }

    pub fn is_true(self) -> Built {
        Logic::IsTrue.over([self])
    }

    pub fn is_null(self) -> Built {
        Self::apply(Operation::Logic(Logic::IsNull), [self], DataType::Bool)
    }
}

impl Logic {
    fn over(self, operands: impl IntoIterator<Item = Expr>) -> Built {
        let operands: Result<Vec<_>, _> =
            operands.into_iter().map(|operand| operand.coerce(DataType::Bool)).collect();
        Expr::apply(Operation::Logic(self), operands?, DataType::Bool)
    }

    /// The value that settles AND or OR by itself, whatever the other side is.
    fn decisive(self) -> bool {
        self == Self::Or
    }

    pub(super) fn row(self, operands: &[Value]) -> Value {
        let decisive = Value::Bool(self.decisive());
        match (self, &operands[0]) {
            (Self::IsNull, value) => Value::Bool(value.is_null()),
            (Self::IsTrue, value) => Value::Bool(*value == Value::Bool(true)),
            (Self::And | Self::Or, _) if operands.contains(&decisive) => decisive,
            _ if operands.contains(&Value::Null) => Value::Null,
            (Self::Not, value) => Value::Bool(*value == Value::Bool(false)),
            (Self::And | Self::Or, value) => value.clone(),
        }
    }

    pub(super) fn batch(self, operands: &[Arc<Column>]) -> Column {
        let first = &operands[0];
        match self {
            Self::IsNull => booleans(map(&validity(first), |valid| !valid)),
            Self::IsTrue => booleans(rows_that_are(true, first)),
            Self::Not => {
                Column { valid: first.valid.clone(), ..booleans(rows_that_are(false, first)) }
            }
            Self::And | Self::Or => {
                let (second, decisive) = (&operands[1], self.decisive());
                let [left, right] = [first, second].map(|side| rows_that_are(decisive, side));
                let settled = zip(&left, &right, |left, right| left | right);
                let values = map(&settled, |settled| settled == decisive);
                if first.valid.is_none() && second.valid.is_none() {
                    return booleans(values);
                }
                let known = zip(&validity(first), &validity(second), |left, right| left & right);
                with_validity(
                    Values::Bool(values),
                    zip(&known, &settled, |known, settled| known | settled),
                )
            }
        }
    }
}
