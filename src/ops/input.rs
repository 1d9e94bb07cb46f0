//! Files and arguments that several verbs take.

use std::{fs::File, path::Path};

use super::Context;
use crate::{
    Code, Error, Result,
    error::IoContext,
    formats::encoding,
    model::{
        event::Spec,
        ids::{Branch, GoalId, ObjectId, RunId},
        limits::{self, Limit},
        path::RepoPath,
        policy::{Policy, PolicyKeys},
        scope::Scope,
        tree::Mode,
    },
    os::disk,
};

impl Context {
    /// A file that the caller names.
    pub(crate) fn read(&self, path: &Path, limit: Limit) -> Result<Vec<u8>> {
        let read = File::open(self.dir.join(path))
            .with_path(path)
            .and_then(|file| disk::read_opened(file, path, limit));
        read.map_err(|error| match error.code() {
            Code::Io => error.with_code(Code::BadInput).with_hint(format!(
                "Name a file that can be read. A relative path starts from {}.",
                self.dir.display()
            )),
            _ => error,
        })
    }

    pub(crate) fn read_text(&self, path: &Path, limit: Limit) -> Result<String> {
        encoding::decode(&self.read(path, limit)?).map_err(|error| error.about(path.display()))
    }

    pub(crate) fn read_brief(&self, path: &Path) -> Result<String> {
        let brief = Some(self.read_text(path, limits::BRIEF)?).filter(|text| !text.trim().is_empty());
        brief.ok_or_else(|| {
            Error::new(
                Code::BadInput,
                format!("{}: the brief is empty", path.display()),
                "Say in it what the worker is to do.",
            )
        })
    }

    /// The entries of a scope file, if there is one, and `more`.
    pub(crate) fn scope_entries(&self, file: Option<&Path>, more: &[String]) -> Result<Vec<String>> {
        let read = |path: &Path| {
            Scope::entries_from_json(&self.read_text(path, limits::SCOPE_FILE)?)
                .map_err(|error| error.about(path.display()))
        };
        Ok([&file.map(read).transpose()?.unwrap_or_default(), more].concat())
    }

    /// What the repository and the configuration give every new goal.
    pub(crate) fn spec_defaults(&self, onto: Option<Branch>, policy: &PolicyKeys) -> Result<Spec> {
        let head = match self.scheduler()?.filter(|_| self.owner.is_some()) {
            Some(scheduler) => scheduler.head()?,
            None => self.repo.head()?,
        };
        let onto_tip = onto.as_ref().map(|branch| self.repo.tip(branch)).transpose()?.flatten();

        let commit = head.commit.or(onto_tip).ok_or_else(|| {
            Error::new(
                Code::NoCommit,
                "the branch has no commit yet",
                "Make a first commit, then repeat the command.",
            )
        })?;
        let config = self.config()?;
        let policy = Policy::resolve(&[&config.policy, policy])
            .map_err(|cause| Error::new(Code::BadConfig, cause, "Set it under `policy`."))?;
        Ok(Spec {
            target: onto.or(head.branch),
            created_at_commit: Some(commit),
            default_verify: config.verify.clone(),
            policy,
            ..Spec::default()
        })
    }

    /// Refuses a run id that differs from another only in case: on some file systems they are one directory.
    pub(crate) fn check_run_case(&self, run: &RunId) -> Result<()> {
        let twin = self
            .store()
            .runs()?
            .into_iter()
            .find(|other| other != run && other.as_str().eq_ignore_ascii_case(run.as_str()));
        twin.map_or(Ok(()), |twin| Err(case_twin(run.as_str(), twin.as_str())))
    }

    /// Refuses a target that git cannot make, and warns if it may be meant as the remote's.
    pub(crate) fn check_target(&self, branch: &Branch) -> Result<()> {
        if self.repo.tip(branch)?.is_some() {
            return Ok(());
        }
        let head = self.repo.head()?.commit;
        if let Some(other) = self.repo.branch_above(branch)?.or(self.repo.branch_below(branch)?) {
            let cause = format!("the branch {other} exists, so {branch} cannot be made");
            return Err(Error::usage(cause, "Name another with --onto."));
        }
        if self.repo.reference(&format!("refs/remotes/origin/{branch}"))?.is_some_and(|tip| Some(tip) != head)
        {
            self.progress().warn(&format!("there is no local branch {branch}, so it will be made from HEAD; to build on origin/{branch}, run `git branch {branch} origin/{branch}` first"));
        }
        Ok(())
    }

    /// Warns of each entry that names nothing in `tree`, and nearly names something.
    pub(crate) fn warn_of_near_misses<'a>(
        &self,
        tree: ObjectId,
        entries: impl IntoIterator<Item = &'a String>,
    ) -> Result<()> {
        const MOST: usize = 500;
        for entry in entries.into_iter().take(MOST) {
            let plain =
                entry.trim_start_matches('!').split('/').take_while(|part| !part.contains(['*', '?', '{']));
            if let Some(meant) = self.near_miss(tree, &plain.collect::<Vec<_>>())? {
                self.progress()
                    .warn(&format!("scope entry `{entry}` matches nothing yet; did you mean `{meant}`?"));
            }
        }
        Ok(())
    }

    fn near_miss(&self, tree: ObjectId, parts: &[&str]) -> Result<Option<RepoPath>> {
        let exists = |path: &RepoPath| self.repo.node_at(tree, path).is_ok_and(|node| node.is_some());
        let path = RepoPath::new(parts.join("/"));
        if exists(&path) {
            return Ok(None);
        }
        let known = path.ancestors().take_while(exists).count();
        let (directory, wanted) = (RepoPath::new(parts[..known].join("/")), parts[known].to_lowercase());
        let folder = self.repo.node_at(tree, &directory)?.filter(|node| node.mode == Mode::Tree);
        let names =
            folder.map(|node| self.repo.entries(node.id)).transpose()?.unwrap_or_default().into_keys();
        // `a.txt` beside `b.txt`, or `002.sql` beside `001.sql`, is a new file and no slip.
        let letters = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "");
        let slips = usize::from(wanted.split('.').next().is_some_and(|stem| stem.len() >= 3));
        let near = |name: &str| {
            name == wanted
                || (name.chars().count().abs_diff(wanted.chars().count()) <= slips
                    && letters(name) != letters(&wanted)
                    && strsim::damerau_levenshtein(name, &wanted) <= slips)
        };
        let respelled = names.filter(|name| near(&name.to_string().to_lowercase()));
        let respelled = respelled
            .map(|name| parts[known + 1..].iter().fold(directory.join(name), |path, part| path.join(part)));
        let from_here = self.repo.here.iter().map(|here| RepoPath::of(&self.dir.join(&path), &here.dir));
        // `src,docs` is two entries typed as one.
        let first_of_several =
            parts.join("/").split_once([',', ' ', ';']).map(|(first, _)| RepoPath::new(first));
        let mut guesses: Vec<_> = respelled.chain(from_here).chain(first_of_several).collect();
        guesses.retain(|guess| {
            exists(guess)
                || (known + 1 < parts.len() && guess.parent() != path.parent() && exists(&guess.parent()))
        });
        Ok(guesses.into_iter().next())
    }
}

pub(crate) fn case_twin(id: &str, twin: &str) -> Error {
    Error::usage(format!("{id} differs from {twin} only in case"), "Choose an id that differs in more.")
}

pub(crate) fn find_twin(id: &GoalId, mut others: impl Iterator<Item = GoalId>) -> Option<GoalId> {
    others.find(|other| other != id && other.as_str().eq_ignore_ascii_case(id.as_str()))
}

/// Text that the caller may leave out, but not leave blank.
pub(crate) fn non_blank(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.trim().is_empty())
}

/// The `--reason` of a change that needs one.
pub(crate) fn reason(text: Option<String>, what: &str) -> Result<String> {
    non_blank(text).ok_or_else(|| {
        Error::usage(format!("{what} needs a reason"), "Pass --reason TEXT. It goes on the record.")
    })
}
