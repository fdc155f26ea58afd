//! `session`, `send`, `message` and `jobs`.

use std::fs::File;

use serde_json::json;

use super::{admin_json, agent_json, as_agent, count, fails, has, printed, word};
use crate::harness::{OPERATOR, VENDOR, World, text};

#[test]
fn a_session_is_opened_changed_bound_closed_and_erased() {
    let world = World::start();
    let opened = agent_json(&world, &["session", "open", "--bind", "vendor.example", "--external-id", "crm-7"]);
    let id = word(&opened["id"]);
    let updated = agent_json(&world, &["session", "update", id, "--context", r#"{"seats": 10}"#]);
    assert_eq!((&updated["context"], &updated["thread"]), (&json!({"seats": 10}), &json!([])));
    has(&world.cli(&["session", "bind", id, "billing.example", "--receive-only"]), &["billing.example (receive only)"]);
    assert_eq!(admin_json(&world, &["session", "unbind", id, "vendor.example"])["bind"], json!(["billing.example"]));
    assert_eq!(agent_json(&world, &["session", "close", id])["state"], "closed");
    assert_eq!(count(&agent_json(&world, &["session", "list", "--state", "open"])), 0);
    assert_eq!(agent_json(&world, &["session", "reopen", id])["state"], "open");
    has(&printed(&mut as_agent(&world, &["session", "list", "--external-id", "crm-7"])), &[id, "outreach", "crm-7"]);
    world.cli(&["session", "erase", id]);
    assert_eq!(agent_json(&world, &["session", "show", id])["context"], json!({}));
}

#[test]
fn a_confined_token_previews_and_applies_text_from_standard_input_with_an_attachment() {
    let world = World::start();
    let session = world.open();
    let token = printed(&mut as_agent(&world, &["session", "token", &session.id, "--scopes", "send,read"]));
    let model = |arguments: &[&str]| {
        let mut command = as_agent(&world, arguments);
        command.env("REPLYGATE_TOKEN", &token);
        command
    };
    world.write("needs.txt", b"Ten seats.");
    let utf16: Vec<u8> = "\u{feff}Grüße, see the file.\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mut preview = model(&["send", "--to", VENDOR, "--subject", "Quote", "--attach", "needs.txt", "--preview"]);
    let shown = printed(preview.stdin(File::open(world.write("letter", &utf16)).unwrap()));
    has(&shown, &["| Grüße, see the file.", "needs.txt, text/plain, 10 bytes", "Nothing was sent"]);
    assert_eq!(world.agent.get(&session.at("")).json["thread"], json!([]));

    has(&printed(&mut model(&["send", "--apply", shown.rsplit(' ').next().unwrap()])), &["queued"]);
    has(&text(&world.relayed().raw), &["needs.txt", "Subject: Quote"]);
    has(&printed(&mut model(&["session", "show"])), &["awaiting_reply", "outgoing", VENDOR, "Quote"]);

    let id = world.agent.get(&session.at("")).text("/thread/0/id");
    has(&printed(&mut model(&["message", "attachment", &id, "0"])), &["| Ten seats."]);
    printed(&mut model(&["message", "attachment", &id, "0", "--to", "copy.txt"]));
    assert_eq!(std::fs::read(world.path("copy.txt")).unwrap(), b"Ten seats.");
}

#[test]
fn the_command_that_a_preview_prints_works_with_an_unconfined_token() {
    let world = World::start();
    let id = world.open().id;
    let preview = ["send", "--session", &id, "--to", VENDOR, "--subject", "Quote", "--text", "Hello", "--preview"];
    let shown = printed(&mut as_agent(&world, &preview));
    let command: Vec<_> = shown.rsplit_once(": replygate ").unwrap().1.split(' ').collect();
    has(&printed(&mut as_agent(&world, &command)), &["queued"]);
}

#[test]
fn a_repeated_key_sends_once_and_a_refusal_is_the_problem_document_with_status_1() {
    let world = World::start();
    let session = world.open();
    let send = |more: &[&str]| {
        as_agent(&world, &["send", "--json", "--session", &session.id, "--subject", "Quote"])
            .args(more)
            .output()
            .unwrap()
    };
    fails(&send(&["--to", VENDOR]), 2, "empty");
    fails(&send(&["--to", VENDOR, "--text", "Hello", "--attach", "missing.pdf"]), 2, "missing.pdf");
    fails(&send(&["--to", VENDOR, "--text", "--preview"]), 2, "an option");
    let keyed = ["--to", VENDOR, "--text", "Hello", "--idempotency-key", "first"];
    let (first, again) = (send(&keyed), send(&keyed));
    assert!(first.status.success() && first.stdout == again.stdout, "{}", text(&again.stderr));
    assert_eq!(world.relayed().recipients, [VENDOR]);
    fails(&send(&keyed[..4]), 1, r#""code":"awaiting_reply""#);

    fails(&send(&["--escalate", "--to", VENDOR, "--text", "Help"]), 2, "cannot be used with");
    assert!(send(&["--escalate", "--text", "Help"]).status.success());
    assert_eq!(world.relayed().recipients, [OPERATOR]);
}

#[test]
fn a_job_is_claimed_extended_given_back_retried_and_acknowledged() {
    let world = World::with("jobs.attempts = 1");
    assert_eq!(printed(&mut as_agent(&world, &["jobs", "claim"])), "No job is ready.");
    world.reply(&world.open(), "Ten euros a seat.");
    let job = agent_json(&world, &["jobs", "claim", "--wait", "30s"])["jobs"][0].clone();
    let (id, lease) = (word(&job["id"]), word(&job["lease"]));
    has(&printed(&mut as_agent(&world, &["message", "show", word(&job["message"]["id"])])), &["| Ten euros", "pass"]);
    agent_json(&world, &["jobs", "extend", id, "--lease", lease, "--lease-for", "1h"]);
    agent_json(&world, &["jobs", "nack", id, "--lease", lease]);
    has(&world.cli(&["jobs", "list", "--state", "dead"]), &[id]);
    world.cli(&["jobs", "retry", id]);

    let shown = printed(&mut as_agent(&world, &["jobs", "claim"]));
    has(&shown, &[id, "| Ten euros a seat."]);
    fails(&as_agent(&world, &["jobs", "ack", id, "--lease", lease]).output().unwrap(), 1, "lease_lost");
    let lease = shown.lines().find_map(|line| line.strip_prefix("Lease")).unwrap().trim();
    agent_json(&world, &["jobs", "ack", id, "--lease", lease, "--wake-after", "2d"]);
    assert_eq!(count(&agent_json(&world, &["jobs", "list", "--state", "done"])), 1);
}
