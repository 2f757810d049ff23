//! The rules' part of a checkpoint: one blob, written again only if they have changed.
//!
//! The checkpoint takes the runner up to its own position, so that a node that has lost its log loses
//! nothing that the checkpoint counts. Rows that are not in the log by then are saved with the state.
//! A runner that is too far behind for that is saved where it is, and the log is kept from there.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cougar_aggregator::catalog::Catalog;
use cougar_checkpoint::{Blob, Checkpoints};
use cougar_rules::{Output, Rules, Version};
use cougar_sql::codec::{Corrupt, Put, Reader};
use parking_lot::Mutex;

use super::feed::Input;
use super::outbox::Outbox;
use super::runner::{Runner, RunnerState};
use super::status::RuleStatuses;
use crate::checkpointer::{Followed, Follower};
use crate::context::Context;
use crate::history::History;
use crate::partition::{Capture, Metadata, SavedRunner, version_at};
use crate::{Error, saved};

/// How long a checkpoint may spend on the rules' backlog, and how long when ingest waits for it.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(3);
const URGENT_CATCH_UP_TIMEOUT: Duration = Duration::from_millis(100);
/// A replacement that takes longer to warm is saved by a later checkpoint.
const WARMING_TIMEOUT: Duration = Duration::from_millis(500);

impl Follower for Runner {
    fn capture(
        &self,
        capture: &dyn Fn() -> Result<Capture, Error>,
        is_urgent: bool,
        stored: &BTreeMap<String, Blob>,
    ) -> Result<(Capture, Followed), Error> {
        let timeout = if is_urgent { URGENT_CATCH_UP_TIMEOUT } else { CATCH_UP_TIMEOUT };
        let memory_bytes = self.context.budget.rules_bytes;
        self.with(|state| {
            // Whatever is forgotten here lies before the checkpoint's position, which is yet to be chosen.
            self.forget_written(state);
            let (capture, began) = (capture()?, Instant::now());
            let position = capture.position;
            if capture.metadata.rules.since.is_empty() {
                *state = RunnerState {
                    version: state.version + 1,
                    ..RunnerState::new(position, state.feed.input, memory_bytes)
                };
                self.outbox.follow(&state.rules);
                let catalog_version = capture.metadata.catalog.version();
                return Ok((capture, Followed { saved: None, catalog_version, bytes: None }));
            }
            while state.place.position < position && state.unwritten_bytes <= memory_bytes / 2 {
                // The rules' own thread meets the same error, and reports it.
                if self.step(state, position, memory_bytes / 2).is_err()
                    || began.elapsed() > timeout
                    || (state.warming.is_some() && began.elapsed() > WARMING_TIMEOUT)
                {
                    break;
                }
            }
            self.context.wake.rules.notify();
            let (place, version) = (state.place, state.version);
            let saved = SavedRunner { place, version, is_behind: place.position < position };
            let format = version_at(capture.metadata.rules.version_2_from, position);
            let bytes = (!stored.contains_key(&saved.blob_name()))
                .then(|| store(state, &self.outbox, format));
            Ok((
                capture,
                Followed { saved: Some(saved), catalog_version: state.catalog.version(), bytes },
            ))
        })
    }
}

fn store(state: &RunnerState, outbox: &Outbox, format: Version) -> Vec<u8> {
    let mut out = Vec::new();
    out.put_bytes(&serde_json::to_vec(&state.catalog).expect("a catalog is plain data"));
    state.rules.store(&mut out, format);
    out.put_varint(state.unwritten.len() as u64);
    state.unwritten.iter().for_each(|output| output.write(&mut out));
    outbox.store(&mut out);
    out
}

/// For rules that were saved behind their checkpoint, whose log has gone.
fn note_missed(state: &mut RunnerState, metadata: &Metadata) {
    let latest = |stream: u64| {
        let own = metadata.streams.get(&stream).map(|it| &it.time_index);
        let indexes = own.into_iter().chain(metadata.rules.shuffled_times.get(&stream));
        indexes.filter_map(|index| index.lost_micros(u64::MAX)).max()
    };
    let missed = Vec::from_iter(state.rules.statuses().filter_map(|status| {
        let clock = status.clock_micros.unwrap_or(i64::MIN);
        let last = status.rule.streams().into_iter().filter_map(latest).max()?;
        Some((status.rule.id, clock.saturating_sub(status.rule.clock.lateness_micros), last))
    }));
    missed.into_iter().for_each(|(rule, first, last)| state.rules.note_lost(rule, first, last));
    state.collect();
}

impl Runner {
    /// As the current checkpoint has it. Call it before the replay.
    pub fn load(
        context: &Arc<Context>,
        history: &Arc<History>,
        checkpoints: &Checkpoints,
        is_clustered: bool,
    ) -> Result<Self, Error> {
        let (partition, memory_bytes) = (&history.partition, context.budget.rules_bytes);
        let input = if is_clustered { Input::Shuffled } else { Input::Direct };
        let mut state = RunnerState::new(partition.position(), input, memory_bytes);
        state.feed.version_2_from = partition.read(|head| head.metadata.rules.version_2_from);
        let outbox = Outbox::new(memory_bytes / 4);
        if let Some(saved) = partition.read(|head| head.metadata.rules.saved) {
            let bytes =
                checkpoints.read_bytes(saved::blob(&checkpoints.current(), &saved.blob_name())?)?;
            let stored = &mut Reader::new(&bytes);
            let catalog: Arc<Catalog> = serde_json::from_slice(stored.bytes()?)
                .map_err(|_| Corrupt("the rules' definitions cannot be read"))?;
            state.rules = Rules::load(stored, catalog.rules(), memory_bytes)?;
            state.unwritten =
                (0..stored.count()?).map(|_| Output::read(stored)).collect::<Result<_, _>>()?;
            state.keep_unwritten(|_| true);
            outbox.load(stored, &state.rules)?;
            (state.place, state.version) = (saved.place, saved.version);
            state.define(catalog);
            if saved.is_behind && saved.place.position == partition.position() {
                partition.read(|head| note_missed(&mut state, &head.metadata));
            }
        }
        let runner = Self {
            context: context.clone(),
            history: history.clone(),
            outbox,
            statuses: Arc::new(RuleStatuses::new(history.log.clone())),
            state: Mutex::new(state),
        };
        // If the old log has gone, so have any definitions that the runner had yet to read in it.
        let (catalog, position) = (partition.catalog(), partition.position());
        runner.with(|state| {
            let has_missed =
                state.place.position == position && state.catalog.version() < catalog.version();
            if has_missed {
                runner.adopt(state, catalog, None);
            }
        });
        Ok(runner)
    }
}
