//! Makes text from outside safe to show.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// Replaces what could steer a terminal or forge a line of a log.
pub fn printable(text: &str) -> String {
    let steers = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if steers(c) { ' ' } else { c }).collect()
}

/// Printable, and at most `limit` bytes long.
pub fn excerpt(text: &str, limit: usize) -> String {
    let mut text = printable(text.trim());
    if text.len() > limit {
        text.truncate(text.floor_char_boundary(limit.saturating_sub(3)));
        text.push_str("...");
    }
    text
}

/// Joins the first few items, and counts the rest.
pub fn some_of<T: ToString>(items: &[T], separator: &str) -> String {
    const SHOWN: usize = 3;
    let shown: Vec<String> = items.iter().take(SHOWN).map(T::to_string).collect();
    match items.len().saturating_sub(SHOWN) {
        0 => shown.join(separator),
        rest => format!("{}{separator}and {rest} more", shown.join(separator)),
    }
}

/// Makes text one segment of a path, or one value of a query.
pub fn escape_for_url(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    let escaped = utf8_percent_encode(text, RESERVED).to_string();
    if matches!(text, "." | "..") { escaped.replace('.', "%2E") } else { escaped }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_line_breaks_become_spaces() {
        assert_eq!(printable("a\x1b[2Jb\nc\u{9b}d\u{202e}"), "a [2Jb c d ");
    }

    #[test]
    fn an_excerpt_ends_on_a_character() {
        assert_eq!(excerpt("ééééé", 8), "éé...");
    }

    #[test]
    fn long_lists_are_counted() {
        assert_eq!(some_of(&[1, 2, 3, 4, 5], ", "), "1, 2, 3, and 2 more");
    }
}
