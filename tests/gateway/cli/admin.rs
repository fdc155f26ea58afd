//! `quarantine`, `review`, `outbox`, `audit`, `backup`, `restore` and `prune`.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{admin_json, count, fails, has, printed, word};
use crate::harness::{PLAIN_ADDRESS, Session, Site, VENDOR, World, draft, eventually, program};

/// Signed mail from a domain that the session is not bound to. Returns its id in quarantine.
fn from_stranger(world: &World, session: &Session, subject: &str) -> String {
    let stranger = world.domain("billing.example");
    world.deliver_signed(
        &stranger,
        &session.address,
        &stranger.mail(&session.address, "An invoice.").with("Subject", subject),
    );
    word(&world.quarantined()["id"]).to_owned()
}

#[test]
fn show_explains_and_release_says_what_it_bound_and_let_through() {
    let world = World::with(r#"inbound.unbound = "hold""#);
    let session = world.open();
    let [first, second] = ["One", "Two"].map(|subject| from_stranger(&world, &session, subject));
    let shown = world.cli(&["quarantine", "show", &first]);
    has(&shown, &["hold: sender_not_bound", "Would bind  billing.example", "STOP", "->", "| An invoice."]);
    let released = world.cli(&["quarantine", "release", &second, &first, "--receive-only"]);
    has(&released, &["billing.example (receive only)", &format!("Also released  {second}")]);
    has(&world.cli(&["status"]), &["2 ready", "0 held"]);
}

#[test]
fn filters_choose_what_is_listed_released_and_dismissed() {
    let world = World::start();
    let session = world.open();
    let unbound = ["One", "Two", "Three"].map(|subject| from_stranger(&world, &session, subject));
    let lost = world.domain("lost.example");
    for text in ["Hello?", "Anybody?"] {
        world.deliver_signed(&lost, PLAIN_ADDRESS, &lost.mail(PLAIN_ADDRESS, text));
    }
    let listed = |filter: &[&str]| count(&admin_json(&world, &[&["quarantine", "list"], filter].concat()));
    assert_eq!([listed(&["--since", "2h"]), listed(&["--until", "2h"]), listed(&["--since", "2001-02-03"])], [5, 0, 5]);
    assert_eq!([listed(&["--session", &session.id]), listed(&["--verdict", "hold"])], [3, 0]);
    fails(&world.run(&["quarantine", "list", "--since", "yesterday"]), 2, "2h or 7d");
    fails(&world.run(&["quarantine", "dismiss"]), 2, "either ids or filters");
    fails(&world.run(&["quarantine", "dismiss", &unbound[0], "--reason", "flood"]), 2, "either ids or filters");
    fails(&world.run(&["quarantine", "release", "--reason", "flood", "--bind"]), 2, "required");
    fails(&world.run(&["quarantine", "release", "--session", &session.id]), 2, "one more filter");
    has(&world.cli(&["quarantine", "export", "--reason", "flood", "--to", "none"]), &["Nothing matches."]);

    has(&world.cli(&["quarantine", "release", "--reason", "no_session"]), &["Released 0. Left 2"]);
    let orphan = world.quarantined();
    has(
        &world.cli(&["quarantine", "release", word(&orphan["id"]), "--session", &session.id]),
        &[&session.id, "nothing"],
    );
    assert_eq!(world.cli(&["quarantine", "dismiss", &unbound[0]]), "Dismissed 1.");
    assert_eq!(world.cli(&["quarantine", "release", "--sender", "billing.example"]), "Released 2.");
    assert_eq!(admin_json(&world, &["quarantine", "dismiss", "--verdict", "reject"])["done"], 1);
    assert_eq!(listed(&[]), 0);
}

#[test]
fn an_exported_fixture_replays_to_the_same_verdict() {
    let world = World::start();
    let id = from_stranger(&world, &world.open(), "Invoice");
    assert_eq!(
        world.cli(&["quarantine", "export", &id, "--to", "kept", "--name", "v1.2"]),
        "kept/v1.2.eml\nkept/v1.2.json"
    );
    world.cli(&["quarantine", "export", "--since", "1d", "--to", "kept"]);
    assert_eq!(
        std::fs::read(world.path(format!("kept/{id}.eml"))).unwrap(),
        std::fs::read(world.path("kept/v1.2.eml")).unwrap()
    );
    assert_eq!(world.cli(&["replay", "kept", "--json"]).matches(r#""changed":false"#).count(), 2);
    assert_eq!(admin_json(&world, &["prune", "--before", "9000-01-01"])["rejected"], 1);
}

#[test]
fn outside_text_reaches_no_terminal_as_an_escape() {
    let world = World::start();
    let escapes = "a\u{1b}[2J b\u{9b}31m c\u{202e}d\u{7}\re";
    let session = world.open_with(json!({"bind": ["vendor.example"], "external_id": escapes, "context": escapes}));
    let stranger = world.domain("billing.example");
    let mail = stranger.mail(&session.address, escapes).with("Subject", "=?utf-8?q?a=1B[2J_b=C2=9B31m?=");
    world.deliver(&session.address, &mail.unsigned());
    let id = word(&world.quarantined()["id"]).to_owned();
    for command in [
        &["quarantine", "list"][..],
        &["quarantine", "show", &id],
        &["session", "list"],
        &["session", "show", &session.id],
    ] {
        for output in [world.cli(command), printed(world.command(command).arg("--json"))] {
            assert!(
                output.contains("[2J") && !output.contains(['\u{1b}', '\u{9b}', '\u{202e}', '\u{7}', '\r']),
                "{output:?}"
            );
        }
    }
}

#[test]
fn a_held_send_is_shown_denied_with_a_note_and_another_approved() {
    let world = World::with(r#"sanitizer.rules.codename = { pattern = "Bluebird", action = "hold" }"#);
    let session = world.open();
    let hold = || {
        let draft = json!({"to": [VENDOR], "subject": "Plans", "text": "About Bluebird."});
        world.agent.post(&session.at("/messages"), draft).expect(202).text("/id")
    };
    let first = hold();
    has(&world.cli(&["review", "list"]), &[&first, "codename", VENDOR, "Plans"]);
    has(&world.cli(&["review", "show", &first]), &["codename: Bluebird", "| About Bluebird."]);
    has(&world.cli(&["review", "deny", &first, "--note", "Not yet."]), &["denied"]);
    let session = admin_json(&world, &["message", "show", &first])["session_id"].clone();
    let thread = world.cli(&["session", "show", word(&session)]);
    assert!(thread.contains("denied") && !thread.contains("pending"), "{thread}");
    let thread = world.admin.get(&format!("/v1/sessions/{}", word(&session)));
    assert_eq!(thread.text("/thread/0/recipients/0/status"), "denied");
    assert_eq!(world.agent.claim()["note"], "Not yet.");
    assert_eq!(admin_json(&world, &["review", "approve", &hold()])["status"], "queued");
    assert_eq!(world.relayed().recipients, [VENDOR]);
    fails(&world.run(&["review", "approve", &first]), 1, "already denied");
}

#[test]
fn a_failed_delivery_is_listed_with_its_error_and_retried() {
    let world = World::start();
    world.relay.refuse(VENDOR, "550 5.1.1 No such mailbox");
    let id = world.agent.post(&world.open().at("/messages"), draft()).expect(202).text("/id");
    let failed = || Some(world.cli(&["outbox", "list", "--state", "failed"])).filter(|list| list.contains(&id));
    has(&eventually("the failure", failed), &[VENDOR, "No such mailbox"]);
    world.relay.accept_all();
    world.cli(&["outbox", "retry", &id]);
    assert_eq!(world.relayed().recipients, [VENDOR]);
}

#[test]
fn an_export_verifies_anywhere_until_it_is_changed() {
    let world = World::start();
    let session = world.open();
    world.agent.post(&session.at("/previews"), draft()).expect(200);
    has(&world.cli(&["audit", "list", "--event", "preview", "--since", "1h"]), &[&session.id, VENDOR, "Quote"]);
    let head = admin_json(&world, &["audit", "verify"])["head"].clone();
    world.cli(&["audit", "export", "--to", "audit.jsonl"]);
    let export = std::fs::read_to_string(world.path("audit.jsonl")).unwrap();
    assert_eq!(export.trim_end(), world.cli(&["audit", "export"]));

    let verify =
        |content: &[u8]| program().args(["audit", "verify"]).arg(world.write("copy", content)).output().unwrap();
    let resaved = format!("\u{feff}{}", export.replace('\n', "\r\n"));
    fails(&verify(&resaved.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()), 0, word(&head));
    fails(&verify(export.replace("Quote", "Order").as_bytes()), 1, "was changed");
    fails(&verify(export.split_once('\n').unwrap().1.as_bytes()), 1, "missing");
    fails(&verify(b""), 1, "missing");
}

#[test]
fn no_cell_of_a_csv_export_starts_a_formula() {
    let world = World::start();
    let draft = json!({
        "to": [VENDOR], "subject": "=1+1", "text": "Hi", "rationale": "\t@SUM(A1)", "context_summary": "a;-2+3,\n+4",
    });
    world.agent.post(&world.open().at("/previews"), draft).expect(200);
    let export = world.cli(&["audit", "export", "--csv"]);
    let rows = csv::Reader::from_reader(export.as_bytes()).into_records().map(Result::unwrap).collect::<Vec<_>>();
    let cells: Vec<_> = rows.iter().flatten().collect();
    assert!(cells.contains(&"'=1+1") && cells.contains(&"preview"), "{export}");
    assert!(
        !cells.iter().flat_map(|cell| cell.split(';')).any(|cell| cell.trim().starts_with(['=', '+', '-', '@'])),
        "{export}"
    );
}

#[test]
fn a_backup_is_private_replaces_only_a_backup_and_restores_into_an_empty_store() {
    let world = Site::on_redb("").start();
    world.reply(&world.open(), "Ten euros a seat.");
    (0..2).for_each(|_| _ = world.cli(&["backup", "nightly"]));
    let backup = world.path("nightly");
    assert_eq!(backup.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    fails(&world.run(&["backup", "data/replygate.redb"]), 1, "is no backup");
    fails(&world.run(&["backup", "data"]), 1, "not a regular file");
    fails(&world.run(&["backup", "missing/nightly"]), 1, "missing/nightly was not written");
    fails(&world.run(&["restore", "nightly"]), 1, "locked");

    let (site, bytes) = (Site::on_redb(""), std::fs::read(&backup).unwrap());
    fails(&site.run(&["backup", backup.to_str().unwrap()]), 1, "holds no store");
    site.write("half", &bytes[..bytes.len() / 2]);
    fails(&site.run(&["restore", "half"]), 1, "cut short");
    site.cli(&["restore", backup.to_str().unwrap()]);
    fails(&site.run(&["restore", backup.to_str().unwrap()]), 1, "empty");
    assert_eq!(site.cli(&["audit", "verify"]), world.cli(&["audit", "verify"]));
    has(word(&site.start().agent.claim()["message"]["text"]), &["Ten euros a seat."]);
}

#[test]
fn login_prints_just_a_link() {
    let world = World::with(r#"public_url = "https://gateway.company.example""#);
    let link = world.cli(&["login"]);
    assert!(
        link.starts_with("https://gateway.company.example/")
            && link.contains("rgl_")
            && !link.contains(char::is_whitespace),
        "{link}"
    );
}
