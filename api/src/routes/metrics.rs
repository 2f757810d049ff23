//! The node's own figures, for Prometheus.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use cougar_engine::{
    AlertState, AlertsReport, ClusterReport, ErrorKind, MemberState, PartitionState, RuleReport,
    RuleState, Status, StreamReport, TopicReport, ViewReport, WebhookReport,
};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use super::Shared;
use crate::app::{App, Lane};
use crate::error::ApiError;
use crate::reply::PROMETHEUS_TEXT;
use crate::scrapes::{Reports, SCRAPE_WAIT};
use crate::syslog::{Listener, Loss};

/// The node's metrics, as Prometheus text.
#[utoipa::path(get, path = "/metrics", responses((status = 200, description = "The metrics", body = String)))]
pub(super) async fn metrics(State(app): Shared) -> Result<impl IntoResponse, ApiError> {
    let Reports { streams, views, rules, alerts, cluster, renewed } = reports(&app).await?;
    let mut status = app.call(Lane::Report, |service| Ok(service.status())).await?;
    app.refusals.show_in(&mut status);
    let mut registry = Registry::with_prefix("cougar");
    registry.register_collector(Box::new(Snapshot {
        status,
        streams,
        views,
        rules,
        alerts,
        cluster,
        report_age: renewed.map(|renewed| renewed.elapsed()),
        connections: app.limits.connections - app.connections.available_permits(),
        subscribers: app.limits.subscribers - app.subscribers.available_permits(),
        syslog: app.syslog.lock().clone(),
        ingest_latency: app.ingest_latency.buckets(),
        query_latency: app.query_latency.buckets(),
    }));
    let mut page = String::new();
    text::encode_registry(&mut page, &registry).map_err(|error| ErrorKind::Fatal.because(error))?;
    Ok(([(header::CONTENT_TYPE, PROMETHEUS_TEXT)], page))
}

async fn reports(app: &Arc<App>) -> Result<Reports, ApiError> {
    if app.service()?.member().is_none() {
        return app.call(Lane::Report, Reports::of).await;
    }
    let renew = async {
        let (turn, shared) = (app.scrapes.turn.clone().lock_owned().await, app.clone());
        app.call(Lane::Report, move |service| {
            let _turn = turn;
            shared.scrapes.renew(service)
        })
        .await
    };
    // The node's own figures matter most when others fail. The reports' age shows that they have.
    let _ = tokio::time::timeout(SCRAPE_WAIT, renew).await;
    Ok(app.scrapes.latest.lock().clone())
}

#[derive(Debug)]
struct Snapshot {
    status: Status,
    streams: Vec<StreamReport>,
    views: Vec<ViewReport>,
    rules: Vec<RuleReport>,
    alerts: AlertsReport,
    cluster: Option<ClusterReport>,
    report_age: Option<Duration>,
    connections: usize,
    subscribers: usize,
    syslog: Vec<Arc<Listener>>,
    ingest_latency: (f64, Vec<(f64, u64)>),
    query_latency: (f64, Vec<(f64, u64)>),
}

impl Collector for Snapshot {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let mut page = Page(encoder);
        self.ledger(&mut page)?;
        self.syslog(&mut page)?;
        self.rules(&mut page)?;
        self.alerts(&mut page)?;
        self.node(&mut page)?;
        self.cluster.iter().try_for_each(|report| cluster(report, &mut page))?;
        if let Some(age) = self.report_age {
            let help = "The age of the figures that come from all nodes.";
            page.real("cluster_report_age_seconds", help, age.as_secs_f64())?;
        }
        self.storage(&mut page)
    }
}

/// A metric's name, its help, and how to read it from a report.
type Figure<T> = (&'static str, &'static str, fn(&T) -> u64);

impl Snapshot {
    fn ledger(&self, page: &mut Page) -> fmt::Result {
        let lines = self.streams.iter().flat_map(|it| {
            [("accepted", it.accepted), ("rejected", it.rejected), ("skipped", it.skipped)]
                .map(|(outcome, lines)| ([("stream", &*it.name), ("outcome", outcome)], lines))
        });
        page.family("lines_total", "Lines received, by what became of them.", lines)?;
        let nulled = self.streams.iter().flat_map(|it| {
            let columns = it.nulled.iter();
            columns.map(|(column, count)| ([("stream", &*it.name), ("column", &**column)], *count))
        });
        page.family(
            "nulled_total",
            "Values that did not fit their column and became NULL.",
            nulled,
        )?;
        let by_stream = |figure: fn(&StreamReport) -> u64| {
            self.streams.iter().map(move |it| ([("stream", &*it.name)], figure(it)))
        };
        page.family("sources", "Sources with a position.", by_stream(|it| it.sources))?;
        let lags = by_stream(StreamReport::lag_bytes);
        page.family("source_lag_bytes", "What sources have yet to send.", lags)?;
        let by_topic = |figure: fn(&TopicReport) -> u64| {
            let streams = self.streams.iter();
            streams
                .filter_map(move |it| Some(([("stream", &*it.name)], figure(it.topic.as_ref()?))))
        };
        page.family("topic_lag_messages", "What a topic has yet to give.", by_topic(|it| it.lag))?;
        let help = "1 while a topic cannot be read, or has lately lost messages.";
        page.family("topic_problem", help, by_topic(|it| it.problem.is_some().into()))?;
        let by_view = |figure: fn(&ViewReport) -> u64| {
            self.views.iter().map(move |it| ([("view", &*it.name)], figure(it)))
        };
        page.family(
            "view_stored_bytes",
            "A view's part of the store.",
            by_view(|it| it.stored_bytes),
        )?;
        page.family("view_stored_rows", "Its rows in the store.", by_view(|it| it.stored_rows))?;
        page.family(
            "view_memory_bytes",
            "Its aggregates that are not yet there.",
            by_view(|it| it.memory_bytes),
        )?;
        let truncated = by_view(|it| it.truncated);
        page.family("truncated_total", "Keys and top-k values cut to 8 KiB.", truncated)
    }

    fn syslog(&self, page: &mut Page) -> fmt::Result {
        let names = Vec::from_iter(self.syslog.iter().map(|it| it.config.to_string()));
        let losses = self.syslog.iter().zip(&names).flat_map(|(listener, name)| {
            let counts = Loss::NAMES.into_iter().zip(&listener.losses);
            counts.map(move |(cause, count)| {
                ([("listener", &**name), ("cause", cause)], count.load(Relaxed))
            })
        });
        page.family("syslog_dropped_total", "What a listener could not give to its stream.", losses)
    }

    fn rules(&self, page: &mut Page) -> fmt::Result {
        let of_rules: [Figure<RuleReport>; 6] = [
            ("rule_events_total", "Events of the rule's inputs.", |it| it.events),
            ("rule_late_total", "Events that came too late to count in it.", |it| it.late),
            ("rule_rows_total", "Rows that it has emitted.", |it| it.emitted),
            ("rule_stopped", "1 once it has stopped.", |it| {
                (it.state == RuleState::Stopped).into()
            }),
            ("rule_memory_bytes", "Its windows and waiting events.", |it| it.memory_bytes),
            ("rule_backlog_bytes", "The log that it has yet to read.", |it| it.backlog_bytes),
        ];
        for (name, help, figure) in of_rules {
            page.family(
                name,
                help,
                self.rules.iter().map(|it| ([("rule", &*it.name)], figure(it))),
            )?;
        }
        let of_webhooks: [Figure<WebhookReport>; 4] = [
            ("webhook_delivered_total", "Rows that the webhook has taken.", |it| it.delivered),
            ("webhook_pending", "Rows that wait for it.", |it| it.pending),
            ("webhook_dropped_total", "Rows given up.", |it| it.dropped),
            ("webhook_failures_total", "Attempts that failed.", |it| it.failures),
        ];
        let webhooks =
            || self.rules.iter().filter_map(|it| Some((&*it.name, it.webhook.as_ref()?)));
        of_webhooks.into_iter().try_for_each(|(name, help, figure)| {
            page.family(name, help, webhooks().map(|(rule, it)| ([("rule", rule)], figure(it))))
        })
    }

    fn alerts(&self, page: &mut Page) -> fmt::Result {
        let AlertsReport { alerts, receivers, .. } = &self.alerts;
        let instances = alerts.iter().flat_map(|alert| {
            [AlertState::Pending, AlertState::Firing].map(|state| {
                let count = alert.instances.iter().filter(|it| it.state == state).count();
                ([("alert", &*alert.name), ("state", state.name())], count as u64)
            })
        });
        page.family("alert_instances", "An alert's instances.", instances)?;
        let errors = alerts.iter().map(|it| ([("alert", &*it.name)], it.error.is_some().into()));
        page.family("alert_error", "1 while its instances may be out of date.", errors)?;
        let of_receivers: [Figure<WebhookReport>; 4] = [
            ("receiver_delivered_total", "Alerts' notices that it has taken.", |it| it.delivered),
            ("receiver_pending", "Notices that wait for it.", |it| it.pending),
            ("receiver_dropped_total", "Notices given up.", |it| it.dropped),
            ("receiver_failures_total", "Attempts that failed.", |it| it.failures),
        ];
        of_receivers.into_iter().try_for_each(|(name, help, figure)| {
            let series =
                receivers.iter().map(|it| ([("receiver", &*it.name)], figure(&it.deliveries)));
            page.family(name, help, series)
        })
    }

    fn node(&self, page: &mut Page) -> fmt::Result {
        let Status { version, uptime_seconds, refusing, memory, shard_events, .. } = &self.status;
        page.family("build_info", "The running version.", [([("version", &**version)], 1)])?;
        page.real("uptime_seconds", "Time since the node started.", *uptime_seconds)?;
        page.one("ingest_refusing", "1 while ingest gets 503.", refusing.is_some().into())?;
        page.one("http_connections", "Open connections.", self.connections as u64)?;
        page.one("http_subscribers", "Open event streams.", self.subscribers as u64)?;
        let help = "From a body's last byte to its acknowledgement.";
        page.histogram("ingest_duration_seconds", help, &self.ingest_latency)?;
        let help = "From a query's arrival to its answer.";
        page.histogram("query_duration_seconds", help, &self.query_latency)?;
        page.one("memory_limit_bytes", "The memory budget.", memory.limit_bytes)?;
        let uses = memory.uses().map(|(name, bytes)| ([("use", name)], bytes));
        page.family("memory_bytes", "The part of the budget in use.", uses)?;
        let shards: Vec<String> = (0..shard_events.len()).map(|it| it.to_string()).collect();
        let events = shards.iter().zip(shard_events).map(|(it, n)| ([("shard", &**it)], *n));
        page.family("shard_events_total", "Events aggregated, once for each view.", events)
    }

    fn storage(&self, page: &mut Page) -> fmt::Result {
        let Status { log, checkpoint, store, .. } = &self.status;
        let help = "Time since the store last held all that was acknowledged.";
        page.real("checkpoint_age_seconds", help, checkpoint.age_seconds)?;
        let help = "How long the latest checkpoint took.";
        page.real("checkpoint_last_duration_seconds", help, checkpoint.last_seconds)?;
        let help = "The part of the fullest log that no checkpoint covers.";
        page.real("log_unsaved_ratio", help, log.unsaved_ratio)?;
        [
            ("log_bytes", "The log's size on disk.", log.bytes),
            ("log_limit_bytes", "The most that the log may hold.", log.limit_bytes),
            ("log_replay_bytes", "What a restart would replay.", log.bytes_since_checkpoint),
            ("log_syncs_total", "Syncs of the log.", log.syncs),
            ("checkpoints_total", "Checkpoints made.", checkpoint.made),
            ("checkpoint_failures_total", "Checkpoints that failed.", checkpoint.failed),
            ("checkpoint_last_bytes", "What the latest checkpoint wrote.", checkpoint.last_bytes),
            ("compactions_total", "Merges of stored segments.", checkpoint.compactions),
            ("store_failing", "1 from an error until a checkpoint.", store.error.is_some().into()),
            ("store_segments", "Segments in the latest checkpoint.", store.segments),
            ("store_bytes", "The size of all that it holds.", store.bytes),
            ("disk_cache_bytes", "The disk cache's size.", store.disk_cache_bytes),
            ("store_reads_total", "Pages read from the store.", store.pages_read),
            ("store_written_bytes_total", "Bytes written to the store.", store.bytes_written),
        ]
        .into_iter()
        .try_for_each(|(name, help, value)| page.one(name, help, value))
    }
}

fn cluster(report: &ClusterReport, page: &mut Page) -> fmt::Result {
    let ClusterReport { nodes, partitions, problems, warnings, .. } = report;
    let counts = MemberState::ALL.map(|state| {
        ([("state", state.name())], nodes.iter().filter(|it| it.state == state).count() as u64)
    });
    page.family("cluster_nodes", "The cluster's nodes, as this one sees them.", counts)?;
    let counts = PartitionState::ALL.map(|state| {
        ([("state", state.name())], partitions.iter().filter(|it| it.state == state).count() as u64)
    });
    page.family("cluster_partitions", "The partitions, as this node sees them.", counts)?;
    page.one("cluster_problems", "What /v1/cluster lists as problems.", problems.len() as u64)?;
    page.one("cluster_warnings", "What /v1/cluster lists as warnings.", warnings.len() as u64)?;
    page.one("cluster_catalog_version", "The latest definitions.", report.catalog_version)?;
    let own = partitions.iter().filter(|it| it.owner.as_ref() == Some(&report.node));
    let own: Vec<_> = own.filter_map(|it| Some((it.partition.to_string(), it.lag?))).collect();
    let lags = own.iter().map(|(partition, lag)| ([("partition", &**partition)], *lag));
    page.family("partition_lag_records", "What this node's partitions have yet to apply.", lags)
}

/// The encoder writes OpenMetrics, which differs from Prometheus text only in naming a counter
/// without its `_total` in the comments. Giving the full name and writing the sample as a gauge's
/// yields Prometheus text, which every scraper and `promtool` read.
struct Page<'a>(DescriptorEncoder<'a>);

fn type_of(name: &str) -> MetricType {
    if name.ends_with("_total") { MetricType::Counter } else { MetricType::Gauge }
}

impl Page<'_> {
    fn one(&mut self, name: &str, help: &str, value: u64) -> fmt::Result {
        self.0.encode_descriptor(name, help, None, type_of(name))?.encode_gauge(&value)
    }

    fn real(&mut self, name: &str, help: &str, value: f64) -> fmt::Result {
        self.0.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&value)
    }

    fn family<'a, const LABELS: usize>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = ([(&'a str, &'a str); LABELS], u64)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, type_of(name))?;
        let mut series = series.into_iter();
        series.try_for_each(|(labels, value)| family.encode_family(&labels)?.encode_gauge(&value))
    }

    fn histogram(&mut self, name: &str, help: &str, seen: &(f64, Vec<(f64, u64)>)) -> fmt::Result {
        let (total_seconds, buckets) = seen;
        let count = buckets.iter().map(|(_, count)| count).sum();
        let mut histogram = self.0.encode_descriptor(name, help, None, MetricType::Histogram)?;
        histogram.encode_histogram::<NoLabelSet>(*total_seconds, count, buckets, None)
    }
}
