//! A Cougar node as a library.

mod error;
mod reports;
mod service;

pub use error::{Error, ErrorKind};
pub use reports::*;
pub use service::{Delivery, Service, SourceRange};
