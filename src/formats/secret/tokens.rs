//! Recognises private keys and the tokens of well-known providers by their format.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use bstr::ByteSlice;

use super::SecretMatch;

/// The format of one kind of token: a prefix, followed by a body of letters, digits and some punctuation.
struct TokenFormat {
    /// What messages call this kind of token.
    kind: &'static str,
    prefixes: &'static [&'static str],
    /// What the body may contain besides letters and digits.
    punctuation: &'static [u8],
    min_body_length: usize,
}

const fn token(
    kind: &'static str,
    prefixes: &'static [&'static str],
    punctuation: &'static [u8],
    min_body_length: usize,
) -> TokenFormat {
    TokenFormat { kind, prefixes, punctuation, min_body_length }
}

const PRIVATE_KEY: &str = "private key";
const FORMATS: &[TokenFormat] = &[
    // The length and the punctuation are not used for this one: see `pem_key_length`.
    token(PRIVATE_KEY, &["-----BEGIN "], b"", 0),
    token("PuTTY private key", &["Private-MAC: "], b"", 40),
    token("age private key", &["AGE-SECRET-KEY-1", "AGE-SECRET-KEY-PQ-1"], b"", 58),
    token("GitHub token", &["ghp_", "gho_", "ghu_", "ghr_"], b"", 36),
    token("GitHub token", &["ghs_"], b"_-.", 36),
    token("GitHub token", &["github_pat_"], b"_", 50),
    token(
        "GitLab token",
        &[
            "glpat-", "glrt-", "glrtr-", "gldt-", "glptt-", "gloas-", "glagent-", "glcbt-", "glft-",
            "glimt-", "glsoat-", "glffct-", "glwt-",
        ],
        b"_-.",
        20,
    ),
    token("AWS access key", &["AKIA", "ASIA"], b"", 16),
    token("AWS Bedrock key", &["ABSKQmVkcm9ja0FQSUtleS", "bedrock-api-key-YmVkcm9jay"], b"+/=", 60),
    token("Google API key", &["AIza"], b"_-", 35),
    token("Google API key", &["AQ.A"], b"_-", 45),
    token("Google access token", &["ya29."], b"_-.", 60),
    token("Google OAuth secret", &["GOCSPX-"], b"_-", 28),
    token("Slack token", &["xoxb-", "xoxp-", "xoxa-", "xoxs-", "xoxe-", "xapp-"], b"-", 24),
    token(
        "Slack webhook",
        &["hooks.slack.com/services/T", "hooks.slack.com/triggers/", "hooks.slack.com/workflows/T"],
        b"/",
        40,
    ),
    token("Stripe key", &["sk_live_", "rk_live_"], b"", 24),
    token("Stripe webhook secret", &["whsec_"], b"+/", 32),
    token("Anthropic key", &["sk-ant-"], b"_-", 40),
    token("OpenAI key", &["sk-proj-", "sk-svcacct-", "sk-admin-"], b"_-", 40),
    token("OpenAI key", &["sk-"], b"", 48),
    token("npm token", &["npm_"], b"", 36),
    token("PyPI token", &["pypi-AgE"], b"_-", 50),
    token("Hugging Face token", &["hf_"], b"", 34),
    token("SendGrid key", &["SG."], b"_-.", 66),
    token("DigitalOcean token", &["dop_v1_", "doo_v1_", "dor_v1_"], b"", 64),
    token("Shopify token", &["shpat_", "shpss_", "shpca_", "shppa_"], b"", 32),
];

/// How many bytes after a prefix are examined, so that a file full of prefixes is still scanned in linear time.
const MAX_KEY_LENGTH: usize = 16 << 10;
const MAX_TOKEN_LENGTH: usize = 512;

/// Searches for the prefixes of all formats in one pass.
struct PrefixSearcher {
    automaton: AhoCorasick,
    /// The format that each of the automaton's patterns belongs to.
    formats: Vec<&'static TokenFormat>,
}

static SEARCHER: LazyLock<PrefixSearcher> = LazyLock::new(|| {
    let mut prefixes = Vec::new();
    let mut formats = Vec::new();
    for format in FORMATS {
        for prefix in format.prefixes {
            prefixes.push(prefix);
            formats.push(format);
        }
    }
    let automaton = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(prefixes);
    PrefixSearcher { automaton: automaton.expect("the prefixes are a short fixed list"), formats }
});

/// Finds the keys and tokens in `text`, in order.
pub(super) fn find(text: &[u8]) -> impl Iterator<Item = SecretMatch> {
    SEARCHER.automaton.find_iter(text).filter_map(|prefix| {
        let format = SEARCHER.formats[prefix.pattern()];
        let rest = &text[prefix.end()..];
        let rest = &rest[..rest.len().min(MAX_KEY_LENGTH)];
        let length = if format.kind == PRIVATE_KEY {
            pem_key_length(rest)?
        } else if ends_at_word_boundary(&text[..prefix.start()]) {
            token_body_length(format, rest)?
        } else {
            return None;
        };
        Some(SecretMatch { kind: format.kind, range: prefix.start()..prefix.end() + length })
    })
}

/// Whether a new word can start after `before`. The `sk-` in `task-` is not the start of a token.
fn ends_at_word_boundary(before: &[u8]) -> bool {
    match before {
        // An escaped newline or tab in a string literal ends in a letter, but still separates words.
        [] | [.., b'\\', b'n' | b't'] => true,
        // So does a colour code in a log, such as `ESC[1;32m`.
        [code @ .., b'm'] => {
            code.iter().rev().take(16).find(|byte| !byte.is_ascii_digit() && **byte != b';') == Some(&b'[')
        }
        [.., last] => !last.is_ascii_alphanumeric(),
    }
}

/// The length of the token's body at the start of `rest`, or `None` if no real token follows the prefix.
fn token_body_length(format: &TokenFormat, rest: &[u8]) -> Option<usize> {
    let is_in_body = |byte: &&u8| byte.is_ascii_alphanumeric() || format.punctuation.contains(byte);
    let body = &rest[..rest.iter().take(MAX_TOKEN_LENGTH).take_while(is_in_body).count()];
    let body = body.trim_end_with(|c| c == '.');
    // Ordinary words and names also start with the prefixes of these kinds, so they need a closer look.
    let has_expected_shape = match format.kind {
        "AWS access key" => body.len() == format.min_body_length && !body.iter().any(u8::is_ascii_lowercase),
        "SendGrid key" => body.find_byte(b'.') == Some(22) && body.len() == format.min_body_length,
        "Slack token" => body.first().is_some_and(u8::is_ascii_digit),
        _ => true,
    };
    let is_token = body.len() >= format.min_body_length && has_expected_shape && !is_placeholder(body);
    is_token.then_some(body.len())
}

/// The length of the private key in `rest`, which is the text after `-----BEGIN `.
///
/// Code that parses keys contains the PEM header too, so a header counts only if Base64 follows it.
fn pem_key_length(rest: &[u8]) -> Option<usize> {
    const DASHES: &str = "-----";
    let (label, after_header) = rest.split_once_str(DASHES)?;
    if label.len() > 40 || !label.contains_str("PRIVATE KEY") {
        return None;
    }
    let body_end = after_header.find("-----END").unwrap_or(after_header.len().min(200));
    let body = &after_header[..body_end];

    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/=".contains(byte);
    let longest_base64_run = body.split(|byte| !is_base64(byte)).map(<[u8]>::len).max().unwrap_or(0);
    let starts_on_new_line = [&b"\n"[..], b"\r\n", b"\\n"].iter().any(|newline| body.starts_with(newline));
    let is_only_base64 =
        body.iter().all(|byte| is_base64(byte) || byte.is_ascii_whitespace() || *byte == b'\\');
    // The more the body is laid out like a key, the less Base64 it needs.
    let run_needed = if !starts_on_new_line {
        40
    } else if is_only_base64 {
        4
    } else {
        16
    };
    (longest_base64_run >= run_needed).then_some(label.len() + DASHES.len() + body.len())
}

/// Whether a value only shows where a real one would go, as `your-token-here` and `xxxxxxxx` do.
pub fn is_placeholder(value: &[u8]) -> bool {
    const WORDS: [&str; 8] = ["your", "here", "changeme", "placeholder", "redacted", "dummy", "todo", "xxx"];
    let is_placeholder_word =
        |word: &[u8]| WORDS.iter().any(|known| word.eq_ignore_ascii_case(known.as_bytes()));
    let ends_in_filler = value.len() > 2
        && value.last().is_some_and(|last| {
            b"xX0*.".contains(last) && value.iter().rev().take(12).all(|byte| byte == last)
        });
    value.contains_str("EXAMPLE")
        || ends_in_filler
        || (value.starts_with(b"<") && value.ends_with(b">"))
        || value.split(|byte| b"_- ".contains(byte)).any(is_placeholder_word)
}
