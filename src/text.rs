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

/// Leaves nothing that Slack or Mattermost would turn into a mention, a link, an emoji or markup.
///
/// A dot is put in brackets, since both make a link of any name that looks like a host's.
pub fn inert_in_chat(text: &str) -> String {
    let mut inert = String::with_capacity(text.len());
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '.' => inert.push_str("[.]"),
            ':' if characters.peek() == Some(&' ') => inert.push(character),
            '-' | '/' | ',' | ';' => inert.push(character),
            _ if character.is_ascii_alphanumeric() => inert.push(character),
            _ => inert.push(' '),
        }
    }
    inert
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
    fn chat_gets_no_mention_link_or_markup() {
        assert_eq!(inert_in_chat("shop/db: run: ondelete -n a, b; 1/3"), "shop/db: run: ondelete -n a, b; 1/3");
        assert_eq!(inert_in_chat("<!here> @all #ops ~town :tada:"), "  here   all  ops  town  tada ");
        assert_eq!(inert_in_chat("www.example.com"), "www[.]example[.]com");
        assert_eq!(inert_in_chat("[a](http://b) *c* _d_ `e`\n\x1b"), " a  http //b   c   d   e   ");
    }

    #[test]
    fn long_lists_are_counted() {
        assert_eq!(some_of(&[1, 2, 3, 4, 5], ", "), "1, 2, 3, and 2 more");
    }
}
