//! What a brief says of its own goal: its title and, in an issue pointer, its header lines.

use super::{
    ids::GoalId,
    markdown::{self, Line, words},
    secret,
    text::one_line,
    ui::UiFields,
};

/// What a brief declares. Plain prose declares only a title.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Brief {
    /// Its first heading, or else its first line.
    pub title: String,
    /// The goals after `Blocked by:`.
    pub after: Vec<GoalId>,
    /// Why the brief says that the goal cannot start.
    pub holds: Vec<String>,
    /// Its UI delivery headers.
    pub ui: UiFields,
    /// Headers that were not understood, as `(header, cause)`.
    pub faults: Vec<(&'static str, String)>,
}

const BLOCKED_BY: &str = "Blocked by";

impl Brief {
    /// Reads a brief.
    pub fn parse(text: &str) -> Self {
        let (lines, _) = markdown::lines(text);
        let title = lines.iter().find(|line| line.heading.is_some()).or(lines.first());
        let title = title.map(|line| one_line(&secret::redact(line.text.trim_end_matches(" #"))));
        let mut brief =
            Self { title: title.unwrap_or_default().chars().take(200).collect(), ..Self::default() };
        let mut record = None;
        for (at, line) in lines.iter().enumerate() {
            let named = record_name(line);
            if named.is_some() || line.heading.is_some() {
                record = named.filter(|name| name.starts_with("OPEN-"));
            }
            let heading = line.heading.map(|_| (words(&line.text), ""));
            let Some((key, value)) = line.field().or(heading) else { continue };
            let state = words(value.split(['(', ',', ';', '.', '—', ':']).next().unwrap_or_default());
            let plain = value.trim_matches('`').to_owned();
            match (key.as_str(), record) {
                ("blocked by" | "blockedby", _) => {
                    brief.dependencies(line, &listed(line, value, &lines[at + 1..]))
                }
                ("status", Some(name)) if state == "open" => brief.holds.push(format!("{name} is open")),
                ("status", None)
                    if state == "blocked"
                        || state.starts_with("blocked by")
                        || state.starts_with("blocked on") =>
                {
                    brief.holds.push("its status is blocked".to_owned());
                }
                ("ui delivery role", _) => brief.ui.role = Some(plain),
                ("contract gate" | "required gate", _) => brief.ui.gate = Some(plain),
                ("contract refs" | "contract ref", _) => {
                    let refs = listed(line, value, &lines[at + 1..]);
                    brief.ui.refs.extend(refs.into_iter().filter(|item| !is_none(item)).map(str::to_owned));
                }
                _ => {}
            }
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
}

/// A header's comma-separated items. They may go on after a last comma, or stand in a list below.
fn listed<'a>(header: &Line, value: &'a str, following: &'a [Line]) -> Vec<&'a str> {
    let mut texts = vec![value];
    for line in following.iter().take_while(|line| line.heading.is_none()) {
        let in_list = line.item && (line.indent > header.indent || (value.is_empty() && !header.item));
        let goes_on = texts.last().is_some_and(|last| last.is_empty() || last.ends_with(','));
        if line
            .field()
            .is_some_and(|(key, _)| key == "blocked by" || key.starts_with("contract ref") || !in_list)
            || !(in_list || goes_on)
        {
            break;
        }
        texts.push(&line.text);
    }
    let items = texts.into_iter().flat_map(|text| text.split(','));
    items
        .map(|item| item.trim().trim_matches(['`', '"', '\'', '*']))
        .filter(|item| !item.is_empty())
        .collect()
}

fn is_none(item: &str) -> bool {
    let said = words(item);
    matches!(&*said, "" | "none" | "n a" | "not applicable" | "none can start immediately")
}

/// The goal that `api`, `issues/api.md` or `[API](./api.md)` stands for.
pub fn goal_named(item: &str) -> Option<GoalId> {
    let link = item.strip_prefix('[').and_then(|link| link.strip_suffix(')')?.split_once("]("));
    let item = link.map_or(item, |(_, target)| target);
    match item.rsplit_once('.') {
        Some((file, extension)) if is_markdown(extension) && !file.contains([' ', ':']) => {
            file.rsplit(['/', '\\']).next()?.parse().ok()
        }
        _ => item.parse().ok(),
    }
}

/// Whether a file with this extension is an issue pointer.
pub fn is_markdown(extension: &str) -> bool {
    ["md", "markdown"].iter().any(|known| known.eq_ignore_ascii_case(extension))
}

/// The name of the record that the line opens, such as `OPEN-3` or `ADR-12`.
fn record_name(line: &Line) -> Option<&str> {
    let text = line.text.trim_start_matches(['*', '`', '_']);
    let text = text.strip_prefix("ID:").map_or(text, |rest| rest.trim_start_matches(['*', '`', ' ']));
    let name = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').next()?;
    let (kind, rest) = name.split_once('-')?;
    (!rest.is_empty() && kind.len() > 1 && kind.bytes().all(|b| b.is_ascii_uppercase())).then_some(name)
}
