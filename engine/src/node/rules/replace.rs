//! Starts, ends and replaces rules as the catalog changes.
//!
//! A replacement reads the recent log before it takes over, to fill its windows. How far back it
//! reads is chosen before the change is logged and is part of the record, and that much of the log is
//! kept until a checkpoint has the result. A replay therefore warms it with the very same events.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use cougar_aggregator::catalog::{Catalog, Rule};
use cougar_ingest::record::{self, Entry, RuleNote};
use cougar_rules::{Arrival, Rules};

use super::runner::Runner;
use crate::Error;
use crate::node::Core;
use crate::node::apply::damaged;

/// The other rules wait while a replacement reads this much: some seconds.
const MAX_WARMING_BYTES: u64 = 1 << 30;

impl Core {
    /// Pins and returns the position that the rules which `catalog` replaces are to be warmed from.
    pub(in crate::node) fn prepare_rules(&self, catalog: &Catalog) -> Result<Option<u64>, Error> {
        if let Some(peers) = &self.peers {
            let current = self.state.lock().books.catalog.clone();
            let is_changed = |rule: &Arc<Rule>| {
                current.rule(&rule.name).is_none_or(|old| old.revision != rule.revision)
            };
            if self.home.rules(catalog).any(is_changed) {
                self.drain_relay(&**peers)?;
            }
        }
        let mut state = self.state.lock();
        let is_replaced = |rule: &&Arc<Rule>| {
            state
                .books
                .catalog
                .rule(&rule.name)
                .is_some_and(|old| old.id == rule.id && old.revision != rule.revision)
        };
        let created = self
            .home
            .rules(catalog)
            .filter(is_replaced)
            .map(|rule| state.books.rules.since[&rule.id]);
        let Some(created) = created.min() else { return Ok(None) };
        state.books.rules.warming.insert(catalog.version(), 0);
        self.release_log(&state)?;
        // The rest of the log stays free to be reused, so ingest goes on meanwhile.
        let most_bytes = MAX_WARMING_BYTES.min(self.config.log_bytes / 2);
        let (mut from, mut near_enough) = (created.max(self.log.start()), state.position);
        while from < near_enough && self.log.bytes_after(from) > most_bytes {
            let middle = from.midpoint(near_enough);
            if self.log.bytes_after(middle) > most_bytes {
                from = middle + 1
            } else {
                near_enough = middle
            }
        }
        state.books.rules.warming.insert(catalog.version(), from);
        self.release_log(&state).map(|()| Some(from))
    }
}

impl Runner {
    /// Changes to the definitions of the record after `place`. If that fails, nothing has changed.
    pub fn adopt(
        &mut self,
        core: &Core,
        catalog: Arc<Catalog>,
        warm_from: Option<u64>,
    ) -> Result<(), Error> {
        let mut running: BTreeMap<u64, u64> =
            self.rules.statuses().map(|each| (each.rule.id, each.rule.revision)).collect();
        let (mut created, mut warmed) = (Vec::new(), Vec::new());
        for rule in core.home.rules(&catalog) {
            match running.remove(&rule.id) {
                None => created.push(rule),
                Some(revision) if revision != rule.revision => {
                    warmed.push(self.warm(core, rule, warm_from)?)
                }
                Some(_) => {}
            }
        }
        running.into_keys().for_each(|dropped| self.rules.remove(dropped));
        warmed.into_iter().for_each(|replacement| self.rules.absorb(replacement));
        created.into_iter().for_each(|rule| self.rules.add(rule));
        core.rules.hooks.lock().follow(&self.rules);
        self.catalog = catalog;
        self.collect();
        Ok(())
    }

    fn warm(&self, core: &Core, rule: &Arc<Rule>, from: Option<u64>) -> Result<Rules, Error> {
        let mut warming = Rules::new(core.budget.rules_bytes);
        let Some(handover) = self.rules.handover(rule) else { return Ok(warming) };
        warming.add_replacement(rule, &handover);
        let Some(from) = from else { return Ok(warming) };
        let state = core.state.lock();
        let from = from.max(state.books.rules.since.get(&rule.id).copied().unwrap_or(0));
        // Only Kafka lets go of records that are pinned.
        let from = from.max(core.log.start());
        let refused: BTreeSet<u64> = state.books.refused.range(from..).copied().collect();
        drop(state);
        let reach = handover.done_micros.zip(rule.plan.reach_micros());
        let earliest = reach.map(|(done, reach)| done.saturating_sub(reach));
        // Records are passed over only until the first that matters, since even old events set the clock.
        let mut has_begun = earliest.is_none();
        core.read_log(from, self.place.position, |end, record| {
            let entry = record::entry(record).map_err(|cause| damaged(end, &cause))?;
            let input = core
                .rule_input(&entry)
                .filter(|(stream, _)| warming.reads(*stream) && !refused.contains(&end));
            if let Some((stream, micros)) = input {
                has_begun |= entry.latest_micros() >= earliest;
                for batch in record::batches(record).take_while(|_| has_begun) {
                    let batch = batch.map_err(|cause| damaged(end, &cause))?;
                    warming.push(stream, &batch, Arrival { micros, position: end });
                }
            } else if let Entry::Rules(RuleNote::Idle { after, micros }) = entry {
                warming.pass_time(after, micros);
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(warming)
    }
}
