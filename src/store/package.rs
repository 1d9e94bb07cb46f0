//! One goal's package, with the changes that are not yet sealed.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use jiff::Timestamp;
use serde_json::Value;

use crate::{
    Code, Error, Result,
    formats::secret,
    model::{
        event::Event,
        files,
        goal::Goal,
        ids::{Actor, Digest},
        journal::{self, Entry},
        limits,
    },
    os::disk,
};

/// Who makes a change, and when.
#[derive(Clone)]
pub struct Author {
    pub actor: Option<Actor>,
    pub clock: fn() -> Timestamp,
}

impl Author {
    /// The journal entry for `event`. Journals are sealed whole, so one with a secret is refused.
    pub fn entry<E: serde::Serialize>(&self, event: E, files: BTreeMap<String, Digest>) -> Result<Entry<E>> {
        let entry =
            Entry { v: journal::VERSION, at: (self.clock)(), actor: self.actor.clone(), event, files };
        let line = entry.to_line();
        // A value from an included file may also be a path or a name, so only free text is searched for those.
        if secret::has_known_form(line.as_bytes())
            || has_secret_in_free_text(&serde_json::json!(entry), false)
        {
            let hint = "Leave the value out. A command can read it from the environment.";
            return Err(Error::new(
                Code::Secret,
                "the text given holds a secret, and would be on the record for good",
                hint,
            ));
        }
        Ok(entry)
    }
}

/// Whether any text that a person typed holds a secret. `is_free_text` says that all of `field` is such text.
fn has_secret_in_free_text(field: &Value, is_free_text: bool) -> bool {
    const FREE_TEXT: [&str; 6] = ["text", "title", "reason", "next", "verification", "verify"];
    match field {
        Value::String(text) => is_free_text && secret::is_in(text.as_bytes()),
        Value::Array(items) => items.iter().any(|item| has_secret_in_free_text(item, is_free_text)),
        Value::Object(fields) => fields.iter().any(|(key, field)| {
            has_secret_in_free_text(field, is_free_text || FREE_TEXT.contains(&key.as_str()))
        }),
        _ => false,
    }
}

/// A goal with its journal and its directory.
pub struct Package {
    pub goal: Goal,
    pub entries: Vec<Entry<Event>>,
    pub dir: PathBuf,
    /// How many of the entries are sealed.
    pub(super) sealed: usize,
    /// The files that the entries after those bring.
    pub(super) contents: BTreeMap<String, (Digest, Arc<Vec<u8>>)>,
    /// The files that the next entry brings.
    attached: BTreeMap<String, Digest>,
}

impl Package {
    pub(super) fn fold(mut goal: Goal, dir: PathBuf, entries: Vec<Entry<Event>>) -> Result<Self> {
        entries.iter().try_for_each(|entry| goal.apply(entry))?;
        Ok(Self {
            goal,
            sealed: entries.len(),
            entries,
            dir,
            contents: BTreeMap::new(),
            attached: BTreeMap::new(),
        })
    }

    /// Whether it has events that are not sealed.
    pub fn is_changed(&self) -> bool {
        self.entries.len() > self.sealed
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    /// The most bytes that one of its files can have been given. Only patches have no limit.
    pub fn largest(&self, name: &str) -> u64 {
        if name.ends_with("patch") { u64::MAX } else { limits::EVIDENCE.most }
    }

    pub fn round_path(&self, round: usize, name: &str) -> PathBuf {
        self.path(&files::round_file(round, name))
    }

    /// Adds a file, under each of `names`, with the next event.
    pub fn attach(&mut self, names: &[&str], bytes: impl Into<Vec<u8>>) -> Digest {
        let bytes = Arc::new(bytes.into());
        let digest = Digest::of(&**bytes);
        for name in names {
            self.attached.insert((*name).to_owned(), digest.clone());
            self.contents.insert((*name).to_owned(), (digest.clone(), bytes.clone()));
        }
        digest
    }

    /// Adds the scope file with the next event.
    pub fn attach_scope(&mut self, scope: &crate::model::scope::Scope) {
        self.attach(&[files::PATHS], format!("{:#}\n", serde_json::json!(scope)));
    }

    /// The worker's report as it stands. One that is gone is empty.
    pub fn report(&self) -> Result<Vec<u8>> {
        self.form(files::REPORT, limits::REPORT).map(Option::unwrap_or_default)
    }

    /// A form as it stands. A link in its place is not followed: that would seal a file from anywhere.
    pub fn form(&self, name: &str, limit: limits::Limit) -> Result<Option<Vec<u8>>> {
        let path = self.path(name);
        if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
            return Err(Error::tampered(format!("{} is not a regular file", path.display()))
                .with_hint("Put a regular file in its place."));
        }
        disk::read_within(&path, limit)
    }

    /// Adds an event. It takes the report along if that has changed, so that no cleanup loses it.
    pub fn record(&mut self, author: &Author, event: Event) -> Result<()> {
        if self.sealed > 0
            && let Ok(Some(report)) = self.form(files::REPORT, limits::REPORT)
            && self.goal.files.get(files::REPORT) != Some(&Digest::of(&report))
        {
            self.attach(&[files::REPORT], report);
        }
        let entry = author.entry(event, std::mem::take(&mut self.attached))?;
        self.goal.apply(&entry)?;
        self.entries.push(entry);
        Ok(())
    }
}
