//! Reads style sheets and style attributes, and finds the declarations that apply to an element.

use std::collections::HashMap;

use cssparser::{Delimiter, ParseError, Parser, ToCss, Token};

use super::{
    Tank,
    dom::{Content, Dom, Id},
    selector::{Selector, Selectors, Within},
    values::{SCREEN_HEIGHT, SCREEN_WIDTH, length},
};

/// Prices that hold a sheet to about 400,000 selectors and declarations.
const ITEM_STEPS: usize = 500;

pub type Parsed<T> = Result<T, ParseError<()>>;

pub struct Declaration {
    pub name: String,
    /// In lower case, without comments or escapes.
    pub value: String,
    pub important: bool,
}

/// Runs `read` on the inside of the block or function that was just opened. cssparser caps the nesting.
pub fn inside<'i, T>(parser: &mut Parser<'i>, read: impl FnOnce(&mut Parser<'i>) -> Option<T>) -> Option<T> {
    parser.parse_nested_block(|block| Parsed::Ok(read(block))).ok().flatten()
}

/// The declarations of a style attribute.
pub fn declarations(text: &str, fuel: &Tank) -> Vec<Declaration> {
    fuel.burn(text.len() * 3);
    let (parser, mut found) = (&mut Parser::new(text), Vec::new());
    // The rising price bounds the memory.
    while !parser.is_exhausted() && fuel.burn(20 + found.len() / 8) {
        found.extend(read_declaration(parser));
    }
    found
}

fn read_declaration(parser: &mut Parser) -> Parsed<Declaration> {
    parser.parse_until_after(Delimiter::Semicolon, |parser| {
        let name = physical(parser.expect_ident()?.to_ascii_lowercase());
        parser.expect_colon()?;
        let mut value = String::new();
        write_plainly(parser, &mut value);
        let plain = value.trim_end().strip_suffix("important").and_then(|rest| rest.trim_end().strip_suffix('!'));
        let important = plain.map(str::len).inspect(|length| value.truncate(*length)).is_some();
        Ok(Declaration { name, value, important })
    })
}

/// Whether a block comes before the next semicolon, which tells a nested rule from a declaration.
fn is_rule_next(parser: &mut Parser) -> bool {
    let start = parser.state();
    let _ = parser.parse_until_before(Delimiter::CurlyBracketBlock | Delimiter::Semicolon, |_| Parsed::Ok(()));
    let is_rule = parser.expect_curly_bracket_block().is_ok();
    parser.reset(&start);
    is_rule
}

/// The older name of a logical property, for text that runs from left to right.
fn physical(name: String) -> String {
    match name.as_str() {
        "block-size" => "height".into(),
        "max-block-size" => "max-height".into(),
        "inline-size" => "width".into(),
        "max-inline-size" => "max-width".into(),
        "margin-inline-start" => "margin-left".into(),
        "inset-inline-start" => "left".into(),
        _ => name,
    }
}

/// Writes the remaining tokens in one spelling, so that `\6e one` and `NONE` both read `none`.
fn write_plainly(parser: &mut Parser, text: &mut String) {
    let start = text.len();
    loop {
        let from = parser.position();
        let Ok(token) = parser.next_including_whitespace_and_comments().cloned() else { break };
        match token {
            Token::WhiteSpace(_) | Token::Comment(_) => text.push(' '),
            Token::UnquotedUrl(_) => text.push_str("url()"),
            Token::QuotedString(_) => text.push_str("''"),
            Token::Function(_) | Token::ParenthesisBlock => {
                text.push_str(&token.to_css_string());
                inside(parser, |block| {
                    write_plainly(block, text);
                    Some(())
                });
                text.push(')');
            }
            _ if parser.slice_from(from).contains('\\') => text.push_str(&token.to_css_string()),
            _ => text.push_str(parser.slice_from(from)),
        }
    }
    text[start..].make_ascii_lowercase();
}

/// One of a list of selectors, and what it declares.
struct Rule {
    selectors: Selectors,
    index: usize,
    block: usize,
}

#[derive(Default)]
pub struct Sheet {
    blocks: Vec<Vec<Declaration>>,
    /// By the id, class or tag that an element must have; under the empty name if there is none.
    rules: HashMap<String, Vec<Rule>>,
}

impl Sheet {
    pub fn of(dom: &Dom, fuel: &Tank) -> Self {
        let mut sheet = Self::default();
        for node in dom.nodes().iter().filter(|node| node.tag() == "style") {
            let is_inert = node.parent.is_some_and(|parent| dom[parent].tag() == "template");
            if let Some(Content::Text(text)) = node.first_child.map(|child| &dom[child].content)
                && node.attribute("media").is_none_or(|query| media_applies(&query.to_ascii_lowercase()))
                && !is_inert
            {
                sheet.read(&mut Parser::new(text), None, fuel);
            }
        }
        sheet
    }

    /// Reads rules, and inside a rule also the declarations for its selectors, which are `outer`.
    fn read(&mut self, parser: &mut Parser, outer: Option<&Selectors>, fuel: &Tank) {
        let mut block = Vec::new();
        while fuel.burn(ITEM_STEPS) {
            let start = parser.state();
            let Ok(token) = parser.next().cloned() else { break };
            match token {
                Token::CDO | Token::CDC if outer.is_none() => {}
                Token::AtKeyword(name) => {
                    self.add(outer, &mut block, fuel);
                    self.read_at_rule(&name.to_ascii_lowercase(), parser, outer, fuel);
                }
                _ => {
                    parser.reset(&start);
                    // A custom property's value may hold a block.
                    let is_custom = matches!(&token, Token::Ident(name) if name.starts_with("--"));
                    if outer.is_none() || !is_custom && is_rule_next(parser) {
                        self.add(outer, &mut block, fuel);
                        self.read_rule(parser, outer, fuel);
                    } else {
                        block.extend(read_declaration(parser));
                    }
                }
            }
        }
        self.add(outer, &mut block, fuel);
    }

    fn add(&mut self, selectors: Option<&Selectors>, block: &mut Vec<Declaration>, fuel: &Tank) {
        let Some(selectors) = selectors.filter(|list| !block.is_empty() && fuel.burn(ITEM_STEPS / 5 * list.len()))
        else {
            return;
        };
        for (index, selector) in selectors.iter().enumerate().take_while(|(_, one)| fuel.burn(one.key().len())) {
            let rule = Rule { selectors: selectors.clone(), index, block: self.blocks.len() };
            self.rules.entry(selector.key().to_owned()).or_default().push(rule);
        }
        self.blocks.push(std::mem::take(block));
    }

    fn read_at_rule(&mut self, name: &str, parser: &mut Parser, outer: Option<&Selectors>, fuel: &Tank) {
        let mut condition = String::new();
        let _ = parser.parse_until_before(Delimiter::CurlyBracketBlock | Delimiter::Semicolon, |prelude| {
            write_plainly(prelude, &mut condition);
            Parsed::Ok(())
        });
        let applies = match name {
            "media" => media_applies(&condition),
            "supports" => !condition.trim_start().starts_with("not"),
            _ => matches!(name, "layer" | "scope"),
        };
        if parser.expect_curly_bracket_block().is_ok() && applies {
            inside(parser, |block| {
                self.read(block, outer, fuel);
                Some(())
            });
        }
    }

    fn read_rule(&mut self, parser: &mut Parser, outer: Option<&Selectors>, fuel: &Tank) {
        let within = outer.map_or(Within::Sheet, Within::Rule);
        let selectors = parser
            .parse_until_before(Delimiter::CurlyBracketBlock, |list| Parsed::Ok(Selector::list(list, within, fuel)));
        if parser.expect_curly_bracket_block().is_ok() {
            inside(parser, |block| {
                self.read(block, Some(&selectors.unwrap_or_default()), fuel);
                Some(())
            });
        }
    }

    /// What the sheet declares for an element, weakest first.
    pub fn matching(&self, dom: &Dom, id: Id, fuel: &Tank) -> Vec<&Declaration> {
        if self.rules.is_empty() {
            return Vec::new();
        }
        let node = &dom[id];
        let classes = node.attribute("class").unwrap_or_default().split_ascii_whitespace();
        let keys =
            classes.chain(node.attribute("id")).chain([node.tag(), ""]).take_while(|key| fuel.burn(10 + key.len()));
        let rules = keys.filter_map(|key| self.rules.get(&key.to_ascii_lowercase())).flatten();
        let rules = rules.take_while(|_| fuel.burn(2)).map(|rule| (&rule.selectors[rule.index], rule.block));
        let mut matched: Vec<_> = (rules.filter(|(selector, _)| selector.matches(dom, id, fuel)))
            .map(|(selector, block)| (selector.specificity, block))
            .collect();
        matched.sort_unstable();
        matched.iter().flat_map(|(_, block)| &self.blocks[*block]).take_while(|_| fuel.burn(10)).collect()
    }
}

/// Whether a media query list, in lower case, holds on our screen.
fn media_applies(list: &str) -> bool {
    list.split(',').any(|query| {
        let negated = query.trim().strip_prefix("not ");
        let (medium, features) = negated.unwrap_or(query).split_once('(').unwrap_or((negated.unwrap_or(query), ""));
        let holds = medium.split_whitespace().all(|word| matches!(word, "only" | "screen" | "all" | "and"))
            && features.split('(').filter_map(|feature| Some(feature.split_once(')')?.0)).all(feature_holds);
        holds != negated.is_some()
    })
}

fn feature_holds(feature: &str) -> bool {
    let Some(at) = feature.find([':', '<', '>']) else { return !feature.contains("monochrome") };
    let (name, value) = (feature[..at].trim(), feature[at + 1..].trim_start_matches('=').trim());
    let (is_most, is_least) =
        (name.contains("max-") || feature.contains('<'), name.contains("min-") || feature.contains('>'));
    let own = match name.rsplit('-').next() {
        Some("width") => SCREEN_WIDTH,
        Some("height") => SCREEN_HEIGHT,
        Some("ratio") => 1.0,
        _ => return matches!(value, "light" | "landscape" | "no-preference" | "hover" | "fine"),
    };
    length(value, 16.0, 0.0).is_some_and(|limit| is_most && own <= limit || is_least && own >= limit)
}
