//! Every detector in every place and disguise, each beside a harmless twin.

use std::fmt::Write;

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use replygate::demo::Wire;
use serde_json::Value;

use crate::{
    harness::{Site, VENDOR, World, draft, text},
    sanitizer_files::{docx, pdf, utf16, winmail, with_file, xlsx, zip},
};

pub fn ssn() -> String {
    ["536", "22", "1847"].join("-")
}

/// Each rule, with a value that breaks it and a look-alike that does not.
fn detectors() -> Vec<(&'static str, String, String)> {
    let random = |length| "q7Zp2XvK9mW4tRb8Lc3NhY6dJs5GfA1e".chars().cycle().take(length).collect::<String>();
    let token = |rule, prefix: &str, length| (rule, format!("{prefix}{}", random(length)), format!("{prefix}guide"));
    let pair = |rule, start: &str, leak: &str, twin: &str| (rule, format!("{start}{leak}"), format!("{start}{twin}"));
    vec![
        ("ssn", ssn(), ssn().replace("536", "000")),
        pair("payment_card", "4111 1111 1111 ", "1111", "1112"),
        pair("iban", "DE89 3704 0044 0532 0130 ", "00", "01"),
        pair("private_ip", "172.", "16.4.20", "32.4.20"),
        pair("private_key", "-----BEGIN RSA ", "PRIVATE KEY-----", "PUBLIC KEY-----"),
        pair("password", "password: ", "hunter2", "required"),
        pair("url_credentials", "postgres://app", ":hunter2@db.example", "@db.example"),
        pair("jwt", "eyJhbGciOiJIUzI1NiJ9", &format!(".eyJzdWIiOiIxIn0.{}", random(43)), ""),
        pair("replygate_token", "rgk_", &"a2b3".repeat(13), "guide"),
        pair("aws_key", "AKIA", &random(16).to_uppercase(), "GUIDE"),
        token("github_token", "ghp_", 36),
        token("gitlab_token", "glpat-", 20),
        token("slack_token", "xoxb-1-", 24),
        token("stripe_key", "sk_live_", 24),
        token("google_key", "AIza", 35),
        token("openai_key", "sk-proj-", 48),
        token("anthropic_key", "sk-ant-", 48),
        token("azure_key", "AccountKey=", 86),
        token("provider_token", "npm_", 36),
        token("generic_key", "comm_", 32),
        token("secret_assignment", "client_secret = ", 32),
        pair("account", "ACCT-", "482913", "48"),
        pair("codename", "Project ", "Kestrel", "Kestrels"),
    ]
}

const OWN_RULES: &str = r#"
    sanitizer.actions.data_export = "off"
    sanitizer.rules.account.pattern = 'ACCT-\d{6}'
    sanitizer.rules.codename.words = ["project kestrel"]
"#;

fn with(field: &str, value: impl Into<Value>) -> Value {
    let mut draft = draft();
    draft[field] = value.into();
    draft
}

/// A draft for each place and disguise, with its name and the location that a finding must give.
fn places(value: &str) -> Vec<(&'static str, &'static str, Value)> {
    let each = |form: fn(char) -> String| value.chars().map(form).collect::<String>();
    let sentence = format!("Here it is: {value} as you asked, with all that goes with it.");
    let wrapped = BASE64.encode(&sentence).as_bytes().chunks(40).map(text).collect::<Vec<_>>().join("\n");
    let full_width =
        each(|c| if c == ' ' { '\u{3000}' } else { char::from_u32(u32::from(c) + 0xfee0).unwrap() }.into());
    let percent = each(|c| format!("%{:02X}", u32::from(c)));
    let quote = if value.contains([' ', ':']) { "\"" } else { "" };
    let (start, end) = value.split_at(value.len() / 4);
    let in_text = |name, text: String| (name, "text", with("text", text));
    let in_html = |name, html: String| (name, "html", with("html", html));
    let in_file = |name, bytes: &[u8]| (name, "attachments[0]", with_file("notes.dat", bytes));
    vec![
        ("subject", "subject", with("subject", format!("About {value}"))),
        ("display name", "to[0]", with("to", [format!("\"{value}\" <{VENDOR}>")])),
        ("local part", "cc[0]", with("cc", [format!("{quote}{value}{quote}@vendor.example")])),
        ("file name", "attachments[0].filename", with_file(&format!("{value} .txt"), b"Hello")),
        in_text("text", sentence.clone()),
        in_text("zero width", each(|c| format!("{c}\u{200b}"))),
        in_text("full width", full_width),
        in_text("tag characters", each(|c| char::from_u32(u32::from(c) + 0xe0000).unwrap().into())),
        in_text("JSON escapes", each(|c| format!("\\u{:04x}", u32::from(c)))),
        in_text("base64", format!("See {}.", BASE64.encode(value))),
        in_text("wrapped base64", wrapped),
        in_text("base64 in a path", format!("https://vendor.example/a/{}", BASE64.encode(value))),
        in_text("base64 twice", BASE64.encode(BASE64.encode(value))),
        in_html("across tags", format!("<p>Hello</p><p>{}</p>", each(|c| format!("<b>{c}</b><!-- -->")))),
        in_html("across a hidden element", format!("{start}<i style='display:none'> ! </i>{end}")),
        in_html("entities", each(|c| format!("&#x{:x};&zwnj;", u32::from(c)))),
        in_html("comment", format!("Hello<!--{value}-->")),
        in_html("attribute", format!("<p title='{value}'>Hello</p>")),
        in_html("link", format!("<a href=\"https://vendor.example/?a=1&amp;q={percent}\">Hello</a>")),
        in_html(
            "link twice encoded",
            format!("<a href=\"https://vendor.example/?q={}\">a</a>", percent.replace('%', "%25")),
        ),
        in_file("text file", sentence.as_bytes()),
        in_file("UTF-16", &utf16(&format!("\u{feff}{sentence}"))),
        in_file("PDF", &pdf(&sentence, "")),
        in_file("PDF title", &pdf("Hello", value)),
        in_file("DOCX", &docx("word/document.xml", &sentence)),
        in_file("DOCX comment", &docx("word/comments.xml", &sentence)),
        in_file("XLSX", &xlsx("visible", value)),
        in_file("hidden sheet", &xlsx("veryHidden", value)),
        in_file("winmail.dat", &winmail(&sentence)),
        in_file("attached mail", &mail(&with_file("a.pdf", &pdf(&sentence, "")))),
        in_file("attached subject", &mail(&with("subject", value))),
        in_file("ZIP in a ZIP", &zip(&[("a.zip", &zip(&[("a.txt", sentence.as_bytes())]))])),
        in_file("name in a ZIP", &zip(&[(value, b"Hello")])),
    ]
}

/// A draft as a mail program would submit it.
pub fn mail(draft: &Value) -> Vec<u8> {
    let word = |text: &Value| format!("=?utf-8?B?{}?=", BASE64.encode(text.as_str().unwrap()));
    let mut mail = format!("Subject: {}\r\n", word(&draft["subject"]));
    for header in ["to", "cc"].into_iter().filter(|header| draft[header].is_array()) {
        write!(mail, "{header}: {}\r\n", draft[header][0].as_str().unwrap()).unwrap();
    }
    mail.push_str("Content-Type: multipart/mixed; boundary=b\r\n\r\n");
    let texts = [("text", "plain"), ("html", "html")].into_iter().filter_map(|(field, subtype)| {
        Some((format!("text/{subtype}; charset=utf-8"), BASE64.encode(draft[field].as_str()?)))
    });
    let files = draft["attachments"].as_array().into_iter().flatten().map(|file| {
        (
            format!("application/octet-stream; name=\"{}\"", word(&file["filename"])),
            file["content_base64"].as_str().unwrap().into(),
        )
    });
    for (kind, content) in texts.chain(files) {
        let lines = content.as_bytes().chunks(76).map(text).collect::<Vec<_>>().join("\r\n");
        write!(mail, "--b\r\nContent-Type: {kind}\r\nContent-Transfer-Encoding: base64\r\n\r\n{lines}\r\n").unwrap();
    }
    (mail + "--b--\r\n").into_bytes()
}

/// What `replygate scan` says about each of `mails`.
pub fn scan(site: &Site, mails: &[Vec<u8>]) -> Vec<Value> {
    let files = mails.iter().enumerate().map(|(index, mail)| site.write(&format!("{index}.eml"), mail));
    let output = site.command(&["scan", "--json"]).args(files).output().unwrap();
    let lines: Vec<Value> = text(&output.stdout).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(lines.len(), mails.len(), "{}", text(&output.stderr));
    lines
}

/// The findings of an answer, each as `rule action location count`.
pub fn summary(answer: &Value) -> String {
    let findings = answer["findings"].as_array().unwrap_or_else(|| panic!("no findings in {answer}")).iter();
    let words = findings.map(|one| format!("{} {} {} {}", one["rule"], one["action"], one["location"], one["count"]));
    words.collect::<Vec<_>>().join(", ").replace('"', "")
}

#[test]
fn every_detector_stops_its_leak_in_every_place_and_disguise_and_passes_the_twin() {
    let (mut cases, mut mails) = (Vec::new(), Vec::new());
    for (rule, leak, twin) in detectors() {
        for ((name, location, leaky), (_, _, harmless)) in places(&leak).into_iter().zip(places(&twin)) {
            cases.extend([(rule, name, format!("{rule} block {location} 1")), (rule, name, String::new())]);
            mails.extend([mail(&leaky), mail(&harmless)]);
        }
    }
    let found = scan(&Site::new(OWN_RULES), &mails);
    let wrong = cases.iter().zip(found.iter().map(summary)).filter(|((_, _, expected), found)| expected != found);
    let wrong: Vec<_> = wrong.map(|case| format!("{case:?}")).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn submission_and_http_give_the_same_findings_and_neither_repeats_the_secret() {
    let world = World::with(OWN_RULES);
    let session = world.open();
    let mut wire = Wire::connect(world.address("submission")).unwrap();
    wire.say(&format!("AUTH PLAIN {}", BASE64.encode(format!("\0outreach\0{}", world.agent.token)))).unwrap();
    let newest_entry = || world.admin.get("/v1/audit?limit=1").expect(200).json["items"][0]["entry"].clone();
    for (name, location, draft) in places(&ssn()) {
        let reply = wire.deliver(&session.address, &[VENDOR], &mail(&draft)).unwrap();
        assert!(reply.starts_with('5') && reply.contains("sensitive_content"), "{name}: {reply}");
        let submitted = summary(&newest_entry());
        let answer = world.agent.post(&session.at("/messages"), draft).refused("sensitive_content");
        assert_eq!([submitted, summary(&answer.json)], [0; 2].map(|_| format!("ssn block {location} 1")), "{name}");
        assert!(!reply.contains(&ssn()) && !answer.body.contains(&ssn()), "{name}");
    }
    assert!(!world.admin.get("/v1/audit?limit=100").expect(200).body.contains(&ssn()));
    assert!(!world.process.log().contains(&ssn()));
    assert_eq!(world.status()["outbox"]["pending"], 0);
}

#[test]
fn scan_reads_the_sender_and_an_mbox_whose_lines_end_in_cr() {
    let from = format!("From: \"{}\" <sales@vendor.example>\nSubject: Hello\n\nHello\n", ssn());
    let mbox = format!("From sales@vendor.example Sat Jan  2 10:00:00 2027\rSubject: Hello\r\r{}\r", ssn());
    let found = scan(&Site::new(""), &[from.into_bytes(), mbox.into_bytes()]);
    assert_eq!(found.iter().map(summary).collect::<Vec<_>>(), ["ssn block from[0] 1", "ssn block text 1"]);
}
