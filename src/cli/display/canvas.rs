//! The size and colours of the output, and text that is fitted to them.

use console::{Style, Term, measure_text_width};

/// What the output can hold. In a pipe that is everything, without colour.
#[derive(Clone, Copy, Debug)]
pub struct Canvas {
    pub width: usize,
    pub height: usize,
    pub colour: bool,
}

impl Canvas {
    /// As wide as the terminal. The height has no limit, since plain output may scroll.
    pub fn of(terminal: &Term) -> Self {
        let colour = terminal.is_term() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let width = match terminal.size_checked() {
            Some((_, columns)) => usize::from(columns).max(20),
            None => usize::MAX,
        };
        Self { width, height: usize::MAX, colour }
    }

    /// Styles the text, if colours are on.
    pub fn paint(self, text: &str, style: Style) -> String {
        style.force_styling(self.colour).apply_to(text).to_string()
    }

    /// Breaks the text into lines at its spaces.
    pub fn wrap(self, text: &str) -> Vec<String> {
        let mut lines: Vec<String> = Vec::new();
        for word in text.split(' ') {
            match lines.last_mut() {
                Some(line) if measure_text_width(line) + 1 + word.len() <= self.width => {
                    line.push(' ');
                    line.push_str(word);
                }
                _ => lines.push(word.to_owned()),
            }
        }
        lines
    }
}
