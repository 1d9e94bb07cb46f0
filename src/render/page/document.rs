//! Briefs, reports and verdicts. Markdown shapes them, but nothing in them can load, link or run.

use askama::Template;
use pulldown_cmark::{
    Alignment, CodeBlockKind, Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd, TextMergeStream,
};

use super::inert::shown;
use crate::ops::page::Read;

/// A Markdown file with its source, which has what Markdown does not show, such as unused links.
#[derive(Template)]
#[template(path = "document.html", config = "src/render/page/askama.toml")]
pub struct Document<'a> {
    source: &'a Read<String>,
}

impl<'a> Document<'a> {
    pub fn new(source: &'a Read<String>) -> Self {
        Self { source }
    }

    fn markup(&self) -> String {
        self.source.as_deref().map(markdown).unwrap_or_default()
    }
}

fn markdown(source: &str) -> String {
    let parser = Parser::new_ext(source, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH);
    let mut addresses = Vec::new();
    let text = |text: &str| Event::Text(shown(text).into());
    let code_block = Tag::CodeBlock(CodeBlockKind::Indented);
    // Entities can spell any character, so text is made safe after it is parsed.
    let events = TextMergeStream::new(parser).map(|event| match event {
        Event::Text(words) | Event::Html(words) | Event::InlineHtml(words) => text(&words),
        Event::Code(code) => Event::Code(shown(&code).into()),
        Event::Start(Tag::HtmlBlock | Tag::CodeBlock(_)) => Event::Start(code_block.clone()),
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
        Event::Start(Tag::Link { link_type, dest_url, .. }) => {
            let is_own_text = matches!(link_type, LinkType::Autolink | LinkType::Email);
            addresses.push(if is_own_text { String::new() } else { format!(" ({dest_url})") });
            text("")
        }
        Event::Start(Tag::Image { dest_url, .. }) => {
            addresses.push(format!("] ({dest_url})"));
            text("[image: ")
        }
        Event::End(TagEnd::Link | TagEnd::Image) => text(&addresses.pop().unwrap_or_default()),
        // Alignment is written as a style attribute, which the page's policy forbids.
        Event::Start(Tag::Table(columns)) => Event::Start(Tag::Table(vec![Alignment::None; columns.len()])),
        Event::Start(Tag::Heading { level, .. }) => {
            Event::Start(Tag::Heading { level: lower(level), id: None, classes: vec![], attrs: vec![] })
        }
        Event::End(TagEnd::Heading(level)) => Event::End(TagEnd::Heading(lower(level))),
        other => other,
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    html
}

/// A document's headings rank below the page's own.
fn lower(level: HeadingLevel) -> HeadingLevel {
    HeadingLevel::try_from(level as usize + 2).unwrap_or(HeadingLevel::H6)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_images_and_html_become_text() {
        let html = markdown("# T\n[a](javascript:x) ![b](//h/i.png) <b>c</b> &#x202e;\n\n<script>\n");
        let paragraph = r"<p>a (javascript:x) [image: b] (//h/i.png) &lt;b&gt;c&lt;/b&gt; \u{202e}</p>";
        assert_eq!(html, format!("<h3>T</h3>\n{paragraph}\n<pre><code>&lt;script&gt;\n</code></pre>\n"));
    }
}
