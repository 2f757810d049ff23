//! Takes a request to its partition.

use std::sync::Arc;

use cougar_engine::{Delivery, Error, ErrorKind, Receipt, Service};
use xxhash_rust::xxh3::xxh3_64;

use crate::answer::Question;
use crate::partition::Held;
use crate::shared::Shared;
use crate::topics;

impl Shared {
    pub fn ingest(&self, stream: &str, body: &[u8], delivery: Delivery) -> Result<Receipt, Error> {
        let partition = match &delivery {
            Delivery::Source(range) => self.partition_of(&range.id),
            Delivery::IdempotencyKey(key) => self.partition_of(key),
            Delivery::AtLeastOnce => self.any_partition(),
        };
        self.ask_owner(partition, &Question::Ingest { stream: stream.into(), delivery }, body)
    }

    /// Where a source's position or an idempotency key is kept. This can never change.
    pub fn partition_of(&self, name: &str) -> u32 {
        let partitions = self.partitions().end;
        topics::share_of_source(name, partitions)
            .unwrap_or_else(|| (xxh3_64(name.as_bytes()) % u64::from(partitions)) as u32)
    }

    /// One of this node's own if it has any, which saves a hop.
    fn any_partition(&self) -> u32 {
        let is_own = |partition: &u32| {
            let slot = self.slots[*partition as usize].lock();
            slot.assigned.is_some() && slot.held.is_some()
        };
        let own = Vec::from_iter(self.partitions().filter(is_own));
        fastrand::choice(own).unwrap_or_else(|| fastrand::u32(self.partitions()))
    }

    pub fn ingest_here(
        &self,
        held: &Arc<Held>,
        stream: &str,
        body: &[u8],
        delivery: &Delivery,
    ) -> Result<Receipt, Error> {
        let outcome = held.node.ingest(stream, body, delivery.clone());
        let names_a_position = match &outcome {
            Ok(receipt) => receipt.duplicate && receipt.offset.is_some(),
            Err(error) => matches!(error.kind, ErrorKind::WrongOffset { .. }),
        };
        if !names_a_position {
            return outcome;
        }
        // It was turned away without the log's word, and another owner may have moved the source on.
        self.catch_up(std::slice::from_ref(held))?;
        held.node.ingest(stream, body, delivery.clone())
    }
}
