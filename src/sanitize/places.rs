//! The places of a draft that leave the gateway: scanning each, and redacting those that can be rewritten.

use std::{borrow::Cow, fmt};

use super::{detect::Hit, html, rules, scanner::Scanner};
use crate::{
    content::extract::{self, Contents},
    model::{Draft, DraftAttachment},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// A header's name, and an index into it.
    Recipient(&'static str, usize),
    Subject,
    Text,
    Html,
    FileName(usize),
    ContentType(usize),
    ContentId(usize),
    Attachment(usize),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Recipient(header, index) => write!(f, "{header}[{index}]"),
            Self::Subject => f.write_str("subject"),
            Self::Text => f.write_str("text"),
            Self::Html => f.write_str("html"),
            Self::FileName(index) => write!(f, "attachments[{index}].filename"),
            Self::ContentType(index) => write!(f, "attachments[{index}].content_type"),
            Self::ContentId(index) => write!(f, "attachments[{index}].content_id"),
            Self::Attachment(index) => write!(f, "attachments[{index}]"),
        }
    }
}

/// Every field that is text. A field added to `Draft` fails to compile here until it has been placed.
fn fields(draft: &mut Draft) -> Vec<(Place, &mut String)> {
    let Draft {
        to,
        cc,
        bcc,
        subject,
        text,
        html,
        attachments,
        in_reply_to: _,
        rationale: _,
        context_summary: _,
        confidence: _,
    } = draft;
    let mut fields = Vec::new();
    for (header, mailboxes) in [("to", to), ("cc", cc), ("bcc", bcc)] {
        fields.extend(mailboxes.iter_mut().enumerate().map(|(index, text)| (Place::Recipient(header, index), text)));
    }
    fields.extend(subject.as_mut().map(|subject| (Place::Subject, subject)));
    fields.push((Place::Text, text));
    fields.extend(html.as_mut().map(|html| (Place::Html, html)));
    for (index, DraftAttachment { filename, content_type, content_id, content: _ }) in
        attachments.iter_mut().enumerate()
    {
        fields.extend([(Place::FileName(index), filename), (Place::ContentType(index), content_type)]);
        fields.extend(content_id.as_mut().map(|id| (Place::ContentId(index), id)));
    }
    fields
}

impl Scanner {
    pub fn field(&self, place: Place, text: &str) -> Vec<Hit> {
        match place {
            Place::Html => self.html(text),
            // The domain is the allowlist's business.
            Place::Recipient(..) => self.text(text.rsplit_once('@').map_or(text, |(before, _)| before)),
            _ => self.text(text),
        }
    }

    fn piece(&self, text: &str, is_html: bool) -> Vec<Hit> {
        if is_html { self.html(text) } else { self.text(text) }
    }

    /// `files` has the contents of each attachment.
    pub fn draft(&self, draft: &mut Draft, files: &[Contents], export_bytes: usize) -> Vec<(Place, Vec<Hit>)> {
        let mut found: Vec<_> =
            fields(draft).into_iter().map(|(place, text)| (place, self.field(place, text))).collect();
        for (index, (attachment, contents)) in draft.attachments.iter().zip(files).enumerate() {
            let mut hits: Vec<_> =
                contents.pieces.iter().flat_map(|piece| self.piece(&piece.text, piece.is_html)).collect();
            let is_declared_table = attachment.content_type.to_ascii_lowercase().starts_with("text/csv");
            let structure = [
                (
                    rules::DATA_EXPORT,
                    contents.has_table || is_declared_table || attachment.content.len() > export_bytes,
                ),
                (rules::EMBEDDED_IMAGE, contents.has_pictures),
                (rules::UNREADABLE_ATTACHMENT, contents.unread.is_some()),
            ];
            hits.extend(
                structure.iter().filter(|(_, applies)| *applies).map(|(rule, _)| Hit::new(rules::id(rule), 0..0)),
            );
            found.push((Place::Attachment(index), hits));
        }
        found.retain(|(_, hits)| !hits.is_empty());
        found
    }

    /// Rewrites one place without `hits`, and returns what a second scan finds there.
    /// `None` if the place cannot be rewritten.
    pub fn redact(&self, draft: &mut Draft, files: &mut [Contents], place: Place, hits: &[Hit]) -> Option<Vec<Hit>> {
        // A hit without a range is about the whole place.
        if hits.is_empty() || hits.iter().any(|hit| hit.range.is_empty()) {
            return None;
        }
        if let Place::Attachment(index) = place {
            let content = &mut draft.attachments.get_mut(index)?.content;
            let contents = files.get_mut(index).filter(|contents| contents.is_plain)?;
            let piece = contents.pieces.first_mut()?;
            let text = self.without(&piece.text, hits, piece.is_html).into_owned();
            *content = extract::encode_like(content, &text).into();
            piece.text = text;
            return Some(self.piece(&piece.text, piece.is_html));
        }
        let (_, text) = fields(draft).into_iter().find(|(field, _)| *field == place)?;
        *text = match place {
            Place::ContentType(_) | Place::ContentId(_) => return None,
            Place::Recipient(..) => {
                // Another local part would be another recipient.
                let (name, address) = text.split_at(text.rfind('<')?);
                hits.iter().all(|hit| hit.range.end <= name.len()).then_some(())?;
                format!("\"{}\" {address}", self.without(name, hits, false).trim().trim_matches('"'))
            }
            _ => self.without(text, hits, place == Place::Html).into_owned(),
        };
        Some(self.field(place, text))
    }

    /// `hits` are in order of their start. In HTML, the tags inside a hit stay, so that each still has its partner.
    pub fn without<'a>(&self, text: &'a str, hits: &[Hit], is_html: bool) -> Cow<'a, str> {
        if hits.is_empty() {
            return Cow::Borrowed(text);
        }
        let mut redacted = String::with_capacity(text.len());
        let mut tags = is_html.then(|| html::tags(text)).into_iter().flatten().peekable();
        let mut at = 0;
        for hit in hits {
            let (start, end) = (text.floor_char_boundary(hit.range.start), text.ceil_char_boundary(hit.range.end));
            if start >= at {
                redacted.extend([&text[at..start], "[REDACTED:", self.name(hit.rule), "]"]);
            }
            while let Some(tag) = tags.next_if(|tag| tag.end <= end) {
                if tag.start >= start && !text[tag.clone()].starts_with("<!") {
                    redacted.push_str(&text[tag]);
                }
            }
            at = at.max(end);
        }
        Cow::Owned(redacted + &text[at..])
    }
}
