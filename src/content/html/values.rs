//! CSS lengths and colours, from values that are already in lower case.

pub const SCREEN_WIDTH: f32 = 1024.0;
pub const SCREEN_HEIGHT: f32 = 768.0;

/// Red, green, blue and alpha, each from 0 to 1.
pub type Color = [f32; 4];

pub const BLACK: Color = [0.0, 0.0, 0.0, 1.0];
pub const WHITE: Color = [1.0; 4];
pub const CLEAR: Color = [0.0; 4];

/// Splits at spaces and commas, but not inside parentheses.
pub fn words(value: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0_usize;
    let words = value.split(move |c| {
        depth = match c {
            '(' => depth + 1,
            ')' => depth.saturating_sub(1),
            _ => depth,
        };
        depth == 0 && matches!(c, ' ' | ',')
    });
    words.filter(|word| !word.is_empty())
}

/// The name and the arguments of `name(arguments)`.
pub fn function(word: &str) -> Option<(&str, &str)> {
    word.strip_suffix(')')?.split_once('(')
}

/// In pixels, where `em` is the font size and `whole` is 100%.
pub fn length(value: &str, em: f32, whole: f32) -> Option<f32> {
    if let Some((name, arguments)) = function(value) {
        let each = || words(arguments).map(|word| length(word, em, whole)).collect::<Option<Vec<_>>>();
        return match name {
            // Nested functions cost their depth times their length.
            _ if value.len() > 200 => None,
            "calc" | "" => sum(arguments, em, whole),
            "min" => each()?.into_iter().reduce(f32::min),
            "max" => each()?.into_iter().reduce(f32::max),
            "clamp" => <[f32; 3]>::try_from(each()?).ok().map(|[least, own, most]| own.min(most).max(least)),
            _ => None,
        };
    }
    let number = value.trim_end_matches(|c: char| c.is_ascii_alphabetic() || c == '%');
    let unit = match &value[number.len()..] {
        "" | "px" => 1.0,
        "pt" => 4.0 / 3.0,
        "pc" | "rem" => 16.0,
        "in" => 96.0,
        "cm" => 37.8,
        "mm" => 3.78,
        "q" => 0.945,
        "em" | "lh" => em,
        "ex" | "ch" => em / 2.0,
        "%" => whole / 100.0,
        "vw" | "dvw" | "svw" | "lvw" | "vmax" => SCREEN_WIDTH / 100.0,
        "vh" | "dvh" | "svh" | "lvh" | "vmin" => SCREEN_HEIGHT / 100.0,
        _ => return None,
    };
    Some(number.parse::<f32>().ok()? * unit).filter(|pixels| pixels.is_finite())
}

fn sum(expression: &str, em: f32, whole: f32) -> Option<f32> {
    let spaced = expression.replace('*', " * ").replace('/', " / ");
    let mut words = words(&spaced);
    let (mut total, mut term) = (0.0, length(words.next()?, em, whole)?);
    while let Some(operator) = words.next() {
        let operand = length(words.next()?, em, whole)?;
        match operator {
            "*" => term *= operand,
            "/" => term /= operand,
            "+" => (total, term) = (total + term, operand),
            "-" => (total, term) = (total + term, -operand),
            _ => return None,
        }
    }
    Some(total + term)
}

/// A number or a percentage, where 100% is 1.
pub fn fraction(value: &str) -> Option<f32> {
    length(value, 0.0, 1.0)
}

pub fn font_size(value: &str, inherited: f32) -> Option<f32> {
    match value {
        "xx-small" | "x-small" | "small" => Some(10.0),
        "medium" | "initial" | "large" | "x-large" | "xx-large" | "xxx-large" => Some(16.0),
        "smaller" => Some(inherited / 1.2),
        "larger" => Some(inherited * 1.2),
        "inherit" | "unset" => Some(inherited),
        _ => length(value, inherited, inherited).filter(|size| *size >= 0.0),
    }
}

pub fn color(value: &str) -> Option<Color> {
    match value {
        "windowtext" | "canvastext" => Some(BLACK),
        "window" | "canvas" | "field" => Some(WHITE),
        _ if value.len() > 200 => None,
        _ if value.starts_with("light-dark(") => color(words(function(value)?.1).next()?),
        _ => csscolorparser::parse(value).ok().map(|color| color.clamp().to_array()),
    }
}

/// `top` painted over an opaque `under`.
pub fn blend(top: Color, under: Color) -> Color {
    let mix = |channel: usize| top[channel] * top[3] + under[channel] * (1.0 - top[3]);
    [mix(0), mix(1), mix(2), 1.0]
}

/// The largest difference in any channel.
pub fn distance(one: Color, other: Color) -> f32 {
    one.iter().zip(other).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max)
}
