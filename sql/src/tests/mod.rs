//! SQL as users meet it: text in, text out.

mod batches;
mod expressions;
mod limits;

use crate::expr::Expr;
use crate::syntax::fragment;
use crate::value::{DataType, Field};
use crate::{SqlError, each_statement, projection};

/// Two fields of each type.
fn fields() -> Vec<Field> {
    use DataType::{Bool, Float, Int, Text, Time};
    let types = [Int, Int, Float, Float, Text, Text, Bool, Bool, Time, Time];
    let names = ["i", "j", "x", "y", "s", "t", "p", "q", "ts", "seen"];
    names
        .into_iter()
        .zip(types)
        .map(|(name, data_type)| Field { name: name.into(), data_type })
        .collect()
}

fn expression(text: &str) -> Result<Expr, SqlError> {
    Ok(projection(&format!("{text} AS result"), &fields())?.remove(0).1)
}

#[test]
fn a_script_may_have_a_byte_order_mark_crlf_and_empty_statements() {
    let mut count = 0;
    let script = "\u{feff}-- a; comment\r\nDROP VIEW a;;\r\n/* ; */ DROP VIEW \"b;\";\r\n";
    each_statement(script, |_| {
        count += 1;
        Ok(())
    })
    .unwrap();
    assert_eq!(count, 2);
}

#[test]
fn the_dialect_reads_windows_joins_and_patterns() {
    for query in [
        "SELECT top, avg(v) OVER (PARTITION BY user ORDER BY time RANGE INTERVAL '30' SECOND PRECEDING) AS m \
         FROM t QUALIFY m > 80",
        "SELECT a.ts FROM t a JOIN t b ON b.user = a.user AND b.ts BETWEEN a.ts - INTERVAL '3' MINUTE AND a.ts",
        "SELECT a.ts FROM t a WHERE NOT EXISTS (SELECT 1 FROM t b WHERE b.id = a.id)",
        "SELECT * FROM t MATCH_RECOGNIZE(PARTITION BY id ORDER BY ts MEASURES LAST(ts) AS ts \
         PATTERN (bad{3,} ( good | reset )) DEFINE bad AS v = 0, good AS v = 1, reset AS v = 2)",
    ] {
        let printed =
            fragment(query, |reader| Ok(reader.parse(|parser| parser.parse_query())?.to_string()));
        assert_eq!(printed.unwrap(), query);
    }
}
