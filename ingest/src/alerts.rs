//! What the log holds of alerts.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// A row's TEXT columns, which name its instance.
pub type AlertLabels = BTreeMap<String, Option<String>>;

/// One record. With nothing else in it, it says that the node was running at this time.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct AlertNote {
    /// How many had counted when it was written. It counts only if no other has since.
    pub step: u64,
    pub micros: i64,
    /// When an outage began whose sources are still waited for, so that another start waits for them too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outage_micros: Option<i64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub transitions: Vec<Transition>,
    /// By receiver id.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub delivered: BTreeMap<u64, Delivered>,
}

/// An instance as it is from here on.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Transition {
    /// The alert's id and name.
    pub alert: u64,
    pub name: String,
    /// For receivers to tell a repeat by.
    pub id: String,
    pub instance: Instance,
    /// The ids of the receivers that are to hear of it.
    pub tell: BTreeSet<u64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Instance {
    pub labels: AlertLabels,
    pub values: BTreeMap<String, serde_json::Value>,
    pub message: Option<String>,
    pub state: AlertState,
    /// When it became pending, or else when it fired.
    pub since_micros: i64,
    /// The receivers that know it to be firing.
    pub told: BTreeSet<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AlertState {
    Pending,
    Firing,
    Resolved,
}

/// How far a receiver's queue has come.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivered {
    /// The notices before this number have been taken, or given up.
    pub done: u64,
    /// How many have been given up since the last note.
    pub given_up: u64,
}

impl AlertState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Firing => "firing",
            Self::Resolved => "resolved",
        }
    }
}

impl Instance {
    /// About what it takes in memory. A map of any size has a whole node.
    pub fn bytes(&self) -> usize {
        const OVERHEAD_BYTES: usize = 1_400;
        let texts = self.labels.values().flatten().chain(&self.message);
        let texts = texts.chain(self.labels.keys()).chain(self.values.keys());
        OVERHEAD_BYTES + texts.map(|text| 32 + text.len()).sum::<usize>()
    }
}
