//! The one way by which text enters the page: without secrets, markup or control characters.

use std::fmt::{self, Write};

use askama::filters::{Escaper, Html};

use crate::{formats::secret, model::text::is_invisible};

/// The templates' escaper. What it writes is safe between tags and in a quoted attribute.
#[derive(Clone, Copy)]
pub struct Inert;

impl Escaper for Inert {
    fn write_escaped_str<W: Write>(&self, dest: W, text: &str) -> fmt::Result {
        Html.write_escaped_str(dest, &shown(text))
    }
}

/// Whether a character would take effect on the page in place of being seen.
fn is_hidden(c: char) -> bool {
    is_invisible(c) && !matches!(c, '\n' | '\t')
}

/// `text` with its secrets redacted and its hidden characters spelled out, still to be escaped.
pub fn shown(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in secret::redact(text).chars() {
        if is_hidden(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

/// Adds code that is already redacted. A hidden character is boxed, to tell it from a typed escape.
pub fn push_code(html: &mut String, code: &str) {
    for piece in code.split_inclusive(is_hidden) {
        let hidden = piece.chars().next_back().filter(|c| is_hidden(*c));
        let _ = Html.write_escaped_str(&mut *html, &piece[..piece.len() - hidden.map_or(0, char::len_utf8)]);
        let _ = match hidden {
            Some('\r') => write!(html, "<span class=\"cr\">\\r</span>"),
            Some(c) => write!(html, "<span class=\"control\">{}</span>", c.escape_default()),
            None => Ok(()),
        };
    }
}
