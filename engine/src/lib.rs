//! A Cougar node as a library: partitions, and the coordinator over them.
//!
//! Each module uses only those above it in this table, and owns whatever lock or thread it needs.
//!
//! | Module | Job |
//! |---|---|
//! | `tasks`, `turns`, `jobs`, `health`, `formats`, `retention`, `context` | Threads, troubles, clocks, and what else the parts of a node share |
//! | `partition` | The state that the log's records have built. No I/O |
//! | `history` | The one reader of the log, and the log's retention |
//! | `past_tables` | Lookup tables as they were at an earlier position |
//! | `saved` | Reads and writes a checkpoint's metadata |
//! | `compactor`, `checkpointer` | Keep the partition's segments few, and save it |
//! | `committer` | Orders, syncs and applies records |
//! | `builder`, `backfill`, `importer` | Build history aside: from the log for new views, or from files |
//! | `janitor` | Takes deleted and aged events out of the log |
//! | `receivers` | Where notifications go, for rules and alerts |
//! | `rules` | Runs the rules, as a reader of the log |
//! | `ingester`, `definer` | Turn a request, or new definitions, into a record |
//! | `node` | One running partition: all of the above |
//! | [`coordinator`] | [`Service`], over one partition or a cluster's |
//! | [`alerts`] | Runs the alerts, as a client of that. A node by itself starts this too |

pub mod alerts;
mod backfill;
mod builder;
mod checkpointer;
mod committer;
mod compactor;
mod config;
mod context;
pub mod coordinator;
mod definer;
mod error;
mod formats;
mod health;
mod history;
mod importer;
mod ingester;
mod janitor;
mod jobs;
mod member;
mod node;
mod partition;
mod past_tables;
mod receivers;
mod reports;
mod retention;
mod rules;
mod saved;
mod service;
mod tasks;
mod topics;

#[doc(hidden)]
pub use Placement as Home;
pub use alerts::{AlertReport, AlertState, AlertsReport, InstanceReport, ReceiverReport};
pub use config::{Config, SharedBudget, body_bytes};
pub use context::{Clock, system_clock};
pub use coordinator::ExportedView;
pub use cougar_aggregator::tenant::Tenant;
pub use cougar_ingest::format::{Body, Framing, Labels};
pub use cougar_notify::Authorities;
pub use definer::plan_change;
pub use error::{Error, ErrorKind, SelectError};
pub use formats::{StoredFormat, StoredFormats};
pub use history::{break_if, read_records};
pub use member::*;
pub use node::{Node, Parts, Progress};
pub use partition::{Placement, Snapshot};
pub use reports::*;
pub use retention::{Uptime, system_uptime};
pub use rules::{Inbox, Peers, Shuffle};
pub use saved::{Deduplication, Saved};
pub use service::{Backfills, Delivery, Done, Service, SourceRange, SqlOptions};
pub use tasks::{Notify, Tasks, no_thread};
pub use topics::{TopicProblems, parse_topic_source, topic_source};
