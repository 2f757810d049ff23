//! The `--sql` file.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use cougar_engine::{Service, SqlOptions};

use crate::connect::read_text;

/// In the data folder: the file as it was last applied.
const APPLIED: &str = "applied.sql";

pub(super) struct Definitions {
    path: PathBuf,
    statements: String,
}

impl Definitions {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        Ok(Self { path: path.to_owned(), statements: read_text(path)? })
    }

    /// An unchanged file is passed over: it could undo changes made since, or repeat a `DROP`.
    pub fn apply_if_changed(
        &self,
        service: &dyn Service,
        data: &Path,
        allow_data_loss: bool,
    ) -> anyhow::Result<()> {
        let applied = data.join(APPLIED);
        let is_unchanged = fs::read(&applied).is_ok_and(|text| text == self.statements.as_bytes());
        // A node with no streams has a new store, whatever its folder remembers.
        if is_unchanged && !service.streams()?.is_empty() {
            return Ok(());
        }
        let file = self.path.display();
        let report = service
            .execute(&self.statements, SqlOptions { allow_data_loss, dry_run: false })
            .with_context(|| format!("cannot apply {file}"))?;
        report.results.iter().for_each(|result| tracing::info!(%file, "{result}"));
        report.losses.iter().for_each(|loss| tracing::warn!(%file, "{loss}"));
        // Written last, so that a crash can only cause the file to be applied again.
        if let Err(error) = fs::write(&applied, &self.statements) {
            tracing::warn!(%error, "cannot write {}; the next start applies the file again", applied.display());
        }
        Ok(())
    }
}
