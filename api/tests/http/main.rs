//! The HTTP API, over loopback, against a real node.

mod access;
mod connections;
mod dashboard;
mod ingest;
mod inline;
mod otlp;
mod postgres;
mod queries;
mod routes;
mod rules;
mod select;
mod support;
mod syslog;
mod tenants;
