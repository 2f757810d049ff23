//! What every run needs from its surroundings.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

/// The longest sleep between two checks for an interrupt.
pub(crate) const NAP: Duration = Duration::from_millis(50);

pub struct Harness {
    /// The `cougar` binary that nodes are started from.
    pub program: PathBuf,
    /// Each node gets a temporary folder in here.
    pub folder: PathBuf,
    /// Further flags for `cougar serve`.
    pub serve_flags: Vec<String>,
    /// A Thrift gateway. Each node then checkpoints to a temporary table, not to its folder.
    pub hbase: Option<String>,
    /// Once set, the run cleans up and ends with an error.
    pub interrupted: Arc<AtomicBool>,
    /// Is told what is going on, a few times a second.
    pub progress: Box<dyn Fn(&str) + Send + Sync>,
}

impl Harness {
    pub(crate) fn say(&self, activity: &str) {
        (self.progress)(activity);
    }

    pub(crate) fn proceed(&self) -> Result<()> {
        ensure!(!self.interrupted.load(Relaxed), "interrupted");
        Ok(())
    }

    pub(crate) fn sleep(&self, time: Duration) -> Result<()> {
        let began = Instant::now();
        while let Some(left) = time.checked_sub(began.elapsed()) {
            self.proceed()?;
            std::thread::sleep(left.min(NAP));
        }
        Ok(())
    }

    pub(crate) fn temporary_folder(&self) -> Result<TempDir> {
        tempfile::Builder::new().prefix("cougar-bench-").tempdir_in(&self.folder).with_context(
            || {
                format!(
                    "cannot make a folder in {}; name another with --folder",
                    self.folder.display()
                )
            },
        )
    }

    #[cfg(test)]
    pub(crate) fn without_nodes() -> Self {
        Self {
            program: PathBuf::new(),
            folder: std::env::temp_dir(),
            serve_flags: Vec::new(),
            hbase: None,
            interrupted: Arc::default(),
            progress: Box::new(|_| {}),
        }
    }
}

/// A name for a stream, view or table that no other run uses.
pub(crate) fn unused_name() -> String {
    format!("bench_{:08x}", fastrand::u32(..))
}
