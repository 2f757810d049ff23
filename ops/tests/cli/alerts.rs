//! Alerts and receivers as their users meet them: notices, `/v1/alerts` and `cougar status`.

use std::time::Duration;

use cougar_engine::{AlertReport, Delivery, SourceRange, WebhookReport};
use serde_json::{Value, json};

use crate::endpoint::Endpoint;
use crate::support::{Node, SCHEMA, eventually, line};

/// It fires for each key whose values add up to more than zero, so no test depends on the time.
pub const HIGH: &str = "CREATE ALERT high WITH (every = '100ms', notify = 'oncall') AS
    SELECT k, sum(v) AS level FROM totals GROUP BY k HAVING sum(v) > 0";

/// `SCHEMA`, and the receiver `oncall`.
pub fn schema_with(kind: &str, url: &str) -> String {
    format!("{SCHEMA}; CREATE RECEIVER oncall WITH (type = '{kind}', url = '{url}')")
}

fn start(kind: &str, sql: &str) -> (Node, Endpoint) {
    let (node, endpoint) = (Node::start(&[]), Endpoint::start(&[]));
    node.client.sql(&format!("{}; {sql}", schema_with(kind, &endpoint.url))).unwrap();
    (node, endpoint)
}

/// As in `firing a`.
pub fn gist(notice: &Value) -> String {
    let labels = notice["labels"].as_object().unwrap().values();
    let words = [&notice["state"]].into_iter().chain(labels);
    Vec::from_iter(words.map(|word| word.as_str().unwrap())).join(" ")
}

/// The gist of each instance.
pub fn instances(alert: &AlertReport) -> Vec<String> {
    alert.instances.iter().map(|instance| gist(&json!(instance))).collect()
}

/// The first alert, once its `error` has this in it.
#[track_caller]
pub fn await_error(node: &Node, cause: &str) -> AlertReport {
    eventually(&format!("the alert's error says: {cause}"), || {
        let alert = node.client.alerts().ok()?.alerts.remove(0);
        alert.error.as_ref()?.contains(cause).then_some(alert)
    })
}

/// The first receiver's figures, once the log says that it has taken so many. No crash can then repeat them.
#[track_caller]
pub fn await_delivered(node: &Node, notices: u64) -> WebhookReport {
    eventually("the notices are delivered", || {
        let report = node.client.alerts().ok()?.receivers.remove(0).deliveries;
        (report.delivered == notices).then_some(report)
    })
}

#[test]
fn an_alert_fires_once_and_resolves_once_across_kills() {
    let (mut node, endpoint) = start("webhook", HIGH);
    let kill_while_sending = |node: &mut Node, value, notices| {
        endpoint.answer(503);
        node.ingest("s", &line("a", value));
        let notice = endpoint.next();
        node.process.kill();
        endpoint.answer(200);
        node.restart(&[]);
        await_delivered(node, notices);
        let repeats = endpoint.rest();
        assert!(!repeats.is_empty() && repeats.iter().all(|it| *it == notice), "{repeats:?}");
        notice
    };
    let firing = kill_while_sending(&mut node, 5, 1);
    assert_eq!(
        firing,
        json!({"id": firing["id"], "alert": "high", "state": "firing", "labels": {"k": "a"}, "values": {"level": 5}})
    );

    // Another key's notice shows that the alert has run since the start, with nothing to say of the first.
    let before = node.client.alerts().unwrap().alerts.remove(0).instances.remove(0);
    node.restart(&[]);
    node.ingest("s", &line("b", 1));
    assert_eq!(gist(&endpoint.next()), "firing b");
    await_delivered(&node, 2);
    node.client.checkpoint().unwrap();
    node.process.kill();
    std::fs::remove_dir_all(node.data().join("log")).unwrap();
    node.restart(&[]);
    assert_eq!(node.client.alerts().unwrap().alerts[0].instances[0], before);

    let resolved = kill_while_sending(&mut node, -5, 3);
    assert_eq!(gist(&resolved), "resolved a");
    assert_ne!(resolved["id"], firing["id"]);
    node.restart(&[]);
    node.ingest("s", &line("b", -1));
    assert_eq!(gist(&endpoint.next()), "resolved b");
}

#[test]
fn a_select_that_fails_or_names_two_rows_alike_resolves_nothing() {
    let (node, endpoint) = start(
        "webhook",
        "CREATE TABLE limits (name TEXT PRIMARY KEY, most BIGINT);
         INSERT INTO limits VALUES ('first', 0);
         CREATE ALERT high WITH (every = '100ms', notify = 'oncall') AS
         SELECT lower(k) AS name, sum(v) AS level FROM totals GROUP BY k HAVING sum(v) > (SELECT most FROM limits)",
    );
    node.ingest("s", &(line("a", 1) + &line("b", 1)));
    assert_eq!([(); 2].map(|()| gist(&endpoint.next())), ["firing a", "firing b"]);

    node.ingest("s", &(line("A", 1) + &line("b", -1)));
    let alert = await_error(&node, r#"two rows are both named {"name":"a"}"#);
    assert!(alert.error.as_ref().unwrap().contains("::text"), "{alert:?}");
    assert_eq!(instances(&alert), ["firing a", "firing b"]);

    node.client.sql("INSERT INTO limits VALUES ('second', 0)").unwrap();
    node.ingest("s", &line("A", -1));
    let alert = await_error(&node, "more than one row");
    assert_eq!(instances(&alert), ["firing a", "firing b"]);
    assert!(node.run(&["status"]).stdout.contains(&format!("high: {}", alert.error.unwrap())));
    assert_eq!(node.metrics()[r#"cougar_alert_error{alert="high"}"#], 1.0);
    assert!(endpoint.rest().is_empty());

    node.client.sql("DELETE FROM limits WHERE name = 'second'").unwrap();
    assert_eq!(gist(&endpoint.next()), "resolved b");
    eventually("the error has gone", || {
        node.client.alerts().unwrap().alerts[0].error.is_none().then_some(())
    });
}

#[test]
fn dropping_an_alert_resolves_it() {
    let (node, endpoint) = start("webhook", HIGH);
    node.ingest("s", &line("a", 1));
    assert_eq!(gist(&endpoint.next()), "firing a");
    node.run(&["sql", "DROP RECEIVER oncall"]).failed_with(3, "is notified by high");
    node.run(&["sql", "DROP ALERT high"]).ok();
    let end = endpoint.next();
    assert_eq!((gist(&end), &end["alert"]), ("resolved a".into(), &json!("high")));
    assert_eq!(node.client.alerts().unwrap().alerts, []);
}

#[test]
fn a_notice_that_is_refused_is_given_up_and_the_next_passes() {
    let mut node = Node::start(&[]);
    let [for_alert, for_rule] = [(); 2].map(|()| Endpoint::start(&[400; 6]));
    let rule = format!(
        "CREATE RULE r WITH (lateness = '0s', webhook = '{}') AS SELECT k FROM s",
        for_rule.url
    );
    node.client
        .sql(&format!("{}; {HIGH}; {rule}", schema_with("webhook", &for_alert.url)))
        .unwrap();
    node.ingest("s", &(line("a", 1) + &line("b", 1)));
    let wanted = ["a", "a", "a", "a", "a", "a", "b"];
    assert_eq!(wanted.map(|_| for_alert.next()["labels"]["k"].take()), wanted);
    assert_eq!(wanted.map(|_| for_rule.next()["row"]["k"].take()), wanted);

    let reports = |node: &Node| {
        let of_rule = || node.client.rule("r").ok()?.webhook.filter(|it| it.delivered == 1);
        [await_delivered(node, 1), eventually("the row is delivered", of_rule)]
    };
    for report in reports(&node) {
        assert_eq!((report.pending, report.dropped, report.error), (0, 1, None));
        assert_eq!(report.given_up.unwrap(), "it answered 400 Bad Request");
    }
    let status = node.run(&["status"]).stdout;
    assert_eq!(status.matches("given up: it answered 400").count(), 2, "{status}");
    node.terminate();
    node.restart(&[]);
    assert_eq!(reports(&node).map(|it| (it.pending, it.dropped)), [(0, 1); 2]);
}

#[test]
fn after_a_start_an_alert_waits_for_a_source_to_send_its_backlog() {
    let (mut node, endpoint) = start("webhook", HIGH);
    let send = |node: &Node, offset: u64, size, body: &str| {
        let (id, end, size) = ("web1".into(), Some(offset + 1), Some(size));
        let range = SourceRange { id, offset, end, size, ..SourceRange::default() };
        node.client.ingest("s", body.as_bytes(), &Delivery::Source(range)).unwrap();
    };
    send(&node, 0, 1, &line("a", 1));
    assert_eq!(gist(&endpoint.next()), "firing a");
    await_delivered(&node, 1);
    node.restart(&[]);
    await_error(&node, "waits up to 5 minutes for the sources of stream s");

    // Half of the backlog would resolve it. The node looks at its sources each second.
    send(&node, 1, 3, &line("a", -1));
    std::thread::sleep(Duration::from_millis(1_500));
    assert_eq!(instances(&await_error(&node, "yet to catch up")), ["firing a"]);
    send(&node, 2, 3, &(line("a", 1) + &line("b", 1)));
    assert_eq!(gist(&endpoint.next()), "firing b");
}

#[test]
fn a_users_text_stays_text_in_slack() {
    let (node, endpoint) =
        start("slack", &HIGH.replace("every", "message = '{k} is at {level}', every"));
    let key = "<!channel> *a* & <https://evil.example|{level}>";
    let shown = "&lt;!channel&gt; *a* &amp; &lt;https://evil.example|{level}&gt; is at 2";
    for (value, state) in [(2, "FIRING"), (-2, "RESOLVED")] {
        node.ingest("s", &line(key, value));
        let text = format!("[{state}] high: {shown}");
        assert_eq!(
            endpoint.next(),
            json!({"text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false})
        );
    }
}

#[test]
fn a_rule_notifies_a_receiver_and_follows_its_replacement() {
    let (node, endpoint) = start(
        "webhook",
        "CREATE RULE r WITH (lateness = '0s', notify = 'oncall', message = '{k} paid {v}') AS SELECT k, v FROM s",
    );
    node.ingest("s", &line("a", 1));
    let call = endpoint.next();
    assert_eq!((&call["rule"], &call["row"]), (&json!("r"), &json!({"k": "a", "v": 1})));
    eventually("it is delivered", || {
        node.client.rule("r").ok()?.webhook.filter(|it| it.delivered == 1)
    });

    let slack = Endpoint::start(&[]);
    let receiver =
        format!("CREATE OR REPLACE RECEIVER oncall WITH (type = 'slack', url = '{}')", slack.url);
    node.client.sql(&receiver).unwrap();
    node.ingest("s", &line("<b>", 2));
    assert_eq!(slack.next()["text"], "r: &lt;b&gt; paid 2");
    assert!(endpoint.rest().is_empty());
}

#[test]
fn status_shows_what_is_pending_and_firing() {
    let patient = HIGH.replace("high WITH (", "patient WITH (for = '1h', ");
    let (node, endpoint) = start("webhook", &format!("{HIGH}; {patient}"));
    assert!(node.run(&["status"]).ok().contains("alerts: 2, and none is pending or firing"));
    node.ingest("s", &line("a", 7));
    await_delivered(&node, 1);
    eventually("the other is pending", || node.client.alerts().unwrap().alerts[1].instances.pop());
    let status = node.run(&["status"]).ok();
    let has_row = |start: &str, end: &str| {
        let mut rows = status.lines().map(|it| Vec::from_iter(it.split_whitespace()).join(" "));
        assert!(rows.any(|row| row.starts_with(start) && row.ends_with(end)), "{status}");
    };
    has_row("high FIRING", "k=a level=7");
    has_row("patient pending", "k=a level=7");
    has_row("oncall webhook", "1 0 0");

    // What never fired is never told of.
    node.ingest("s", &line("a", -7));
    eventually("both are over", || {
        node.run(&["status"]).ok().contains("none is pending").then_some(())
    });
    assert_eq!(await_delivered(&node, 2).pending, 0);
    assert!(endpoint.rest().iter().all(|notice| notice["alert"] == "high"));
}
