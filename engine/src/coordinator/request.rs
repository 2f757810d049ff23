//! An operation as it travels to partitions, and the place where it runs.
//!
//! The JSON names in here are the protocol between nodes, which may run different releases.

use std::sync::Arc;

use cougar_aggregator::catalog::Catalog;
use cougar_aggregator::scan::Cancellation;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::host::{Host, NodeRef};
use crate::{Error, ErrorKind, Node, Sink};

/// Work for some partitions. It runs on each node that has any of them, this one included.
pub(super) trait Operation: Serialize + DeserializeOwned + Sync {
    const NAME: &str;
    /// Whether it may be sent to a partition's next owner when the last has not answered.
    const IS_REPEATABLE: bool = true;
    type Output: Serialize + DeserializeOwned + Send;

    /// What goes to `bulk` is streamed ahead of the output, and may be large.
    fn run(&self, local: &mut Local<'_>, bulk: Sink<'_>) -> Result<Self::Output, Error>;
}

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub partitions: Vec<u32>,
    /// The caller's. The owner answers by this one or a later one.
    pub catalog_version: u64,
    /// `{"NAME": ARGUMENTS}`, or `"NAME"` if it has none.
    #[serde(rename = "question")]
    operation: Value,
}

#[derive(Serialize, Deserialize)]
pub struct Response<T> {
    /// Those that it answers for, which may be fewer than were asked.
    pub partitions: Vec<u32>,
    /// Why the output may lack the latest events.
    pub stale: Option<String>,
    #[serde(rename = "answer")]
    pub output: T,
}

impl Request {
    pub fn new(
        name: &str,
        arguments: &impl Serialize,
        partitions: Vec<u32>,
        catalog_version: u64,
    ) -> Self {
        let operation = match serde_json::json!(arguments) {
            Value::Null => name.into(),
            arguments => serde_json::json!({ name: arguments }),
        };
        Self { partitions, catalog_version, operation }
    }

    /// The operation's name and arguments.
    pub fn operation(&self) -> (&str, &Value) {
        let named = self.operation.as_object().and_then(|object| object.iter().next());
        let bare = (self.operation.as_str().unwrap_or_default(), &Value::Null);
        named.map_or(bare, |(name, arguments)| (name, arguments))
    }
}

pub fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("it is plain data")
}

/// Those of a request's partitions that this node serves.
pub(super) struct Local<'a> {
    pub host: &'a dyn Host,
    pub catalog: Arc<Catalog>,
    /// In pieces, end to end.
    pub body: &'a [&'a [u8]],
    pub nodes: Vec<(u32, NodeRef<'a>)>,
    pub stale: Option<String>,
    pub cancellation: Cancellation,
}

impl<'a> Local<'a> {
    pub fn new(
        host: &'a dyn Host,
        partitions: &[u32],
        catalog_version: u64,
        body: &'a [&'a [u8]],
    ) -> Self {
        let mut catalog = host.known_catalog();
        if catalog.version() < catalog_version {
            // Without ZooKeeper, what is known may still do.
            catalog = host.latest_catalog().unwrap_or(catalog);
        }
        let nodes = partitions.iter().filter_map(|it| Some((*it, host.local(*it)?))).collect();
        Self { host, catalog, body, nodes, stale: None, cancellation: Cancellation::default() }
    }

    pub fn until(self, cancellation: &Cancellation) -> Self {
        Self { cancellation: cancellation.clone(), ..self }
    }

    pub fn run<O: Operation>(
        mut self,
        operation: &O,
        bulk: Sink<'_>,
    ) -> Result<Response<O::Output>, Error> {
        let output = operation.run(&mut self, bulk)?;
        Ok(Response { partitions: self.partitions(), stale: self.stale, output })
    }

    pub fn partitions(&self) -> Vec<u32> {
        self.nodes.iter().map(|(partition, _)| *partition).collect()
    }

    /// Applies what former owners have acknowledged. If that cannot be done, the response is stale.
    pub fn catch_up(&mut self) {
        let Some(remotes) = self.host.remotes() else { return };
        self.stale = remotes.catch_up(&self.partitions()).err().map(|error| error.message);
        // One that has just failed or left this node has not been brought up to date.
        self.nodes.retain(|(partition, node)| {
            self.host
                .local(*partition)
                .is_some_and(|served| std::ptr::eq::<Node>(&**served, &***node))
        });
    }

    pub fn check_fresh(&self) -> Result<(), Error> {
        self.stale.as_ref().map_or(Ok(()), |cause| Err(Error::unavailable(cause)))
    }

    /// Whether a partition whose catalog is `own` has yet to carry out a repair.
    pub fn has_repairs_for(&self, own: &Catalog) -> bool {
        self.catalog.repairs_after(own.version()).next().is_some()
    }

    /// Brings a partition's definitions up to date, if this stream or a lookup table has changed, or history
    /// has been repaired.
    pub fn sync_stream(&self, node: &Node, stream: &str) -> Result<(), Error> {
        let own = node.catalog();
        let is_current = own.version() >= self.catalog.version()
            || own.stream(stream) == self.catalog.stream(stream)
                && !self.has_repairs_for(&own)
                && own.tables().all(|it| self.catalog.rows_version(it) <= Some(own.version()));
        if is_current { Ok(()) } else { node.install(&self.catalog) }
    }

    /// In a cluster, a partition that fails for good is left out, so the caller asks its next owner.
    pub fn each<T>(
        &mut self,
        work: impl Fn(&Self, &Node) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let mut outputs = Vec::new();
        while let Some((_, node)) = self.nodes.get(outputs.len()) {
            match work(self, node) {
                Err(error) if error.kind == ErrorKind::Fatal && self.host.remotes().is_some() => {
                    self.nodes.remove(outputs.len());
                }
                output => outputs.push(output?),
            }
        }
        Ok(outputs)
    }

    /// For work that may have reached the log although it failed, and so must not be repeated unseen.
    pub fn write<T>(
        &mut self,
        work: impl Fn(&Self, &Node) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        self.each(|local, node| match work(local, node) {
            Err(error) if error.kind == ErrorKind::Fatal && local.host.remotes().is_some() => {
                Err(Error::unavailable(format!(
                    "partition {} has just left its node, and the request may yet count; try again",
                    node.partition.placement.partition
                )))
            }
            output => output,
        })
    }
}
