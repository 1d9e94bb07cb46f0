//! Recognises files of settings, such as `.env`, and reads their lines.

use std::sync::LazyLock;

use regex::Regex;

use super::is_placeholder;
use crate::model::path::RepoPath;

/// Whether the name is that of an environment file with real values, and not of a template for one.
pub fn is_environment_file(path: &RepoPath) -> bool {
    let name = String::from_utf8_lossy(path.name()).to_lowercase();
    let is_code = ["js", "mjs", "cjs", "ts", "md"].iter().any(|ending| name.ends_with(&format!(".{ending}")));
    (name == ".env" || name.starts_with(".env.")) && !is_code && !is_template(&name)
}

fn is_template(name: &str) -> bool {
    let marks = ["example", "sample", "template", "dist", "defaults", "schema", "tpl", "tmpl"];
    name.split(['.', '_', '-']).any(|part| marks.contains(&part))
}

/// Whether a file that `.worktreeinclude` copies may hold settings. Installed packages are left out.
pub fn holds_settings(path: &RepoPath) -> bool {
    let name = String::from_utf8_lossy(path.name()).to_lowercase();
    let extension = name.rsplit_once('.').map(|(_, extension)| extension);
    let kinds =
        ["env", "json", "yaml", "yml", "toml", "ini", "cfg", "conf", "properties", "tfvars", "key", "txt"];
    // These make a file one of settings in any language, as in `local_settings.py` and `wp-config.php`.
    let words = ["settings", "config", "secret", "credential", "local", "env"];
    let packages = [&b"node_modules"[..], b"site-packages", b"vendor", b"target"];
    let is_settings = name.starts_with('.')
        || extension.is_none_or(|extension| kinds.contains(&extension))
        || words.iter().any(|word| name.contains(word));
    is_settings && !is_template(&name) && !path.ancestors().any(|above| packages.contains(&above.name()))
}

/// Each line that gives a value: its number, its name if it has one, and the value without quotes.
pub fn assignments(text: &str) -> impl Iterator<Item = (usize, &str, &str)> {
    static LINE: LazyLock<Regex> = LazyLock::new(|| {
        let name = r#"((export\s+|-\s+)?["']?(?<name>[\w./@-]+|//\S+:_\w+)["']?\s*(=|:\s|:$|:"))?"#;
        Regex::new(&format!(r"^{name}\s*(?<value>.*)$")).expect("the pattern is fixed, and the tests use it")
    });
    (1..).zip(text.lines()).filter_map(|(number, line)| {
        let found = LINE.captures(Some(line.trim()).filter(|line| !line.starts_with(['#', ';']))?)?;
        let raw = found.name("value")?.as_str();
        let value = match raw.chars().next()? {
            quote @ ('"' | '\'' | '`') => raw[1..].split(quote).next()?,
            '#' => "",
            _ => raw.split(" #").next()?.trim().trim_end_matches([',', '"']),
        };
        let name = found.name("name").map_or("", |name| name.as_str());
        (!value.is_empty() && !is_placeholder(value.as_bytes())).then_some((number, name, value))
    })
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
