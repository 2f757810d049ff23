//! Functions that choose among their arguments, and see NULLs.

use crate::expr::choice::Choice;
use crate::expr::{Built, Comparison, Expr};
use crate::value::Value;

pub(super) fn coalesce(arguments: Vec<Expr>) -> Built {
    Choice::Coalesce.among(arguments)
}

pub(super) fn greatest(arguments: Vec<Expr>) -> Built {
    Choice::Greatest.among(arguments)
}

pub(super) fn least(arguments: Vec<Expr>) -> Built {
    Choice::Least.among(arguments)
}

pub(super) fn nullif(mut arguments: Vec<Expr>) -> Built {
    let (value, other) = (arguments.remove(0), arguments.remove(0));
    let equal = value.clone().compare(Comparison::Equal, other)?;
    Expr::case(
        vec![(
            equal,
            Expr::constant(Value::Null, value.data_type()).with_time_kind(value.time_kind()),
        )],
        value,
    )
}
