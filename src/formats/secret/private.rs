//! Decides which values in a settings file are secrets, and which are ordinary settings.

use std::collections::BTreeSet;

use super::{
    settings::{SettingLine, setting_lines},
    tokens::is_placeholder,
};
use crate::formats::pattern::pattern;

/// The minimum length of a secret whose name marks it as one, such as the value of `DB_PASSWORD`.
const MIN_LENGTH_WITH_SECRET_NAME: usize = 8;
/// The minimum length of a secret that is recognised only because it looks random.
const MIN_RANDOM_LENGTH: usize = 16;

/// The secrets in a settings file: values with a name like `PASSWORD`, passwords in URLs, and values that
/// look random.
pub fn secret_values(text: &str) -> BTreeSet<String> {
    let mut values = BTreeSet::new();
    for SettingLine { name, value, .. } in setting_lines(text) {
        // A line with no name counts only if it is one long word, as in a key file.
        let is_one_word = value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=_-".contains(&byte));
        let is_code = value.starts_with(['{', '[']) || is_expression(value);
        if (!name.is_empty() || is_one_word) && !is_code && is_secret_value(name, value) {
            values.insert(value.to_owned());
        }
    }
    for (name, value) in embedded_pairs(text) {
        if is_secret_name(name) && is_secret_value(name, value) {
            values.insert(value.to_owned());
        }
    }
    for url in pattern!(r#"://[^\s:/@"']*:([^\s"']+)@"#).captures_iter(text) {
        let password = &url[1];
        if is_secret_value("password", password) {
            let decoded = percent_encoding::percent_decode_str(password).decode_utf8_lossy();
            values.extend([password.to_owned(), decoded.into_owned()]);
        }
    }
    // The values are stored one to a line.
    values.retain(|value| !value.contains('\n'));
    values
}

/// Finds `(name, value)` pairs anywhere in a line: in compact JSON, a URL's query, a connection string or
/// a comment.
fn embedded_pairs(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let name_and_separator = pattern!(r#"([\w.-]+)["']?[ \t]*(=>|=|:|["'],)[ \t]*"#);
    name_and_separator.captures_iter(text).filter_map(|found| {
        let name = found.get(1)?.as_str();
        let rest = &text[found.get(0)?.end()..];
        let value = match rest.chars().next()? {
            quote @ ('"' | '\'') => rest[1..].split([quote, '\n']).next()?,
            _ => rest.split(|c: char| c.is_whitespace() || ",;&}\"'".contains(c)).next()?,
        };
        if is_expression(value) { None } else { Some((name, value)) }
    })
}

/// Whether the value is code that fetches the real value, such as `os.environ["KEY"]` or `process.env.KEY`.
fn is_expression(value: &str) -> bool {
    pattern!(r#"^[A-Za-z_.]+[(\[](["']|$)|^[A-Za-z_.]+\(.*\)$|\benv\.[A-Z_]+"#).is_match(value)
}

fn is_secret_value(name: &str, value: &str) -> bool {
    // `$KEY` refers to a variable, but bcrypt and Argon2 hashes start with `$` too.
    let is_variable = value.starts_with('$') && !value.starts_with("$2") && !value.starts_with("$argon");
    if is_placeholder(value.as_bytes()) || is_variable {
        return false;
    }
    if !is_secret_name(name) {
        return value.len() >= MIN_RANDOM_LENGTH
            && !value.contains(' ')
            && !is_path(value)
            && looks_random(value);
    }
    let is_word = value.len() < MIN_RANDOM_LENGTH && value.bytes().all(|byte| byte.is_ascii_lowercase());
    let is_number = value.bytes().all(|byte| byte.is_ascii_digit() || b".-:".contains(&byte));
    // Among secrets, only a password or passphrase may have several words.
    let is_sentence = value.contains(' ') && !name.to_lowercase().contains("pass");
    let is_url = value.contains("://") && !looks_random(value);
    let is_ordinary = is_word || is_number || is_sentence || is_url || is_path(value);
    value.len() >= MIN_LENGTH_WITH_SECRET_NAME && !is_ordinary
}

/// Whether the name is that of a secret. `DB_PASSWORD` and `apiKey` are. `API_KEY_HEADER` and
/// `KEYCLOAK_REALM` are not, because the telling word must come at the end.
fn is_secret_name(name: &str) -> bool {
    pattern!(
        r"(?i)(secret|token|pass(word|wd|phrase)?|pwd|key|credential|auth|salt|pepper)s?[_.-]?(base|value|[0-9]+)?$",
        r"|(secret|password)[_.-]?(prod|production|staging|dev|test|old|new)$",
    )
    .is_match(name)
}

/// Whether the value is a file's path. One Base64 key in 64 also starts with a slash, so an absolute path
/// must have a dot or be made of words.
fn is_path(value: &str) -> bool {
    value.starts_with("~/")
        || value.starts_with("./")
        || value.starts_with("../")
        || (value.starts_with('/') && (value.contains('.') || !looks_random(value)))
}

/// Whether the value has a very long word, or switches between letters and digits, or from lower to upper
/// case, more often than names and version numbers do.
fn looks_random(value: &str) -> bool {
    let is_switch = |pair: &&[u8]| {
        (pair[0].is_ascii_digit() && pair[1].is_ascii_alphabetic())
            || (pair[0].is_ascii_alphabetic() && pair[1].is_ascii_digit())
            || (pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
    };
    let has_long_word = value.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| word.len() >= 24);
    has_long_word || value.as_bytes().windows(2).filter(is_switch).count() >= 3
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
            assert!(secret_values(line).contains(secret), "{line}: {:?}", secret_values(line));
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
        assert_eq!(secret_values(text), BTreeSet::new());
    }
}
