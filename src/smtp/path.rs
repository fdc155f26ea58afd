//! The addresses of an envelope, as the client wrote them. All doors read them here, and the gateway judges them.

use std::net::IpAddr;

/// What stands between the angle brackets, and what follows them (RFC 5321 section 4.1.2).
pub fn split(text: &[u8]) -> Option<(String, &[u8])> {
    let inner = text.strip_prefix(b"<")?;
    let (mut is_quoted, mut is_escaped) = (false, false);
    let end = inner.iter().position(|&byte| {
        let is_plain = !std::mem::take(&mut is_escaped);
        is_escaped = is_plain && is_quoted && byte == b'\\';
        is_quoted ^= is_plain && byte == b'"';
        !is_quoted && byte == b'>'
    })?;
    Some((without_route(inner.get(..end)?.trim_ascii()), inner.get(end + 1..)?))
}

/// A path that Postfix has accepted, however odd. That of locally made mail has no brackets.
pub fn read(text: &[u8]) -> String {
    split(text).map_or_else(|| without_route(text), |(path, _)| path)
}

/// RFC 5321 section 4.1.1.3.
fn without_route(path: &[u8]) -> String {
    let route_end = memchr::memchr(b':', path).filter(|_| path.starts_with(b"@"));
    printable(route_end.map_or(path, |colon| &path[colon + 1..]))
}

/// A client's address as an MTA reports it, with or without the tag of RFC 5321 section 4.1.3.
pub fn client_ip(text: &str) -> Option<IpAddr> {
    let untagged = text.split_at_checked(5).filter(|(tag, _)| tag.eq_ignore_ascii_case("IPv6:"));
    untagged.map_or(text, |(_, address)| address).parse().ok().map(|ip: IpAddr| ip.to_canonical())
}

/// Text from a client that can go into a record or a log.
pub fn printable(text: &[u8]) -> String {
    String::from_utf8_lossy(text).replace(char::is_control, "\u{fffd}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_keeps_its_quotes_and_loses_its_route() {
        for (text, path) in [
            ("<> SIZE=1", ""),
            ("<a@b.example> ORCPT=rfc822;<c>", "a@b.example"),
            ("a@b.example", "a@b.example"),
            ("<@x.example,@y.example:a@b.example>", "a@b.example"),
            (r#"<"a@x.example"@b.example>"#, r#""a@x.example"@b.example"#),
            (r#"<"a\">b"@b.example>"#, r#""a\">b"@b.example"#),
            ("<a@[192.0.2.1]>", "a@[192.0.2.1]"),
            ("<a\x1b@b.example>", "a\u{fffd}@b.example"),
            ("<a@b.example", "<a@b.example"),
        ] {
            assert_eq!(read(text.as_bytes()), path, "{text}");
        }
    }
}
