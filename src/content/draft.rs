//! Reads a submitted or saved message as a draft, so that every door sends the same thing through the gate.

use super::{
    body::Layout,
    compose::{KEPT_PARAMETERS, is_kept_value},
    decode,
    extract::render_html,
    headers::Headers,
    mailbox,
    mime::{Message, Part},
    view,
};
use crate::model::{Draft, DraftAttachment, Invalid};

/// Every part becomes text, HTML or an attachment. Headers that a draft has no field for do not pass.
pub fn draft_from(raw: &[u8]) -> Result<Draft, Invalid> {
    let message = Message::parse(raw);
    let headers = &message.root.headers;
    if headers.all("Subject").nth(1).is_some() {
        return Err(Invalid::new("the message", "one with a single Subject header"));
    }
    let [to, cc, bcc] = ["To", "Cc", "Bcc"].map(|name| recipients(headers, name));
    let (draft, is_damaged) = contents(&message)?;
    let mut labels = ["Subject", "To", "Cc"].into_iter().flat_map(|name| headers.all(name));
    if is_damaged || labels.any(|label| str::from_utf8(label).is_err()) {
        return Err(Invalid::new("the message", "in UTF-8, or in the charset that its Content-Type names"));
    }
    let mut draft = Draft { to: to?, cc: cc?, bcc: bcc?, ..draft };
    if let Some(html) = draft.html.as_ref().filter(|_| draft.text.is_empty()) {
        draft.text = render_html(html);
    }
    Ok(draft)
}

/// For scanning only: a faulty address stays as it was written, and a file that is no mail is an attachment.
/// The From header comes beside the draft.
pub fn draft_from_saved(saved: Vec<u8>, filename: &str) -> Result<(Draft, String), Invalid> {
    let raw = super::from_saved(&saved);
    let message = Message::parse(&raw);
    let headers = &message.root.headers;
    if !["From", "To", "Subject", "Date", "Received", "Content-Type"].iter().any(|name| headers.has(name)) {
        let file = DraftAttachment { filename: filename.into(), content: saved.into(), ..DraftAttachment::default() };
        return Ok((Draft { attachments: vec![file], ..Draft::default() }, String::new()));
    }
    let [to, cc, bcc] = ["To", "Cc", "Bcc"]
        .map(|name| recipients(headers, name).unwrap_or_else(|_| headers.all(name).map(decode::words).collect()));
    Ok((Draft { to, cc, bcc, ..contents(&message)?.0 }, decode::words(headers.get("From"))))
}

/// All but the recipients, and whether a text had bytes that its charset lacks.
fn contents(Message { root, past_limit }: &Message) -> Result<(Draft, bool), Invalid> {
    if let Some(limit) = past_limit {
        return Err(Invalid::new("the message", format!("within the limits: it has {limit}")));
    }
    let headers = &root.headers;
    let files = Layout::of(root).files;
    let (mut plain, mut html, mut attachments) = (Vec::new(), Vec::new(), Vec::new());
    let mut is_any_damaged = false;
    for part in root.leaves() {
        if files.iter().any(|file| std::ptr::eq(*file, part)) {
            attachments.push(attachment(part, attachments.len()));
        } else {
            let texts = if part.media_type().1 == "html" { &mut html } else { &mut plain };
            let (text, is_damaged) = view::source(part);
            texts.push(text);
            is_any_damaged |= is_damaged;
        }
    }
    let draft = Draft {
        subject: headers.all("Subject").map(decode::words).reduce(|first, second| first + " " + &second),
        text: plain.join("\n"),
        html: (!html.is_empty()).then(|| html.join("\n")),
        in_reply_to: mailbox::ids(headers.get("In-Reply-To")).into_iter().next(),
        attachments,
        ..Draft::default()
    };
    Ok((draft, is_any_damaged))
}

fn recipients(headers: &Headers, name: &str) -> Result<Vec<String>, Invalid> {
    let mut recipients = Vec::new();
    for value in headers.all(name) {
        let listed: Vec<_> = mailbox::list(value).map(|mailbox| mailbox.to_string()).collect();
        let line = [value.trim_ascii(), b"\r\n"].concat();
        let written = mail_parser::parsers::MessageStream::new(&line).parse_address();
        if listed.len() < written.as_address().map_or(0, |written| written.iter().count()) {
            return Err(Invalid::new(name, "a list of addresses such as name@vendor.example"));
        }
        recipients.extend(listed);
    }
    Ok(recipients)
}

fn attachment(part: &Part, index: usize) -> DraftAttachment {
    let (kind, subtype) = part.media_type();
    let parameters = KEPT_PARAMETERS.into_iter().filter_map(|name| {
        part.content_type.get(name).filter(|value| is_kept_value(value)).map(|value| format!("; {name}={value}"))
    });
    DraftAttachment {
        filename: part.filename().unwrap_or_else(|| super::attachment::describe(part, &[], index).filename),
        content_type: format!("{kind}/{subtype}{}", parameters.collect::<String>()),
        content_id: mailbox::ids(part.headers.get("Content-ID")).into_iter().next(),
        content: part.bytes().into_owned().into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_part_of_a_message_has_its_place_in_the_draft() {
        let raw = "To: =?utf-8?Q?B=C3=BCro?= <sales@vendor.example>, billing@vendor.example\r\nBcc: undisclosed:;\r\n\
            Subject: Quote\r\nIn-Reply-To: <1@vendor.example>\r\nContent-Type: multipart/mixed; boundary=a\r\n\r\n\
            --a\r\nContent-Type: multipart/alternative; boundary=b\r\n\r\n--b\r\n\r\nHello\r\nthere\r\n\
            --b\r\nContent-Type: text/html\r\n\r\n<p>Hello</p>\r\n--b--\r\n\
            --a\r\nContent-Type: text/plain; charset=utf-16le; name=notes.txt\r\nContent-Transfer-Encoding: base64\r\n\r\n\
            aABpAA==\r\n--a\r\n\r\nFooter\r\n--a--\r\n";
        let draft = draft_from(raw.as_bytes()).unwrap();
        assert_eq!(draft.to, ["\"Büro\" <sales@vendor.example>", "billing@vendor.example"]);
        assert_eq!((draft.subject.as_deref(), draft.in_reply_to.as_deref()), (Some("Quote"), Some("1@vendor.example")));
        assert_eq!((draft.text.as_str(), draft.html.as_deref()), ("Hello\nthere\nFooter", Some("<p>Hello</p>")));
        let (filename, content_type) = ("notes.txt".into(), "text/plain; charset=utf-16le".into());
        assert_eq!(
            draft.attachments,
            [DraftAttachment { filename, content_type, content_id: None, content: "h\0i\0".into() }]
        );
    }

    #[test]
    fn text_that_is_not_in_its_charset_is_refused_and_not_sent_damaged() {
        for damaged in [
            &b"Subject: Size\r\n\r\nGr\xf6\xdfe"[..],
            b"Subject: Gr\xf6\xdfe\r\n\r\nTen",
            b"To: B\xfcro <sales@vendor.example>\r\n\r\nTen",
            b"Content-Transfer-Encoding: quoted-printable\r\n\r\n=8040",
            b"Content-Type: text/html\r\nContent-Transfer-Encoding: base64\r\n\r\ngDQw",
        ] {
            assert!(draft_from(damaged).is_err(), "{}", damaged.escape_ascii());
        }
        // An agent may quote what it was given.
        assert!(draft_from("Subject: Re: Gr\u{fffd}sse\r\n\r\n> Gr\u{fffd}sse".as_bytes()).is_ok());
        assert_eq!(draft_from(b"Content-Type: text/plain; charset=latin1\r\n\r\nGr\xf6\xdfe").unwrap().text, "Größe");
    }

    #[test]
    fn a_recipient_that_is_no_address_is_an_error_and_not_dropped() {
        for to in ["sales", "sales@vendor.example, billing", "sales@vendor.example, <a b@vendor.example>"] {
            assert!(draft_from(format!("To: {to}\r\n\r\nHello").as_bytes()).is_err(), "{to}");
        }
    }
}
