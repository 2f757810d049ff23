//! The flags for Kafka and for a cluster, and the choice of what to run by them.

use std::path::PathBuf;
use std::sync::Arc;

use cougar_engine::{Config, Node, Service};

const HEADING: &str = "Kafka and cluster";

#[derive(clap::Args, Clone)]
#[group(id = "cluster")]
pub struct ClusterArgs {
    /// Kafka's brokers, for streams with a topic and for a cluster's log
    #[arg(long, value_name = "HOST:PORT,...", help_heading = HEADING)]
    pub kafka: Option<String>,

    /// librdkafka properties, such as those for TLS and SASL: lines of NAME=VALUE
    #[arg(long, value_name = "FILE", requires = "kafka", help_heading = HEADING)]
    pub kafka_config: Option<PathBuf>,

    /// Join the cluster of this name, or found it
    #[arg(long, value_name = "HOST:PORT,.../NAME", help_heading = HEADING)]
    #[arg(requires = "kafka", requires = "advertise")]
    pub zookeeper: Option<String>,

    /// USER:PASSWORD, without which nobody can read or change the cluster's part of ZooKeeper
    #[arg(long, value_name = "FILE", requires = "zookeeper", help_heading = HEADING)]
    pub zookeeper_auth_file: Option<PathBuf>,

    /// Where the other nodes reach this one
    #[arg(long, value_name = "URL", requires = "zookeeper", help_heading = HEADING)]
    pub advertise: Option<String>,

    /// How many partitions a new cluster has, for good [default: 12]
    #[arg(long, value_name = "N", requires = "zookeeper", help_heading = HEADING)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=4096))]
    pub partitions: Option<u32>,

    /// Split --memory for this many partitions: the most that a node should hold [default: all]
    #[arg(long, value_name = "N", requires = "zookeeper", help_heading = HEADING)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub partitions_per_node: Option<u32>,

    /// Trust the certificates in this PEM file for other nodes, in place of the public authorities
    #[arg(long, value_name = "FILE", requires = "zookeeper", help_heading = HEADING)]
    pub cluster_ca_file: Option<PathBuf>,
}

impl ClusterArgs {
    /// The name that the other nodes call this one by, with its port.
    pub(super) fn advertised_host(&self) -> Option<String> {
        let url = self.advertise.as_deref()?;
        url.split_once("://").map_or(url, |(_, rest)| rest).split('/').next().map(String::from)
    }

    pub(super) fn open(&self, config: Config) -> anyhow::Result<Arc<dyn Service>> {
        match &self.kafka {
            Some(brokers) => self.open_with_kafka(config, brokers),
            None => Ok(Arc::new(Node::open(config)?)),
        }
    }

    #[cfg(not(feature = "cluster"))]
    fn open_with_kafka(&self, _: Config, _: &str) -> anyhow::Result<Arc<dyn Service>> {
        anyhow::bail!(
            "this cougar was built without the `cluster` feature, which --kafka needs; install a \
             package, or build it with `cargo build --release --features cluster`"
        )
    }

    #[cfg(feature = "cluster")]
    fn open_with_kafka(
        &self,
        mut config: Config,
        brokers: &str,
    ) -> anyhow::Result<Arc<dyn Service>> {
        use anyhow::anyhow;
        use cougar_cluster::{Cluster, ClusterConfig, KafkaConfig, TopicReaders};

        let read =
            |path: &Option<PathBuf>| path.as_deref().map(crate::connect::read_text).transpose();
        let kafka = KafkaConfig::new(brokers, &read(&self.kafka_config)?.unwrap_or_default());
        let kafka = kafka.map_err(|cause| anyhow!("cannot use --kafka-config: {cause}"))?;
        let Some((zookeeper, advertise)) = self.zookeeper.clone().zip(self.advertise.clone())
        else {
            config.reads_topics = true;
            let (readers, node) = (TopicReaders::connect(kafka)?, Arc::new(Node::open(config)?));
            readers.feed(node.clone())?;
            return Ok(node);
        };
        let credentials = read(&self.zookeeper_auth_file)?.map(|text| text.trim().to_owned());
        if credentials.as_ref().is_some_and(|text| !text.contains(':')) {
            anyhow::bail!("--zookeeper-auth-file must hold USER:PASSWORD");
        }
        let mut cluster = ClusterConfig::default();
        cluster.kafka = kafka;
        cluster.zookeeper = zookeeper;
        cluster.zookeeper_credentials = credentials;
        cluster.advertise = advertise;
        cluster.partitions = self.partitions;
        cluster.partitions_per_node = self.partitions_per_node;
        let ca_file = self.cluster_ca_file.clone();
        let connect: cougar_engine::Connect = Box::new(move |address, secret| {
            let client = cougar_api::Client::new(address, secret, ca_file.as_deref());
            Ok(Arc::new(client.map_err(|cause| cause.to_string())?))
        });
        Ok(Arc::new(Cluster::join(config, cluster, connect)?))
    }
}
