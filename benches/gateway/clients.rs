//! Clients that cost little, since they share the cores with what they measure.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpStream},
    os::{fd::AsFd, unix::net::UnixStream},
    path::Path,
};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use replygate::demo::Wire;
use serde_json::Value;

use crate::{
    harness::{Api, PATIENCE, VENDOR},
    mail::Letter,
};

/// In the vendor's SPF record. It is only ever named, never connected to.
const CLIENT: &str = "192.0.2.1";

/// One SMTP connection for one message, announced as coming from the vendor.
pub fn smtp(server: SocketAddr, letter: &Letter) {
    let mut stream = TcpStream::connect(server).unwrap();
    stream.write_all(format!("PROXY TCP4 {CLIENT} 127.0.0.1 40000 25\r\n").as_bytes()).unwrap();
    send(Wire::greeted(stream).unwrap(), VENDOR, letter);
}

pub fn send(mut wire: Wire, mail_from: &str, letter: &Letter) {
    let reply = wire.deliver(mail_from, &[&letter.to], &letter.raw).unwrap();
    assert!(reply.starts_with("250"), "{reply}");
    wire.say("QUIT").unwrap();
}

/// The MTA's side of milter protocol 6. Like Postfix, it writes only when it needs an answer.
struct Milter {
    stream: BufReader<UnixStream>,
    out: Vec<u8>,
    flags: u32,
    /// The headers that the milter added.
    added: Vec<u8>,
}

impl Milter {
    fn put(&mut self, command: u8, parts: &[&[u8]]) {
        self.out.extend(u32::try_from(1 + parts.iter().map(|part| part.len()).sum::<usize>()).unwrap().to_be_bytes());
        self.out.push(command);
        for part in parts {
            self.out.extend_from_slice(part);
        }
    }

    fn flush(&mut self) {
        self.stream.get_mut().write_all(&self.out).unwrap();
        self.out.clear();
    }

    fn answer(&mut self) -> Vec<u8> {
        self.flush();
        // Postfix polls too. A blocked read would also be woken each time that the milter takes some of our bytes.
        let mut socket = [PollFd::new(self.stream.get_ref().as_fd(), PollFlags::POLLIN)];
        assert_eq!(poll(&mut socket, PollTimeout::try_from(PATIENCE).unwrap()), Ok(1), "the milter is silent");
        loop {
            let mut length = [0; 4];
            self.stream.read_exact(&mut length).unwrap();
            let mut packet = vec![0; u32::from_be_bytes(length) as usize];
            self.stream.read_exact(&mut packet).unwrap();
            match packet[0] {
                b'h' => self.added.extend(&packet[1..]),
                b'i' => self.added.extend(&packet[5..]),
                b'm' | b'-' | b'p' => {}
                _ => return packet,
            }
        }
    }

    /// `skip` and `silent` are the flags by which a milter asks to miss this stage, or not to answer it.
    /// False if the milter wants no more of this message.
    fn stage(&mut self, command: u8, (skip, silent): (u32, u32), parts: &[&[u8]]) -> bool {
        if self.flags & skip != 0 {
            return true;
        }
        self.put(command, parts);
        if self.out.len() > 64 << 10 {
            self.flush();
        }
        let answer = if self.flags & silent == 0 { self.answer() } else { vec![b'c'] };
        assert!(b"cas".contains(&answer[0]), "the milter refused: {}", answer.escape_ascii());
        answer[0] != b'a'
    }
}

/// One milter connection for one message, with `earlier` headers (name, NUL, value, NUL) put in front.
/// Returns the headers that this milter added.
pub fn milter(socket: &Path, letter: &Letter, earlier: &[u8]) -> Vec<u8> {
    const LEADING_SPACE: u32 = 0x10_0000;
    let stream = UnixStream::connect(socket).unwrap();
    let mut milter =
        Milter { stream: BufReader::new(stream), out: Vec::with_capacity(8 << 10), flags: 0, added: Vec::new() };
    milter.put(b'O', &[&6_u32.to_be_bytes(), &0x1ff_u32.to_be_bytes(), &0x1f_ffff_u32.to_be_bytes()]);
    milter.flags = u32::from_be_bytes(milter.answer()[9..13].try_into().unwrap());

    let split = memchr::memmem::find(&letter.raw, b"\r\n\r\n").unwrap();
    let (head, body) = (str::from_utf8(&letter.raw[..split]).unwrap(), &letter.raw[split + 4..]);
    let head = head.replace("\r\n\t", "\n\t").replace("\r\n ", "\n ");
    milter.put(b'D', &[b"Cj\0mx.example.com\0{daemon_name}\0mx.example.com\0"]);
    let is_wanted = milter.stage(b'C', (0x1, 0x1000), &[b"mail.vendor.example\x004\x9c\x40", CLIENT.as_bytes(), b"\0"])
        && milter.stage(b'H', (0x2, 0x2000), &[b"mail.vendor.example\0"])
        && milter.stage(b'M', (0x4, 0x4000), &[b"<", VENDOR.as_bytes(), b">\0"])
        && milter.stage(b'R', (0x8, 0x8000), &[b"<", letter.to.as_bytes(), b">\0"])
        && milter.stage(b'T', (0x200, 0x1_0000), &[])
        && (earlier.is_empty() || milter.stage(b'L', (0x20, 0x80), &[earlier]))
        && head.split("\r\n").all(|header| {
            let (name, value) = header.split_once(':').unwrap();
            let value = if milter.flags & LEADING_SPACE == 0 { value.trim_start() } else { value };
            milter.stage(b'L', (0x20, 0x80), &[name.as_bytes(), b"\0", value.as_bytes(), b"\0"])
        })
        && milter.stage(b'N', (0x40, 0x4_0000), &[])
        && body.chunks(65_535).all(|chunk| milter.stage(b'B', (0x10, 0x8_0000), &[chunk]));
    if is_wanted {
        milter.put(b'D', &[b"Ei\0QUEUEID\0"]);
        milter.put(b'E', &[]);
        let answer = milter.answer();
        assert!(b"acd".contains(&answer[0]), "the milter refused: {}", answer.escape_ascii());
    }
    milter.put(b'Q', &[]);
    milter.flush();
    milter.added
}

const JSON: &str = "Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n";

/// One keep-alive HTTP connection.
pub struct Http {
    stream: BufReader<TcpStream>,
    token: String,
}

impl Http {
    pub fn new(api: &Api) -> Self {
        let stream = TcpStream::connect(api.url.trim_start_matches("http://")).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(2 * PATIENCE)).unwrap();
        Self { stream: BufReader::with_capacity(64 << 10, stream), token: api.token.clone() }
    }

    pub fn post<T: serde::de::DeserializeOwned>(&mut self, path: &str, body: &str) -> T {
        let (token, length) = (&self.token, body.len());
        let head = format!(
            "POST {path} HTTP/1.1\r\nHost: localhost\r\n{JSON}Authorization: Bearer {token}\r\nContent-Length: {length}\r\n\r\n"
        );
        self.stream.get_mut().write_all([&head, body].concat().as_bytes()).unwrap();
        let mut head = String::new();
        while self.stream.read_line(&mut head).unwrap() > 2 {}
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        self.stream.read_exact(&mut body).unwrap();
        assert!(head.starts_with("HTTP/1.1 2"), "{head}{}", body.escape_ascii());
        if body.is_empty() { serde_json::from_value(Value::Null) } else { serde_json::from_slice(&body) }.unwrap()
    }
}
