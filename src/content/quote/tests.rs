use super::*;

const SENT: &str = "Hello,\n\nPlease answer yes or no to each of these, so that we can finish our review this week.\n\n\
                    1. Do you support SSO?\n2. Is data encrypted at rest?\n3. Audited: Yes / No\n\nThank you,\nProcurement";
const OUTLOOK: &str =
    "From: Procurement <agent@agents.example>\nSent: Monday, 4 January 2027 09:00\nTo: Sales\nSubject: Review\n";
const GMAIL: &str = "On Mon, 4 Jan 2027 at 09:00, Procurement <\nagent@agents.example> wrote:\n";

fn new(text: &str, earlier: &[&str]) -> String {
    let history = History::new(&earlier.iter().map(|text| (*text).into()).collect::<Vec<_>>());
    new_text(text, true, &|| history.as_ref()).into_owned()
}

fn marked(text: &str) -> String {
    format!("> {}", text.replace('\n', "\n> "))
}

#[test]
fn an_untouched_quote_goes_even_when_rewrapped() {
    let rewrapped = SENT.replace("so that", "so\nthat").replace("this week", "this\nweek");
    for quote in [format!("{OUTLOOK}\n{rewrapped}"), format!("{GMAIL}\n{}", marked(&rewrapped))] {
        assert_eq!(new(&format!("Will do.\n\n{quote}"), &[SENT]), "Will do.");
        assert_eq!(new(&format!("Will do.\n\n{quote}"), &[]), "Will do.");
    }
}

#[test]
fn answers_typed_into_an_outlook_quote_stay_with_their_questions() {
    let filled = SENT.replace("SSO?", "SSO?\nYes").replace("rest?", "rest? AES-256").replace("Yes / No", "Yes");
    let reply = format!("Done.\n\n{OUTLOOK}\n{filled}");
    let answers = "1. Do you support SSO?\nYes\n2. Is data encrypted at rest? AES-256\n3. Audited: Yes";
    assert_eq!(new(&reply, &[SENT]), format!("Done.\n\n{answers}"));
    assert!(new(&reply, &[]).contains(answers));
}

#[test]
fn answers_in_and_between_gmail_quotes_stay() {
    let filled = marked(SENT).replace("SSO?", "SSO?\n\nNo\n").replace("rest?", "rest?\n> Yes");
    assert_eq!(
        new(&format!("{GMAIL}{filled}"), &[SENT]),
        "> 1. Do you support SSO?\n\nNo\n\n> 2. Is data encrypted at rest?\n> Yes"
    );
}

#[test]
fn an_answer_that_was_given_before_is_still_new_under_another_question() {
    let earlier = "Is there an on-site option?\nWe do not offer that at present.";
    let filled = SENT.replace("SSO?", "SSO?\nWe do not offer that at present.");
    assert!(new(&format!("{OUTLOOK}\n{filled}"), &[earlier, SENT]).ends_with("SSO?\nWe do not offer that at present."));
}

#[test]
fn the_line_above_our_footer_goes_but_the_same_dashes_as_an_answer_stay() {
    let sent = format!("{SENT}\n\n-- \nWritten by an agent.");
    assert_eq!(new(&format!("Will do.\n\n{GMAIL}{}", marked(&sent)), &[&sent]), "Will do.");
    let filled = sent.replace("SSO?", "SSO?\n--");
    assert_eq!(new(&format!("Done.\n\n{OUTLOOK}\n{filled}"), &[&sent]), "Done.\n\n--");
}

#[test]
fn forwarded_mail_stays_with_its_heading() {
    let text = format!("See this.\n\n---------- Forwarded message ---------\n{OUTLOOK}\nThe price is 40.");
    assert_eq!(new(&text, &[SENT]), text);
    assert_eq!(new(&text, &[]), text);
}

#[test]
fn headings_are_known_by_their_shape_in_any_language() {
    for heading in [
        "2027年1月4日(月) 9:00 Procurement <agent@agents.example>:",
        "Procurement <agent@agents.example> schrieb am Mo., 4. Jan. 2027, 09:00:",
        "Ar 4 Ion 2027, am 09:00, ysgrifennodd Procurement <agent@agents.example>:",
        "Saatja: Procurement <agent@agents.example>\nSaadetud: 4. jaanuar 2027 09:00\nAdressaat: Sales\nTeema: Review",
        ">>> Procurement <agent@agents.example> 1/4/2027 9:00 AM >>>",
        "Procurement <agent@agents.example> 於 2027年1月4日 週一 上午9:00寫道：",
        "----------------\nКому: sales@vendor.example;\nТема: Запрос;\n04.01.2027, 09:00, \"Закупки\" <agent@agents.example>:",
        "------------------ Original ------------------",
        "------------------ 原始邮件 ------------------",
        "في الاثنين، ٤ يناير ٢٠٢٧ في ٩:٠٠ ص تمت كتابة ما يلي بواسطة Procurement <agent@agents.example>:",
    ] {
        assert_eq!(new(&format!("Agreed.\n{heading}\n\nOld text"), &[]), "Agreed.", "{heading}");
    }
    assert_eq!(new(&format!("Agreed. {GMAIL}> Old text"), &[]), "Agreed.");
}

#[test]
fn new_text_that_resembles_a_quote_stays() {
    for text in [
        "Your shipment:\nFrom: Hamburg\nTo: Oslo\nDate: 4 January 2027 09:00\nIt is insured.",
        "Good news.\nOn 4 January 2027 our auditor wrote:\nNo findings.",
        "Hello,\nAs I wrote, 2000 units cost 12.50 each with these options:\nBlue or red.",
        "Discounts\n> 100 units: 5%\n> 500 units: 9%",
        "The contract says:\n> Payment is due in 30 days.",
        "Booked.\nDate: 4 January 2027 09:00\nTo: visitors@vendor.example\nBring a badge.",
        "Invoices look like this:\nFrom: billing@vendor.example\nTo: ap@agents.example\nSubject: Invoice 1",
        "Hello,\nOn 4 January 2027 at 10:00 our engineer wrote:\nIt works.",
        "Hello,\nAs I wrote to ap@agents.example on 4 January 2027, these are the prices:\nTen each.",
        "Hello,\nOn 4 January 2027 at 10:15 the carrier wrote:\nIt is late.",
        "Two offers.\n**Original**\n$60 a seat\n**Revised**\n$40 a seat",
        "Please send:\n- Original\n- Two copies",
        "Thank you.\n>>> We are closed on Friday <<<",
        "Thank you.\n>From Monday we are closed.",
        "Free slots\nJan 5, 2027, 10:00 UTC\nJan 6, 2027, 10:00 UTC\nThank you,",
    ] {
        assert_eq!(new(text, &[]), text);
        assert_eq!(new(text, &[SENT]), text);
    }
}

#[test]
fn history_is_not_fetched_for_mail_without_a_quote() {
    assert_eq!(new_text("Yes.", true, &|| unreachable!()), "Yes.");
}

#[test]
fn new_text_that_touches_a_heading_stays() {
    let quote = marked(SENT);
    for (reply, expected) in [
        (format!("Thanks. On 5 May we ship. {}\n{quote}", GMAIL.replace('\n', "")), "Thanks. On 5 May we ship."),
        (
            format!("Hi\nMeet 5 May 2027 at 10:00 in room 2\nProcurement wrote:\n{quote}"),
            "Hi\nMeet 5 May 2027 at 10:00 in room 2",
        ),
        (format!("Hi\n------- Original Message -------\n{GMAIL}{quote}\n\nAgreed."), "Hi\n\nAgreed."),
        (format!("{GMAIL}{quote}\n\nDiscounts:\n>100 units 5%"), "Discounts:\n>100 units 5%"),
    ] {
        assert_eq!(new(&reply, &[]), expected);
        assert_eq!(new(&reply, &[SENT]), expected);
    }
}

#[test]
fn without_history_a_quote_stays_if_it_shows_an_answer() {
    for quote in ["SSO?\n[AB] SAML", "SSO?\nAnswer: SAML", "SSO? Yes, SAML", "SSO?\nSAML\nEncrypted?\nAES"] {
        assert!(new(&format!("Done.\n\n{OUTLOOK}\n{quote}"), &[]).ends_with(quote), "{quote}");
    }
    for reply in ["It is in line with the budget.", "El trabajo está hecho."] {
        assert_eq!(new(&format!("{reply}\n\n{OUTLOOK}\nSSO? Yes / No\nAny news?\nNo rush."), &[]), reply);
    }
}

#[test]
fn a_choice_made_by_striking_out_or_by_a_mark_is_an_answer() {
    for (asked, answer) in [("Yes / No", "Yes / ~~No~~"), ("□ Yes □ No", "■ Yes □ No"), ("SSO?", "SSO?\n—")] {
        assert!(new(&format!("{OUTLOOK}\n{answer}"), &[asked]).ends_with(answer), "{answer}");
    }
}

#[test]
fn a_helpdesks_earlier_comments_go_when_the_session_has_them() {
    let latest = "Sales\nJan 5, 2027, 10:00 UTC\nTen each.\nProcurement\nJan 4, 2027, 09:00 UTC";
    assert_eq!(new(&format!("{latest}\n{SENT}"), &[SENT]), latest);
}

#[test]
fn a_heading_stays_above_new_mail_that_shares_only_a_greeting_and_a_signature() {
    let earlier = "Hello,\nI will ask the warehouse about it.\nVendor Ltd, registered in England";
    let passed_on = "From: Warehouse <stock@vendor.example>\nSent: 5 January 2027 10:00\nSubject: Stock";
    let text = format!("See this.\n\n{passed_on}\n\nHello,\nNone left.\nVendor Ltd, registered in England");
    assert_eq!(new(&text, &[earlier, SENT]), format!("See this.\n\n{passed_on}\n\nNone left."));
    let warned = format!("Will do.\n\n{OUTLOOK}\nExternal sender\n{SENT}");
    assert_eq!(new(&warned, &[earlier, SENT]), "Will do.\n\nExternal sender");
}

#[test]
fn a_currency_changed_inside_the_quote_is_an_answer() {
    assert!(new(&format!("{OUTLOOK}\nThe price is €40 a seat"), &["The price is $40 a seat"]).ends_with("€40 a seat"));
}
