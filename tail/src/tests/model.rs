//! Random writes, rotations, restarts and faults. The model is the list of lines ever written.
//!
//! No action destroys a line's last copy before the node has it in a checkpoint, so each line must
//! be counted exactly once, and none rejected. `TAIL_SEEDS=5000` runs more of them.

use std::time::Duration;

use super::fake_node::FakeNode;
use super::site::{CSV, HEADER, JSON, Site, gzip, tailer};
use crate::{TICK, Tailer};

const ACTIONS: usize = 70;
/// Less than the time after which a rotated file's last line is taken as it stands.
const PAUSE_SECONDS: f64 = 2.5;

struct World {
    site: Site,
    random: fastrand::Rng,
    is_csv: bool,
    /// Every file starts with this same event.
    has_banner: bool,
    rival: Option<Tailer<FakeNode>>,
    written: Vec<i128>,
    next_id: i128,
    rotations: u32,
    logs: [Log; 2],
}

#[derive(Default)]
struct Log {
    name: &'static str,
    rotated: Vec<String>,
}

impl World {
    fn act(&mut self) {
        let log = self.random.usize(..self.logs.len());
        let name = self.logs[log].name;
        match self.random.u8(..20) {
            0..=3 => self.write(name),
            4 | 5 => self.write_in_halves(name),
            6 | 7 => self.rotate(log),
            8 | 9 => self.copy_and_truncate(log),
            10 | 11 => self.compress(log),
            12 => self.delete(log),
            13 => self.site.restart(),
            14 => self.site.node.0.borrow_mut().down = self.random.bool(),
            15 => self.site.node.0.borrow_mut().replies_to_lose = self.random.u32(1..3),
            16 => self.site.node.0.borrow_mut().epoch += 1,
            17 => self.site.node.checkpoint(),
            18 => self.site.node.lose_disk(),
            _ => {
                self.rival = self.random.bool().then(|| tailer(&self.site.node, &self.site.options))
            }
        }
        self.let_it_work();
    }

    /// Often too little to catch up, so that the next action finds the tailer part of the way.
    fn let_it_work(&mut self) {
        for _ in 0..self.random.choice([0, 0, 1, 3, 12]).unwrap() {
            self.site.now += TICK;
            self.site.step();
            if let Some(rival) = self.rival.as_mut().filter(|_| self.random.bool()) {
                rival.step(self.site.now).unwrap();
            }
        }
    }

    fn line(&mut self, id: i128) -> String {
        self.written.push(id);
        let text = if id == 0 { "banner".into() } else { "x".repeat(self.random.usize(..40)) };
        match (self.is_csv, id % 5) {
            (true, 1) => format!("{id},\"{text}\n7,\"\"\"\n"),
            (true, _) => format!("{id},{text}\n"),
            (false, _) => format!("{{\"id\":{id},\"text\":\"{text}\"}}\n"),
        }
    }

    /// What a writer would add to this file next.
    fn lines(&mut self, name: &str) -> String {
        let mut text = String::new();
        if std::fs::metadata(self.site.path(name)).map_or(true, |file| file.len() == 0) {
            text += if self.is_csv { HEADER } else { "" };
            if self.has_banner {
                text += &self.line(0);
            }
        }
        for _ in 0..self.random.usize(1..15) {
            self.next_id += 1;
            text += &self.line(self.next_id);
        }
        text
    }

    fn write(&mut self, name: &str) {
        let text = self.lines(name);
        self.site.append(name, text);
    }

    fn write_in_halves(&mut self, name: &str) {
        let text = self.lines(name);
        self.append_slowly(name, text.as_bytes());
    }

    fn append_slowly(&mut self, name: &str, bytes: &[u8]) {
        let (first, second) = bytes.split_at(self.random.usize(..=bytes.len()));
        self.site.append(name, first);
        match self.random.u8(..4) {
            0 => drop(self.site.run(PAUSE_SECONDS)),
            _ => self.let_it_work(),
        }
        self.site.append(name, second);
    }

    fn rotated_name(&mut self, log: usize) -> String {
        self.rotations += 1;
        let name = format!("{}.{}", self.logs[log].name, self.rotations);
        self.logs[log].rotated.push(name.clone());
        name
    }

    fn rotate(&mut self, log: usize) {
        let (name, old) = (self.logs[log].name, self.rotated_name(log));
        self.site.append(name, "");
        self.site.rename(name, &old);
        self.let_it_work();
        self.write(name);
        if self.random.bool() {
            self.write_in_halves(&old);
        }
    }

    fn copy_and_truncate(&mut self, log: usize) {
        let (name, copy) = (self.logs[log].name, self.rotated_name(log));
        self.site.append(name, "");
        self.append_slowly(&copy, &self.site.read(name));
        self.let_it_work();
        if self.random.u8(..3) == 0 {
            // Lines that come after the copy survive only if they are read before the truncation.
            self.write(name);
            self.make_safe();
        }
        self.site.write(name, "");
        if self.random.bool() {
            self.write(name);
        }
    }

    fn compress(&mut self, log: usize) {
        let rotated = &mut self.logs[log].rotated;
        let Some(name) = rotated.iter_mut().find(|name| !name.ends_with(".gz")) else { return };
        let (plain, archive) = (name.clone(), format!("{name}.gz"));
        *name = archive.clone();
        self.append_slowly(&archive, &gzip(self.site.read(&plain)));
        self.let_it_work();
        self.site.remove(&plain);
    }

    fn delete(&mut self, log: usize) {
        if !self.logs[log].rotated.is_empty() {
            self.make_safe();
            let name = self.logs[log].rotated.remove(0);
            self.site.remove(&name);
        }
    }

    fn make_safe(&mut self) {
        self.site.node.0.borrow_mut().down = false;
        self.site.node.0.borrow_mut().replies_to_lose = 0;
        self.site.run(4.0);
        self.site.assert_counted(self.written.iter().copied());
        self.site.node.checkpoint();
    }
}

#[test]
fn every_line_counts_once() {
    let seeds = std::env::var("TAIL_SEEDS").map_or(20, |count| count.parse().unwrap());
    for seed in 0..seeds {
        println!("seed {seed}");
        let mut random = fastrand::Rng::with_seed(seed);
        let (is_csv, has_banner) = (random.bool(), random.bool());
        let mut site = Site::new(if is_csv { CSV } else { JSON }, "*.log*");
        site.options.open_files = random.usize(1..8);
        site.restart();
        let logs = ["a.log", "b.log"].map(|name| Log { name, ..Log::default() });
        let (rival, written) = (None, Vec::new());
        let mut world = World {
            site,
            random,
            is_csv,
            has_banner,
            rival,
            written,
            next_id: 0,
            rotations: 0,
            logs,
        };
        (0..ACTIONS).for_each(|_| world.act());
        world.make_safe();
        world.site.now += Duration::from_secs(7200);
        world.make_safe();
        assert_eq!(world.site.run_once(), 0);
        world.site.assert_counted(world.written);
    }
}
