//! Decodes text files, in the encodings and line endings that editors save.

use crate::{Code, Error, Result};

/// Decodes UTF-8, or UTF-16 with a byte order mark, and converts line endings to LF. Anything else is
/// refused, and so is a NUL character.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    let first_invalid = text.find(|c| c == '\0' || (malformed && c == char::REPLACEMENT_CHARACTER));
    match first_invalid {
        None => Ok(with_line_feeds(&text)),
        Some(offset) => Err(Error::new(
            Code::BadInput,
            format!("line {} is not UTF-8 text", line_at(text.as_bytes(), offset)),
            "Save the file as UTF-8.",
        )),
    }
}

/// Like [`decode`], but replaces invalid bytes. Use this for a file that may hold a command's raw output.
pub fn decode_lossy(bytes: &[u8]) -> String {
    with_line_feeds(&encoding_rs::UTF_8.decode(bytes).0)
}

/// Converts CRLF and CR line endings to LF.
pub(super) fn with_line_feeds(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// The number of the line that holds the byte at `offset`.
pub(super) fn line_at(text: &[u8], offset: usize) -> usize {
    1 + text[..offset].iter().filter(|&&byte| byte == b'\n').count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn saved_forms_read_the_same() {
        let utf16: Vec<u8> = "\u{feff}é\r\nb".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in ["é\nb".as_bytes(), "\u{feff}é\r\nb".as_bytes(), &utf16] {
            assert_eq!(decode(bytes).unwrap(), "é\nb");
        }
    }

    #[test]
    fn another_encoding_is_refused_with_its_line() {
        assert!(decode(b"ok\ncaf\xe9").unwrap_err().message().contains("line 2"));
        assert!(decode(b"a\0b\0").is_err());
    }
}
