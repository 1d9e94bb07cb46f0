//! Recognises settings files, such as `.env`, and reads their lines.

use super::tokens::is_placeholder;
use crate::{formats::pattern::pattern, model::path::RepoPath};

/// Whether the path names an environment file with real values, such as `.env.local`. A template such as
/// `.env.example` does not count.
pub fn is_environment_file(path: &RepoPath) -> bool {
    let name = String::from_utf8_lossy(path.name()).to_lowercase();
    let is_code_or_prose =
        [".js", ".mjs", ".cjs", ".ts", ".md"].iter().any(|extension| name.ends_with(extension));
    (name == ".env" || name.starts_with(".env.")) && !is_code_or_prose && !is_template(&name)
}

fn is_template(name: &str) -> bool {
    let template_words = ["example", "sample", "template", "dist", "defaults", "schema", "tpl", "tmpl"];
    name.split(['.', '_', '-']).any(|part| template_words.contains(&part))
}

/// Whether a file that `.worktreeinclude` copies may hold settings, judging by its path. Files in
/// installed packages and build output do not count.
pub fn is_settings_file(path: &RepoPath) -> bool {
    let settings_extensions =
        ["env", "json", "yaml", "yml", "toml", "ini", "cfg", "conf", "properties", "tfvars", "key", "txt"];
    // These words mark a settings file in any language, as in `local_settings.py` and `wp-config.php`.
    let settings_words = ["settings", "config", "secret", "credential", "local", "env"];
    let package_directories = [&b"node_modules"[..], b"site-packages", b"vendor", b"target"];

    let name = String::from_utf8_lossy(path.name()).to_lowercase();
    let extension = name.rsplit_once('.').map(|(_, extension)| extension);
    let has_settings_name = name.starts_with('.')
        || extension.is_none_or(|extension| settings_extensions.contains(&extension))
        || settings_words.iter().any(|word| name.contains(word));
    has_settings_name
        && !is_template(&name)
        && !path.ancestors().any(|directory| package_directories.contains(&directory.name()))
}

/// A line of a settings file that has a value.
pub struct SettingLine<'t> {
    /// The line number, counted from 1.
    pub number: usize,
    /// Empty if the line is only a value, as in a key file.
    pub name: &'t str,
    /// The value, without quotes or a trailing comment.
    pub value: &'t str,
}

/// The lines that have a value. Comments, empty values and placeholders are skipped.
pub fn setting_lines(text: &str) -> impl Iterator<Item = SettingLine<'_>> {
    (1..).zip(text.lines()).filter_map(|(number, line)| parse_line(number, line.trim()))
}

fn parse_line(number: usize, line: &str) -> Option<SettingLine<'_>> {
    if line.starts_with(['#', ';']) {
        return None;
    }
    let assignment = pattern!(
        r#"^((export\s+|-\s+)?["']?(?<name>[\w./@-]+|//\S+:_\w+)["']?\s*(=|:\s|:$|:"))?"#,
        r"\s*(?<value>.*)$",
    );
    let found = assignment.captures(line)?;
    let raw = found.name("value")?.as_str();
    let value = match raw.chars().next()? {
        quote @ ('"' | '\'' | '`') => raw[1..].split(quote).next()?,
        '#' => return None,
        _ => raw.split(" #").next()?.trim().trim_end_matches([',', '"']),
    };
    if value.is_empty() || is_placeholder(value.as_bytes()) {
        return None;
    }
    let name = found.name("name").map_or("", |name| name.as_str());
    Some(SettingLine { number, name, value })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn templates_are_no_environment_files() {
        for (name, wanted) in
            [(".env", true), ("a/.env.local", true), (".env.example", false), (".env.oauth_sample", false)]
        {
            assert_eq!(is_environment_file(&RepoPath::new(name)), wanted, "{name}");
        }
    }
}
