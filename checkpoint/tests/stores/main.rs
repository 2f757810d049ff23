//! One suite for every store, and what is peculiar to each.

mod conformance;
mod folder;
mod hbase;
mod services;
