//! The real `cougar` binary, run as a user would run it.

mod commands;
mod demo;
mod nginx;
mod serve;
mod support;
mod tail;
mod usage;
