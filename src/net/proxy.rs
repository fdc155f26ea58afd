//! The PROXY protocol, versions 1 and 2, by which a load balancer names the real client.
//! Sections are those of HAProxy's proxy-protocol.txt.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    str::FromStr,
};

use super::{Connection, Ended};

const TEXT_START: &[u8] = b"PROXY ";
const TEXT_BYTES: usize = 107;
const BINARY_START: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";

#[derive(Debug, PartialEq, Eq)]
enum Header {
    Partial,
    Malformed,
    Whole { length: usize, client: Option<IpAddr> },
}

/// The client that the header names. Where it names none, sections 2.1 and 2.2 would have the balancer stand in,
/// but whoever is behind it must not get its SPF pass.
pub async fn read_client(connection: &mut Connection<'_>) -> Result<Option<IpAddr>, Ended> {
    loop {
        match parse(connection.input.unread()) {
            Header::Partial => connection.read(false).await?,
            Header::Malformed => return Err(io::Error::other("no valid PROXY header").into()),
            Header::Whole { length, client } => {
                connection.input.skip(length);
                return Ok(client.map(|ip| ip.to_canonical()));
            }
        }
    }
}

fn parse(bytes: &[u8]) -> Header {
    if bytes.starts_with(TEXT_START) {
        text(bytes)
    } else if let Some(rest) = bytes.strip_prefix(BINARY_START) {
        binary(rest)
    } else if TEXT_START.starts_with(bytes) || BINARY_START.starts_with(bytes) {
        Header::Partial
    } else {
        Header::Malformed
    }
}

/// Section 2.1.
fn text(bytes: &[u8]) -> Header {
    let start = bytes.get(..TEXT_BYTES).unwrap_or(bytes);
    let Some(end) = memchr::memmem::find(start, b"\r\n") else {
        return if start.len() < TEXT_BYTES { Header::Partial } else { Header::Malformed };
    };
    let line = String::from_utf8_lossy(&start[..end]);
    let client = match &line.split(' ').collect::<Vec<_>>()[..] {
        [_, "UNKNOWN", ..] => Some(None),
        [_, "TCP4", fields @ ..] => source::<Ipv4Addr>(fields).map(Some),
        [_, "TCP6", fields @ ..] => source::<Ipv6Addr>(fields).map(Some),
        _ => None,
    };
    client.map_or(Header::Malformed, |client| Header::Whole { length: end + 2, client })
}

/// The first of two addresses and two ports, if all four are well formed.
fn source<Ip: FromStr + Into<IpAddr>>(fields: &[&str]) -> Option<IpAddr> {
    let [source, destination, from_port, to_port] = fields else { return None };
    let is_port = |text: &str| text.parse::<u16>().is_ok_and(|port| port.to_string() == text);
    let is_sound = destination.parse::<Ip>().is_ok() && is_port(from_port) && is_port(to_port);
    source.parse::<Ip>().ok().filter(|_| is_sound).map(Into::into)
}

/// Section 2.2.
fn binary(bytes: &[u8]) -> Header {
    const LOCAL: u8 = 0x20;
    const PROXY: u8 = 0x21;
    let Some((&[command, family, high, low], rest)) = bytes.split_first_chunk() else { return Header::Partial };
    let Some(addresses) = rest.get(..u16::from_be_bytes([high, low]).into()) else { return Header::Partial };
    // The address family is unspecified, IPv4, IPv6 or unix, and the transport unspecified, stream or datagram.
    let client = match (command, family >> 4, family & 0xf, addresses.len()) {
        (LOCAL, ..) | (PROXY, 0 | 3, 0..=2, _) | (PROXY, 1 | 2, 0, _) => None,
        (PROXY, 1, 1 | 2, 12..) => addresses.first_chunk::<4>().copied().map(IpAddr::from),
        (PROXY, 2, 1 | 2, 36..) => addresses.first_chunk::<16>().copied().map(IpAddr::from),
        _ => return Header::Malformed,
    };
    Header::Whole { length: BINARY_START.len() + 4 + addresses.len(), client }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_header_names_its_client_once_it_is_whole() {
        let v2 = |rest: &[u8]| [BINARY_START, rest].concat();
        for (header, client) in [
            (b"PROXY TCP4 192.0.2.7 192.0.2.1 4000 25\r\n".to_vec(), Some("192.0.2.7")),
            (b"PROXY TCP6 2001:db8::7 2001:db8::1 4000 25\r\n".to_vec(), Some("2001:db8::7")),
            (b"PROXY UNKNOWN\r\n".to_vec(), None),
            (v2(&[0x21, 0x11, 0, 15, 192, 0, 2, 7, 192, 0, 2, 1, 15, 160, 0, 25, 4, 0, 0]), Some("192.0.2.7")),
            (v2(&[&[0x21, 0x21, 0, 36, 0x20, 1][..], &[0; 34]].concat()), Some("2001::")),
            (v2(&[0x20, 0, 0, 0]), None),
            (v2(&[&[0x21, 0x10, 0, 12][..], &[7; 12]].concat()), None),
        ] {
            assert!((0..header.len()).all(|end| parse(&header[..end]) == Header::Partial));
            let whole = Header::Whole { length: header.len(), client: client.map(|ip| ip.parse().unwrap()) };
            assert_eq!(parse(&[&header[..], b"EHLO"].concat()), whole);
        }
    }

    #[test]
    fn anything_else_is_malformed() {
        for header in [
            b"EHLO vendor.example\r\n".to_vec(),
            b"PROXY TCP4 2001:db8::7 192.0.2.1 4000 25\r\n".to_vec(),
            b"PROXY TCP4 192.0.2.7\r\n".to_vec(),
            b"PROXY TCP4 192.0.2.7 2001:db8::1 4000 25\r\n".to_vec(),
            b"PROXY TCP4 192.0.2.7 192.0.2.1 04000 25\r\n".to_vec(),
            b"PROXY TCP4 192.0.2.7 192.0.2.1 4000 25\nEHLO\r\n".to_vec(),
            [BINARY_START, &[0x21, 0x13, 0, 12], &[7; 12]].concat(),
            [TEXT_START, &[b'x'; 200]].concat(),
            [BINARY_START, &[0x21, 0x11, 0, 4, 192, 0, 2, 7]].concat(),
            [BINARY_START, &[0x31, 0, 0, 0]].concat(),
        ] {
            assert_eq!(parse(&header), Header::Malformed, "{}", header.escape_ascii());
        }
    }
}
