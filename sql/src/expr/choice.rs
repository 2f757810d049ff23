//! Operations that pick one of two values in each row. A longer CASE or `coalesce` is a chain of
//! them, so only a few columns exist at a time.

use std::sync::Arc;

use super::compare::Comparison;
use super::dictionary::Dictionary;
use super::kernel::{map, mistyped, rows_that_are, validity, with_validity, zip};
use super::{Built, Expr, Operation, TimeKind};
use crate::batch::{Column, Texts, Values};
use crate::value::{DataType, Value};

/// When the second operand is taken instead of the first.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Choice {
    /// When a third is true.
    When,
    Coalesce,
    Greatest,
    Least,
}

impl Expr {
    /// A CASE, from its conditions with their results.
    pub fn case(branches: Vec<(Self, Self)>, otherwise: Self) -> Built {
        let results = branches.iter().map(|(_, result)| result).chain([&otherwise]);
        let (data_type, kind) = (Self::common_type(results.clone())?, TimeKind::common(results));
        let chosen = branches.into_iter().try_rfold(
            otherwise.coerce_as(data_type, kind)?,
            |later, (condition, result)| {
                let operands =
                    [later, result.coerce_as(data_type, kind)?, condition.coerce(DataType::Bool)?];
                Self::apply(Operation::Choice(Choice::When), operands, data_type)
            },
        );
        Ok(chosen?.with_time_kind(kind))
    }
}

impl Choice {
    pub(super) fn among(self, operands: Vec<Expr>) -> Built {
        let (data_type, kind) = (Expr::common_type(&operands)?, TimeKind::common(&operands));
        let operands = operands.into_iter().map(|operand| operand.coerce_as(data_type, kind));
        let chosen = operands.reduce(|first, second| {
            Expr::apply(Operation::Choice(self), [first?, second?], data_type)
        });
        Ok(chosen
            .unwrap_or_else(|| Ok(Expr::constant(Value::Null, data_type)))?
            .with_time_kind(kind))
    }

    fn comparison(self) -> Comparison {
        if self == Self::Greatest { Comparison::Greater } else { Comparison::Less }
    }

    pub(super) fn row(self, operands: &[Value]) -> Value {
        let (first, second) = (&operands[0], &operands[1]);
        let take_second = match self {
            Self::When => operands[2] == Value::Bool(true),
            Self::Coalesce => first.is_null(),
            Self::Greatest | Self::Least => {
                first.is_null() || !second.is_null() && self.comparison().holds(second.order(first))
            }
        };
        if take_second { second } else { first }.clone()
    }

    pub(super) fn batch(self, operands: &[Arc<Column>]) -> Column {
        use Values::{Bool, Float, Int, Text, Time};
        let (first, second) = (&operands[0], &operands[1]);
        let (first_valid, second_valid) = (validity(first), validity(second));
        let take_second = match self {
            Self::When => rows_that_are(true, &operands[2]),
            Self::Coalesce => map(&first_valid, |valid| !valid),
            Self::Greatest | Self::Least => {
                let beats = self.comparison().batch(&second.values, &first.values);
                let beats = zip(&beats, &second_valid, |beats, valid| beats & valid);
                zip(&beats, &first_valid, |beats, valid| beats | !valid)
            }
        };
        let values = match (&first.values, &second.values) {
            (Bool(first), Bool(second)) => Bool(pick(first, second, &take_second)),
            (Int(first), Int(second)) => Int(pick(first, second, &take_second)),
            (Float(first), Float(second)) => Float(pick(first, second, &take_second)),
            (Time(first), Time(second)) => Time(pick(first, second, &take_second)),
            (Text(first), Text(second)) => pick_texts(first, second, &take_second),
            _ => mistyped(),
        };
        with_validity(values, pick(&first_valid, &second_valid, &take_second))
    }
}

fn pick<T: Copy>(first: &[T], second: &[T], take_second: &[bool]) -> Vec<T> {
    let rows = first.iter().zip(second).zip(take_second);
    rows.map(|((first, second), take)| if *take { *second } else { *first }).collect()
}

/// Copies only the entries that are picked, each once.
fn pick_texts(first: &Texts, second: &Texts, take_second: &[bool]) -> Values {
    let boundary = first.dictionary.len() as u32;
    let mut codes = pick(&first.codes, &map(&second.codes, |code| boundary + code), take_second);
    let mut dictionary = Dictionary::default();
    let mut new_codes = vec![None; first.dictionary.len() + second.dictionary.len()];
    for code in &mut codes {
        let old = *code;
        *code = *new_codes[old as usize].get_or_insert_with(|| {
            dictionary.code(match old.checked_sub(boundary) {
                None => first.dictionary.get(old),
                Some(old) => second.dictionary.get(old),
            })
        });
    }
    dictionary.into_values(codes)
}
