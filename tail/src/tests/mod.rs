//! The tailer over real files, on a clock that the test steps, against a node that can misbehave.

mod fake_node;
mod files;
mod model;
mod pipe;
mod rotation;
mod site;
