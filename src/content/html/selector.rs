//! CSS selectors, matched within the fuel. One that needs a pointer or a script matches nothing.

use std::{iter::successors, rc::Rc};

use cssparser::{Parser, Token};

use super::{
    Tank,
    css::{Parsed, inside},
    dom::{Dom, Id, Node},
};

/// More than any real selector has, and a bound on recursion.
const STEPS: usize = 64;
const PARSE_STEPS: usize = 300;

pub struct Selector {
    /// From left to right.
    steps: Vec<Step>,
    /// Worked out once, since nested rules share the selectors around them.
    pub specificity: u64,
}

pub type Selectors = Rc<[Selector]>;

enum Step {
    Tag(String),
    Id(String),
    Class(String),
    /// A name, an operator's first character and a value.
    Attribute(String, char, String),
    /// The `an+b`th among its siblings.
    Nth {
        a: i32,
        b: i32,
        from_end: bool,
        of_type: bool,
    },
    /// `:is`, `:where`, `:not`, and the `&` of a nested rule.
    Any {
        of: Selectors,
        wanted: bool,
        counts: bool,
    },
    /// `:has`, whose selectors open with `Subject`.
    Has(Selectors),
    Subject,
    Never,
    /// A combinator, with a space for a descendant.
    Then(char),
}

/// What a selector is written inside.
#[derive(Clone, Copy)]
pub enum Within<'a> {
    Sheet,
    Rule(&'a Selectors),
    /// A pseudo-class in a nested rule, where `&` is not implied.
    Argument(&'a Selectors),
    Has,
}

impl Selector {
    fn new(steps: Vec<Step>) -> Self {
        let weight = |step: &Step| match step {
            Step::Id(_) => 1 << 32,
            Step::Tag(_) => 1,
            Step::Any { of, counts: true, .. } | Step::Has(of) => {
                of.iter().map(|one| one.specificity).max().unwrap_or(0)
            }
            Step::Any { .. } | Step::Then(_) | Step::Subject => 0,
            _ => 1 << 16,
        };
        Self { specificity: steps.iter().map(weight).fold(0, u64::saturating_add), steps }
    }

    pub fn list(parser: &mut Parser, within: Within, fuel: &Tank) -> Selectors {
        let list = parser.parse_comma_separated_ignoring_errors(|one| -> Parsed<_> {
            Self::parse(one, within, fuel).ok_or_else(|| cssparser::ParseError::custom(()))
        });
        list.into()
    }

    fn parse(parser: &mut Parser, within: Within, fuel: &Tank) -> Option<Self> {
        let outer = || match within {
            Within::Rule(outer) | Within::Argument(outer) => {
                fuel.burn(outer.len());
                Step::Any { of: outer.clone(), wanted: true, counts: true }
            }
            Within::Sheet => Step::Tag("html".into()),
            Within::Has => Step::Subject,
        };
        let (mut steps, mut combinator, start) = (Vec::new(), None, parser.position());
        parser.skip_whitespace();
        while let Ok(token) = parser.next_including_whitespace().cloned() {
            let step = match token {
                Token::WhiteSpace(_) => {
                    combinator.get_or_insert(' ');
                    continue;
                }
                Token::Delim(sign @ ('>' | '+' | '~')) => {
                    combinator = Some(sign);
                    continue;
                }
                Token::Delim('&') => outer(),
                Token::Delim('*') => Step::Any { of: Rc::default(), wanted: false, counts: false },
                Token::Ident(name) => Step::Tag(name.to_ascii_lowercase()),
                Token::IDHash(name) => Step::Id(name.to_ascii_lowercase()),
                Token::Delim('.') => Step::Class(parser.expect_ident().ok()?.to_ascii_lowercase()),
                Token::SquareBracketBlock => inside(parser, attribute)?,
                Token::Colon => pseudo_class(parser, within, fuel)?,
                _ => return None,
            };
            steps.extend(combinator.take().map(Step::Then));
            steps.push(step);
            if steps.len() > STEPS || !fuel.burn(PARSE_STEPS) {
                return None;
            }
        }
        // CSS Nesting section 2.1: a selector that does not name the rule around it is relative to it.
        let opens_with_combinator = matches!(steps.first()?, Step::Then(_));
        if matches!(within, Within::Rule(_) | Within::Has)
            && (opens_with_combinator || !parser.slice_from(start).contains('&'))
        {
            steps.splice(..0, [outer()].into_iter().chain((!opens_with_combinator).then_some(Step::Then(' '))));
        }
        Some(Self::new(steps))
    }

    /// An id, class or tag that the element itself must have; empty if there is none.
    pub fn key(&self) -> &str {
        let mut own = self.steps.iter().rev().take_while(|step| !matches!(step, Step::Then(_)));
        own.find_map(|step| match step {
            Step::Tag(name) | Step::Id(name) | Step::Class(name) => Some(name.as_str()),
            _ => None,
        })
        .unwrap_or_default()
    }

    pub fn matches(&self, dom: &Dom, id: Id, fuel: &Tank) -> bool {
        matches(&self.steps, dom, id, None, fuel, 0)
    }
}

fn attribute(parser: &mut Parser) -> Option<Step> {
    let name = parser.expect_ident().ok()?.to_ascii_lowercase();
    let operator = match parser.next() {
        Err(_) => return Some(Step::Attribute(name, '*', String::new())),
        Ok(Token::Delim('=')) => '=',
        Ok(Token::IncludeMatch) => '~',
        Ok(Token::PrefixMatch | Token::DashMatch) => '^',
        Ok(Token::SuffixMatch) => '$',
        Ok(Token::SubstringMatch) => '*',
        Ok(_) => return None,
    };
    let value = parser.expect_ident_or_string().ok()?.to_ascii_lowercase();
    let _case_flag = parser.next();
    Some(Step::Attribute(name, operator, value))
}

fn pseudo_class(parser: &mut Parser, within: Within, fuel: &Tank) -> Option<Step> {
    let nth = |name: &str, (a, b)| Step::Nth { a, b, from_end: name.contains("last"), of_type: name.ends_with("type") };
    Some(match parser.next_including_whitespace().ok()?.clone() {
        Token::Ident(name) => match name.to_ascii_lowercase().as_str() {
            "root" => Step::Tag("html".into()),
            "link" | "any-link" => Step::Attribute("href".into(), '*', String::new()),
            name @ ("first-child" | "last-child" | "first-of-type" | "last-of-type") => nth(name, (0, 1)),
            name @ ("only-child" | "only-of-type") => {
                let both = Selector::new(vec![nth(name, (0, 1)), nth(&name.replace("only", "last"), (0, 1))]);
                Step::Any { of: [both].into(), wanted: true, counts: true }
            }
            _ => Step::Never,
        },
        Token::Function(name) => match name.to_ascii_lowercase().as_str() {
            name @ ("is" | "where" | "not") => {
                let within = match within {
                    Within::Rule(outer) | Within::Argument(outer) => Within::Argument(outer),
                    Within::Sheet | Within::Has => Within::Sheet,
                };
                let of = inside(parser, |list| Some(Selector::list(list, within, fuel)))?;
                Step::Any { of, wanted: name != "not", counts: name != "where" }
            }
            "has" => Step::Has(inside(parser, |list| Some(Selector::list(list, Within::Has, fuel)))?),
            name if name.starts_with("nth-") => {
                nth(name, inside(parser, |formula| cssparser::parse_nth(formula).ok())?)
            }
            _ => Step::Never,
        },
        _ => return None,
    })
}

/// `subject` is the element that a `:has` is asking about.
fn matches(steps: &[Step], dom: &Dom, id: Id, subject: Option<Id>, fuel: &Tank, depth: usize) -> bool {
    let Some((step, rest)) = steps.split_last() else { return true };
    let node = &dom[id];
    if depth > 4 * STEPS || !fuel.burn(3 + node.attributes().len()) {
        return false;
    }
    let elements = |link: fn(&Node) -> Option<Id>| {
        let all = successors(link(node), move |id| link(&dom[*id]));
        all.take_while(|_| fuel.burn(1)).filter(|id| !dom[*id].tag().is_empty())
    };
    let value = |name: &str| node.attribute(name).filter(|value| fuel.burn(value.len()));
    let has_word = |words: &str, word: &str| words.split_ascii_whitespace().any(|own| own.eq_ignore_ascii_case(word));
    let holds = match step {
        Step::Then(sign) => {
            let others = elements(if matches!(sign, ' ' | '>') { |node| node.parent } else { |node| node.previous });
            let reach = if matches!(sign, '>' | '+') { 1 } else { usize::MAX };
            return others.take(reach).any(|other| matches(rest, dom, other, subject, fuel, depth + 1));
        }
        Step::Tag(name) => node.tag() == name,
        Step::Id(name) => value("id").is_some_and(|own| own.eq_ignore_ascii_case(name)),
        Step::Class(name) => value("class").is_some_and(|own| has_word(own, name)),
        Step::Attribute(name, operator, wanted) => {
            value(name).map(str::to_ascii_lowercase).is_some_and(|own| match operator {
                '=' => own == *wanted,
                '~' => has_word(&own, wanted),
                '^' => own.starts_with(wanted),
                '$' => own.ends_with(wanted),
                _ => own.contains(wanted),
            })
        }
        Step::Nth { a, b, from_end, of_type } => {
            let siblings = elements(if *from_end { |node| node.next } else { |node| node.previous });
            let siblings = siblings.filter(|other| !of_type || dom[*other].tag() == node.tag());
            let enough = if *a == 0 { b.unsigned_abs() as usize } else { usize::MAX };
            let offset = siblings.take(enough).fold(1 - i64::from(*b), |offset, _| offset + 1);
            let a = i64::from(*a);
            offset == 0 || a != 0 && offset % a == 0 && offset / a > 0
        }
        Step::Any { of, wanted, .. } => {
            of.iter().any(|one| matches(&one.steps, dom, id, None, fuel, depth + 1)) == *wanted
        }
        Step::Has(of) => of.iter().any(|one| {
            let is_sideways = matches!(one.steps.get(1), Some(Step::Then('+' | '~')));
            let others = dom.below(node.parent.filter(|_| is_sideways).unwrap_or(id)).take_while(|_| fuel.burn(2));
            others
                .filter(|other| !dom[*other].tag().is_empty())
                .any(|other| matches(&one.steps, dom, other, Some(id), fuel, depth + 1))
        }),
        Step::Subject => subject == Some(id),
        Step::Never => false,
    };
    holds && matches(rest, dom, id, subject, fuel, depth + 1)
}
