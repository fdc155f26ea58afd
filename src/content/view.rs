//! Renders the parts that a mail program shows, attached mail among them, and notes what it left out.

use std::{borrow::Cow, collections::BTreeSet};

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};

use super::{
    body::{Layout, Shown},
    decode,
    html::{self, Fuel},
    invisible,
    limits::{SUBJECT_CHARS, cut},
    links::Links,
    mime::{Message, Part},
    plain,
    wording::{instructs_a_model, instructs_in_secret},
};
use crate::model::Flag;

/// Attached mail in a transfer encoding must be copied to be read, so only this many levels of it are.
const ENCODED_LEVELS: usize = 3;

/// The text of the message itself, or of one attached to it.
#[derive(Default)]
pub struct Section {
    /// Who wrote the attached mail; empty for the message itself.
    pub title: String,
    pub text: String,
    /// Whether a `>` here means quoted mail, and not a blockquote used for emphasis.
    pub marks_cite: bool,
}

#[derive(Default)]
pub struct View {
    pub sections: Vec<Section>,
    pub links: Links,
    pub flags: BTreeSet<Flag>,
    fuel: Fuel,
}

impl View {
    pub fn of(message: &Message) -> Self {
        let mut view = Self::default();
        view.flag(Flag::Unreadable, message.past_limit.is_some());
        view.add(&message.root, String::new(), 0);
        view
    }

    pub fn flag(&mut self, flag: Flag, applies: bool) {
        self.flags.extend(applies.then_some(flag));
    }

    /// All sections, each as `text_of` gives it.
    pub fn join<'a>(&'a self, text_of: impl Fn(&'a Section) -> Cow<'a, str>) -> String {
        let mut joined = String::new();
        for section in &self.sections {
            append(&mut joined, &section.title);
            append(&mut joined, &text_of(section));
        }
        joined
    }

    /// `text` without invisible characters, which are flagged.
    pub fn clean<'a>(&mut self, text: &'a str) -> Cow<'a, str> {
        let stripped = invisible::strip(text);
        self.flag(Flag::InvisibleCharacters, stripped.suspicious);
        self.flag(Flag::HiddenInstructions, instructs_in_secret(&stripped.smuggled, ""));
        stripped.text
    }

    fn add(&mut self, root: &Part, title: String, encoded_levels: usize) {
        let own = self.sections.len();
        self.sections.push(Section { title, ..Section::default() });
        for shown in Layout::of(root).shown {
            match shown {
                Shown::Text(part, passed_over) => {
                    let (text, marks_cite) = self.render(part, &passed_over);
                    append(&mut self.sections[own].text, &text);
                    self.sections[own].marks_cite |= marks_cite;
                }
                Shown::Mail(part) => self.add_attached(part, encoded_levels),
            }
        }
    }

    fn add_attached(&mut self, part: &Part, encoded_levels: usize) {
        if let Some(root) = part.children.first() {
            let title = self.title(root);
            self.add(root, title, encoded_levels);
        } else if encoded_levels < ENCODED_LEVELS {
            let bytes = part.bytes();
            let message = Message::parse(&bytes);
            self.flag(Flag::Unreadable, message.past_limit.is_some());
            let title = self.title(&message.root);
            self.add(&message.root, title, encoded_levels + 1);
        } else {
            self.flag(Flag::Unreadable, true);
        }
    }

    fn title(&mut self, root: &Part) -> String {
        let mut title = "---------- Attached message ----------".to_owned();
        for name in ["From", "Date", "Subject"].into_iter().filter(|name| root.headers.has(name)) {
            title.extend(["\n", name, ": ", cut(&self.clean(&decode::words(root.headers.get(name))), SUBJECT_CHARS)]);
        }
        title
    }

    fn render(&mut self, part: &Part, passed_over: &[&Part]) -> (String, bool) {
        let (source, is_damaged) = source(part);
        self.flag(Flag::Unreadable, is_damaged);
        if part.media_type().1 != "html" {
            // A multipart without parts is shown as it came.
            self.flag(Flag::Unreadable, part.media_type().0 == "multipart");
            let text = self.clean(&source).into_owned();
            self.compare(passed_over, &[&text]);
            return (text, true);
        }
        let page = html::render(&source, &self.fuel);
        drop(source);
        let text = self.clean(&page.text).into_owned();
        // Preview lines are padded with invisible characters, which is not worth a second flag.
        let (hidden, asides) = (invisible::strip(&page.hidden), invisible::strip(&page.asides));
        let unseen = [&*hidden.text, &hidden.smuggled, &asides.text, &asides.smuggled];
        let instructs = unseen.into_iter().any(|unseen| instructs_in_secret(unseen, &text));
        self.flag(Flag::HiddenInstructions, instructs);
        self.flag(Flag::HiddenText, instructs || hidden.text.contains(char::is_alphanumeric));
        self.flag(Flag::Unreadable, !page.is_whole);
        self.compare(passed_over, &[&text, &hidden.text, &asides.text]);
        self.links.add_anchors(&page.anchors, page.base.as_deref());
        (text, page.cites)
    }

    fn compare(&mut self, passed_over: &[&Part], shown: &[&str]) {
        if passed_over.is_empty() {
            return;
        }
        let other = passed_over.iter().map(|part| source(part).0).collect::<Vec<_>>().join("\n");
        let other = invisible::strip_invisible(&other);
        if plain::says_more(&other, shown) {
            self.flag(Flag::PlainTextDiffers, true);
            self.flag(Flag::ModelInstructions, instructs_a_model(&other));
        }
    }
}

/// A text part's characters, with flowed lines joined and LF for CRLF, and whether its charset lacked any byte.
pub fn source(part: &Part) -> (String, bool) {
    let (bytes, parameters) = (part.bytes(), &part.content_type);
    let subtype = part.media_type().1;
    let (text, is_damaged) = decode::checked(&bytes, charset(part, &bytes));
    let text = match subtype {
        "enriched" | "richtext" => plain::from_enriched(&invisible::strip_invisible(&text)),
        "plain" if parameters.says("format", "flowed") => plain::unflow(&text, parameters.says("delsp", "yes")),
        _ => plain::with_lf(&text),
    };
    (text, is_damaged)
}

/// The charset that a part with these `bytes` names.
pub fn charset<'a>(part: &'a Part, bytes: &'a [u8]) -> Option<&'a str> {
    part.content_type.get("charset").or_else(|| (part.media_type().1 == "html").then(|| meta_charset(bytes))?)
}

/// The charset that HTML names in its first 1,024 bytes, where browsers look for it.
pub fn meta_charset(html: &[u8]) -> Option<&str> {
    let start = html.get(..1024).unwrap_or(html);
    let at = start.windows(8).position(|word| word.eq_ignore_ascii_case(b"charset="))?;
    let name = start[at + 8..].split(|byte| b"\"'; />".contains(byte)).find(|name| !name.is_empty())?;
    // Word says "unicode" in HTML that was recoded since. What is legible as ASCII is not UTF-16.
    let is_utf16 = Encoding::for_label(name).is_some_and(|named| named == UTF_16LE || named == UTF_16BE);
    str::from_utf8(name).ok().filter(|_| !is_utf16)
}

/// Adds `more` as a paragraph.
fn append(text: &mut String, more: &str) {
    let more = more.trim_start_matches('\n').trim_end();
    if !text.is_empty() && !more.is_empty() {
        text.push_str("\n\n");
    }
    text.push_str(more);
}
