//! The outcomes of `pool` and `doctor`.

use super::text::{GOOD, Render, Text, WARN, human_size};
use crate::{
    model::text::counted,
    ops::{
        doctor::{Diagnosis, HostCheck},
        pool::Pooled,
    },
};

impl Render for Pooled {
    fn render(&self, text: &mut Text) {
        text.line(format!(
            "{} in {}; `clean` keeps up to {}",
            counted(self.spares.len(), "spare"),
            human_size(self.bytes),
            self.limit
        ));
        for spare in &self.spares {
            text.field(&human_size(spare.bytes).to_string(), spare.path.display());
        }
    }
}

impl Render for Diagnosis {
    fn render(&self, text: &mut Text) {
        match &self.removed_run {
            Some(run) => text.line(format!("Run {run} is removed")),
            None if self.healthy => text.put(GOOD, "Nothing is wrong").line(""),
            None => text.put(WARN, counted(self.problems.len(), "problem")).line(""),
        };
        text.fields("problems", &self.problems);
        text.fields("repaired", self.repaired.iter().map(|problem| &problem.message));
        text.fields("set aside", self.rescued_paths.iter().map(|path| path.display()));
        for used in &self.disk_use {
            text.field(
                used.kind,
                format!("{:>10}  {}", human_size(used.bytes).to_string(), used.path.display()),
            );
        }
        let describe_host = |host: &HostCheck| match &host.path {
            Some(path) => format!("{} is at {}", host.name, path.display()),
            None => format!("{} is not installed (npm install --global {})", host.name, host.package),
        };
        text.fields("hosts", self.hosts.iter().map(describe_host));
        if let Some(confinement) = &self.confinement {
            text.field("sandbox", confinement.cause.as_deref().unwrap_or("confinement works"));
            for remedy in &confinement.remedies {
                text.field("remedy", format!("{}:", remedy.when)).field("", format!("  {}", remedy.command));
            }
        }
    }
}
