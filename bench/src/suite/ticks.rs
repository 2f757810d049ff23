//! Price ticks for the rule benchmarks, the rules that watch them, and what those should emit.
//!
//! There are 1,000 equally likely symbols, prices uniform in [0, 100), and 10,000 ticks to a second.

use std::collections::{HashMap, VecDeque};
use std::fmt::{self, Display};
use std::sync::Arc;

use cougar_sql::batch::{Batch, Column, Texts, Values};
use fastrand::Rng;

/// About as many ticks as one request holds.
pub(super) const BATCH_TICKS: u64 = 4_000;
const SYMBOLS: usize = 1_000;
const TICKS_PER_SECOND: u64 = 10_000;
/// Prices are whole multiples of one over this, so that their sums are exact in any order.
const PRICE_STEPS: u32 = 1 << 16;

#[derive(Clone, Copy)]
pub(super) enum Watch {
    /// One rule, with a window for each symbol.
    Window(Measure, Frame),
    /// A rule for each symbol, which picks its highest prices.
    Filters,
}

#[derive(Clone, Copy)]
pub(super) enum Measure {
    /// Emits a row when the mean is over 80.
    Mean,
    /// Emits a row when the maximum is under 80. Unlike a mean, it cannot be undone by subtraction.
    Maximum,
}

#[derive(Clone, Copy)]
pub(super) enum Frame {
    Seconds(u64),
    Ticks(u64),
}

impl Display for Frame {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Seconds(seconds) => write!(out, "{seconds} s"),
            Self::Ticks(ticks) => write!(out, "{ticks} ticks"),
        }
    }
}

impl Watch {
    pub fn sql(self) -> String {
        let rule = |name, select| {
            format!("CREATE RULE {name} WITH (lateness = '0s') AS SELECT ts, symbol, {select};")
        };
        let rules = match self {
            Self::Filters => (0..SYMBOLS)
                .map(|n| {
                    rule(
                        format!("high_{n}"),
                        format!("price FROM ticks WHERE symbol = 'S{n}' AND price > 99.9"),
                    )
                })
                .collect(),
            Self::Window(measure, frame) => {
                let (function, test) = match measure {
                    Measure::Mean => ("avg", "> 80"),
                    Measure::Maximum => ("max", "< 80"),
                };
                let frame = match frame {
                    Frame::Seconds(seconds) => format!("RANGE INTERVAL '{seconds}' SECOND"),
                    Frame::Ticks(ticks) => format!("ROWS {}", ticks - 1),
                };
                let window = format!("PARTITION BY symbol ORDER BY ts {frame} PRECEDING");
                rule(
                    "unusual".into(),
                    format!(
                        "{function}(price) OVER ({window}) AS level FROM ticks QUALIFY level {test}"
                    ),
                )
            }
        };
        let columns = "ts TIMESTAMP, symbol TEXT, price DOUBLE";
        format!("CREATE STREAM ticks ({columns}) WITH (format = 'json', time = 'ts'); {rules}")
    }

    /// How many ticks the windows hold once they are full.
    pub fn ticks_held(self) -> u64 {
        match self {
            Self::Filters => 0,
            Self::Window(_, Frame::Seconds(seconds)) => seconds * TICKS_PER_SECOND,
            Self::Window(_, Frame::Ticks(ticks)) => ticks * SYMBOLS as u64,
        }
    }
}

/// An endless series: symbols and prices repeat, while time keeps advancing.
pub(super) struct Ticks {
    ticks: Vec<(usize, f64)>,
    /// The same, as the symbol and price columns of batches.
    columns: Vec<[Arc<Column>; 2]>,
}

impl Ticks {
    pub fn new(at_least: u64) -> Self {
        let mut random = Rng::with_seed(1);
        let tick = |_| {
            (
                random.usize(..SYMBOLS),
                f64::from(random.u32(..100 * PRICE_STEPS)) / f64::from(PRICE_STEPS),
            )
        };
        let ticks: Vec<_> = (0..at_least.next_multiple_of(BATCH_TICKS)).map(tick).collect();
        Self { columns: ticks.chunks(BATCH_TICKS as usize).map(columns).collect(), ticks }
    }

    pub fn batch(&self, number: u64) -> Batch {
        let micros = |tick| (tick * (1_000_000 / TICKS_PER_SECOND)) as i64;
        let ticks = number * BATCH_TICKS..(number + 1) * BATCH_TICKS;
        let times = Arc::new(Column::from(Values::Time(ticks.map(micros).collect())));
        let [symbols, prices] = self.columns[number as usize % self.columns.len()].clone();
        Batch { columns: vec![times.clone(), symbols, prices], times }
    }

    /// The rows that `watch` should emit for all but the last of the first `ticks`, and for all.
    pub fn rows_before_and_after_last(&self, watch: Watch, ticks: u64) -> [u64; 2] {
        let mut windows = vec![Window::default(); SYMBOLS];
        (0..ticks).zip(self.ticks.iter().cycle()).fold(
            [0, 0],
            |[_, rows], (tick, &(symbol, price))| {
                let emits = match watch {
                    Watch::Filters => price > 99.9,
                    Watch::Window(measure, frame) => {
                        windows[symbol].emits(measure, frame, tick, price)
                    }
                };
                [rows, rows + u64::from(emits)]
            },
        )
    }
}

/// Each batch has a dictionary of its own, in order of appearance, as a decoder's has.
fn columns(ticks: &[(usize, f64)]) -> [Arc<Column>; 2] {
    let (mut symbols, mut codes) = (Texts::default(), HashMap::new());
    for (symbol, _) in ticks {
        let code =
            codes.entry(symbol).or_insert_with(|| symbols.dictionary.push(&format!("S{symbol}")));
        symbols.codes.push(*code);
    }
    let prices = Values::Float(ticks.iter().map(|(_, price)| *price).collect());
    [Values::Text(symbols), prices].map(|values| Arc::new(values.into()))
}

#[derive(Clone, Default)]
struct Window {
    ticks: VecDeque<(u64, f64)>,
    sum: f64,
    at_least_80: usize,
}

impl Window {
    fn emits(&mut self, measure: Measure, frame: Frame, tick: u64, price: f64) -> bool {
        self.ticks.push_back((tick, price));
        self.sum += price;
        self.at_least_80 += usize::from(price >= 80.0);
        while match frame {
            Frame::Seconds(seconds) => tick - self.ticks[0].0 > seconds * TICKS_PER_SECOND,
            Frame::Ticks(ticks) => self.ticks.len() as u64 > ticks,
        } && let Some((_, price)) = self.ticks.pop_front()
        {
            self.sum -= price;
            self.at_least_80 -= usize::from(price >= 80.0);
        }
        match measure {
            Measure::Mean => self.sum > 80.0 * self.ticks.len() as f64,
            Measure::Maximum => self.at_least_80 == 0,
        }
    }
}
