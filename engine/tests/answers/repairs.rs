//! DELETE, backfills from files, and the log's age.

use std::path::Path;
use std::time::Duration;

use cougar_engine::{
    BackfillReport, BackfillRequest, Delivery, Error, ErrorKind, Service, SourceRange, SqlOptions,
};

use crate::fixture::{copy, fixtures, keep_as_fixture};
use crate::partitions::World;
use crate::rig::{Rig, ask, cells, lines, select};

const SCHEMA: &str = "
    CREATE STREAM s (ts TIMESTAMP, who TEXT, page TEXT, n BIGINT) WITH (format = 'csv', time = 'ts');
    CREATE VIEW people WITH (bucket = '1h') AS
    SELECT who, page, count(*) AS hits, sum(n) AS total, topk(n, 1) AS top FROM s GROUP BY who, page;
    CREATE VIEW pages WITH (bucket = '1d') AS SELECT page, count(*) AS hits FROM s GROUP BY page";

/// An event in each hour of these days in March, for each of these people.
fn days(days: std::ops::Range<u32>, people: &[&str]) -> String {
    let mut text = String::from("ts,who,page,n\n");
    for (day, hour) in days.flat_map(|day| (0..24).map(move |hour| (day, hour))) {
        for who in people {
            text += &format!("2026-03-{day:02}T{hour:02}:30:00Z,{who},/{},{hour}\n", hour % 2);
        }
    }
    text
}

fn march(from: u32, to: u32, views: &[&str]) -> BackfillRequest {
    let [from, to] = [from, to].map(|day| format!("2026-03-{day:02}"));
    BackfillRequest {
        stream: "s".into(),
        from,
        to,
        views: views.iter().map(|it| it.to_string()).collect(),
    }
}

pub fn backfill(
    service: &dyn Service,
    asked: &BackfillRequest,
    lines: &str,
) -> Result<BackfillReport, Error> {
    let backfills = service.backfills()?;
    let id = backfills.begin(asked)?.id;
    backfills.add(
        &id,
        cougar_engine::Body::of_lines(&[lines.as_bytes()]),
        Delivery::AtLeastOnce,
    )?;
    backfills.commit(&id)
}

fn is_on_disk(folder: &Path, text: &str) -> bool {
    // A key is stored with each byte raised by one.
    let forms = [text.as_bytes().to_vec(), text.bytes().map(|byte| byte + 1).collect()];
    std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).any(|path| {
        match path.is_dir() {
            true => is_on_disk(&path, text),
            false => std::fs::read(path)
                .unwrap()
                .windows(text.len())
                .any(|it| forms.iter().any(|form| form == it)),
        }
    })
}

/// Checks that something holds now, after a replay, in the store, and once that has been compacted.
pub fn holds_throughout(rig: &mut Rig, check: impl Fn(&Rig)) {
    check(rig);
    rig.restart();
    check(rig);
    rig.node().checkpoint().unwrap();
    check(rig);
    rig.node().upkeep().unwrap();
    check(rig);
    rig.restart();
    check(rig);
}

fn saved() -> Rig {
    let rig = Rig::new(|_| {});
    rig.sql(SCHEMA);
    rig.send("s", &days(1..11, &["ann", "bob", "Qx7Zk9Wv"]));
    rig.node().checkpoint().unwrap();
    rig.node().upkeep().unwrap();
    rig
}

#[test]
fn a_deleted_customer_is_gone_from_answers_at_once_and_from_the_disk_after_a_checkpoint() {
    let mut rig = saved();
    rig.send("s", &(days(11..12, &["Qx7Zk9Wv", "bob"]) + "never,Qx7Zk9Wv,/,1\n"));
    let options = SqlOptions { allow_data_loss: true, dry_run: true };
    let planned =
        rig.node().execute("DELETE FROM s WHERE who IN ('Qx7Zk9Wv', 'cy')", options).unwrap();
    assert_eq!(
        planned.results,
        [
            "deleted any such events from stream s and view people; view pages keeps them, since who is not one of its plain keys"
        ]
    );
    assert_eq!(
        planned.losses,
        [
            "deleting from stream s erases the events that match from the log, view people, and all of its rejected lines"
        ]
    );
    assert!(rig.node().sql("DELETE FROM s WHERE who = 'bob'", false).is_err());
    assert!(
        is_on_disk(&rig.config.data.join("log"), "Qx7Zk9Wv")
            && is_on_disk(&rig.config.data.join("store"), "Qx7Zk9Wv")
    );

    rig.sql("DELETE FROM s WHERE who IN ('Qx7Zk9Wv', 'cy'); CREATE VIEW later AS SELECT count(*) AS hits FROM s");
    holds_throughout(&mut rig, |rig| {
        assert_eq!(rig.rows("people?by=who&select=hits"), ["ann | 240", "bob | 264"]);
        assert_eq!(rig.rows("people?select=hits&step=1mo"), ["2026-03-01T00:00:00Z | 504"]);
        assert_eq!(
            (rig.rows("later"), rig.rows("pages")),
            (vec!["504".into()], vec!["768".into()])
        );
        assert_eq!(cells(&select(rig.node(), "SELECT count(*) FROM s").unwrap()), ["504"]);
        assert_eq!(
            (rig.node().rejects("s").unwrap().len(), rig.node().streams().unwrap()[0].accepted),
            (0, 768)
        );
    });
    assert!(!is_on_disk(&rig.config.data, "Qx7Zk9Wv"));
    rig.send("s", &days(1..2, &["Qx7Zk9Wv"]));
    assert_eq!(rig.rows("people?where=who = 'Qx7Zk9Wv'&select=hits"), ["24"]);
}

#[test]
fn a_range_takes_whole_buckets_and_names_those_that_it_cuts() {
    let mut rig = saved();
    rig.sql("CREATE RULE r AS SELECT ts, who FROM s; CREATE VIEW of_r AS SELECT count(*) AS hits FROM r");
    let results = rig.node().sql(
        "DELETE FROM s WHERE ts >= '2026-03-02 12:00' AND ts < '2026-03-05' AND page = '/0'",
        true,
    );
    assert_eq!(
        Vec::from_iter(results.unwrap()[0].split("; ")),
        [
            "deleted any such events from stream s and views pages, people",
            "view pages keeps those in the bucket of 1d that 2026-03-02T12:00:00Z cuts",
            "rule r keeps what it has made of them, in its state and its rows",
            "view of_r keeps the rows of rule r",
        ]
    );
    rig.sql("DELETE FROM s WHERE ts < now() - INTERVAL '91 days'");
    holds_throughout(&mut rig, |rig| {
        assert_eq!(rig.rows("people?by=page&select=hits"), ["/0 | 234", "/1 | 324"]);
        assert_eq!(rig.rows("pages?by=page"), ["/0 | 252", "/1 | 324"]);
        assert_eq!(
            rig.node().views().unwrap()[1].data_from.as_deref(),
            Some("2026-03-02T00:00:00Z")
        );
    });
}

#[test]
fn a_delete_that_cannot_be_carried_out_is_refused() {
    let rig = saved();
    for (statement, cause) in [
        ("DELETE FROM s", "needs a WHERE"),
        ("DELETE FROM people WHERE who = 'a'", "DELETE FROM its stream, s"),
        ("DELETE FROM z WHERE who = 'a'", "no stream or table"),
        ("DELETE FROM s WHERE who = 'a' OR page = '/'", "= or IN of a column"),
        ("DELETE FROM s WHERE n > 3", "takes bounds on ts"),
        ("DELETE FROM s WHERE who <> 'a'", "joined by AND"),
        ("DELETE FROM s WHERE who = NULL", "joined by AND"),
        ("DELETE FROM s WHERE true", "joined by AND"),
        ("DELETE FROM s WHERE whom = 'a'", "did you mean \"who\""),
        ("DELETE FROM s WHERE ts > '2026-03-05' AND ts < '2026-03-01'", "swap them"),
        ("DELETE FROM s WHERE who = 'ann'; DROP VIEW nothing", "no view"),
    ] {
        let error = rig.node().sql(statement, true).unwrap_err();
        assert!(error.message.contains(cause), "{statement}: {error}");
    }
    assert_eq!(rig.rows("people?select=hits"), ["720"]);
}

#[test]
fn a_dropped_streams_events_leave_the_log() {
    let rig = saved();
    rig.sql("CREATE STREAM other (k TEXT)");
    rig.send("other", r#"{"k": "kept"}"#);
    rig.sql("DROP VIEW people; DROP VIEW pages; DROP STREAM s");
    rig.node().checkpoint().unwrap();
    rig.node().upkeep().unwrap();
    assert!(!is_on_disk(&rig.config.data.join("log"), "Qx7Zk9Wv"));
    assert_eq!(cells(&select(rig.node(), "SELECT k FROM other").unwrap()), ["kept"]);
}

#[test]
fn the_log_keeps_no_saved_event_past_its_age() {
    let rig = Rig::new(|config| config.log_age = Some(Duration::from_secs(2 * 86_400)));
    let is_logged = |who| is_on_disk(&rig.config.data.join("log"), who);
    let pass_to = |day: u32| {
        rig.set_clock(&format!("2026-06-0{day}T00:00:00Z"));
        rig.node().upkeep().unwrap();
    };
    rig.sql(SCHEMA);
    rig.send("s", &days(1..2, &["OLDER"]));
    pass_to(2);
    rig.send("s", &days(2..3, &["NEWER"]));
    pass_to(3);
    assert!(is_logged("OLDER"), "it is not saved yet");
    rig.node().checkpoint().unwrap();
    pass_to(3);
    assert_eq!([is_logged("OLDER"), is_logged("NEWER")], [false, true]);
    rig.sql("CREATE VIEW later WITH (bucket = '1d') AS SELECT count(*) AS hits FROM s");
    assert_eq!(rig.rows("later"), ["24"]);
    assert!(rig.ask("later").unwrap().warnings[0].contains("complete from"));
    pass_to(4);
    assert!(!is_logged("NEWER"));
    assert_eq!(rig.rows("pages"), ["48"]);
}

#[test]
fn a_backfill_replaces_its_range_in_one_step_and_later_events_count_on_top() {
    let mut rig = saved();
    let (node, mended) = (rig.node(), days(2..6, &["ann"]));
    let (backfills, asked) = (node.backfills().unwrap(), march(3, 5, &[]));
    let id = backfills.begin(&asked).unwrap().id;
    let source = Delivery::Source(SourceRange { id: "file".into(), ..SourceRange::default() });
    let repeats = [0; 2].map(|_| {
        backfills
            .add(&id, cougar_engine::Body::of_lines(&[mended.as_bytes()]), source.clone())
            .unwrap()
            .duplicate
    });
    rig.send("s", &days(3..4, &["before"]));
    assert_eq!((repeats, rig.rows("pages")), ([false, true], vec!["744".into()]));
    let report = backfills.commit(&id).unwrap();
    assert_eq!((report.accepted, report.outside, report.losses.len()), (48, 48, 2));
    assert_eq!(backfills.commit(&id).unwrap_err().kind, ErrorKind::NotFound);
    backfill(node, &asked, &mended).unwrap();
    rig.send("s", &days(4..5, &["after"]));
    holds_throughout(&mut rig, |rig| {
        assert_eq!(
            rig.rows("people?by=who&select=hits&from=2026-03-03&to=2026-03-05"),
            ["after | 24", "ann | 48"]
        );
        let answer = rig.ask("pages?step=1mo").unwrap();
        assert_eq!(
            (lines(&answer), answer.warnings),
            (vec!["2026-03-01T00:00:00Z | 648".into()], vec![])
        );
        assert_eq!(
            (rig.node().streams().unwrap()[0].accepted, rig.node().sources("s").unwrap().len()),
            (768, 0)
        );
    });

    // The log has the bad days, so what is filled from it cannot vouch for them.
    rig.sql(
        &SCHEMA
            .replace("CREATE VIEW people", "CREATE OR REPLACE VIEW people")
            .replace("AS top", "AS top, max(n) AS most"),
    );
    assert_eq!(
        rig.rows("people?by=who&select=hits,most&from=2026-03-03&to=2026-03-05"),
        ["after | 24 | null", "ann | 48 | null"]
    );
    rig.sql("CREATE VIEW later AS SELECT count(*) AS hits FROM s");
    assert!(rig.ask("later").unwrap().warnings[0].contains("incomplete between 2026-03-03"));
}

#[test]
fn complete_from_moves_back_only_where_no_gap_is_left() {
    let rig = saved();
    rig.sql("ALTER STREAM s ADD m BIGINT FROM 'n'; CREATE VIEW v WITH (bucket = '1d') AS SELECT m, count(*) AS hits FROM s GROUP BY m");
    let complete_from = || rig.node().views().unwrap()[2].complete_from.clone().unwrap();
    let warnings = |range: &str| rig.ask(&format!("v?{range}")).unwrap().warnings;
    let fill =
        |from, to| backfill(rig.node(), &march(from, to, &["v"]), &days(1..11, &["ann"])).unwrap();
    fill(2, 4);
    assert_eq!(complete_from(), "2026-03-11T00:00:00Z");
    assert_eq!(warnings("from=2026-03-02&to=2026-03-04"), [""; 0]);
    assert!(
        warnings("from=2026-03-02")[0]
            .contains("incomplete between 2026-03-04T00:00:00Z and 2026-03-11")
    );
    fill(8, 11);
    assert_eq!(complete_from(), "2026-03-08T00:00:00Z");
    fill(4, 8);
    assert_eq!(
        (complete_from(), warnings("from=2026-03-02")),
        ("2026-03-02T00:00:00Z".into(), vec![])
    );
    assert_eq!(
        (rig.rows("v?from=2026-03-02"), rig.rows("pages")),
        (vec!["216".into()], vec!["720".into()])
    );
}

#[test]
fn a_backfill_that_cannot_be_right_is_refused_and_changes_nothing() {
    let (rig, lines) = (saved(), days(1..3, &["ann"]));
    rig.sql("CREATE STREAM untimed (k TEXT); CREATE VIEW u AS SELECT count(*) AS n FROM untimed");
    for (asked, cause) in [
        (
            BackfillRequest { from: "2026-03-01T05:00:00Z".into(), ..march(1, 2, &[]) },
            "view pages's buckets of 1d; use 2026-03-01T00",
        ),
        (BackfillRequest { to: "soon".into(), ..march(1, 2, &[]) }, "to: \"soon\" is not a time"),
        (BackfillRequest { stream: "untimed".into(), ..march(1, 2, &[]) }, "by their arrival"),
        (march(2, 2, &[]), "from must be before to"),
        (march(1, 2, &["u"]), "stream s has no view \"u\""),
        (march(5, 6, &[]), "no event lies in the range (48 outside it"),
    ] {
        let error = backfill(rig.node(), &asked, &lines).unwrap_err();
        assert!(error.message.contains(cause), "{error}");
    }
    let backfills = rig.node().backfills().unwrap();
    let id = backfills.begin(&march(1, 2, &[])).unwrap().id;
    backfills
        .add(&id, cougar_engine::Body::of_lines(&[lines.as_bytes()]), Delivery::AtLeastOnce)
        .unwrap();
    rig.sql("ALTER STREAM s ALTER n TYPE DOUBLE");
    assert!(backfills.commit(&id).unwrap_err().message.contains("view people has changed"));
    let begun = Vec::from_iter(
        (0..3).map(|_| backfills.begin(&march(1, 2, &[])).map_err(|it| it.kind).err()),
    );
    assert_eq!(begun, [None, None, Some(ErrorKind::Unavailable)]);
    assert_eq!(rig.rows("pages"), ["720"]);
}

#[test]
fn a_backfill_larger_than_memory_goes_through_the_store() {
    let mut rig = Rig::new(|config| config.memory_bytes = 1 << 20);
    rig.sql(SCHEMA);
    let backfills = rig.node().backfills().unwrap();
    let id = backfills.begin(&march(1, 11, &[])).unwrap().id;
    for body in 0..40 {
        let people = Vec::from_iter((0..4).map(|it| format!("{body}-{it}")));
        let lines = days(1..11, &Vec::from_iter(people.iter().map(String::as_str)));
        backfills
            .add(&id, cougar_engine::Body::of_lines(&[lines.as_bytes()]), Delivery::AtLeastOnce)
            .unwrap();
        assert!(rig.node().status().memory.tables_bytes < 1 << 17);
        rig.node().upkeep().unwrap();
    }
    assert_eq!(rig.node().status().jobs[0].subject, "pages, people, from files");
    backfills.commit(&id).unwrap();
    rig.config.memory_bytes = 64 << 20;
    rig.restart();
    holds_throughout(&mut rig, |rig| {
        assert_eq!(rig.rows("people?select=hits,total"), ["38400 | 441600"])
    });
}

#[test]
fn every_partition_repairs_its_part_and_the_catalog_then_forgets_the_repair() {
    let world = World::new(2, 3, |config| config.shards = 1);
    let (first, second) = (world.node(0), world.node(1));
    first.sql(SCHEMA, false).unwrap();
    for key in ["a", "b", "c"] {
        second
            .ingest("s", days(1..4, &[key, "all"]).as_bytes(), Delivery::IdempotencyKey(key.into()))
            .unwrap();
    }
    backfill(&second, &march(2, 3, &[]), &days(1..4, &["new"])).unwrap();
    let results = first.sql("DELETE FROM s WHERE who = 'all'", true).unwrap();
    assert!(
        results[0].ends_with(
            "Kafka keeps their bytes, unread, until its retention or --log-age takes them"
        )
    );
    let rows = lines(&ask(&second, "people?by=who&select=hits").unwrap());
    assert_eq!(rows, ["a | 48", "b | 48", "c | 48", "new | 24"]);
    let repairs = || world.partitions[0].node().catalog().repairs_after(0).count();
    first.sql("ALTER STREAM s ADD x TEXT", false).unwrap();
    assert_eq!(repairs(), 2);
    first.checkpoint().unwrap();
    first.sql("ALTER STREAM s ADD y TEXT", false).unwrap();
    assert_eq!(repairs(), 0);
    let view = second.views().unwrap().remove(1);
    assert!(view.stored_rows >= 168 && view.stored_bytes > 0 && view.memory_bytes == 0, "{view:?}");
}

#[test]
fn a_backfill_does_not_undo_a_delete_that_came_meanwhile() {
    let rig = Rig::new(|_| {});
    rig.sql(SCHEMA);
    let backfills = rig.node().backfills().unwrap();
    let id = backfills.begin(&march(1, 2, &[])).unwrap().id;
    backfills
        .add(
            &id,
            cougar_engine::Body::of_lines(&[days(1..2, &["ann"]).as_bytes()]),
            Delivery::AtLeastOnce,
        )
        .unwrap();
    rig.sql("DELETE FROM s WHERE who = 'ann'");
    assert!(backfills.commit(&id).unwrap_err().message.contains("DELETE"));
    assert_eq!(rig.rows("pages"), ["0"]);
}

#[test]
fn an_added_measure_lacks_just_the_buckets_where_the_log_and_its_view_differ() {
    let repairs: [fn(&Rig); 2] = [
        |rig| rig.sql("DELETE FROM s WHERE who = 'bob' AND ts >= '2026-03-03'"),
        |rig| {
            let asked = BackfillRequest { to: "2030-01-01".into(), ..march(3, 4, &[]) };
            backfill(rig.node(), &asked, &days(3..4, &["cy", "di"])).unwrap();
        },
    ];
    for repair in repairs {
        let rig = Rig::new(|_| {});
        rig.sql(SCHEMA);
        rig.send("s", &days(2..4, &["ann", "bob"]));
        repair(&rig);
        rig.sql(
            "CREATE OR REPLACE VIEW pages WITH (bucket = '1d') AS
             SELECT page, count(*) AS hits, count(who) AS named FROM s GROUP BY page",
        );
        rig.send("s", &days(4..5, &["ann", "bob"]));
        for (day, row) in [(2, "48 | 48"), (3, "48 | null"), (4, "48 | 48")] {
            let answer =
                rig.ask(&format!("pages?from=2026-03-0{day}&to=2026-03-0{}", day + 1)).unwrap();
            assert_eq!(
                (lines(&answer), answer.warnings.len()),
                (vec![row.into()], usize::from(day == 3))
            );
        }
    }
}

#[test]
fn times_with_no_year_need_a_short_range() {
    let rig = Rig::new(|_| {});
    rig.sql(
        "CREATE STREAM s WITH (format = 'syslog'); CREATE VIEW v AS SELECT count(*) AS n FROM s",
    );
    let (line, long) = (
        "Mar  2 10:00:00 a b: c",
        BackfillRequest { from: "2025-01-01".into(), ..march(1, 3, &[]) },
    );
    assert!(backfill(rig.node(), &long, line).unwrap_err().message.contains("no year"));
    assert_eq!(backfill(rig.node(), &march(1, 3, &[]), line).unwrap().accepted, 1);
}

/// The checkpoint has amendments that are not yet carried out, and a backfill that the log commits.
#[test]
fn a_data_folder_in_the_middle_of_repairs_opens() {
    let mut rig = Rig::new(|config| copy(&fixtures().join("repairs-1"), &config.data));
    holds_throughout(&mut rig, |rig| {
        assert_eq!(
            rig.rows("persons?by=who&select=hits,total&where=big IS NULL"),
            ["ann | 192 | 2208"]
        );
        assert_eq!(rig.rows("persons?by=who&select=hits,total&where=big"), ["new | 11 | 198"]);
        assert_eq!(cells(&select(rig.node(), "SELECT DISTINCT who FROM s").unwrap()), ["ann"]);
    });
}

#[test]
#[ignore = "writes the fixture, and only if COUGAR_WRITE_FIXTURE is set and it is not there"]
fn write_the_fixture() {
    let rig = saved();
    rig.sql("DELETE FROM s WHERE who = 'Qx7Zk9Wv'");
    rig.node().checkpoint().unwrap();
    rig.node().upkeep().unwrap();
    rig.sql(
        "DELETE FROM s WHERE who = 'bob'; DELETE FROM s WHERE ts >= '2026-03-10';
         ALTER STREAM s ALTER n TYPE DOUBLE, ADD unused TEXT; ALTER STREAM s DROP unused;
         CREATE OR REPLACE VIEW people WITH (bucket = '1h', downsample = '1d after 30d') AS
         SELECT who, page, n > 12 AS big, count(*) AS hits, sum(n) AS total FROM s GROUP BY ALL;
         ALTER VIEW people RENAME TO persons",
    );
    backfill(rig.node(), &march(1, 2, &[]), &days(1..2, &["new"])).unwrap();
    keep_as_fixture(&rig, "repairs-1");
}

#[test]
fn events_long_after_the_range_are_outside_it_and_not_rejected() {
    let rig = saved();
    let report = backfill(rig.node(), &march(1, 2, &[]), &days(1..6, &["ann"])).unwrap();
    assert_eq!((report.accepted, report.outside, report.rejected), (24, 96, 0));
}
