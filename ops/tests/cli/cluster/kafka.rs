//! Someone else's topic, and their producer.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::config::FromClientConfig;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::rig::{new_name, service};
use crate::support::eventually;

pub const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Topic {
    pub name: String,
    admin: AdminClient<DefaultClientContext>,
}

pub fn client<Client: FromClientConfig>(properties: &[(&str, &str)]) -> Client {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", service("KAFKA"));
    for (name, value) in properties {
        config.set(*name, *value);
    }
    config.create().unwrap()
}

fn wait<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(work)
}

fn options() -> AdminOptions {
    AdminOptions::new().operation_timeout(Some(TIMEOUT))
}

/// Denies everyone everything on a consumer group. The client has no call for that, so this is a
/// CreateAcls request of version 1.
pub fn deny_group(group: &str) {
    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let (header, one_acl) = ([0, 30, 0, 1, 0, 0, 0, 0, 0, 0], [0, 0, 0, 1]);
    let (on_a_group, by_its_name, all_denied) = ([3], [3], [2, 2]);
    let (name, anyone, anywhere) = (text(group), text("User:*"), text("*"));
    let parts: [&[u8]; 8] =
        [&header, &one_acl, &on_a_group, &name, &by_its_name, &anyone, &anywhere, &all_denied];
    let (request, mut broker) = (parts.concat(), TcpStream::connect(service("KAFKA")).unwrap());
    broker.set_read_timeout(Some(TIMEOUT)).unwrap();
    broker.write_all(&[&(request.len() as u32).to_be_bytes(), &request[..]].concat()).unwrap();
    let mut reply = [0; 18];
    broker.read_exact(&mut reply).unwrap();
    assert_eq!(reply[16..], [0, 0], "the broker's error code");
}

impl Topic {
    pub fn new(partitions: i32) -> Self {
        let topic = Self { name: new_name(), admin: client(&[]) };
        topic.create(partitions);
        topic
    }

    /// In place of any that an earlier run has left.
    pub fn named(name: &str, partitions: i32) -> Self {
        let topic = Self { name: name.into(), admin: client(&[]) };
        wait(topic.admin.delete_topics(&[name], &options())).unwrap();
        topic.create(partitions);
        topic
    }

    /// One partition on these brokers, the first of which leads. Any of them may take over.
    pub fn on_brokers(brokers: &[i32]) -> Self {
        let (topic, replicas) = (Self { name: new_name(), admin: client(&[]) }, [brokers]);
        let new = NewTopic::new(&topic.name, 1, TopicReplication::Variable(&replicas));
        let new = new.set("unclean.leader.election.enable", "true");
        wait(topic.admin.create_topics([&new], &options())).unwrap().remove(0).unwrap();
        topic
    }

    /// The controller answers before the broker has heard. Until then, a producer would still write to a
    /// deleted topic of the same name.
    pub fn create(&self, partitions: i32) {
        let new = NewTopic::new(&self.name, partitions, TopicReplication::Fixed(1));
        wait(self.admin.create_topics([&new], &options())).unwrap().remove(0).unwrap();
        eventually("the broker has the new topic", || {
            let asker: BaseProducer = client(&[("allow.auto.create.topics", "false")]);
            let ends = |it| asker.client().fetch_watermarks(&self.name, it, Duration::from_secs(2));
            (0..partitions).all(|partition| ends(partition) == Ok((0, 0))).then_some(())
        });
    }

    pub fn grow(&self, partitions: usize) {
        let more = NewPartitions::new(&self.name, partitions);
        wait(self.admin.create_partitions([&more], &options())).unwrap().remove(0).unwrap();
    }

    pub fn delete(&self) {
        wait(self.admin.delete_topics(&[&self.name], &options())).unwrap().remove(0).unwrap();
    }

    pub fn replace(&self, partitions: i32) {
        self.delete();
        self.create(partitions);
    }

    /// As retention would, in partition 0.
    pub fn drop_before(&self, offset: i64) {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(&self.name, 0, Offset::Offset(offset)).unwrap();
        wait(self.admin.delete_records(&list, &options())).unwrap();
    }

    /// Returns once Kafka has them. An empty message is sent as a tombstone.
    pub fn send(&self, producer: &BaseProducer, partition: i32, messages: &[impl AsRef<[u8]>]) {
        for message in messages.iter().map(AsRef::as_ref) {
            let mut record = BaseRecord::<(), [u8]>::to(&self.name).partition(partition);
            record.payload = Some(message).filter(|message| !message.is_empty());
            producer.send(record).map_err(|(cause, _)| cause).unwrap();
        }
        producer.flush(TIMEOUT).unwrap();
    }
}
