//! The soak's processes: one node, or a cluster of three under a temporary name.

use std::net::TcpListener;
use std::time::Duration;

use anyhow::{Context, Result};
use cougar_api::Client;
use fastrand::Rng;

use super::Options;
use crate::Harness;
use crate::child::ChildNode;
use crate::harness::unused_name;
use crate::hbase::Table;

const CLUSTER_NODES: usize = 3;
/// The group drops a silent node after 6 s, so some come back before that and some after.
const MAX_DOWNTIME: Duration = Duration::from_secs(12);
/// Small enough that a run fills it, so that the log is cut and no backfill grows without bound.
const DEFAULTS: [(&str, &str); 1] = [("--log-size", "256MiB")];

/// Deletes a stopped cluster's topic and znodes, given its `--kafka` and `--zookeeper`.
pub type RemoveCluster = fn(&str, &str) -> Result<()>;

/// Dropping it ends the processes, and then removes what they stored.
pub(super) struct Nodes<'a> {
    harness: &'a Harness,
    children: Vec<(ChildNode, Client)>,
    peak_bytes: u64,
    _cluster: Option<Cluster>,
    _table: Option<Table>,
}

struct Cluster {
    kafka: String,
    /// With the chroot.
    zookeeper: String,
    remove: RemoveCluster,
}

impl<'a> Nodes<'a> {
    pub fn start(harness: &'a Harness, options: &Options, remove: RemoveCluster) -> Result<Self> {
        let table = harness.hbase.as_deref().map(Table::reserve).transpose()?;
        let cluster =
            options.kafka.clone().zip(options.zookeeper.as_ref()).map(|(kafka, hosts)| Cluster {
                kafka,
                zookeeper: format!("{hosts}/cougar_{}", unused_name()),
                remove,
            });
        let start = |_| {
            // A node keeps its address over restarts, and must know it in order to advertise it.
            let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
            let mut flags = vec![("--memory", options.memory.as_u64().to_string())];
            flags.extend(table.iter().map(|table| ("--store", table.url())));
            if let Some(Cluster { kafka, zookeeper, .. }) = &cluster {
                flags.push(("--kafka", kafka.clone()));
                flags.push(("--zookeeper", zookeeper.clone()));
                flags.push(("--advertise", format!("http://{address}")));
            }
            let (child, client) = ChildNode::start_at(harness, &address, &flags, &DEFAULTS)?;
            child.usage().context("the soak reads the nodes' memory from Linux's /proc")?;
            Ok((child, client))
        };
        let count = if cluster.is_some() { CLUSTER_NODES } else { 1 };
        let children = (0..count).map(start).collect::<Result<_>>()?;
        Ok(Self { harness, children, peak_bytes: 0, _cluster: cluster, _table: table })
    }

    pub fn count(&self) -> usize {
        self.children.len()
    }

    pub fn clients(&self) -> Vec<Client> {
        self.children.iter().map(|(_, client)| client.clone()).collect()
    }

    /// The most that any process has had resident, by the kernel's high-water marks. A mark ends with
    /// its process, so this is called before every kill.
    pub fn peak_bytes(&mut self) -> u64 {
        let usages = self.children.iter().filter_map(|(child, _)| child.usage());
        self.peak_bytes = usages.map(|usage| usage.peak_bytes).fold(self.peak_bytes, u64::max);
        self.peak_bytes
    }

    pub fn check_running(&mut self) -> Result<()> {
        self.children.iter_mut().try_for_each(|(child, _)| child.check_running())
    }

    /// Returns once the node is ready again.
    pub fn kill_and_restart(&mut self, random: &mut Rng) -> Result<()> {
        let downtime = if self.count() > 1 { MAX_DOWNTIME } else { Duration::ZERO };
        self.peak_bytes();
        let victim = random.usize(..self.count());
        let (child, _) = &mut self.children[victim];
        child.kill();
        self.harness.sleep(downtime.mul_f64(random.f64()))?;
        child.restart(self.harness)
    }

    pub fn kill_all(&mut self) {
        self.peak_bytes();
        self.children.iter_mut().for_each(|(child, _)| child.kill());
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let Self { kafka, zookeeper, remove } = self;
        if let Err(error) = remove(kafka, zookeeper) {
            eprintln!("warning: the topic or znodes of {zookeeper} may be left behind: {error:#}");
        }
    }
}
