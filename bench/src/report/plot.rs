//! A report as an SVG picture: throughput and memory over time, and latency by percentile.

use super::{Report, Sample, short};

const WIDTH: f64 = 800.0;
const HEADING_HEIGHT: f64 = 44.0;
const PANEL_HEIGHT: f64 = 220.0;
/// The plotted area within a panel.
const LEFT: f64 = 72.0;
const RIGHT: f64 = WIDTH - 40.0;
const TOP: f64 = 36.0;
const BOTTOM: f64 = PANEL_HEIGHT - 36.0;
/// Distinct to colour-blind readers too.
const COLOURS: [&str; 3] = ["#0072b2", "#d55e00", "#009e73"];

/// Its first and last marks are its ends.
struct Axis(Vec<(f64, String)>);

impl Axis {
    /// From zero, in round steps.
    fn linear(most: f64, unit: &str) -> Self {
        let power = 10_f64.powf((most.max(0.05) / 5.0).log10().floor());
        let mut steps = [1.0, 2.0, 5.0].into_iter().map(|multiple| multiple * power);
        let step = steps.find(|step| most / step <= 6.0).unwrap_or(10.0 * power);
        let marks = (0..=(most / step).ceil().max(1.0) as u32).map(|index| f64::from(index) * step);
        Self(marks.map(|value| (value, short(value) + unit)).collect())
    }

    /// A mark at each whole number around `values`.
    fn whole(values: impl Iterator<Item = f64> + Clone, label: impl Fn(i32) -> String) -> Self {
        let first = values.clone().reduce(f64::min).unwrap_or(0.0).floor() as i32;
        let last = (most(values).ceil() as i32).max(first + 1);
        Self((first..=last).map(|value| (value.into(), label(value))).collect())
    }

    fn place(&self, value: f64, from: f64, to: f64) -> f64 {
        let (first, last) = (self.0[0].0, self.0[self.0.len() - 1].0);
        from + (value - first) / (last - first) * (to - from)
    }
}

struct Panel {
    title: &'static str,
    across: Axis,
    up: Axis,
    /// Named, if there are several.
    lines: Vec<(&'static str, Vec<(f64, f64)>)>,
}

impl Panel {
    fn over_time(title: &'static str, points: Vec<(f64, f64)>) -> Option<Self> {
        let across = Axis::linear(points.last()?.0, " s");
        let up = Axis::linear(most(points.iter().map(|point| point.1)), "");
        Some(Self { title, across, up, lines: vec![("", points)] })
    }

    fn svg(&self) -> String {
        let x = |value| self.across.place(value, LEFT, RIGHT);
        let y = |value| self.up.place(value, BOTTOM, TOP);
        let mut svg = text(LEFT, TOP - 14.0, r#"font-weight="bold""#, self.title);
        for (value, label) in &self.up.0 {
            svg += &format!(r##"<path d="M{LEFT} {:.1}H{RIGHT}" stroke="#ddd"/>"##, y(*value));
            svg += &text(LEFT - 8.0, y(*value) + 4.0, r#"text-anchor="end""#, label);
        }
        for (value, label) in &self.across.0 {
            svg += &format!(r##"<path d="M{:.1} {BOTTOM}v5" stroke="#999"/>"##, x(*value));
            svg += &text(x(*value), BOTTOM + 19.0, r#"text-anchor="middle""#, label);
        }
        let mut legend_x = RIGHT - 290.0;
        for ((name, points), colour) in self.lines.iter().zip(COLOURS) {
            let points: String =
                points.iter().map(|it| format!("{:.1},{:.1} ", x(it.0), y(it.1))).collect();
            svg += &format!(
                r#"<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>"#
            );
            svg += &text(
                legend_x,
                TOP - 14.0,
                &format!(r#"fill="{colour}" font-weight="bold""#),
                name,
            );
            legend_x += 8.0 * name.len() as f64 + 24.0;
        }
        svg
    }
}

impl Report {
    pub fn svg(&self) -> String {
        let resident =
            |it: &Sample| Some((it.seconds, it.resident_bytes? as f64 / f64::from(1 << 20)));
        let panels = [
            Panel::over_time("Events acknowledged a second", self.throughput()),
            Panel::over_time(
                "The node's resident memory, MiB",
                self.timeline.iter().filter_map(resident).collect(),
            ),
            Some(self.latency_panel()),
        ];
        let (mut body, mut height) = (String::new(), HEADING_HEIGHT);
        for panel in panels.iter().flatten() {
            body += &format!("<g transform=\"translate(0 {height})\">{}</g>\n", panel.svg());
            height += PANEL_HEIGHT;
        }
        let (events, rate) = (short(self.events as f64), short(self.events_per_second));
        let by_cpu =
            self.events_per_cpu_second.map(|rate| format!(", {} per CPU-second", short(rate)));
        let title =
            format!("Cougar: {events} events, {rate} a second{}", by_cpu.unwrap_or_default());
        let heading = text(LEFT, 30.0, r#"font-size="17" font-weight="bold""#, &title);
        format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" role="img" font-family="sans-serif" font-size="12" fill="#222">
<title>{title}</title><rect width="100%" height="100%" fill="#fff"/>{heading}
{body}</svg>
"##
        )
    }

    /// A level stretch for each interval between samples.
    fn throughput(&self) -> Vec<(f64, f64)> {
        let mut samples = self.timeline.clone();
        // The last interval is cut short, and alone would often show a spike.
        if samples.len() > 2 {
            samples.remove(samples.len() - 2);
        }
        let stretch = |pair: &[Sample]| {
            let rate =
                (pair[1].events - pair[0].events) as f64 / (pair[1].seconds - pair[0].seconds);
            [(pair[0].seconds, rate), (pair[1].seconds, rate)]
        };
        samples.windows(2).flat_map(stretch).collect()
    }

    fn latency_panel(&self) -> Panel {
        let logarithmic = |(nines, millis): &(f64, f64)| (*nines, millis.max(0.001).log10());
        let lines: Vec<(_, Vec<_>)> = self
            .latencies()
            .map(|(name, it)| (name, it.curve.iter().map(logarithmic).collect()))
            .collect();
        let points = lines.iter().flat_map(|(_, points)| points);
        let percentile = |nines: i32| {
            format!("{:.*}%", (nines - 2).max(0) as usize, 100.0 - 100.0 * 0.1_f64.powi(nines))
        };
        let time = |power| match power {
            ..0 => format!("{} µs", 10_f64.powi(power + 3)),
            0..3 => format!("{} ms", 10_f64.powi(power)),
            _ => format!("{} s", 10_f64.powi(power - 3)),
        };
        let across = Axis::whole(points.clone().map(|point| point.0), percentile);
        let up = Axis::whole(points.map(|point| point.1), time);
        Panel { title: "Latency by percentile", across, up, lines }
    }
}

fn most(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(0.0, f64::max)
}

/// No text here is a user's, so none needs escaping.
fn text(x: f64, y: f64, attributes: &str, text: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y:.1}" {attributes}>{text}</text>"#)
}
