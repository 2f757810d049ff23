//! A report as an SVG picture: throughput and memory over time, and latency by percentile.

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;

use super::{Report, Sample, short};

/// Distinct to colour-blind readers too.
const COLOURS: [RGBColor; 3] = [RGBColor(0, 114, 178), RGBColor(213, 94, 0), RGBColor(0, 158, 115)];
const FONT: &str = "sans-serif";

struct Panel {
    title: &'static str,
    /// Each has a name if there are several.
    lines: Vec<(&'static str, Vec<(f64, f64)>)>,
    /// Format a value on the x and the y axis.
    labels: [fn(&f64) -> String; 2],
}

impl Panel {
    fn over_time(title: &'static str, points: Vec<(f64, f64)>) -> Option<Self> {
        let labels = [|seconds: &f64| short(*seconds) + " s", |value: &f64| short(*value)];
        (!points.is_empty()).then(|| Self { title, lines: vec![("", points)], labels })
    }

    fn draw(&self, area: &DrawingArea<SVGBackend, Shift>) -> Result<()> {
        let points = || self.lines.iter().flat_map(|(_, points)| points);
        let max_x = points().map(|it| it.0).fold(0.05, f64::max);
        let min_y = points().map(|it| it.1).fold(0.0, f64::min);
        let max_y = points().map(|it| it.1).fold(0.05, f64::max);
        let mut chart = ChartBuilder::on(area)
            .caption(self.title, (FONT, 16))
            .margin_right(40)
            .x_label_area_size(36)
            .y_label_area_size(72)
            .build_cartesian_2d(0.0..max_x, min_y..max_y * 1.05)?;
        let ([x, y], mut mesh) = (&self.labels, chart.configure_mesh());
        mesh.max_light_lines(0).y_labels(6).x_label_formatter(x).y_label_formatter(y).draw()?;
        for ((name, points), colour) in self.lines.iter().zip(COLOURS.map(|it| it.stroke_width(2)))
        {
            let key = move |(x, y)| PathElement::new([(x, y), (x + 20, y)], colour);
            chart.draw_series(LineSeries::new(points.clone(), colour))?.label(*name).legend(key);
        }
        if self.lines.iter().any(|(name, _)| !name.is_empty()) {
            chart.configure_series_labels().position(SeriesLabelPosition::UpperLeft).draw()?;
        }
        Ok(())
    }
}

impl Report {
    pub fn svg(&self) -> Result<String> {
        let resident =
            |it: &Sample| Some((it.seconds, it.resident_bytes? as f64 / f64::from(1 << 20)));
        let memory = self.timeline.iter().filter_map(resident).collect();
        let panels = [
            Panel::over_time("Events acknowledged a second", self.throughput()),
            Panel::over_time("The node's resident memory, MiB", memory),
            Some(self.latency_panel()),
        ];
        let panels = Vec::from_iter(panels.into_iter().flatten());
        let (events, rate) = (short(self.events as f64), short(self.events_per_second));
        let by_cpu =
            self.events_per_cpu_second.map(|rate| format!(", {} per CPU-second", short(rate)));
        let title =
            format!("Cougar: {events} events, {rate} a second{}", by_cpu.unwrap_or_default());
        let (mut svg, height) = (String::new(), 44 + 220 * panels.len() as u32);
        {
            let page = SVGBackend::with_string(&mut svg, (800, height)).into_drawing_area();
            page.fill(&WHITE)?;
            let areas = page.titled(&title, (FONT, 21))?.split_evenly((panels.len(), 1));
            panels.iter().zip(&areas).try_for_each(|(panel, area)| panel.draw(area))?;
            page.present()?;
        }
        Ok(svg)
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

    /// Both axes are logarithmic: nines across, and powers of ten of milliseconds up.
    fn latency_panel(&self) -> Panel {
        let point = |(nines, millis): &(f64, f64)| (*nines, millis.max(0.001).log10());
        let lines = self.latencies().map(|(name, it)| (name, it.curve.iter().map(point).collect()));
        let percentile = |nines: &f64| {
            format!("{:.*}%", (nines.ceil() - 1.0) as usize, 100.0 - 100.0 * 0.1_f64.powf(*nines))
        };
        let time = |power: &f64| short(10_f64.powf(*power)) + " ms";
        Panel { title: "Latency by percentile", lines: lines.collect(), labels: [percentile, time] }
    }
}
