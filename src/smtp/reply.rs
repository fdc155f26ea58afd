//! Every reply that a mail client can get, here or through the milter. Enhanced codes are RFC 3463's.

use std::fmt::Write;

use crate::{
    gateway::{Outcome, Sent},
    model::{Code, Refusal},
};

pub const OK: &str = "250 2.0.0 OK";
pub const SENDER_OK: &str = "250 2.1.0 OK";
pub const RECIPIENT_OK: &str = "250 2.1.5 OK";
pub const START_DATA: &str = "354 End data with <CR><LF>.<CR><LF>";
pub const START_TLS: &str = "220 2.0.0 Ready to start TLS";
pub const HELP: &str = "214 2.0.0 See RFC 5321";
pub const CANNOT_VERIFY: &str = "252 2.0.0 Addresses are not verified; send the message";
pub const BYE: &str = "221 2.0.0 Bye";

// What happened to a message. Queued, held and duplicate mail look the same, and so do all reasons to refuse.
const ACCEPTED: &str = "250 2.0.0 Accepted";
const REJECTED: &str = "550 5.7.1 Message refused";
pub const DEFERRED: &str = "451 4.3.0 Temporary failure, try again later";
pub const TOO_LARGE: &str = "552 5.3.4 Message is over a size or structure limit";
pub const TOO_LARGE_FOR_NOW: &str = "452 4.3.4 Message is over the gateway's limits.message_bytes";

pub const UNKNOWN_RECIPIENT: &str = "550 5.1.1 No such recipient";
pub const NO_RELAYING: &str = "550 5.7.1 Relaying denied";
pub const MISROUTED: &str = "451 4.3.5 Not the gateway's domain: check Postfix's transport map";
pub const TOO_MANY_RECIPIENTS: &str = "452 4.5.3 Too many recipients";
pub const BAD_SENDER: &str = "501 5.1.7 Bad sender address: write MAIL FROM:<name@domain>";
pub const BAD_RECIPIENT: &str = "501 5.1.3 Bad recipient address: write RCPT TO:<name@domain>";

pub const UNKNOWN_COMMAND: &str = "500 5.5.2 Command not recognized";
pub const LINE_TOO_LONG: &str = "500 5.5.2 Line too long";
pub const BARE_LINE_FEED: &str = "500 5.5.2 A line must end in <CR><LF>";
pub const WRONG_HELLO: &str = "500 5.5.5 Wrong protocol: LMTP begins with LHLO, and SMTP with EHLO";
pub const BAD_HELLO: &str = "501 5.5.4 Give your host name";
pub const NOT_OFFERED: &str = "502 5.5.1 Command not offered here";
pub const BAD_ARGUMENT: &str = "501 5.5.4 Bad argument";
pub const UNKNOWN_PARAMETER: &str = "555 5.5.4 Parameter not supported";
pub const NEED_HELLO: &str = "503 5.5.1 Say hello first";
pub const NEED_MAIL: &str = "503 5.5.1 Send MAIL first";
pub const NEED_RECIPIENT: &str = "503 5.5.1 No valid recipients";
pub const IN_TRANSACTION: &str = "503 5.5.1 A mail transaction is in progress";
pub const ALREADY_ENCRYPTED: &str = "503 5.5.1 TLS is already active";

pub const ASK_RESPONSE: &str = "334 ";
pub const ASK_USER: &str = "334 VXNlcm5hbWU6";
pub const ASK_PASSWORD: &str = "334 UGFzc3dvcmQ6";
pub const LOGGED_IN: &str = "235 2.7.0 Authenticated";
pub const BAD_LOGIN: &str = "535 5.7.8 Log in with the agent's name and one of its tokens";
pub const LOGIN_DEFERRED: &str = "454 4.7.0 Cannot check the login now, try again later";
pub const LOGIN_CANCELLED: &str = "501 5.7.0 Authentication cancelled";
pub const BAD_RESPONSE: &str = "501 5.5.2 Cannot decode the response";
pub const RESPONSE_TOO_LONG: &str = "500 5.5.6 Authentication exchange line is too long";
pub const UNKNOWN_MECHANISM: &str = "504 5.5.4 Use PLAIN or LOGIN";
pub const ALREADY_LOGGED_IN: &str = "503 5.5.1 Already authenticated";
/// Not 538, which RFC 4954 section 6 keeps only as history.
pub const NEED_TLS: &str = "504 5.5.4 Send STARTTLS before AUTH";
pub const NEED_LOGIN: &str = "530 5.7.0 Authentication required";

// RFC 5321 section 3.8: a server that hangs up says 421 first.
pub const TOO_MANY_ERRORS: &str = "421 4.7.0 Too many errors";
pub const TOO_MANY_COMMANDS: &str = "421 4.7.0 Too many commands without a message";
pub const TOO_MANY_CONNECTIONS: &str = "421 4.7.0 Too many connections from your address";
pub const NO_CHUNKING: &str = "421 4.3.3 BDAT is not offered here";
pub const NOT_HTTP: &str = "421 4.7.0 This is a mail port, not HTTP";
pub const TIMED_OUT: &str = "421 4.4.2 Timed out";
pub const BUSY: &str = "421 4.3.2 Too busy for a slow or idle connection, try again later";
pub const STOPPING: &str = "421 4.3.2 Shutting down, try again later";

pub fn greeting(hostname: &str, protocol: &str) -> String {
    format!("220 {hostname} {protocol} replygate")
}

pub fn outcome(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Accepted(_) => ACCEPTED,
        Outcome::Rejected { too_large: true } => TOO_LARGE,
        Outcome::Rejected { too_large: false } => REJECTED,
        Outcome::Deferred => DEFERRED,
    }
}

pub fn sent(sent: &Sent) -> String {
    format!("250 2.0.0 {} as {} in session {}", sent.status, sent.id, sent.session_id)
}

/// The stable code and the sentence, as printable ASCII in lines of under 512 bytes (RFC 5321 section 4.5.3.1.5).
pub fn refusal(refusal: &Refusal) -> String {
    const WIDTH: usize = 400;
    const LINES: usize = 10;
    let (code, status) = match refusal.code {
        code if code.is_temporary() => (451, "4.7.0"),
        Code::Unauthorized => (530, "5.7.0"),
        Code::TooLarge => (552, "5.3.4"),
        Code::InvalidMessage | Code::InvalidRequest => (554, "5.6.0"),
        _ => (550, "5.7.1"),
    };
    let mut text = refusal.to_string();
    if let Some(wait) = refusal.retry_after {
        let _ = write!(text, " Retry in {} seconds.", wait.as_secs().max(1));
    }
    let printable = |c: char| if c.is_ascii_graphic() { c } else { '?' };
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace().map(|word| word.chars().take(WIDTH).map(printable).collect::<String>()) {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < WIDTH => line.extend([" ", &word]),
            _ => lines.push(word),
        }
    }
    lines.truncate(LINES);
    multiline(code, lines.iter().map(|line| format!("{status} {line}")))
}

/// RFC 5321 section 4.2.1.
pub fn multiline(code: u16, lines: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    let mut reply = String::with_capacity(200);
    let mut lines = lines.into_iter().peekable();
    while let Some(line) = lines.next() {
        let _ =
            if lines.peek().is_some() { write!(reply, "{code}-{line}\r\n") } else { write!(reply, "{code} {line}") };
    }
    reply
}
