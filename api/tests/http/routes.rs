//! The smaller routes, the shape of errors, and the API's description of itself.

use std::collections::BTreeSet;

use cougar_aggregator::query::Parameters;
use serde_json::Value;

use crate::support::{INGEST, LINE, Site};

#[test]
fn a_wrong_address_gets_a_json_error_with_a_hint() {
    let site = Site::new();
    site.get("/v1/qeury/totals").refused(404, "did you mean \"/v1/query/totals\"");
    site.get("/v1/streams/s/source").refused(404, "did you mean \"/v1/streams/s/sources\"");
    site.get("/v1/query").refused(404, "did you mean \"/v1/query/{view}\"");
    site.get("/views").refused(404, "did you mean \"/v1/views\"");
    site.get("/nothing/like/any/route").refused(404, "/openapi.json");
    site.get("/v1/views/total").refused(404, "did you mean \"totals\"");
    site.get("/v1/streams/z/rejects").refused(404, "\"s\"");
    site.call("POST /v1/ingest/z", &[], LINE).refused(404, "\"s\"");
    site.get("/v1/views/%ff").refused(400, "UTF-8");
    let reply = site.get("/v1/sql");
    reply.refused(405, "GET");
    assert_eq!(reply.headers["allow"], "POST");
}

#[test]
fn statements_say_what_they_did_or_where_they_are_wrong() {
    let site = Site::new();
    let results =
        site.client().sql("\u{feff}CREATE VIEW c AS SELECT count(*) AS n FROM s").unwrap();
    assert_eq!(results, ["created view c"]);
    let wrong =
        site.call("POST /v1/sql", &[], "DROP VIEW c;\nCREATE VIEW d AS SELECT sum(w) AS n FROM s");
    assert_eq!(wrong.refused(400, "w")["error"]["line"], 2);
    assert_eq!(site.client().view("c").unwrap().stream, "s");
    site.call("POST /v1/sql", &[], b"\xff").refused(400, "UTF-8");
    site.call("POST /v1/sql", &[], vec![b' '; 5 << 20]).refused(413, "4 MiB");
}

#[test]
fn statements_say_what_they_destroy_and_a_dry_run_applies_nothing() {
    let site = Site::new();
    let post = |query: &str, sql: &str| site.call(&format!("POST /v1/sql{query}"), &[], sql);
    let create =
        "CREATE VIEW c WITH (retention = '1d') AS SELECT count(*) AS n, sum(v) AS x FROM s";
    assert_eq!(post("", create).ok()["losses"], serde_json::json!([]));
    let before = site.client().view("c").unwrap().sql;
    let replace =
        "CREATE OR REPLACE VIEW c WITH (retention = '12m') AS SELECT count(*) AS n FROM s";
    let planned = site.client().dry_run(replace).unwrap().unwrap();
    let losses = [
        "view c loses the history of its measure x",
        "view c loses all history older than 12 minutes (its retention was 1 day)",
    ];
    assert_eq!(planned.losses, losses);
    for misspelt in ["?dry-run=true", "?dryRun=true", "?dry_run=please"] {
        post(misspelt, replace).refused(400, "dry_run=true");
    }
    post("?dry_run=true", "DROP VIEW d").refused(400, "\"d\"");
    assert_eq!(site.client().view("c").unwrap().sql, before);
    assert_eq!(site.client().execute(replace).unwrap(), planned);
    assert_ne!(site.client().view("c").unwrap().sql, before);
}

#[test]
fn status_and_metrics_show_the_ledger_and_the_work_done() {
    let site = Site::new();
    site.call(INGEST, &[], format!("{LINE}{LINE}\nbad\n")).ok();
    site.get("/v1/query/totals").ok();
    let client = site.client();
    client.checkpoint().unwrap();
    let status = client.status().unwrap();
    assert_eq!((status.streams[0].accepted, status.ingest_latency.count), (2, 1));
    assert!(status.node.checkpoint.made > 0 && status.node.store.bytes_written > 0);
    let metrics = client.metrics().unwrap();
    for line in [
        "# TYPE cougar_lines_total counter",
        r#"cougar_lines_total{stream="s",outcome="accepted"} 2"#,
        r#"cougar_lines_total{stream="s",outcome="rejected"} 1"#,
        r#"cougar_lines_total{stream="s",outcome="skipped"} 1"#,
        r#"cougar_query_duration_seconds_bucket{le="+Inf"} 1"#,
        "cougar_store_failing 0",
    ] {
        assert!(metrics.lines().any(|found| found == line), "no {line} in\n{metrics}");
    }
}

#[test]
fn every_described_route_answers_as_described() {
    let site = Site::new();
    site.call(INGEST, &["Cougar-Source: a", "Cougar-Offset: 0"], format!("{LINE}bad\n")).ok();
    let document = site.client().openapi().unwrap();
    let mut checked = BTreeSet::new();
    for (route, operations) in document["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            let path =
                route.replace("{stream}", "s").replace("{view}", "totals").replace("{id}", "a");
            let body = match &*path {
                "/v1/sql" => "CREATE VIEW c AS SELECT count(*) AS n FROM s",
                _ => LINE,
            };
            // An event stream never ends, so it is asked for a refusal.
            let is_endless =
                operation["responses"]["200"]["content"]["text/event-stream"].is_object();
            let query = if is_endless { "?format=csv" } else { "" };
            let reply = site.call(&format!("{} {path}{query}", method.to_uppercase()), &[], body);
            let described =
                &operation["responses"][if reply.status == 200 { "200" } else { "default" }];
            let media_type = reply.headers["content-type"].split(';').next().unwrap();
            let schema = &described["content"][media_type]["schema"];
            assert!(schema.is_object() && !reply.body.contains("no route"), "{route}: {reply:?}");
            if media_type == "application/json" {
                conforms(&reply.json(), schema, &document)
                    .unwrap_or_else(|it| panic!("{route}: {it}"));
            }
            checked.extend((reply.status == 200).then_some(route));
        }
    }
    assert!(checked.len() >= 16, "{checked:?}");
    let parameters = document["paths"]["/v1/query/{view}"]["get"]["parameters"].as_array().unwrap();
    let names: Vec<_> = parameters[1..].iter().map(|it| it["name"].as_str().unwrap()).collect();
    assert_eq!(names, Parameters::NAMES);
}

/// Checks types, required fields, and that no field is undescribed.
fn conforms(value: &Value, schema: &Value, document: &Value) -> Result<(), String> {
    let parts = parts(schema, document);
    let kind = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    if !parts.iter().any(|part| part["type"].to_string().contains(kind)) {
        return Err(format!("{value} is not of the type of {schema}"));
    }
    for item in value.as_array().into_iter().flatten() {
        conforms(item, &parts[0]["items"], document)?;
    }
    let mut required = parts.iter().filter_map(|part| part["required"].as_array()).flatten();
    if let Some(missing) = required.find(|name| value.get(name.as_str().unwrap()).is_none()) {
        return Err(format!("{value} lacks {missing}"));
    }
    let is_free_form = parts.iter().all(|part| part["properties"].is_null());
    for (name, field) in value.as_object().filter(|_| !is_free_form).into_iter().flatten() {
        let described = parts.iter().find_map(|part| part["properties"].get(name));
        conforms(field, described.ok_or(format!("{name} is not described"))?, document)?;
    }
    Ok(())
}

/// `schema` with its references followed and its `allOf` spread out.
fn parts<'a>(schema: &'a Value, document: &'a Value) -> Vec<&'a Value> {
    match (schema["$ref"].as_str(), schema["allOf"].as_array()) {
        (Some(reference), _) => {
            parts(document.pointer(&reference[1..]).expect(reference), document)
        }
        (_, Some(all)) => all.iter().flat_map(|part| parts(part, document)).collect(),
        _ => vec![schema],
    }
}
