//! Takes expressions apart and puts them together again, for a planner.

use std::sync::Arc;

use super::logic::Logic;
use super::{Arithmetic, Built, Choice, Comparison, Expr, Operation, Step, TimeKind};
use crate::value::{DataType, Value};

impl Expr {
    /// How many steps it takes.
    pub fn size(&self) -> usize {
        self.steps.len()
    }

    /// The last operation and its operands, if it has two.
    fn as_binary(&self) -> Option<(&Operation, [Self; 2])> {
        let (Step::Apply { operation, operands: 2, .. }, both) = self.steps.split_last()? else {
            return None;
        };
        let (left, right) = both.split_at(start_of_last(both));
        Some((operation, [left, right].map(Self::of_steps)))
    }

    fn of_steps(steps: &[Step]) -> Self {
        let (Step::Column(_, data_type)
        | Step::Constant(_, data_type)
        | Step::Apply { data_type, .. }) = steps[steps.len() - 1];
        Self { steps: steps.to_vec(), data_type, time_kind: TimeKind::Instant }
    }

    /// The conditions that AND joins in it, in order.
    pub fn conjuncts(&self) -> Vec<Self> {
        let (mut conjuncts, mut unsplit) = (Vec::new(), vec![&self.steps[..]]);
        while let Some(steps) = unsplit.pop() {
            match steps.split_last() {
                Some((Step::Apply { operation: Operation::Logic(Logic::And), .. }, both)) => {
                    let (left, right) = both.split_at(start_of_last(both));
                    unsplit.extend([right, left]);
                }
                _ => conjuncts.push(Self::of_steps(steps)),
            }
        }
        conjuncts
    }

    /// Joins conditions with AND: into one, unless that would be too large.
    pub fn all_of(conditions: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut joined: Vec<Self> = Vec::new();
        for condition in conditions {
            match joined.last_mut().map(|last| (last.clone().and(condition.clone()), last)) {
                Some((Ok(both), last)) => *last = both,
                _ => joined.push(condition),
            }
        }
        joined
    }

    /// The two sides of `=`, if neither is a constant.
    pub fn as_equality(&self) -> Option<[Self; 2]> {
        let (operation, sides) = self.as_binary()?;
        (*operation == Operation::Compare(Comparison::Equal)).then_some(sides)
    }

    /// If it compares a field with a constant: which field, how, and with what.
    pub fn as_comparison(&self) -> Option<(usize, Comparison, &Value)> {
        match &self.steps[..] {
            [
                Step::Column(index, _),
                Step::Apply { operation: Operation::CompareWith(how, value), .. },
            ] => Some((*index, *how, value)),
            _ => None,
        }
    }

    /// If it tests a field by `=` or IN against constants alone: which field, and those values.
    pub fn as_membership(&self) -> Option<(usize, &[Value])> {
        let [Step::Column(index, _), Step::Apply { operation, .. }] = &self.steps[..] else {
            return None;
        };
        match operation {
            Operation::CompareWith(Comparison::Equal, value) => {
                Some((*index, std::slice::from_ref(value)))
            }
            Operation::In(values) => Some((*index, values)),
            _ => None,
        }
    }

    /// With field `index` wherever it has `part`.
    #[must_use]
    pub fn replacing(&self, part: &Self, index: usize) -> Self {
        let mut steps = Vec::with_capacity(self.steps.len());
        for step in &self.steps {
            steps.push(step.clone());
            if steps.ends_with(&part.steps) {
                steps.truncate(steps.len() - part.steps.len());
                steps.push(Step::Column(index, part.data_type));
            }
        }
        Self { steps, ..*self }
    }

    /// With each field's `definition`, if it has one, in its place.
    pub fn substituted(&self, definition: impl Fn(usize) -> Option<Self>) -> Built {
        self.rebuilt(definition, |operation, operands, data_type| {
            Self::apply(operation, operands, data_type)
        })
    }

    /// With a constant in place of field `marker`.
    pub fn with_value(&self, marker: usize, value: &Value) -> Built {
        let data_type = self.steps.iter().find_map(|step| match step {
            Step::Column(index, data_type) if *index == marker => Some(*data_type),
            _ => None,
        });
        self.substituted(|index| {
            Some(Self::constant(value.clone(), data_type.filter(|_| index == marker)?))
        })
    }

    /// IN a list that is not known yet. The field `marker`, of the same type, stands for it until
    /// [`with_members`](Self::with_members).
    pub fn in_pending(self, marker: Self) -> Built {
        Self::apply(Operation::Compare(Comparison::Equal), [self, marker], DataType::Bool)
    }

    /// `members` are in order, so any NULL is last.
    pub fn with_members(&self, marker: usize, members: &Arc<[Value]>) -> Built {
        let known = members.partition_point(|member| !member.is_null());
        let boolean = |value| Self::constant(value, DataType::Bool);
        self.rebuilt(
            |_| None,
            |operation, mut operands, data_type| match operands.last().and_then(Self::as_column) {
                Some(last) if last == marker && members.is_empty() => {
                    Ok(boolean(Value::Bool(false)))
                }
                Some(last) if last == marker => {
                    operands.pop();
                    if known == members.len() {
                        return Self::apply(Operation::In(members.clone()), operands, data_type);
                    }
                    Self::apply(Operation::In(members[..known].into()), operands, data_type)?
                        .or(boolean(Value::Null))
                }
                _ => Self::apply(operation, operands, data_type),
            },
        )
    }

    /// Builds it again from the bottom up, so that what has become constant is worked out.
    fn rebuilt(
        &self,
        definition: impl Fn(usize) -> Option<Self>,
        apply: impl Fn(Operation, Vec<Self>, DataType) -> Built,
    ) -> Built {
        let mut stack = Vec::new();
        for step in &self.steps {
            let built = match step.clone() {
                Step::Column(index, data_type) => {
                    definition(index).unwrap_or(Self::column(index, data_type))
                }
                Step::Constant(value, data_type) => Self::constant(value, data_type),
                Step::Apply { operation, operands, data_type } => {
                    apply(operation, stack.split_off(stack.len() - operands), data_type)?
                }
            };
            stack.push(built);
        }
        Ok(stack.pop().expect("an expression has a step").with_time_kind(self.time_kind))
    }

    /// Whether it is a sum of constant multiples of the fields that are terms. Other fields may choose among
    /// such sums.
    pub fn is_linear_in(&self, is_term: impl Fn(usize) -> bool) -> bool {
        #[derive(Clone, Copy, PartialEq)]
        enum Fact {
            Zero,
            Constant,
            Linear,
            /// It reads no term, or else reads one in some other way.
            Unrelated,
            Other,
        }
        use Arithmetic::{Add, Divide, Multiply, Subtract};
        use Fact::{Constant, Linear, Other, Unrelated, Zero};
        let fact = self.run(
            |index, _| if is_term(index) { Linear } else { Unrelated },
            |value, _| if value.as_f64().unwrap_or(0.0) == 0.0 { Zero } else { Constant },
            |operation, operands, data_type| match (operation, operands) {
                _ if !operands.iter().any(|it| matches!(it, Linear | Other)) => Unrelated,
                (
                    Operation::Arithmetic(Add | Subtract) | Operation::Choice(Choice::Coalesce),
                    [Linear | Zero, Linear | Zero],
                )
                | (Operation::Arithmetic(Multiply), [Linear, Constant] | [Constant, Linear])
                | (Operation::Arithmetic(Divide), [Linear, Constant])
                | (Operation::Choice(Choice::When), [Linear | Zero, Linear | Zero, Unrelated]) => {
                    Linear
                }
                (Operation::Convert, [Linear]) if data_type == DataType::Float => Linear,
                _ => Other,
            },
        );
        fact == Linear
    }

    /// Whether the value of a field that `is_marked` reaches its result: not only through a condition, and not
    /// multiplied by another field, as a weight.
    pub fn passes_on(&self, is_marked: impl Fn(usize) -> bool) -> bool {
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        enum Fact {
            Constant,
            Other,
            Marked,
        }
        let fact = self.run(
            |index, _| if is_marked(index) { Fact::Marked } else { Fact::Other },
            |_, _| Fact::Constant,
            |operation, operands, data_type| match operation {
                _ if data_type == DataType::Bool => Fact::Other,
                Operation::Arithmetic(Arithmetic::Multiply) if operands.contains(&Fact::Other) => {
                    Fact::Other
                }
                _ => operands.iter().copied().max().unwrap_or(Fact::Constant),
            },
        );
        fact == Fact::Marked
    }

    /// The times that it compares anything with.
    pub fn compared_times(&self) -> impl Iterator<Item = i64> {
        let constants = self.steps.iter().flat_map(|step| match step {
            Step::Apply { operation: Operation::CompareWith(_, value), .. } => {
                std::slice::from_ref(value)
            }
            Step::Apply { operation: Operation::In(values), .. } => values,
            _ => &[],
        });
        constants
            .filter_map(|value| if let Value::Time(micros) = value { Some(*micros) } else { None })
    }

    /// For people to read. It is like SQL, but need not parse.
    pub fn describe(&self, name: impl Fn(usize) -> String) -> String {
        const MAX_LISTED: usize = 10;
        let constant = |value: &Value| match value {
            Value::Null => "NULL".into(),
            Value::Text(_) | Value::Time(_) => {
                format!("'{}'", value.to_string().replace('\'', "''"))
            }
            _ => value.to_string(),
        };
        let sign = |how: &Comparison| ["=", "<>", "<", "<=", ">", ">="][*how as usize];
        let call = |name: String, operands: &[String]| {
            format!("{}({})", name.to_lowercase(), operands.join(", "))
        };
        self.run(
            |index, _| name(index),
            |value, _| constant(value),
            |operation, operands, data_type| match (operation, operands) {
                (Operation::Arithmetic(how), [a, b]) => {
                    format!("({a} {} {b})", ["+", "-", "*", "/", "%"][*how as usize])
                }
                (Operation::Compare(how), [a, b]) => format!("{a} {} {b}", sign(how)),
                (Operation::CompareWith(how, value), [a]) => {
                    format!("{a} {} {}", sign(how), constant(value))
                }
                (Operation::In(list), [a]) => {
                    let listed = Vec::from_iter(list.iter().take(MAX_LISTED).map(constant));
                    format!(
                        "{a} IN ({}{})",
                        listed.join(", "),
                        if list.len() > MAX_LISTED { ", ..." } else { "" }
                    )
                }
                (Operation::Convert, [a]) => format!("{a}::{data_type}"),
                (Operation::Logic(Logic::And), [a, b]) => format!("{a} AND {b}"),
                (Operation::Logic(Logic::Or), [a, b]) => format!("({a} OR {b})"),
                (Operation::Logic(Logic::IsNull), [a]) => format!("{a} IS NULL"),
                (Operation::Logic(Logic::IsTrue), [a]) => format!("({a}) IS TRUE"),
                (Operation::Choice(Choice::When), [other, then, when]) => {
                    format!("CASE WHEN {when} THEN {then} ELSE {other} END")
                }
                (Operation::Call(function), _) => call(function.name.into(), operands),
                (Operation::Logic(function), _) => call(format!("{function:?}"), operands),
                (Operation::Choice(function), _) => call(format!("{function:?}"), operands),
                (Operation::Math(function), _) => call(format!("{function:?}"), operands),
                _ => call(format!("{operation:?}"), operands),
            },
        )
    }
}

/// Where the last of the expressions that are end to end in `steps` starts.
fn start_of_last(steps: &[Step]) -> usize {
    let mut missing = 1;
    let is_first = |step: &Step| {
        missing += if let Step::Apply { operands, .. } = step { *operands } else { 0 };
        missing -= 1;
        missing == 0
    };
    steps.iter().rposition(is_first).unwrap_or(0)
}
