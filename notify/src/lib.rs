//! Outgoing notifications over HTTP.
//!
//! This lies below the engine, and not in the API, because an embedded node calls its webhooks too.

mod endpoint;
mod message;
mod notifier;

pub use endpoint::{Endpoint, Post, Progress};
pub use message::{Message, Period, alertmanager, alertmanager_url};
pub use notifier::{Authorities, Notifier};
