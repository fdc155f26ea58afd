//! Charsets, transfer encodings and encoded words.

use std::borrow::Cow;

use charset::Charset;
use mail_parser::{
    ContentType, HeaderValue,
    decoders::{base64::base64_decode, quoted_printable::quoted_printable_decode_char},
    parsers::MessageStream,
};

use super::words::is_one_of;

/// A Content-Type or Content-Disposition, with RFC 2231 parameters put together.
#[derive(Default)]
pub struct Parameters<'a>(Option<ContentType<'a>>);

impl<'a> Parameters<'a> {
    pub fn parse(value: &'a [u8]) -> Self {
        match MessageStream::new(value).parse_content_type() {
            HeaderValue::ContentType(parsed) => Self(Some(parsed)),
            _ => Self(None),
        }
    }

    /// The type and subtype in lower case, each empty if missing.
    pub fn value(&self) -> (&str, &str) {
        self.0.as_ref().map_or(("", ""), |parsed| (parsed.ctype(), parsed.subtype().unwrap_or_default()))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.as_ref()?.attribute(name).filter(|value| !value.is_empty())
    }

    pub fn says(&self, name: &str, word: &str) -> bool {
        self.get(name).is_some_and(|value| value.eq_ignore_ascii_case(word))
    }
}

/// Text in `charset`, which is UTF-8 unless named. A byte that it does not have becomes U+FFFD.
pub fn text<'a>(bytes: &'a [u8], charset: Option<&str>) -> Cow<'a, str> {
    checked(bytes, charset).0
}

/// As [`text`], and whether any byte was lost.
pub fn checked<'a>(bytes: &'a [u8], charset: Option<&str>) -> (Cow<'a, str>, bool) {
    // The library spells the East Asian code pages `ms932`, where mail also has `cp932`.
    let label = charset.map(|name| name.to_ascii_lowercase().replace("cp9", "ms9"));
    // RFC 2045 section 5.2: naming ASCII is naming nothing. The library would take it for windows-1252, as browsers do.
    let label = label.filter(|label| !is_one_of(label, "us-ascii|ascii|ansi_x3.4-1968"));
    let named = label.and_then(|label| Charset::for_label_no_replacement(label.as_bytes()));
    let (text, _, is_damaged) = named.unwrap_or(Charset::for_encoding(encoding_rs::UTF_8)).decode(bytes);
    (text, is_damaged)
}

/// RFC 2045 section 6.8: characters outside the alphabet are ignored.
pub fn base64(bytes: &[u8]) -> Vec<u8> {
    let is_digit = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/=".contains(byte);
    let is_padded = bytes.trim_ascii_end().ends_with(b"=");
    // The library drops a last group that lacks its padding.
    let padded = if is_padded { Cow::Borrowed(bytes) } else { [bytes, b"="].concat().into() };
    base64_decode(&padded)
        .or_else(|| base64_decode(&padded.iter().copied().filter(is_digit).collect::<Vec<_>>()))
        .unwrap_or_default()
}

/// RFC 2045 section 6.7. A stray `=` stays as it is, where the library would give up on the whole part.
pub fn quoted_printable(mut rest: &[u8]) -> Vec<u8> {
    let mut decoded = Vec::with_capacity(rest.len());
    while let Some(at) = memchr::memchr(b'=', rest) {
        decoded.extend_from_slice(&rest[..at]);
        rest = &rest[at + 1..];
        let padding = rest.iter().take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r')).count();
        if let [high, low, after @ ..] = rest
            && let Some(byte) = quoted_printable_decode_char(*high, *low)
        {
            decoded.push(byte);
            rest = after;
        } else if matches!(rest.get(padding), Some(b'\n') | None) {
            rest = rest.get(padding + 1..).unwrap_or_default();
        } else {
            decoded.push(b'=');
        }
    }
    decoded.extend_from_slice(rest);
    decoded
}

/// The lines between `begin` and `end`, each a length and then six bits to a character.
pub fn uuencoded(bytes: &[u8]) -> Vec<u8> {
    let six_bits = |byte: Option<&u8>| byte.map_or(0, |byte| byte.wrapping_sub(b' ') & 63);
    let lines = bytes.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii_end);
    let mut decoded = Vec::new();
    for line in lines.skip_while(|line| !line.starts_with(b"begin ")).skip(1).take_while(|line| *line != b"end") {
        let groups = line.get(1..).unwrap_or_default().chunks(4).flat_map(|group| {
            let [a, b, c, d] = [0, 1, 2, 3].map(|index| six_bits(group.get(index)));
            [a << 2 | b >> 4, b << 4 | c >> 2, c << 6 | d]
        });
        decoded.extend(groups.take(six_bits(line.first()).into()));
    }
    decoded
}

/// A header's text on one line, with its encoded words (RFC 2047) decoded.
pub fn words(mut rest: &[u8]) -> String {
    let mut decoded = String::with_capacity(rest.len());
    loop {
        let found = memchr::memchr_iter(b'=', rest).find_map(|at| Some((at, encoded_word(&rest[at..])?)));
        let Some((at, (charset, mut bytes, after))) = found else { break };
        decoded.push_str(&text(&rest[..at], None));
        rest = after;
        while let Some((next_charset, more, after)) = encoded_word(rest.trim_ascii_start()) {
            rest = rest.trim_ascii_start();
            // Senders split a character between two words. ISO 2022 words each end in their own escape.
            if !next_charset.eq_ignore_ascii_case(charset) || charset.contains("2022") {
                break;
            }
            bytes.extend(more);
            rest = after;
        }
        decoded.push_str(&text(&bytes, Some(charset)));
    }
    decoded.push_str(&text(rest, None));
    one_line(&decoded)
}

/// The charset and bytes of the encoded word that opens `text`, and what follows it.
fn encoded_word(text: &[u8]) -> Option<(&str, Vec<u8>, &[u8])> {
    let mut pieces = text.strip_prefix(b"=?")?.splitn(4, |byte| *byte == b'?');
    let (charset, encoding, data) = (pieces.next()?, pieces.next()?, pieces.next()?);
    let after = pieces.next()?.strip_prefix(b"=")?;
    let bytes = match encoding {
        b"B" | b"b" => base64(data),
        b"Q" | b"q" => {
            quoted_printable(&data.iter().map(|&byte| if byte == b'_' { b' ' } else { byte }).collect::<Vec<_>>())
        }
        _ => return None,
    };
    // RFC 2231 section 5 lets a language follow the charset.
    Some((str::from_utf8(charset).ok()?.split('*').next()?, bytes, after))
}

/// `text` with each run of white space as one space.
pub fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for word in text.split_whitespace() {
        if !line.is_empty() {
            line.push(' ');
        }
        line.push_str(word);
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_split_between_encoded_words_is_put_together() {
        assert_eq!(
            words(b" Re: =?utf-8?Q?caf=C3?=\r\n =?UTF-8?B?qQ==?=: =?x =?koi8-r?Q?=C4=C1?=\r\n"),
            "Re: café: =?x да"
        );
    }

    #[test]
    fn a_slip_in_a_transfer_encoding_loses_nothing_else() {
        assert_eq!(quoted_printable(b"a=b =3D c= \r\nd=="), b"a=b = cd=");
        assert_eq!(base64(b"cHJp!\r\nY2U"), b"price");
    }

    #[test]
    fn text_is_read_in_its_charset() {
        assert_eq!(text(b"\xc4\xe3\xba\xc3", Some("GB2312")), "你好");
        assert_eq!(text(b"\xa7\x41\xa6\x6e", Some("big5")), "你好");
        for unnamed in [None, Some("US-ASCII"), Some("ANSI_X3.4-1968")] {
            assert_eq!(checked("€40".as_bytes(), unnamed), ("€40".into(), false));
            assert_eq!(checked(b"\x8040", unnamed), ("\u{fffd}40".into(), true));
        }
        assert_eq!(text(b"\x8c\xa9\x90\xcf", Some("CP932")), "見積");
        assert_eq!(text(b"caf+AOk-", Some("unicode-1-1-utf-7")), "café");
        assert_eq!(text(b"USD 40", Some("iso-2022-kr")), "USD 40");
    }
}
