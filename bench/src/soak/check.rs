//! Holds the nodes' answers to the soak's own count.

use std::fmt::Debug;

use anyhow::{Result, ensure};
use cougar_api::Client;
use serde_json::Value;

use super::caller::Caller;
use super::events::{Sums, TENANTS, Tally};

/// An answer under load has nothing twice. Unless it warns, it has all that was acknowledged.
pub(super) fn between(view: &str, reply: &Value, least: Sums, most: Sums) -> Result<()> {
    let least = if warns(reply) { Sums::default() } else { least };
    let found = sums(&reply["rows"][0]);
    ensure!(
        (least.n..=most.n).contains(&found.n) && (least.bytes..=most.bytes).contains(&found.bytes),
        "wrong total: {view} must be from {least:?} to {most:?}, but the reply is {reply}"
    );
    Ok(())
}

/// Every node must give the exact totals in its first answer that has no warning.
pub(super) fn totals(caller: &Caller, events: &Tally, ticks: &Tally) -> Result<()> {
    for node in &caller.nodes {
        let ask = |view, parameters| caller.eventually(|| whole_answer(node, view, parameters));
        let by_tenant = ask("tenants", &[("select", "n,bytes"), ("by", "tenant")])?;
        let mut found = vec![Sums::default(); TENANTS];
        for row in by_tenant["rows"].as_array().into_iter().flatten() {
            let tenant = row["tenant"].as_u64().and_then(|tenant| found.get_mut(tenant as usize));
            let Some(tenant) = tenant else { anyhow::bail!("wrong row in tenants: {row}") };
            *tenant = sums(row);
        }
        for (tenant, (found, sent)) in found.iter().zip(&events.tenants).enumerate() {
            same(&format!("tenant {tenant}"), found, sent)?;
        }
        same("users", sums(&ask("users", &[])?["rows"][0]), events.all)?;
        let pages = &ask("pages", &[])?["rows"][0];
        same("pages", sums(pages), events.all)?;
        same("the distinct pages", pages["pages"].as_u64(), Some(events.pages.len() as u64))?;

        // A ledger has no warnings to say that it came from a checkpoint.
        for (stream, sent) in [("events", events), ("ticks", ticks)] {
            caller.eventually(|| {
                let ledger = node.stream(stream)?;
                let what = format!("the lines of {stream} that were accepted and rejected");
                same(&what, (ledger.accepted, ledger.rejected), (sent.all.n, sent.rejected))
            })?;
        }
    }
    Ok(())
}

/// Once the rule has caught up, each tick is late or has one row. Returns the number of rows.
pub(super) fn rule(caller: &Caller, ticks: &Tally) -> Result<u64> {
    caller.eventually(|| {
        let rule = caller.nodes[0].rule("recent")?;
        ensure!(rule.error.is_none(), "the rule is held up: {}", rule.error.unwrap_or_default());
        same("the rule's rows and late ticks", rule.emitted + rule.late, ticks.all.n)?;
        // The view warns for good once the rule has dropped a late tick.
        let reply: Value = match rule.late {
            0 => whole_answer(&caller.nodes[0], "emitted", &[])?,
            _ => caller.nodes[0].query("emitted", &[])?,
        };
        let rows = sums(&reply["rows"][0]);
        same("the view of the rule's rows", rows.n, rule.emitted)?;
        if rule.late == 0 {
            same("the view of the rule's rows", rows, ticks.all)?;
        }
        Ok(rule.emitted)
    })
}

fn whole_answer(node: &Client, view: &str, parameters: &[(&str, &str)]) -> Result<Value> {
    let reply = node.query::<Value>(view, parameters)?;
    ensure!(!warns(&reply), "the answer of {view} still warns: {}", reply["warnings"]);
    Ok(reply)
}

fn warns(reply: &Value) -> bool {
    reply["warnings"].as_array().is_some_and(|warnings| !warnings.is_empty())
}

/// With no events there may be no row, or a null sum.
fn sums(row: &Value) -> Sums {
    Sums { n: row["n"].as_u64().unwrap_or(0), bytes: row["bytes"].as_u64().unwrap_or(0) }
}

fn same<T: PartialEq + Debug>(what: &str, found: T, sent: T) -> Result<()> {
    ensure!(found == sent, "wrong total of {what}: {found:?}, not {sent:?}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_warning_excuses_a_short_answer_but_never_a_long_one() {
        let passes = |n: u64, warnings: &[&str]| {
            let reply = json!({"rows": [{"n": n, "bytes": 10}], "warnings": warnings});
            between("v", &reply, Sums { n: 5, bytes: 10 }, Sums { n: 6, bytes: 10 }).is_ok()
        };
        assert_eq!([4, 5, 6, 7].map(|n| passes(n, &[])), [false, true, true, false]);
        assert_eq!([4, 7].map(|n| passes(n, &["from a checkpoint"])), [true, false]);
    }
}
