//! What a brief says of its own goal: its title and, in an issue pointer, its header lines.

use super::{
    markdown::{self, Line, words},
    secret,
    ui_fields::UiFields,
};
use crate::model::{ids::GoalId, text::one_line};

/// What a brief declares. Plain prose declares only a title.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Brief {
    /// Its first heading, or else its first line.
    pub title: String,
    /// The goals after `Blocked by:`.
    pub after: Vec<GoalId>,
    /// The names after `Depends on:` and the like. They are dependencies if they are goals, and may be libraries.
    pub mentioned: Vec<GoalId>,
    /// Why the brief says that the goal cannot start.
    pub holds: Vec<String>,
    /// Its UI delivery headers.
    pub ui: UiFields,
    /// Headers that were not understood, as `(header, cause)`.
    pub faults: Vec<(&'static str, String)>,
}

/// The header that names a pointer's dependencies.
pub const BLOCKED_BY: &str = "Blocked by";

/// An `OPEN-…` record whose status is still to come.
#[derive(Clone, Copy)]
struct Record<'a> {
    name: &'a str,
    /// The level of the heading that opens it, if one does.
    heading: Option<usize>,
}

impl Brief {
    /// Reads a brief.
    pub fn parse(text: &str) -> Self {
        let (lines, unclosed) = markdown::lines(text);
        let first = lines.iter().find(|line| line.heading.is_some()).or(lines.first());
        let title = first.map(|line| title_of(&line.text)).unwrap_or_default();
        let mut brief = Self { title, ..Self::default() };
        let mut record = None;
        for (at, line) in lines.iter().enumerate() {
            record = record_at(line, record);
            if let Some(open) = record.take_if(|_| ends_as_open(line)) {
                brief.status("open", Some(open));
            }
            let opening = line
                .text
                .split_at_checked(BLOCKED_BY.len())
                .filter(|(first, _)| first.eq_ignore_ascii_case(BLOCKED_BY));
            brief
                .mentioned
                .extend(opening.and_then(|(_, rest)| rest.strip_prefix(' ')).into_iter().flat_map(names_in));
            let Some((key, value)) = header(line) else { continue };
            let items = || listed(line, value, &lines[at + 1..]);
            match key.as_str() {
                "blocked by" | "blockedby" => {
                    brief.dependencies(line, &items());
                    let list = lines[at + 1..].iter().zip(line.number + 1..);
                    let list =
                        list.take_while(|(next, number)| !line.item && next.item && next.number == *number);
                    brief.mentioned.extend(list.filter_map(|(next, _)| goal_named(&next.text)));
                }
                "depends on" | "dependencies" | "blocked on" => {
                    brief.mentioned.extend(items().into_iter().flat_map(names_in))
                }
                _ if buries_dependencies(line, &key, value) => {
                    let cause =
                        format!("line {}: write it on a line of its own, as `Blocked by: a, b`", line.number);
                    brief.faults.push((BLOCKED_BY, cause));
                }
                "status" if !value.is_empty() => brief.status(value, record.take()),
                "status" => brief.status(items().first().unwrap_or(&""), record.take()),
                "ui delivery role" | "uideliveryrole" => brief.role(line, items().join(", ")),
                "contract gate" | "required gate" | "requiredgate" => {
                    brief.ui.gate = Some(items().join(", "))
                }
                "contract refs" | "contract ref" | "contractrefs" => {
                    let refs = items().into_iter().filter(|item| !is_none(item));
                    brief.ui.refs.extend(refs.map(str::to_owned));
                }
                _ => {}
            }
        }
        if let Some(opened) = unclosed.filter(|opened| hides_dependencies(text, *opened)) {
            let cause = format!("line {opened}: a fence or comment that is never closed hides this header");
            brief.faults.push((BLOCKED_BY, cause));
        }
        brief
    }

    fn dependencies(&mut self, line: &Line, items: &[&str]) {
        let mut fault = |cause| self.faults.push((BLOCKED_BY, format!("line {}: {cause}", line.number)));
        match items {
            [] => fault("it names no goal; write None if there is none".to_owned()),
            [only] if is_none(only) => {}
            _ => {
                for item in items {
                    match goal_named(item) {
                        Some(goal) => self.after.push(goal),
                        None => fault(format!("{item:?} is not a goal id or a pointer file")),
                    }
                }
            }
        }
    }

    fn status(&mut self, value: &str, record: Option<Record>) {
        let without_remark = value.split(['(', ',', ';', '.', '—', ':']).next().unwrap_or_default();
        let state = words(without_remark);
        let says = |word| state.split(' ').next() == Some(word);
        match record {
            Some(Record { name, .. }) if says("open") => self.holds.push(format!("{name} is open")),
            _ if says("blocked") => self.holds.push("its status is blocked".to_owned()),
            _ => {}
        }
    }

    fn role(&mut self, line: &Line, role: String) {
        if self.ui.role.as_ref().is_some_and(|earlier| words(earlier) != words(&role)) {
            self.faults
                .push(("UI delivery role", format!("line {}: it contradicts an earlier one", line.number)));
        }
        self.ui.role = Some(role);
    }
}

/// A line of a brief as a title: short, and with no secret in it.
pub fn title_of(line: &str) -> String {
    one_line(&secret::redact(line.trim_end_matches(" #"))).chars().take(200).collect()
}

/// The key and the value of `Key: value`. A heading is a key whose value stands below it.
fn header(line: &Line) -> Option<(String, &str)> {
    line.field().or_else(|| line.heading.map(|_| (words(&line.text), "")))
}

/// The names that the parts of `db (for the schema) and auth.` start with.
fn names_in(text: &str) -> impl Iterator<Item = GoalId> {
    let parts = text.split([',', '&']).flat_map(|part| part.split(" and "));
    let first_words = parts.filter_map(|part| part.split_whitespace().next());
    first_words.filter_map(|word| goal_named(word.trim_matches(['`', '*', '"', '.', ':'])))
}

/// Whether this field holds a `Blocked by` that is dressed up, or shares its line with another header.
fn buries_dependencies(line: &Line, key: &str, value: &str) -> bool {
    let label = line.text.split(':').next().unwrap_or_default();
    let is_dressed_up =
        key.contains("blocked by") && key.split(' ').count() <= 3 && label.contains(['(', '<']);
    let mut before_colons = value.split(':').rev().skip(1);
    is_dressed_up || (is_header(key) && before_colons.any(|label| words(label).ends_with("blocked by")))
}

/// Whether the line opens a record and gives its status too, as `OPEN-1 Which? Status: OPEN` and a table's row do.
fn ends_as_open(line: &Line) -> bool {
    record_name(line).is_some()
        && (words(&line.text).ends_with(" status open")
            || line.text.split('|').skip(1).any(|cell| words(cell) == "open"))
}

/// Whether a `Blocked by:` line stands after line `opened`.
fn hides_dependencies(text: &str, opened: usize) -> bool {
    text.lines().skip(opened).any(|line| words(line).starts_with("blocked by"))
}

/// A header's comma-separated items, with those of the lines that carry it on.
fn listed<'a>(header: &'a Line, value: &'a str, following: &'a [Line]) -> Vec<&'a str> {
    let bracketed = value.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    let value = match bracketed.map(str::trim) {
        Some("") => "None",
        inner => inner.unwrap_or(value),
    };
    let (mut texts, mut above) = (vec![value], header);
    for line in following.iter().take_while(|line| line.heading.is_none()) {
        let indented = line.indent > header.indent;
        let in_list = line.item && (indented || (value.is_empty() && !header.item));
        let awaited = texts.last().is_some_and(|last| last.is_empty() || last.ends_with(','));
        let wrapped = line.number == above.number + 1 && (indented || (value.is_empty() && !line.item));
        let belongs = match line.field() {
            // An item may hold a colon, as a link does. No header is an item of another.
            Some((key, _)) => in_list && !is_header(&key),
            None => in_list || awaited || wrapped,
        };
        if !belongs {
            break;
        }
        texts.push(&line.text);
        above = line;
    }
    let items = texts.into_iter().flat_map(|text| text.split(','));
    let bare = items.map(|item| item.trim().trim_matches(['`', '"', '\'', '*']));
    bare.filter(|item| !item.is_empty()).collect()
}

fn is_header(key: &str) -> bool {
    let key = key.replace(' ', "");
    ["blockedby", "status", "uideliveryrole", "contractgate", "requiredgate", "contractref", "contractrefs"]
        .contains(&key.as_str())
}

fn is_none(item: &str) -> bool {
    let is_dash = item.chars().all(|c| "-–—".contains(c));
    is_dash || matches!(&*words(item), "none" | "n a" | "not applicable" | "none can start immediately")
}

/// The goal that `api`, `issues/api.md` or `[API](./api.md)` stands for.
pub fn goal_named(item: &str) -> Option<GoalId> {
    let link = item.strip_prefix('[').and_then(|link| link.strip_suffix(')')?.split_once("]("));
    // In `[a](a.md) [b](b.md)` the target would run on over the second link, and hold its bracket.
    let item = link.map_or(item, |(_, target)| target);
    let is_one_file =
        !item.contains([' ', '\t', ':', ';', '[', ']', '&', '+', '|']) && !item.contains(".md/");
    pointer_stem(item).filter(|_| is_one_file).unwrap_or(item).parse().ok()
}

/// The name of a Markdown file, without its folders and its extension.
pub fn pointer_stem(path: &str) -> Option<&str> {
    let (stem, extension) = path.rsplit(['/', '\\']).next()?.rsplit_once('.')?;
    ["md", "markdown"].iter().any(|known| known.eq_ignore_ascii_case(extension)).then_some(stem)
}

/// The record that `line` is part of, given that of the line before.
fn record_at<'a>(line: &'a Line, before: Option<Record<'a>>) -> Option<Record<'a>> {
    let name = record_name(line);
    if let Some(name) = name.filter(|name| name.to_ascii_uppercase().starts_with("OPEN-")) {
        return Some(Record { name, heading: line.heading });
    }
    before.filter(|record| match record.heading {
        Some(level) => line.heading.is_none_or(|lower| lower > level),
        None => line.heading.is_none() && name.is_none(),
    })
}

/// The name of the record that the line opens, such as `OPEN-3` or `ADR-12`, and not `open-ended`.
fn record_name(line: &Line) -> Option<&str> {
    let labelled = line.field().filter(|(key, _)| key == "id").map(|(_, name)| name);
    let text = labelled.unwrap_or(&line.text).trim_start_matches(['*', '`', '_', '[']);
    let name = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').next()?;
    let (kind, rest) = name.split_once('-').filter(|(kind, rest)| kind.len() > 1 && !rest.is_empty())?;
    let numbered = rest.starts_with(|c: char| c.is_ascii_digit()) && kind.eq_ignore_ascii_case("open");
    (numbered || kind.bytes().all(|b| b.is_ascii_uppercase())).then_some(name)
}
