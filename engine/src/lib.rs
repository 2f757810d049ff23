//! A Cougar node as a library.
