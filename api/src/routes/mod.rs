//! The routes. To add one, describe its handler with `#[utoipa::path]` and list it here.

mod alerts;
mod backfills;
mod catalog;
mod cluster;
mod dashboard;
mod exports;
mod extract;
mod health;
mod ingest;
mod live;
mod metrics;
mod otlp;
mod query;
mod rules;
mod select;
mod table;
mod tables;
mod whoami;

use std::sync::Arc;

use axum::Router;
use axum::routing::MethodFilter;

use self::table::Table;
use crate::access::Audience::{Admin, Anyone, Ingest, Known, LiveViews, Read, ReadOrIngest, Views};
use crate::app::App;
use crate::frames::{ASK_PATH, FORWARD_PATH};

/// What a handler takes to reach the node.
type Shared = axum::extract::State<Arc<App>>;

/// What it takes to know who has called.
type Who = axum::Extension<crate::access::Caller>;

pub(crate) fn router(app: Arc<App>) -> Router {
    Table::default()
        .add(Ingest, ingest::__path_ingest, ingest::ingest)
        .add_refusing(Ingest, otlp::__path_logs, otlp::logs, otlp::refusal)
        .add(Views, query::__path_query, query::query)
        .add(LiveViews, live::__path_live, live::live)
        .add(Views, select::__path_select, select::select)
        .add(Admin, catalog::__path_sql, catalog::sql)
        .add(Read, catalog::__path_streams, catalog::streams)
        .add(ReadOrIngest, catalog::__path_stream, catalog::stream)
        .add(Ingest, catalog::__path_sources, catalog::sources)
        .add(Admin, catalog::__path_forget_source, catalog::forget_source)
        .add(Admin, catalog::__path_rejects, catalog::rejects)
        .add(Views, catalog::__path_views, catalog::views)
        .add(Views, catalog::__path_view, catalog::view)
        .add(Admin, backfills::__path_begin_backfill, backfills::begin_backfill)
        .add(Admin, backfills::__path_backfill, backfills::backfill)
        .add(Admin, backfills::__path_backfill_sources, backfills::backfill_sources)
        .add(Admin, backfills::__path_backfill_lines, backfills::backfill_lines)
        .add(Admin, backfills::__path_commit_backfill, backfills::commit_backfill)
        .add(Admin, backfills::__path_cancel_backfill, backfills::cancel_backfill)
        .add(Read, tables::__path_tables, tables::tables)
        .add(Read, tables::__path_table, tables::table)
        .add(Admin, tables::__path_load, tables::load)
        .add(Read, rules::__path_rules, rules::rules)
        .add(Read, rules::__path_rule, rules::rule)
        .add(Read, rules::__path_subscribe, rules::subscribe)
        .add(Read, alerts::__path_alerts, alerts::alerts)
        .add(Known, whoami::__path_whoami, whoami::whoami)
        .add(Admin, health::__path_checkpoint, health::checkpoint)
        .add(Read, health::__path_status, health::status)
        .add(Read, cluster::__path_cluster, cluster::cluster)
        // These two check the cluster's secret in place of a token.
        .add_undescribed(Anyone, axum::routing::MethodFilter::POST, ASK_PATH, cluster::ask)
        .add_undescribed(Anyone, axum::routing::MethodFilter::POST, FORWARD_PATH, cluster::forward)
        .add(Anyone, health::__path_healthz, health::healthz)
        .add(Anyone, health::__path_readyz, health::readyz)
        .add(Read, metrics::__path_metrics, metrics::metrics)
        .add(Read, exports::__path_exports, exports::exports)
        .add_undescribed(Anyone, MethodFilter::GET, "/", dashboard::page)
        .add_undescribed(Anyone, MethodFilter::GET, "/dashboard/{*path}", dashboard::file)
        .finish(app)
}
