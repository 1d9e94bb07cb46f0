//! All text reaches the page through this module, which removes secrets and escapes markup and
//! control characters.

use std::fmt::{self, Write};

use askama::filters::{Escaper, Html};

use crate::{formats::secret, model::text::is_invisible};

/// The escaper of all templates. Its output is safe between tags and in a quoted attribute.
#[derive(Clone, Copy)]
pub struct PageEscaper;

impl Escaper for PageEscaper {
    fn write_escaped_str<W: Write>(&self, dest: W, text: &str) -> fmt::Result {
        Html.write_escaped_str(dest, &sanitise(text))
    }
}

/// Whether a browser would act on the character or hide it, instead of showing it.
fn is_hidden(c: char) -> bool {
    is_invisible(c) && !matches!(c, '\n' | '\t')
}

/// Redacts secrets and replaces hidden characters with escapes. The result still needs HTML escaping.
pub fn sanitise(text: &str) -> String {
    let mut sanitised = String::with_capacity(text.len());
    for c in secret::redact(text).chars() {
        if is_hidden(c) {
            sanitised.extend(c.escape_default());
        } else {
            sanitised.push(c);
        }
    }
    sanitised
}

/// Appends code whose secrets are already redacted. A hidden character is shown as an escape in a
/// box, so that the reader can tell it from an escape that is really in the code.
pub fn push_code(html: &mut String, code: &str) {
    for piece in code.split_inclusive(is_hidden) {
        let hidden = piece.chars().next_back().filter(|c| is_hidden(*c));
        let before_hidden = &piece[..piece.len() - hidden.map_or(0, char::len_utf8)];
        let _ = Html.write_escaped_str(&mut *html, before_hidden);
        let _ = match hidden {
            Some('\r') => write!(html, "<span class=\"cr\">\\r</span>"),
            Some(c) => write!(html, "<span class=\"control\">{}</span>", c.escape_default()),
            None => Ok(()),
        };
    }
}
