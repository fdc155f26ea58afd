//! Conversations as bytes, with a stand-in for the gateway.

use base64::{Engine, prelude::BASE64_STANDARD};
use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::{
    gateway::Addressee,
    model::{Code, Envelope, Refusal},
    net::Buffer,
};

const HELLO: &str = "EHLO mx.vendor.example\r\n";
const ENVELOPE: &str = "MAIL FROM:<sales@vendor.example>\r\nRCPT TO:<outreach@gw.example>\r\nDATA\r\n";

fn setup(dialect: Dialect) -> Setup {
    let client = "192.0.2.7".parse().ok();
    Setup { dialect, hostname: "gw.example".into(), client, tls: Tls::Offered, message_bytes: 60, recipients: 2 }
}

fn lookup(address: &str, _: bool) -> Result<Addressee, Refusal> {
    match address {
        "outreach@gw.example" | "postmaster" => Ok(Addressee::Ours),
        "broken@gw.example" => Err(Code::Unavailable.because("")),
        _ if address.ends_with("@gw.example") => Ok(Addressee::Unknown),
        _ => Ok(Addressee::Foreign),
    }
}

#[derive(Debug, PartialEq)]
struct Transcript {
    output: String,
    mail: Vec<Mail>,
}

impl Transcript {
    /// The code of each reply after the greeting.
    fn codes(&self) -> String {
        let last_lines = self.output.lines().skip(1).filter(|line| &line[3..4] == " ");
        last_lines.map(|line| &line[..3]).collect::<Vec<_>>().join(" ")
    }
}

fn talk_in<'a>(setup: Setup, pieces: impl IntoIterator<Item = &'a [u8]>) -> Transcript {
    let (mut session, mut input, mut mail) = (Session::new(setup), Buffer::default(), Vec::new());
    let mut pieces = pieces.into_iter();
    loop {
        match session.advance(&mut input, &lookup) {
            Step::Read => match pieces.next() {
                Some(piece) => input.feed(piece),
                None => break,
            },
            Step::Login { user, token } => {
                let is_right = (user.as_str(), token.as_str()) == ("outreach", "right");
                session.finish_login(is_right.then_some(()).ok_or(&Code::Unauthorized.because("")));
            }
            Step::Mail(message) => {
                mail.push(message);
                session.say(reply::OK);
            }
            Step::StartTls => input = Buffer::default(),
            Step::Close => break,
        }
    }
    Transcript { output: String::from_utf8(session.output).unwrap(), mail }
}

fn talk(dialect: Dialect, input: &str) -> Transcript {
    talk_in(setup(dialect), [input.as_bytes()])
}

fn submit(input: &str) -> Transcript {
    talk_in(Setup { tls: Tls::Active, ..setup(Dialect::Submission) }, [HELLO.as_bytes(), input.as_bytes()])
}

fn encoded(text: &str) -> String {
    BASE64_STANDARD.encode(text)
}

#[test]
fn a_pipelined_message_arrives_with_its_envelope_and_without_its_stuffing() {
    let said = talk(Dialect::Smtp, &format!("{HELLO}{ENVELOPE}..a\r\n\r\n...\r\n.b.\r\n.\r\nQUIT\r\n"));
    assert_eq!(said.codes(), "250 250 250 354 250 221");
    let envelope = Envelope {
        ip: "192.0.2.7".parse().ok(),
        helo: "mx.vendor.example".into(),
        mail_from: "sales@vendor.example".into(),
    };
    let recipients = vec!["outreach@gw.example".into()];
    assert_eq!(said.mail, [Mail { envelope, recipients, raw: ".a\r\n\r\n..\r\nb.\r\n".into() }]);
}

#[test]
fn an_empty_message_ends() {
    assert_eq!(talk(Dialect::Smtp, &format!("{HELLO}{ENVELOPE}.\r\n")).mail[0].raw, "");
}

#[test]
fn no_bare_cr_or_lf_ends_a_message() {
    for end in
        ["\n.\n", "\n.\r\n", "\r.\r", "\r.\r\n", "\r\n.\n", "\r\n.\r", "\r\n.\r\r\n", "\r\n\0.\r\n", "\r\n.\0\r\n"]
    {
        let said = talk(Dialect::Smtp, &format!("{HELLO}{ENVELOPE}a{end}QUIT\r\n.\r\n"));
        assert_eq!(said.codes(), "250 250 250 354 250", "{end:?}");
        assert_eq!(said.mail[0].raw, format!("a{}QUIT\r\n", end.replace("\r\n.", "\r\n")), "{end:?}");
    }
}

#[test]
fn commands_out_of_order_are_refused() {
    let input = "MAIL FROM:<>\r\nHELO a\r\nRCPT TO:<postmaster>\r\nDATA\r\nMAIL FROM:<>\r\nMAIL FROM:<>\r\nDATA\r\n\
                 RSET\r\nRCPT TO:<postmaster>\r\n";
    assert_eq!(talk(Dialect::Smtp, input).codes(), "503 250 503 503 250 503 503 250 503");
}

#[test]
fn each_kind_of_recipient_gets_its_answer_and_lmtp_never_causes_a_bounce() {
    let recipients =
        ["a@other.example", "broken@gw.example", "nobody@gw.example", "PostMaster", "postmaster", "postmaster"];
    let commands = recipients.map(|address| format!("RCPT TO:<{address}>\r\n")).concat();
    let codes = |dialect, hello| talk(dialect, &format!("{hello} a\r\nMAIL FROM:<>\r\n{commands}")).codes();
    assert_eq!(codes(Dialect::Smtp, "EHLO"), "250 250 550 451 550 250 250 452");
    assert_eq!(codes(Dialect::Lmtp, "LHLO"), "250 250 451 451 250 250 452 452");
}

#[test]
fn malformed_commands_get_a_proper_reply_and_the_session_goes_on() {
    for (command, code) in [
        ("WHAT", "500"),
        ("", "500"),
        ("EHLO", "501"),
        ("LHLO a", "500"),
        ("EXPN staff", "502"),
        ("NOOP\nNOOP", "500 250"),
        ("RSET \t", "250"),
        ("RSET now", "501"),
        ("QUIT now", "501"),
        ("STARTTLS now", "501"),
        ("MAIL FROM:<@b.example>", "501"),
        ("MAIL FROM:<a\x1b@b.example>", "501"),
        ("MAIL FROM:a@b.example", "501"),
        ("MAIL FROM:<nobody>", "501"),
        ("MAIL FROM:<a@b.example", "501"),
        ("MAIL FROM:<a@b.example> SIZE=many", "501"),
        ("MAIL FROM:<a@b.example> COLOUR=red", "555"),
        ("MAIL FROM:<a@b.example> REQUIRETLS", "555"),
        ("MAIL FROM:<a@b.example> SIZE=61", "552"),
        ("MAIL FROM:<a@b.example> SIZE=99999999999999999999", "552"),
        ("MAIL FROM:<a@[192.0.2.7]> size=61", "552"),
        ("MAIL FROM:<a..b@b.example> REQUIRETLS", "555"),
        ("MAIL FROM:<a@b.example> RET=FULL", "555"),
        ("MAIL FROM:<a@b.example> AUTH=<>", "250"),
        ("MAIL FROM:<>\r\nRCPT TO:<postmaster> NOTIFY=SUCCESS", "250 555"),
        ("MAIL FROM:<>\r\nRCPT TO:<outreach>", "250 501"),
        ("MAIL FROM:<>\r\nRCPT TO:<postmaster>\r\nDATA now", "250 250 501"),
        ("MAIL FROM:<ü@b.example> SIZE=60 BODY=8BITMIME SMTPUTF8", "250"),
        ("mail from: <a@[192.0.2.7]>", "250"),
        ("XFORWARD ADDR=192.0.2.9", "502"),
        ("AUTH PLAIN", "502"),
        ("VRFY outreach", "252"),
        (&"x".repeat(5000), "500"),
    ] {
        let said = talk(Dialect::Smtp, &format!("{HELLO}{command}\r\nNOOP\r\n"));
        assert_eq!(said.codes(), format!("250 {code} 250"), "{command}");
    }
}

#[test]
fn a_client_that_only_errs_idles_or_speaks_http_is_sent_away() {
    let last = |input: String| talk(Dialect::Smtp, &input).output.lines().last().unwrap().to_owned();
    assert_eq!(last("WHAT\r\n".repeat(20)), reply::TOO_MANY_ERRORS);
    assert_eq!(last("NOOP\r\n".repeat(2000)), reply::TOO_MANY_COMMANDS);
    assert_eq!(last("x".repeat(2 << 20)), reply::TOO_MANY_ERRORS);
    assert_eq!(last(format!("POST / HTTP/1.1\r\n\r\n{HELLO}")), reply::NOT_HTTP);
    assert_eq!(last(format!("BDAT 6\r\n{HELLO}")), reply::NO_CHUNKING);
}

#[test]
fn a_message_one_byte_over_the_limit_is_refused_and_the_next_is_taken() {
    let message = |size: usize| format!("{ENVELOPE}{}\r\n.\r\n", "x".repeat(size - 2));
    let said = talk(Dialect::Smtp, &format!("{HELLO}{}{}", message(61), message(60)));
    assert_eq!(said.codes(), "250 250 250 354 552 250 250 354 250");
    assert_eq!(said.mail[0].raw.len(), 60);
}

#[test]
fn lmtp_announces_no_size_and_defers_each_recipient_of_a_large_message() {
    let envelope = "MAIL FROM:<odd>\r\nRCPT TO:<a@gw.example>\r\nRCPT TO:<b@gw.example>\r\nDATA\r\n";
    let said = talk(Dialect::Lmtp, &format!("LHLO a\r\n{envelope}{}\r\n.\r\n", "x".repeat(99)));
    assert_eq!(said.codes(), "250 250 250 250 354 452 452");
    assert!(!said.output.contains("SIZE"));
}

#[test]
fn lmtp_knows_no_other_hello() {
    assert_eq!(talk(Dialect::Lmtp, "EHLO a\r\nHELO a\r\nMAIL FROM:<>\r\n").codes(), "500 500 503");
}

#[test]
fn each_optional_command_that_works_is_listed() {
    let said = submit("HELP\r\n");
    assert_eq!(said.codes(), "250 214");
    assert!(said.output.contains("250-HELP\r\n") && said.output.contains("250-AUTH "));
}

#[test]
fn lmtp_takes_the_longest_sender_that_postfix_does() {
    let mail = format!("MAIL FROM:<{}@vendor.example> BODY=8BITMIME SMTPUTF8", "x".repeat(2020));
    assert_eq!(talk(Dialect::Lmtp, &format!("LHLO a\r\n{mail}\r\n")).codes(), "250 250");
}

#[test]
fn an_overlong_response_ends_the_login_with_its_own_code() {
    let said = submit(&format!("AUTH PLAIN\r\n{}\r\nNOOP\r\n", "A".repeat(12288)));
    assert_eq!(said.codes(), "250 334 500 250");
    assert!(said.output.contains("500 5.5.6"));
}

#[test]
fn xforward_holds_for_one_message() {
    let forward = "XFORWARD NAME=a ADDR=IPv6:2001:db8::7\r\nXFORWARD HELO=mx+2Evendor.example\r\n";
    let unknown = "XFORWARD ADDR=[UNAVAILABLE] HELO=[UNAVAILABLE]\r\n";
    let message = format!("{ENVELOPE}.\r\n");
    let said = talk(Dialect::Lmtp, &format!("LHLO postfix\r\n{forward}{message}{message}{unknown}{message}"));
    let clients: Vec<_> = said.mail.iter().map(|mail| (mail.envelope.ip, mail.envelope.helo.as_str())).collect();
    assert_eq!(clients, [("2001:db8::7".parse().ok(), "mx.vendor.example"), (None, ""), (None, "")]);
}

#[test]
fn starttls_forgets_the_hello_and_is_offered_once() {
    let pieces =
        [HELLO, "MAIL FROM:<>\r\nSTARTTLS\r\n", "RCPT TO:<postmaster>\r\nMAIL FROM:<>\r\n", HELLO, "STARTTLS\r\n"];
    let said = talk_in(setup(Dialect::Smtp), pieces.map(str::as_bytes));
    assert_eq!(said.codes(), "250 250 220 503 503 250 503");
    assert_eq!(said.output.matches("250-STARTTLS").count(), 1);
}

#[test]
fn auth_needs_tls_except_on_loopback() {
    let input = format!("{HELLO}AUTH PLAIN {}\r\nMAIL FROM:<outreach@gw.example>\r\n", encoded("\0outreach\0right"));
    let remote = talk(Dialect::Submission, &input);
    assert_eq!(remote.codes(), "250 504 530");
    assert!(!remote.output.contains("AUTH PLAIN"));
    let local = Setup { client: "127.0.0.1".parse().ok(), ..setup(Dialect::Submission) };
    assert_eq!(talk_in(local, [input.as_bytes()]).codes(), "250 235 250");
}

#[test]
fn each_form_of_login_gets_its_replies() {
    let (plain, user, token) = (encoded("outreach\0outreach\0right"), encoded("outreach"), encoded("right"));
    for (input, codes) in [
        (format!("AUTH PLAIN\r\n{plain}\r\nAUTH PLAIN\r\n"), "250 334 235 503"),
        (format!("AUTH LOGIN\r\n{user}\r\n{token}\r\n"), "250 334 334 235"),
        (format!("auth login {user}\r\n{token}\r\n"), "250 334 235"),
        (format!("AUTH PLAIN {}\r\n", encoded("other\0outreach\0right")), "250 535"),
        (format!("AUTH PLAIN {}\r\n", encoded(&format!("\0outreach\0{}", "x".repeat(4000)))), "250 535"),
        (ENVELOPE.to_owned(), "250 530 530 530"),
        (format!("AUTH PLAIN\r\n {plain}\r\n"), "250 334 501"),
        (format!("AUTH PLAIN\r\n{plain}\nNOOP\r\n"), "250 334 500 250"),
        ("AUTH LOGIN\r\n*\r\nNOOP\r\n".to_owned(), "250 334 501 250"),
        ("AUTH PLAIN !!\r\nAUTH PLAIN =\r\nAUTH CRAM-MD5\r\n".to_owned(), "250 501 501 504"),
        (format!("AUTH PLAIN {}\r\n", encoded("\0outreach\0wrong")).repeat(4), "250 535 535 535 421"),
    ] {
        assert_eq!(submit(&input).codes(), codes, "{input}");
    }
}

#[test]
fn a_refusal_cannot_add_a_reply_or_overrun_a_line() {
    let detail = format!("Écrivez\r\n250 OK\0 {}", "word ".repeat(200));
    let text = reply::refusal(&Code::RecipientNotBound.because(detail));
    let lines: Vec<_> = text.split("\r\n").collect();
    assert!(lines[0].starts_with("550-5.7.1 recipient_not_bound: ?crivez 250 OK? word"));
    assert!(lines[2].starts_with("550 5.7.1 word") && lines.len() == 3);
    assert!(lines.iter().all(|line| line.len() <= 510));
}

fn fragments() -> impl Strategy<Value = Vec<u8>> {
    let login = format!("AUTH PLAIN {}\r\n", encoded("\0outreach\0right"));
    let known = [
        HELLO,
        "LHLO a\r\n",
        ENVELOPE,
        ENVELOPE,
        &login,
        "AUTH LOGIN\r\n",
        "XFORWARD ADDR=192.0.2.9\r\n",
        "RSET\r\n",
        "\r\n.\r\n",
        "\r\n.\r\n",
        "\r\n",
        "\r",
        "\n",
        ".",
        "..",
        "some text",
        &"x".repeat(1500),
    ];
    let known = prop::sample::select(known.map(|text| text.as_bytes().to_vec()).to_vec());
    let fragment = prop_oneof![12 => known, 1 => prop::collection::vec(any::<u8>(), 0..8)];
    prop::collection::vec(fragment, 0..40)
        .prop_map(move |parts| [HELLO.into(), b"LHLO a\r\n".into(), login.clone().into(), parts.concat()].concat())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5321), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn splitting_the_stream_anywhere_changes_nothing(
        bytes in fragments(),
        dialect in prop::sample::select(&[Dialect::Smtp, Dialect::Submission, Dialect::Lmtp][..]),
        size in 2..50_usize,
    ) {
        let setup = Setup { tls: Tls::Active, ..setup(dialect) };
        let whole = talk_in(setup.clone(), [&bytes[..]]);
        prop_assert_eq!(&talk_in(setup.clone(), bytes.chunks(1)), &whole);
        prop_assert_eq!(&talk_in(setup, bytes.chunks(size)), &whole);
    }
}
