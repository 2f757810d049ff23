//! The one producer that all of a node's partitions append through.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cougar_engine::Error;
use crossbeam::channel::{self, Receiver, Sender};
use parking_lot::Mutex;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::producer::{
    BaseRecord, DeliveryResult, Producer as _, ProducerContext, ThreadedProducer,
};
use rdkafka::{ClientContext, Message};

use super::pieces::Label;
use super::{KafkaConfig, SLOW_TIMEOUT, client};

struct Receipts;

impl ClientContext for Receipts {}

impl ProducerContext for Receipts {
    type DeliveryOpaque = Box<Sender<KafkaResult<i64>>>;

    fn delivery(&self, result: &DeliveryResult<'_>, sender: Self::DeliveryOpaque) {
        // Nobody listens if an earlier piece has failed.
        let _ = sender.send(result.as_ref().map(Message::offset).map_err(|(why, _)| why.clone()));
    }
}

pub struct Producer {
    config: KafkaConfig,
    inner: Mutex<Arc<ThreadedProducer<Receipts>>>,
}

/// A piece that has been sent, and whose acknowledgement can be awaited.
pub struct Sent(Receiver<KafkaResult<i64>>);

impl Producer {
    pub fn new(config: &KafkaConfig) -> Result<Self, Error> {
        Ok(Self { inner: Mutex::new(connect(config)?), config: config.clone() })
    }

    /// Pieces for one partition reach it in the order of these calls.
    pub fn send(
        &self,
        topic: &str,
        partition: u32,
        label: Label,
        piece: &[u8],
    ) -> Result<Sent, String> {
        let (producer, key, began) = (self.inner.lock().clone(), label.write(), Instant::now());
        let (sender, receiver) = channel::bounded(1);
        let record = BaseRecord::with_opaque_to(topic, Box::new(sender));
        let mut record = record.partition(partition as i32).key(&key).payload(piece);
        while let Err((cause, unsent)) = producer.send(record) {
            let is_full = cause == KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull);
            if !is_full || began.elapsed() > SLOW_TIMEOUT {
                self.replace_if_broken();
                return Err(cause.to_string());
            }
            record = unsent;
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(Sent(receiver))
    }

    /// After a fatal error an idempotent producer refuses all further sends, so it is replaced.
    fn replace_if_broken(&self) {
        let mut inner = self.inner.lock();
        if let Some((_, cause)) = inner.client().fatal_error()
            && let Ok(new) = connect(&self.config)
        {
            tracing::warn!(cause, "replacing the Kafka producer");
            *inner = new;
        }
    }
}

impl Sent {
    /// Waits until every in-sync replica has the piece.
    pub fn offset(self) -> Result<u64, String> {
        match self.0.recv_timeout(SLOW_TIMEOUT * 2) {
            Ok(Ok(offset)) => offset.try_into().map_err(|_| "it gave no offset".into()),
            Ok(Err(cause)) => Err(cause.to_string()),
            Err(_) => Err("it did not answer".into()),
        }
    }
}

fn connect(config: &KafkaConfig) -> Result<Arc<ThreadedProducer<Receipts>>, Error> {
    let timeout = SLOW_TIMEOUT.as_millis().to_string();
    let fixed = [
        ("acks", "all"),
        ("enable.idempotence", "true"),
        // The node has already batched the waiting records, so lingering would only add delay.
        ("linger.ms", "0"),
        ("message.timeout.ms", &timeout),
        ("queue.buffering.max.kbytes", "8192"),
    ];
    client(config, &fixed, Receipts).map(Arc::new)
}
