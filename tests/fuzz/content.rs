//! Addresses, whole messages, HTML, quotes and delivery reports.

use std::{fmt::Debug, sync::Arc};

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    content::{self, Context},
    model::{Address, Domain, Mailbox, MessageKind, Party, Providers, Reading, ReportAction},
    smtp::path,
};

/// A value that is stored and cannot be read again would break every list that it is in.
fn assert_reads_back<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: &T) {
    assert_eq!(&serde_json::from_str::<T>(&serde_json::to_string(value).unwrap()).unwrap(), value);
}

fn read(raw: &[u8], history: &[Arc<str>]) -> Reading {
    static PROVIDERS: std::sync::LazyLock<Providers> = std::sync::LazyLock::new(Providers::default);
    let reading = content::read(raw, &Context { history: &|| history.to_vec(), bindings: &[], providers: &PROVIDERS });
    let is_hidden = |c: char| c.is_control() && !matches!(c, '\n' | '\t') || matches!(c, '\u{200b}' | '\u{202e}');
    let names = reading.from.iter().chain(&reading.to).filter_map(|mailbox| mailbox.name.as_ref());
    let labels = reading.links.iter().flat_map(|link| link.label.iter().chain([&link.url]));
    for text in [&reading.subject, &reading.text, &reading.extracted_text].into_iter().chain(names).chain(labels) {
        assert!(!text.contains(is_hidden), "{text:?}");
    }
    reading
}

/// What is taken reads back, stays on one line, and is the same address in an envelope and in From.
pub fn address(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    text.parse::<Domain>().iter().for_each(assert_reads_back);
    text.parse::<Party>().iter().for_each(assert_reads_back);
    text.parse::<Mailbox>().iter().for_each(assert_reads_back);
    assert!(!path::read(input).contains(char::is_control));
    let from = |value: &[u8]| content::head(&[b"From:", value, b"\r\n\r\n"].concat()).from.map(|from| from.address);
    for address in text.parse::<Address>().into_iter().chain(from(input)) {
        assert_reads_back(&address);
        let angled = format!("<{address}>");
        assert_eq!(path::read(angled.as_bytes()), address.to_string());
        assert!(from(angled.as_bytes()).is_none_or(|again| again == address));
    }
}

/// The agent is shown the sender that the gate judged, and no file name is a path.
pub fn mail(input: &[u8]) {
    let (head, reading) = (content::head(input), read(input, &[]));
    assert_reads_back(&(head.from.clone(), head.to, head.report.clone()));
    assert_eq!(head.report.is_some(), head.kind == MessageKind::Bounce);
    assert_eq!(head.kind == MessageKind::Reply, reading.kind == MessageKind::Reply);
    if head.ambiguity.is_none() && head.past_limit.is_none() {
        assert!(head.from.is_some() && head.from == reading.from);
        let text = String::from_utf8_lossy(input).to_ascii_lowercase();
        let lines = text.split("\r\n").take_while(|line| !line.is_empty());
        assert_eq!(lines.filter(|line| line.starts_with("from:")).count(), 1);
    }
    for file in reading.attachments {
        let name = &file.filename;
        assert!(!name.contains(['/', '\\']) && !name.contains(char::is_control) && !name.starts_with('.'), "{name:?}");
        assert_eq!(content::attachment(input, file.index, content::Form::Utf8).unwrap().0, file);
    }
}

/// No later markup shows what was hidden for good, and only a style for the whole page hides what came before.
pub fn html(input: &[u8]) {
    // A fixed word would in time be spelled by the input itself.
    let hidden = &blake3::hash(input).to_hex()[..16];
    let start = format!(
        "Content-Type: text/html; charset=utf-8\r\n\r\n<p>Zq7shown</p><div style='display:none!important'>{hidden}</div>"
    );
    let text = read(&[start.as_bytes(), input].concat(), &[]).text;
    let markup = String::from_utf8_lossy(input).to_ascii_lowercase();
    assert!(!text.contains(hidden));
    assert!(text.starts_with("Zq7shown") || ["<style", "<body", "<html"].iter().any(|tag| markup.contains(tag)));
}

/// Nothing is made up, and a line that the session has never seen stays. 0xFE parts history, before and after.
pub fn quote(input: &[u8]) {
    const ANSWER: &str = "Zq7 kx4 wv9 jb2.";
    let mut parts = input.split(|byte| *byte == 0xfe).map(String::from_utf8_lossy);
    let [history, before, after] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let raw = format!("Content-Type: text/plain; charset=utf-8\r\n\r\n{before}\n\n> {ANSWER}\n\n{after}");
    for history in [&[][..], &[format!("Hello\n{history}").into()]] {
        let Reading { text, extracted_text, .. } = read(raw.as_bytes(), history);
        let mut all = text.chars();
        assert!(extracted_text.chars().all(|kept| kept.is_whitespace() || all.any(|c| c == kept)));
        let may_be_old = history.iter().all(|earlier| earlier.to_lowercase().contains("kx4"));
        assert!(may_be_old || extracted_text.contains(ANSWER), "{extracted_text:?}");
    }
}

/// A status is digits and dots, and nothing that follows a recipient's fields changes them.
pub fn report(input: &[u8]) {
    let read = |start: &str| {
        let raw = [b"From: MAILER-DAEMON@vendor.example\r\n", start.as_bytes(), input].concat();
        let report = content::head(&raw).report.unwrap_or_default();
        assert_reads_back(&report);
        for status in report.recipients.iter().filter_map(|recipient| recipient.status.as_ref()) {
            assert!(status.len() <= 9 && status.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.'));
        }
        report.recipients
    };
    read("Subject: Undelivered Mail\r\n\r\n");
    let recipients = read(
        "Content-Type: multipart/report; report-type=delivery-status; boundary=b\r\n\r\n\
         --b\r\nContent-Type: message/delivery-status\r\n\r\nReporting-MTA: dns; mx.vendor.example\r\n\r\n\
         Final-Recipient: rfc822; a@vendor.example\r\nAction: delayed\r\nStatus: 4.2.2\r\n\r\n",
    );
    if let Some(first) = recipients.first() {
        assert_eq!(first.address, "a@vendor.example".parse().ok());
        assert_eq!((first.action, first.status.as_deref()), (ReportAction::Delayed, Some("4.2.2")));
    }
}
