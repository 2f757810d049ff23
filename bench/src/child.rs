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
    command: Command,
    process: Child,
    folder: TempDir,
    _table: Option<Table>,
}

impl ChildNode {
    /// Returns once the node is ready. The user's flags win over `defaults`.
    pub fn start(harness: &Harness, defaults: &[(&str, &str)]) -> Result<(Self, Client)> {
        let table = harness.hbase.as_deref().map(Table::reserve).transpose()?;
        let store = Vec::from_iter(table.iter().map(|table| ("--store", table.url())));
        let (mut node, client) = Self::start_at(harness, "127.0.0.1:0", &store, defaults)?;
        node._table = table;
        Ok((node, client))
    }

    /// As `start`, with `flags` that the user may not set. Any table is the caller's.
    pub fn start_at(
        harness: &Harness,
        address: &str,
        flags: &[(&str, String)],
        defaults: &[(&str, &str)],
    ) -> Result<(Self, Client)> {
        harness.say("starting a node");
        let is_given =
            |flag| harness.serve_flags.iter().any(|it| it.split('=').next() == Some(flag));
        if let Some(flag) = OWN_FLAGS.into_iter().find(|flag| is_given(*flag)) {
            bail!(
                "the harness sets the node's {flag}; --folder and --hbase say where its data goes"
            );
        }
        if let Some((flag, _)) = flags.iter().find(|(flag, _)| is_given(*flag)) {
            bail!("the harness sets the node's {flag}; its own flags go before the --");
        }
        let folder = harness.temporary_folder()?;

        let mut command = Command::new(&harness.program);
        let inherited = std::env::vars_os().map(|(name, _)| name);
        for name in inherited.filter(|name| name.to_string_lossy().starts_with("COUGAR_")) {
            command.env_remove(name);
        }
        command.args(["serve", "--listen", address, "--log-format", "json", "--data"]);
        command.arg(folder.path().join("data")).args(&harness.serve_flags);
        command.args(flags.iter().map(|(flag, value)| format!("{flag}={value}")));
        let defaults = defaults.iter().filter(|(flag, _)| !is_given(*flag));
        command.args(defaults.map(|(flag, value)| format!("{flag}={value}")));
        let process = spawn(&mut command, &folder)?;

        let mut node = Self { command, process, folder, _table: None };
        let client = Client::new(&node.await_url(harness)?, None, None)?;
        Ok((node, client))
    }

    /// Sends SIGKILL, and waits for the end.
    pub fn kill(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }

    /// Starts a killed node again on its data, and returns once it is ready.
    pub fn restart(&mut self, harness: &Harness) -> Result<()> {
        self.process = spawn(&mut self.command, &self.folder)?;
        self.await_url(harness).map(drop)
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
        self.kill();
    }
}

fn spawn(command: &mut Command, folder: &TempDir) -> Result<Child> {
    let log = File::create(folder.path().join("log"))?;
    let process = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).spawn();
    process.with_context(|| format!("cannot run {}", command.get_program().display()))
}
