//! Splits a block of header fields (RFC 5322 section 2.2) without decoding or copying it.

use super::limits::{MAX_HEADER_BYTES, MAX_HEADERS};

#[derive(Default)]
pub struct Headers<'a> {
    /// Names, and values that still hold their folds and final line break.
    fields: Vec<(&'a [u8], &'a [u8])>,
    /// The bytes taken, with the empty line that ends the block.
    pub length: usize,
    /// Why another parser might split this block differently.
    pub flaw: Option<&'static str>,
}

impl<'a> Headers<'a> {
    /// Reads the block at the start of `bytes`, and stops as soon as it is past a limit.
    pub fn split(bytes: &'a [u8]) -> Self {
        let mut headers = Self { fields: Vec::with_capacity(16), ..Self::default() };
        let mut value_start = 0;
        while headers.length < bytes.len() && !headers.is_past_limit() {
            let start = headers.length;
            let line = first_line(&bytes[start..]);
            let end = start + line.len();
            let text = line.strip_suffix(b"\r\n").unwrap_or(line);
            if memchr::memchr3(b'\r', b'\n', 0, text).is_some() {
                headers.flaw = Some("a header has a bare CR, a bare LF or a NUL");
            }
            if matches!(line, b"\r\n" | b"\n") {
                headers.length = end;
                break;
            }
            if let (true, Some((_, value))) = (is_fold(line), headers.fields.last_mut()) {
                *value = &bytes[value_start..end];
            } else if let Some((name, colon)) = field_name(line) {
                if name.len() != colon {
                    headers.flaw = Some("a header has a space before its colon");
                }
                value_start = start + colon + 1;
                headers.fields.push((name, &bytes[value_start..end]));
            } else {
                headers.flaw = Some("a line among the headers is not a header");
                // A stray line between fields is passed over; otherwise the body has begun.
                if headers.fields.is_empty() || line.starts_with(b"--") || field_name(&bytes[end..]).is_none() {
                    break;
                }
            }
            headers.length = end;
        }
        headers
    }

    pub fn is_past_limit(&self) -> bool {
        self.fields.len() > MAX_HEADERS || self.length > MAX_HEADER_BYTES
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        self.fields.iter().filter(|(own, _)| own.eq_ignore_ascii_case(name.as_bytes())).map(|(_, value)| *value)
    }

    pub fn has(&self, name: &str) -> bool {
        self.all(name).next().is_some()
    }

    pub fn has_prefix(&self, prefix: &str) -> bool {
        let prefix = prefix.as_bytes();
        self.fields.iter().any(|(name, _)| name.get(..prefix.len()).is_some_and(|own| own.eq_ignore_ascii_case(prefix)))
    }

    /// The first value of that name; empty if there is none.
    pub fn get(&self, name: &str) -> &'a [u8] {
        self.all(name).next().unwrap_or_default()
    }

    /// Whether the value, without its parameters and comments, is `word`.
    pub fn says(&self, name: &str, word: &str) -> bool {
        let value = self.get(name);
        let first = value[comments_end(value)..].split(|byte| matches!(byte, b';' | b'(')).next();
        first.is_some_and(|own| own.trim_ascii().eq_ignore_ascii_case(word.as_bytes()))
    }
}

/// Where the white space and comments that open a value end (RFC 5322 section 3.2.2).
pub fn comments_end(value: &[u8]) -> usize {
    let (mut depth, mut is_escaped) = (0_usize, false);
    let is_text = |byte: &u8| {
        match byte {
            _ if std::mem::take(&mut is_escaped) => {}
            b'(' => depth += 1,
            _ if depth == 0 => return !byte.is_ascii_whitespace(),
            b')' => depth -= 1,
            _ => is_escaped = *byte == b'\\',
        }
        false
    };
    value.iter().position(is_text).unwrap_or(value.len())
}

/// The first line with its line break.
pub fn first_line(bytes: &[u8]) -> &[u8] {
    memchr::memchr(b'\n', bytes).map_or(bytes, |end| &bytes[..=end])
}

fn is_fold(line: &[u8]) -> bool {
    matches!(line.first(), Some(b' ' | b'\t'))
}

/// The name that opens `line`, and where its colon is.
fn field_name(line: &[u8]) -> Option<(&[u8], usize)> {
    let length = line.iter().position(|byte| !byte.is_ascii_graphic() || *byte == b':')?;
    let colon = length + line[length..].iter().position(|byte| !matches!(byte, b' ' | b'\t'))?;
    // A MIME boundary may hold a colon.
    (length > 0 && line[colon] == b':' && !line.starts_with(b"--")).then(|| (&line[..length], colon))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_says_its_word_among_comments_and_parameters() {
        let says =
            |value| Headers::split(format!("Auto-Submitted:{value}\r\n").as_bytes()).says("Auto-Submitted", "no");
        assert!(["No", " (a; (b))\r\n no (c)", " no; x=y"].into_iter().all(says));
        assert!(!["", " (no)", " (a no", " not"].into_iter().any(says));
    }
}
