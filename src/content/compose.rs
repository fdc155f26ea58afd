//! Composing outgoing mail from a draft. No header of the caller's passes through.

use std::borrow::Cow;

use mail_builder::{
    MessageBuilder,
    headers::{address::Address, content_type::ContentType, date::Date, message_id::MessageId, raw::Raw},
    mime::MimePart,
};

use crate::model::{Draft, Mailbox, Time};

pub struct Letter<'a> {
    pub from: &'a Mailbox,
    pub to: &'a [Mailbox],
    pub cc: &'a [Mailbox],
    /// Gives the subject, text, HTML and attachments.
    pub draft: &'a Draft,
    pub message_id: &'a str,
    /// The thread, oldest first, ending in the message that this one answers.
    pub references: &'a [String],
    pub date: Time,
    pub auto_submitted: bool,
}

fn address(mailbox: &Mailbox) -> Address<'_> {
    Address::new_address(mailbox.name.as_deref().map(literal), mailbox.address.to_string())
}

pub fn compose(letter: &Letter) -> Vec<u8> {
    let draft = letter.draft;
    // These ids are the vendor's or the caller's text.
    let is_id =
        |id: &&str| (1..=250).contains(&id.len()) && id.bytes().all(|b| b.is_ascii_graphic() && !b"<>".contains(&b));
    let mut references: Vec<&str> = letter.references.iter().map(String::as_str).filter(is_id).collect();
    let parent = references.pop();
    // Some relays replace Message-ID, so ours is here too. The parent stays last, where threading looks for it.
    references.extend([letter.message_id].into_iter().chain(parent));

    let mut message = MessageBuilder::new()
        .from(address(letter.from))
        .subject(literal(draft.subject.as_deref().unwrap_or_default()))
        .date(Date::new(letter.date.seconds().cast_signed()))
        .message_id(letter.message_id)
        .references(MessageId::new_list(references.into_iter()))
        .text_body(lines(&draft.text));
    for (name, mailboxes) in [("To", letter.to), ("Cc", letter.cc)] {
        if !mailboxes.is_empty() {
            message = message.header(name, Address::new_list(mailboxes.iter().map(address).collect()));
        }
    }
    if let Some(parent) = parent {
        message = message.in_reply_to(parent);
    }
    if letter.auto_submitted {
        // RFC 3834 section 5.2. To follow up on our own mail is no answer.
        let is_answer = parent.is_some_and(|id| id.rsplit('@').next() != letter.message_id.rsplit('@').next());
        message = message.header("Auto-Submitted", Raw::new(if is_answer { "auto-replied" } else { "auto-generated" }));
    }
    let mut pictures = Vec::new();
    for attachment in &draft.attachments {
        let part = MimePart::new(media_type(&attachment.content_type), &*attachment.content);
        let is_shown = |id: &&str| draft.html.as_ref().is_some_and(|html| html.contains(&format!("cid:{id}")));
        match attachment.content_id.as_deref().filter(is_id).filter(is_shown) {
            Some(id) => {
                let disposition = ContentType::new("inline").attribute("filename", literal(&attachment.filename));
                pictures.push(part.header("Content-Disposition", disposition).cid(id));
            }
            None => message.attachments.get_or_insert_default().push(part.attachment(literal(&attachment.filename))),
        }
    }
    message.html_body = draft.html.as_deref().map(|html| {
        let page = MimePart::new("text/html", lines(html));
        if pictures.is_empty() {
            return page;
        }
        // RFC 2387 section 3.1.
        pictures.insert(0, page);
        MimePart::new(ContentType::new("multipart/related").attribute("type", "text/html"), pictures)
    });
    let mut raw = Vec::new();
    message.serialize(&mut raw);
    if !raw.ends_with(b"\r\n") {
        raw.extend(b"\r\n");
    }
    raw
}

/// mail-builder passes on text that looks like an encoded word (against RFC 2047 section 7), and a reader would
/// decode it to other text than the sanitizer saw.
fn literal(text: &str) -> Cow<'_, str> {
    let looks_encoded = text.split_once("=?").is_some_and(|(_, rest)| rest.contains("?="));
    if looks_encoded { text.replace("=?", "= ?").into() } else { text.into() }
}

/// A lone CR must not reach the wire, where a relay could take it for a line's end.
fn lines(text: &str) -> Cow<'_, str> {
    if text.contains(['\r', '\0']) {
        text.replace("\r\n", "\n").replace('\r', "\n").replace('\0', "").into()
    } else {
        text.into()
    }
}

/// Without these the bytes would mean something else: another alphabet, or no invitation.
pub(super) const KEPT_PARAMETERS: [&str; 2] = ["charset", "method"];

/// UTF-7 would show the reader other text than the sanitizer saw.
pub(super) fn is_kept_value(value: &str) -> bool {
    (1..=40).contains(&value.len())
        && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        && !value.to_ascii_lowercase().replace('-', "").contains("utf7")
}

/// Types that may not be base64 (RFC 2045 section 6.4) go as files.
fn media_type(declared: &str) -> ContentType<'_> {
    let essence = declared.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    if essence.starts_with("multipart/") || essence.starts_with("message/") {
        return ContentType::new("application/octet-stream");
    }
    KEPT_PARAMETERS.into_iter().fold(ContentType::new(essence), |kind, name| {
        let mut parameters = declared.split(';').filter_map(|parameter| parameter.split_once('='));
        let value = parameters.find(|(key, _)| key.trim().eq_ignore_ascii_case(name));
        match value.map(|(_, value)| value.trim().trim_matches('"')).filter(|value| is_kept_value(value)) {
            Some(value) => kind.attribute(name, value),
            None => kind,
        }
    })
}

pub fn add_footer(draft: &mut Draft, footer: &str) {
    let footer = footer.trim();
    draft.text = format!("{}\n\n-- \n{footer}\n", draft.text.trim_end());
    if let Some(html) = &mut draft.html {
        let paragraph = format!("<p>{}</p>", html_escape::encode_text(footer).replace('\n', "<br>"));
        html.insert_str(html.to_ascii_lowercase().rfind("</body").unwrap_or(html.len()), &paragraph);
    }
}

pub fn reply_subject(subject: &str) -> String {
    let subject: String =
        subject.chars().map(|c| if c.is_whitespace() || c.is_control() { ' ' } else { c }).take(900).collect();
    if subject.get(..3).is_some_and(|start| start.eq_ignore_ascii_case("re:")) {
        subject
    } else {
        format!("Re: {subject}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        content::{draft_from, headers::Headers, mailbox},
        model::DraftAttachment,
    };

    fn composed(draft: &Draft, to: &[Mailbox], references: &[String]) -> Vec<u8> {
        let from = &mailbox::only(b"outreach@a.example").unwrap();
        let (message_id, date) = ("1@a.example", Time::now());
        compose(&Letter { from, to, cc: &[], draft, message_id, references, date, auto_submitted: true })
    }

    #[test]
    fn text_that_looks_encoded_is_not_decoded_by_its_reader() {
        let word = "=?utf-8?Q?=41?=";
        let file = DraftAttachment { filename: word.into(), content_type: "text/csv".into(), ..Default::default() };
        let draft = Draft { subject: Some(word.into()), attachments: vec![file], ..Draft::default() };
        let read = draft_from(&composed(&draft, &[format!("{word} <b@b.example>").parse().unwrap()], &[])).unwrap();
        for text in [&read.subject.unwrap(), &read.to[0], &read.attachments[0].filename] {
            assert!(text.contains("utf-8"), "{text}");
        }
    }

    #[test]
    fn only_an_answer_to_somebody_elses_mail_is_marked_as_replied() {
        for (parent, mark) in
            [("", "auto-generated"), ("0@a.example", "auto-generated"), ("0@b.example", "auto-replied")]
        {
            let sent = composed(&Draft::default(), &[], &[parent.into()]);
            assert!(Headers::split(&sent).says("Auto-Submitted", mark), "{parent}");
        }
    }

    #[test]
    fn a_submitted_picture_keeps_its_id_and_an_invitation_its_method() {
        let raw = "Subject: Visit\r\nContent-Type: multipart/mixed; boundary=a\r\n\r\n\
            --a\r\nContent-Type: text/html\r\n\r\n<p>Hello</p><img src=\"cid:logo@a.example\">\r\n\
            --a\r\nContent-Type: image/png; name=logo.png\r\nContent-ID: <logo@a.example>\r\n\r\npicture\r\n\
            --a\r\nContent-Type: text/calendar; charset=utf-7; method=REQUEST; name=a.ics\r\n\r\nBEGIN\r\n--a--\r\n";
        let draft = &draft_from(raw.as_bytes()).unwrap();
        let sent = composed(draft, &[], &[]);
        let files = draft_from(&sent).unwrap().attachments;
        assert_eq!(files, draft.attachments);
        assert_eq!(files[0].content_id.as_deref(), Some("logo@a.example"));
        assert_eq!(files[1].content_type, "text/calendar; method=REQUEST");
        assert!(String::from_utf8_lossy(&sent).contains("multipart/related"));
    }
}
