//! A parameter means what its value would, written in its place.

use crate::rig::{LATENESS, define, random_log, run, seeds};

#[test]
fn a_rule_with_parameters_gives_the_rows_of_one_with_constants() {
    let body = |[least, name, share, span]: [&str; 4]| {
        format!(
            "WITH ({LATENESS}) AS SELECT ts, {name} AS label, x * {share} AS part,
                 count(*) OVER (ORDER BY ts RANGE INTERVAL {span} SECOND PRECEDING) AS n
             FROM t WHERE v - {least} > 0 AND id <> {name}"
        )
    };
    seeds(20, |rng| {
        let name = ["'a'", "''", "'it''s'' OR true --'", "'$least'"][rng.usize(..4)];
        let (least, share, span) = (rng.i64(-2..5), rng.f64() - 0.5, rng.u8(1..9));
        let declared = format!(
            "CREATE RULE r (least BIGINT DEFAULT {least}, name TEXT DEFAULT {name},
                 share DOUBLE DEFAULT {share:e}, span BIGINT DEFAULT {span}) {}",
            body(["$least", "$name", "$share", "$SPAN"])
        );
        let written =
            body([&format!("({least})"), name, &format!("({share:e})"), &span.to_string()]);
        let log = random_log(rng, 60, &["t"]);
        let wanted = run(&format!("CREATE RULE r {written}"), &log, rng);
        assert_eq!(run(&declared, &log, rng), wanted);

        let rule = &define(&declared).unwrap().rules["r"];
        assert_eq!(run(&rule.sql_with(&rule.parameters), &log, rng), wanted);
    });
}
