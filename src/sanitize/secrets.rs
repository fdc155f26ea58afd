//! Tells a real key from a placeholder, a name or a sentence.

use super::{
    context::{head, is_one_of, mentions, tail, words_before},
    encoded,
    passwords::{is_meeting_code, looks_chosen},
};

/// What a pattern matched.
pub struct Seen<'a> {
    pub before: &'a str,
    /// The part of the match before the value, such as `password: `.
    pub lead: &'a str,
    pub value: &'a str,
    pub after: &'a str,
}

/// Masks, variables and the blanks in a manual.
pub fn is_placeholder(value: &str) -> bool {
    let value = head(value, 200);
    let closes = |open: char, close: char| {
        value.starts_with(open) && (!value.contains(close) || value.trim_end_matches(['.', ',', ';']).ends_with(close))
    };
    let is_variable = value.strip_prefix(['$', '%']).is_some_and(|name| {
        name.starts_with(['{', '(']) || name.bytes().all(|byte| byte.is_ascii_uppercase() || b"_%".contains(&byte))
    });
    let shown = value.chars().filter(|&c| c.is_alphanumeric() && !matches!(c, 'x' | 'X')).count();
    // A blank in brackets is made of words.
    let is_worded = !is_mixed(value) || value.contains([' ', '_', '-', '.']);
    shown == 0
        || is_variable
        || is_worded
            && [('<', '>'), ('[', ']'), ('{', '}'), ('(', ')')].iter().any(|&(open, close)| closes(open, close))
        || value.contains("****")
        || mentions(
            value,
            &["redacted", "your_", "your-", "yourpass", "_here", "placeholder", "getenv", "environ", ".env"],
        )
}

pub fn is_filled_in(seen: &Seen) -> bool {
    let is_masked = tail(seen.value, 10).bytes().all(|byte| matches!(byte, b'x' | b'X'));
    let is_blank = seen.value.len() <= 64 && mentions(seen.value, &["your-", "your_"]);
    !is_masked && !is_blank && !seen.value.starts_with(['$', '[', '<', '{'])
}

/// Whether it has capitals, small letters and digits.
pub fn is_mixed(value: &str) -> bool {
    [u8::is_ascii_uppercase, u8::is_ascii_lowercase, u8::is_ascii_digit]
        .iter()
        .all(|is_class| head(value, 256).as_bytes().iter().any(is_class))
}

/// Whether letters and digits read as chance rather than as words, names and dates.
fn is_random(text: &str) -> bool {
    // How much likelier each letter is in English than by chance, as ten times the logarithm.
    const ENGLISH: [i8; 26] =
        [7, -8, 0, 0, 11, -6, -6, -2, 7, -27, -14, 1, -4, 6, 6, -4, -33, 6, 6, 8, -2, -12, -10, -24, -8, -32];
    let bytes = head(text, 128).as_bytes();
    let letters = || bytes.iter().filter(|byte| byte.is_ascii_alphabetic());
    let english: i32 =
        letters().map(|letter| i32::from(ENGLISH[usize::from(letter.to_ascii_lowercase() - b'a')])).sum();
    let changes = bytes.windows(2).filter(|pair| {
        pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
            || pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase()
    });
    let is_hex = bytes.iter().all(u8::is_ascii_hexdigit) && bytes.iter().any(u8::is_ascii_digit);
    let is_varied = bytes.windows(2).filter(|pair| pair[0] != pair[1]).count() * 2 > bytes.len();
    // A time such as `20240115T103000Z` has two letters.
    is_varied
        && letters().count() > if is_hex { 0 } else { 2 }
        && (is_hex || changes.count() * 4 >= bytes.len() || english < 0)
}

fn is_key(value: &str) -> bool {
    let pieces = || head(value, 256).split(|c: char| !c.is_ascii_alphanumeric());
    let is_uuid = pieces().map(str::len).collect::<Vec<_>>().ends_with(&[8, 4, 4, 4, 12]);
    // Base64 breaks a key into shorter pieces.
    let random: usize = pieces().filter(|piece| piece.len() >= 7 && is_random(piece)).map(str::len).sum();
    let has_long_piece = pieces().any(|piece| piece.len() >= 16 && is_random(piece));
    let is_ours = ["ses_", "msg_", "job_", "cred_"].iter().any(|prefix| value.starts_with(prefix) && value.len() <= 32);
    !is_ours && (is_uuid || has_long_piece || random >= 20 && is_mixed(value))
}

/// The long codes of tracking links hold any short prefix by chance.
pub fn stands_apart(seen: &Seen) -> bool {
    let code = tail(seen.before, 12);
    let count = |is_class: fn(&u8) -> bool| code.bytes().filter(is_class).count();
    let is_inside_code = count(u8::is_ascii_alphanumeric) >= 11
        && count(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte)) == 12
        && count(u8::is_ascii_uppercase) >= 3
        && is_random(code);
    is_filled_in(seen) && !is_inside_code
}

pub fn has_random_tail(seen: &Seen) -> bool {
    stands_apart(seen) && is_key(seen.value)
}

pub fn is_generic_key(seen: &Seen) -> bool {
    // A page's address often ends in an id: `/key-takeaways-from-the-call-3f8a…`.
    let is_slug = seen.before.ends_with(['/', '-'])
        && !head(seen.value, 12).contains('_')
        && seen.value.split('-').nth(1).is_some_and(|word| word.len() < 16);
    // Keys that people make up are not random, but no name runs on so long and with digits.
    let is_unbroken = seen.value.rsplit_once('_').is_some_and(|(_, last)| {
        last.len() >= 20 && !last.contains('-') && last.bytes().filter(u8::is_ascii_digit).count() >= 3
    });
    !is_slug && stands_apart(seen) && (is_unbroken || is_key(seen.value))
}

/// A signed download link names its key's id by design.
pub fn is_aws_id(seen: &Seen) -> bool {
    is_filled_in(seen)
        && !["X-Amz-Credential=", "?AWSAccessKeyId=", "&AWSAccessKeyId="].iter().any(|name| seen.before.ends_with(name))
}

/// Whether the name is a parameter of a link.
pub fn is_in_query(seen: &Seen) -> bool {
    let name_start = tail(seen.before, 32).trim_end_matches(|c: char| c.is_ascii_alphanumeric() || "_-".contains(c));
    name_start.ends_with(['?', '&', '#']) && seen.lead.ends_with('=')
}

/// Whether the name around an anchor, without its spaces and dashes, holds one of `names`.
fn is_named(seen: &Seen, names: &str) -> bool {
    let name = [tail(seen.before, 16), head(seen.lead, 10)].concat().to_ascii_lowercase().replace(['_', '-', ' '], "");
    names.split(' ').any(|listed| name.contains(listed))
}

const PUBLIC: &str = "publickey pubkey hostkey sshkey gpgkey pgpkey licen productkey idempotency pagetoken csrf \
    primarykey foreignkey cachekey partitionkey objectkey routingkey projectkey sitekey amzcredential \
    verification datakey turkey tradesecret";

pub fn is_assigned_secret(seen: &Seen) -> bool {
    const CREDENTIALS: &str = "apikey apitoken secret accesskey accesstoken authtoken authkey refreshtoken privatekey \
        privatetoken bottoken bearertoken sessiontoken signingkey encryptionkey masterkey appkey subscriptionkey \
        servicekey adminkey credential";
    let value = head(seen.value, 256);
    let is_address =
        value.contains("://") || value.starts_with('/') || value.starts_with("SHA256:") || is_mailbox(value);
    if value.len() < 8 || is_address || is_placeholder(value) || is_named(seen, PUBLIC) {
        return false;
    }
    if is_named(seen, CREDENTIALS) {
        let is_chosen =
            value.contains(char::is_lowercase) && value.contains(|c: char| c.is_ascii_digit()) && looks_chosen(value);
        let is_code = value.contains(['.', '(']) && !seen.lead.ends_with(['"', '\'']);
        // In `JWT_SECRET=…`, plain words are the secret too.
        let is_exported = seen.lead.strip_suffix('=').is_some_and(|name| name.bytes().all(|b| b.is_ascii_uppercase()))
            && value.bytes().all(|byte| byte.is_ascii_lowercase())
            && !value.starts_with("your");
        let is_set = seen.lead.contains([':', '=']) && !seen.lead.contains('\n');
        return is_key(value) || is_exported || is_set && is_chosen && !is_code && !is_meeting_code(seen);
    }
    // A bare `token` or `key` in a link is how tracking and unsubscribe links are made.
    !is_in_query(seen) && value.len() >= 20 && is_key(value)
}

/// With no sign between a name and its value, a plain "key" says too little.
pub fn is_mentioned_secret(seen: &Seen) -> bool {
    let is_plain_key =
        head(seen.lead, 3).eq_ignore_ascii_case("key") && !mentions(tail(seen.before, 8), &["api", "secret", "access"]);
    !is_plain_key && is_assigned_secret(seen)
}

/// A key after a sentence that names one, unless the sentence has gone on to something else.
pub fn is_introduced_secret(seen: &Seen) -> bool {
    const OTHERS: &str =
        "id ids number reference ref request ticket case error commit hash checksum fingerprint file name";
    let is_whole_word =
        !seen.lead.split([' ', ':', '\r', '\n']).next().is_some_and(|word| mentions(word, &["secreta", "tokeni"]));
    is_whole_word
        && !words_before(seen.lead, 80).any(|word| is_one_of(word, OTHERS))
        && !is_named(seen, PUBLIC)
        && !seen.value.starts_with('/')
        && !seen.after.starts_with(['@', ':'])
        && has_random_tail(seen)
}

pub fn is_mailbox(value: &str) -> bool {
    value.split_once('@').is_some_and(|(_, host)| host.contains('.'))
}

/// RFC 7617: `user:password` in base64.
pub fn is_basic_login(seen: &Seen) -> bool {
    let login = encoded::decode(head(seen.value, 256).as_bytes());
    login.iter().all(u8::is_ascii_graphic) && login.iter().skip(2).any(|&byte| byte == b':') && {
        mentions(tail(seen.before, 24), &["auth"]) || seen.value.len() >= 16
    }
}

/// `auth` by itself, as in Docker's and npm's settings. Mail headers that end in `-Auth` hold no secret.
pub fn is_auth_setting(seen: &Seen) -> bool {
    !seen.before.ends_with('-') && (has_random_tail(seen) || is_basic_login(seen))
}

/// RFC 7519 section 7.2: three parts or five, of which the first is a JSON header.
pub fn is_jwt(seen: &Seen) -> bool {
    let parts: Vec<_> = seen.value.split('.').collect();
    let [header, claims, _, ..] = parts[..] else { return false };
    let header = encoded::decode(head(header, 4096).as_bytes());
    let link = tail(seen.before, 200).rsplit([' ', '\n', '"', '<']).next().unwrap_or_default();
    let is_tracking = link.contains("://") && mentions(link, &["unsubscribe", "optout", "opt-out", "/click", "/track"]);
    !is_tracking && (claims.starts_with("eyJ") || memchr::memmem::find(&header, b"\"alg\"").is_some())
}

pub fn is_url_password(seen: &Seen) -> bool {
    // In `https://host:8443/@name`, the colon starts a port.
    let is_port = seen
        .value
        .split_once(['/', '?', '#', ',', ';'])
        .is_some_and(|(port, _)| port.bytes().all(|b| b.is_ascii_digit()));
    !is_port && !is_placeholder(seen.value) && !matches!(seen.value, "PASSWORD" | "PASS")
}
