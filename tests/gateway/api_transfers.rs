//! Large and slow bodies over HTTP, in both directions.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
};

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use reqwest::{Method, blocking::Body};
use serde_json::{Value, json};

use crate::harness::{Answer, PATIENCE, World, draft, eventually};

/// Sends the head of a request, and leaves the rest to the test.
fn begin(world: &World, line: &str, token: &str, headers: &str) -> BufReader<TcpStream> {
    let mut stream = TcpStream::connect(world.address("http")).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    write!(stream, "{line} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n{headers}\r\n").unwrap();
    BufReader::new(stream)
}

fn status(stream: &mut BufReader<TcpStream>) -> String {
    let line = stream.lines().map(Result::unwrap).find(|line| line.starts_with("HTTP/1.1 ")).unwrap();
    line[9..12].to_owned()
}

fn draft_with_file(bytes: usize) -> Value {
    let mut draft = draft();
    let content = BASE64.encode("ten seats\n".repeat(bytes / 10));
    draft["attachments"] = json!([{"filename": "a.txt", "content_type": "text/plain", "content_base64": content}]);
    draft
}

#[test]
fn a_caller_is_refused_before_the_body_is_sent() {
    let world = World::start();
    let headers = "Content-Length: 10000000\r\nExpect: 100-continue\r\n";
    assert_eq!(status(&mut begin(&world, "POST /v1/sessions", "wrong", headers)), "401");
    assert_eq!(status(&mut begin(&world, "POST /v1/sessions", &world.agent.token, headers)), "413");
}

#[test]
fn a_client_that_sends_all_of_an_oversized_body_still_reads_why_it_was_refused() {
    let world = World::start();
    let mut stream = begin(&world, "POST /v1/sessions", &world.agent.token, "Content-Length: 20000000\r\n");
    stream.get_mut().write_all(&vec![b' '; 20_000_000]).unwrap();
    assert_eq!(status(&mut stream), "413");
}

#[test]
fn only_a_draft_may_be_large_with_a_length_or_in_chunks() {
    let world = World::with("limits.message_bytes = 1000000");
    let session = world.open();
    let chunked = |path: &str, body: &Value| {
        Answer::to(world.agent.request(Method::POST, path).body(Body::new(std::io::Cursor::new(body.to_string()))))
    };
    let (fits, too_large) = (draft_with_file(400_000), draft_with_file(1_500_000));
    chunked("/v1/sessions", &fits).expect(413).refused("too_large");
    chunked(&session.at("/messages"), &too_large).expect(413).refused("too_large");
    world.agent.post(&session.at("/messages"), too_large).expect(413).refused("too_large");
    world.agent.post(&session.at("/messages"), json!({"to": vec![""; 100_000], "text": ""})).refused("too_large");
    chunked(&session.at("/messages"), &fits).expect(202);
}

#[test]
fn a_large_body_waits_for_memory_while_small_requests_go_on() {
    let world = World::with("limits = { message_bytes = 1000000, buffer_bytes = 1000000 }");
    let (session, body) = (world.open(), draft_with_file(300_000).to_string());
    let headers = format!("Content-Length: {}\r\nExpect: 100-continue\r\n", body.len());
    let upload = || begin(&world, &format!("POST {}", session.at("/previews")), &world.agent.token, &headers);
    let mut first = upload();
    assert_eq!(status(&mut first), "100");
    let mut second = upload();
    world.agent.post(&session.at("/previews"), draft()).expect(200);
    second.get_ref().set_nonblocking(true).unwrap();
    assert!(second.fill_buf().is_err(), "the second body was asked for while the first held the memory");
    second.get_ref().set_nonblocking(false).unwrap();

    drop(first);
    assert_eq!(status(&mut second), "100");
    second.get_mut().write_all(body.as_bytes()).unwrap();
    assert_eq!(status(&mut second), "200");
}

#[test]
fn a_body_that_stops_arriving_is_refused() {
    let world = World::with("limits.idle = '2s'");
    let mut stream = begin(&world, "POST /v1/sessions", &world.agent.token, "Content-Length: 100\r\n");
    stream.get_mut().write_all(b"{}").unwrap();
    assert_eq!(status(&mut stream), "400");
    assert_eq!(world.agent.get("/v1/sessions").json["items"], json!([]));
}

#[test]
fn attachments_and_sources_download_as_inert_files() {
    let world = World::start();
    let (session, page) = (world.open(), "<script>alert(1)</script>");
    let body = format!(
        "--b\r\n\r\nSee the page.\r\n--b\r\nContent-Type: text/html\r\n\
         Content-Disposition: attachment; filename=\"page.html\"\r\n\r\n{page}\r\n--b--\r\n"
    );
    let mut mail = world.vendor.mail(&session.address, "").with("Content-Type", "multipart/mixed; boundary=b");
    mail.body = body;
    world.deliver_signed(&world.vendor, &session.address, &mail);
    let message = format!("/v1/messages/{}", world.agent.claim()["message"]["id"].as_str().unwrap());
    for file in [world.agent.get(&format!("{message}/attachments/0")), world.admin.get(&format!("{message}/source"))] {
        let header = |name: &str| file.headers[name].to_str().unwrap();
        assert!(file.body.contains(page), "{}", file.body);
        assert_eq!((header("content-type"), header("x-content-type-options")), ("application/octet-stream", "nosniff"));
        assert!(header("content-disposition").starts_with("attachment; "));
        assert!(header("content-security-policy").starts_with("sandbox"));
    }
    world.agent.get(&format!("{message}/attachments/1")).refused("not_found");
}

#[test]
fn a_backup_that_its_reader_stalls_is_given_up_and_ends_in_an_error() {
    let world = World::with("limits.idle = '2s'");
    // More than the sockets' buffers hold.
    let (postmaster, line) = ("postmaster@agents.example.com", "x".repeat(998) + "\r\n");
    for number in 0..2 {
        let mail = format!("From: a@unsigned.example\r\nSubject: {number}\r\n\r\n{}", line.repeat(8000));
        assert!(world.deliver(postmaster, mail.as_bytes()).starts_with("250"));
    }
    let mut stream = begin(&world, "GET /v1/admin/backup", &world.admin.token, "");
    assert_eq!(status(&mut stream), "200");
    eventually("the backup to be given up", || world.process.log().contains("read too slowly").then_some(()));
    let mut rest = Vec::new();
    _ = stream.read_to_end(&mut rest);
    assert!(rest.len() < 16_000_000 && !rest.ends_with(b"\r\n0\r\n\r\n"));
    assert!(world.admin.get("/v1/admin/backup").expect(200).body.len() > 16_000_000);
}

#[test]
fn a_token_revoked_while_its_draft_is_on_the_way_sends_nothing() {
    let world = World::start();
    let made = world.admin.post("/v1/tokens", json!({"agent": "outreach", "scopes": ["send"]})).expect(201);
    let (line, body) = (format!("POST {}", world.open().at("/messages")), draft().to_string());
    let headers = format!("Expect: 100-continue\r\nContent-Length: {}\r\n", body.len());
    let mut upload = begin(&world, &line, &made.text("/token"), &headers);
    assert_eq!(status(&mut upload), "100");
    Answer::to(world.admin.request(Method::DELETE, &format!("/v1/tokens/{}", made.text("/id")))).expect(204);
    upload.get_mut().write_all(body.as_bytes()).unwrap();
    assert_eq!(status(&mut upload), "401");
}
