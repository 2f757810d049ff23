//! Golden scripts. A case is SQL, a line of `----`, and what it did; a blank line ends it. The
//! cases of a script share one catalog. `UPDATE_SCRIPTS=1 cargo test` rewrites the answers.

use std::fmt::Write;
use std::{env, fs};

use super::apply;
use crate::catalog::{Catalog, Named, View};
use crate::sql::each_statement;
use crate::sql::script::fragment;

fn describe(view: &View) -> String {
    let list = |all: &[Named]| {
        let each = all
            .iter()
            .map(|one| format!("{} {} {:?}", one.name, one.expr.data_type(), one.expr.columns()));
        each.collect::<Vec<_>>().join(", ")
    };
    let states: Vec<u64> = view.states.iter().map(|state| state.id).collect();
    let (bucket, retention) = (view.bucket_seconds, view.retention_seconds);
    format!(
        "view #{} of #{}, bucket {bucket}, retention {retention:?}, states {states:?}\n  keys ({})\n  measures ({})",
        view.id,
        view.stream,
        list(&view.keys),
        list(&view.measures)
    )
}

/// Applies `sql` and reports what changed. The catalog then goes through its stored form.
fn run(catalog: &mut Catalog, sql: &str) -> Result<String, std::fmt::Error> {
    let applied = match apply(catalog, sql) {
        Ok(applied) => applied,
        Err(error) => return Ok(format!("error: {error}\n")),
    };
    let (mut report, after) = (applied.outcomes.join("\n") + "\n", &applied.catalog);
    applied.losses.iter().try_for_each(|loss| writeln!(report, "loses {loss}"))?;
    for stream in after.streams().filter(|stream| catalog.stream(&stream.name) != Some(stream)) {
        writeln!(report, "stream #{}, time {:?}: {}", stream.id, stream.time, stream.sql)?;
        let again = apply(&Catalog::default(), &stream.sql).unwrap().catalog;
        assert_eq!(again.stream(&stream.name).unwrap().columns, stream.columns);
    }
    for view in after
        .views()
        .filter(|view| catalog.view(&view.name).is_none_or(|old| describe(old) != describe(view)))
    {
        writeln!(report, "{}", describe(view))?;
        assert_eq!(apply(after, &view.sql).unwrap().catalog.version(), after.version());
    }
    if after.version() == catalog.version() {
        report += "same version\n";
    }
    *catalog = serde_json::from_str(&serde_json::to_string(after).unwrap()).unwrap();
    assert_eq!(format!("{catalog:?}"), format!("{after:?}"));
    Ok(report)
}

fn check(name: &str) {
    let path = format!("{}/src/sql/tests/scripts/{name}", env!("CARGO_MANIFEST_DIR"));
    let (script, mut catalog) = (fs::read_to_string(&path).unwrap(), Catalog::default());
    let updates = env::var_os("UPDATE_SCRIPTS").is_some();
    let mut cases = Vec::new();
    for case in script.split("\n\n").map(str::trim_end) {
        let sql = case.split("\n----").next().unwrap();
        let found = format!("{sql}\n----\n{}", run(&mut catalog, sql).unwrap());
        assert!(updates || found.trim_end() == case, "expected:\n{case}\n\nfound:\n{found}");
        cases.push(found);
    }
    if updates {
        fs::write(path, cases.join("\n")).unwrap();
    }
}

#[test]
fn streams() {
    check("streams.sql");
}

#[test]
fn views() {
    check("views.sql");
}

#[test]
fn changes() {
    check("changes.sql");
}

#[test]
fn nearly_every_keyword_is_a_usable_name() {
    let works = |word: &str| {
        let sql = format!(
            "CREATE STREAM s ({word} BIGINT, z BIGINT);
             CREATE VIEW v AS SELECT {word} AS a, z + {word} AS b, sum({word}) AS c,
                 max(CASE WHEN {word} IN ({word}) THEN {word} ELSE {word} END) FILTER (WHERE NOT {word} > 1) AS d
             FROM s WHERE {word} BETWEEN {word} AND {word} GROUP BY z + {word}, {word}"
        );
        apply(&Catalog::default(), &sql).is_ok_and(|applied| {
            applied.catalog.view("v").is_some_and(|view| view.keys[1].expr.as_column() == Some(0))
        })
    };
    let words = sqlparser::keywords::ALL_KEYWORDS.iter().filter(|word| !word.contains('-'));
    let reserved: Vec<&str> = words.copied().filter(|word| !works(word)).collect();
    assert_eq!(
        reserved.join(" "),
        "ALL AND AS CASE DISTINCT ELSE FALSE FROM NOT NULL OR SELECT THEN TRUE WHEN WHERE"
    );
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

#[test]
fn the_manual_runs_and_lists_every_function() {
    let manual = include_str!("../../../../docs/sql.md");
    let examples = manual.split("```sql").skip(1).filter_map(|rest| rest.split("```").next());
    let catalog =
        examples.fold(Catalog::default(), |catalog, sql| apply(&catalog, sql).unwrap().catalog);
    assert!(catalog.stream("visits").is_some());
    for name in crate::expr::function::names().chain(crate::measure::names()) {
        assert!(manual.contains(&format!("`{name}(")), "{name} is not in docs/sql.md");
    }
}
