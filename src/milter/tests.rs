//! Postfix's side as bytes, with a stand-in for the gateway.

use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::{
    config::Limits,
    gateway::{Addressee, Outcome},
    model::Refusal,
    net::Buffer,
    smtp::Mail,
};

/// Each event is its letter and its data.
const OFFER: &[u8] = b"O\0\0\0\x06\0\0\x01\xff\0\x1f\xff\xff";
const CONNECT: &[u8] = b"Cmx.vendor.example\x004\x0f\xa0192.0.2.7\0";
const SENDMAIL: &[u8] = b"Clocalhost\x004\0\x00127.0.0.1\0";
const HELO: &[u8] = b"Hmx.vendor.example\0";
const MAIL: &[u8] = b"M<sales@vendor.example>\0SIZE=10\0";
const OURS: &[u8] = b"R<Outreach@gw.example>\0";
const FULL: &[u8] = b"R<full@gw.example>\0";
const UNKNOWN: &[u8] = b"R<nobody@gw.example>\0";
const COLLEAGUE: &[u8] = b"R<staff@company.example>\0";
const SUBJECT: &[u8] = b"LSubject\0 Hello\0";
const LARGE: &[u8] = &[b'B'; 200];

#[expect(clippy::unnecessary_wraps)]
fn lookup(address: &str, _: bool) -> Result<Addressee, Refusal> {
    Ok(match address {
        "Outreach@gw.example" | "full@gw.example" | "postmaster" => Addressee::Ours,
        "nobody@gw.example" => Addressee::Unknown,
        _ => Addressee::Foreign,
    })
}

fn wire(events: &[&[u8]]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for event in events {
        packet::write(&mut bytes, event[0], &[&event[1..]]);
    }
    bytes
}

#[derive(Debug, PartialEq)]
struct Transcript {
    replies: Vec<String>,
    mail: Vec<(Mail, bool)>,
    problem: Option<Malformed>,
}

/// The gateway defers full@, and stores everything else.
fn talk_in<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Transcript {
    let mut session = Session::new(&Limits { message_bytes: 150, recipients: 2, ..Limits::default() });
    let (mut input, mut pieces, mut mail) = (Buffer::default(), pieces.into_iter(), Vec::new());
    let problem = loop {
        match session.advance(&mut input, &lookup) {
            Ok(Step::Read) => match pieces.next() {
                Some(piece) => input.feed(piece),
                None => break None,
            },
            Ok(Step::Mail { mail: message, refusable }) => {
                let stored: Vec<_> = message.recipients.iter().map(|address| !address.starts_with("full")).collect();
                if refusable && stored.contains(&false) {
                    session.refuse(Outcome::Deferred);
                } else {
                    session.take(&stored);
                }
                mail.push((message, refusable));
            }
            end => break end.err(),
        }
    };
    let (mut rest, mut replies) = (&session.output[..], Vec::new());
    while let Some((letter, data)) = packet::first(rest).unwrap() {
        replies.push(format!("{}{}", char::from(letter), data.escape_ascii()));
        rest = &rest[packet::HEAD_BYTES + data.len()..];
    }
    Transcript { replies, mail, problem }
}

/// The replies leave out the negotiation.
fn talk(events: &[&[u8]]) -> Transcript {
    let mut said = talk_in([&wire(&[OFFER, CONNECT, HELO])[..], &wire(events)]);
    said.replies.remove(0);
    said
}

#[test]
fn only_recipients_data_and_the_end_are_answered() {
    let said = talk(&[b"DMi\0ABC\0", MAIL, OURS, b"T", SUBJECT, b"N", b"Btext\r\n", b"E", b"A", b"Q"]);
    assert_eq!(said.replies, ["c", "c", "d"]);
    let (mail, refusable) = &said.mail[0];
    assert_eq!((mail.envelope.ip, &*mail.envelope.helo), ("192.0.2.7".parse().ok(), "mx.vendor.example"));
    assert_eq!(
        (&*mail.envelope.mail_from, &*mail.recipients[0], *refusable),
        ("sales@vendor.example", "Outreach@gw.example", true)
    );
}

#[test]
fn an_older_mta_gets_every_reply_that_it_waits_for() {
    let offer = b"O\0\0\0\x02\0\0\0\x3f\0\0\0\x3f";
    let said = talk_in([&wire(&[offer, CONNECT, HELO, MAIL, OURS, b"LSubject\0Hello\0", b"N", b"Ba", b"Eb"])[..]]);
    assert_eq!(said.replies[0], r"O\x00\x00\x00\x02\x00\x00\x00\x08\x00\x00\x00\x00");
    assert_eq!(said.replies[1..].concat(), "cccccccd");
    assert_eq!(said.mail[0].0.raw, "Subject: Hello\r\n\r\nab");
}

#[test]
fn the_signed_bytes_are_rebuilt_exactly() {
    let folded = b"LTo\0\ta,\n b,\n c,\n d,\n e,\n f,\n g,\n h,\n\ti \0";
    let said = talk(&[MAIL, OURS, b"T", b"LX\0\0", folded, b"LSubject\0tight\0", b"B.one\r", b"B\ntwo\r\n", b"E"]);
    let head = "X:\r\nTo:\ta,\r\n b,\r\n c,\r\n d,\r\n e,\r\n f,\r\n g,\r\n h,\r\n\ti \r\nSubject:tight\r\n";
    assert_eq!(said.mail[0].0.raw, format!("{head}\r\n.one\r\ntwo\r\n"));
}

#[test]
fn mail_for_others_is_let_go_at_data() {
    let said = talk(&[MAIL, COLLEAGUE, b"R<postmaster>\0", UNKNOWN, b"T"]);
    assert_eq!(said.replies, ["c", "c", r"y550 5.1.1 No such recipient\x00", "a"]);
    assert_eq!(talk(&[MAIL, COLLEAGUE, SUBJECT, LARGE, b"E"]).replies, ["c", "a"]);
}

#[test]
fn of_mixed_recipients_only_those_stored_leave_the_envelope() {
    let said = talk(&[MAIL, OURS, COLLEAGUE, FULL, b"T", SUBJECT, b"E"]);
    assert_eq!(said.replies[4..], [r"-<Outreach@gw.example>\x00", "a"]);
    assert!(!said.mail[0].1);
}

#[test]
fn a_recipient_is_deleted_without_its_source_route() {
    let said = talk(&[MAIL, b"R<@relay.example:Outreach@gw.example>\0", COLLEAGUE, b"T", b"E"]);
    assert_eq!(said.replies[3..], [r"-<Outreach@gw.example>\x00", "a"]);
}

#[test]
fn a_large_message_is_refused_only_when_it_is_all_ours() {
    assert!(talk(&[MAIL, OURS, b"T", LARGE, b"Bend", b"E"]).replies[2].starts_with("y552 5.3.4"));
    let mixed = talk(&[MAIL, OURS, COLLEAGUE, b"T", LARGE, b"Bend", b"E"]);
    assert_eq!((mixed.replies.concat().as_str(), mixed.mail.len()), ("ccca", 0));
}

#[test]
fn mail_from_sendmail_has_no_address_and_is_never_refused() {
    let said =
        talk(&[SENDMAIL, b"Mroot@company.example\0", b"Rnobody@gw.example\0", b"Rfull@gw.example\0", b"T", b"E"]);
    assert_eq!(said.replies.concat(), "ccca");
    assert_eq!((said.mail[0].0.envelope.ip, said.mail[0].1), (None, false));
}

#[test]
fn an_abort_forgets_the_message_and_keeps_the_client() {
    let said =
        talk(&[MAIL, FULL, COLLEAGUE, SUBJECT, b"Bold", b"A", b"M<>\0", OURS, b"Bnew", b"E", b"A", MAIL, OURS, b"E"]);
    assert_eq!(said.replies.concat(), "cccdcd");
    let (mail, _) = &said.mail[0];
    assert_eq!((&mail.raw[..], &*mail.envelope.mail_from, mail.recipients.len()), (&b"\r\nnew"[..], "", 1));
    assert_eq!(said.mail[1].0.envelope.helo, "mx.vendor.example");
}

#[test]
fn each_malformed_packet_names_its_fault() {
    for (bytes, problem) in [
        (vec![0; 4], "an empty packet"),
        (b"EHLO".to_vec(), "a packet of over 1 MiB"),
        (wire(&[MAIL]), "an event before negotiation"),
        (wire(&[b"O\0\0\0\x06"]), "a short negotiation"),
        (wire(&[OFFER, b"?"]), "an unknown event"),
        (wire(&[OFFER, b"R<a@b.example>"]), "a string with no end"),
        (wire(&[OFFER, b"Cname\x004"]), "a client with no address"),
        (wire(&[OFFER, MAIL, OURS, b"B", SUBJECT]), "a header after the body"),
    ] {
        assert_eq!(talk_in([&bytes[..]]).problem, Some(Malformed(problem)));
    }
}

fn events() -> impl Strategy<Value = Vec<u8>> {
    let folded = b"LTo\0 a\n b\n c\n d\n e\n f\n g\n h\0";
    let known: [&[u8]; 16] = [
        CONNECT, SENDMAIL, MAIL, OURS, OURS, FULL, UNKNOWN, COLLEAGUE, b"T", SUBJECT, folded, b"Ba\r\n", LARGE, b"E",
        b"E", b"A",
    ];
    let known = prop::sample::select(known.to_vec()).prop_map(|event| wire(&[event]));
    let event =
        prop_oneof![60 => known, 1 => prop::collection::vec(any::<u8>(), 1..12).prop_map(|junk| wire(&[&junk]))];
    prop::collection::vec(event, 0..40).prop_map(|events| [wire(&[OFFER]), events.concat()].concat())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn splitting_the_stream_anywhere_changes_nothing(bytes in events(), size in 2..50_usize) {
        let whole = talk_in([&bytes[..]]);
        prop_assert_eq!(&talk_in(bytes.chunks(1)), &whole);
        prop_assert_eq!(&talk_in(bytes.chunks(size)), &whole);
    }
}
