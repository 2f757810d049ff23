//! The fields of OTLP's `ExportLogsServiceRequest` that are read.

use super::wire::{Tag, delimited, fixed, varint};

pub const RESOURCE_LOGS: Tag = delimited(1);

/// `ResourceLogs`
pub const RESOURCE: Tag = delimited(1);
pub const SCOPE_LOGS: Tag = delimited(2);
pub const RESOURCE_ATTRIBUTES: Tag = delimited(1);

/// `ScopeLogs`
pub const SCOPE: Tag = delimited(1);
pub const LOG_RECORDS: Tag = delimited(2);
pub const SCOPE_NAME: Tag = delimited(1);

/// `LogRecord`
pub const TIME: Tag = fixed(1);
pub const SEVERITY_NUMBER: Tag = varint(2);
pub const SEVERITY_TEXT: Tag = delimited(3);
pub const BODY: Tag = delimited(5);
pub const ATTRIBUTES: Tag = delimited(6);
pub const TRACE_ID: Tag = delimited(9);
pub const SPAN_ID: Tag = delimited(10);
pub const OBSERVED_TIME: Tag = fixed(11);

/// `KeyValue`
pub const KEY: Tag = delimited(1);
pub const VALUE: Tag = delimited(2);

/// `AnyValue`
pub const STRING: Tag = delimited(1);
pub const BOOL: Tag = varint(2);
pub const INT: Tag = varint(3);
pub const DOUBLE: Tag = fixed(4);
pub const ARRAY: Tag = delimited(5);
pub const MAP: Tag = delimited(6);
pub const BYTES: Tag = delimited(7);

/// `ArrayValue` and `KeyValueList`
pub const VALUES: Tag = delimited(1);

/// Each stands for four severity numbers, from 1 on.
pub const SEVERITIES: [&str; 6] = ["TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"];
