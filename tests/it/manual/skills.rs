//! Every command in the skills and in docs/agents.md is one that the program accepts.

use std::{fs, path::Path};

use clap::Parser;
use pulldown_cmark::{Event, Parser as Markdown};
use work_package::cli::Cli;

use crate::harness::read;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Passes each `work-package` command in `document` to the real argument parser. Returns how many there
/// were.
fn parse_commands(document: &str) -> usize {
    let mut count = 0;
    for event in Markdown::new_ext(document, pulldown_cmark::Options::ENABLE_TABLES) {
        let (Event::Code(code) | Event::Text(code)) = event else { continue };
        for line in code.replace("\\\n", " ").lines().filter(|line| line.starts_with("work-package ")) {
            let words = shlex::split(line).unwrap();
            for command in words.split(|word| word == "|").filter(|words| words[0] == "work-package") {
                Cli::try_parse_from(command).unwrap_or_else(|error| panic!("{line}\n{error}"));
                count += 1;
            }
        }
    }
    count
}

#[test]
fn every_skill_has_its_front_matter_and_real_commands() {
    let folders: Vec<_> = fs::read_dir(Path::new(ROOT).join(".agent/skills")).unwrap().flatten().collect();
    assert_eq!(folders.len(), 3);
    for folder in folders {
        let text = read(folder.path().join("SKILL.md"));
        let (front, body) = text.strip_prefix("---\n").and_then(|rest| rest.split_once("\n---\n")).unwrap();
        let front: serde_json::Value = serde_saphyr::from_str(front).unwrap();
        assert_eq!(front["name"].as_str(), folder.file_name().to_str());
        assert!((1..=1024).contains(&front["description"].as_str().unwrap().len()));
        assert!(parse_commands(body) >= 3);
    }
}

#[test]
fn the_manual_has_real_commands() {
    let pages = ["docs/agents.md", "docs/hosts.md"].map(|page| read(Path::new(ROOT).join(page)));
    assert!(parse_commands(&pages.concat()) >= 10);
}
