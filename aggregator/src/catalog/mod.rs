//! The definitions of streams and views.

mod stream;

pub use stream::{Formats, Stream, StreamColumn};
