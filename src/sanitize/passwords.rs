//! Tells a password from the prose, forms and code that only speak of one.

use super::{
    context::{head, is_one_of, mentions, tail, words_before},
    numbers::is_label,
    secrets::{Seen, is_in_query, is_mailbox, is_mixed, is_placeholder},
};

/// What questionnaires, forms and manuals put after `Password:`.
const NO_PASSWORDS: &str = "none null true false nil yes n/a tbd tba unknown empty blank string text passwords \
    required optional mandatory hidden unchanged same sent reset forgot forgotten change click please enter type use using \
    see the this that these those your our their will would should must can cannot not never always only with without from \
    what which when where how does have has had been are was were all any each every here there below above minimum maximum \
    min max least length strong weak secure complex simple expired expires invalid incorrect wrong valid separate \
    attached available provided enabled disabled follow follows contact call ask choose create select set leave login \
    user username email default standard policy support help you they she one two via per for and but also just \
    new old current previous last next more less some still now then once after before until about into under over \
    don't it's i'll i've i'm we'll we've you'll can't link log sign access keep make get update protect something \
    missing private confidential different enough necessary random unique temporary forthcoming ready reused \
    broken lost stolen known shown written given chosen hashed short long fine okay safe unsafe insecure useless obsolete \
    elsewhere inside somewhere active important critical sufficient present absent yours mine ours theirs \
    accurate personal identical similar numeric alphanumeric automatic generic common internal \
    permanent visible insufficient inactive overdue stronger weaker longer shorter already however indeed either \
    reminder example bcrypt scrypt";

const MEASURES: &str = "character characters char chars digit digits day days bit";

/// Whether a value has the mix of characters that people put in passwords and not in prose.
pub fn looks_chosen(value: &str) -> bool {
    let is_measure = value.trim_start_matches(|c: char| c.is_ascii_digit() || "+-".contains(c));
    let is_measure = is_measure.len() < value.len() && is_one_of(is_measure, MEASURES);
    let is_standard = value.split(['-', '/']).any(|word| {
        is_one_of(
            word,
            "sha sha1 sha256 sha512 aes aes256 argon2 argon2id pbkdf2 md5 2fa 1password oauth2 fido2 base64 iso27001 soc2 nist800",
        )
    });
    let has_digit = value.contains(|c: char| c.is_ascii_digit());
    let has_symbol = value.contains(['!', '@', '#', '$', '%', '^', '&', '*', '+', '=', '~']);
    let humps = value.as_bytes().windows(2).filter(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
    let is_passphrase = value.split(['-', '_']).filter(|word| word.len() >= 4).count() >= 3;
    value.len() >= 4 && !is_measure && !is_standard && (has_digit || has_symbol || humps.count() >= 2 || is_passphrase)
}

fn is_inflected(word: &str) -> bool {
    "ed ing ly tion sion ment able ity ance ive ers ees ies ial ical ous ful less"
        .split(' ')
        .any(|suffix| word.ends_with(suffix))
}

/// Words with no grammar between them.
pub fn is_passphrase(seen: &Seen) -> bool {
    !is_no_password(seen, seen.value)
        && seen.value.split(' ').all(|word| !is_one_of(word, NO_PASSWORDS) && !is_inflected(word))
}

fn bare(value: &str) -> &str {
    head(value, 200).trim_end_matches(['.', ',', ';', ':', ')', '?', '!', '\'', '*']).trim_start_matches('*')
}

/// An invitation's code is meant for whoever gets it.
pub fn is_meeting_code(seen: &Seen) -> bool {
    const ACCOUNTS: &str = "admin root database db server vpn ssh sftp account portal login user client";
    #[rustfmt::skip]
    const INVITATIONS: &[&str] = &[
        "meeting id", "meeting-id", "meeting number", "meeting pass", "webinar id", "webinar pass", "dial-in", "conference call",
        "zoom link", "zoom.us", "zoomgov.com", "webex", "besprechungs-id", "vergadering-id", "id de la réunion", "id de réunion",
        "id de reunión", "id da reunião", "id riunione",
    ];
    let is_join_link = is_in_query(seen) && tail(seen.before, 24).contains("/j/");
    let is_account = words_before(seen.before, 10).take(1).any(|word| is_one_of(word, ACCOUNTS));
    is_join_link || !is_account && mentions(&[tail(seen.before, 200), seen.lead].concat(), INVITATIONS)
}

/// Whether a value without quotes is a call, a variable, the next setting or a style sheet's rule.
fn is_code(seen: &Seen) -> bool {
    let value = head(seen.value, 200);
    let (name, rest) =
        value.split_at(value.find(|c: char| !c.is_ascii_alphabetic() && !"_.$".contains(c)).unwrap_or(value.len()));
    let is_call =
        name.len() > 2 && (rest == "(" || ["()", "('", "['"].iter().any(|open| rest.starts_with(open)) || rest == "[");
    let is_variable = mentions(name, &["pass", "pwd"])
        && (matches!(rest, ")" | ",") && seen.lead.ends_with('=')
            || matches!(rest, "" | ";" | ")" | ",") && name.trim_end_matches('.').contains(['.', '$']));
    let is_next_setting = seen.lead.contains('\n') && rest.starts_with('=') && !name.contains(char::is_lowercase);
    let is_selector = seen.before.ends_with(['.', '#']) && seen.lead.ends_with(':') && rest.starts_with('{');
    !seen.lead.ends_with(['"', '\'']) && (is_call || is_variable || is_next_setting || is_selector)
}

/// Whether what follows `password` is some other thing altogether.
fn is_no_password(seen: &Seen, value: &str) -> bool {
    let is_length = !value.contains(char::is_alphabetic)
        && head(seen.after, 16).split([' ', '\r', '\n', '.', ',']).nth(1).is_some_and(|word| is_one_of(word, MEASURES));
    let is_path = value.starts_with(['/', '\\']) && value.matches(['/', '\\']).count() > 1;
    let is_next_label = seen.value.ends_with(':');
    let is_blank_to_fill =
        seen.before.ends_with('<') && seen.lead.contains('>') && !seen.after.trim_start().starts_with("</");
    let is_product = tail(seen.before, 2).trim_start() == "1";
    value.len() < 3
        || is_path
        || is_next_label
        || is_blank_to_fill
        || is_product
        || value.contains("://")
        || value.starts_with("www.")
        || is_one_of(value, NO_PASSWORDS)
        || is_one_of(value, "correct right good")
        || is_placeholder(seen.value)
        || is_length
        || is_code(seen)
        || is_meeting_code(seen)
}

/// The less a label looks like an assignment, the more its value must look like a password.
pub fn is_password(seen: &Seen) -> bool {
    let value = bare(if is_in_query(seen) { seen.value.split('&').next().unwrap_or_default() } else { seen.value });
    if is_no_password(seen, value) {
        return false;
    }
    let is_quoted = seen.lead.ends_with(['"', '\'', '`']) && seen.after.starts_with(['"', '\'', '`']);
    let operator = seen.lead.trim_end_matches(|c: char| c.is_whitespace() || "\"'`*+".contains(c));
    let rest_of_line = head(seen.after, 80).split(['\n', '<']).next().unwrap_or_default();
    let ends_line = !rest_of_line.contains(char::is_alphanumeric);
    let is_number = !value.contains(char::is_alphabetic);
    if seen.lead.contains('\n') {
        return looks_chosen(value) && ends_line && !is_number;
    }
    if !operator.ends_with([':', '=']) && !operator.ends_with("=>") {
        let is_date = is_number && (value.len() < 6 || value.contains(['/', '-', '.', ':']));
        // A password is changed to a value, but sent to a place. ` > ` parts the steps of a menu.
        let is_changed = mentions(&[tail(seen.before, 32), seen.lead].concat(), &["set", "chang", "updat", "rotat"]);
        if operator.ends_with(" to") && !is_changed || operator.ends_with(" >") {
            return false;
        }
        let is_last_word = ends_line && value.len() >= 6 && value.bytes().skip(1).all(|byte| byte.is_ascii_lowercase());
        // A plain word can be told from prose only in English, and "a password is…" speaks of any.
        let is_among = |list| words_before(seen.before, 16).take(2).any(|word| is_one_of(word, list));
        let is_general = is_among("a") && !is_among("temporary temp new test guest shared");
        let is_stated =
            operator.ends_with(" is") && operator.starts_with(['p', 'P']) && !is_general || seen.before.ends_with('<');
        return looks_chosen(value) && !is_date && !is_mailbox(value)
            || is_stated && !is_inflected(value) && (is_quoted || is_last_word);
    }
    if is_quoted || looks_chosen(value) {
        let is_sentence = value.split(' ').filter(|word| is_one_of(word, NO_PASSWORDS)).count() >= 2;
        return !is_sentence;
    }
    // A plain word is a password unless it opens a sentence.
    let following = rest_of_line.split_whitespace().next().unwrap_or_default();
    let ends_clause = value.len() < seen.value.len()
        || following.starts_with('(')
        || is_one_of(following, "and then please thanks for");
    let stands_alone =
        if ends_line { !value.ends_with("ed") } else { !is_inflected(value) && (ends_clause || value.len() >= 12) };
    let is_question = words_before(seen.before, 24).take(2).any(|word| is_one_of(word, "forgot forgotten reset lost"));
    !is_number && !is_question && (operator.ends_with('=') || value.len() >= 4 && stands_alone)
}

/// `pass` and `pw` mean a password only in a variable's name, beside a login, or before a strong value.
pub fn is_login_password(seen: &Seen) -> bool {
    let is_login = seen.before.ends_with('_')
        || head(seen.lead, 2).eq_ignore_ascii_case("pw") && looks_chosen(bare(seen.value))
        || is_strong(bare(seen.value)) && is_mixed(seen.value)
        || mentions(tail(seen.before, 80), &["user", "login", "credential"]);
    is_login && seen.lead.contains([':', '=']) && is_password(seen)
}

/// Whether a value looks like nothing but a password.
fn is_strong(value: &str) -> bool {
    let has_both = value.contains(char::is_alphabetic) && value.contains(|c: char| c.is_ascii_digit());
    has_both && value.len() >= 7 && !value.contains(['/', '.', '=', '(', ' ']) && looks_chosen(value)
}

/// For a label that other things follow too.
pub fn is_strong_password(seen: &Seen) -> bool {
    let value = bare(seen.value);
    (tail(seen.before, 2) == "--" && looks_chosen(value) || is_strong(value)) && is_password(seen)
}

/// For a value that only shares a sentence with the word.
pub fn is_password_nearby(seen: &Seen) -> bool {
    let is_numbered = seen.value.split_once('#').is_some_and(|(word, _)| is_label(word));
    // An exclamation may end in a product's name, and an address or a link goes on.
    let is_exclaimed = seen.value.strip_suffix('!').is_some_and(|rest| rest.chars().all(char::is_alphanumeric))
        && words_before(seen.lead, 16).next().is_some_and(|word| is_one_of(word, "for to in on of with and our the"));
    let goes_on =
        seen.after.strip_prefix(['.', '/', '-', '=']).is_some_and(|rest| rest.starts_with(char::is_alphanumeric));
    is_mixed(seen.value)
        && seen.value.starts_with(char::is_alphanumeric)
        && is_strong(seen.value)
        && !(is_numbered || is_exclaimed || goes_on || is_no_password(seen, seen.value))
}

/// In any language, `Password … : value` gives one, unless the words between are about something else.
pub fn is_password_after_words(seen: &Seen) -> bool {
    const OTHERS: &str =
        "policy rule rules manager managers tool vault product hash hashing algorithm standard example";
    is_mixed(seen.value)
        && !words_before(seen.lead, 50).any(|word| is_one_of(word, OTHERS) || is_label(word))
        && is_strong_password(seen)
}

/// For a place in a command or a program where nothing else can stand.
pub fn is_given_password(seen: &Seen) -> bool {
    !is_no_password(seen, seen.value) && !is_one_of(seen.value, "password")
}

/// The value is the rows under a heading, which `before` and `lead` hold between them.
pub fn is_password_column(seen: &Seen) -> bool {
    let left = tail(seen.before, 200).rsplit('\n').next().unwrap_or_default();
    ['\t', '|', ';', ','].into_iter().any(|delimiter| {
        let column = left.matches(delimiter).count();
        let width = column + seen.lead.matches(delimiter).count();
        let is_heading = left.rsplit(delimiter).next().is_some_and(|words| words.len() <= 12);
        let mut rows = seen.value.lines().take(20).filter(|row| row.matches(delimiter).count() == width);
        width > 0
            && is_heading
            && rows.any(|row| {
                row.split(delimiter)
                    .nth(column)
                    .is_some_and(|cell| is_strong(cell.trim()) && !is_placeholder(cell.trim()))
            })
    })
}
