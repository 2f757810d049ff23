//! Holds the typed loops of `eval` equal to `eval_row`, on random expressions and columns.

use std::sync::Arc;

use fastrand::Rng;

use super::{expression, fields};
use crate::batch::{Column, Texts, Values};
use crate::value::{DataType, Value};

/// Forms by their result's type. `I F S B T` stand for an operand of that type.
#[rustfmt::skip]
const FORMS: [(char, &[&str], &[&str]); 5] = [
    ('I', &["i", "j", "0", "2", "-1", "1000", "9223372036854775807"], &[
        "I + I", "I - I", "I * I", "I % I", "- I", "abs(I)", "round(I, I)", "length(S)", "F::int",
        "S::int", "B::int", "coalesce(I, I)", "nullif(I, I)", "greatest(I, I, I)",
        "case when B then I when B then I end", "extract(hour from T)",
    ]),
    ('F', &["x", "y", "0.0", "2.5", "1e308"], &[
        "F + I", "F - F", "F * F", "I / I", "F / F", "F % F", "abs(F)", "floor(F)", "ceil(F)",
        "trunc(F)", "sign(F)", "sqrt(F)", "power(F, F)",
        "round(F, I)", "S::double", "least(F, I)", "case I when I then F else F end",
    ]),
    ('S', &["s", "t", "''", "'a'", "'/'", "'%a_'"], &[
        "S || S", "S || I", "F::text", "B::text", "T::text", "lower(S)", "upper(S)", "substr(S, I, I)",
        "split_part(S, S, I)", "regexp_extract(S, '(a)|b', I % 3 + i * 0)", "regexp_replace(S, 'a*', S, 'g')",
        "url_host(S)", "url_path(S)", "url_param(S, S)", "path_prefix(S, I)", "domain_suffix(S, I)",
        "browser(S)", "coalesce(S, S)", "greatest(S, S)", "case when B then S else S end",
    ]),
    ('B', &["p", "q", "true", "false"], &[
        "B and B", "B or B", "not B", "B is true", "B is not false", "S is null", "I < I", "I = F",
        "F >= F", "S <= S", "S <> S", "T > T", "B < B", "I in (0, 2, I)", "S not in ('a', S)",
        "F in (2.5, 0)", "B in (true)", "T in ('1970-01-01')", "I between I and I", "S like S",
        "I is distinct from I", "I::boolean", "S::boolean", "is_bot(S)", "least(B, B)",
        "i < 99999999999999999999",
    ]),
    ('T', &["ts", "seen", "timestamp '1970-01-01'"], &["T + interval '1' day", "S::timestamp", "least(T, T)"]),
];

const TEXTS: &[&str] = &[
    "",
    "a",
    "aa",
    "É",
    "2",
    "2.5",
    "t",
    "%",
    "/a/é/c?a=%C3",
    "//a.b:1/",
    "a.é.b",
    "2026-03-01",
    "Mozilla/5 Chrome/1",
];

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// A random expression. Each of its parts is added to `parts`.
fn generate(rng: &mut Rng, symbol: char, depth: u32, parts: &mut Vec<String>) -> String {
    let Some((_, leaves, forms)) = FORMS.iter().find(|(own, ..)| *own == symbol) else {
        return symbol.into();
    };
    if depth == 0 {
        let fields_only = rng.bool();
        let leaf = pick(rng, if fields_only { &leaves[..2] } else { leaves });
        return if rng.u8(..30) == 0 {
            format!("nullif({leaf}, {leaf})")
        } else {
            format!("({leaf})")
        };
    }
    let mut text = String::new();
    for symbol in pick(rng, forms).chars() {
        let depth = rng.u32(..depth);
        text += &generate(rng, symbol, depth, parts);
    }
    parts.push(text.clone());
    format!("({text})")
}

fn column(rng: &mut Rng, data_type: DataType, rows: usize) -> Column {
    let each = 0..rows;
    let values = match data_type {
        DataType::Int => Values::Int(
            each.map(|_| pick(rng, &[0, 1, 2, -1, -3, 25, i64::MAX, i64::MIN])).collect(),
        ),
        DataType::Float => {
            Values::Float(each.map(|_| pick(rng, &[0.0, -0.0, 2.5, -0.5, 1e19, 1e308])).collect())
        }
        DataType::Time => {
            Values::Time(each.map(|_| pick(rng, &[0, -1, 253_402_200_000_000_000])).collect())
        }
        DataType::Text => {
            let entries = rng.u32(1..8);
            let dictionary = (0..entries).map(|_| pick(rng, TEXTS)).collect();
            Values::Text(Texts { dictionary, codes: each.map(|_| rng.u32(..entries)).collect() })
        }
        _ => Values::Bool(each.map(|_| rng.bool()).collect()),
    };
    Column { values, valid: rng.bool().then(|| (0..rows).map(|_| rng.u8(..4) > 0).collect()) }
}

#[test]
fn a_batch_gives_what_its_rows_give() {
    let is_wide =
        |value: &Value| matches!(value, Value::Int(value) if i64::try_from(*value).is_err());
    let mut compared = 0;
    for seed in 0..1_500 {
        let rng = &mut Rng::with_seed(seed);
        let (symbol, mut parts) = (pick(rng, &FORMS).0, Vec::new());
        generate(rng, symbol, 3, &mut parts);
        let rows = pick(rng, &[0, 1, 2, 20, 20, 20]);
        let mut columns: Vec<_> =
            fields().iter().map(|field| Arc::new(column(rng, field.data_type, rows))).collect();
        if seed % 8 == 0 {
            columns.truncate(rng.usize(..columns.len()));
        }
        // A row has wider integers, so the two rightly part ways above an overflow.
        let mut overflowed = vec![false; rows];
        for text in &parts {
            let expr = expression(text).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
            let batch = expr.eval(&columns, rows);
            assert_eq!(
                (batch.len(), batch.data_type()),
                (rows, expr.data_type()),
                "seed {seed}: {text}"
            );
            for (row, overflowed) in
                overflowed.iter_mut().enumerate().filter(|(_, earlier)| !**earlier)
            {
                let values: Vec<_> = columns.iter().map(|column| column.value(row)).collect();
                let wanted = expr.eval_row(&values);
                *overflowed = is_wide(&wanted);
                let wanted = if *overflowed { Value::Null } else { wanted };
                assert_eq!(batch.value(row), wanted, "seed {seed}: {text} of {values:?}");
                compared += usize::from(!wanted.is_null());
            }
        }
    }
    assert!(compared > 20_000, "only {compared} values were not NULL");
}

#[test]
fn computed_text_has_each_value_once() {
    let urls = (0..100).map(|page| Value::Text(format!("/{}/{page}", page % 3)));
    let unused = Arc::new(Column::nulls(DataType::Int, 100));
    let mut columns = vec![unused; 4];
    columns.push(Arc::new(Column::from_values(DataType::Text, urls)));
    for (text, entries) in
        [("path_prefix(s, 1)", 3), ("CASE WHEN s = '/0/0' THEN s ELSE 'other' END", 2)]
    {
        let result = expression(text).unwrap().eval(&columns, 100);
        assert!(
            matches!(&result.values, Values::Text(texts) if texts.dictionary.len() == entries),
            "{text}"
        );
    }
}

#[test]
fn like_agrees_with_a_regular_expression() {
    let (like, rng) = (expression("s LIKE t").unwrap(), &mut Rng::with_seed(1));
    let word = |rng: &mut Rng, letters: &[char]| -> String {
        (0..rng.usize(..6)).map(|_| pick(rng, letters)).collect()
    };
    for _ in 0..150 {
        let pattern = word(rng, &['a', 'é', '%', '%', '_']);
        let regex =
            regex::Regex::new(&format!("^{}$", pattern.replace('%', ".*").replace('_', ".")))
                .unwrap();
        for _ in 0..20 {
            let text = word(rng, &['a', 'é']);
            let mut row = vec![Value::Null; 4];
            row.extend([Value::Text(text.clone()), Value::Text(pattern.clone())]);
            assert_eq!(
                like.eval_row(&row),
                Value::Bool(regex.is_match(&text)),
                "{text} LIKE {pattern}"
            );
        }
    }
}
