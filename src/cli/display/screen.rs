//! Redraws a picture in place, for the commands that follow a rollout on a terminal.

use console::{Term, truncate_str};

use super::Canvas;

const CLEAR_LINE: &str = "\x1b[2K";
const CLEAR_BELOW: &str = "\x1b[J";

/// A picture on a terminal that is drawn over in place.
pub struct Screen {
    terminal: Term,
    drawn: Vec<String>,
}

impl Screen {
    /// Returns `None` where the cursor can't be moved, as in a pipe.
    pub fn open(terminal: Term) -> Option<Self> {
        let capable = terminal.is_term() && std::env::var_os("TERM").is_none_or(|name| name != "dumb");
        capable.then(|| Self { terminal, drawn: Vec::new() })
    }

    /// Replaces the last picture. `picture` is told how much room there is.
    pub fn draw(&mut self, picture: impl FnOnce(Canvas) -> Vec<String>) {
        let canvas = self.canvas();
        // A line that wrapped or scrolled away could not be drawn over.
        let fit = |line: &String| truncate_str(line, canvas.width, "…").into_owned();
        let lines: Vec<String> = picture(canvas).iter().take(canvas.height).map(fit).collect();
        if lines == self.drawn {
            return;
        }
        let cursor_up = if self.drawn.is_empty() { String::new() } else { format!("\x1b[{}A", self.drawn.len()) };
        let body: String = lines.iter().map(|line| format!("{CLEAR_LINE}{line}\n")).collect();
        let _ = self.terminal.write_str(&format!("{cursor_up}\r{body}{CLEAR_BELOW}"));
        self.drawn = lines;
    }

    /// The last row is left for the cursor.
    fn canvas(&self) -> Canvas {
        let (rows, columns) = self.terminal.size();
        let height = usize::from(rows).saturating_sub(1);
        Canvas { width: columns.into(), height, ..Canvas::of(&self.terminal) }
    }
}
