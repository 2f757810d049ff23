//! The real `cougar` binary, run as a user would run it.

mod commands;
mod serve;
mod support;
mod usage;
