//! Comparisons, IN and BETWEEN. Text is ordered by its bytes.

use std::cmp::Ordering;

use super::kernel::{map, mistyped, zip};
use super::{Built, Expr, Operation, TimeKind};
use crate::batch::{Texts, Values};
use crate::value::{DataType, Value};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Expr {
    pub fn compare(self, comparison: Comparison, right: Self) -> Built {
        let data_type = Self::common_type([&self, &right])?;
        let kind = TimeKind::common([&self, &right]);
        let (left, right) = (self.coerce_as(data_type, kind)?, right.coerce_as(data_type, kind)?);
        let (comparison, constant, operand) = match (left.as_constant(), right.as_constant()) {
            (_, Some(constant)) => (comparison, constant.clone(), left),
            (Some(constant), _) => (comparison.mirrored(), constant.clone(), right),
            _ => return Self::apply(Operation::Compare(comparison), [left, right], DataType::Bool),
        };
        if constant.is_null() {
            return Ok(Self::constant(Value::Null, DataType::Bool));
        }
        Self::apply(Operation::CompareWith(comparison, constant), [operand], DataType::Bool)
    }

    pub fn between(self, low: Self, high: Self) -> Built {
        let above = self.clone().compare(Comparison::GreaterOrEqual, low)?;
        above.and(self.compare(Comparison::LessOrEqual, high)?)
    }

    /// `IS NOT DISTINCT FROM`: equality under which NULL is a value like any other.
    pub fn same_as(self, right: Self) -> Built {
        let both_null = self.clone().is_null()?.and(right.clone().is_null()?)?;
        self.compare(Comparison::Equal, right)?.is_true()?.or(both_null)
    }

    pub fn in_list(self, list: Vec<Self>) -> Built {
        let data_type = Self::common_type([&self].into_iter().chain(&list))?;
        let kind = TimeKind::common([&self].into_iter().chain(&list));
        let operand = self.coerce_as(data_type, kind)?;
        let (mut constants, mut others) = (Vec::new(), Vec::new());
        for item in list {
            let item = item.coerce_as(data_type, kind)?;
            match item.as_constant() {
                Some(value) if !value.is_null() => constants.push(value.clone()),
                _ => others.push(item),
            }
        }
        constants.sort_by(Value::order);
        constants.dedup();
        let listed =
            Self::apply(Operation::In(constants.into()), [operand.clone()], DataType::Bool)?;
        others.into_iter().try_fold(listed, |found, item| {
            found.or(operand.clone().compare(Comparison::Equal, item)?)
        })
    }
}

impl Comparison {
    /// The same test with its sides swapped.
    pub(super) fn mirrored(self) -> Self {
        match self {
            Self::Equal | Self::NotEqual => self,
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
        }
    }

    #[inline]
    pub(super) fn holds(self, order: Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
        }
    }

    fn test<T: Copy + PartialOrd>(self, left: &[T], right: &[T]) -> Vec<bool> {
        match self {
            Self::Equal => zip(left, right, |a, b| a == b),
            Self::NotEqual => zip(left, right, |a, b| a != b),
            Self::Less => zip(left, right, |a, b| a < b),
            Self::LessOrEqual => zip(left, right, |a, b| a <= b),
            Self::Greater => zip(left, right, |a, b| a > b),
            Self::GreaterOrEqual => zip(left, right, |a, b| a >= b),
        }
    }

    pub(super) fn batch(self, left: &Values, right: &Values) -> Vec<bool> {
        use Values::{Bool, Float, Int, Text, Time};
        match (left, right) {
            (Bool(left), Bool(right)) => self.test(left, right),
            (Int(left), Int(right)) | (Time(left), Time(right)) => self.test(left, right),
            (Float(left), Float(right)) => self.test(left, right),
            (Text(left), Text(right)) => zip(&left.codes, &right.codes, |a, b| {
                self.holds(left.dictionary.bytes(a).cmp(right.dictionary.bytes(b)))
            }),
            _ => mistyped(),
        }
    }

    pub(super) fn batch_with(self, values: &Values, constant: &Value) -> Vec<bool> {
        match (values, constant) {
            (Values::Bool(all), Value::Bool(constant)) => self.test(all, &[*constant]),
            (Values::Int(all), Value::Int(constant)) => match i64::try_from(*constant) {
                Ok(constant) => self.test(all, &[constant]),
                Err(_) => vec![self.holds(0.cmp(constant)); all.len()],
            },
            (Values::Float(all), Value::Float(constant)) => self.test(all, &[*constant]),
            (Values::Time(all), Value::Time(constant)) => self.test(all, &[*constant]),
            (Values::Text(all), Value::Text(constant)) => {
                test_entries(all, |entry| self.holds(entry.cmp(constant)))
            }
            _ => mistyped(),
        }
    }
}

/// Tests each dictionary entry once, and gives each row its entry's answer.
fn test_entries(texts: &Texts, test: impl Fn(&str) -> bool) -> Vec<bool> {
    let answers: Vec<bool> = texts.dictionary.iter().map(test).collect();
    map(&texts.codes, |code| answers[code as usize])
}

/// Which rows are in the sorted `list`.
pub(super) fn members(values: &Values, list: &[Value]) -> Vec<bool> {
    fn sorted<'a, T>(list: &'a [Value], typed: impl Fn(&'a Value) -> Option<T>) -> Vec<T> {
        list.iter().filter_map(typed).collect()
    }
    let has = |value: Value| list.binary_search_by(|item| item.order(&value)).is_ok();
    match values {
        // A subquery's list can be so long that a typed copy for each batch would cost more than it saves.
        Values::Int(all) if list.len() > all.len() => map(all, |it| has(Value::Int(it.into()))),
        Values::Time(all) if list.len() > all.len() => map(all, |it| has(Value::Time(it))),
        Values::Float(all) if list.len() > all.len() => map(all, |it| has(Value::Float(it))),
        Values::Text(all) if list.len() > all.codes.len() => {
            test_entries(all, |entry| has(Value::Text(entry.into())))
        }
        Values::Bool(all) => {
            let answers = [false, true].map(|value| list.contains(&Value::Bool(value)));
            map(all, |value| answers[usize::from(value)])
        }
        Values::Int(all) | Values::Time(all) => {
            let list = sorted(list, |item| match *item {
                Value::Int(item) => i64::try_from(item).ok(),
                Value::Time(item) => Some(item),
                _ => None,
            });
            map(all, |value| list.binary_search(&value).is_ok())
        }
        Values::Float(all) => {
            let list = sorted(list, Value::as_f64);
            map(all, |value| list.get(list.partition_point(|item| *item < value)) == Some(&value))
        }
        Values::Text(all) => {
            let list = sorted(list, |item| match item {
                Value::Text(item) => Some(item.as_str()),
                _ => None,
            });
            test_entries(all, |entry| list.binary_search(&entry).is_ok())
        }
    }
}
