//! The `cougar` command.

fn main() {}
