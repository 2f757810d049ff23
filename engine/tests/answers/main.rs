//! A node's answers, held to golden scripts and to a naive model.

mod alerts;
mod altered;
mod bounds;
mod exports;
mod fixture;
mod golden;
mod honest;
mod jobs;
mod labels;
mod model;
mod partitions;
mod released;
mod repairs;
mod rig;
mod rule_gaps;
mod rules;
mod segments;
mod select;
mod small_budgets;
mod stored_size;
mod tables;
