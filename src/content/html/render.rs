//! Walks the tree, and sorts its text into what shows and what does not.

use super::{
    Fuel, Tank,
    appearance::{Appearance, is_machinery},
    css::{self, Sheet},
    declared::{Declared, Display},
    dom::{Content, DOCUMENT, Dom, Id, Node},
    parse::parse,
    writer::{Writer, counter},
};
use crate::content::limits::{ANCHORS, NAME_CHARS, URL_BYTES, cut};

#[derive(Default)]
pub struct Page {
    pub text: String,
    /// Text that was styled or placed so as not to show.
    pub hidden: String,
    /// Comments, titles and image descriptions: never shown, and ordinary.
    pub asides: String,
    pub anchors: Vec<Anchor>,
    /// What relative links are relative to.
    pub base: Option<String>,
    /// A mail program marked a blockquote as the message being answered.
    pub cites: bool,
    /// False if a limit cut the rendering short or flattened it.
    pub is_whole: bool,
}

pub struct Anchor {
    pub href: String,
    pub label: String,
}

impl Page {
    /// Each is a paragraph, so that two harmless ones do not read as one sentence.
    fn add_aside(&mut self, text: &str) {
        self.asides.extend([text, "\n\n"]);
    }
}

pub fn render(html: &str, fuel: &Fuel) -> Page {
    let page = render_as_written(html, fuel);
    // XML tools write an empty title this way. A browser takes all that follows for the title; mail programs do not.
    let around_title = || html.split_once("<title/>").or_else(|| html.split_once("<title />"));
    match page.text.is_empty().then(around_title).flatten() {
        Some((before, after)) => render_as_written(&[before, after].concat(), fuel),
        None => page,
    }
}

fn render_as_written(html: &str, fuel: &Fuel) -> Page {
    let (dom, is_whole) = parse(html, &fuel.parsing);
    let fuel = &fuel.styling;
    let mut walk = Walk {
        dom: &dom,
        sheet: &Sheet::of(&dom, fuel),
        fuel,
        page: Page::default(),
        writer: Writer::default(),
        anchor: None,
        is_grid: false,
    };
    let mut open = vec![Frame::default()];
    let mut next = dom[DOCUMENT].first_child;
    // Without fuel we cannot tell what is hidden, so nothing more is shown.
    while let Some(parent) = open.last_mut().filter(|_| !fuel.is_empty()) {
        let Some(id) = next else {
            next = parent.next;
            walk.leave(parent);
            open.pop();
            continue;
        };
        next = dom[id].next;
        match &dom[id].content {
            Content::Text(text) => walk.text(text, parent),
            Content::Comment(text) => walk.page.add_aside(text),
            Content::Attributes(_) => {
                let frame = walk.enter(id, parent);
                open.push(frame);
                next = dom[id].first_child;
            }
        }
    }
    Page { text: walk.writer.text, is_whole: is_whole && !fuel.is_empty(), ..walk.page }
}

/// An open element.
#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "an element can be any mix of these")]
struct Frame<'a> {
    tag: &'a str,
    appearance: Appearance,
    /// Where the walk goes on after it.
    next: Option<Id>,
    /// Line breaks before and after it.
    breaks: usize,
    /// It has a space on either side.
    is_spaced: bool,
    is_quote: bool,
    is_struck: bool,
    is_machinery: bool,
    /// The number of the last item of an ordered list, and its style.
    list: Option<(i64, String)>,
    /// Of the table around this one.
    was_grid: bool,
}

struct Walk<'a> {
    dom: &'a Dom,
    sheet: &'a Sheet,
    fuel: &'a Tank,
    page: Page,
    writer: Writer,
    /// The open link, and whether any of it has shown.
    anchor: Option<(Anchor, bool)>,
    /// The open table has rules or headings, and so is not there for layout.
    is_grid: bool,
}

impl<'a> Walk<'a> {
    fn text(&mut self, text: &str, parent: &Frame) {
        if parent.is_machinery {
            if parent.tag == "title" {
                self.page.add_aside(text);
            }
        } else if parent.appearance.shows_text() {
            self.writer.write(text, parent.appearance.keeps_lines);
            if let Some((anchor, shows)) = &mut self.anchor {
                anchor.label.push_str(cut(text, (4 * NAME_CHARS).saturating_sub(anchor.label.len())));
                *shows = true;
            }
        } else {
            self.page.hidden.push_str(text);
            // White text still takes up room between the words around it.
            if parent.appearance.shows_boxes() && text.trim().is_empty() {
                self.writer.space();
            }
        }
    }

    fn enter(&mut self, id: Id, parent: &mut Frame) -> Frame<'a> {
        let node = &self.dom[id];
        let tag = node.tag();
        let inline = node.attribute("style").map(|style| css::declarations(style, self.fuel)).unwrap_or_default();
        let mut declarations = self.sheet.matching(self.dom, id, self.fuel);
        declarations.extend(&inline);
        declarations.sort_by_key(|declaration| declaration.important);
        let (appearance, declared) = parent.appearance.of_child(node, &declarations, self.fuel);
        let is_machinery = parent.is_machinery || is_machinery(tag);
        let mut frame = Frame { tag, appearance, next: node.next, is_machinery, ..Frame::default() };
        for aside in ["alt", "title", "aria-label"].iter().filter_map(|name| node.attribute(name)) {
            if self.fuel.burn(aside.len() * 4) {
                self.page.add_aside(aside);
            }
        }
        if !frame.appearance.shows_text() && (line_breaks(node) > 0 || tag == "br" || parent.appearance.shows_text()) {
            self.page.hidden.push('\n');
        }
        if declared.display() == Some(Display::None) {
            return frame;
        }
        (frame.breaks, frame.is_spaced) = match (declared.display(), tag) {
            (Some(Display::Block), _) => (line_breaks(node).max(1), false),
            (Some(Display::Cell), _) | (_, "td" | "th" | "button" | "option") => (0, true),
            (Some(Display::Inline), _) => (0, false),
            _ => (line_breaks(node), false),
        };
        let is_cited = node.attribute("type") == Some("cite")
            || node.attribute("class").is_some_and(|class| self.fuel.burn(class.len()) && class.contains("_quote"));
        frame.is_quote = tag == "blockquote" && (is_cited || !declared.is_borderless());
        // A struck-out price must not read as one that stands.
        frame.is_struck = !is_machinery && declared.is_struck() && frame.appearance.shows_text();
        self.page.cites |= frame.is_quote && is_cited;
        self.writer.quote_depth += usize::from(frame.is_quote);
        self.set_apart(&frame);
        self.open(node, &declared, &mut frame, parent);
        if frame.is_struck {
            self.writer.write("~~", false);
        }
        frame
    }

    fn set_apart(&mut self, frame: &Frame) {
        self.writer.end_block(frame.breaks);
        if frame.is_spaced {
            self.writer.space();
        }
    }

    /// What particular elements add.
    fn open(&mut self, node: &Node, declared: &Declared, frame: &mut Frame, parent: &mut Frame) {
        let number = |name| node.attribute(name).and_then(|value| value.trim().parse::<i32>().ok()).map(i64::from);
        let href = || node.attribute("href").filter(|href| href.len() <= URL_BYTES).map(str::to_owned);
        match frame.tag {
            "base" => self.page.base = self.page.base.take().or_else(href),
            "a" | "area" if self.page.anchors.len() < ANCHORS => {
                self.anchor = href().map(|href| (Anchor { href, label: String::new() }, false));
            }
            "ol" => frame.list = Some((number("start").unwrap_or(1) - 1, declared.list_style().unwrap_or_default())),
            "table" => frame.was_grid = std::mem::replace(&mut self.is_grid, number("border") > Some(0)),
            _ if !frame.appearance.shows_boxes() => {}
            "tr" => self.writer.start_row(),
            "td" | "th" if frame.breaks == 0 => {
                self.is_grid |= frame.tag == "th" || declared.has_border();
                self.writer.start_cell(self.is_grid);
            }
            "br" => self.writer.line_break(),
            "li" => self.writer.mark(Some(parent.list.as_mut().map_or("- ".into(), |(last, style)| {
                *last = number("value").unwrap_or(*last + 1);
                counter(*last, declared.list_style().as_ref().unwrap_or(style))
            }))),
            "img" => {
                // Some mail programs send an emoji as an image of it.
                let is_emoji =
                    |alt: &&str| alt.len() <= 32 && alt.chars().all(|c| !c.is_ascii() && !c.is_alphanumeric());
                self.text(node.attribute("alt").filter(is_emoji).unwrap_or_default(), frame);
                self.anchor.iter_mut().for_each(|(_, shows)| *shows = true);
            }
            "input" => match node.attribute("type").unwrap_or("text").to_ascii_lowercase().as_str() {
                "checkbox" | "radio" => {
                    self.text(if node.attribute("checked").is_some() { "[x] " } else { "[ ] " }, frame);
                }
                "hidden" | "password" => self.page.add_aside(node.attribute("value").unwrap_or_default()),
                _ => self.text(node.attribute("value").unwrap_or_default(), frame),
            },
            // Raised cents, a power or a footnote must not lengthen the number before them.
            "sup" if frame.appearance.shows_text() && self.writer.ends_in_digit() => {
                if let Some(Content::Text(text)) = node.first_child.map(|child| &self.dom[child].content)
                    && text.starts_with(|c: char| c.is_ascii_digit())
                {
                    self.writer.write("^", false);
                }
            }
            _ => {}
        }
    }

    fn leave(&mut self, frame: &Frame) {
        match frame.tag {
            "a" | "area" => {
                self.page.anchors.extend(self.anchor.take().filter(|(_, shows)| *shows).map(|(anchor, _)| anchor));
            }
            "li" => self.writer.mark(None),
            "table" => self.is_grid = frame.was_grid,
            "tr" if frame.appearance.shows_boxes() => self.writer.end_row(),
            _ => {}
        }
        if frame.is_struck {
            self.writer.write("~~", false);
        }
        self.writer.quote_depth -= usize::from(frame.is_quote);
        self.set_apart(frame);
    }
}

/// How many line breaks set an element apart by default.
fn line_breaks(node: &Node) -> usize {
    match node.tag() {
        // Word writes each line as a paragraph with no margins.
        "p" if node.attribute("class").is_some_and(|class| class.starts_with("Mso")) => 1,
        "p" | "h1" | "h2" | "h3" | "h4" | "h5" | "h6" | "hr" | "pre" => 2,
        "div" | "blockquote" | "table" | "tr" | "caption" | "ul" | "ol" | "li" | "dl" | "dt" | "dd" | "address"
        | "article" | "aside" | "center" | "details" | "summary" | "fieldset" | "legend" | "figure" | "figcaption"
        | "footer" | "form" | "header" | "main" | "nav" | "section" | "textarea" => 1,
        _ => 0,
    }
}
