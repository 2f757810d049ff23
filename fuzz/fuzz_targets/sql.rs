//! Statements, against a catalog that has the stream `s` and the view `v`. Whatever is accepted
//! must load again from its stored form, and its views must take events. A SELECT must give rows or an error.
#![no_main]

use std::ops::ControlFlow;
use std::sync::mpsc;
use std::time::Duration;

use cougar_aggregator::catalog::Catalog;
use cougar_aggregator::query::Now;
use cougar_aggregator::route::Routed;
use cougar_aggregator::scan::{Cancellation, QueryError, ScanMemory};
use cougar_fuzz::{BATCH, CATALOG, NOW_MICROS, SEGMENT, input, memory, stream};
use cougar_ingest::format::Formats;
use cougar_select::{EventLog, Query, Request, Source, SourceInput};
use cougar_sql::batch::Batch;
use cougar_sql::span::SpanSet;

struct OneBatch;

impl EventLog for OneBatch {
    fn read(&self, visit: &mut dyn FnMut(Batch) -> ControlFlow<()>) -> Result<(), QueryError> {
        let _ = visit(BATCH.clone());
        Ok(())
    }

    fn lost(&self) -> SpanSet {
        SpanSet::default()
    }

    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }
}

fn select(sql: &str) {
    let (request, now) = (Request::new(sql), Now::at(NOW_MICROS));
    let described = Query::describe(&CATALOG, &request, now);
    let Ok(query) = Query::plan(&CATALOG, &request, now) else { return };
    query.fingerprint();
    let inputs = Vec::from_iter(query.sources().iter().map(|source| match source {
        Source::View(_) => SourceInput::View(input(&SEGMENT)),
        _ => SourceInput::Events(Box::new(OneBatch)),
    }));
    // A series may be endless, so it must heed its cancellation.
    let (cancellation, (running, ended)) = (Cancellation::default(), mpsc::channel::<()>());
    let timer = cancellation.clone();
    std::thread::spawn(move || {
        ended.recv_timeout(Duration::from_millis(200)).map_err(|_| timer.cancel())
    });
    let outcome = ScanMemory::new(memory().limit()).run(&cancellation, |it| query.run(&inputs, it));
    drop(running);
    if let Ok(selection) = outcome {
        assert_eq!(described.unwrap().columns, selection.columns);
        selection.rows().for_each(|row| drop(serde_json::to_string(&row).unwrap()));
    }
}

libfuzzer_sys::fuzz_target!(|sql: &str| {
    select(sql);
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
        Routed::parts(view, &BATCH, catalog.rows(), 2).for_each(drop);
    }
});
