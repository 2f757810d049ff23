//! Charts that fit in a line of text.

const LEVELS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const EIGHTHS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];

/// A character for each value, or for the mean of a few if there are more than `width`. The scale
/// takes in zero, so that a small wobble looks small. A gap is blank.
pub fn sparkline(values: &[Option<f64>], width: usize) -> String {
    let mean = |values: &[Option<f64>]| {
        let count = values.iter().flatten().count();
        (count > 0).then(|| values.iter().flatten().sum::<f64>() / count as f64)
    };
    let points: Vec<_> = values.chunks(values.len().div_ceil(width).max(1)).map(mean).collect();
    let low = points.iter().flatten().copied().fold(0.0, f64::min);
    let high = points.iter().flatten().copied().fold(0.0, f64::max);
    let span = (high - low).max(f64::MIN_POSITIVE);
    let level = |value: f64| LEVELS[((value - low) / span * 7.0).round().min(7.0) as usize];
    points.into_iter().map(|point| point.map_or(' ', level)).collect()
}

/// A bar that is `width` characters long when `value` is `largest`.
pub fn bar(value: f64, largest: f64, width: usize) -> String {
    let share = if largest > 0.0 { (value / largest).clamp(0.0, 1.0) } else { 0.0 };
    let eighths = (share * width as f64 * 8.0).round() as usize;
    "█".repeat(eighths / 8) + EIGHTHS[eighths % 8]
}

#[cfg(test)]
mod tests {
    use super::{bar, sparkline};

    #[test]
    fn charts_scale_from_zero_and_fit_their_width() {
        assert_eq!(sparkline(&[Some(0.0), None, Some(3.0), Some(7.0)], 9), "▁ ▄█");
        assert_eq!(sparkline(&[Some(0.0), Some(2.0), Some(7.0), None], 2), "▂█");
        assert_eq!([sparkline(&[Some(0.0)], 9), sparkline(&[], 9)], ["▁", ""]);
        assert_eq!([bar(5.0, 8.0, 4), bar(-1.0, 8.0, 4), bar(0.0, 0.0, 4)], ["██▌", "", ""]);
    }
}
