//! Small bodies, which are decoded on the socket's thread, when that goes wrong.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use cougar_aggregator::memory::Reservation;
use cougar_aggregator::query::{Answer, Parameters};
use cougar_api::ServerConfig;
use cougar_engine::*;

use crate::support::{INGEST, LINE, Site};

/// A node with a fault in `start_ingest`.
struct Faulty {
    node: Arc<dyn Service>,
    fault: fn(),
    starts: AtomicUsize,
}

macro_rules! delegate {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        $(fn $name(&self, $($argument: $type),*) -> $result { self.node.$name($($argument),*) })*
    };
}

impl Service for Faulty {
    fn start_ingest(&self, stream: &str, body: &[u8], delivery: &Delivery, done: Done) -> bool {
        self.starts.fetch_add(1, Relaxed);
        (self.fault)();
        self.node.start_ingest(stream, body, delivery, done)
    }

    delegate! {
        sql(text: &str, allow_data_loss: bool) -> Result<Vec<String>, Error>;
        reserve() -> Reservation;
        ingest(stream: &str, body: &[u8], delivery: Delivery) -> Result<Receipt, Error>;
        query(view: &str, parameters: &Parameters) -> Result<Answer, Error>;
        checkpoint() -> Result<(), Error>;
        streams() -> Result<Vec<StreamReport>, Error>;
        views() -> Result<Vec<ViewReport>, Error>;
        sources(stream: &str) -> Result<Vec<SourceReport>, Error>;
        forget_source(stream: &str, source: &str) -> Result<(), Error>;
        rejects(stream: &str) -> Result<Vec<RejectedLine>, Error>;
        rules() -> Result<Vec<RuleReport>, Error>;
        rule_rows(rule: &str, from: &RowsFrom) -> Result<RuleRows, Error>;
        status() -> Status;
        changes() -> u64;
        failure() -> Option<Error>;
        close() -> Result<(), Error>;
    }
}

fn site_with(fault: fn()) -> (Site, Arc<Faulty>) {
    let site = Site::recovering(ServerConfig::default());
    let faulty = Arc::new(Faulty { node: site.service.clone(), fault, starts: 0.into() });
    site.server.attach(faulty.clone());
    (site, faulty)
}

#[test]
fn after_a_slow_body_the_next_ones_leave_the_sockets_thread() {
    // The back-off is a hundred times this, which outlasts the test.
    let (site, faulty) = site_with(|| std::thread::sleep(Duration::from_millis(400)));
    (0..3).for_each(|_| drop(site.call(INGEST, &[], LINE).ok()));
    assert_eq!((faulty.starts.load(Relaxed), site.accepted()), (1, 3));
}

#[test]
fn a_panic_gets_the_usual_error() {
    let (site, _) = site_with(|| panic!("injected"));
    site.call(INGEST, &[], LINE).refused(500, "a fault in Cougar itself");
    assert_eq!(site.accepted(), 0);
}
