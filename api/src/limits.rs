//! Every bound and time-out of the HTTP server, in one place so that tests can set them tiny.

use std::time::Duration;

#[derive(Debug, Clone)]
pub struct Limits {
    /// The largest ingest body, both as sent and once decompressed.
    pub body_bytes: usize,
    /// The largest body of SQL statements.
    pub sql_bytes: usize,
    pub connections: usize,
    /// The read buffers that idle connections may keep between them. Past this, a connection is
    /// closed after a large body.
    pub idle_buffer_bytes: usize,
    /// Event streams that are open at once. Each may run a query whenever the data changes.
    pub subscribers: usize,
    /// For rules' rows on their way to subscribers. Past this, each is sent a few at a time.
    pub subscriber_bytes: usize,
    /// For a request's headers to arrive whole, counted from the previous reply or from connecting.
    /// It therefore ends idle connections too.
    pub header_timeout: Duration,
    /// How long a client may stop sending a body or reading a reply.
    pub stall_timeout: Duration,
    /// A body that falls `stall_timeout` behind this pace is refused, since it holds memory.
    pub least_body_bytes_per_second: u32,
    /// How long a request waits for memory before it gets 503.
    pub memory_wait: Duration,
    /// From a query's arrival until its answer is ready to be sent.
    pub query_timeout: Duration,
    /// The least time between two runs of one live query.
    pub live_interval: Duration,
    /// How long requests in flight may take to finish at shutdown.
    pub drain_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            body_bytes: 64 << 20,
            sql_bytes: 4 << 20,
            connections: 2048,
            idle_buffer_bytes: 64 << 20,
            subscribers: 256,
            subscriber_bytes: 32 << 20,
            header_timeout: Duration::from_secs(60),
            stall_timeout: Duration::from_secs(30),
            least_body_bytes_per_second: 4 << 10,
            memory_wait: Duration::from_secs(2),
            query_timeout: Duration::from_secs(30),
            live_interval: Duration::from_millis(250),
            drain_timeout: Duration::from_secs(10),
        }
    }
}
