//! Reads the CSS properties that can hide text, from the declarations for one element.

use std::borrow::Cow;

use super::{
    dom::Node,
    values::{CLEAR, Color, SCREEN_HEIGHT, SCREEN_WIDTH, blend, color, distance, fraction, function, length, words},
};

/// Pixels. Smaller text, or a smaller window onto it, is a smudge.
pub const LEGIBLE_SIZE: f32 = 4.0;
/// The least difference from the background, in any channel, that shows: `#eee` on white is below it.
pub const LEGIBLE_CONTRAST: f32 = 0.08;
/// Pixels to the left or up, and to the right or down, past which text is off the screen.
pub const OFF_SCREEN: std::ops::Range<f32> = -400.0..2500.0;

/// The declarations for one element, weakest first, with their variables filled in.
pub struct Declared<'a>(pub Vec<(&'a str, Cow<'a, str>)>);

impl Declared<'_> {
    /// The strongest declaration among `names` that `read` understands. Browsers pass over the others too.
    pub fn any<T>(&self, names: &[&str], read: impl Fn(&str, &str) -> Option<T>) -> Option<T> {
        self.0.iter().rev().filter(|(name, _)| names.contains(name)).find_map(|(name, value)| read(name, value.trim()))
    }

    pub fn get<T>(&self, name: &str, read: impl Fn(&str) -> Option<T>) -> Option<T> {
        self.any(&[name], |_, value| read(value))
    }

    /// Whether the strongest value that is in either list is in the first.
    pub fn chooses(&self, name: &str, yes: &[&str], no: &[&str]) -> Option<bool> {
        self.get(name, |value| {
            (yes.contains(&value) || no.contains(&value) || matches!(value, "initial" | "revert"))
                .then(|| yes.contains(&value))
        })
    }

    pub fn display(&self) -> Option<Display> {
        self.get("display", |value| match value {
            "none" | "table-column" | "table-column-group" => Some(Display::None),
            "block" | "flex" | "grid" | "list-item" | "flow-root" | "table" | "table-row" => Some(Display::Block),
            "table-row-group" | "table-header-group" | "table-footer-group" | "table-caption" | "-webkit-box" => {
                Some(Display::Block)
            }
            "inline-block" | "inline-flex" | "inline-grid" | "inline-table" | "table-cell" => Some(Display::Cell),
            "inline" | "contents" | "initial" | "inherit" | "unset" | "revert" => Some(Display::Inline),
            _ => None,
        })
    }

    /// Mail programs indent with a borderless blockquote.
    pub fn is_borderless(&self) -> bool {
        self.any(&["border", "border-left"], |_, value| Some(words(value).any(|word| word == "none"))) == Some(true)
    }

    pub fn has_border(&self) -> bool {
        self.any(&["border", "border-style"], |_, value| Some(value.contains("solid"))) == Some(true)
    }

    /// Such as `lower-alpha`.
    pub fn list_style(&self) -> Option<String> {
        let is_counter = |word: &&str| {
            word.len() < 16 && ["lower-", "upper-", "decimal"].iter().any(|start| word.starts_with(start))
        };
        self.any(&["list-style", "list-style-type"], |_, value| words(value).find(is_counter).map(str::to_owned))
    }

    pub fn is_struck(&self) -> bool {
        self.any(&["text-decoration", "text-decoration-line"], |_, value| Some(value.contains("line-through")))
            == Some(true)
    }

    /// Whether the element lets too little of its content through.
    pub fn is_clipped(&self, tag: &str, em: f32) -> bool {
        let size = |name: &str, whole| {
            let unlimited = if name.starts_with("min") { 0.0 } else { whole };
            self.get(name, |value| if is_reset(value) { Some(unlimited) } else { length(value, em, whole) })
        };
        let is_shut = |overflow, [exact, most, least]: [&'static str; 3], whole| {
            let cuts = self.any(&["overflow", overflow], |_, value| {
                Some(value != "visible" && (value == "auto" || !is_reset(value)))
            }) == Some(true);
            // A table grows to fit its content.
            let exact = size(exact, whole).filter(|_| !matches!(tag, "table" | "tr" | "td" | "th"));
            let is_small = |size: f32| size < LEGIBLE_SIZE;
            cuts && exact.into_iter().chain(size(most, whole)).any(is_small) && size(least, whole).is_none_or(is_small)
        };
        let has_no_lines = self.get("line-height", |value| length(value, em, em)).is_some_and(|height| height <= 0.0)
            && size("height", SCREEN_HEIGHT).is_none()
            && matches!(tag, "p" | "span");
        let is_pushed_out = size("text-indent", SCREEN_WIDTH).is_some_and(|indent| indent >= SCREEN_WIDTH);
        (has_no_lines || is_pushed_out) && self.chooses("overflow", &["hidden"], &["visible"]) == Some(true)
            || is_shut("overflow-x", ["width", "max-width", "min-width"], SCREEN_WIDTH)
            || is_shut("overflow-y", ["height", "max-height", "min-height"], SCREEN_HEIGHT)
            || self.any(&["clip", "clip-path", "-webkit-clip-path"], |_, shape| Some(is_empty_shape(shape, em)))
                == Some(true)
    }

    /// How far position, margins and transforms move the element along one axis.
    pub fn shift(&self, axis: usize, em: f32) -> f32 {
        let (near, far, margin, along) =
            [("left", "right", "margin-left", "translatex"), ("top", "bottom", "margin-top", "translatey")][axis];
        let pixels = |value: &str| {
            if is_reset(value) { Some(0.0) } else { length(value, em, [SCREEN_WIDTH, SCREEN_HEIGHT][axis]) }
        };
        let side = |name: &str, value: &str| {
            let sides: Vec<_> = words(value).take(4).collect();
            let is_left = axis == 0 && !name.ends_with("left");
            pixels(if is_left { sides.get(3).or(sides.get(1)).or(sides.first())? } else { sides.first()? })
        };
        let floats = self.chooses("position", &["absolute", "fixed"], &["relative", "static"]) == Some(true);
        let mut placed = 0.0;
        if floats || self.chooses("position", &["relative"], &["static"]) == Some(true) {
            placed = self
                .any(&[near, "inset"], side)
                .filter(|by| *by != 0.0)
                .or_else(|| self.get(far, pixels).map(|by| -by))
                .unwrap_or(0.0);
        }
        // Measured from the corner of the page, a short way is already out of sight.
        if floats && ![-200.0..SCREEN_WIDTH, -99.0..OFF_SCREEN.end][axis].contains(&placed) {
            placed += OFF_SCREEN.end.copysign(placed);
        }
        let moved = self.transforms(|name, arguments| match name {
            "translate" | "translate3d" => pixels(words(arguments).nth(axis)?).filter(|_| !arguments.contains("50%")),
            _ => pixels(arguments).filter(|_| name == along),
        });
        placed + self.any(&[margin, "margin"], side).unwrap_or(0.0) + moved.iter().sum::<f32>()
    }

    /// What `read` makes of each transform, given as a function or as a property of its own.
    fn transforms(&self, read: impl Fn(&str, &str) -> Option<f32>) -> Vec<f32> {
        let listed = self.any(&["transform", "-webkit-transform"], |_, value| {
            Some(
                words(value)
                    .filter_map(function)
                    .filter_map(|(name, arguments)| read(name, arguments.trim()))
                    .collect(),
            )
        });
        let mut all: Vec<f32> = listed.unwrap_or_default();
        all.extend(["scale", "translate", "zoom"].iter().filter_map(|name| self.any(&[name], &read)));
        all
    }

    pub fn scale(&self) -> f32 {
        let factors = self.transforms(|name, arguments| {
            let numbers = || words(arguments).filter_map(fraction);
            match name {
                "scale" | "scalex" | "scaley" | "scale3d" => numbers().take(2).map(f32::abs).reduce(f32::min),
                "zoom" => numbers().next().filter(|zoom| *zoom > 0.0),
                "matrix" => <[f32; 6]>::try_from(numbers().collect::<Vec<_>>())
                    .ok()
                    .map(|m| (m[0] * m[3] - m[1] * m[2]).abs().sqrt()),
                "rotatex" | "rotatey" => {
                    Some(arguments.strip_suffix("deg")?.parse::<f32>().ok()?.to_radians().cos().abs())
                }
                _ => None,
            }
        });
        factors.iter().product()
    }

    pub fn opacity(&self) -> f32 {
        let filter = self.get("filter", |value| {
            fraction(words(value).filter_map(function).find(|(name, _)| *name == "opacity")?.1.trim())
        });
        [self.get("opacity", fraction), filter].iter().flatten().map(|opacity| opacity.clamp(0.0, 1.0)).product()
    }

    /// What the element's text stands on, given what its parent's does.
    pub fn background(&self, under: Option<Color>, text: Color) -> Option<Color> {
        let paint = |word: &str| if word == "currentcolor" { Some(text) } else { color(word) };
        let own = self.any(&["background", "background-color"], |name, value| {
            // The library takes bare digits, as in a position, for a colour.
            let found =
                words(value).filter(|word| name != "background" || word.parse::<f32>().is_err()).find_map(paint);
            found.or((name == "background" || matches!(value, "initial" | "unset" | "inherit")).then_some(CLEAR))
        });
        let cover =
            |top: Color, under: Option<Color>| under.or((top[3] > 0.9).then_some(top)).map(|under| blend(top, under));
        let plain = cover(own.unwrap_or(CLEAR), under);
        let image = self.any(&["background", "background-image"], |_, value| {
            let mut functions = words(value).filter_map(function);
            let Some((_, stops)) = functions.find(|(name, _)| *name == "url" || name.ends_with("gradient")) else {
                return Some(plain);
            };
            let stops: Vec<_> = words(stops).filter_map(paint).collect();
            let even =
                stops.first().filter(|first| stops.iter().all(|stop| distance(**first, *stop) < LEGIBLE_CONTRAST));
            Some(even.and_then(|even| cover(*even, plain)))
        });
        image.unwrap_or(plain)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Display {
    None,
    Block,
    /// Stands apart from its neighbours on the same line.
    Cell,
    Inline,
}

fn is_reset(value: &str) -> bool {
    matches!(value, "auto" | "none" | "initial" | "unset" | "revert" | "inherit")
}

fn is_empty_shape(shape: &str, em: f32) -> bool {
    let Some((name, arguments)) = function(shape) else { return false };
    let numbers: Vec<_> = words(arguments).map_while(|word| length(word, em, 100.0)).collect();
    match (name, &numbers[..]) {
        ("rect", [top, right, bottom, left]) => (right - left).min(bottom - top) < LEGIBLE_SIZE,
        ("circle" | "ellipse", [radius, ..]) => *radius < 1.0,
        ("inset", [all]) => *all >= 50.0,
        ("inset", [vertical, horizontal]) => vertical.max(*horizontal) >= 50.0,
        ("inset", [top, right, bottom, rest @ ..]) => {
            (top + bottom).max(right + rest.first().unwrap_or(right)) >= 100.0
        }
        ("polygon", [x, y, ..]) => [(0, x), (1, y)]
            .iter()
            .any(|(axis, first)| numbers.iter().skip(*axis).step_by(2).all(|other| (other - *first).abs() < 1.0)),
        _ => false,
    }
}

/// What old attributes and the browser's own sheet say, as the weakest declarations.
pub fn presentation(node: &Node) -> Vec<(&'static str, Cow<'static, str>)> {
    let tag = node.tag();
    let takes_background =
        matches!(tag, "body" | "table" | "thead" | "tbody" | "tfoot" | "tr" | "td" | "th" | "marquee");
    let hints = node.attributes().iter().filter_map(|attribute| {
        let own = || Cow::Owned(attribute.value.to_ascii_lowercase());
        Some(match (&*attribute.name.local, tag) {
            ("hidden" | "popover", _) => ("display", "none".into()),
            ("color", "font") | ("text", "body") => ("color", own()),
            ("type", "ol" | "li") => ("list-style-type", list_style(&attribute.value).into()),
            ("size", "font") => ("font-size", "medium".into()),
            ("bgcolor", _) if takes_background => ("background-color", own()),
            ("background", _) if takes_background && !attribute.value.is_empty() => {
                ("background-image", "url()".into())
            }
            _ => return None,
        })
    });
    let default = match tag {
        "dialog" if node.attribute("open").is_none() => Some(("display", "none")),
        "pre" | "textarea" | "xmp" | "listing" | "plaintext" => Some(("white-space", "pre")),
        "small" | "sub" | "sup" => Some(("font-size", "smaller")),
        "s" | "del" | "strike" => Some(("text-decoration", "line-through")),
        "mark" => Some(("background", "yellow")),
        _ => None,
    };
    default.map(|(name, value)| (name, value.into())).into_iter().chain(hints).collect()
}

fn list_style(kind: &str) -> &'static str {
    match kind {
        "a" => "lower-alpha",
        "A" => "upper-alpha",
        "i" => "lower-roman",
        "I" => "upper-roman",
        _ => "decimal",
    }
}
