//! Files that are renamed, copied, compressed and replaced, and files that start alike.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;

use super::fake_node::FakeNode;
use super::site::{JSON, Site, gzip, json, tailer};
use crate::TICK;

fn started(pattern: &str, ids: std::ops::Range<i128>) -> Site {
    let mut site = Site::new(JSON, pattern);
    site.write("app.log", json(ids.clone()));
    site.run(0.2);
    site.assert_counted(ids);
    site
}

#[test]
fn a_file_is_read_to_its_end_under_any_name_or_none() {
    for new_name in [Some("elsewhere/old"), Some("unrelated"), None] {
        let mut site = started("app.log", 0..5);
        fs::create_dir(site.path("elsewhere")).unwrap();
        let writer = File::options().write(true).open(site.path("app.log")).unwrap();
        new_name.map_or_else(|| site.remove("app.log"), |name| site.rename("app.log", name));
        site.write("app.log", json(8..9));
        site.run(3.0);
        writer.write_all_at(json(5..8).as_bytes(), json(0..5).len() as u64).unwrap();
        site.run(1.0);
        site.assert_counted(0..9);
    }
}

#[test]
fn rotated_forms_that_no_pattern_names_are_finished_but_not_begun() {
    let mut site = started("app.log", 0..5);
    site.write("app.log.2.gz", gzip(json(1000..1005)));
    site.write("app.log.3", json(0..1) + &json(2000..2005));
    site.write("app.log.4.gz", b"\x1f\x8b not gzip at all");
    site.write("app.log.1.gz", gzip(json(0..50)));
    site.write("app.log", json(50..60));
    assert_eq!(site.run_once(), 0);
    site.assert_counted(0..60);
    assert!(site.told().is_empty());
}

#[test]
fn a_file_between_two_rotations_is_pointed_out() {
    let mut site = started("app.log", 0..5);
    site.rename("app.log", "app.log.2");
    let earlier = site.now - std::time::Duration::from_secs(3_600);
    File::open(site.path("app.log.2")).unwrap().set_modified(earlier).unwrap();
    site.write("app.log.1", json(5..10));
    site.write("app.log", json(10..15));
    site.run_once();
    assert!(site.told()[0].starts_with("app.log.1: it seems to have been rotated"));
}

#[test]
fn an_edit_that_leaves_a_backup_is_pointed_out() {
    let mut site = started("app.log", 0..5);
    site.rename("app.log", "app.log.bak");
    site.write("app.log", json(0..3) + &json(8..10));
    site.run_once();
    assert!(site.told()[0].starts_with("app.log: it starts as it did"), "{:?}", site.told());
}

#[test]
fn a_copy_that_stops_short_of_what_was_read_adds_nothing() {
    let mut site = started("app.log*", 0..100);
    site.write("app.log.1", &json(0..100)[..900]);
    site.write("app.log", json(100..110));
    site.run(8.0);
    site.assert_counted(0..110);
    assert!(site.told()[0].starts_with("app.log.1: taken for a shorter copy of app.log,"));
}

#[test]
fn a_copy_cut_mid_line_leaves_that_line_to_the_original() {
    let mut site = started("app.log*", 0..5);
    site.append("app.log", "{\"id\":");
    site.write("app.log.1", site.read("app.log"));
    site.write("app.log.2.gz", gzip(site.read("app.log")));
    site.run(20.0);
    site.append("app.log", "5}\n");
    site.run(20.0);
    site.assert_counted(0..6);
}

#[test]
fn files_that_part_anywhere_are_two_sources() {
    for shared in [1, 5, 90, 99] {
        for first in [json(0..100), json(0..shared) + &json(-1..0)] {
            let mut site = Site::new(JSON, "*");
            site.write("first", &first);
            site.run(0.2);
            site.write("whole", json(0..100));
            site.write("other", json(0..shared) + &json(-1..0));
            for _ in 0..2 {
                site.run(3.0);
                site.assert_counted((0..100).chain(0..shared).chain([-1]));
                site.restart();
            }
        }
    }
}

#[test]
fn a_file_rewritten_to_the_same_size_is_new() {
    let mut site = started("app.log", 10..20);
    site.write("app.log", json(10..11) + &json(21..30));
    site.run(1.5);
    site.assert_counted((10..20).chain([10]).chain(21..30));
}

#[test]
fn the_hole_left_under_a_writer_that_does_not_append_is_passed_over() {
    let mut site = started("app.log*", 0..5);
    let writer = File::create(site.path("app.log")).unwrap();
    writer.write_all_at(json(5..9).as_bytes(), 300_000).unwrap();
    site.run(0.2);
    site.write("app.log.1.gz", gzip([site.read("app.log"), json(9..10).into()].concat()));
    site.run(0.2);
    site.assert_counted(0..10);
}

#[test]
fn an_archive_counts_as_far_as_it_is_written() {
    let mut site = Site::new(JSON, "*");
    let archive = [gzip(json(0..300)), gzip(json(300..600))].concat();
    let (first, second) = archive.split_at(archive.len() * 3 / 4);
    site.write("app.log.gz", first);
    assert_eq!(site.run_once(), 1);
    assert!(site.told()[0].contains("ends early") && site.node.ids().len() >= 300);
    site.append("app.log.gz", second);
    assert_eq!(site.run_once(), 0);
    site.assert_counted(0..600);
}

#[test]
fn nothing_of_a_damaged_archive_counts() {
    let mut site = started("app.log*", 0..20_000);
    let mut archive = gzip(json(0..1) + &json(2..20_000));
    let checksum = archive.len() - 8;
    archive[checksum] ^= 1;
    site.write("app.log.1.gz", archive);
    assert_eq!(site.run_once(), 1);
    site.assert_counted(0..20_000);
    assert!(site.told()[0].starts_with("app.log.1.gz: its gzip data is damaged"));
}

#[test]
fn old_files_go_first() {
    let mut site = Site::new(JSON, "app.log*");
    for (name, from) in [("app.log.2", 0), ("app.log.1", 50), ("app.log", 100)] {
        site.write(name, json(from..from + 50));
        let written = site.now - std::time::Duration::from_secs(500 - from as u64);
        File::open(site.path(name)).unwrap().set_modified(written).unwrap();
    }
    site.run(0.2);
    assert_eq!(site.node.0.borrow().state.ids, Vec::from_iter(0..150));
}

#[test]
fn a_tailer_that_missed_a_move_back_starts_no_second_source_for_a_file() {
    let mut site = started("app.log", 0..3);
    let mut rival = tailer(&site.node, &site.options);
    rival.step(site.now).unwrap();
    site.node.lose_disk();
    site.write("app.log", json(0..1) + &json(10..12));
    site.restart();
    site.step();
    for _ in 0..5 {
        site.now += TICK;
        rival.step(site.now).unwrap();
    }
    site.assert_counted([0, 10, 11]);
}

fn packed(name: &str, text: &str) -> Vec<u8> {
    match name.rsplit('.').next().unwrap() {
        "gz" => gzip(text),
        "zst" => zstd::encode_all(text.as_bytes(), 1).unwrap(),
        "xz" => {
            let options = lzma_rust2::XzOptions::with_preset(0);
            let mut writer = lzma_rust2::XzWriter::new(Vec::new(), options).unwrap();
            writer.write_all(text.as_bytes()).unwrap();
            writer.finish().unwrap()
        }
        "bz2" => {
            let mut writer = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
            writer.write_all(text.as_bytes()).unwrap();
            writer.finish().unwrap()
        }
        _ => text.into(),
    }
}

#[test]
fn a_source_is_finished_first_from_any_file_beside_its_log_or_its_links_target() {
    let names = ["app-2026-03-10.log", "app.log.1", "app.log.1.xz", "old.zst", "a.bz2", "b.gz"];
    for (name, pattern) in names.into_iter().flat_map(|it| [(it, "real/app.log"), (it, "link")]) {
        for later in [10..10, 10..15] {
            let mut site = Site::new(JSON, pattern);
            fs::create_dir(site.path("real")).unwrap();
            std::os::unix::fs::symlink(site.path("real/app.log"), site.path("link")).unwrap();
            site.write("real/app.log", json(0..5));
            site.run_once();
            site.write(&format!("real/{name}"), packed(name, &json(0..10)));
            site.write("real/other.log", json(0..1) + &json(100..120));
            site.remove("real/app.log");
            site.write("real/app.log", json(later.clone()));
            for _ in 0..2 {
                assert_eq!((site.run_once(), site.told()), (0, vec![]), "{name} by {pattern}");
                assert_eq!(site.node.0.borrow().state.ids, Vec::from_iter(0..later.end));
            }
        }
    }
}

#[test]
fn every_kind_of_archive_is_read_through_its_members_and_said_to_be_cut_short() {
    for name in ["a.gz", "a.zst", "a.xz", "a.bz2"] {
        let mut site = Site::new(JSON, "*");
        let archive = [packed(name, &json(0..30)), packed(name, &json(30..60))].concat();
        let (first, second) = archive.split_at(archive.len() * 3 / 4);
        site.write(name, first);
        assert!(site.run_once() == 1 && site.told()[0].contains("ends early"), "{:?}", site.told());
        site.append(name, second);
        assert_eq!(site.run_once(), 0);
        site.assert_counted(0..60);
    }
}

#[test]
fn a_file_that_is_replaced_and_not_rotated_is_pointed_out_once() {
    for is_running in [false, true] {
        let mut site = started("app.log", 0..5);
        site.write("saved", json(1..9));
        site.rename("saved", "app.log");
        if is_running {
            site.run(2.0);
        }
        site.run_once();
        site.run_once();
        site.assert_counted((0..5).chain(1..9));
        assert!(matches!(&site.told()[..], [only] if only.contains("has been replaced")));
    }
}

#[test]
fn a_tar_archive_of_a_log_is_not_counted() {
    let mut site = started("*", 0..5);
    let mut header = [0; 512];
    header[..7].copy_from_slice(b"app.log");
    header[257..263].copy_from_slice(b"ustar\0");
    site.write("backup.tar.gz", gzip([&header, json(0..5).as_bytes(), &[0; 1024]].concat()));
    assert!(site.run_once() == 1 && site.told()[0].contains("tar archive"));
    site.assert_counted(0..5);
}

#[test]
fn where_paths_are_labels_folders_are_kept_apart_and_a_rotated_file_keeps_its_first() {
    let mut site = Site::new(JSON, "*/app.log*");
    site.node = FakeNode::of("CREATE STREAM s (id BIGINT, path TEXT FROM LABEL 'path')".into());
    for folder in ["a", "b"] {
        fs::create_dir(site.path(folder)).unwrap();
        site.write(&format!("{folder}/app.log"), json(0..2));
    }
    site.run_once();
    for (from, to, id) in [("a/app.log", "a/app.log.1", 2), ("a/app.log.1", "a/app.log.2", 3)] {
        site.rename(from, to);
        site.append(to, json(id..id + 1));
        site.run_once();
    }
    site.assert_counted((0..4).chain(0..2));
    let mut paths = Vec::from_iter(site.node.0.borrow().state.bodies.iter().map(|it| it.1.clone()));
    paths.sort();
    let path = |folder| Some(site.path(folder).join("app.log").display().to_string());
    assert_eq!(paths, ["a", "a", "a", "b"].map(path));
}
