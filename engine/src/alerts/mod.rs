//! Runs each alert's SELECT on its schedule, and tells receivers what has changed.
//!
//! All that must outlive a crash is in partition 0's log, so alerts run on the node that has that partition, and
//! move with it. A change of state is logged together with the notices that it gives rise to, which are sent
//! only from what the log has built.
//!
//! | File | Job |
//! |---|---|
//! | `duty` | The thread that keeps the schedule, and logs |
//! | `evaluation` | One run of a SELECT |
//! | `transitions` | From its rows to changes of state. No I/O |
//! | `catch_up` | The wait for sources after an outage |
//! | `deliveries` | Sends the notices |
//! | `reports` | What `/v1/alerts` shows |

mod catch_up;
mod deliveries;
mod duty;
mod evaluation;
mod reports;
mod transitions;

use std::time::Duration;

pub use cougar_ingest::alerts::AlertState;

pub(crate) use self::reports::AlertStatuses;
pub use self::reports::{AlertReport, AlertsReport, InstanceReport, ReceiverReport};
use crate::Tasks;
use crate::coordinator::Host;

/// How often a node looks whether it has gained or lost the partition.
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// Runs the alerts whenever `host` has partition 0, until `tasks` stop.
pub fn run(host: &impl Host, tasks: &Tasks) {
    while tasks.is_running() {
        match host.local(0).filter(|node| node.is_running()) {
            Some(node) => duty::run(host, &node, tasks),
            None => std::thread::sleep(LOOK_EVERY),
        }
    }
}
