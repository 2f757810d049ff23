//! A run's stream and views on one node, from their creation to the check of their totals.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use cougar_api::{Client, ClientError};
use cougar_engine::Delivery;
use serde_json::Value;

use crate::Harness;
use crate::bodies::Totals;
use crate::child::ChildNode;
use crate::definitions::Definitions;
use crate::harness::unused_name;
use crate::process::Usage;
use crate::query::Query;

/// Shorter than `Retry-After` asks, so that a node that has caught up does not stand idle.
const RETRY_AFTER: Duration = Duration::from_millis(20);
const RETRY_TIMEOUT: Duration = Duration::from_secs(60);
const SETTLE_TIMEOUT: Duration = Duration::from_secs(120);

/// Dropping it leaves nothing behind.
pub(crate) struct Session<'a> {
    pub harness: &'a Harness,
    pub client: Client,
    pub definitions: Definitions,
    /// All that has been acknowledged.
    pub sent: Totals,
    child: Option<ChildNode>,
    /// Statements that undo what was defined on someone else's node.
    undo: String,
}

impl<'a> Session<'a> {
    /// On a new node, whose flags are `defaults` unless the user says otherwise.
    pub fn start(
        harness: &'a Harness,
        definitions: Definitions,
        defaults: &[(&str, &str)],
    ) -> Result<Self> {
        let (child, client) = ChildNode::start(harness, defaults)?;
        client.sql(&definitions.sql)?;
        let sent = Totals::default();
        Ok(Self { harness, client, definitions, sent, child: Some(child), undo: String::new() })
    }

    /// On a node that is running, under names that nobody else has.
    pub fn connect(
        harness: &'a Harness,
        client: Client,
        definitions: &Definitions,
    ) -> Result<Self> {
        let definitions = definitions.renamed(&unused_name())?;
        client.sql(&definitions.sql)?;
        let undo = definitions.drop_sql();
        Ok(Self { harness, client, definitions, sent: Totals::default(), child: None, undo })
    }

    /// Adds a stream and a view that only count, for single events to be watched through.
    pub fn define_probe(&mut self) -> Result<Definitions> {
        let name = unused_name();
        let probe = Definitions::parse(&format!(
            "CREATE STREAM {name} (client BIGINT) WITH (format = 'json');
             CREATE VIEW {name}_probes WITH (bucket = '1h') AS
             SELECT client, count(*) AS n FROM {name} GROUP BY client;"
        ))?;
        self.client.sql(&probe.sql)?;
        self.undo += &probe.drop_sql();
        Ok(probe)
    }

    /// Sends until the node takes the body, and returns how often it refused.
    pub fn ingest(&self, stream: &str, body: &[u8]) -> Result<u64> {
        // Someone else's node may be one of a cluster, where a refused request may count after all.
        let delivery = match self.child {
            Some(_) => Delivery::AtLeastOnce,
            None => Delivery::IdempotencyKey(format!("{:x}", fastrand::u128(..))),
        };
        let send = || match self.client.ingest(stream, body, &delivery) {
            Err(ClientError::Refused { code, .. }) if code == "all_rejected" => Ok(()),
            outcome => outcome.map(drop),
        };
        self.insist(send).map(|((), refusals)| refusals)
    }

    pub fn query(&self, view: &str, query: &Query) -> Result<Value> {
        self.insist(|| self.client.query(view, &query.pairs())).map(|(reply, _)| reply)
    }

    fn insist<T>(&self, call: impl Fn() -> Result<T, ClientError>) -> Result<(T, u64)> {
        let (began, mut refusals) = (Instant::now(), 0);
        loop {
            match call() {
                Err(ClientError::Unavailable { .. }) if began.elapsed() < RETRY_TIMEOUT => {
                    refusals += 1;
                    self.harness.sleep(RETRY_AFTER)?;
                }
                outcome => return Ok((outcome?, refusals)),
            }
        }
    }

    /// The node's CPU time and memory. `None` if this process did not start it.
    pub fn usage(&self) -> Option<Usage> {
        self.child.as_ref()?.usage()
    }

    pub fn known_usage(&self) -> Result<Usage> {
        self.usage()
            .context("this benchmark reads the node's CPU time and memory from Linux's /proc")
    }

    /// Waits until the node has finished its work in the background.
    pub fn settle(&self) -> Result<()> {
        const LOOK: Duration = Duration::from_millis(500);
        self.harness.say("waiting for the node to go quiet");
        let began = Instant::now();
        loop {
            let before = self.known_usage()?;
            self.harness.sleep(LOOK)?;
            if self.known_usage()?.cpu_seconds_since(before) < 0.05 * LOOK.as_secs_f64() {
                return Ok(());
            }
            ensure!(began.elapsed() < SETTLE_TIMEOUT, "the node stays busy with nothing to do");
        }
    }

    /// Fails if the node has exited, which explains a failed request better than its own error.
    pub fn check_running(&mut self) -> Result<()> {
        self.child.as_mut().map_or(Ok(()), ChildNode::check_running)
    }

    /// Checks the ledger and the views against what was sent, and says how many views it could check.
    pub fn finish(self) -> Result<usize> {
        self.harness.say("checking the totals");
        let ledger = self.client.stream(&self.definitions.stream().name)?;
        let (found, sent) =
            ((ledger.accepted, ledger.rejected), (self.sent.accepted, self.sent.rejected));
        ensure!(
            found == sent,
            "wrong total: the lines accepted and rejected are {found:?}, not {sent:?}"
        );
        let ask = |view: &str, select: &str| {
            self.query(view, &Query::from([("select", select.to_owned())]))
        };
        self.definitions.check(self.sent, ask)
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        if self.child.is_none()
            && let Err(error) = self.client.sql(&self.undo)
        {
            eprintln!("warning: {error}\nTo clean up, run: cougar sql '{}'", self.undo);
        }
    }
}
