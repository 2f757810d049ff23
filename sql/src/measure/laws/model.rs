//! Each measure's promise, checked against a naive pass over the rows.

use super::calls::{Call, Row};
use crate::value::{TopItem, Value};

pub fn check(call: &Call, rows: &[&Row], result: &Value) {
    let mut rows: Vec<&[Value]> = rows.iter().map(|row| row.values.as_slice()).collect();
    rows.retain(|row| !row.iter().any(Value::is_null));
    if call.arguments.is_empty() {
        return assert_eq!(*result, Value::Int(rows.len() as i128));
    }
    rows.sort_by(|a, b| a[0].order(&b[0]));
    let values: Vec<&Value> = rows.iter().map(|row| &row[0]).collect();
    let count = values.len() as f64;
    let distinct = values.chunk_by(PartialEq::eq).count();
    let constant = || number(call.arguments[1].constant.as_ref().unwrap());
    match call.name {
        "count" if !call.distinct => assert_eq!(*result, Value::Int(values.len() as i128)),
        "approx_count_distinct" if distinct > 1_000 => assert_near(result, distinct as f64, 0.03),
        "count" | "approx_count_distinct" => assert_eq!(*result, Value::Int(distinct as i128)),
        "topk" => check_top(&rows, constant() as usize, result),
        "histogram" => {
            let bounds = call.arguments[1..].iter().map(|bound| bound.constant.clone().unwrap());
            let buckets = bounds.chain([Value::Text("+Inf".into())]).map(|le| {
                let is_in = |value: &&&Value| le.as_f64().is_none_or(|le| number(value) <= le);
                let count = Value::Int(values.iter().filter(is_in).count() as i128);
                TopItem { value: le, count, error: Value::Null }
            });
            assert_eq!(*result, Value::Top(buckets.collect()));
        }
        _ if values.is_empty() => assert_eq!(*result, Value::Null),
        // The rows ascend by value, and of equal ones `max_by` takes the last.
        "arg_min" | "first" => {
            assert_eq!(*result, rows.iter().max_by(|a, b| b[1].order(&a[1])).unwrap()[0])
        }
        "arg_max" | "last" => {
            assert_eq!(*result, rows.iter().max_by(|a, b| a[1].order(&b[1])).unwrap()[0])
        }
        "median" => assert_near(result, number(values[(values.len() - 1) / 2]), 0.01),
        "min" | "bool_and" => assert_eq!(result, values[0]),
        "max" | "bool_or" => assert_eq!(result, values[values.len() - 1]),
        "sum" => assert_between(result, &sum(values.iter().copied()), &Value::Int(0)),
        "avg" => assert_near(result, number(&sum(values.iter().copied())) / count, 1e-9),
        "stddev" if values.len() == 1 => assert_eq!(*result, Value::Null),
        "stddev" => {
            let offsets: Vec<_> = values.iter().map(|value| difference(value, values[0])).collect();
            let mean = offsets.iter().sum::<f64>() / count;
            let squares: f64 = offsets.iter().map(|offset| (offset - mean).powi(2)).sum();
            assert_near(result, (squares / (count - 1.0)).sqrt(), 1e-9);
        }
        "approx_quantile" => {
            let rank = (1..).find(|rank| *rank as f64 / count >= constant()).unwrap_or(1_usize);
            assert_near(result, number(values[rank - 1]), 0.01);
        }
        other => panic!("state the promise of {other} here"),
    }
}

fn check_top(sorted_rows: &[&[Value]], k: usize, result: &Value) {
    const ONE: &Value = &Value::Int(1);
    fn weight<'a>(row: &&'a [Value]) -> &'a Value {
        row.get(1).unwrap_or(ONE)
    }
    let Value::Top(items) = result else { panic!("{result:?} is not a list") };
    let rows: Vec<_> =
        sorted_rows.iter().copied().filter(|row| number(weight(row)) >= 0.0).collect();
    let truths: Vec<_> = (rows.chunk_by(|a, b| a[0] == b[0]))
        .map(|same| (&same[0][0], sum(same.iter().map(weight))))
        .collect();
    let is_exact = truths.len() <= 50 * k;
    let slack =
        if is_exact { 0.0 } else { number(&sum(rows.iter().map(weight))) / (50 * k) as f64 };

    assert_eq!(items.len(), k.min(truths.len()));
    let in_order = |a: &TopItem, b: &TopItem| b.count.order(&a.count).then(a.value.order(&b.value));
    assert!(items.is_sorted_by(|a, b| in_order(a, b).is_lt()), "{items:?}");
    assert!(items.iter().all(|item| (0.0..=slack).contains(&number(&item.error))), "{items:?}");
    let mut listed = 0;
    for (value, truth) in &truths {
        if let Some(item) = items.iter().find(|item| item.value == **value) {
            assert_between(truth, &item.count, &item.error);
            listed += 1;
        } else {
            let bar = number(&items[k - 1].count) + slack;
            assert!(number(truth) <= bar * (1.0 + 1e-9), "{value:?} is missing from {items:?}");
        }
    }
    assert_eq!(listed, items.len());
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value:?} is not a number"))
}

fn difference(a: &Value, b: &Value) -> f64 {
    match (a, b) {
        (Value::Int(a), Value::Int(b)) => (a - b) as f64,
        _ => number(a) - number(b),
    }
}

fn sum<'a>(values: impl Iterator<Item = &'a Value>) -> Value {
    values.fold(Value::Int(0), |total, value| match (&total, value) {
        (Value::Int(total), Value::Int(value)) => Value::Int(total + value),
        _ => Value::Float(number(&total) + number(value)),
    })
}

/// `value` lies in `low ..= low + width`: exactly for integers, else up to rounding.
fn assert_between(value: &Value, low: &Value, width: &Value) {
    let rounding = if let Value::Int(_) = low { 0.0 } else { 1e-9 * number(low).abs().max(1.0) };
    let allowed = -rounding..=number(width) + rounding;
    assert!(allowed.contains(&difference(value, low)), "{value:?} is not {low:?} + 0..={width:?}");
}

pub fn assert_near(result: &Value, truth: f64, share: f64) {
    assert!((number(result) - truth).abs() <= share * truth.abs(), "{result:?} is not {truth}");
}
