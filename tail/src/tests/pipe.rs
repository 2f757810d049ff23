//! Standard input.

use std::time::SystemTime;

use super::fake_node::FakeNode;
use super::site::{CSV, HEADER, TINY};
use crate::{Pipe, Step, TICK};

/// Feeds 300 rows in pieces of random sizes, with a call of `fault` before each step.
fn deliver(seed: u64, mut fault: impl FnMut(&FakeNode, &mut fastrand::Rng)) -> (FakeNode, u64) {
    let (node, mut random) = (FakeNode::new(CSV), fastrand::Rng::with_seed(seed));
    let mut pipe = Pipe::new(node.clone(), "host", seed);
    pipe.limits = TINY;
    let rows: String = (0..300).map(|id| format!("{id},\"a\nb\"\n")).collect();
    let text = format!("{HEADER}{}", rows.trim_end());
    let (mut input, mut now) = (text.as_bytes(), SystemTime::now());
    loop {
        if pipe.has_room() {
            pipe.push(input.split_off(..random.usize(..150).min(input.len())).unwrap());
        }
        if input.is_empty() {
            pipe.end();
        } else {
            fault(&node, &mut random);
        }
        now += TICK;
        if pipe.step(now).unwrap() == Step::Done {
            return (node, pipe.lost_bytes());
        }
    }
}

#[test]
fn each_line_counts_once_through_lost_replies_and_short_moves_back() {
    for seed in 0..20 {
        let mut steps = 0;
        let (node, lost_bytes) = deliver(seed, |node, random| {
            steps += 1;
            match random.u8(..8) {
                _ if steps % 3 == 0 => node.checkpoint(),
                0 => node.0.borrow_mut().replies_to_lose = 1,
                1 => node.lose_disk(),
                _ => {}
            }
        });
        assert_eq!((node.ids(), node.rejects(), lost_bytes), (Vec::from_iter(0..300), vec![], 0));
    }
}

#[test]
fn a_move_back_past_what_is_kept_is_reported_and_the_rest_still_counts() {
    let mut has_moved = false;
    let (node, lost_bytes) = deliver(1, |node, _| {
        if node.ids().len() > 200 && !std::mem::replace(&mut has_moved, true) {
            node.lose_disk();
        }
    });
    let ids = node.ids();
    let missing = (0..300).filter(|id| !ids.contains(id));
    let missing_bytes: usize = missing.map(|id| format!("{id},\"a\nb\"\n").len()).sum();
    assert!(lost_bytes > 0 && ids.is_sorted_by(|a, b| a < b) && node.rejects().is_empty());
    assert_eq!(missing_bytes as u64, lost_bytes);
}

#[test]
fn a_joined_record_is_sent_once_nothing_has_followed_it_for_a_while() {
    let node = FakeNode::new("format = 'logfmt', record_start = '^id='");
    let (mut pipe, start) = (Pipe::new(node.clone(), "host", 1), SystemTime::now());
    for (ticks, bytes, ids) in [(0, "id=1\n", 0), (15, " at x\n", 0), (30, "", 0), (40, "", 1)] {
        pipe.push(bytes.as_bytes());
        pipe.step(start + ticks * TICK).unwrap();
        assert_eq!((node.ids().len(), node.rejects().len()), (ids, 0));
    }
}
