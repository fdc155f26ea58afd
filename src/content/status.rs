//! What a delivery status code means, so that a bounce job needs none of the reporter's text.

/// RFC 3463 section 2.
pub fn is_status_code(word: &str) -> bool {
    let is_number = |piece: &str| (1..=3).contains(&piece.len()) && piece.bytes().all(|byte| byte.is_ascii_digit());
    let numbers = word.strip_prefix(['2', '4', '5']).and_then(|rest| rest.strip_prefix('.')?.split_once('.'));
    numbers.is_some_and(|(subject, detail)| is_number(subject) && is_number(detail))
}

/// The meaning of an RFC 3463 code such as `5.1.1`, with the additions of RFC 6531, RFC 7372 and RFC 7505.
pub fn status_meaning(code: &str) -> &'static str {
    let mut numbers = code.split('.').map(|number| number.parse::<u16>().ok());
    let [class, subject, detail] = [(); 3].map(|()| numbers.next().flatten());
    if class == Some(2) {
        return "The message was delivered";
    }
    match (subject.unwrap_or(0), detail.unwrap_or(0)) {
        (1, 1) => "The mailbox does not exist",
        (1, 2) => "The recipient's domain does not exist or takes no mail",
        (1, 3) => "The recipient's address is malformed",
        (1, 4) => "The address matches more than one mailbox",
        (1, 6) => "The mailbox has moved and left no forwarding address",
        (1, 7 | 8) => "The sender's address was not accepted",
        // Microsoft 365 uses the null MX code for an unknown recipient.
        (1, 10) => "The recipient was not found, or its domain takes no mail",
        (1, _) => "There is a problem with the address",
        (2, 1) => "The mailbox is disabled",
        (2, 2) => "The mailbox is full",
        (2, 3) => "The message is larger than the mailbox allows",
        (2, 4) => "The mailing list could not be expanded",
        (2, _) => "The mailbox cannot take the message",
        (3, 1) => "The receiving system is out of storage",
        (3, 2) => "The receiving system is not taking mail",
        (3, 3) => "The receiving system lacks a feature that the message needs",
        (3, 4) => "The message is larger than the receiving system allows",
        (3, 5) => "The receiving system is set up wrongly",
        (3, _) => "The receiving system has a problem",
        (4, 1) => "The receiving server did not answer, or turned the recipient away",
        (4, 2) => "The connection broke during delivery",
        (4, 3) => "A DNS or directory lookup failed",
        (4, 4) => "No route to the recipient's domain was found",
        (4, 5) => "The mail system is congested",
        (4, 6) => "The message went round in a loop",
        (4, 7) => "Delivery was tried until the time ran out",
        (4, _) => "There is a network or routing problem",
        (5, 3) => "The message has too many recipients",
        (5, _) => "The mail servers did not understand each other",
        (6, 7 | 9) => "A server on the way takes no addresses or headers outside ASCII",
        (6, _) => "The message's content or encoding was not accepted",
        (7, 1) => "The receiving system's policy refused the message",
        (7, 2) => "The sender may not write to this mailing list",
        (7, 20..=22) => "The message failed the recipient's DKIM check",
        (7, 23 | 24) => "The message failed the recipient's SPF check",
        (7, 25) => "The sending server failed the recipient's reverse DNS check",
        (7, 26) => "The message failed the recipient's authentication checks",
        (7, 27) => "The sender's domain takes no mail",
        (7, _) => "The message was refused for security or policy reasons",
        _ => "The message could not be delivered, and no specific cause was given",
    }
}
