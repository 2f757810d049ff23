//! The load harness behind `cougar bench`.
//!
//! A [`Workload`] or a replayed file becomes `bodies`. A `session` defines a stream for them on a
//! node, `load` sends them on a `schedule`, and the session checks that all were counted. [`run`]
//! does that once and gives a [`Report`]. The [`suite`] sets such runs against each other. The [`soak`]
//! adds statements and kills, and watches the memory.

mod bodies;
mod child;
mod definitions;
mod harness;
mod hbase;
mod load;
mod process;
mod query;
mod replay;
mod report;
mod schedule;
mod session;
pub mod soak;
pub mod suite;
mod workload;

use std::path::Path;

use anyhow::Result;
use cougar_api::Client;

use self::bodies::Bodies;
use self::definitions::Definitions;
pub use self::harness::Harness;
pub use self::load::Load;
use self::query::Query;
pub use self::report::{Latency, Report, Sample, short};
use self::session::Session;
pub use self::workload::{Format, Shape, Workload};

/// Where the events come from.
pub enum Input<'a> {
    Generated(&'a Workload),
    /// Without `sql`, a stream and views are inferred from the file.
    File {
        path: &'a Path,
        sql: Option<&'a str>,
        batch: u32,
    },
}

/// Sends `input` to the node behind `client`, or to one of its own, and checks the totals.
pub fn run(harness: &Harness, client: Option<Client>, input: Input, load: &Load) -> Result<Report> {
    let mut load = load.clone();
    let (definitions, bodies) = match input {
        Input::Generated(workload) => {
            load.duration = load.duration.or(load.events.is_none().then_some(Load::DURATION));
            let bodies = Bodies::generate(harness, workload, load.events)?;
            (Definitions::parse(&workload.sql())?, bodies)
        }
        Input::File { path, sql, batch } => {
            let (definitions, bodies) = replay::read(harness, path, sql, batch)?;
            load.events = load.events.or(load.duration.is_none().then_some(bodies.lines()));
            (definitions, bodies)
        }
    };
    let mut session = match client {
        Some(client) => Session::connect(harness, client, &definitions)?,
        None => Session::start(harness, definitions, &[])?,
    };
    let query = |number, request| match (&load.query, &input) {
        (Some(query), _) => query.clone(),
        (None, Input::Generated(workload)) => workload.query(number, bodies.lines_before(request)),
        (None, Input::File { .. }) => Query::default(),
    };
    let mut report = load::send(&mut session, &bodies, &load, Some(&query))?;
    report.views_checked = session.finish()?;
    Ok(report)
}
