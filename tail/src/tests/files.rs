//! Odd lines, odd files, and a node that is away.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use super::site::{CSV, HEADER, JSON, Site, gzip, json};
use crate::Step;

const UNFINISHED: &str = "{\"id\":0}\n{\"id\":1}";

#[test]
fn a_last_line_waits_until_its_file_is_finished() {
    let endings: [fn(&mut Site); 6] = [
        |site| site.rename("app.log", "app.log.old"),
        |site| site.remove("app.log"),
        |site| site.now += Duration::from_secs(3600),
        |site| assert_eq!(site.run_once(), 0),
        |site| {
            site.rename("app.log", "app.log.1");
            site.restart();
        },
        |site| {
            site.remove("app.log");
            site.write("app.log.gz", gzip(UNFINISHED));
            site.restart();
        },
    ];
    for end in endings {
        let mut site = Site::new(JSON, "app.log*");
        site.write("app.log", UNFINISHED);
        site.run(20.0);
        site.assert_counted(0..1);
        assert!(matches!(&site.told()[..], [only] if only.contains("lacks a newline")));
        end(&mut site);
        site.run(6.0);
        site.assert_counted(0..2);
    }
}

#[test]
fn the_rest_of_a_line_that_was_taken_is_rejected_unless_it_is_blank() {
    for (rest, rejected) in
        [("\n", 0), ("\r\n", 0), ("{\"id\":9}\n", 1), (&("x".repeat(5000) + "\n"), 1)]
    {
        for first in ["{\"id\":1}", UNFINISHED] {
            let mut site = Site::new(JSON, "app.log");
            site.write("app.log", first);
            site.run_once();
            let mut ids = site.node.ids();
            site.append("app.log", rest.to_owned() + &json(2..3));
            site.run_once();
            ids.push(2);
            assert_eq!((site.node.ids(), site.node.rejects().len()), (ids, rejected));
        }
    }
}

#[test]
fn a_single_run_waits_for_a_line_that_is_being_written_and_then_ends() {
    let mut site = Site::new(JSON, "app.log");
    site.write("app.log", "{\"id\":");
    site.options.once = true;
    site.restart();
    assert_eq!(site.run(0.8), Step::Idle);
    site.append("app.log", "0}\n{\"id\":");
    assert_eq!(site.run(0.2), Step::Done);
    site.assert_counted(0..1);
}

#[test]
fn a_line_longer_than_any_body_is_one_rejected_line() {
    let mut site = Site::new(JSON, "app.log");
    site.write("app.log", json(0..2) + &"x".repeat(5000));
    site.run(0.2);
    site.restart();
    site.append("app.log", "x".repeat(5000) + "\n" + &json(2..4));
    site.run(0.2);
    assert_eq!(site.node.ids(), [0, 1, 2, 3]);
    assert_eq!(site.told(), ["app.log:3: rejected: the line is over the limit of 1 MiB"]);
    assert_eq!(site.node.0.borrow().largest_body, 2000);
}

#[test]
fn padding_between_lines_and_room_after_them_are_not_lines() {
    let mut site = Site::new(JSON, "app.log");
    let text = json(0..2) + &"\0".repeat(4500) + &json(2..4);
    site.write("app.log", text.clone() + &"\0".repeat(9000));
    site.run_once();
    let writer = File::options().write(true).open(site.path("app.log")).unwrap();
    writer.write_all_at(json(4..6).as_bytes(), text.len() as u64).unwrap();
    site.run_once();
    site.assert_counted(0..6);
}

#[test]
fn utf16_is_cut_between_its_letters() {
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let encoded = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(to_bytes));
        let mut site = Site::new(CSV, "app.csv");
        let rows: String = (0..40).map(|id| format!("{id},\u{a0a}\u{100}\u{a00}\r\n")).collect();
        site.write("app.csv", encoded(&format!("\u{feff}{HEADER}{rows}40,x")));
        site.run_once();
        site.append("app.csv", encoded("\r\n41,x\r\n"));
        site.run_once();
        site.assert_counted(0..42);
    }
}

#[test]
fn a_header_alone_is_no_source() {
    let mut site = Site::new(CSV, "*");
    site.write("a", HEADER);
    site.write("b", HEADER.trim());
    site.write("empty", "");
    assert_eq!(site.run_once(), 0);
    assert!(site.node.0.borrow().state.sources.is_empty());
}

#[test]
fn rejected_lines_are_reported_by_their_line_in_the_file() {
    let mut site = Site::new(JSON, "app.log");
    site.write("app.log", json(0..70) + "{\"id\":\"lots\"}\n");
    assert_eq!(site.run_once(), 0);
    assert_eq!(site.told(), ["app.log:71: rejected: id: \"lots\" is not a BIGINT"]);
}

#[test]
fn a_file_that_cannot_be_read_is_reported_once_and_harms_no_other() {
    let mut site = Site::new(CSV, "*");
    site.write("good", format!("{HEADER}1,x\n"));
    site.write("packed", b"\x28\xb5\x2f\xfd and so on\n");
    site.write("unrelated", "left,right\n1,2\n");
    std::os::unix::fs::symlink("loop", site.path("loop")).unwrap();
    site.run(25.0);
    site.assert_counted([1]);
    let mut named: Vec<_> = site.told().iter().map(|text| text[..4].to_owned()).collect();
    named.sort();
    assert_eq!(named, ["loop", "pack", "unre"], "{:?}", site.told());
    assert_eq!(site.run_once(), 3);
}

#[test]
fn a_note_from_a_later_version_stops_its_file() {
    let mut site = Site::new(JSON, "app.log");
    site.write("app.log", json(0..2));
    site.run_once();
    for (position, _) in site.node.0.borrow_mut().state.sources.values_mut() {
        position.note = Some(r#"{"v":2}"#.into());
    }
    assert_eq!(site.run_once(), 1);
    site.assert_counted(0..2);
}

#[test]
fn hosts_are_kept_apart() {
    let mut site = Site::new(JSON, "app.log");
    site.write("app.log", json(0..1));
    site.run_once();
    site.options.host = "host:2".into();
    site.run_once();
    site.assert_counted([0, 0]);
}

#[test]
fn folders_and_files_may_appear_later() {
    let mut site = Site::new(JSON, "pods/**/*.log");
    site.run(0.2);
    fs::create_dir_all(site.path("pods/a/b")).unwrap();
    site.write("target", json(0..1));
    std::os::unix::fs::symlink(site.path("target"), site.path("pods/a/b/app.log")).unwrap();
    site.run(0.6);
    site.append("target", json(1..2));
    site.run(0.6);
    site.assert_counted(0..2);
    assert_eq!(site.told(), ["no file matches pods/**/*.log"]);
}

#[test]
fn a_file_deleted_while_the_node_is_down_still_counts() {
    let mut site = Site::new(JSON, "app.log");
    site.node.0.borrow_mut().down = true;
    site.write("app.log", json(0..3));
    site.run(1.0);
    site.remove("app.log");
    site.run(100.0);
    site.node.0.borrow_mut().down = false;
    site.run(1.0);
    site.assert_counted(0..3);
    assert_eq!(site.told(), ["waiting for the node: down", "the node is back"]);
}

#[test]
fn an_idle_tailer_lists_positions_only_when_the_node_may_have_moved_back() {
    let mut site = Site::new(JSON, "*");
    (0..300).for_each(|id| site.write(&format!("{id}.log"), json(id..id + 1)));
    site.run(30.0);
    assert_eq!(site.node.0.borrow().listings, 1);
    // A node that starts from nothing can have the same epoch again.
    site.node.lose_disk();
    site.node.0.borrow_mut().epoch = 1;
    site.run(1.1);
    site.append("7.log", json(300..301));
    site.run(0.6);
    site.assert_counted(0..301);
    assert_eq!(site.node.0.borrow().listings, 2);
}

#[test]
fn files_are_sent_in_the_order_of_their_first_events() {
    // Small files and large, found at the start or copied in later.
    for (lines, is_later) in [(2, false), (2, true), (30, false), (30, true)] {
        let mut site = Site::new("time = 'ts'", "*");
        if is_later {
            site.run(1.0);
        }
        for (name, file) in [("a", 3), ("b.gz", 1), ("c", 4), ("d", 0), ("e", 2)] {
            let ids = file * lines..(file + 1) * lines;
            let text =
                String::from_iter(ids.map(|id| format!("{{\"id\":{id},\"ts\":{}}}\n", id * 60)));
            site.write(name, if name.ends_with(".gz") { gzip(text) } else { text.into() });
        }
        site.run(3.0);
        assert_eq!(site.node.0.borrow().state.ids, Vec::from_iter(0..5 * lines));
    }
}

#[test]
fn a_full_row_needs_no_newline_but_a_short_one_does() {
    for (last, ids) in [("2,b", 1..3), ("2", 1..2), ("2,\"b", 1..2)] {
        let mut site = Site::new(CSV, "*");
        site.write("export.csv", format!("{HEADER}1,a\n{last}"));
        site.run(6.0);
        site.assert_counted(ids);
    }
}

#[test]
fn a_joined_record_counts_once_wherever_its_writer_pauses_and_its_tailer_restarts() {
    let text =
        String::from_iter((0..12).map(|id| format!("id={id}\n{}", "  at x\n".repeat(id * 4))));
    for seed in 0..10 {
        let mut site = Site::new("format = 'logfmt', record_start = '^id='", "app.log");
        let (mut rest, mut random) = (text.as_bytes(), fastrand::Rng::with_seed(seed));
        while !rest.is_empty() {
            site.append("app.log", rest.split_off(..random.usize(1..200).min(rest.len())).unwrap());
            site.run(0.6);
            if random.bool() {
                site.restart();
            }
        }
        site.run(3.0);
        site.assert_counted(0..12);
    }
}
