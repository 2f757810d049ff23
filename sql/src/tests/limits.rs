//! The largest input that is allowed works on a small stack, and anything larger is refused.

use std::sync::Arc;

use super::{expression, fields};
use crate::batch::Column;
use crate::expr::MAX_TEXT_BYTES;
use crate::predicate;
use crate::value::{DataType, Value};

fn on_small_stack(test: fn()) {
    std::thread::Builder::new().stack_size(256 << 10).spawn(test).unwrap().join().unwrap();
}

fn nest(open: &str, core: &str, close: &str, depth: usize) -> String {
    format!("{}{core}{}", open.repeat(depth), close.repeat(depth))
}

fn refusal(text: &str) -> String {
    let message = predicate(text, &fields()).unwrap_err().to_string();
    assert!(message.len() < 600, "{message}");
    message
}

#[test]
fn the_longest_and_deepest_expressions_work() {
    on_small_stack(|| {
        let columns =
            [Arc::new(Column::from_values(DataType::Int, [Value::Int(1), Value::Int(1)]))];
        for text in [
            nest("1+", "1 = 4999", "", 4_998),
            nest("i+", "i = 4999", "", 4_998),
            nest("", "i", "::text::int", 2_499) + " = 1",
            nest("", "i", " IS NOT NULL", 3_333),
            nest("i = 0 OR ", "i = 1", "", 2_499),
            format!("i IN ({})", nest("2,", "1", "", 4_997)),
            format!("CASE {} ELSE true END", "WHEN i = 0 THEN false ".repeat(1_666)),
            nest("(", "i = 1", ")", 128),
            nest("abs(", "i", ")", 128) + " = 1",
            nest("NOT ", "i = 1", "", 128),
            nest("CASE WHEN p OR true AND 0 < 1 + 1 * ", "1", " THEN 1 END", 128) + " = 1",
        ] {
            let expr = predicate(&text, &fields()).unwrap_or_else(|error| panic!("{error}"));
            assert_eq!(expr.eval_row(&[Value::Int(1)]), Value::Bool(true), "{text:.40}");
            assert!(expr.eval(&columns, 2).is_true(1), "{text:.40}");
            assert!(expr.allowed_values(0).is_none_or(|values| values.contains(&Value::Int(1))));
            assert_eq!(format!("{expr:?}"), format!("{:?}", expr.clone()));
        }
    });
}

#[test]
fn larger_ones_are_refused_by_name() {
    on_small_stack(|| {
        for (text, cause) in [
            (nest("1+", "1", "", 5_000), "over 10000 tokens"),
            (" ".repeat(2 << 20), "over 1 MiB"),
            (nest("(", "p", ")", 129), "over 128 deep"),
            ("(".repeat(2_000), "over 128 deep"),
            (nest("NOT ", "p", "", 129), "over 128 deep"),
            (nest("NOT p = ", "p", "", 3_000), "over 128 deep"),
            (nest("CASE WHEN p THEN ", "p", " END", 129), "over 128 deep"),
            (nest("nullif(", "p", ", q)", 30), "over 20000 steps"),
            (nest("regexp_extract(s, 'a') || ", "s", "", 65), "over 64 regular expressions"),
            (format!("s = '{}'", "a".repeat(40_000)), "over 32 KiB"),
            (nest("", "i", " IS NULL", 4_990) + " + 1", "a number is needed"),
            (nest("i+", "i", "", 4_990) + " COLLATE c", "not supported"),
            (nest("CAST(", "", "", 128), "expected"),
            (nest("i IN ((", "", "", 64), "expected"),
            (nest("EXISTS (SELECT ", "1", ")", 128), "subquery"),
            (format!("EXISTS (SELECT {})", nest("1 UNION SELECT ", "1", "", 3_000)), "subquery"),
        ] {
            let message = refusal(&text);
            assert!(message.contains(cause), "{text:.40}: {message}");
        }
    });
}

/// The stack is sized by the number of tokens, so these nest as deep as they can for their length.
#[test]
fn short_deep_expressions_get_enough_stack() {
    on_small_stack(|| {
        let opens =
            ["(", "[", "NOT ", "- ", "abs(", "CASE ", "CAST(", "(SELECT ", "INTERVAL 1 + ", "-("];
        for (open, depth) in
            opens.iter().flat_map(|open| [8, 32, 64, 128].map(|depth| (open, depth)))
        {
            refusal(&open.repeat(depth));
            refusal(&format!("EXISTS (SELECT 1 FROM {}", open.repeat(depth)));
        }
        predicate(&format!("regexp_extract(s, '{}') = s", nest("(", "b", ")*", 120)), &fields())
            .unwrap();
    });
}

#[test]
fn text_cannot_be_grown_without_bound() {
    let mut row = vec![Value::Null; 4];
    row.push(Value::Text("é".repeat(1_000)));
    for text in
        [nest("s || ", "s", "", 100), nest("regexp_replace(", "s", r", '.+', '\&\&\&', 'g')", 20)]
    {
        assert_eq!(expression(&text).unwrap().eval_row(&row).to_string().len(), MAX_TEXT_BYTES);
    }
}
