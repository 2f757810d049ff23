//! Cases that made-up rows do not reach, and the stored forms themselves.

use std::sync::Arc;

use super::calls::{Call, Row, column, fraction, integer};
use super::model::assert_near;
use super::stored;
use crate::batch::{Column, Values};
use crate::measure::{Argument, Hit, States, bind};
use crate::value::DataType::{Float, Int, Text, Top};
use crate::value::{DataType, MAX_KEY_BYTES, TopItem, Value};

fn states_of(
    name: &'static str,
    arguments: &[Argument],
    values: impl IntoIterator<Item = Value>,
) -> Box<dyn States> {
    let (name, distinct) = if name == "distinct" { ("count", true) } else { (name, false) };
    let row = |value| Row { group: 0, values: vec![value] };
    let rows: Vec<_> = values.into_iter().map(row).collect();
    Call::new(name, distinct, arguments).unwrap().states_of(&rows, 1)
}

fn of_floats(name: &'static str, values: &[f64]) -> Value {
    states_of(name, &[column(Float)], values.iter().copied().map(Value::Float)).finish(0)
}

fn top(value_type: DataType, values: impl IntoIterator<Item = Value>) -> Vec<TopItem> {
    match states_of("topk", &[column(value_type), integer(2)], values).finish(0) {
        Value::Top(items) => items,
        other => panic!("{other:?} is not a list"),
    }
}

/// Checkpoints hold these bytes. A change here makes old ones unreadable.
#[test]
fn stored_forms_do_not_change() {
    let one_and_a_half = 1.5f64.to_le_bytes();
    let x = [column(Int)];
    let form = |name, arguments: &[Argument], values: &[i128]| {
        stored(&*states_of(name, arguments, values.iter().copied().map(Value::Int)), [0])
    };
    assert_eq!(form("count", &x, &[7, 7]), [2]);
    assert_eq!(form("sum", &x, &[100, -1]), [1, 0xc6, 1]);
    assert_eq!(form("avg", &x, &[1, 2]), [2, 6]);
    assert_eq!(form("min", &x, &[-2, 5]), [1, 3]);
    assert_eq!(
        form("stddev", &x, &[1, 4]),
        [&[2, 2][..], &one_and_a_half, &4.5f64.to_le_bytes()].concat()
    );
    assert_eq!(form("distinct", &x, &[0, 128]), [4, 0, 2, 0, 1]);
    assert_eq!(form("topk", &[column(Int), integer(1)], &[3, 3]), [4, 0, 1, 6, 4]);
    // Zero is encoded as no bytes, and this is XXH3-64's published hash of those.
    let hash = 0x2d06_8005_38d3_94c2_u64.to_le_bytes();
    assert_eq!(form("approx_count_distinct", &x, &[0]), [&[1][..], &hash].concat());
    assert_eq!(
        form("approx_quantile", &[column(Int), fraction(0.5)], &[0, 1]),
        [&[2][..], &[0; 8], &[2], &1f64.to_le_bytes(), &[0, 1, 0x80, 0xbf, 8, 1]].concat()
    );
}

#[test]
fn a_count_and_a_sum_take_24_bytes_a_group() {
    let bytes = |name| {
        let mut states = bind(name, false, &[column(Int)]).unwrap().states();
        states.resize(1_000);
        states.heap_bytes()
    };
    assert_eq!(bytes("count") + bytes("sum"), 24_000);
}

#[test]
fn doubles_at_the_edges() {
    assert_eq!(of_floats("sum", &[-0.0]), Value::Float(0.0));
    assert_eq!(of_floats("distinct", &[0.0, -0.0]), Value::Int(1));
    assert_eq!(of_floats("approx_count_distinct", &[0.0, -0.0]), Value::Int(1));
    assert_eq!(of_floats("sum", &[f64::MAX, f64::MAX]), Value::Null);
    assert_eq!(of_floats("stddev", &[f64::MAX, f64::MIN]), Value::Null);
    assert_eq!(of_floats("stddev", &[0.1; 5]), Value::Float(0.0));
}

#[test]
fn stddev_keeps_a_small_spread_among_huge_integers() {
    let values = [1, 2, 3].map(|offset| Value::Int((1 << 62) + offset));
    assert_eq!(states_of("stddev", &[column(Int)], values).finish(0), Value::Float(1.0));
}

#[test]
fn quantiles_hold_over_the_whole_range_of_doubles() {
    let sizes = std::iter::successors(Some(5e-324), |size| Some(size * 2.7_f64));
    for size in sizes.take_while(|size| size.is_finite()).chain([f64::MAX, 0.0]) {
        for middle in [size, -size] {
            let values = [f64::MIN, middle, f64::MAX].map(Value::Float);
            let median = states_of("approx_quantile", &[column(Float), fraction(0.5)], values);
            assert_near(&median.finish(0), middle, 0.01);
        }
    }
}

#[test]
fn approximate_distinct_counts_are_exact_to_1000_and_then_unbiased() {
    const TRIALS: u32 = 16;
    let mut states = bind("approx_count_distinct", false, &[column(Int)]).unwrap().states();
    states.resize(TRIALS as usize);
    let mut added = 0;
    for truth in [1_000, 1_500, 10_000, 40_000, 80_000] {
        let mut errors = Vec::new();
        for group in 0..TRIALS {
            let values = (added..truth).map(|value| value * i64::from(TRIALS) + i64::from(group));
            let values = Arc::new(Column::from(Values::Int(values.collect())));
            let hits: Vec<_> = (0..values.len() as u32).map(|row| Hit { row, group }).collect();
            states.update(&hits, &[values]);
            errors.push(states.finish(group).as_f64().unwrap() / truth as f64 - 1.0);
        }
        added = truth;
        let mean = |power| errors.iter().map(|e| e.powi(power)).sum::<f64>() / f64::from(TRIALS);
        let allowed = if truth <= 1_000 { 0.0 } else { 0.01 };
        assert!(mean(1).abs() <= allowed / 2.0 && mean(2).sqrt() <= allowed, "{truth}: {errors:?}");
    }
}

#[test]
fn topk_cuts_long_text_at_the_end_of_a_character() {
    let head = "a".repeat(MAX_KEY_BYTES - 1);
    let items = top(Text, ["é1", "é2"].map(|tail| Value::Text(format!("{head}{tail}"))));
    assert_eq!(
        items,
        [TopItem { value: Value::Text(head), count: Value::Int(2), error: Value::Int(0) }]
    );
}

#[test]
fn topk_of_unique_values_is_a_full_list_of_bounded_size() {
    let values = || (0..20_000).map(Value::Int);
    let counts: Vec<_> = top(Int, values()).into_iter().map(|item| item.count).collect();
    assert_eq!(counts, [Value::Int(1), Value::Int(1)]);
    assert!(states_of("topk", &[column(Int), integer(2)], values()).heap_bytes() < 20_000);
}

#[test]
fn bad_calls_name_the_cause_and_the_remedy() {
    let refusal =
        |name, distinct, arguments: &[Argument]| bind(name, distinct, arguments).unwrap_err();
    let text = [column(Text)];
    assert_eq!(
        refusal("sum", false, &text),
        "sum needs a BIGINT or DOUBLE, not TEXT; write sum(number)"
    );
    assert_eq!(refusal("min", false, &[]), "min needs an argument; write min(x)");
    assert_eq!(refusal("max", false, &[column(Top)]), "max cannot take a list; write max(x)");
    assert_eq!(refusal("sum", true, &text), "sum does not take DISTINCT; only count does");
    assert_eq!(refusal("stdev", false, &text), "stdev is not a measure; did you mean \"stddev\"?");
    for k in [integer(0), integer(1_001), fraction(2.5), column(Int)] {
        assert!(refusal("topk", false, &[column(Text), k]).contains("from 1 to 1000"));
    }
    assert!(refusal("approx_quantile", false, &[column(Int), integer(99)]).contains("from 0 to 1"));
}

#[test]
fn a_quantile_has_the_rank_that_its_decimal_digits_say() {
    for (count, percent) in
        [25, 100].into_iter().flat_map(|count| (1..=100).map(move |it| (count, it)))
    {
        let arguments = [column(Int), fraction(percent as f64 / 100.0)];
        let states = states_of("approx_quantile", &arguments, (1..=count).map(Value::Int));
        let rank = (percent * count + 99) / 100;
        assert_eq!(states.finish(0), Value::Float(rank as f64), "{percent}% of {count}");
    }
}
