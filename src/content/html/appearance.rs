//! Decides from an element's styles, and those it inherits, whether its text can be seen.

use std::{borrow::Cow, rc::Rc};

use super::{
    Tank,
    css::Declaration,
    declared::{Declared, Display, LEGIBLE_CONTRAST, LEGIBLE_SIZE, OFF_SCREEN, presentation},
    dom::Node,
    values::{BLACK, Color, SCREEN_WIDTH, WHITE, blend, color, distance, font_size, length, words},
};

const LINK_BLUE: Color = [0.0, 0.0, 0.93, 1.0];

pub fn is_never_shown(tag: &str) -> bool {
    is_machinery(tag)
        || matches!(tag, "template" | "iframe" | "noembed" | "noframes" | "datalist" | "progress" | "meter")
        || matches!(tag, "video" | "audio" | "mphantom" | "annotation" | "annotation-xml")
        // A picture, which most mail programs drop, and in which only a layout could tell what shows.
        || tag == "svg"
}

/// Elements whose content is not prose, so that leaving it out is not worth a flag.
pub fn is_machinery(tag: &str) -> bool {
    matches!(tag, "style" | "script" | "title" | "rp")
}

/// A custom property, and those declared before it.
struct Variable {
    name: String,
    value: String,
    earlier: Option<Rc<Variable>>,
    count: usize,
}

/// What an element passes on to its children.
#[derive(Clone)]
pub struct Appearance {
    /// Hidden in a way that no child can undo.
    removed: bool,
    invisible: bool,
    pub keeps_lines: bool,
    font_size: f32,
    letter_spacing: f32,
    scale: f32,
    opacity: f32,
    color: Color,
    fill: Option<Color>,
    /// `None` over an image, whose colours we cannot know.
    background: Option<Color>,
    offset: [f32; 2],
    indent: f32,
    variables: Option<Rc<Variable>>,
}

impl Default for Appearance {
    fn default() -> Self {
        Self {
            removed: false,
            invisible: false,
            keeps_lines: false,
            font_size: 16.0,
            letter_spacing: 0.0,
            scale: 1.0,
            opacity: 1.0,
            color: BLACK,
            fill: None,
            background: Some(WHITE),
            offset: [0.0; 2],
            indent: 0.0,
            variables: None,
        }
    }
}

impl Appearance {
    /// The appearance of a child element, and its declarations. `declarations` come weakest first.
    pub fn of_child<'a>(&self, node: &Node, declarations: &[&'a Declaration], fuel: &Tank) -> (Self, Declared<'a>) {
        let mut child = self.clone();
        for Declaration { name, value, .. } in declarations.iter().filter(|one| one.name.starts_with("--")) {
            let value = child.fill_in(value, fuel).into_owned();
            let count = child.variables.as_ref().map_or(0, |earlier| earlier.count) + 1;
            // The list is dropped by recursion.
            if count > 1000 {
                fuel.burn(usize::MAX);
                break;
            }
            fuel.burn(500 + value.len() * 4);
            child.variables =
                Some(Rc::new(Variable { name: name.clone(), value, earlier: child.variables.take(), count }));
        }
        let mut declared = Declared(presentation(node));
        declared.0.extend(declarations.iter().map(|one| (one.name.as_str(), child.fill_in(&one.value, fuel))));
        child.removed |= is_never_shown(node.tag());
        if node.tag() == "a" && node.attribute("href").is_some() {
            child.color = LINK_BLUE;
        }
        if !declared.0.is_empty() && fuel.burn(declared.0.iter().map(|(_, value)| 30 + value.len() * 2).sum()) {
            child.apply(&declared, node.tag(), self);
        }
        (child, declared)
    }

    fn apply(&mut self, declared: &Declared, tag: &str, parent: &Self) {
        let size = declared.any(&["font-size", "font"], |name, value| {
            // In the shorthand, a bare number other than 0 is a weight.
            let is_size = |word: &&str| name != "font" || *word == "0" || word.parse::<u16>().is_err();
            let sizes =
                words(value).filter_map(|word| if word.ends_with(')') { Some(word) } else { word.split('/').next() });
            sizes.filter(is_size).find_map(|word| font_size(word, parent.font_size))
        });
        let em = size.unwrap_or(self.font_size);
        let pixels = |value: &str| length(value, em, SCREEN_WIDTH);
        let paint = |value: &str| match value {
            "inherit" | "unset" | "currentcolor" => Some(parent.color),
            "initial" => Some(BLACK),
            _ => color(value),
        };
        self.font_size = em;
        self.color = declared.get("color", paint).unwrap_or(self.color);
        self.fill = declared.get("-webkit-text-fill-color", paint).or(self.fill);
        if declared.any(&["background-clip", "-webkit-background-clip"], |_, value| Some(value == "text")) == Some(true)
        {
            // The background paints the letters.
            self.fill = Some(declared.background(self.background, self.color).unwrap_or(BLACK));
        } else {
            self.background = declared.background(self.background, self.color);
        }
        self.invisible =
            declared.chooses("visibility", &["hidden", "collapse"], &["visible"]).unwrap_or(self.invisible);
        self.keeps_lines =
            (declared.chooses("white-space", &["pre", "pre-wrap", "pre-line", "break-spaces"], &["normal", "nowrap"]))
                .unwrap_or(self.keeps_lines);
        self.letter_spacing =
            declared.get("letter-spacing", |value| pixels(value).or(Some(0.0))).unwrap_or(self.letter_spacing);
        self.indent = declared.get("text-indent", pixels).unwrap_or(self.indent);
        self.scale *= declared.scale();
        self.opacity *= declared.opacity();
        self.offset = [0, 1].map(|axis| self.offset[axis] + declared.shift(axis, em));
        self.removed |= declared.display() == Some(Display::None)
            || declared.chooses("content-visibility", &["hidden"], &["visible", "auto"]) == Some(true)
            // Outlook alone obeys this. On a link it marks a button that Outlook draws in its own way.
            || tag != "a" && declared.chooses("mso-hide", &["all"], &["none"]) == Some(true)
            || declared.is_clipped(tag, em);
    }

    /// Replaces each `var(--name, fallback)`.
    fn fill_in<'a>(&self, value: &'a str, fuel: &Tank) -> Cow<'a, str> {
        let mut value = Cow::Borrowed(value);
        while let Some((before, rest)) = value.rsplit_once("var(")
            && let Some(end) = closing_parenthesis(rest)
            && fuel.burn(100 + value.len() * 4)
        {
            let (arguments, after) = (&rest[..end], &rest[end + 1..]);
            let (name, fallback) = arguments.split_once(',').unwrap_or((arguments, "unset"));
            let mut known = std::iter::successors(self.variables.as_deref(), |variable| variable.earlier.as_deref());
            let found = known.find(|variable| fuel.burn(2) && variable.name == name.trim());
            value = [before, found.map_or(fallback, |variable| &variable.value).trim(), after].concat().into();
        }
        value
    }

    pub fn shows_text(&self) -> bool {
        let [red, green, blue, alpha] = self.fill.unwrap_or(self.color);
        let ink = [red, green, blue, alpha * self.opacity];
        let contrast = self.background.map_or(ink[3], |paper| distance(blend(ink, paper), paper));
        self.shows_boxes()
            && contrast >= LEGIBLE_CONTRAST
            && self.font_size * self.scale >= LEGIBLE_SIZE
            && self.letter_spacing > -self.font_size / 2.0
            && OFF_SCREEN.contains(&(self.offset[0] + self.indent))
    }

    /// Whether an image or a line break here would show.
    pub fn shows_boxes(&self) -> bool {
        !self.removed && !self.invisible && self.opacity > 0.0 && self.offset.iter().all(|by| OFF_SCREEN.contains(by))
    }
}

/// Where the parenthesis that was opened just before `text` closes.
fn closing_parenthesis(text: &str) -> Option<usize> {
    let mut depth = 1;
    text.bytes().position(|byte| {
        depth += i32::from(byte == b'(') - i32::from(byte == b')');
        depth == 0
    })
}
