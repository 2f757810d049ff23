//! A node in a process of its own, so that its CPU time and memory are not the generator's.

use std::fs::{self, File};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use cougar_api::Client;
use serde_json::Value;
use tempfile::TempDir;

use crate::Harness;
use crate::hbase::Table;
use crate::process::Usage;

const START_TIMEOUT: Duration = Duration::from_secs(120);

/// Flags that the user may not set, because a node takes over whatever store it is given.
const OWN_FLAGS: [&str; 5] = ["--data", "--store", "--listen", "--log-format", "--log-level"];

/// Dropping it ends the process, and removes its folder and table.
pub(crate) struct ChildNode {
    process: Child,
    folder: TempDir,
    _table: Option<Table>,
}

impl ChildNode {
    /// Returns once the node is ready. The user's flags win over `defaults`.
    pub fn start(harness: &Harness, defaults: &[(&str, &str)]) -> Result<(Self, Client)> {
        harness.say("starting a node");
        let is_given =
            |flag| harness.serve_flags.iter().any(|it| it.split('=').next() == Some(flag));
        if let Some(flag) = OWN_FLAGS.into_iter().find(|flag| is_given(*flag)) {
            bail!(
                "the harness sets the node's {flag}; --folder and --hbase say where its data goes"
            );
        }
        let folder = harness.temporary_folder()?;
        let table = harness.hbase.as_deref().map(Table::reserve).transpose()?;

        let mut command = Command::new(&harness.program);
        let inherited = std::env::vars_os().map(|(name, _)| name);
        for name in inherited.filter(|name| name.to_string_lossy().starts_with("COUGAR_")) {
            command.env_remove(name);
        }
        command.args(["serve", "--listen", "127.0.0.1:0", "--log-format", "json", "--data"]);
        command.arg(folder.path().join("data")).args(&harness.serve_flags);
        command.args(table.iter().map(|table| format!("--store={}", table.url())));
        let defaults = defaults.iter().filter(|(flag, _)| !is_given(*flag));
        command.args(defaults.map(|(flag, value)| format!("{flag}={value}")));
        let log = File::create(folder.path().join("log"))?;
        let process = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).spawn();
        let process =
            process.with_context(|| format!("cannot run {}", harness.program.display()))?;

        let mut node = Self { process, folder, _table: table };
        let client = Client::new(&node.await_url(harness)?, None, None)?;
        Ok((node, client))
    }

    pub fn usage(&self) -> Option<Usage> {
        Usage::of(self.process.id())
    }

    /// Fails with the end of the node's log, if it has ended.
    pub fn check_running(&mut self) -> Result<()> {
        let Some(status) = self.process.try_wait()? else { return Ok(()) };
        let log = self.log();
        let lines: Vec<&str> = log.lines().collect();
        bail!("the node ended ({status}):\n{}", lines[lines.len().saturating_sub(8)..].join("\n"))
    }

    fn await_url(&mut self, harness: &Harness) -> Result<String> {
        let began = Instant::now();
        loop {
            let log = self.log();
            let mut entries =
                log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            let ready = entries.find(|entry| entry["message"] == "ready");
            if let Some(url) = ready.as_ref().and_then(|entry| entry["url"].as_str()) {
                return Ok(url.to_owned());
            }
            harness.sleep(Duration::from_millis(10))?;
            self.check_running()?;
            ensure!(began.elapsed() < START_TIMEOUT, "the node did not become ready:\n{log}");
        }
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }
}

impl Drop for ChildNode {
    fn drop(&mut self) {
        // Its data is about to go, so a last checkpoint would be wasted.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
