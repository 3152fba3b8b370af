//! The figures, as a table, as JSON and as a plot.

use std::fmt;

use ondelete_e2e::{Value, json};

struct Figure {
    measure: String,
    value: f64,
    unit: &'static str,
    limit: Option<Limit>,
}

#[derive(Clone, Copy)]
enum Limit {
    AtMost(f64),
    AtLeast(f64),
}

#[derive(Default)]
pub struct Report {
    figures: Vec<Figure>,
    /// Pods, and the peak in MiB.
    pub memory: Vec<(usize, f64)>,
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtMost(most) => write!(f, "at most {most}"),
            Self::AtLeast(least) => write!(f, "at least {least}"),
        }
    }
}

impl Figure {
    fn reached(&self) -> bool {
        match self.limit {
            Some(Limit::AtMost(most)) => self.value <= most,
            Some(Limit::AtLeast(least)) => self.value >= least,
            None => true,
        }
    }
}

impl Report {
    pub fn add(&mut self, measure: &str, value: f64, unit: &'static str, at_most: Option<f64>) {
        self.push(measure, value, unit, at_most.map(Limit::AtMost));
    }

    pub fn add_at_least(&mut self, measure: &str, value: f64, least: f64) {
        self.push(measure, value, "", Some(Limit::AtLeast(least)));
    }

    fn push(&mut self, measure: &str, value: f64, unit: &'static str, limit: Option<Limit>) {
        eprintln!("{measure}: {value:.1} {unit}");
        self.figures.push(Figure { measure: measure.to_owned(), value, unit, limit });
    }

    pub fn all_reached(&self) -> bool {
        self.figures.iter().all(Figure::reached)
    }

    pub fn table(&self) -> String {
        let row = |figure: &Figure| {
            let Figure { measure, value, unit, limit } = figure;
            let limit = limit.map(|limit| format!("{limit}{}", if figure.reached() { "" } else { ": missed" }));
            let digits = usize::from(value.fract() != 0.0) + usize::from(*unit == "times");
            format!(
                "| {measure} | {} | {} |\n",
                format!("{value:.digits$} {unit}").trim_end(),
                limit.unwrap_or_default()
            )
        };
        format!("| Measure | Result | Limit |\n|---|---|---|\n{}", self.figures.iter().map(row).collect::<String>())
    }

    pub fn json(&self) -> Value {
        let figure = |it: &Figure| json!({"measure": it.measure, "value": it.value, "unit": it.unit, "limit": it.limit.map(|limit| limit.to_string()), "reached": it.reached()});
        let memory: Value = self.memory.iter().map(|(pods, peak)| json!({"pods": pods, "peakMiB": peak})).collect();
        json!({"figures": self.figures.iter().map(figure).collect::<Value>(), "memory": memory})
    }

    pub fn plot(&self) -> String {
        let most_pods = self.memory.iter().map(|(pods, _)| *pods).max().unwrap_or(1).next_multiple_of(10_000);
        let most_memory = (self.memory.iter().map(|(_, peak)| *peak).fold(1.0, f64::max) / 25.0).ceil() * 25.0;
        let x = |pods: usize| 60.0 + 520.0 * pods as f64 / most_pods as f64;
        let y = |peak: f64| 260.0 - 220.0 * peak / most_memory;
        let mut svg = String::from(
            "<svg xmlns='http://www.w3.org/2000/svg' width='640' height='310' font-family='sans-serif' font-size='12'>\n\
             <rect width='640' height='310' fill='white'/>\n\
             <text x='60' y='20' font-weight='bold'>Peak memory in MiB, with one policy for every ten pods</text>\n\
             <text x='320' y='300' text-anchor='middle'>pods</text>\n",
        );
        for step in 0..=5 {
            let pods = most_pods / 5 * step;
            let peak = most_memory / 5.0 * step as f64;
            svg += &format!(
                "<path d='M60 {0:.0}H580' stroke='#ddd'/><text x='52' y='{0:.0}' dy='4' text-anchor='end'>{peak}</text>\n",
                y(peak)
            );
            svg += &format!("<text x='{:.0}' y='278' text-anchor='middle'>{pods}</text>\n", x(pods));
        }
        let line: Vec<String> =
            self.memory.iter().map(|(pods, peak)| format!("{:.0},{:.0}", x(*pods), y(*peak))).collect();
        svg += &format!("<polyline points='{}' fill='none' stroke='#1f6feb' stroke-width='2'/>\n", line.join(" "));
        for (index, (pods, peak)) in self.memory.iter().enumerate() {
            let x = x(*pods);
            let y = y(*peak);
            let shift = if index == 0 { 18 } else { -10 };
            svg += &format!(
                "<circle cx='{x:.0}' cy='{y:.0}' r='4' fill='#1f6feb'/><text x='{x:.0}' y='{y:.0}' dy='{shift}'>{peak:.1}</text>\n"
            );
        }
        svg + "</svg>\n"
    }
}
