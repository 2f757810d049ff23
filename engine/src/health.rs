//! A node's counts and troubles since its start. Each change of a trouble is logged once.

use cougar_sql::value::MICROS_PER_SECOND;
use parking_lot::Mutex;

use crate::{CheckpointStatus, Error, ErrorKind, Status};

pub struct Health(Mutex<State>);

#[derive(Default)]
struct State {
    store_error: Option<String>,
    log_full: Option<String>,
    memory_full: bool,
    started_micros: i64,
    /// The store holds all that was acknowledged before this.
    saved_micros: i64,
    syncs: u64,
    checkpoints: CheckpointStatus,
}

impl State {
    fn waiting_for_the_store(&self, what: &str) -> Error {
        ErrorKind::Unavailable.because(match &self.store_error {
            Some(cause) => format!("{what}; checkpoints are failing: {cause}"),
            None => what.to_owned(),
        })
    }
}

impl Health {
    pub fn new(now_micros: i64) -> Self {
        let state =
            State { started_micros: now_micros, saved_micros: now_micros, ..State::default() };
        Self(Mutex::new(state))
    }

    pub fn started_micros(&self) -> i64 {
        self.0.lock().started_micros
    }

    pub fn is_store_failing(&self) -> bool {
        self.0.lock().store_error.is_some()
    }

    pub fn is_log_full(&self) -> bool {
        self.0.lock().log_full.is_some()
    }

    /// Fills in its part of a status that already has the log's figures.
    pub fn describe(&self, status: &mut Status, now_micros: i64) {
        let state = self.0.lock();
        status.uptime_seconds = seconds(now_micros - state.started_micros);
        status.refusing = status.refusing.take().or_else(|| state.log_full.clone());
        status.log.syncs = state.syncs;
        status.store.error.clone_from(&state.store_error);
        status.checkpoint = state.checkpoints.clone();
        if status.log.bytes_since_checkpoint > 0 {
            status.checkpoint.age_seconds = seconds(now_micros - state.saved_micros);
        }
    }

    /// For an append that the log did not refuse as full.
    pub fn note_append(&self, is_synced: bool) {
        let mut state = self.0.lock();
        state.syncs += u64::from(is_synced);
        if state.log_full.take().is_some() && is_synced {
            tracing::info!("the log has room again");
        }
    }

    /// Returns the error for the sender, as does [`note_memory_full`](Self::note_memory_full).
    pub fn note_log_full(&self, cause: &str) -> Error {
        let mut state = self.0.lock();
        let error = state.waiting_for_the_store(cause);
        if state.log_full.replace(error.to_string()).is_none() {
            tracing::warn!(%error, "refusing ingest");
        }
        error
    }

    /// Under load memory fills and clears with each checkpoint, so it is logged only while those fail.
    pub fn note_memory_full(&self) -> Error {
        let mut state = self.0.lock();
        let error = state
            .waiting_for_the_store("--memory is full of aggregates that wait for a checkpoint");
        if state.store_error.is_some() && !std::mem::replace(&mut state.memory_full, true) {
            tracing::warn!(%error, "refusing ingest");
        }
        error
    }

    pub fn note_compaction(&self) {
        self.0.lock().checkpoints.compactions += 1;
    }

    /// `saved` has the bytes written, if there was anything to save.
    pub fn note_checkpoint(
        &self,
        saved: &Result<Option<u64>, Error>,
        began_micros: i64,
        ended_micros: i64,
    ) {
        let mut state = self.0.lock();
        let error = saved.as_ref().err().map(Error::to_string);
        match &error {
            // The node's owner reports a fatal error. In a cluster it only means that the partition has moved.
            Some(_) if saved.as_ref().is_err_and(|error| error.kind == ErrorKind::Fatal) => {}
            Some(cause) if state.store_error.is_none() => {
                tracing::warn!(error = %cause, "cannot checkpoint")
            }
            None if state.store_error.is_some() => {
                tracing::info!("the store is back, and has caught up")
            }
            _ => {}
        }
        state.store_error = error;
        let Ok(bytes) = saved else { return state.checkpoints.failed += 1 };
        state.saved_micros = began_micros;
        state.memory_full = false;
        if let Some(bytes) = bytes {
            // The log may now have room. Only an append can tell, and senders may have given up.
            state.log_full = None;
            state.checkpoints.made += 1;
            state.checkpoints.last_bytes = *bytes;
            state.checkpoints.last_seconds = seconds(ended_micros - began_micros);
        }
    }
}

fn seconds(micros: i64) -> f64 {
    micros.max(0) as f64 / MICROS_PER_SECOND as f64
}
