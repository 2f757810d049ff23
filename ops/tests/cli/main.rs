//! The real `cougar` binary, run as a user would run it.

mod bench;
mod commands;
mod demo;
mod nginx;
mod serve;
mod support;
mod tail;
mod usage;
