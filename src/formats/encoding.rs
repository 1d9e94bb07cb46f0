//! Turns the bytes of a file that a person saved into text.

use crate::{Code, Error, Result};

/// Reads a file as editors save it: UTF-8, or UTF-16 with its mark, with any line ending.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    let bad = text.find(|c| c == '\0' || (malformed && c == char::REPLACEMENT_CHARACTER));
    match bad {
        None => Ok(with_line_feeds(&text)),
        Some(at) => Err(Error::new(
            Code::BadInput,
            format!("line {} is not UTF-8 text", line_at(text.as_bytes(), at)),
            "Save the file as UTF-8.",
        )),
    }
}

/// As [`decode`], for a file into which any output may have been pasted.
pub fn decode_lossy(bytes: &[u8]) -> String {
    with_line_feeds(&encoding_rs::UTF_8.decode(bytes).0)
}

/// `text` with each line ending as LF.
pub fn with_line_feeds(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// The number of the line that holds the byte at `offset`.
pub fn line_at(text: &[u8], offset: usize) -> usize {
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
