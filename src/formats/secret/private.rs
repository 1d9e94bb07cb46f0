//! Picks the values in a file of settings that are secrets, and leaves the ordinary ones.

use std::{collections::BTreeSet, sync::LazyLock};

use regex::Regex;

use super::{is_placeholder, settings::assignments};

/// The fewest characters of a secret that its name gives away.
const SHORTEST_NAMED: usize = 8;
/// The fewest characters of a secret that only its looks give away.
const SHORTEST_UNNAMED: usize = 16;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is fixed, and the tests use it")
}

/// The values in `text` that are named as a secret, are a URL's password, or look random.
pub fn private_values(text: &str) -> BTreeSet<String> {
    let mut values = BTreeSet::new();
    for (_, name, value) in assignments(text) {
        // A line with no name counts only if it is one long word, as in a key file.
        let is_one_word = value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=_-".contains(&byte));
        let is_structure = value.starts_with(['{', '[']) || is_expression(value);
        if (!name.is_empty() || is_one_word) && !is_structure && is_private(name, value) {
            values.insert(value.to_owned());
        }
    }
    for (name, value) in inner_pairs(text) {
        if names_a_secret(name) && is_private(name, value) {
            values.insert(value.to_owned());
        }
    }
    static LOGIN: LazyLock<Regex> = LazyLock::new(|| pattern(r#"://[^\s:/@"']*:([^\s"']+)@"#));
    for (_, [password]) in LOGIN.captures_iter(text).map(|found| found.extract()) {
        if is_private("password", password) {
            let decoded = percent_encoding::percent_decode_str(password).decode_utf8_lossy();
            values.extend([password.to_owned(), decoded.into_owned()]);
        }
    }
    values.retain(|value| !value.contains('\n'));
    values
}

/// Each name and value wherever it stands in a line: in compact JSON, a query, a connection string or a comment.
fn inner_pairs(text: &str) -> impl Iterator<Item = (&str, &str)> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r#"([\w.-]+)["']?[ \t]*(=>|=|:|["'],)[ \t]*"#));
    NAME.captures_iter(text).filter_map(|found| {
        let rest = &text[found.get(0)?.end()..];
        let value = match rest.chars().next()? {
            quote @ ('"' | '\'') => rest[1..].split([quote, '\n']).next()?,
            _ => rest.split(|c: char| c.is_whitespace() || ",;&}\"'".contains(c)).next()?,
        };
        (!is_expression(value)).then_some((found.get(1)?.as_str(), value))
    })
}

/// Whether the value is code that fetches the real one, as `os.environ["KEY"]` and `process.env.KEY` are.
fn is_expression(value: &str) -> bool {
    static CODE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"^[A-Za-z_.]+[(\[](["']|$)|^[A-Za-z_.]+\(.*\)$|\benv\.[A-Z_]+"#));
    CODE.is_match(value)
}

fn is_private(name: &str, value: &str) -> bool {
    let is_reference = value.starts_with('$') && !value.starts_with("$2") && !value.starts_with("$argon");
    if is_placeholder(value.as_bytes()) || is_reference {
        return false;
    }
    if !names_a_secret(name) {
        return value.len() >= SHORTEST_UNNAMED
            && !value.contains(' ')
            && !is_path(value)
            && looks_random(value);
    }
    let is_word = value.len() < SHORTEST_UNNAMED && value.bytes().all(|byte| byte.is_ascii_lowercase());
    let is_number = value.bytes().all(|byte| byte.is_ascii_digit() || b".-:".contains(&byte));
    // Only a password may be several words.
    let is_sentence = value.contains(' ') && !name.to_lowercase().contains("pass");
    let is_address = value.contains("://") && !looks_random(value);
    value.len() >= SHORTEST_NAMED && !(is_word || is_number || is_sentence || is_address || is_path(value))
}

/// `DB_PASSWORD` and `apiKey` do. `API_KEY_HEADER` and `KEYCLOAK_REALM` do not.
fn names_a_secret(name: &str) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i)(secret|token|pass(word|wd|phrase)?|pwd|key|credential|auth|salt|pepper)s?[_.-]?(base|value|[0-9]+)?$|(secret|password)[_.-]?(prod|production|staging|dev|test|old|new)$",
        )
    });
    NAME.is_match(name)
}

/// One in 64 keys in Base64 starts with a slash too, but a path's names are words.
fn is_path(value: &str) -> bool {
    value.starts_with("~/")
        || value.starts_with("./")
        || value.starts_with("../")
        || (value.starts_with('/') && (value.contains('.') || !looks_random(value)))
}

/// Whether letters and digits, or the two cases, alternate more than they do in names and versions.
fn looks_random(value: &str) -> bool {
    let alternates = |pair: &&[u8]| {
        let (first, second) = (pair[0], pair[1]);
        (first.is_ascii_digit() && second.is_ascii_alphabetic())
            || (first.is_ascii_alphabetic() && second.is_ascii_digit())
            || (first.is_ascii_lowercase() && second.is_ascii_uppercase())
    };
    let has_long_word = value.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| word.len() >= 24);
    has_long_word || value.as_bytes().windows(2).filter(alternates).count() >= 3
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_found_however_the_file_writes_it() {
        for (line, secret) in [
            ("export DB=\"postgres://app:Hunter2Hunter2@db/prod\" # main\r", "Hunter2Hunter2"),
            ("URL=redis://:p%40ssW0rd@cache", "p@ssW0rd"),
            ("SALT='s3cr3t-9x'", "s3cr3t-9x"),
            ("  \"apiToken\": \"t0k3n-value\",", "t0k3n-value"),
            ("//registry/:_authToken=0123abcd4567", "0123abcd4567"),
            ("q8Zr2mV7xK1pL9sD4fG6", "q8Zr2mV7xK1pL9sD4fG6"),
            ("ACCOUNT=550e8400-e29b-41d4-a716-446655440000", "550e8400-e29b-41d4-a716-446655440000"),
            ("SECRET_ACCESS_KEY=/Jq8rXUtnFEMI/K7MDENG/bPxRfiCY", "/Jq8rXUtnFEMI/K7MDENG/bPxRfiCY"),
            (r#"{"user":"app","password":"Js0nPw8xk2"}"#, "Js0nPw8xk2"),
            ("db: {user: app, password: F1owPw8xk2}", "F1owPw8xk2"),
            ("JDBC=jdbc:postgresql://db/x?user=a&password=plum-tree-47", "plum-tree-47"),
            ("CONNECTION=Server=db;Password=plum-tree-47;Pooling=true", "plum-tree-47"),
            ("define('DB_PASSWORD', 'plum-tree-47');", "plum-tree-47"),
            ("#OLD_SECRET=Old7Key3Vq9x", "Old7Key3Vq9x"),
            ("MAIL_PASSWORD=\"qwhd kzpv mnxr tbly\"", "qwhd kzpv mnxr tbly"),
        ] {
            assert!(private_values(line).contains(secret), "{line}: {:?}", private_values(line));
        }
    }

    #[test]
    fn short_and_ordinary_values_are_left_out() {
        let text = r#"DEBUG=true
            PORT=8080
            DB_PASSWORD=postgres
            API_KEY=your-api-key-here
            URL=http://localhost:3000/callback
            TOKEN=https://oauth2.googleapis.com/token
            TLS_KEY=/etc/ssl/private/site2024.key
            APP_NAME=shopfront-web-application
            TZ=America/Los_Angeles
            IMAGE=postgres:16.2-alpine
            SENDER=noreply@shopfront.invalid
            API_KEY_HEADER=X-Api-Key
            TOKEN_EXPIRY=15minutes
            OTHER_KEY=${API_KEY}
            SECRET_KEY = os.environ["SECRET_KEY"]
            password: process.env.DB_PASSWORD,"#;
        assert_eq!(private_values(text), BTreeSet::new());
    }
}
