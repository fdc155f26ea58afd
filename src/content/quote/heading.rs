//! Recognises what mail programs write above a quote: "On Monday, X wrote:", a block of headers, or a ruled title.

use std::ops::Range;

use super::Line;
use crate::content::{
    limits::cut,
    words::{is_one_of, mentions},
};

const VERBS: &str = "wrote|writes|schrieb|geschrieben|a écrit|escribió|escriu|escreveu|ha scritto|schreef|geschreven|\
    skrev|skrifaði|kirjoitti|kirjutas|napisał|pisze|napsal|napísal|napisa|írta|a scris|yazdı|έγραψε|написал|написав|написа|\
    пишет|пише|rašė|rakstīja|đã viết|menulis|כתב|كتب|نوشت|लिखा|เขียนว่า|写道|寫道|書きました|のメール|のメッセージ|작성";

/// The words that open an attribution, before its date.
const OPENERS: &str = "On|Am|Le|El|Il|Op|Em|Den|Dne|Dňa|Dnia|W dniu|På|Vào|Pada|În|Στις|在|於|בתאריך|في";

const FROM: &str = "from|von|de|da|van|från|fra|frá|od|от|від|lähettäjä|feladó|kimden|de la|από|từ|dari|מאת|من|จาก|\
    发件人|寄件者|寄件人|差出人|送信者|보낸 사람|보낸사람|expéditeur|nadawca|отправитель";
const DATE: &str = "sent|date|gesendet|datum|envoyé|envoyé le|message du|enviado|enviado el|enviada|enviada em|fecha|data|\
    inviato|verzonden|skickat|sendt|dato|wysłano|wysłane|odesláno|отправлено|дата|надіслано|lähetetty|päivämäärä|\
    elküldve|dátum|gönderildi|gönderilen|tarih|trimis|στάλθηκε|ημερομηνία|đã gửi|ngày|dikirim|tanggal|נשלח|تاريخ الإرسال|\
    ส่ง|发送时间|日期|时间|寄件日期|送信日時|日時|日付|보낸 날짜|날짜";
const TO: &str = "to|cc|bcc|reply-to|an|kopie|à|a|pour|copie à|para|aan|till|til|kopia|kopi|do|dw|komu|кому|копия|\
    vastaanottaja|címzett|kime|către|προς|đến|tới|kepada|אל|إلى|ถึง|收件人|收件者|抄送|副本|宛先|받는 사람|참조|importance";
const SUBJECT: &str = "subject|betreff|objet|sujet|asunto|assunto|oggetto|onderwerp|ämne|emne|temat|předmět|тема|aihe|\
    tárgy|konu|subiect|θέμα|chủ đề|subjek|perihal|נושא|الموضوع|เรื่อง|主题|主旨|件名|제목";

const ORIGINALS: &str = "original message|original mail|original email|reply message|replied message|ursprüngliche nachricht|\
    original-nachricht|originalnachricht|message d'origine|message d’origine|message original|mail original|mensaje original|\
    mensagem original|messaggio originale|oorspronkelijk bericht|origineel bericht|oprindelig meddelelse|oprindelig besked|\
    opprinnelig melding|ursprungligt meddelande|originalmeddelande|alkuperäinen viesti|oryginalna wiadomość|\
    wiadomość oryginalna|původní zpráva|původní e-mail|eredeti üzenet|orijinal mesaj|özgün ileti|исходное сообщение|\
    原始邮件|原始郵件|邮件原件|回复的原邮件|元のメッセージ|원본 메시지|원본 메일";

const FORWARDS: &str = "forwarded|weitergeleitet|transféré|réexpédié|reenviado|encaminhada|inoltrato|doorgestuurd|\
    vidarebefordrat|videresendt|przekazana|пересылаемое|перенаправленное|转发|転送|전달";

/// Words of a sentence, which no mail program puts in an attribution.
const PROSE: &str = "we|our|my|you|your|the|their|ich|wir|nous|notre|nuestro";

/// No attribution or header line is longer.
const LINE_BYTES: usize = 600;

pub struct Heading {
    pub lines: Range<usize>,
    /// The bytes at the start of its first line that are the writer's own.
    pub own_bytes: usize,
    /// It introduces somebody else's mail, not ours.
    pub is_forward: bool,
}

/// The headings in `lines`, in order.
pub fn find(lines: &[Line]) -> Vec<Heading> {
    let mut headings: Vec<Heading> = Vec::new();
    let kinds: Vec<_> = lines.iter().map(|line| kind_of_field(line.text)).collect();
    let mut at = 0;
    while at < lines.len() {
        let floor = headings.last().map_or(0, |last| last.lines.end);
        let plain = |count: usize| Heading { lines: at..at + count, own_bytes: 0, is_forward: false };
        let is_introduced = lines[floor..at].last().is_some_and(|above| above.text.ends_with(':'));
        let found = (is_title(lines[at].text).then(|| plain(1)))
            .or_else(|| header_block(&lines[at..], &kinds[at..], is_introduced).map(plain))
            .or_else(|| attribution(lines, floor, at));
        let Some(mut heading) = found else {
            at += 1;
            continue;
        };
        at = heading.lines.end;
        // A title and the headers or attribution under it head one message.
        if let Some(title) = headings.last_mut()
            && (heading.lines.start, heading.own_bytes) == (floor, 0)
            && is_title(lines[floor - 1].text)
            && lines[floor - 1].depth == lines[floor].depth
        {
            title.lines.end = at;
            continue;
        }
        let above = lines[floor..heading.lines.start].last().map(|line| line.text).filter(|text| text.len() < 80);
        let is_label = |text: &str| text.starts_with('-') || text.ends_with(':');
        heading.is_forward = above.is_some_and(|text| is_label(text) && mentions(&text.to_lowercase(), FORWARDS));
        // A rule belongs to the heading, and so do the To and Subject that Yandex puts between the two.
        let is_field = |at: &usize| matches!(kinds[*at], Some(Field::To | Field::Subject));
        let top = (floor..heading.lines.start).rev().take(4).find(|at| !is_field(at));
        if let Some(rule) =
            top.filter(|top| heading.own_bytes == 0 && lines[*top].text.len() < 80 && is_rule(lines[*top].text))
        {
            heading.lines.start = rule;
        }
        headings.push(heading);
    }
    headings
}

/// Where a helpdesk's list of comments, newest first, comes to its second `Jan 4, 2027, 09:00 UTC`.
pub fn earlier_comments(lines: &[Line]) -> Option<usize> {
    let is_stamp = |text: &str| {
        text.len() < 100
            && text.rsplit_once(',').is_some_and(|(date, time)| {
                let time = time.strip_prefix(' ').unwrap_or_default();
                time.starts_with(|c: char| c.is_ascii_digit()) && time.len() < 20 && has_time(time) && has_year(date)
            })
    };
    (0..lines.len()).filter(|at| is_stamp(lines[*at].text)).nth(1)
}

fn is_rule_mark(c: char) -> bool {
    matches!(c, '-' | '_' | '=' | '*' | '—' | '‐' | '─' | ' ')
}

fn is_rule(text: &str) -> bool {
    text.len() >= 3 && text.chars().all(is_rule_mark)
}

/// `-----Original Message-----`.
fn is_title(text: &str) -> bool {
    if text.len() >= 200 || !text.starts_with(is_rule_mark) {
        return false;
    }
    let words = text.trim_matches(is_rule_mark).to_lowercase();
    // QQ Mail has only the one word, which people also put in a list or over a first offer.
    is_one_of(&words, ORIGINALS) || words == "original" && text.starts_with("------------------ ")
}

/// The label of `*From:* x`.
fn field(text: &str) -> Option<&str> {
    let start = &text[..text.floor_char_boundary(40)];
    let colon = if start.is_ascii() { memchr::memchr(b':', start.as_bytes()) } else { start.find([':', '：']) };
    let (label, value) = text.split_at(colon?);
    let label = label.trim_matches(|c: char| c == '*' || c.is_whitespace());
    (!label.is_empty() && !label.contains(['<', '[', '@']) && !value.starts_with("://")).then_some(label)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Field {
    From,
    Date,
    To,
    Subject,
}

fn kind_of_field(text: &str) -> Option<Field> {
    let label = field(text)?.to_lowercase();
    let kinds = [(FROM, Field::From), (DATE, Field::Date), (TO, Field::To), (SUBJECT, Field::Subject)];
    kinds.into_iter().find_map(|(labels, kind)| is_one_of(&label, labels).then_some(kind))
}

/// How many of `lines` are a block of headers. A delivery note's From, To and Date name no address or subject,
/// and a block with no date that `is_introduced` by a colon is an example.
fn header_block(lines: &[Line], kinds: &[Option<Field>], is_introduced: bool) -> Option<usize> {
    field(lines.first()?.text)?;
    let mut seen = [false; 4];
    let (mut count, mut has_address, mut has_date) = (0, false, false);
    for (index, line) in lines.iter().enumerate().take(24).take_while(|(_, line)| line.depth == lines[0].depth) {
        let is_wrapped = count > 0 && !line.after_blank && line.text.contains('@') && index <= count + 4;
        match kinds[index] {
            // After an empty line, a label that we have had belongs to the text.
            Some(kind)
                if line.after_blank && seen[kind as usize] && (kind != Field::To || seen[Field::Subject as usize]) =>
            {
                break;
            }
            Some(kind) => {
                (seen[kind as usize], count) = (true, index + 1);
                has_date |= kind == Field::Date && (has_year(line.text) || has_time(line.text));
                has_address |= matches!(kind, Field::From | Field::To) && line.text.contains('@');
            }
            None if is_wrapped => has_address = true,
            None => break,
        }
    }
    let [from, _, to, subject] = seen;
    let has_time = || lines[..count].iter().any(|line| has_time(line.text));
    let has_zone = |line: &Line| {
        line.text.rsplit_once([' ', '+', '-']).is_some_and(|(rest, zone)| zone.len() == 4 && rest.ends_with(' '))
    };
    // Windows Mail writes only names, in Outlook's order.
    let is_nameless = from && to && count == 3 && has_year(lines[1].text) && self::has_time(lines[1].text);
    let is_block = is_nameless
        || from && subject && (has_date || has_address && to && !is_introduced)
        || (from || subject || lines[..count].iter().any(has_zone)) && has_date && has_address && has_time();
    is_block.then_some(count).or_else(|| foreign_header_block(lines))
}

/// Outlook's four lines, in a language that is not listed.
fn foreign_header_block(lines: &[Line]) -> Option<usize> {
    let [from, sent, _, _] = lines.first_chunk()?;
    let is_block = from.text.contains('@')
        && from.text.ends_with(['>', ']'])
        && has_year(sent.text)
        && has_time(sent.text)
        && lines[..4].iter().all(|line| field(line.text).is_some());
    is_block.then_some(4)
}

/// The attribution that ends on line `last`, which may be wrapped over the lines from `floor` on.
fn attribution(lines: &[Line], floor: usize, last: usize) -> Option<Heading> {
    let line = &lines[last];
    let is_marked = line.depth > 0 || lines.get(last + 1).is_some_and(|next| next.depth > 0);
    let is_wrapped_end = |next: &Line| {
        next.text.ends_with(':') && (next.text == ":" || is_one_of(next.text.trim_end_matches([':', ' ']), VERBS))
    };
    let may_end = line.text.ends_with([':', '：', '-'])
        || line.text.ends_with("wrote")
        || line.text.ends_with(">>>")
        || is_marked && line.text.ends_with('>') && !lines.get(last + 1).is_some_and(is_wrapped_end);
    if !may_end || line.text.len() > LINE_BYTES {
        return None;
    }
    // The date comes first, so a line without one may be the rest of an earlier line.
    let mut first = last;
    let before_address = line.text.split(['<', '@']).next().filter(|words| words.contains(' ')).unwrap_or_default();
    if !has_time(line.text) && !has_year(before_address) && opener(line.text).is_none() {
        let above = (floor.max(last.saturating_sub(3))..last).rev().take_while(|above| {
            let text = lines[*above].text;
            text.len() < LINE_BYTES
                && !text.ends_with(['!', '?', ':'])
                && (!lines[above + 1].after_blank || lines[above + 1].text.starts_with('<'))
        });
        let is_dated = |at: usize| {
            let text = lines[at].text;
            let opens = opener(text) == Some(0);
            let was_wrapped = text.len() > 55 || text.ends_with('<') || lines[at + 1].text.starts_with('<');
            has_time(text) && (opens || has_year(text) && was_wrapped)
                || opens && (has_year(text) || text.contains(','))
        };
        first = above.into_iter().find(|above| is_dated(*above) && !lines[*above].text.ends_with('.')).unwrap_or(last);
    }
    // A wrapped address leaves its `>` at the start of a line, where it looks like a quote mark.
    let joined: String = lines[first..=last]
        .iter()
        .flat_map(|own| [if own.depth > lines[first].depth { ">" } else { " " }, own.text])
        .collect();
    if first < last && lines[first].depth < line.depth && !lines[last - 1].text.contains('<') {
        return attribution(lines, last, last);
    }
    let own_bytes = opener(lines[first].text).unwrap_or(0);
    let text = joined.get(1 + own_bytes..)?;
    let is_marked = lines[first].depth > 0 || lines.get(last + 1).is_some_and(|next| next.depth > 0);
    if !reads_as_attribution(text, is_marked) {
        return None;
    }
    let preamble = text.split(|c: char| c.is_numeric() || c == '<').next().unwrap_or_default();
    let own_bytes = if preamble.split_whitespace().count() > 6 { lines[first].text.len() } else { own_bytes };
    Some(Heading { lines: first..last + 1, own_bytes, is_forward: false })
}

/// Without quote marks after it, everything below is taken for history, so more evidence is needed.
fn reads_as_attribution(text: &str, is_marked: bool) -> bool {
    let text = &text.chars().map(western_digit).collect::<String>();
    if text.split(['<', '@']).next().is_some_and(|words| words.split(' ').any(|word| is_one_of(word, PROSE))) {
        return false;
    }
    let lower = text.to_lowercase();
    let bare = lower.trim_end_matches([':', '：', '-', ' ']);
    let (has_address, has_year, has_time) = (text.contains('@'), has_year(text), has_time(text));
    let has_verb = mentions(&lower, VERBS) || bare.ends_with(" sent");
    let is_ruled = text.starts_with("--") && text.ends_with("--");
    let ends_in_address = has_address && bare.ends_with('>');
    let is_formula = || {
        opener(text) == Some(0)
            || text.starts_with(|c: char| c.is_ascii_digit())
            || VERBS
                .split('|')
                .any(|verb| bare.rsplit_once(verb).is_some_and(|(_, ending)| ending.chars().count() <= 4))
            || bare.ends_with(|c: char| c.is_ascii_digit())
    };
    let is_dated = has_year && has_time && (has_address || is_formula())
        || has_address && (has_year || has_time) && (text.contains(['<', '[']) || is_formula());
    if has_verb && (is_ruled || is_dated) {
        return !text.ends_with('>') || is_marked;
    }
    // GroupWise: `>>> Name 1/4/2027 9:00 AM >>>`.
    if text.ends_with(">>>") {
        return has_year && has_time;
    }
    if !is_marked {
        return ends_in_address && has_year && has_time && text.ends_with([':', '：']);
    }
    let is_short = text.split_whitespace().count() <= 4 && !text.contains(|c: char| c.is_ascii_digit() || c == ',');
    has_verb
        && (has_address || is_short || opener(text) == Some(0) || text.starts_with("On ") && bare.ends_with("wrote"))
        || ends_in_address && (has_year || has_time || mentions(&lower, "quoting |zitat von |citando |citeren "))
        || has_year && has_time && text.ends_with([':', '：']) && text.split_whitespace().count() <= 14
}

/// Arabic, Persian, Devanagari and Bengali dates are written in their own digits.
fn western_digit(c: char) -> char {
    let value = |zero: &u32| char::from_digit(u32::from(c).checked_sub(*zero)?, 10);
    [0x660, 0x6f0, 0x966, 0x9e6].iter().find_map(value).unwrap_or(c)
}

/// Where an opening word that is soon followed by a number stands in `text`. The writer may have used one earlier.
fn opener(text: &str) -> Option<usize> {
    let starts = std::iter::once(0).chain(text.match_indices([' ', '-']).map(|(at, _)| at + 1));
    let mut found = starts.filter(|at| {
        let rest = &text[*at..];
        let after = rest.starts_with(|c: char| !c.is_lowercase() && !c.is_ascii_digit()).then(|| {
            OPENERS
                .split('|')
                .find_map(|word| rest.strip_prefix(word).filter(|after| after.starts_with([' ', '\u{a0}'])))
        });
        after.flatten().is_some_and(|after| after.chars().take(24).any(|c| c.is_ascii_digit()))
    });
    let first = found.next()?;
    let at = found.rfind(|at| has_time(cut(&text[*at..], 48))).unwrap_or(first);
    Some(if text[..at].chars().all(is_rule_mark) || text[..at].ends_with("> ") { 0 } else { at })
}

/// A year of four digits, or a whole date such as `3/4/25`.
fn has_year(text: &str) -> bool {
    let is_year = |digits: &str| digits.len() == 4 && (digits.starts_with("20") || digits.starts_with("19"));
    let is_date = |word: &str| {
        let pieces = || word.split(['/', '.', '-']);
        pieces().count() == 3 && pieces().all(|piece| (1..=2).contains(&piece.len()) && piece.parse::<u8>().is_ok())
    };
    text.split(|c: char| !c.is_ascii_digit()).any(is_year) || text.split([' ', ',']).any(is_date)
}

/// `9:05`, or the Nordic `9.05`.
fn has_time(text: &str) -> bool {
    text.split(|c: char| !c.is_ascii_digit() && c != ':' && c != '.').any(|word| {
        let word = word.trim_matches([':', '.']);
        let clock = word
            .split_once(':')
            .map(|(hour, rest)| (hour, rest.get(..2).unwrap_or(rest)))
            .or_else(|| word.split_once('.'));
        clock.is_some_and(|(hour, minute)| {
            minute.len() == 2
                && hour.parse::<u8>().is_ok_and(|hour| hour < 24)
                && minute.parse::<u8>().is_ok_and(|minute| minute < 60)
        })
    })
}
