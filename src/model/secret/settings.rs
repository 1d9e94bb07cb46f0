//! Reads files of settings, such as `.env`, for the values that are secrets.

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
    let packages = [&b"node_modules"[..], b"site-packages", b"vendor", b"target"];
    (name.starts_with('.') || extension.is_none_or(|extension| kinds.contains(&extension)))
        && !is_template(&name)
        && !path.ancestors().any(|above| packages.contains(&above.name()))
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

/// The values in a file of settings that are neither short nor ordinary.
pub fn private_values(text: &str) -> Vec<&str> {
    let mut values = Vec::new();
    for (_, name, value) in assignments(text) {
        let password =
            || value.split_once("://")?.1.rsplit_once('@')?.0.split_once(':').map(|(_, word)| word);
        let name = name.to_lowercase();
        let is_named_secret = ["secret", "token", "pass", "key", "credential", "auth", "salt"]
            .iter()
            .any(|word| name.contains(word));
        match password() {
            Some(password) if !is_ordinary(password, 8) => values.extend([value, password]),
            _ if is_ordinary(value, if is_named_secret { 8 } else { 16 }) => {}
            // A line with no name counts only if it is one long word, as in a key file.
            _ if name.is_empty()
                && !value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=_-".contains(&byte)) => {}
            _ => values.push(value),
        }
    }
    values
}

/// Whether the value is shorter than `least`, or is a number, a word, a sentence, a path or an address on this machine.
fn is_ordinary(value: &str, least: usize) -> bool {
    let is_word = value.len() < 16 && value.bytes().all(|byte| byte.is_ascii_lowercase());
    value.len() < least
        || is_word
        || value.bytes().all(|byte| byte.is_ascii_digit() || b".-:".contains(&byte))
        || value.starts_with(['/', '.', '~', '$', '{', '['])
        || value.contains(' ')
        || ["localhost", "127.0.0.1", "0.0.0.0"].iter().any(|host| value.contains(host))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_long_and_unusual_values_are_private() {
        let text = "# KEY=commented-out-value-1\nDEBUG=true\nPORT=8080\nNODE_ENV=development\nDB_PASSWORD=postgres\n\
            URL=http://localhost:3000/callback\nDATA=/var/lib/application/data\nAPI_KEY=your-api-key-here\n\
            export DB=\"postgres://app:Hunter2Hunter2@db/prod\" # main\r\nSALT='s3cr3t-9x'\n  \"apiToken\": \"t0k3n-value\",\n\
            //registry/:_authToken=0123abcd4567\nq8Zr2mV7xK1pL9sD4fG6\n";
        let wanted = [
            "postgres://app:Hunter2Hunter2@db/prod",
            "Hunter2Hunter2",
            "s3cr3t-9x",
            "t0k3n-value",
            "0123abcd4567",
            "q8Zr2mV7xK1pL9sD4fG6",
        ];
        assert_eq!(private_values(text), wanted);
    }

    #[test]
    fn templates_are_no_environment_files() {
        for (name, wanted) in
            [(".env", true), ("a/.env.local", true), (".env.example", false), (".env.oauth_sample", false)]
        {
            assert_eq!(is_environment_file(&RepoPath::new(name)), wanted, "{name}");
        }
    }
}
