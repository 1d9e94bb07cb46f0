//! Renders briefs, reports and verdicts as Markdown, in which nothing can load, link or run.

use askama::Template;
use pulldown_cmark::{
    Alignment, CodeBlockKind, Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd, TextMergeStream,
};

use super::escape::sanitise;
use crate::ops::page::ContentOrError;

/// A rendered Markdown file. Its source is shown too, because rendering hides some text, such as
/// unused link definitions.
#[derive(Template)]
#[template(path = "document.html", config = "src/render/page/askama.toml")]
pub struct MarkdownView<'a> {
    source: &'a ContentOrError<String>,
}

impl<'a> MarkdownView<'a> {
    pub fn new(source: &'a ContentOrError<String>) -> Self {
        Self { source }
    }

    fn markup(&self) -> String {
        self.source.as_deref().map(markdown).unwrap_or_default()
    }
}

fn markdown(source: &str) -> String {
    let parser = Parser::new_ext(source, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH);
    // What to write at the end of each link or image that is still open. They can nest.
    let mut closing_texts = Vec::new();
    let text = |text: &str| Event::Text(sanitise(text).into());
    let code_block = Tag::CodeBlock(CodeBlockKind::Indented);
    // An entity such as `&#x202e;` can stand for any character, so text is sanitised after parsing.
    let events = TextMergeStream::new(parser).map(|event| match event {
        Event::Text(words) | Event::Html(words) | Event::InlineHtml(words) => text(&words),
        Event::Code(code) => Event::Code(sanitise(&code).into()),
        Event::Start(Tag::HtmlBlock | Tag::CodeBlock(_)) => Event::Start(code_block.clone()),
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
        Event::Start(Tag::Link { link_type, dest_url, .. }) => {
            let text_is_address = matches!(link_type, LinkType::Autolink | LinkType::Email);
            closing_texts.push(if text_is_address { String::new() } else { format!(" ({dest_url})") });
            text("")
        }
        Event::Start(Tag::Image { dest_url, .. }) => {
            closing_texts.push(format!("] ({dest_url})"));
            text("[image: ")
        }
        Event::End(TagEnd::Link | TagEnd::Image) => text(&closing_texts.pop().unwrap_or_default()),
        // Alignment would be written as a `style` attribute, which the content security policy forbids.
        Event::Start(Tag::Table(columns)) => Event::Start(Tag::Table(vec![Alignment::None; columns.len()])),
        Event::Start(Tag::Heading { level, .. }) => {
            Event::Start(Tag::Heading { level: demote(level), id: None, classes: vec![], attrs: vec![] })
        }
        Event::End(TagEnd::Heading(level)) => Event::End(TagEnd::Heading(demote(level))),
        other => other,
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    html
}

/// Moves a document's heading below the page's own headings.
fn demote(level: HeadingLevel) -> HeadingLevel {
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
