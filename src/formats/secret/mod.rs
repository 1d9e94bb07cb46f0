//! Finds secrets: private keys and provider tokens by their form, and the values of environment files.

mod included;
mod private;
mod settings;

use std::{collections::HashSet, fmt, ops::Range, sync::LazyLock};

use aho_corasick::AhoCorasick;
use bstr::ByteSlice;
use serde::Serialize;

use super::encoding::{decode_lossy, line_at};
use crate::model::{ids::Digest, path::RepoPath};

pub use self::{
    included::learn,
    private::private_values,
    settings::{holds_settings, is_environment_file},
};

/// A secret that a change adds. Its value is kept nowhere.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Secret {
    /// The file.
    pub path: RepoPath,
    /// Its line, or 1 where the whole file is the secret.
    pub line: usize,
    /// What it looks like.
    pub kind: &'static str,
    /// Stands for this value in this file, so that allowing it allows no other.
    #[serde(skip)]
    pub fingerprint: Digest,
}

impl fmt::Display for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.path, self.line, self.kind)
    }
}

/// A kind of token: its prefixes, the punctuation in its body, and the body's least length.
struct Form(&'static str, &'static [&'static str], &'static [u8], usize);

const PRIVATE_KEY: &str = "private key";
const FORMS: &[Form] = &[
    Form(PRIVATE_KEY, &["-----BEGIN "], b"", 0),
    Form("PuTTY private key", &["Private-MAC: "], b"", 40),
    Form("age private key", &["AGE-SECRET-KEY-1", "AGE-SECRET-KEY-PQ-1"], b"", 58),
    Form("GitHub token", &["ghp_", "gho_", "ghu_", "ghr_"], b"", 36),
    Form("GitHub token", &["ghs_"], b"_-.", 36),
    Form("GitHub token", &["github_pat_"], b"_", 50),
    Form(
        "GitLab token",
        &[
            "glpat-", "glrt-", "glrtr-", "gldt-", "glptt-", "gloas-", "glagent-", "glcbt-", "glft-",
            "glimt-", "glsoat-", "glffct-", "glwt-",
        ],
        b"_-.",
        20,
    ),
    Form("AWS access key", &["AKIA", "ASIA"], b"", 16),
    Form("AWS Bedrock key", &["ABSKQmVkcm9ja0FQSUtleS", "bedrock-api-key-YmVkcm9jay"], b"+/=", 60),
    Form("Google API key", &["AIza"], b"_-", 35),
    Form("Google API key", &["AQ.A"], b"_-", 45),
    Form("Google access token", &["ya29."], b"_-.", 60),
    Form("Google OAuth secret", &["GOCSPX-"], b"_-", 28),
    Form("Slack token", &["xoxb-", "xoxp-", "xoxa-", "xoxs-", "xoxe-", "xapp-"], b"-", 24),
    Form(
        "Slack webhook",
        &["hooks.slack.com/services/T", "hooks.slack.com/triggers/", "hooks.slack.com/workflows/T"],
        b"/",
        40,
    ),
    Form("Stripe key", &["sk_live_", "rk_live_"], b"", 24),
    Form("Stripe webhook secret", &["whsec_"], b"+/", 32),
    Form("Anthropic key", &["sk-ant-"], b"_-", 40),
    Form("OpenAI key", &["sk-proj-", "sk-svcacct-", "sk-admin-"], b"_-", 40),
    Form("OpenAI key", &["sk-"], b"", 48),
    Form("npm token", &["npm_"], b"", 36),
    Form("PyPI token", &["pypi-AgE"], b"_-", 50),
    Form("Hugging Face token", &["hf_"], b"", 34),
    Form("SendGrid key", &["SG."], b"_-.", 66),
    Form("DigitalOcean token", &["dop_v1_", "doo_v1_", "dor_v1_"], b"", 64),
    Form("Shopify token", &["shpat_", "shpss_", "shpca_", "shppa_"], b"", 32),
];

static PREFIXES: LazyLock<(AhoCorasick, Vec<&Form>)> = LazyLock::new(|| {
    let each = FORMS.iter().flat_map(|form| form.1.iter().map(move |prefix| (*prefix, form)));
    let (prefixes, forms): (Vec<_>, _) = each.unzip();
    let mut builder = AhoCorasick::builder();
    let searcher = builder.match_kind(aho_corasick::MatchKind::LeftmostLongest).build(prefixes);
    (searcher.expect("the prefixes are a short fixed list"), forms)
});

/// Each secret in `text`, in order: its kind and where its value stands.
fn find(text: &[u8]) -> impl Iterator<Item = (&'static str, Range<usize>)> {
    let mut all: Vec<_> = find_by_form(text).collect();
    all.extend(included::find(text).into_iter().map(|value| (included::KIND, value)));
    all.sort_by_key(|(_, value)| value.start);
    all.dedup_by(|later, first| later.1 == first.1);
    all.into_iter()
}

fn find_by_form(text: &[u8]) -> impl Iterator<Item = (&'static str, Range<usize>)> {
    let (searcher, forms) = &*PREFIXES;
    searcher.find_iter(text).filter_map(|hit| {
        let (form, rest) = (forms[hit.pattern()], &text[hit.end()..]);
        let rest = &rest[..rest.len().min(16 << 10)];
        let length = if form.0 == PRIVATE_KEY {
            key_length(rest)?
        } else {
            let starts_word = match text[..hit.start()] {
                [.., b'\\', b'n' | b't'] | [] => true,
                // The end of a colour code in a log.
                [ref code @ .., b'm'] => {
                    code.iter().rev().take(16).find(|b| !b.is_ascii_digit() && **b != b';') == Some(&b'[')
                }
                [.., before] => !before.is_ascii_alphanumeric(),
            };
            token_length(form, rest).filter(|_| starts_word)?
        };
        Some((form.0, hit.start()..hit.end() + length))
    })
}

fn token_length(&Form(kind, _, punctuation, least): &Form, rest: &[u8]) -> Option<usize> {
    let in_body = |byte: &&u8| byte.is_ascii_alphanumeric() || punctuation.contains(byte);
    let body = &rest[..rest.iter().take(512).take_while(in_body).count()];
    let body = body.trim_end_with(|c| c == '.');
    let shaped = match kind {
        // These prefixes are also how some words and names start.
        "AWS access key" => body.len() == least && !body.iter().any(u8::is_ascii_lowercase),
        "SendGrid key" => body.find_byte(b'.') == Some(22) && body.len() == least,
        "Slack token" => body.first().is_some_and(u8::is_ascii_digit),
        _ => true,
    };
    (body.len() >= least && shaped && !is_placeholder(body)).then_some(body.len())
}

/// Whether a value only shows where a real one goes, as `your-token-here` and `xxxxxxxx` do.
fn is_placeholder(value: &[u8]) -> bool {
    let marks = ["your", "here", "changeme", "placeholder", "redacted", "dummy", "todo", "xxx"];
    let is_mark = |word: &[u8]| marks.iter().any(|mark| word.eq_ignore_ascii_case(mark.as_bytes()));
    let ends_in_filler = value.last().is_some_and(|last| {
        b"xX0*.".contains(last) && value.iter().rev().take(12).all(|byte| byte == last) && (value.len() > 2)
    });
    value.contains_str("EXAMPLE")
        || ends_in_filler
        || (value.starts_with(b"<") && value.ends_with(b">"))
        || value.split(|byte| b"_- ".contains(byte)).any(is_mark)
}

/// A PEM header is a key only with a body after it: code that parses keys names the header too.
fn key_length(rest: &[u8]) -> Option<usize> {
    let (label, after) = rest.split_once_str("-----")?;
    if label.len() > 40 || !label.contains_str("PRIVATE KEY") {
        return None;
    }
    let end = after.find("-----END");
    let body = &after[..end.unwrap_or(after.len().min(200))];
    let words = body.split(|byte| !byte.is_ascii_alphanumeric() && !b"+/=".contains(byte));
    let longest = words.map(<[u8]>::len).max().unwrap_or(0);
    let own_line = [&b"\n"[..], b"\r\n", b"\\n"].iter().any(|start| body.starts_with(start));
    let only_key =
        body.iter().all(|b| b.is_ascii_alphanumeric() || b.is_ascii_whitespace() || b"+/=\\".contains(b));
    (longest >= 40 || (own_line && longest >= if only_key { 4 } else { 16 }))
        .then_some(label.len() + 5 + body.len())
}

/// Whether `text` holds a secret.
pub fn is_in(text: &[u8]) -> bool {
    find(&searchable(text)).next().is_some()
}

/// Whether `text` holds a key or a token.
pub fn has_known_form(text: &[u8]) -> bool {
    find_by_form(text).next().is_some()
}

/// `text` without the values of its secrets.
pub fn redact(text: &str) -> String {
    redact_bytes(text.as_bytes()).to_str_lossy().into_owned()
}

/// A command's output without the values of its secrets.
pub fn redact_bytes(text: &[u8]) -> Vec<u8> {
    let (mut clean, mut from) = (Vec::new(), 0);
    for (kind, value) in find(text) {
        if value.start >= from {
            clean.extend_from_slice(&text[from..value.start]);
            clean.extend_from_slice(format!("[{kind}]").as_bytes());
        }
        from = from.max(value.end);
    }
    clean.extend_from_slice(&text[from..]);
    clean
}

/// The values of the secrets in `text`, as [`added`] takes them.
pub fn values(text: &[u8]) -> HashSet<Digest> {
    let text = searchable(text);
    find(&text).map(|(_, value)| Digest::of(&text[value])).collect()
}

/// The secrets in the file `path` whose values are not among the `known`.
pub fn added(path: &RepoPath, text: &[u8], known: &HashSet<Digest>) -> Vec<Secret> {
    let text = searchable(text);
    let (mut line, mut from) = (1, 0);
    let secrets = find(&text).filter_map(|(kind, value)| {
        line += line_at(&text[from..], value.start - from) - 1;
        from = value.start;
        let value = Digest::of(&text[value]);
        let fingerprint = Digest::of_json((path, &value));
        (!known.contains(&value)).then(|| Secret { path: path.clone(), line, kind, fingerprint })
    });
    secrets.collect()
}

/// The values that an environment file has and did not have before.
pub fn changed_settings(path: &RepoPath, old: &[u8], new: &[u8]) -> Vec<Secret> {
    let (old, new) = (decode_lossy(old), decode_lossy(new));
    let before: HashSet<_> = settings::assignments(&old).map(|(_, name, value)| (name, value)).collect();
    let changed = settings::assignments(&new).filter(|&(_, name, value)| !before.contains(&(name, value)));
    let secret = |(line, name, value)| Secret {
        path: path.clone(),
        line,
        kind: "environment file",
        fingerprint: Digest::of_json((path, name, value)),
    };
    changed.map(secret).collect()
}

/// The secret that a new file is by its name alone.
pub fn key_store(path: &RepoPath) -> Option<Secret> {
    let name = path.name().to_str_lossy().to_lowercase();
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let is_store = matches!(extension, "p12" | "pfx" | "jks" | "jceks" | "keystore" | "kdbx" | "ppk")
        || matches!(&*name, "id_rsa" | "id_dsa" | "id_ecdsa" | "id_ed25519");
    is_store.then(|| Secret {
        path: path.clone(),
        line: 1,
        kind: "key store",
        fingerprint: Digest::of_json(path),
    })
}

/// PowerShell saves UTF-16, in which no prefix would be seen.
fn searchable(bytes: &[u8]) -> std::borrow::Cow<'_, [u8]> {
    match encoding_rs::Encoding::for_bom(bytes) {
        // What only starts like UTF-16 is searched as it is too.
        Some((encoding, 2)) => [encoding.decode(bytes).0.as_bytes(), b"\n", bytes].concat().into(),
        _ => bytes.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BODY: &str = "k3Zq8Lm2Xv9Rt4Bn7Wc1Yd6Hs5Jf0GaPeUoI";

    fn pem(inside: &str) -> String {
        format!("-----BEGIN RSA {0}-----{inside}-----END RSA {0}-----", "PRIVATE KEY")
    }

    #[test]
    fn tokens_and_keys_are_found() {
        for text in [
            format!("key = \"ghp_{BODY}\""),
            format!("AKIA{}", BODY[..16].to_uppercase()),
            format!("sk-ant-api03-{BODY}"),
            format!("ghs_15368_eyJ{BODY}.{BODY}"),
            format!("AQ.Ab8RN6{BODY}{BODY}"),
            format!("glcbt-64_{BODY}"),
            format!("xoxe-1-{BODY}"),
            format!("whsec_{BODY}"),
            format!("SG.{}.{}", &BODY[..22], &BODY.repeat(2)[..43]),
            format!("\x1b[1;32mghp_{BODY}"),
            pem(&format!("\n{BODY}\n")),
            pem(&format!("\\n{BODY}\\n")),
            pem(&format!("\" +\n\"{BODY}{BODY}\" +\n\"")),
        ] {
            assert!(is_in(text.as_bytes()), "{text}");
            assert!(!redact(&text).to_lowercase().contains(&BODY[..16].to_lowercase()));
            let utf16: Vec<u8> =
                format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
            assert!(is_in(&utf16));
        }
    }

    #[test]
    fn ordinary_code_is_not() {
        for text in [
            "token = get_token()".to_owned(),
            format!("ghp_{}", "x".repeat(36)),
            format!("task-{BODY}{BODY}"),
            "ASIAPACIFICREGIONALOFFICE".to_owned(),
            format!("sk-ant-api03-{}", "x".repeat(48)),
            format!("hooks.slack.com/services/T00000000/B00000000/{}", "X".repeat(24)),
            "glpat-your-gitlab-token-here xapp-onboarder-chartmuseum-service".to_owned(),
            "SG.Infrastructure.Persistence.Repositories.CustomerAccountRepositoryFactory".to_owned(),
            pem("\";\nconst END = \""),
            pem("\n...\n"),
        ] {
            assert!(!is_in(text.as_bytes()), "{text}");
        }
    }

    #[test]
    fn only_new_values_count_and_they_have_lines() {
        let old = format!("a = ghp_{BODY}\n");
        let new = format!("{old}\nb = gho_{BODY}\n");
        let found = added(&RepoPath::new("f"), new.as_bytes(), &values(old.as_bytes()));
        assert_eq!(found.iter().map(|secret| secret.line).collect::<Vec<_>>(), [3]);
    }

    #[test]
    fn names() {
        for (name, secret) in [("k.P12", true), ("credentials.py", false), ("id_rsa.pub", false)] {
            assert_eq!(key_store(&RepoPath::new(name)).is_some(), secret, "{name}");
        }
    }
}
