//! How rules relate to the other definitions.

use cougar_sql::SqlError;

use super::FewFormats;
use crate::catalog::Catalog;

fn apply(catalog: &Catalog, sql: &str) -> Result<Catalog, SqlError> {
    catalog.apply(sql, &FewFormats).map(|applied| applied.catalog)
}

fn define(sql: &str) -> Result<Catalog, SqlError> {
    let columns = "(ts TIMESTAMP, v BIGINT)";
    apply(
        &Catalog::default(),
        &format!("CREATE STREAM t {columns}; CREATE STREAM u {columns}; {sql}"),
    )
}

#[track_caller]
fn assert_refused(catalog: &Catalog, sql: &str, reason: &str) {
    let error = apply(catalog, sql).err().unwrap_or_else(|| panic!("{sql} was accepted"));
    assert!(error.to_string().contains(reason) && error.position().is_some(), "{sql}\n{error}");
}

#[test]
fn a_rule_is_a_stream_that_only_its_own_statements_change() {
    let catalog = define(
        "CREATE RULE r AS SELECT ts FROM t; CREATE RULE s AS SELECT ts FROM r; CREATE VIEW v AS SELECT count(*) AS n FROM s",
    );
    let catalog = catalog.unwrap();
    for (sql, reason) in [
        ("CREATE OR REPLACE RULE r AS SELECT ts FROM s", "makes a cycle"),
        ("CREATE OR REPLACE RULE r AS SELECT ts FROM r", "makes a cycle"),
        ("CREATE OR REPLACE RULE r AS SELECT ts, v FROM t", "cannot change from (ts TIMESTAMP)"),
        ("CREATE RULE r AS SELECT ts FROM u", "use CREATE OR REPLACE RULE"),
        ("CREATE RULE t AS SELECT ts FROM u", "already a stream"),
        ("CREATE STREAM r (ts TIMESTAMP)", "already a rule"),
        ("ALTER STREAM r ADD COLUMN v BIGINT", "is a rule"),
        ("DROP STREAM r", "use DROP RULE"),
        ("DROP RULE v", "use DROP VIEW"),
        ("DROP STREAM t", "read by r; DROP RULE"),
        ("DROP RULE r", "read by s; DROP RULE"),
        ("DROP RULE s", "read by v; DROP VIEW"),
    ] {
        assert_refused(&catalog, sql, reason);
    }
    let dropped =
        apply(&catalog, "DROP VIEW v; DROP RULE s; DROP RULE r; DROP RULE IF EXISTS r").unwrap();
    assert_eq!((dropped.rules().count(), dropped.streams().count()), (0, 2));
}

#[test]
fn a_file_can_be_applied_again_and_an_added_column_changes_no_rule() {
    let file =
        "CREATE RULE r AS SELECT * FROM t; CREATE OR REPLACE RULE r AS SELECT * FROM t WHERE v = 1;
                CREATE OR REPLACE RULE r AS select * from t where v = 2";
    let catalog = define(file).unwrap();
    assert_eq!(apply(&catalog, file).unwrap().version(), catalog.version());
    let wider = apply(&catalog, "ALTER STREAM t ADD COLUMN more TEXT").unwrap();
    let loaded: Catalog = serde_json::from_str(&serde_json::to_string(&wider).unwrap()).unwrap();
    let [before, after] = [&catalog, &loaded].map(|catalog| catalog.rule("r").unwrap());
    assert_eq!((&before.plan, before.revision), (&after.plan, after.revision));
    assert_eq!(
        apply(&loaded, "CREATE RULE r AS SELECT * FROM t").unwrap().version(),
        loaded.version()
    );
}
