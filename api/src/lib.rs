//! Cougar's HTTP routes, PostgreSQL's protocol, syslog, the dashboard and the client.
//!
//! A request passes through `server` (connections and time-outs), `access`, and its handler in
//! `routes`, which calls the engine's blocking `Service` on another thread.

mod access;
mod app;
mod body;
mod buffer_pool;
mod client;
mod error;
mod frames;
mod intake;
mod latency;
mod limits;
mod postgres;
mod reply;
mod routes;
mod scrapes;
mod secrets;
mod server;
mod syslog;
mod wire;

pub use access::{Auth, JwtKey, Origin, Role, Tokens, sign_token};
pub use client::{Backfill, Client, ClientError, Events, Pushed, Subscription};
pub use ipnetwork::IpNetwork;
pub use latency::LatencyReport;
pub use limits::Limits;
pub use server::{Server, ServerConfig, StartError, Tls};
pub use syslog::{Syslog, Transport};
pub use wire::StatusReply;
