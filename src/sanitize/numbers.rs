//! Secrets made of digits. Each finder looks at a bounded stretch from one run of digits.

use std::{ops::Range, sync::LazyLock};

use regex::bytes::Regex;

use super::context::{head, is_one_of, mentions, tail, words_before};

pub struct Number {
    pub range: Range<usize>,
    /// The text itself calls it what it is, so it is nobody's ticket number.
    pub is_named: bool,
}

pub type Finder = fn(&str, Range<usize>) -> Option<Number>;

pub fn digits(text: &str) -> usize {
    text.bytes().take(20).take_while(u8::is_ascii_digit).count()
}

/// Where the next group of digits lies, if only a separator stands between it and `end`.
fn next_group(text: &str, end: usize) -> Option<Range<usize>> {
    let gap = text.as_bytes()[end..].iter().take(5).take_while(|byte| b" -._+\t\r\n>".contains(byte)).count();
    let separator = &text[end..end + gap];
    let is_separator = matches!(separator.trim_matches([' ', '\r', '\n']), "" | "-" | "--")
        || matches!(separator, "." | "_" | "+" | "\t")
        || separator.trim_start().starts_with('>') && separator.contains('\n');
    let length = digits(&text[end + gap..]);
    (gap > 0 && is_separator && length > 0).then(|| end + gap..end + gap + length)
}

/// Whether a number is the middle of a hash, a code or a fraction.
fn is_inside_word(before: &str, after: &str) -> bool {
    let is_break = |c: char| !c.is_ascii_alphanumeric();
    // Cells that ran together leave a word beside a number, and a code leaves digits or a few letters.
    let is_code = |word: &str| {
        word.contains(|c: char| c.is_ascii_digit()) || (1..4).contains(&word.len()) && !is_one_of(word, "cc ssn no exp")
    };
    let touching = [tail(before, 8).rsplit(is_break).next(), head(after, 8).split(is_break).next()];
    touching.into_iter().flatten().any(is_code) || follows_decimal_point(before)
}

pub fn follows_decimal_point(before: &str) -> bool {
    before.strip_suffix('.').is_some_and(|rest| rest.ends_with(|c: char| c.is_ascii_digit()))
}

/// Whether the same separator leads on to another group with one of these `lengths`, on either side.
fn is_inside_row(before: &str, after: &str, separator: &str, lengths: Range<usize>) -> bool {
    let is_break = |c: char| !c.is_ascii_alphanumeric();
    let previous = tail(before, 24).strip_suffix(separator).and_then(|rest| rest.rsplit(is_break).next());
    let following = head(after, 24).strip_prefix(separator).and_then(|rest| rest.split(is_break).next());
    [previous, following].into_iter().flatten().any(|word| lengths.contains(&word.len()) && digits(word) == word.len())
}

/// Whether a word names a number that is nobody's secret, such as an order's or a telephone's.
pub fn is_label(word: &str) -> bool {
    const LABELS: &str = "ticket case order tracking part sku serial model imei po rma awb isbn invoice ref reference \
        confirmation conf transaction item shipment quote quotation claim catalog catalogue room waybill fedex ups usps dhl \
        article drawing batch contract rfq rfp tender barcode ean gtin gln duns vat siret \
        auftrag bestellung rechnung angebot artikel commande facture devis pedido factura ordine fattura \
        phone tel fax call mobile mob cell telephone telefon tfn tlf whatsapp";
    // German, Dutch and the Nordic languages make one word of a thing and its number.
    let is_personal = || {
        mentions(word, &["card", "kart", "kaart", "kort", "visa", "konto"])
            || mentions(word, &["person", "sozial", "sofi", "versicherung", "steuer"])
    };
    let is_compound = word.len() > 6 && (word.ends_with("nummer") || word.ends_with("nr")) && !is_personal();
    is_one_of(word.strip_suffix('s').filter(|one| is_one_of(one, LABELS)).unwrap_or(word), LABELS) || is_compound
}

/// What stands before the list that a number `length` bytes long is in, such as `items ` in `items A, B and C`.
fn before_list(mut before: &str, length: usize) -> &str {
    for _ in 0..8 {
        let Some(listed) = [", and ", ", ", " and ", " or "].iter().find_map(|joint| before.strip_suffix(joint)) else {
            break;
        };
        let member = tail(listed, length);
        if !member.bytes().all(|byte| byte.is_ascii_digit() || b" -.".contains(&byte)) {
            break;
        }
        before = &listed[..listed.len() - member.len()];
    }
    before
}

/// Whether the words just before a number say that it is an order, a ticket or the like.
fn is_labelled_otherwise(text: &str, range: &Range<usize>) -> bool {
    // These name a number only with a word such as "number". A person's number may well be an SSN.
    const OWNERS: &str = "policy vendor supplier project job product material delivery offer agreement art lot";
    let before = before_list(&text[..range.start], range.len());
    // In `Order 44812: …`, the label has had its number.
    let since_label = tail(before, 40).rsplit(char::is_alphabetic).next().unwrap_or_default();
    if since_label.bytes().filter(u8::is_ascii_digit).count() > 3 {
        return false;
    }
    let mut words = words_before(before, 40).skip_while(|word| is_one_of(word, "is was are office direct")).peekable();
    let is_shortened =
        before.ends_with(". ") && words.peek().is_some_and(|word| is_one_of(word, "no nr tel ref art mob"));
    let is_numbered = words.next_if(|word| is_one_of(word, "number numbers no nr num id ids code")).is_some();
    let is_numbered = is_numbered || tail(before, 3).contains('#');
    let follows_directly = before.ends_with([' ', '#', ':', '\t']) && !tail(before, 3).contains(['.', ',', '\n'])
        || is_shortened
        || is_numbered && before.ends_with(['=', ' ']);
    let is_labelled =
        words.next().is_some_and(|word| is_label(word) || (is_numbered || is_shortened) && is_one_of(word, OWNERS));
    // "For your reference:" and "to pay for the order:" do not say what comes next.
    let is_purpose = !is_numbered && before.ends_with(": ") && words.take(2).any(|word| is_one_of(word, "for"));
    follows_directly && is_labelled && !is_purpose || before.ends_with("P/N ") || before.ends_with("P/N: ")
}

/// Whether a name is near a value, or in the heading row if the value is a cell of a table.
fn is_called(text: &str, range: &Range<usize>, names: &Regex) -> bool {
    let has_name = |near: &str| names.is_match(near.as_bytes());
    let (before, after) = (&text[..range.start], &text[range.end..]);
    let is_edge = |c: char| matches!(c, ',' | ';' | '\t' | '|' | '"' | '\r' | '\n');
    let is_cell = before.ends_with(is_edge) && (after.is_empty() || after.starts_with(is_edge));
    let rest_of_clause = head(after, 24).split(['.', '\n', ',']).next().unwrap_or_default();
    has_name(tail(before, 48)) || has_name(rest_of_clause) || is_cell && has_name(head(text, 200))
}

/// Any of `words` as a whole, or else `phrase`.
fn names(words: &str, phrase: &str) -> Regex {
    Regex::new(&format!("(?i-u)(?:^|[^a-z])(?:{words})(?:[^a-z]|$)|{phrase}")).expect("a test compiles this pattern")
}

static SSN_NAMES: LazyLock<Regex> =
    LazyLock::new(|| names("ssns?|itin|taxpayer", r"soc(?:ial|\.)?[ _]?sec|social(?: is|:| #)|\bss(?: ?#|:)"));
static CARD_NAMES: LazyLock<Regex> = LazyLock::new(|| {
    names("cards?|cc|visa|amex|diners|maestro|cvv|cvc|exp", "(?:credit|master)card|cardnumber|unionpay|kreditkarte")
});

fn digits_of(text: &str) -> impl Iterator<Item = u8> {
    text.bytes().filter(u8::is_ascii_digit).map(|digit| digit - b'0')
}

/// Whether nine digits are in a range that is issued, and if so whether only to taxpayers, who take part of the 900s.
fn ssn_range(written: &str) -> Option<bool> {
    let number = digits_of(written).fold(0, |number, digit| number * 10 + u32::from(digit));
    match (number / 1_000_000, number / 10_000 % 100, number % 10_000) {
        (0 | 666, _, _) | (_, 0, _) | (_, _, 0) => None,
        (900.., group, _) => matches!(group, 50..=65 | 70..=88 | 90..=92 | 94..=99).then_some(true),
        _ => Some(false),
    }
}

/// For nine digits in any grouping but that of an employer's number, which forms ask for in the same breath.
pub fn is_ssn(written: &str) -> bool {
    ssn_range(written).is_some() && written.find('-') != Some(2)
}

pub fn is_card(written: &str) -> bool {
    let number: Vec<_> = digits_of(written).collect();
    issuer(&number).is_some() && passes_luhn(&number)
}

/// Whether three numbers in a row are a quantity, a price and their total, or have a unit.
fn are_figures(written: &str, after: &str) -> bool {
    let numbers: Vec<u32> = written.split(' ').flat_map(str::parse).collect();
    let unit = head(after, 8).trim_start().split(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
    let [count, price, total] = numbers[..] else { return false };
    count * price == total || is_one_of(unit, "mm cm kg pcs units eur usd gbp chf sek")
}

pub fn ssn(text: &str, first: Range<usize>) -> Option<Number> {
    let (end, separator) = match first.len() {
        9 => (first.end, ""),
        3 => {
            let second = next_group(text, first.end).filter(|group| group.len() == 2)?;
            let third = next_group(text, second.end).filter(|group| group.len() == 4)?;
            (third.end, &text[first.end..second.start])
        }
        _ => return None,
    };
    let range = first.start..end;
    let is_taxpayer = ssn_range(&text[range.clone()])?;
    let is_named = is_called(text, &range, &SSN_NAMES);
    if !is_named && (is_taxpayer || separator.is_empty()) {
        return None;
    }
    let (before, after) = (&text[..range.start], &text[range.end..]);
    let prefix = before.strip_suffix('-').and_then(|rest| tail(rest, 8).rsplit(|c: char| !c.is_alphabetic()).next());
    let is_part_number = prefix.is_some_and(|word| !word.is_empty() && word.bytes().all(|b| b.is_ascii_uppercase()));
    let is_plainly_grouped = match separator {
        "" => false,
        " " | "." | "_" | "+" => text[range.clone()].matches(separator).count() == 2,
        _ => separator.contains('-') && (is_named || text[range.clone()].matches('-').count() >= 2),
    };
    let is_ssn = !is_inside_word(before, after)
        && if is_named {
            is_plainly_grouped || !is_labelled_otherwise(text, &range)
        } else {
            is_plainly_grouped
                && !is_part_number
                && !are_figures(&text[range.clone()], after)
                && !is_inside_row(before, after, separator, 1..25)
                && !is_labelled_otherwise(text, &range)
        };
    is_ssn.then_some(Number { range, is_named })
}

/// Whether an issuer hands out such numbers, and if so whether they are common enough to need no label.
fn issuer(digits: &[u8]) -> Option<bool> {
    let prefix = digits.iter().take(4).fold(0, |number, &digit| number * 10 + u32::from(digit));
    match (prefix, digits.len()) {
        // Visa, Mastercard, Mir, JCB, Discover, UnionPay and RuPay; American Express; Diners Club.
        (
            4000..=4999 | 5100..=5599 | 2221..=2720 | 2200..=2204 | 3528..=3589 | 6011 | 6200..=6299 | 6440..=6599,
            16,
        )
        | (3400..=3499 | 3700..=3799, 15)
        | (3000..=3059 | 3600..=3699 | 3800..=3999, 14) => Some(true),
        // Lengths that barcodes and database ids share, and Maestro's wide ranges.
        (4000..=4999, 13 | 19) | (3000..=3999, 16..=19) | (5000..=5099 | 5600..=6999, 13..=19) | (8100..=8299, 16) => {
            Some(false)
        }
        _ => None,
    }
}

/// ISO/IEC 7812-1 annex B.
fn passes_luhn(digits: &[u8]) -> bool {
    let weigh = |(place, &digit): (usize, &u8)| if place % 2 == 1 { digit * 2 % 10 + digit / 5 } else { digit };
    digits.iter().rev().enumerate().map(weigh).map(u32::from).sum::<u32>() % 10 == 0
}

/// The card number whose groups start at `first`, and whether it is of a common kind.
fn card_at(text: &str, first: Range<usize>) -> Option<(Range<usize>, bool)> {
    let (mut number, mut length) = ([0; 19], 0);
    let mut found = None;
    for group in std::iter::successors(Some(first.clone()), |group| next_group(text, group.end)) {
        let Some(places) = number.get_mut(length..length + group.len()) else { break };
        places.iter_mut().zip(text[group.clone()].bytes()).for_each(|(place, digit)| *place = digit - b'0');
        length += group.len();
        if let Some(is_common) = issuer(&number[..length]).filter(|_| passes_luhn(&number[..length])) {
            found = Some((first.start..group.end, is_common));
        }
        // An expiry date or a security code may follow the number.
        if group.len() < 4 || group.len() >= 13 || matches!(found, Some((_, true))) {
            break;
        }
    }
    found
}

pub fn card(text: &str, first: Range<usize>) -> Option<Number> {
    if !matches!(first.len(), 4 | 6 | 8 | 13..=19) {
        return None;
    }
    let (range, is_common) = card_at(text, first.clone())?;
    let is_named = is_called(text, &range, &CARD_NAMES);
    let (before, after) = (&text[..range.start], &text[range.end..]);
    let is_part_of_longer_number = || {
        let second = next_group(text, first.end).filter(|_| range != first);
        // In a list of cards, the groups on one side are another card.
        let following = next_group(text, range.end);
        let previous = range.start.checked_sub(range.len() + 1).map(|start| start..start + 4);
        let is_group = |group: &Range<usize>| text.get(group.start..).is_some_and(|rest| digits(rest) == group.len());
        let is_listed =
            previous.into_iter().chain(following).filter(is_group).any(|group| card_at(text, group).is_some());
        second.is_some_and(|second| is_inside_row(before, after, &text[first.end..second.start], 4..5)) && !is_listed
    };
    // Sites number their pages and posts, and one such number in ten passes Luhn.
    let link = tail(before, 200).rsplit([' ', '\n', '"', '<']).next().unwrap_or_default();
    let is_page = link.contains("://") && link.ends_with('/') && !mentions(link, &["pay", "card", "checkout"]);
    let is_link_id = range == first && (is_page || before.ends_with("id="));
    let is_card = !is_inside_word(before, after)
        && (is_named && is_common
            || (is_named || is_common && !is_link_id && !is_part_of_longer_number())
                && !is_labelled_otherwise(text, &range));
    is_card.then_some(Number { range, is_named })
}

/// Each country of the ISO 13616 registry, with the length of its IBANs.
const IBAN_LENGTHS: &str = "AD24 AE23 AL28 AT20 AZ28 BA20 BE16 BG22 BH22 BI27 BR29 BY28 CH21 CR22 CY28 CZ24 DE22 DJ27 DK18 \
    DO28 EE20 EG29 ES24 FI18 FK18 FO18 FR27 GB22 GE22 GI23 GL18 GR27 GT28 HN28 HR21 HU28 IE22 IL23 IQ23 IS26 IT27 JO30 KW30 \
    KZ20 LB28 LC32 LI21 LT20 LU20 LV21 LY25 MC27 MD24 ME22 MK19 MN20 MR27 MT31 MU30 NI28 NL18 NO15 OM23 PK24 PL28 PS29 PT25 \
    QA29 RO24 RS22 RU33 SA24 SC31 SD18 SE24 SI19 SK24 SM27 SO23 ST25 SV28 TL23 TN24 TR26 UA29 VA22 VG24 XK20 YE30 ";

pub fn iban(text: &str, first: Range<usize>) -> Option<Number> {
    let bytes = text.as_bytes();
    let start = first.start.checked_sub(if bytes[..first.start].ends_with(b" ") { 3 } else { 2 })?;
    let country = &bytes[start..start + 2];
    let is_spaced = start + 2 < first.start;
    if !country.iter().all(|letter| letter.is_ascii_uppercase() || !is_spaced && letter.is_ascii_lowercase()) {
        return None;
    }
    let before = text.get(..start)?;
    if before.ends_with(|c: char| c.is_ascii_alphanumeric()) && !tail(before, 4).eq_ignore_ascii_case("iban") {
        return None;
    }
    let entry =
        IBAN_LENGTHS.as_bytes().as_chunks::<5>().0.iter().find(|entry| entry[..2].eq_ignore_ascii_case(country))?;
    let length = usize::from((entry[2] - b'0') * 10 + entry[3] - b'0');
    let places = (start..).zip(&bytes[start..]).take(2 * length).filter(|(_, byte)| !b" -._+\t\r\n".contains(byte));
    let places: Vec<_> = places.take(length).take_while(|(_, byte)| byte.is_ascii_alphanumeric()).collect();
    let end = places.get(length - 1)?.0 + 1;
    // ISO 7064 mod 97-10, with the first four characters moved to the end.
    let remainder = places[4..].iter().chain(&places[..4]).try_fold(0, |remainder, &(_, &byte)| {
        let value = char::from(byte).to_digit(36)?;
        Some((remainder * if value < 10 { 10 } else { 100 } + value) % 97)
    })?;
    let is_mostly_digits = places.iter().filter(|(_, byte)| byte.is_ascii_digit()).count() * 2 >= length;
    let is_iban = remainder == 1 && is_mostly_digits && !bytes.get(end).is_some_and(u8::is_ascii_alphanumeric);
    is_iban.then_some(Number { range: start..end, is_named: false })
}
