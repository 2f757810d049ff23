//! Runs the rules, as a reader of the log that is off the committer's thread.
//!
//! All that decides a rule's rows is in the log, idle time-outs included, so a replay gives the same rows
//! under the same numbers. They go back into the log as events of the rule's own stream, with those
//! numbers as their source's offsets: the ledger then drops whatever a replay repeats, and views and
//! other rules read them like any events.
//!
//! | File | Job |
//! |---|---|
//! | `runner`, `feed`, `warm`, `save` | Read the log into the rules, replace them, and checkpoint them |
//! | `scheduler`, `output`, `idle`, `ticks` | The thread that drives the runner, and logs its rows, time-outs and timers |
//! | `peers` | What rules need of a cluster |
//! | `rows`, `outbox`, `delivery`, `status`, `warnings` | Hand rows and figures to subscribers, webhooks, reports and answers |

mod delivery;
mod feed;
mod idle;
mod outbox;
mod output;
mod peers;
mod rows;
mod runner;
mod save;
mod scheduler;
mod status;
mod ticks;
mod warm;
mod warnings;

pub(crate) use delivery::Deliverer;
pub use peers::{Inbox, Peers, Shuffle};
pub(crate) use rows::read_rows;
pub(crate) use runner::Runner;
pub(crate) use scheduler::Scheduler;
pub(crate) use status::RuleStatuses;
pub(crate) use warnings::describe_replacement;
