//! Takes the quoted history out of a reply. Leaving a quote in is a nuisance; losing an answer is a fault.

mod heading;
mod history;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

pub use history::History;

use super::words::{is_one_of, mentions_whole};
use heading::Heading;
use history::Found;

/// Lines past this many stay as they are.
const LINES: usize = 200_000;

/// How people say that their answers are inside the quote.
const POINTERS: &str = "inline|in-line|in line|below|interspersed|in red|in blue|in green|in bold|in caps|highlighted|\
    your questions|my answers|our answers|my responses|our responses|my replies|my comments|our comments|unten|\
    untenstehend|im text|in rot|meine antworten|ci-dessous|ci-après|dans le texte|en rouge|mes réponses|nos réponses|abajo|\
    a continuación|entre líneas|en rojo|mis respuestas|abaixo|di seguito|qui sotto|in rosso|hieronder|in het rood|nedan|\
    nedenfor|poniżej|níže|ниже|по тексту|インライン|下記|以下|如下|见下|아래";

/// Words that open an answer, when punctuation or nothing follows.
const ANSWERS: &str = "yes|no|n/a|ja|nein|nee|oui|non|sí|sim|não|да|нет|answer|ans|response|antwort|réponse|respuesta";

/// A line with something on it.
struct Line<'a> {
    /// As written.
    whole: &'a str,
    /// Without quote marks or the space around it.
    text: &'a str,
    depth: usize,
    after_blank: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    New,
    Heading,
    Old,
}

/// `text` without the mail that it quotes. `marks_cite` says that a `>` needs no heading to mean a quote.
pub fn new_text<'a, 'b>(text: &'a str, marks_cite: bool, history: &dyn Fn() -> Option<&'b History>) -> Cow<'a, str> {
    let (lines, rest) = split(text);
    let headings = heading::find(&lines);
    let comments = heading::earlier_comments(&lines);
    if headings.is_empty() && comments.is_none() && lines.iter().all(|line| line.depth == 0) {
        return text.into();
    }
    let history = history();
    let mut roles = match history {
        Some(history) => by_history(&lines, &headings, comments, history),
        None => by_layout(&lines, &headings, marks_cite),
    };
    let has_own_start = |heading: &Heading| heading.own_bytes > 0;
    if history.is_none() && !roles.contains(&Role::New) && !headings.iter().any(has_own_start) {
        return text.into();
    }
    keep_questions(&lines, &mut roles);
    let mut own_starts = headings.iter().filter(|heading| has_own_start(heading)).peekable();
    let mut new = String::new();
    let mut after_gap = false;
    for (index, (line, role)) in lines.iter().zip(roles).enumerate() {
        let own_start = own_starts.next_if(|heading| heading.lines.start == index);
        let kept = match (role, own_start) {
            (Role::New, _) => line.whole,
            (Role::Heading, Some(heading)) if line.depth == 0 => line.text[..heading.own_bytes].trim_end(),
            _ => {
                after_gap = true;
                continue;
            }
        };
        if !new.is_empty() {
            new.push_str(if after_gap || line.after_blank { "\n\n" } else { "\n" });
        }
        new.push_str(kept);
        after_gap = false;
    }
    if !rest.is_empty() {
        new.extend(["\n", rest]);
    }
    new.into()
}

/// The lines, and the text that is past the limit.
fn split(mut rest: &str) -> (Vec<Line<'_>>, &str) {
    let (mut lines, mut after_blank) = (Vec::new(), false);
    while !rest.is_empty() && lines.len() < LINES {
        let whole;
        (whole, rest) = rest.split_once('\n').unwrap_or((rest, ""));
        let text = whole.trim_start_matches(|c: char| c == '>' || c.is_whitespace());
        // Arrows at both ends frame a line, and an mbox escapes `From ` (RFC 4155). Neither quotes.
        let is_framed = [">>>", "<<"].iter().any(|end| text.trim_end().ends_with(end));
        let is_escaped = whole.starts_with(">From ")
            && lines.last().is_none_or(|above: &Line| above.depth == 0)
            && !rest.starts_with('>');
        let marks = if is_framed || is_escaped { "" } else { &whole[..whole.len() - text.len()] };
        let depth = marks.bytes().filter(|byte| *byte == b'>').count();
        if !text.is_empty() {
            lines.push(Line { whole: whole.trim_end(), text: text.trim_end(), depth, after_blank });
        }
        after_blank = text.is_empty();
    }
    (lines, rest)
}

/// Whether the quote under `heading` has no marks, and so runs to the end of the text.
fn is_unmarked(lines: &[Line], heading: &Heading) -> bool {
    lines[heading.lines.start].depth == 0 && lines.get(heading.lines.end).is_none_or(|next| next.depth == 0)
}

/// With the session's mail at hand, a quoted line goes only if it is found there.
fn by_history(lines: &[Line], headings: &[Heading], comments: Option<usize>, history: &History) -> Vec<Role> {
    let tail = headings.iter().find(|heading| is_unmarked(lines, heading)).map(|heading| heading.lines.end);
    let tail = tail.into_iter().chain(comments).min().unwrap_or(lines.len());
    let mut is_quoted: Vec<_> = lines.iter().enumerate().map(|(index, line)| line.depth > 0 || index >= tail).collect();
    for heading in headings {
        is_quoted[heading.lines.clone()].fill(false);
    }
    let found = history.recognise(lines, &is_quoted);
    let mut roles: Vec<_> =
        found.iter().map(|found| if *found == Found::Nowhere { Role::New } else { Role::Old }).collect();
    // A heading goes with what it heads: above mail that is new to us, it says who wrote that.
    let (mut end, mut next_goes) = (lines.len(), true);
    for heading in headings.iter().rev() {
        let below = &roles[heading.lines.end..end];
        // New mail has old lines only at its two ends. Answers in ours lie between them.
        let is_answered = below.windows(2).filter(|pair| *pair == [Role::Old, Role::New]).nth(1).is_some();
        let is_known = !is_unmarked(lines, heading)
            || !below.contains(&Role::New)
            || is_answered
            || found[heading.lines.end..end].contains(&Found::AtOpening);
        next_goes = below.contains(&Role::Old) && is_known || below.is_empty() && next_goes;
        if next_goes {
            roles[heading.lines.clone()].fill(Role::Heading);
        }
        end = heading.lines.start;
    }
    roles
}

/// Without it, what looks quoted goes, unless there are signs of answers inside.
fn by_layout(lines: &[Line], headings: &[Heading], marks_cite: bool) -> Vec<Role> {
    let mut roles = vec![Role::New; lines.len()];
    let Some(first) = headings.first() else {
        let start = lines.iter().rposition(|line| line.depth == 0).map_or(0, |last| last + 1);
        // `> 100 units` is a comparison, and what follows a colon is the writer's own exhibit.
        let is_exhibit = start > 0 && lines[start - 1].text.ends_with(':')
            || lines[start..].iter().all(|line| line.text.starts_with(|c: char| !c.is_alphabetic()));
        if marks_cite && !is_exhibit {
            roles[start..].fill(Role::Old);
        }
        return roles;
    };
    let mut is_exhibit = false;
    for (at, line) in lines.iter().enumerate().skip(first.lines.start) {
        if line.depth == 0 {
            is_exhibit =
                line.text.ends_with(':') && headings.binary_search_by_key(&(at + 1), |one| one.lines.end).is_err();
        } else if !is_exhibit {
            roles[at] = Role::Old;
        }
    }
    for heading in headings.iter().take_while(|heading| !heading.is_forward) {
        roles[heading.lines.clone()].fill(Role::Heading);
        if is_unmarked(lines, heading) {
            roles[heading.lines.end..].fill(Role::Old);
            break;
        }
    }
    if first.is_forward {
        roles.fill(Role::New);
        return roles;
    }
    // The latest message runs to the next heading that has text above it.
    let mut latest = first.lines.end..lines.len();
    for heading in &headings[1..] {
        if heading.lines.start > latest.start {
            latest.end = heading.lines.start;
            break;
        }
        latest.start = heading.lines.end;
    }
    let intro = lines[..first.lines.start].iter().take(12).filter(|line| line.text.len() < 200);
    let points_inside =
        intro.into_iter().any(|line| mentions_whole(&line.text.to_lowercase().replace("in line with", ""), POINTERS));
    let quote = &lines[latest.clone()];
    let is_split = roles[latest.clone()].windows(2).any(|pair| pair == [Role::New, Role::Old]);
    if !is_split
        && (points_inside && (is_unmarked(lines, first) || quote.iter().any(is_question))
            || is_filled_in(quote)
            || has_answer(quote))
    {
        roles[latest].fill(Role::New);
    }
    roles
}

fn is_item(line: &Line) -> bool {
    let rest = line.text.trim_start_matches(['Q', 'q']);
    let after_number = rest.trim_start_matches(|c: char| c.is_ascii_digit());
    after_number.len() < rest.len() && after_number.starts_with(['.', ')', ':']) || rest.starts_with("- ")
}

fn is_question(line: &Line) -> bool {
    line.text.contains(['?', '？']) || is_item(line)
}

/// Whether two or more listed questions each have something after them, before the next one.
fn is_filled_in(quote: &[Line]) -> bool {
    let questions: Vec<_> =
        (0..quote.len()).filter(|at| is_item(&quote[*at]) && quote[*at].text.contains('?')).collect();
    let is_answered = |pair: &[usize]| {
        let last = &quote[pair[1] - 1];
        pair[1] - pair[0] <= 4 && !last.text.ends_with('?')
    };
    questions.len() >= 2 && questions.windows(2).any(is_answered)
}

/// Whether a question is followed, on its line or the next, by what could only be its answer.
fn has_answer(quote: &[Line]) -> bool {
    let asks = |line: &Line| line.text.ends_with(['?', '？']);
    let is_brief = |line: &Line| !is_question(line) && line.text.split_whitespace().nth(4).is_none();
    quote.iter().any(|line| line.text.split_once("? ").is_some_and(|(_, rest)| opens_answer(rest.trim_start())))
        || quote.array_windows().any(|[question, next]| asks(question) && opens_answer(next.text))
        || quote.array_windows().any(|[one, between, other]| asks(one) && is_brief(between) && asks(other))
}

/// `Yes, daily`, `Answer: daily`, `-> daily`, or `[AB] daily` with the writer's initials.
fn opens_answer(text: &str) -> bool {
    let word = text.split([',', '.', ':', ';', '!', '-', '–', '(']).next().unwrap_or_default().trim_end();
    let is_name = |name: &str| name.len() > 1 && name.len() < 24 && name.chars().all(|c| c.is_alphabetic() || c == ' ');
    word.len() < 12 && is_one_of(&word.to_lowercase(), ANSWERS)
        || ["A:", "->", "-->", "=>", "→"].iter().any(|mark| text.starts_with(mark))
        || text
            .strip_prefix('[')
            .and_then(|rest| rest.split_once(']'))
            .is_some_and(|(name, rest)| is_name(name) && !rest.is_empty())
}

/// A bare "Yes" means nothing, so the question that an inline answer follows stays with it.
fn keep_questions(lines: &[Line], roles: &mut [Role]) {
    for answer in 1..lines.len() {
        if roles[answer] != Role::New || roles[answer - 1] != Role::Old {
            continue;
        }
        let above = (answer.saturating_sub(3)..answer).rev().take_while(|at| roles[*at] == Role::Old);
        let start = above.into_iter().find(|at| !lines[*at].text.starts_with(char::is_lowercase)).unwrap_or(answer - 1);
        let is_signature = lines[answer].text == "--" || lines[answer].text.starts_with("__");
        let has_own_question = is_item(&lines[answer]) && lines[answer].text.contains('?');
        if !is_signature
            && !has_own_question
            && lines[start..answer].iter().any(|line| is_question(line) || line.text.ends_with(':'))
        {
            roles[start..answer].fill(Role::New);
        }
    }
}
