//! The rules that `docs/rules.md` shows, on a few events each.

use cougar_sql::value::Value;

use crate::rig::{Catalog, Rig, Row, apply, int, text, time};

/// With everything that the page defines.
fn manual() -> Rig {
    let blocks = include_str!("../../../docs/rules.md").split("```sql\n").skip(1);
    let statements = blocks
        .map(|block| block.split("```").next().unwrap())
        .filter(|sql| !sql.contains("OR REPLACE"));
    Rig::of(
        statements.fold(Catalog::default(), |catalog, sql| apply(&catalog, sql).unwrap()),
        usize::MAX,
    )
}

fn tick(second: i64, symbol: &str, price: f64) -> Row {
    vec![time(second), text(symbol), Value::Float(price)]
}

#[test]
fn mean_price_over_thirty_seconds() {
    let mut rig = manual();
    rig.push_rows(
        "ticks",
        &[
            tick(0, "A", 70.0),
            tick(30, "A", 100.0),
            tick(25, "B", 10.0),
            tick(31, "A", 50.0),
            tick(62, "A", 81.0),
        ],
    );
    rig.finish();
    assert_eq!(rig.rows("dear"), [tick(30, "A", 85.0), tick(62, "A", 81.0)]);
}

#[test]
fn means_over_each_symbols_last_hundred_and_over_the_last_hundred_of_all() {
    let mut rig = manual();
    rig.push_rows(
        "ticks",
        &Vec::from_iter((1..=400).map(|n| tick(n, ["A", "B"][n as usize % 2], n as f64))),
    );
    rig.finish();
    // The even numbers from 202, and from 302, to 400.
    assert_eq!(rig.rows("each_last_100").pop(), Some(tick(400, "A", 301.0)));
    assert_eq!(rig.rows("all_last_100").pop(), Some(tick(400, "A", 351.0)));
}

#[test]
fn withdrawals_near_a_fraud_warning() {
    let mut rig = manual();
    let withdrawal = |second, account, amount| vec![time(second), text(account), int(amount)];
    rig.push_rows(
        "withdrawals",
        &[withdrawal(69, "x", 1), withdrawal(70, "x", 2), withdrawal(99, "y", 3)],
    );
    rig.push_rows("warnings", &[vec![time(100), text("x")]]);
    rig.push_rows("withdrawals", &[withdrawal(1_900, "x", 4), withdrawal(1_901, "x", 5)]);
    rig.finish();
    assert_eq!(rig.rows("fraud"), [withdrawal(70, "x", 2), withdrawal(1_900, "x", 4)]);
}

#[test]
fn a_device_that_is_silent_for_ten_seconds() {
    let mut rig = manual();
    let beats = [(0, "a"), (1, "b"), (10, "a"), (12, "b"), (20, "a"), (40, "a")];
    rig.push_rows("heartbeats", &beats.map(|(second, id)| vec![time(second), text(id)]));
    assert_eq!(rig.rows("silent"), [[time(1), text("b")], [time(12), text("b")]]);
    rig.finish();
    assert_eq!(rig.rows("silent"), [[time(20), text("a")], [time(40), text("a")]]);
}

#[test]
fn failures_followed_by_a_success_or_a_reset() {
    let mut rig = manual();
    let outcomes =
        "denied denied ok denied denied denied denied reset denied denied denied ok".split(' ');
    rig.push_rows(
        "logins",
        &Vec::from_iter(
            (0..)
                .zip(outcomes)
                .map(|(second, outcome)| vec![time(second), text("x"), text(outcome)]),
        ),
    );
    rig.push_rows(
        "logins",
        &[(20, "denied"), (21, "denied"), (22, "denied"), (81, "ok")]
            .map(|(second, outcome)| vec![time(second), text("x"), text(outcome)]),
    );
    rig.finish();
    assert_eq!(
        rig.rows("guessed"),
        [[text("x"), time(7), int(4), text("reset")], [text("x"), time(11), int(3), text("good")]]
    );
}
