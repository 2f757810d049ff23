//! A Cougar node as a library.
//!
//! [`Node`] joins the other crates: it decodes a request, has the log sync it, hands it to the shards,
//! and checkpoints what they hold. [`Service`] is what it does for its clients.

mod config;
mod error;
mod member;
mod node;
mod reports;
mod rule_reports;
mod service;

pub use config::Config;
pub use error::{Error, ErrorKind};
pub use member::*;
pub use node::{Clock, Home, Node, Parts, Peers, Progress, Saved, Snapshot, plan_change};
pub use reports::*;
pub use rule_reports::*;
pub use service::{Delivery, Done, Service, SourceRange};
