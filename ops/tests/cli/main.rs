//! The real `cougar` binary, run as a user would run it.

mod alertmanager;
mod alerts;
mod backfill;
mod bench;
#[cfg(feature = "cluster")]
mod cluster;
mod commands;
mod demo;
mod deployment;
mod endpoint;
mod examples;
mod full_disk;
mod geoip;
mod hbase;
mod load;
mod manual;
mod nginx;
mod postgres;
mod prometheus;
mod reload;
mod rules;
mod senders;
mod serve;
mod store;
mod support;
mod tail;
mod token;
mod usage;
