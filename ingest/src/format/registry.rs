//! The list of formats, and the check of a stream's definition against its format.

use cougar_aggregator::catalog::{self, Stream, StreamColumn};
use cougar_sql::suggest::hint;
use cougar_sql::value::DataType;

use super::names::{Projection, alike};
use super::options::{OWN_TIME, Options};
use super::rows::quoted;
use super::{Decoder, Format, OwnField, access, csv, json, logfmt, regex, syslog, w3c};

type Build = fn(&Options, &Projection) -> Result<Box<dyn Format>, String>;

/// Each format's name, the options that only it takes, and its constructor.
const FORMATS: [(&str, &[&str], Build); 8] = [
    ("json", &[], json::build),
    ("csv", &["header", "delimiter"], csv::build),
    ("tsv", &["header", "delimiter"], csv::build),
    ("logfmt", &[], logfmt::build),
    ("access", &["log_format"], access::build),
    ("syslog", &[], syslog::build),
    ("regex", &["pattern"], regex::build),
    ("w3c", &[], w3c::build),
];

const COMMON_OPTIONS: [&str; 7] =
    ["format", "time", "timezone", "time_format", "decimal", "unwrap", "topic"];
/// Also for every format, but unknown to release 0.1.0.
const VERSION_2_OPTIONS: [&str; 7] =
    ["on_bad_value", "unmatched", "record_start", "records", "ansi", "skip", "note"];

/// Something in the stream's definition that release 0.1.0 cannot read.
pub fn version_2_feature(stream: &Stream) -> Option<&'static str> {
    let has =
        |option, is_new: fn(&str) -> bool| stream.options.get(option).is_some_and(|it| is_new(it));
    let reads =
        |field| stream.columns.iter().any(|it| it.field().is_some_and(|it| alike(it, field)));
    let is_forwarded = has("log_format", access::takes_client_from_list) && reads("client");
    let features = [
        (stream.columns.iter().any(|it| it.field().is_none()), "FROM LABEL or FROM LINE"),
        (has("format", |it| alike(it, "w3c")), "this format"),
        (has("unwrap", |it| alike(it, "syslog") || it.starts_with('^')), "this unwrap"),
        (is_forwarded, "a client from X-Forwarded-For"),
    ];
    let options = VERSION_2_OPTIONS.map(|option| (stream.options.contains_key(option), option));
    features.into_iter().chain(options).find(|(is_used, _)| *is_used).map(|(_, name)| name)
}

/// Finds the stream's format, and checks that it takes all the options that are given.
pub(super) fn find(stream: &Stream) -> Result<(Options<'_>, Build), String> {
    let asked = stream.options.get("format").map_or("json", String::as_str);
    let Some((format_name, own, build)) = FORMATS.into_iter().find(|it| alike(it.0, asked)) else {
        let hint = hint(asked, FORMATS.map(|(name, ..)| name));
        return Err(format!("unknown format {}{hint}", quoted(asked)));
    };
    let known = || COMMON_OPTIONS.iter().chain(&VERSION_2_OPTIONS).chain(own).copied();
    let Some(option) = stream.options.keys().find(|name| !known().any(|it| it == *name)) else {
        return Ok((Options { stream, format_name }, build));
    };
    Err(match FORMATS.iter().find(|(_, own, _)| own.contains(&option.as_str())) {
        Some((other, ..)) => {
            format!("the option {option} is for format = '{other}', not '{format_name}'")
        }
        None => format!("unknown stream option {}{}", quoted(option), hint(option, known())),
    })
}

/// Tells the catalog which streams can be read, and what columns a format brings.
#[derive(Debug, Clone, Copy, Default)]
pub struct Formats;

impl catalog::Formats for Formats {
    fn complete(&self, stream: &mut Stream) -> Result<(), String> {
        let (options, build) = find(stream)?;
        let format_name = options.format_name;
        let own = build(&options, &Projection::default())?.fields();
        if let Some(own) = &own {
            add_own_columns(stream, own)?;
        }
        let has_own_time = format_name == "w3c" || own.iter().flatten().any(is_own_time);
        stream.time = match stream.options.get("time") {
            Some(name) => Some(time_column(&stream.columns, name)?),
            None if has_own_time => stream.columns.iter().position(reads_own_time),
            None => None,
        };
        Decoder::new(stream).map(drop)
    }
}

fn is_own_time(field: &OwnField) -> bool {
    field.name == OWN_TIME && field.data_type == DataType::Time
}

fn reads_own_time(column: &StreamColumn) -> bool {
    column.field().is_some_and(|field| alike(field, OWN_TIME)) && column.data_type == DataType::Time
}

/// With no column list, adds the format's usual fields. With one, checks it and adds the time.
fn add_own_columns(stream: &mut Stream, own: &[OwnField]) -> Result<(), String> {
    let columns = &mut stream.columns;
    let names = || own.iter().map(|field| field.name.as_str());
    let mut fields = columns.iter().filter_map(|column| Some((&column.name, column.field()?)));
    if let Some((name, field)) = fields.find(|(_, field)| !names().any(|name| alike(name, field))) {
        let hint = hint(field, names());
        return Err(format!("column {name}: these lines have no field {}{hint}", quoted(field)));
    }
    let time = stream.options.get("time");
    let is_listed = !columns.is_empty();
    let lacks_time = time.is_none()
        && !columns.iter().any(|column| reads_own_time(column) || column.name == OWN_TIME);
    for field in own {
        if if is_listed { lacks_time && is_own_time(field) } else { field.by_default } {
            let is_time = time.is_some_and(|time| alike(time, &field.name));
            let data_type = if is_time { DataType::Time } else { field.data_type };
            columns.push(StreamColumn { name: field.name.to_lowercase(), data_type, from: None });
        }
    }
    Ok(())
}

fn time_column(columns: &[StreamColumn], name: &str) -> Result<usize, String> {
    let names = || columns.iter().map(|column| column.name.as_str());
    let index =
        names().position(|it| it == name).or_else(|| names().position(|it| alike(it, name)));
    let Some(index) = index else {
        return Err(format!("time = {} names no column{}", quoted(name), hint(name, names())));
    };
    match columns[index].data_type {
        DataType::Time => Ok(index),
        other => Err(format!(
            "the time column {name} is {other}; declare it as TIMESTAMP, which reads epochs too"
        )),
    }
}
