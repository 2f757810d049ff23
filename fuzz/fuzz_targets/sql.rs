//! Statements, against a catalog that has the stream `s` and the view `v`. Whatever is accepted
//! must load again from its stored form, and its views must take events.
#![no_main]

use cougar_aggregator::catalog::Catalog;
use cougar_aggregator::route::Routed;
use cougar_fuzz::{BATCH, CATALOG, stream};
use cougar_ingest::format::Formats;

libfuzzer_sys::fuzz_target!(|sql: &str| {
    let catalog = match CATALOG.apply(sql, &Formats) {
        Ok(applied) => applied.catalog,
        Err(error) => return assert!(!error.to_string().is_empty()),
    };
    if catalog.version() == CATALOG.version() {
        return;
    }
    let loaded: Catalog = serde_json::from_slice(&serde_json::to_vec(&catalog).unwrap()).unwrap();
    assert!(loaded.streams().map(|it| &it.sql).eq(catalog.streams().map(|it| &it.sql)));
    assert!(loaded.views().map(|it| &it.sql).eq(catalog.views().map(|it| &it.sql)));
    for view in loaded.views().filter(|view| view.stream == stream().id) {
        Routed::new(view, &BATCH, 2);
    }
});
