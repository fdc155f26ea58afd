//! Puts together what the agent reads.

use std::{
    cell::LazyCell,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use super::{
    attachment,
    body::Layout,
    decode, head, kind,
    limits::MAILBOXES,
    links::is_lookalike,
    mailbox,
    mime::{Message, Part},
    quote::{self, History},
    view::View,
    wording::instructs_a_model,
};
use crate::model::{Binding, Flag, MessageKind, Providers, Reading, ReportAction};

/// What the session knows that helps to read a message.
pub struct Context<'a> {
    /// The visible texts of what the session sent and received earlier; empty if unknown.
    pub history: &'a dyn Fn() -> Vec<Arc<str>>,
    /// If empty, the sender's own domain stands in for them.
    pub bindings: &'a [Binding],
    pub providers: &'a Providers,
}

/// Reads a message as a person would see it. What cannot be read is flagged, and never an error.
pub fn read(raw: &[u8], context: &Context) -> Reading {
    let mut reading = Reading::default();
    // Fields are filled in one at a time, so a library's panic leaves those before it.
    if catch_unwind(AssertUnwindSafe(|| fill(&mut reading, raw, context))).is_err() {
        reading.flags = vec![Flag::Unreadable];
    }
    reading
}

/// The `text` of [`read`] alone.
pub fn visible_text(raw: &[u8]) -> String {
    catch_unwind(|| View::of(&Message::parse(raw)).join(|section| section.text.as_str().into())).unwrap_or_default()
}

pub(super) fn fill(reading: &mut Reading, raw: &[u8], context: &Context) {
    let message = Message::parse(raw);
    let (root, headers) = (&message.root, &message.root.headers);
    reading.message_id = head::message_id(headers);
    reading.subject = head::subject(headers);
    reading.from = mailbox::only(headers.get("From"));
    [reading.to, reading.cc] = ["To", "Cc"].map(|name| mailbox::list(headers.get(name)).take(MAILBOXES).collect());
    (reading.kind, reading.report) = kind::of(root, &reading.subject);
    let recipients = reading.report.as_ref().map(|report| &report.recipients[..]).unwrap_or_default();
    if !recipients.is_empty() && recipients.iter().all(|recipient| recipient.action == ReportAction::Delivered) {
        // To a reader, word that the mail arrived is no bounce.
        reading.kind = MessageKind::AutoReply;
    }
    let files = Layout::of(root).files;
    reading.attachments =
        files.iter().enumerate().map(|(index, part)| attachment::describe(part, &part.bytes(), index)).collect();

    let mut view = View::of(&message);
    reading.text = view.join(|section| section.text.as_str().into());
    let history = LazyCell::new(|| History::new(&(context.history)()));
    let is_forward = kind::is_forward(&reading.subject);
    reading.extracted_text = view.join(|section| {
        let is_all_new = is_forward && history.is_none();
        if is_all_new {
            section.text.as_str().into()
        } else {
            quote::new_text(&section.text, section.marks_cite, &|| history.as_ref())
        }
    });
    view.links.add_written(&reading.text);

    let labels = ["Subject", "From", "To", "Cc"].map(|name| decode::words(headers.get(name)));
    let labels =
        labels.into_iter().chain(files.iter().filter_map(|part| part.filename())).collect::<Vec<_>>().join("\n\n");
    let labels = view.clean(&labels);
    view.flag(Flag::Unreadable, labels.contains('\u{fffd}'));
    view.flag(Flag::ModelInstructions, instructs_a_model(&reading.text) || instructs_a_model(&labels));
    view.flag(Flag::LinkMismatch, view.links.mismatch);
    flag_parties(&mut view, reading, root, context);
    reading.links = view.links.list;
    reading.flags = view.flags.into_iter().collect();
}

/// Flags addresses and hosts by how they stand to the session's bindings.
fn flag_parties(view: &mut View, reading: &Reading, root: &Part, context: &Context) {
    let own = reading.from.as_ref().map(|from| Binding::around(&from.address, context.providers));
    let bindings = if context.bindings.is_empty() { own.as_slice() } else { context.bindings };
    let reply_to: Vec<_> = root.headers.all("Reply-To").flat_map(mailbox::addresses).take(MAILBOXES).collect();
    let is_bound = |address| bindings.iter().any(|binding| binding.covers(address, context.providers));
    view.flag(Flag::ReplyToOutsideBinding, !reply_to.iter().all(is_bound));

    let known: Vec<_> = bindings.iter().map(|binding| binding.party.domain()).collect();
    let addresses = reading.from.iter().chain(&reading.cc).map(|mailbox| &mailbox.address).chain(&reply_to);
    let mut hosts =
        addresses.map(|address| address.domain().as_str()).chain(view.links.list.iter().map(|link| &*link.host));
    // A sender that only stands in for the bindings does not vouch for its own name.
    let is_disguised = context.bindings.is_empty() && known.iter().any(|domain| is_lookalike(domain.as_str(), &[]));
    let poses = is_disguised || hosts.any(|host| is_lookalike(host, &known));
    view.flag(Flag::LookalikeDomain, poses);
}
