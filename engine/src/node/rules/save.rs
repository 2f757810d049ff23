//! The rules' part of a checkpoint: one blob, written again only if they have changed.
//!
//! The checkpoint takes the runner up to its own position, so that a node that has lost its log loses
//! nothing that the checkpoint counts. Rows that are not in the log by then are saved with the state.
//! A runner that is too far behind for that is saved where it is, and the log is kept from there.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use cougar_aggregator::catalog::Catalog;
use cougar_checkpoint::{Blob, Checkpoints, Upload};
use cougar_rules::{Output, Rules};
use cougar_sql::codec::{Corrupt, Put, Reader};
use parking_lot::{Mutex, MutexGuard};

use super::RuleParts;
use super::books::SavedRunner;
use super::runner::Runner;
use super::webhook::Hooks;
use crate::config::Budget;
use crate::node::Core;
use crate::node::books::Books;
use crate::{Error, ErrorKind};

/// How long a checkpoint may spend on the rules' backlog, and how long when ingest waits for it.
const PATIENCE: Duration = Duration::from_secs(3);
const PATIENCE_UNDER_PRESSURE: Duration = Duration::from_millis(100);

fn blob_name(version: u64) -> String {
    format!("rules-{version}")
}

/// The runner, held still from before a checkpoint's position is chosen.
pub(in crate::node) struct HeldRunner<'a> {
    core: &'a Core,
    runner: MutexGuard<'a, Runner>,
    patience: Duration,
}

/// A blob's name, and its bytes unless the store has them.
pub(in crate::node) struct RulesBlob(String, Option<Vec<u8>>);

impl Core {
    pub(in crate::node) fn hold_runner(&self) -> HeldRunner<'_> {
        let patience = if self.needs_checkpoint() { PATIENCE_UNDER_PRESSURE } else { PATIENCE };
        let mut runner = self.rules.runner.lock();
        // Whatever is forgotten here lies before the checkpoint's position, which is yet to be chosen.
        runner.forget_written(&self.state.lock().books);
        HeldRunner { core: self, runner, patience }
    }
}

impl HeldRunner<'_> {
    /// Notes the runner in the `books` of a checkpoint at `position`, and gives its state.
    pub fn capture(
        mut self,
        position: u64,
        books: &mut Arc<Books>,
        stored: &BTreeMap<String, Blob>,
    ) -> Option<RulesBlob> {
        let (core, runner, began) = (self.core, &mut *self.runner, Instant::now());
        if books.rules.since.is_empty() {
            *runner = Runner {
                version: runner.version + 1,
                ..Runner::new(position, core.budget.rules_bytes)
            };
            *core.rules.hooks.lock() = Hooks::default();
        }
        let most_unwritten_bytes = core.budget.rules_bytes / 2;
        while runner.place.position < position && runner.unwritten_bytes <= most_unwritten_bytes {
            // The rules' own thread meets the same error, and reports it.
            if runner.read_on(core, position, most_unwritten_bytes).is_err()
                || began.elapsed() > self.patience
            {
                break;
            }
        }
        core.publish(runner);
        let saved = (!books.rules.since.is_empty()).then_some(SavedRunner {
            place: runner.place,
            version: runner.version,
            is_behind: runner.place.position < position,
        });
        let warmed =
            if saved.is_some() { runner.catalog.version() } else { books.catalog.version() };
        let mut state = core.state.lock();
        state.rules_pin = state.rules_pin.min(state.books.rules.needed_from());
        for books in [Arc::make_mut(books), &mut state.books] {
            books.rules.saved = saved;
            books.rules.warming.retain(|version, _| *version > warmed);
        }
        drop(state);
        let name = blob_name(saved?.version);
        core.bells.rules.ring();
        let bytes = (!stored.contains_key(&name)).then(|| store(runner, &core.rules.hooks.lock()));
        Some(RulesBlob(name, bytes))
    }
}

impl RulesBlob {
    pub fn upload(
        self,
        upload: &mut Upload<'_>,
        stored: &BTreeMap<String, Blob>,
    ) -> Result<(String, Blob), Error> {
        let blob =
            self.1.map_or_else(|| Ok(stored[&self.0].clone()), |bytes| upload.bytes(&bytes))?;
        Ok((self.0, blob))
    }
}

fn store(runner: &Runner, hooks: &Hooks) -> Vec<u8> {
    let mut out = Vec::new();
    out.put_bytes(&serde_json::to_vec(&runner.catalog).expect("a catalog is plain data"));
    runner.rules.store(&mut out);
    out.put_varint(runner.unwritten.len() as u64);
    runner.unwritten.iter().for_each(|output| output.write(&mut out));
    hooks.store(&mut out);
    out
}

impl RuleParts {
    pub fn load(checkpoints: &Checkpoints, books: &Books, budget: &Budget) -> Result<Self, Error> {
        let checkpoint = checkpoints.current();
        let mut runner = Runner::new(checkpoint.log().position, budget.rules_bytes);
        let mut hooks = Hooks::default();
        if let Some(SavedRunner { place, version, .. }) = books.rules.saved {
            let name = blob_name(version);
            let missing = || ErrorKind::Damaged.because(format!("the checkpoint lacks {name}"));
            let bytes = checkpoints
                .read_bytes(checkpoint.contents.state.get(&name).ok_or_else(missing)?)?;
            let stored = &mut Reader::new(&bytes);
            let catalog: Arc<Catalog> = serde_json::from_slice(stored.bytes()?)
                .map_err(|_| Corrupt("the rules' definitions cannot be read"))?;
            runner.rules = Rules::load(stored, catalog.rules(), budget.rules_bytes)?;
            runner.unwritten =
                (0..stored.count()?).map(|_| Output::read(stored)).collect::<Result<_, _>>()?;
            runner.keep_unwritten(|_| true);
            hooks = Hooks::load(stored, &runner.rules)?;
            runner = Runner { place, version, catalog, ..runner };
        }
        Ok(Self {
            silences: Mutex::default(),
            relay: Mutex::default(),
            lacks_leases: false.into(),
            runner: Mutex::new(runner),
            hooks: Mutex::new(hooks),
            board: Mutex::default(),
            position: AtomicU64::new(u64::MAX),
        })
    }
}

impl Core {
    /// Call it before the replay. With the old log gone, so are any definitions that the runner had yet to read.
    pub(in crate::node) fn resume_rules(&self) -> Result<(), Error> {
        let mut runner = self.rules.runner.lock();
        let (catalog, position) = {
            let state = self.state.lock();
            (state.books.catalog.clone(), state.position)
        };
        if runner.place.position == position && runner.catalog.version() < catalog.version() {
            runner.adopt(self, catalog, None)?;
        }
        self.rules.lacks_leases.store(self.peers.is_some(), Relaxed);
        self.publish(&runner);
        Ok(())
    }
}
