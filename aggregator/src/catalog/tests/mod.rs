//! Golden scripts. A case is SQL, a line of `----`, and what it did; a blank line ends it. The
//! cases of a script share one catalog. `UPDATE_SCRIPTS=1 cargo test` rewrites the answers.

mod rules;

use std::fmt::Write;
use std::{env, fs};

use cougar_sql::SqlError;
use cougar_sql::value::{DataType, Value};

use crate::catalog::{Applied, Catalog, Formats, Named, Stream, StreamColumn, View};

/// The real formats live in a crate above this one. This does what the catalog relies on: it
/// refuses some options, supplies columns for `access`, and finds the time column.
struct FewFormats;

impl Formats for FewFormats {
    fn complete(&self, stream: &mut Stream) -> Result<(), String> {
        match stream.options.get("format").map(String::as_str) {
            Some("access") if stream.columns.is_empty() => {
                let column = |(name, data_type): (&str, _)| StreamColumn {
                    name: name.into(),
                    data_type,
                    from: None,
                };
                let columns =
                    [("ts", DataType::Time), ("agent", DataType::Text), ("status", DataType::Int)];
                stream.columns = columns.map(column).into();
            }
            Some("xml") => return Err("there is no format \"xml\"".into()),
            _ => {}
        }
        let time = stream.options.get("time");
        stream.time = stream.columns.iter().position(|column| Some(&column.name) == time);
        Ok(())
    }
}

fn apply(catalog: &Catalog, sql: &str) -> Result<Applied, SqlError> {
    catalog.apply(sql, &FewFormats)
}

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
    applied.losses.iter().try_for_each(|loss| writeln!(report, "loss: {loss}"))?;
    for stream in after.streams().filter(|stream| catalog.stream(&stream.name) != Some(stream)) {
        writeln!(report, "stream #{}, time {:?}: {}", stream.id, stream.time, stream.sql)?;
        if after.rule(&stream.name).is_some() {
            continue;
        }
        let again = apply(&Catalog::default(), &stream.sql).unwrap().catalog;
        assert_eq!(again.stream(&stream.name).unwrap().columns, stream.without_dropped().columns);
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
    let path = format!("{}/src/catalog/tests/scripts/{name}", env!("CARGO_MANIFEST_DIR"));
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
fn alerts() {
    check("alerts.sql");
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
fn the_manual_runs_and_lists_every_function() {
    let manual = include_str!("../../../../docs/sql.md");
    let examples = manual.split("```sql").skip(1).filter_map(|rest| rest.split("```").next());
    let catalog =
        examples.fold(Catalog::default(), |catalog, sql| apply(&catalog, sql).unwrap().catalog);
    assert!(catalog.stream("visits").is_some());
    for name in cougar_sql::expr::function::names().chain(cougar_sql::measure::names()) {
        assert!(manual.contains(&format!("`{name}(")), "{name} is not in docs/sql.md");
    }
}

#[test]
fn the_longest_view_is_stored_and_loaded() {
    let test = || {
        let sum = "i+".repeat(4_990) + "i";
        let sql = format!("CREATE STREAM s (i BIGINT); CREATE VIEW v AS SELECT sum({sum}) FROM s");
        let stored =
            serde_json::to_string(&apply(&Catalog::default(), &sql).unwrap().catalog).unwrap();
        let loaded: Catalog = serde_json::from_str(&stored).unwrap();
        assert_eq!(
            loaded.view("v").unwrap().states[0].inputs[0].eval_row(&[Value::Int(1)]),
            Value::Int(4_991)
        );
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(test).unwrap().join().unwrap();
}

#[test]
fn scrambled_statements_never_panic() {
    let script = include_str!("scripts/views.sql");
    let statements: Vec<&str> =
        script.split("\n\n").filter_map(|case| case.split("\n----").next()).collect();
    let catalog = apply(&Catalog::default(), statements[0]).unwrap().catalog;
    let all: Vec<&str> =
        statements.iter().flat_map(|statement| statement.split_whitespace()).collect();
    for seed in 0..1_000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut words: Vec<&str> = statements[rng.usize(..statements.len())].split(' ').collect();
        let at = rng.usize(..words.len());
        match seed % 3 {
            0 => words[at] = all[rng.usize(..all.len())],
            1 => words[at] = "",
            _ => words.truncate(at),
        }
        if let Err(error) = apply(&catalog, &words.join(" ")) {
            assert!(error.position().is_some(), "seed {seed}: {error}");
        }
    }
}
