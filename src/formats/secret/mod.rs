//! Finds and redacts secrets.
//!
//! Private keys and providers' tokens are recognised by their format. Values from included files are
//! recognised because the process has read those files. Environment files and key stores are recognised by
//! their names.

mod included;
mod private;
mod settings;
#[cfg(test)]
mod tests;
mod tokens;

use std::{borrow::Cow, collections::HashSet, fmt, ops::Range};

use bstr::ByteSlice;
use serde::Serialize;

use self::settings::setting_lines;
pub(crate) use self::{
    included::add_included_values,
    private::secret_values,
    settings::{is_environment_file, is_settings_file},
};
use super::encoding::{decode_lossy, line_at};
use crate::model::{ids::Digest, path::RepoPath};

/// A secret that a change adds. The value itself is never stored.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Secret {
    /// The file that contains the secret.
    pub path: RepoPath,
    /// The line number, or 1 if the whole file is the secret.
    pub line: usize,
    /// The kind of secret, such as `GitHub token`.
    pub kind: &'static str,
    /// Identifies this value in this file, so that allowing one secret does not allow any other.
    #[serde(skip)]
    pub fingerprint: Digest,
}

impl fmt::Display for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.path, self.line, self.kind)
    }
}

/// Where a text contains a secret.
struct SecretMatch {
    kind: &'static str,
    range: Range<usize>,
}

/// Finds every key, token and included value in `text`, sorted by where they start. They may overlap.
fn find_all(text: &[u8]) -> Vec<SecretMatch> {
    let mut matches: Vec<_> = tokens::find(text).collect();
    matches.extend(included::find(text));
    matches.sort_by_key(|found| found.range.start);
    matches.dedup_by(|later, earlier| later.range == earlier.range);
    matches
}

/// Whether `text` contains a key, a token or a value from an included file.
pub(crate) fn contains_secret(text: &[u8]) -> bool {
    !find_all(&with_utf16_decoded(text)).is_empty()
}

/// Whether `text` contains a key or a token. Values from included files do not count.
pub(crate) fn contains_key_or_token(text: &[u8]) -> bool {
    tokens::find(text).next().is_some()
}

/// Replaces each secret in `text` with its kind, as in `[GitHub token]`.
pub fn redact(text: &str) -> String {
    redact_bytes(text.as_bytes()).to_str_lossy().into_owned()
}

/// Like [`redact`], for text that may not be UTF-8, such as a command's output.
pub fn redact_bytes(text: &[u8]) -> Vec<u8> {
    let mut redacted = Vec::new();
    let mut position = 0;
    for SecretMatch { kind, range } in find_all(text) {
        // A secret that overlaps the previous one only extends the part that is left out.
        if range.start >= position {
            redacted.extend_from_slice(&text[position..range.start]);
            redacted.extend_from_slice(format!("[{kind}]").as_bytes());
        }
        position = position.max(range.end);
    }
    redacted.extend_from_slice(&text[position..]);
    redacted
}

/// The digest of each secret in `text`. Pass those of a file's old version to [`added`].
pub(crate) fn digests_of_secrets(text: &[u8]) -> HashSet<Digest> {
    let text = with_utf16_decoded(text);
    find_all(&text).into_iter().map(|found| Digest::of(&text[found.range])).collect()
}

/// The secrets in `text`, the contents of the file `path`, whose digests are not in `known`.
pub(crate) fn new_secrets(path: &RepoPath, text: &[u8], known: &HashSet<Digest>) -> Vec<Secret> {
    let text = with_utf16_decoded(text);
    let mut secrets = Vec::new();
    // Lines are counted from one secret to the next, so that the file is read only once.
    let mut line = 1;
    let mut counted_to = 0;
    for SecretMatch { kind, range } in find_all(&text) {
        line += line_at(&text[counted_to..], range.start - counted_to) - 1;
        counted_to = range.start;
        let digest = Digest::of(&text[range]);
        if !known.contains(&digest) {
            let fingerprint = Digest::of_json((path, &digest));
            secrets.push(Secret { path: path.clone(), line, kind, fingerprint });
        }
    }
    secrets
}

/// A secret for each setting in an environment file that is new, or has a new value.
pub(crate) fn changed_settings(path: &RepoPath, old: &[u8], new: &[u8]) -> Vec<Secret> {
    let old = decode_lossy(old);
    let new = decode_lossy(new);
    let old_settings: HashSet<_> = setting_lines(&old).map(|setting| (setting.name, setting.value)).collect();
    setting_lines(&new)
        .filter(|setting| !old_settings.contains(&(setting.name, setting.value)))
        .map(|setting| Secret {
            path: path.clone(),
            line: setting.number,
            kind: "environment file",
            fingerprint: Digest::of_json((path, setting.name, setting.value)),
        })
        .collect()
}

/// Reports a new file as a secret if its name is that of a key store or an SSH private key.
pub(crate) fn key_store(path: &RepoPath) -> Option<Secret> {
    let name = path.name().to_str_lossy().to_lowercase();
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let is_key_store = matches!(extension, "p12" | "pfx" | "jks" | "jceks" | "keystore" | "kdbx" | "ppk")
        || matches!(&*name, "id_rsa" | "id_dsa" | "id_ecdsa" | "id_ed25519");
    if !is_key_store {
        return None;
    }
    Some(Secret { path: path.clone(), line: 1, kind: "key store", fingerprint: Digest::of_json(path) })
}

/// Makes a UTF-16 file searchable. PowerShell saves files as UTF-16, in which no prefix would match.
///
/// A file may start with a byte order mark and not be UTF-16, so the raw bytes follow the decoded text.
fn with_utf16_decoded(bytes: &[u8]) -> Cow<'_, [u8]> {
    const UTF16_MARK_LENGTH: usize = 2;
    match encoding_rs::Encoding::for_bom(bytes) {
        Some((encoding, UTF16_MARK_LENGTH)) => {
            let (decoded, _, _) = encoding.decode(bytes);
            [decoded.as_bytes(), b"\n", bytes].concat().into()
        }
        _ => bytes.into(),
    }
}
