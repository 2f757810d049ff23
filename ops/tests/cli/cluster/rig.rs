//! A cluster with a name, topic and table of its own.

use std::any::Any;
use std::process::Command;
use std::sync::{PoisonError, RwLock};

use cougar_engine::{MemberState, PartitionState};

use crate::support::{BINARY, Node, eventually, free_address};

/// The address of `KAFKA`, `ZOOKEEPER` or `HBASE`.
pub fn service(name: &str) -> String {
    std::env::var(format!("COUGAR_TEST_{name}"))
        .expect("run `ops/services start`, and then `eval \"$(ops/services env)\"`")
}

pub fn services(action: &str, service: &str) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/services");
    let output = Command::new(script).args([action, service]).output().unwrap();
    assert!(output.status.success(), "is COUGAR_SERVICES_DIR that of the services? {output:?}");
}

/// Tests mostly wait, so they share the services. One that stops a service has them to itself.
static TURNS: RwLock<()> = RwLock::new(());

pub fn take_turn() -> Box<dyn Any> {
    Box::new(TURNS.read().unwrap_or_else(PoisonError::into_inner))
}

pub fn take_turn_alone() -> Box<dyn Any> {
    Box::new(TURNS.write().unwrap_or_else(PoisonError::into_inner))
}

pub fn new_name() -> String {
    format!("test_{:x}", fastrand::u64(..))
}

pub struct Cluster {
    pub nodes: Vec<Node>,
    /// The chroot.
    pub name: String,
    pub store: String,
    flags: Vec<String>,
    _turn: Box<dyn Any>,
}

impl Cluster {
    /// Returns once the nodes have shared out the partitions.
    pub fn start(nodes: usize, flags: &[&str]) -> Self {
        Self::start_in(take_turn(), nodes, flags)
    }

    /// For a test that stops a service.
    pub fn start_alone(nodes: usize, flags: &[&str]) -> Self {
        Self::start_in(take_turn_alone(), nodes, flags)
    }

    fn start_in(_turn: Box<dyn Any>, nodes: usize, flags: &[&str]) -> Self {
        let name = new_name();
        let store = format!("hbase://{}/{name}", service("HBASE"));
        let flags = flags.iter().map(|flag| flag.to_string()).collect();
        let mut cluster = Self { nodes: Vec::new(), name, store, flags, _turn };
        (0..nodes).for_each(|_| cluster.add());
        if nodes > 0 {
            cluster.settle(nodes);
        }
        cluster
    }

    /// The command line of a node at this address.
    pub fn args(&self, address: &str) -> Vec<String> {
        let scheme = if self.flags.contains(&"--tls-cert".into()) { "https" } else { "http" };
        let args = [
            "serve".into(),
            format!("--kafka={}", service("KAFKA")),
            format!("--zookeeper={}/{}", service("ZOOKEEPER"), self.name),
            format!("--store={}", self.store),
            format!("--advertise={scheme}://{address}"),
        ];
        [&args, &self.flags[..]].concat()
    }

    pub fn add(&mut self) {
        self.add_with(|arg| arg);
    }

    /// Adds a node whose arguments have been through `change`. Every second node runs the binary that
    /// `COUGAR_TEST_OTHER_BINARY` names, if it is set.
    pub fn add_with(&mut self, change: impl Fn(String) -> String) {
        let address = free_address();
        let args = Vec::from_iter(self.args(&address).into_iter().map(change));
        let other = std::env::var_os("COUGAR_TEST_OTHER_BINARY");
        let binary = other.filter(|_| self.nodes.len() % 2 == 1).unwrap_or(BINARY.into());
        self.nodes.push(Node::start_binary(binary.into(), &address, &as_strs(&args)));
    }

    pub fn restart(&mut self, node: usize) {
        let args = self.args(&self.nodes[node].address);
        self.nodes[node].restart_command(&as_strs(&args));
    }

    /// The place in `nodes` of the one at this URL.
    pub fn place_of(&self, url: &str) -> usize {
        self.nodes.iter().position(|node| url.ends_with(&node.address)).unwrap()
    }

    /// Waits until this many nodes serve all the partitions, in equal shares.
    #[track_caller]
    pub fn settle(&self, nodes: usize) {
        eventually("the partitions are shared out", || {
            std::thread::sleep(std::time::Duration::from_millis(100));
            let report = self.nodes[0].client.cluster().ok()?;
            let share = report.partitions.len() / nodes;
            let mut members = report.nodes.iter();
            let is_settled = (report.nodes.len() == nodes && report.problems.is_empty())
                && members
                    .all(|it| it.state == MemberState::Serving && it.partitions.len() == share)
                && report.partitions.iter().all(|it| it.state == PartitionState::Serving);
            is_settled.then_some(())
        });
    }
}

pub fn as_strs(texts: &[String]) -> Vec<&str> {
    texts.iter().map(String::as_str).collect()
}
