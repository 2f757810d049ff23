//! The files in `examples/`: each takes some lines, and gives the answers that they should.

mod alerts;
pub mod rules;

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};

use crate::support::{Node, finish, repository};

pub const ACCESS_LOG: &str = r#"192.0.2.1 - - [01/Mar/2026:10:00:00 +0000] "GET /docs/sql?x=1 HTTP/1.1" 200 900 "https://search.example/?q=a" "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"
192.0.2.1 - - [01/Mar/2026:10:00:01 +0000] "GET /docs/site.CSS HTTP/1.1" 200 50 "-" "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"
192.0.2.2 - - [01/Mar/2026:10:02:00 +0000] "GET /docs/http HTTP/1.1" 304 0 "-" "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"
192.0.2.2 - - [01/Mar/2026:10:03:00 +0000] "POST /order HTTP/1.1" 502 20 "-" "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"
192.0.2.3 - - [01/Mar/2026:10:04:00 +0000] "GET /docs/sql HTTP/1.1" 200 900 "-" "curl/8.5.0"
"#;

const PAGE_EVENTS: &str = r#"{"ts": "2026-03-01T09:30:00Z", "action": "view", "url": "https://blog.shop.example/a", "user": {"id": "u1", "age": 34, "gender": "f", "country": "PT"}}
{"ts": "2026-03-01T09:31:00Z", "action": "like", "url": "https://blog.shop.example/a?ref=x", "user": {"id": "u1", "age": 34, "gender": "f", "country": "PT"}}
{"ts": "2026-03-01T09:32:00Z", "action": "view", "url": "https://shop.example/", "user": {"id": "u2", "age": 28, "gender": "m", "country": "FR"}}
{"ts": "2026-03-01T09:33:00Z", "action": "click", "url": "https://shop.example/", "user": {"id": "u2", "age": 28, "gender": "m", "country": "FR"}}
{"ts": "2026-03-01T09:34:00Z", "action": "view", "url": "https://news.example/"}
"#;

const TAPS: &str = "Time,Station,Gate,Card,Direction,Result,Fare,Origin
2026-03-01 08:01:00,Museum,M1,c81,in,ok,,
2026-03-01 08:02:00,Museum,M2,c7,in,unreadable,,
2026-03-01 08:02:10,Museum,M1,c7,in,ok,,
2026-03-01 08:15:10,Harbour,H2,c81,out,ok,185,Museum
2026-03-01 08:16:00,Harbour,H2,c7,out,ok,95,Museum
";

fn read(file: &str) -> String {
    fs::read_to_string(repository().join("examples").join(file)).unwrap()
}

/// `text` with `new` for `old`, which must be in it.
#[track_caller]
fn changed(text: &str, old: &str, new: &str) -> String {
    assert!(text.contains(old), "{old} is not in:\n{text}");
    text.replace(old, new)
}

struct Example {
    file: &'static str,
    stream: &'static str,
    lines: &'static str,
    /// The arguments of `cougar query`, and the rows of its CSV.
    answers: &'static [(&'static str, &'static str)],
}

const HAVE_OWN_TESTS: [&str; 5] =
    ["ads.sql", "alerts.sql", "esper.sql", "visitors", "visitors.sql"];

const EXAMPLES: [Example; 3] = [
    Example {
        file: "insights.sql",
        stream: "page_events",
        lines: PAGE_EVENTS,
        answers: &[
            (
                "domains --by domain --select click_rate,people",
                "news.example,0,0 shop.example,0.5,2",
            ),
            ("demographics --by age_band,gender --having people>0", "20,m,1,0,1 30,f,1,1,1"),
            ("pages --by url --order=-likes --limit 1", "blog.shop.example/a,1,0,1"),
        ],
    },
    Example {
        file: "metro.sql",
        stream: "taps",
        lines: TAPS,
        answers: &[
            (
                "ridership --by station --select net_entries,takings_cents",
                "Harbour,-2,280 Museum,2,",
            ),
            ("journeys --by origin,destination", "Museum,Harbour,2,140"),
            ("gates --by gate --select attempts --having refusal_rate>0.2", "M2,1"),
        ],
    },
    Example {
        file: "nginx.sql",
        stream: "nginx",
        lines: ACCESS_LOG,
        answers: &[
            (
                "traffic --by robot --select clients,bytes,error_rate",
                "false,2,970,0.25 true,1,900,0",
            ),
            ("audience --by section,browser --select page_views,visitors", "/docs,Firefox,2,2"),
        ],
    },
];

#[test]
fn each_example_answers_as_it_should() {
    let folder = repository().join("examples");
    let names = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name());
    let names = names.filter(|name| !HAVE_OWN_TESTS.iter().any(|own| name == own));
    assert_eq!(names.count(), EXAMPLES.len(), "give each file a case");
    // The views have a retention, so the lines must be recent.
    let day = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(48);
    let day = |pattern| day.strftime(pattern).to_string();
    // One node takes them all, which shows that their names do not clash.
    let node = Node::start(&[]);
    for Example { file, stream, lines, answers } in EXAMPLES {
        let path = folder.join(file);
        finish(node.command(&["sql", "-f"]).arg(&path)).ok();
        let lines =
            lines.replace("2026-03-01", &day("%F")).replace("01/Mar/2026", &day("%d/%b/%Y"));
        assert_eq!(node.ingest(stream, &lines).accepted, 5, "{file}");
        for (query, rows) in answers {
            let csv = finish(node.command(&["query", "--format=csv"]).args(query.split(' '))).ok();
            assert_eq!(Vec::from_iter(csv.lines().skip(1)).join(" "), *rows, "{query}");
        }
        // The queries that the file's comments suggest.
        let text = read(file);
        for query in text.lines().filter_map(|line| line.strip_prefix("--   cougar query ")) {
            let script = format!("exec \"$0\" query --url {} {query}", node.address);
            let mut shell = std::process::Command::new("sh");
            finish(shell.env_clear().args(["-c", &script, env!("CARGO_BIN_EXE_cougar")])).ok();
        }
    }
}

#[test]
fn funnels_cohorts_and_bounces_do_not_depend_on_the_order_of_arrival() {
    let actions = [
        ("02T09:00", "ann", "view"),
        ("02T09:05", "ann", "cart"),
        ("10T09:00", "ann", "buy"),
        ("02T10:00", "bo", "view"),
        ("02T11:00", "cy", "cart"),
        ("02T11:30", "cy", "view"),
        ("02T12:00", "di", "view"),
        ("02T12:10", "di", "cart"),
        ("10T12:00", "ed", "view"),
    ];
    let mut lines = actions.map(|(time, visitor, action)| {
        format!(r#"{{"ts": "2026-03-{time}:00Z", "visitor": "{visitor}", "action": "{action}"}}"#)
    });
    for _ in 0..2 {
        let node = Node::start(&[]);
        let run = |file: &str| {
            let path = repository().join(format!("examples/{file}.sql"));
            finish(node.command(&["sql", "--format=csv", "-f"]).arg(path)).ok()
        };
        run("visitors");
        lines.iter().for_each(|line| assert_eq!(node.ingest("actions", line).accepted, 1));
        assert_eq!(run("visitors/funnel"), "viewed,carted,bought\n5,2,1\n");
        assert_eq!(
            run("visitors/cohorts"),
            "cohort,weeks_later,visitors,retained\n2026-03-02,0,4,1\n2026-03-02,1,1,0.25\n2026-03-09,0,1,1\n"
        );
        assert_eq!(run("visitors/bounces"), "day,bounce_rate\n2026-03-02,0.25\n2026-03-10,1\n");
        lines.reverse();
    }
}

#[test]
fn the_yahoo_benchmark_counts_each_campaigns_views_in_ten_seconds() {
    let (node, folder) = (Node::start(&[]), tempfile::tempdir().unwrap());
    finish(node.command(&["sql", "-f"]).arg(repository().join("examples/ads.sql"))).ok();
    // As in the benchmark, each of 100 campaigns has ten ads.
    let ads = String::from_iter((0..1_000).map(|ad| format!("a{ad},c{:02}\r\n", ad / 10)));
    fs::write(folder.path().join("ads.csv"), format!("\u{feff}ad_id,campaign_id\r\n{ads}"))
        .unwrap();
    finish(node.command(&["load", "ads"]).arg(folder.path().join("ads.csv"))).ok();

    let (mut rng, mut views) = (fastrand::Rng::with_seed(1), BTreeMap::<_, u64>::new());
    let lines = String::from_iter((0..5_000).map(|_| {
        let (millis, ad) = (1_772_357_400_000 + rng.u64(..30_000), rng.u32(..1_010));
        let kind = rng.choice(["view", "click", "purchase"]).unwrap();
        if kind == "view" && ad < 1_000 {
            *views.entry((millis / 10_000 % 6, ad / 10)).or_default() += 1;
        }
        format!(
            "{}\n",
            json!({"ad_id": format!("a{ad}"), "event_type": kind, "event_time": millis.to_string()})
        )
    }));
    assert_eq!(node.ingest("ad_events", &lines).accepted, 5_000);
    let expected = views.iter().map(|((window, campaign), views)| {
        json!({"time": format!("2026-03-01T09:30:{window}0Z"), "campaign_id": format!("c{campaign:02}"), "views": views})
    });
    assert_eq!(
        node.rows("campaign_views", &[("step", "10s"), ("by", "campaign_id")]),
        Value::from_iter(expected)
    );
}
