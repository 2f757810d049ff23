//! Each line of these scripts is an expression, `=>`, and its value or a part of its error.

use super::{expression, fields};
use crate::expr::Expr;
use crate::value::{DataType, Field, Value};
use crate::{parse_duration, predicate, projection};

/// The first field of each type has a value, and the second is NULL.
fn row() -> Vec<Value> {
    let noon = Value::Time(1_772_366_400_000_000);
    let values =
        [Value::Int(7), Value::Float(2.5), Value::Text("héllo".into()), Value::Bool(true), noon];
    values.into_iter().flat_map(|value| [value, Value::Null]).collect()
}

fn show(value: &Value) -> String {
    match value {
        Value::Null => "NULL".into(),
        Value::Float(value) => format!("{value:?}"),
        Value::Text(text) => format!("'{text}'"),
        _ => value.to_string(),
    }
}

fn result(expr: &Expr) -> String {
    match expr.eval_row(&row()) {
        Value::Time(micros) => expr.time_kind().text(micros),
        value => show(&value),
    }
}

fn cases(script: &str) -> impl Iterator<Item = (&str, &str)> {
    let lines = script.lines().filter(|line| !line.is_empty() && !line.starts_with("--"));
    lines.map(|line| line.split_once(" => ").expect(line))
}

#[test]
fn expressions_give_their_values() {
    let mut wrong = Vec::new();
    let scripts = [include_str!("scripts/expressions.txt"), include_str!("scripts/postgresql.txt")];
    for (text, wanted) in scripts.into_iter().flat_map(cases) {
        match (expression(text), wanted.strip_prefix("error: ")) {
            (Ok(expr), _) if result(&expr) == wanted => {}
            (Ok(expr), _) => wrong.push(format!("{text} => {}", result(&expr))),
            (Err(error), Some(part)) if error.to_string().contains(part) => {}
            (Err(error), _) => wrong.push(format!("{text} => error: {error}")),
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn user_agents_are_recognised() {
    let describe =
        expression("browser(s) || ', ' || os(s) || CASE WHEN is_bot(s) THEN ', bot' ELSE '' END")
            .unwrap();
    let mut row = row();
    for (agent, wanted) in cases(include_str!("scripts/agents.txt")) {
        row[4] = Value::Text(agent.into());
        assert_eq!(describe.eval_row(&row).to_string(), wanted, "{agent}");
    }
}

#[test]
fn a_predicate_tells_which_values_a_field_can_have() {
    let script = "\
        i = 3 => 3
        '3' = i AND s = 'a' => 3
        i IN (5, 1, 5, NULL) OR i IS NULL => 1 5 NULL
        i IN (1, 2, 3) AND (i = 2 OR i = 9) => 2
        (i = 1 AND p) OR (i = 2 AND j > 0) => 1 2
        i = 1 AND i = 2 => none
        i = 99999999999999999999 => none
        i = 1 OR s = 'a' => any
        i NOT IN (1) => any
        (i = 1) IS NULL => any
        i + 0 = 1 => any
        i IN (1, j) => any
        j = 1 => any";
    for (text, wanted) in cases(script) {
        let found = match predicate(text, &fields()).unwrap().allowed_values(0) {
            None => "any".into(),
            Some(values) if values.is_empty() => "none".into(),
            Some(values) => values.iter().map(show).collect::<Vec<_>>().join(" "),
        };
        assert_eq!(found, wanted, "{text}");
    }
}

#[test]
fn query_parameters_take_names_as_replies_spell_them() {
    let scope = ["user-agent", "from", "pageUrl"]
        .map(|name| Field { name: name.into(), data_type: DataType::Text });
    let names = |text| {
        projection(text, &scope)
            .map(|items| items.into_iter().map(|item| item.0).collect::<Vec<_>>())
    };
    assert_eq!(names("from, user-agent").unwrap(), ["from", "user-agent"]);
    assert_eq!(names("pageUrl, os(\"user-agent\") AS OS").unwrap(), ["pageUrl", "os"]);
    for (text, cause) in
        [("lower(pageUrl)", "needs an alias"), ("pageUrl,pageUrl", "twice"), ("", "expected")]
    {
        assert!(names(text).unwrap_err().to_string().contains(cause), "{text}");
    }
    for (text, cause) in [("pageUrl", "a condition is needed"), ("true; DROP VIEW v", "found ;")] {
        assert!(predicate(text, &scope).unwrap_err().to_string().contains(cause), "{text}");
    }
}

#[test]
fn durations_have_a_whole_number_and_a_unit() {
    for (text, millis) in
        [("100ms", 100), ("0s", 0), ("5m", 300_000), ("1w", 604_800_000), ("2 hours", 7_200_000)]
    {
        assert_eq!(parse_duration(text).unwrap().as_millis(), millis);
    }
    for text in ["", "5", "m", "-1s", "1.5h", "1mo", "1M", "99999999999999999999d"] {
        assert!(parse_duration(text).is_err(), "{text}");
    }
}
