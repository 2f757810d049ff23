//! Statements that change definitions or history: decided once, then taken to every partition.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use cougar_aggregator::catalog::{Applied, Catalog, FollowUp, View};
use cougar_ingest::format::version_2_feature;

use super::gather::{all_partitions, gather};
use super::operations::{AwaitBackfill, Define, SavedVersion};
use super::{Host, other_release};
use crate::rules::describe_replacement;
use crate::{Error, RuleReport, SqlOptions, SqlReport, StoredFormat, plan_change};

const IN_KAFKA: &str =
    "Kafka keeps their bytes, unread, until its retention or --log-age takes them";

pub(super) fn execute(
    host: &dyn Host,
    statements: &str,
    options: SqlOptions,
    rules: impl FnOnce() -> Vec<RuleReport>,
) -> Result<SqlReport, Error> {
    let saved_version = saved_version(host);
    let plan = |current: &Catalog| {
        let SqlOptions { allow_data_loss, .. } = options;
        let mut applied =
            plan_change(current, statements, allow_data_loss, host.config(), host.now_micros())?;
        if applied.catalog.rules().any(|rule| rule.sets_max_wait) {
            check_upgraded(host, StoredFormat::RULES_2, "max_wait can be set")?;
        }
        if uses_alerts_1(&applied.catalog) {
            check_upgraded(host, StoredFormat::ALERTS_1, "these statements can be run")?;
        }
        if let Some(what) = applied.catalog.streams().find_map(|it| version_2_feature(it)) {
            check_upgraded(host, StoredFormat::STREAMS_2, &format!("{what} can be used"))?;
        }
        if applied.catalog.definitions_version() > current.definitions_version() {
            if applied.repairs_history {
                check_upgraded(host, StoredFormat::REPAIRS_1, "these statements can be run")?;
            }
            applied.catalog.forget_repairs_up_to(saved_version);
        }
        Ok(applied)
    };
    let (applied, mut published) = match options.dry_run {
        true => (plan(&*host.latest_catalog()?)?, Ok(())),
        false => {
            let (before, applied) = (host.known_catalog(), host.change_catalog(&plan)?);
            let published = publish(host);
            await_new_states(host, &before, &applied.catalog);
            (applied, published)
        }
    };
    let (Applied { outcomes: mut results, losses, follow_ups, .. }, rules) =
        (applied, LazyCell::new(rules));
    for (place, follow_up) in follow_ups {
        let mut add = |more: String| results[place] += &format!("; {more}");
        match follow_up {
            FollowUp::ReplacedRule(_) if options.dry_run => {}
            FollowUp::ReplacedRule(name) => {
                describe_replacement(rules.iter().find(|it| it.name == name))
                    .into_iter()
                    .for_each(add);
            }
            FollowUp::Deleted => {
                host.remotes().into_iter().for_each(|_| add(IN_KAFKA.into()));
                if let Err(error) = std::mem::replace(&mut published, Ok(())) {
                    add(format!("a partition will only do so when it is back ({error})"));
                }
            }
        }
    }
    Ok(SqlReport { results, losses })
}

fn uses_alerts_1(catalog: &Catalog) -> bool {
    catalog.alerts().next().is_some()
        || catalog.receivers().next().is_some()
        || catalog.rules().any(|rule| rule.has_later_forms())
        || catalog.views().any(|view| view.export)
}

pub(super) fn check_upgraded(
    host: &dyn Host,
    format: StoredFormat,
    what: &str,
) -> Result<(), Error> {
    match host.remotes().is_none_or(|remotes| remotes.all_read(format)) {
        true => Ok(()),
        false => Err(other_release(format!("{what} once every node is upgraded"))),
    }
}

/// The latest version of the catalog that every partition is known to have saved, if any repair waits for that.
pub(super) fn saved_version(host: &dyn Host) -> u64 {
    if host.known_catalog().repairs_after(0).next().is_none() {
        return 0;
    }
    let versions = gather(host, all_partitions(host), &SavedVersion, &[]).and_then(|it| it.all());
    versions.into_iter().flatten().min().unwrap_or(0)
}

/// Takes a change that has been made to every partition. One that is out of reach takes it before it next
/// answers.
pub(super) fn publish(host: &dyn Host) -> Result<(), Error> {
    let published = gather(host, all_partitions(host), &Define, &[]).and_then(|it| it.all());
    published.map(drop).inspect_err(|error| {
        tracing::warn!(%error, "not every partition has the new definitions yet");
    })
}

/// Until a backfill ends its view warns, and one that fails is tried again in the background.
fn await_new_states(host: &dyn Host, before: &Catalog, after: &Catalog) {
    let is_changed =
        |view: &&Arc<View>| before.view_by_id(view.id).is_none_or(|old| !old.has_tables_like(view));
    let views = BTreeSet::from_iter(after.views().filter(is_changed).map(|view| view.id));
    if !views.is_empty()
        && let Err(error) = gather(host, all_partitions(host), &AwaitBackfill { views }, &[])
            .and_then(|it| it.all())
    {
        tracing::warn!(%error, "not every partition is known to have filled the new views yet");
    }
}
