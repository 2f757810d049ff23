//! A query's parameters, as `NAME=VALUE&...` with nothing escaped, over sound data.
#![no_main]

use cougar_aggregator::query::QueryError;
use cougar_fuzz::{SEGMENT, ask};

libfuzzer_sys::fuzz_target!(|query: &str| match ask(query, &SEGMENT) {
    Ok(_) | Err(QueryError::Invalid(_) | QueryError::TooLarge(_)) => {}
    Err(other) => panic!("the asker is not told what is wrong: {other:?}"),
});
