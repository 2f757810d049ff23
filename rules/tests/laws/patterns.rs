//! Random patterns, against a backtracking search that tries each row in turn.

use std::collections::BTreeSet;

use cougar_sql::value::Value;
use fastrand::Rng;

use crate::rig::{
    Event, LATENESS, Rig, Row, assert_rows, define, int, on_time, random_log, run, seeds, text,
    time,
};

const VARIABLES: [&str; 3] = ["a", "b", "c"];

enum PatternNode {
    Variable(usize),
    Sequence(Box<[PatternNode; 2]>),
    Either(Box<[PatternNode; 2]>),
    Repeat { part: Box<PatternNode>, min: usize, max: Option<usize>, greedy: bool },
}

impl PatternNode {
    fn random(rng: &mut Rng, depth: usize) -> Self {
        match if depth == 0 { 0 } else { rng.usize(..6) } {
            0 => Self::Variable(rng.usize(..3)),
            1 => Self::Either(Box::new([(); 2].map(|()| Self::random(rng, depth - 1)))),
            2 | 3 => Self::Sequence(Box::new([(); 2].map(|()| Self::random(rng, depth - 1)))),
            _ => {
                let min = rng.usize(..3);
                let max = rng.bool().then(|| min.max(1) + rng.usize(..2));
                Self::Repeat {
                    part: Box::new(Self::random(rng, (depth - 1).min(1))),
                    min,
                    max,
                    greedy: rng.u8(..3) > 0,
                }
            }
        }
    }

    fn sql(&self) -> String {
        match self {
            Self::Variable(variable) => VARIABLES[*variable].into(),
            Self::Sequence(both) => format!("({} {})", both[0].sql(), both[1].sql()),
            Self::Either(both) => format!("({} | {})", both[0].sql(), both[1].sql()),
            Self::Repeat { part, min, max, greedy } => {
                let max = max.map(|max| max.to_string()).unwrap_or_default();
                format!("({}{{{min},{max}}}{})", part.sql(), if *greedy { "" } else { "?" })
            }
        }
    }
}

/// A match so far: the variable of each row from `start` on.
struct Matching<'a> {
    rows: &'a [Event],
    start: usize,
    variables: Vec<usize>,
    definitions: [Holds; 3],
    within_seconds: i64,
}

type Holds = fn(&Matching) -> bool;
type Then<'a> = &'a mut dyn FnMut(&mut Matching) -> bool;

impl Matching<'_> {
    fn last(&self) -> usize {
        self.start + self.variables.len() - 1
    }

    fn of(&self, variable: usize) -> Vec<usize> {
        (self.start..)
            .zip(&self.variables)
            .filter(|(_, each)| **each == variable)
            .map(|(row, _)| row)
            .collect()
    }

    fn v(&self, row: Option<usize>) -> Option<i64> {
        self.rows[row?].v
    }

    fn is_above(&self, other: Option<usize>) -> bool {
        self.v(other).is_some_and(|other| self.v(Some(self.last())) > Some(other))
    }

    fn sum(&self, variable: usize) -> Option<i64> {
        self.of(variable).iter().filter_map(|row| self.rows[*row].v).reduce(|sum, v| sum + v)
    }

    fn matches(&mut self, part: &PatternNode, then: Then) -> bool {
        match part {
            PatternNode::Variable(variable) => {
                self.variables.push(*variable);
                let is_within =
                    |row: &Event| row.second <= self.rows[self.start].second + self.within_seconds;
                let matches = self.rows.get(self.last()).is_some_and(is_within)
                    && self.definitions[*variable](self)
                    && then(self);
                self.variables.pop_if(|_| !matches);
                matches
            }
            PatternNode::Sequence(both) => {
                self.matches(&both[0], &mut |rest| rest.matches(&both[1], then))
            }
            PatternNode::Either(both) => {
                self.matches(&both[0], then) || self.matches(&both[1], then)
            }
            PatternNode::Repeat { .. } => self.repeats(part, 0, then),
        }
    }

    fn repeats(&mut self, repeat: &PatternNode, done: usize, then: Then) -> bool {
        let PatternNode::Repeat { part, min, max, greedy } = repeat else { unreachable!() };
        (!greedy && done >= *min && then(self))
            || (Some(done) != *max
                && self.matches(part, &mut |rest| rest.repeats(repeat, done + 1, then)))
            || (*greedy && done >= *min && then(self))
    }
}

const DEFINITIONS: [(&str, Holds); 9] = [
    ("true", |_| true),
    ("v < 3", |it| it.rows[it.last()].v.is_some_and(|v| v < 3)),
    ("v >= 2", |it| it.rows[it.last()].v >= Some(2)),
    ("v > PREV(v)", |it| it.is_above(it.last().checked_sub(1))),
    ("v > PREV(FIRST(v), 2)", |it| it.is_above(it.start.checked_sub(2))),
    ("v > a.v", |it| it.is_above(it.of(0).last().copied())),
    ("v > LAST(b.v, 1)", |it| it.is_above(it.of(1).iter().rev().nth(1).copied())),
    ("coalesce(sum(a.v), 0) < 7", |it| it.sum(0).unwrap_or(0) < 7),
    ("count(*) <= 3", |it| it.variables.len() <= 3),
];

const SKIPS: [&str; 4] = ["PAST LAST ROW", "TO NEXT ROW", "TO FIRST b", "TO LAST a"];

#[test]
fn every_pattern_matches_as_sql_prefers() {
    let mut matches_checked = 0;
    seeds(400, |rng| {
        let pattern =
            PatternNode::Sequence(Box::new([(); 2].map(|()| PatternNode::random(rng, 2))));
        let written = pattern.sql();
        let chosen = [(); 3].map(|()| DEFINITIONS[rng.usize(..DEFINITIONS.len())]);
        let (skip, within_seconds, timed_by) =
            (rng.usize(..4), rng.i64(0..5), ["LAST", "FIRST"][rng.usize(..2)]);
        let definitions = Vec::from_iter(
            VARIABLES.iter().zip(chosen).map(|(name, (sql, _))| format!("{name} AS {sql}")),
        );
        // The last branch never matches, and makes every variable exist.
        let sql = format!(
            "CREATE RULE r WITH ({LATENESS}, within = '{within_seconds}s') AS SELECT * FROM t MATCH_RECOGNIZE (
             PARTITION BY id ORDER BY ts
             MEASURES {timed_by}(ts) AS ts, FIRST(seq) AS first, seq AS last, count(b.*) AS bs, sum(a.v) AS total, CLASSIFIER() AS final
             AFTER MATCH SKIP {} PATTERN ({written} | never a b c) DEFINE never AS false, {})",
            SKIPS[skip],
            definitions.join(", ")
        );
        if define(&sql).is_err_and(|error| error.to_string().contains("no rows")) {
            return;
        }
        let log = random_log(rng, 50, &["t"]);
        let (events, mut wanted) = (on_time(&log), Vec::<(_, Row)>::new());
        for id in BTreeSet::from_iter(events.iter().map(|event| event.id)) {
            let (rows, mut start) =
                (Vec::from_iter(events.iter().copied().filter(|event| event.id == id)), 0);
            // Backtracking takes exponential time over a crowd.
            if rows.windows(12).any(|crowd| crowd[11].second <= crowd[0].second + within_seconds) {
                return;
            }
            while start < rows.len() {
                let mut it = Matching {
                    rows: &rows,
                    start,
                    variables: Vec::new(),
                    definitions: chosen.map(|each| each.1),
                    within_seconds,
                };
                start += 1;
                if !it.matches(&pattern, &mut |_| true) {
                    continue;
                }
                let (first, last) = (rows[it.start], rows[it.last()]);
                let second = if timed_by == "LAST" { last.second } else { first.second };
                let last_variable = VARIABLES[it.variables[it.variables.len() - 1]];
                let row = vec![
                    text(id),
                    time(second),
                    int(first.seq),
                    int(last.seq),
                    int(it.of(1).len() as i64),
                    int(it.sum(0)),
                    text(last_variable),
                ];
                wanted.push(((second, last.second, last.seq, first.second, first.seq), row));
                let resume = [
                    Some(it.last() + 1),
                    None,
                    it.of(1).first().copied(),
                    it.of(0).last().copied(),
                ][skip];
                start = start.max(resume.unwrap_or(0));
            }
        }
        wanted.sort_by_key(|(turn, _)| *turn);
        matches_checked += wanted.len();
        assert_rows(
            &sql,
            &run(&sql, &log, rng),
            &Vec::from_iter(wanted.into_iter().map(|(_, row)| row)),
            0.0,
        );
    });
    assert!(matches_checked > 1_000, "{matches_checked}");
}

#[test]
fn a_decided_match_does_not_wait_for_open_ones_elsewhere() {
    let mut rig = Rig::new(
        "CREATE RULE r WITH (lateness = '0s', within = '1h') AS SELECT * FROM t MATCH_RECOGNIZE (PARTITION BY id ORDER BY ts
         MEASURES good.ts AS ts, count(*) AS n, avg(bad.v) AS mean, min(v) AS least, max(bad.v) AS most
         PATTERN (bad{3,} good) DEFINE bad AS v > 0, good AS v < FIRST(bad.v) - 1)",
    );
    rig.push(&Vec::from_iter(
        (0..300).map(|row| Event::at(row / 10, ["a", "b"][row as usize % 2], 1 + row / 150)),
    ));
    rig.push(&[Event::at(31, "a", -1)]);
    assert_eq!(
        rig.rows("r"),
        [[text("a"), time(31), int(151), Value::Float(1.5), int(-1), int(2)]]
    );
}

#[test]
fn permute_takes_any_order_and_a_fixed_length_needs_no_within() {
    let mut rig = Rig::new(
        "CREATE RULE r WITH (lateness = '0s') AS SELECT * FROM (SELECT * FROM t WHERE v > 0) MATCH_RECOGNIZE (ORDER BY ts
         MEASURES LAST(ts) AS ts PATTERN (PERMUTE(a, b)) DEFINE a AS v = 1, b AS v = 2)",
    );
    rig.push(&Vec::from_iter(
        (0..).zip([2, 0, 1, 1, 3, 2, 2, 1, 1, 2]).map(|(second, v)| Event::at(second, "a", v)),
    ));
    assert_eq!(rig.rows("r"), [[time(2)], [time(7)], [time(9)]]);
    rig.push(&Vec::from_iter((10..60).map(|second| Event::at(second, "a", 1))));
    let early = rig.status("r").memory_bytes;
    rig.push(&Vec::from_iter((60..2_000).map(|second| Event::at(second, "a", 1))));
    assert_eq!(rig.status("r").memory_bytes, early);
}
