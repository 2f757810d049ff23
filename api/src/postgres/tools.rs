//! Tools ask about the catalog in SQL that Cougar does not run in general: arrays, correlated subqueries
//! and casts to `regclass`. Their statements are fixed, so one list respells those parts.

use std::sync::LazyLock;

use regex::{Regex, RegexBuilder};

/// A pattern and its replacement, in the order in which they apply. A space stands for any white space or
/// none, and `TEXT` for a quoted constant or a parameter.
const RESPELLINGS: [(&str, &str); 17] = [
    // psql: `\d` and its kin.
    (r"OPERATOR\(pg_catalog\.~\) (TEXT)(?: COLLATE pg_catalog\.default)?", "~ $1"),
    (r"c\.reloftype::pg_catalog\.regtype::pg_catalog\.text", "''"),
    (r"\(SELECT pg_catalog\.pg_get_expr\(d\.adbin.*?a\.atthasdef\)", "NULL"),
    (r"\(SELECT c\.collname FROM pg_catalog\.pg_collation.*?t\.typcollation\)", "NULL"),
    (r"pg_catalog\.array_to_string\(c\.reloptions .*?', '\)", "''"),
    (r"pg_catalog\.array_to_string\(d\.datacl, E'\\n'\)", "NULL"),
    (r"pg_catalog\.col_description\(a\.attrelid, a\.attnum\)", "a.attdescription"),
    (
        r"^SELECT pg_catalog\.pg_get_viewdef\((TEXT)::pg_catalog\.oid, true\)$",
        "SELECT definition FROM pg_catalog.cougar_relations WHERE oid = $1",
    ),
    // Nothing has rules, policies, statistics, publications or heirs.
    (
        r"^SELECT (?:r\.rulename|pol\.polname|oid, stxrelid|pubname|c\.oid::pg_catalog\.regclass)\b.*\bpg_catalog\.pg_(?:rewrite|policy|statistic_ext|publication|inherits)\b.*",
        "SELECT NULL WHERE false",
    ),
    // Grafana's query builder.
    (
        r"quote_ident\(table_schema\) IN \( SELECT CASE WHEN trim\(s\[i\]\).*?as i, string_to_array\(current_setting\('search_path'\), ','\) s \)",
        "table_schema = 'public'",
    ),
    (r"array_length\(parse_ident\((TEXT)\), 1\) = 2", "starts_with($1, 'public.')"),
    (r"\(parse_ident\(TEXT\)\)\[1\]", "'public'"),
    (r"\(parse_ident\((TEXT)\)\)\[2\]", "substr($1, 8)"),
    // psycopg, which SQLAlchemy has look for an extension's type.
    (
        r"^SELECT typname AS name, oid, typarray AS array_oid,.*to_regtype\((TEXT)\).*",
        "SELECT typname AS name, oid, typarray AS array_oid, typname AS regtype, typdelim AS delimiter \
         FROM pg_catalog.pg_type WHERE typname = $1",
    ),
    // pgJDBC's DatabaseMetaData.
    (r"\(pg_catalog\.current_schemas\(true\)\)\[1\]", "'pg_catalog'"),
    (r"d\.classoid = 'pg_class'::regclass", "true"),
    (
        r"^SELECT result\.TABLE_CAT\b.*_pg_expandarray.*\bct\.relname = (TEXT) AND i\.indisprimary.*",
        r#"SELECT current_database() AS "TABLE_CAT", 'public' AS "TABLE_SCHEM", r.name AS "TABLE_NAME",
                  c.name AS "COLUMN_NAME", row_number() OVER (ORDER BY place) AS "KEY_SEQ", NULL AS "PK_NAME"
           FROM pg_catalog.cougar_relations r JOIN pg_catalog.cougar_columns c ON c.relation = r.oid
           WHERE r.name = $1 AND c.kind = 'primary key' ORDER BY place"#,
    ),
];

/// No tool's statement is longer.
const MAX_BYTES: usize = 16 << 10;

static PATTERNS: LazyLock<[Regex; RESPELLINGS.len()]> = LazyLock::new(|| {
    RESPELLINGS.map(|(pattern, _)| {
        let pattern =
            pattern.replace(' ', r"\s*").replace("TEXT", r"(?:E?'(?:[^']|'')*'|\$[0-9]+)");
        let built = RegexBuilder::new(&pattern).dot_matches_new_line(true).build();
        built.expect("the patterns are sound")
    })
});

/// Any other statement stays as it is.
pub(super) fn respell(statement: String) -> String {
    let signs = ["pg_catalog.", "information_schema.", "FROM pg_type"];
    if statement.len() > MAX_BYTES || !signs.iter().any(|sign| statement.contains(sign)) {
        return statement;
    }
    let steps = PATTERNS.iter().zip(RESPELLINGS);
    steps.fold(statement, |text, (pattern, (_, new))| pattern.replace_all(&text, new).into_owned())
}
