//! Reads a delivery report: its status fields (RFC 3464), or failing that the server's own words.

use super::{
    decode,
    head::message_id,
    headers::{Headers, comments_end},
    mailbox,
    mime::Part,
    status::is_status_code,
    words::{is_one_of, mentions},
};
use crate::model::{Address, Report, ReportAction, ReportedRecipient};

const NOTICE_BYTES: usize = 16 * 1024;
const STATUS_BYTES: usize = 512 * 1024;
const RECIPIENTS: usize = 1000;

const FAILURES: &str = "user unknown|unknown user|no such user|invalid user|invalid recipient|address rejected|\
    mailbox full|mailbox is full|mailbox unavailable|over quota|quota exceeded|host not found|following recipient|\
    following address(es)|message could not be delivered|mail could not be delivered|message was not delivered|\
    message wasn't delivered|message couldn't be delivered|unable to deliver your message|unable to deliver message|\
    did not reach the|delivery has failed to|permanent error|permanent fatal|メールボックス|送信できませんでした";

const DELAYS: &str = "warning only|only a warning|not yet been delivered|not been delivered yet|has been delayed|\
    is delayed|will be retried|will retry|will keep trying|will continue to try|attempts will continue|\
    not need to resend|temporary failure report";

/// Lines after which a notice only repeats the mail that it returns.
const COPIES: [&str; 4] = ["\nreceived:", "\nreturn-path:", "\ndkim-signature:", "\nmime-version:"];

pub fn is_status(part: &Part) -> bool {
    matches!(part.media_type(), ("message", "delivery-status" | "global-delivery-status"))
}

/// `subject` is in lower case.
pub fn read(root: &Part, subject: &str) -> Report {
    let leaves = root.leaves();
    let mut recipients = Vec::new();
    for part in leaves.iter().filter(|part| is_status(part)) {
        read_fields(&decode::text(&part.opening(STATUS_BYTES), None), &mut recipients);
    }
    if recipients.is_empty() {
        // Broken MIME leaves the same fields in the text.
        read_fields(&opening(root), &mut recipients);
    }
    if recipients.is_empty() {
        recipients = read_notice(root, subject);
    }
    let returned = leaves.iter().find(|part| part.is_mail() || part.media_type().1.ends_with("-headers"));
    let original_message_id =
        returned.and_then(|part| message_id(&Headers::split(part.opening(STATUS_BYTES).trim_ascii_start())));
    Report { recipients, original_message_id }
}

/// The start of the first text.
fn opening(root: &Part) -> String {
    let text = root.leaves().into_iter().find(|part| matches!(part.media_type().0, "text" | "multipart"));
    text.map(|part| decode::text(&part.opening(NOTICE_BYTES), part.content_type.get("charset")).into_owned())
        .unwrap_or_default()
}

/// The server's own words, in lower case.
pub fn notice(root: &Part) -> String {
    let mut notice = opening(root).to_lowercase();
    notice.truncate(COPIES.iter().filter_map(|line| notice.find(line)).min().unwrap_or(notice.len()));
    notice
}

pub fn tells_of_failure(notice: &str) -> bool {
    mentions(&decode::one_line(notice), FAILURES)
        || mentions(notice, "smtp|550 5.|552 5.|554 5.") && status_in(notice).is_some()
}

/// A server comes straight to the point, where a person would greet or explain.
pub fn opens_with_failure(notice: &str) -> bool {
    let mut lines = notice.lines().map(str::trim).filter(|line| !line.is_empty());
    let first = lines.find(|line| !line.starts_with("--") && !line.starts_with("content-") && !line.contains("=\""));
    first.is_some_and(|line| {
        ["error", "your message", "this message", "delivery ", "unable to"].iter().any(|start| line.starts_with(start))
            && mentions(line, FAILURES)
    })
}

pub fn opens_with_greeting(notice: &str) -> bool {
    let first = notice.split(|c: char| !c.is_alphabetic()).find(|word| !word.is_empty());
    first.is_some_and(|word| is_one_of(word, "hi|hello|dear|hallo|bonjour|hola"))
}

/// One recipient's fields, as written.
#[derive(Default)]
struct Fields<'a> {
    last: Option<&'a str>,
    original: Option<&'a str>,
    action: Option<&'a str>,
    status: Option<&'a str>,
    diagnostic: Option<&'a str>,
}

impl<'a> Fields<'a> {
    fn slot(&mut self, name: &str) -> Option<&mut Option<&'a str>> {
        match name.trim().to_ascii_lowercase().as_str() {
            "final-recipient" => Some(&mut self.last),
            "original-recipient" => Some(&mut self.original),
            "action" => Some(&mut self.action),
            "status" => Some(&mut self.status),
            "diagnostic-code" => Some(&mut self.diagnostic),
            _ => None,
        }
    }

    fn is_whole(&self) -> bool {
        self.last.or(self.original).is_some() && self.action.or(self.status).is_some()
    }

    fn recipient(&self) -> Option<ReportedRecipient> {
        self.last.or(self.original)?;
        let status = self.status.and_then(status_in).or_else(|| status_in(self.diagnostic?));
        let action = self.action.unwrap_or_default().to_ascii_lowercase();
        // Section 2.3.3: the action decides, since a failure can have a temporary status.
        let action = match (action.split(|c: char| !c.is_alphabetic()).next(), status.and_then(|code| code.get(..1))) {
            (Some("delayed"), _) | (Some(""), Some("4")) => ReportAction::Delayed,
            (Some("delivered" | "relayed" | "expanded" | "deliverable"), _) | (Some(""), Some("2")) => {
                ReportAction::Delivered
            }
            _ => ReportAction::Failed,
        };
        let original = self.original.and_then(address);
        let address = self.last.map_or_else(|| original.clone(), address);
        Some(ReportedRecipient { address, original, action, status: status.map(str::to_owned) })
    }
}

/// Section 2.3. Servers leave out the empty line between recipients, so a repeated field also starts the next.
fn read_fields(text: &str, recipients: &mut Vec<ReportedRecipient>) {
    let text = text.replace("\r\n", "\n").replace("\n ", " ").replace("\n\t", " ");
    let mut fields = Fields::default();
    for line in text.lines() {
        let (name, value) = line.split_once(':').unwrap_or_default();
        if line.trim().is_empty() && fields.is_whole() || fields.slot(name).is_some_and(|slot| slot.is_some()) {
            recipients.extend(std::mem::take(&mut fields).recipient());
        }
        if let Some(slot) = fields.slot(name) {
            // Section 2.1.1.
            *slot = value.get(comments_end(value.as_bytes())..);
        }
    }
    recipients.extend(fields.recipient());
    recipients.truncate(RECIPIENTS);
}

/// Reads `rfc822; <name@vendor.example>`, with or without its type and brackets.
fn address(value: &str) -> Option<Address> {
    let written = value.split_once(';').map_or(value, |(_, address)| address);
    // RFC 6533 section 3: an international address may spell a character as `\x{FC}`.
    let mut pieces = written.split("\\x{");
    let mut address = pieces.next()?.to_owned();
    for piece in pieces {
        let (hex, rest) = piece.split_once('}')?;
        address.push(char::from_u32(u32::from_str_radix(hex, 16).ok()?)?);
        address.push_str(rest);
    }
    mailbox::addresses(address.as_bytes()).pop()
}

fn read_notice(root: &Part, subject: &str) -> Vec<ReportedRecipient> {
    let notice = notice(root);
    let status = status_in(&notice).filter(|code| !code.starts_with('2'));
    let is_delay = mentions(&decode::one_line(&notice), DELAYS)
        || (subject.starts_with("warning") || subject.starts_with("delayed") || subject.ends_with("(delay)"))
            && status.is_none_or(|code| code.starts_with('4'));
    let action = if is_delay { ReportAction::Delayed } else { ReportAction::Failed };
    let mut addresses = mailbox::addresses(root.headers.get("X-Failed-Recipients"));
    if addresses.is_empty() {
        // qmail and its imitators head each paragraph with `<address>:`.
        let headings = notice.lines().filter_map(|line| line.trim().strip_prefix('<')?.split_once(">:"));
        addresses = headings.filter_map(|(address, _)| address.parse().ok()).collect();
    }
    // With several recipients, the first code may belong to only one of them.
    let status = status.filter(|_| addresses.len() <= 1);
    let recipient = |address| ReportedRecipient { address, original: None, action, status: status.map(str::to_owned) };
    if addresses.is_empty() && (is_delay || status.is_some()) {
        return vec![recipient(None)];
    }
    addresses.into_iter().take(RECIPIENTS).map(|address| recipient(Some(address))).collect()
}

/// The first RFC 3463 code that stands by itself, not as a piece of an IP address or a version.
fn status_in(text: &str) -> Option<&str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"./".contains(c));
    words.map(|word| word.trim_end_matches('.')).find(|word| is_status_code(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn only(fields: &str) -> ReportedRecipient {
        let mut recipients = Vec::new();
        read_fields(fields, &mut recipients);
        assert_eq!(recipients.len(), 1, "{fields}");
        recipients.remove(0)
    }

    #[test]
    fn comments_and_tabs_change_no_field() {
        for (action, expected) in
            [(r"(gave up (at last) \)) failed", ReportAction::Failed), ("delayed\t(no answer)", ReportAction::Delayed)]
        {
            let found =
                only(&format!("Final-Recipient: rfc822; a@b.example\nAction: {action}\nStatus: (MTA 5.2.0) 4.4.1"));
            assert_eq!((found.action, found.status.as_deref()), (expected, Some("4.4.1")), "{action}");
        }
    }

    #[test]
    fn an_international_address_is_read_in_its_ascii_form() {
        let found = only("Final-Recipient: utf-8; b\\x{FC}ro\\x{2B}eu@b.example\nAction: failed");
        assert_eq!(found.address, Some("büro+eu@b.example".parse().unwrap()));
    }
}
