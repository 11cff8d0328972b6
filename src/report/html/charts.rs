//! Bars, lines and dots.

use maud::{Markup, html};

const SIZE: (f64, f64) = (400.0, 250.0);
const LEFT: f64 = 48.0;
const RIGHT: f64 = 384.0;
const TOP: f64 = 26.0;
const BOTTOM: f64 = 208.0;
const COLOURS: usize = 8;
/// More points than this on a line could not be told apart.
const MOST_POINTS: usize = 360;

/// One bar for each name and figure, which is written by `shown`. Plimsoll's own stand out.
pub fn bars(title: &str, bars: impl IntoIterator<Item = (String, f64)>, shown: impl Fn(f64) -> String) -> Markup {
    let bars = Vec::from_iter(bars);
    let longest = bars.iter().map(|(_, figure)| *figure).fold(0.001, f64::max);
    html! {
        figure { figcaption { (title) } .bars { @for (name, figure) in &bars {
            span { (name) }
            span { i.ours[name.starts_with("plimsoll")] style=(format!("width:{:.1}%", 100.0 * figure / longest)) {} }
            b { (shown(*figure)) }
        } } }
    }
}

/// Points with a name.
pub struct Series {
    name: String,
    points: Vec<(f64, f64)>,
    is_line: bool,
}

impl Series {
    pub fn dots(name: impl ToString, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self { name: name.to_string(), points: points.into_iter().collect(), is_line: false }
    }

    /// A line through them, or through the means of runs of them if they are many.
    pub fn line(name: impl ToString, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let points = Vec::from_iter(points);
        let mean = |run: &[(f64, f64)]| (run[0].0, run.iter().map(|(_, y)| y).sum::<f64>() / run.len() as f64);
        let points = points.chunks(points.len().div_ceil(MOST_POINTS).max(1)).map(mean).collect();
        Self { name: name.to_string(), points, is_line: true }
    }
}

/// Round figures from zero up to some values' greatest.
struct Axis {
    step: f64,
    ticks: u32,
}

impl Axis {
    fn covering(values: impl Iterator<Item = f64>) -> Self {
        let most = Some(values.fold(0.0, f64::max)).filter(|most| *most > 0.0).unwrap_or(1.0);
        let power = 10_f64.powf((most / 6.0).log10().floor());
        let step = power * [1.0, 2.0, 5.0].into_iter().find(|step| 6.0 * step * power >= most).unwrap_or(10.0);
        Self { step, ticks: (most / step - 1e-6).ceil() as u32 }
    }

    fn place(&self, value: f64, from: f64, to: f64) -> String {
        format!("{:.1}", from + (to - from) * value / (self.step * f64::from(self.ticks)))
    }

    fn labels(&self) -> impl Iterator<Item = (f64, String)> {
        let decimals = (-self.step.log10() - 1e-6).ceil().max(0.0) as usize;
        (0..=self.ticks)
            .map(|tick| f64::from(tick) * self.step)
            .map(move |value| (value, format!("{value:.decimals$}")))
    }
}

/// Series on two axes, which are named across and then up.
pub fn plot(title: &str, [across, up]: [&str; 2], series: &[Series]) -> Markup {
    let points = || series.iter().flat_map(|series| &series.points);
    let (x_axis, y_axis) = (Axis::covering(points().map(|it| it.0)), Axis::covering(points().map(|it| it.1)));
    let (x, y) = (|value| x_axis.place(value, LEFT, RIGHT), |value| y_axis.place(value, BOTTOM, TOP));
    let colour = |at: usize| format!("color:var(--c{})", at % COLOURS);
    html! {
        figure {
            figcaption { (title) }
            svg viewBox=(format!("0 0 {} {}", SIZE.0, SIZE.1)) role="img" aria-label=(title) {
                @for (value, label) in y_axis.labels() {
                    line x1=(LEFT) x2=(RIGHT) y1=(y(value)) y2=(y(value)) {}
                    text x=(LEFT - 8.0) y=(y(value)) dy="4" text-anchor="end" { (label) }
                }
                @for (value, label) in x_axis.labels() {
                    text x=(x(value)) y=(BOTTOM + 18.0) text-anchor="middle" { (label) }
                }
                text x="0" y="12" { (up) }
                text x=(RIGHT) y=(SIZE.1 - 6.0) text-anchor="end" { (across) }
                @for (at, series) in series.iter().enumerate().rev() { g style=(colour(at)) {
                    @if series.is_line {
                        polyline points=(String::from_iter(series.points.iter().map(|it| format!("{},{} ", x(it.0), y(it.1))))) {}
                    } @else {
                        @for point in &series.points { circle cx=(x(point.0)) cy=(y(point.1)) r="4.5" { title { (series.name) } } }
                    }
                } }
            }
            .legend { @for (at, series) in series.iter().enumerate() { span { i style=(colour(at)) {} (series.name) } } }
        }
    }
}
