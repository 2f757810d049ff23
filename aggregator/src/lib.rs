//! Batches, SQL, measures, shard threads and queries, with no I/O and no clock.
