//! How commands find the gateway, and what they say when they cannot.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    os::unix::fs::{MetadataExt, PermissionsExt, chown},
    process::Stdio,
};

use super::{admin_json, as_agent, count, fails, has, printed, word};
use crate::harness::{Site, World, program, text};

#[test]
fn a_token_made_before_the_first_serve_works_until_it_is_revoked() {
    let site = Site::new("");
    let token =
        site.cli(&["token", "create", "--agent", "other", "--scopes", "read,jobs", "--ttl", "2h", "--label", "early"]);
    fails(&site.run(&["status"]), 1, "not running");
    fails(&site.run(&["login"]), 1, "not running");
    let world = site.start();
    let id = world.caller(&token).get("/v1/whoami").expect(200).text("/id");
    let listed = world.cli(&["token", "list"]);
    has(&listed, &[&id, "other", "read, jobs", "early", "(admin)"]);
    assert!(!listed.contains(&token));
    world.cli(&["token", "revoke", &id]);
    world.caller(&token).get("/v1/whoami").expect(401);
    fails(&world.run(&["token", "create", "--agent", "nobody", "--scopes", "read"]), 1, "other, outreach");
    fails(&world.run(&["token", "create", "--agent", "other", "--scopes", "all"]), 2, "sessions, send, jobs, read");
}

#[test]
fn a_login_link_names_the_real_port_of_a_listener_on_port_0() {
    let world = World::start();
    has(&world.cli(&["login"]), &[&format!("{}/admin/login?link=", world.agent.url)]);
}

#[test]
fn commands_that_start_together_with_no_daemon_take_turns_at_the_store() {
    let site = Site::new("");
    let start = |()| site.command(&["token", "create", "--admin"]).stdout(Stdio::null()).spawn().unwrap();
    for mut command in [(); 4].map(start) {
        assert!(command.wait().unwrap().success());
    }
    assert_eq!(count(&admin_json(&site, &["token", "list"])), 4);
}

#[test]
fn files_made_with_no_daemon_belong_to_the_owner_of_data_dir() {
    let site = Site::on_redb("");
    std::fs::set_permissions(site.path(""), PermissionsExt::from_mode(0o755)).unwrap();
    std::fs::create_dir(site.path("data")).unwrap();
    if nix::unistd::geteuid().is_root() {
        chown(site.path("data"), Some(65534), Some(65534)).unwrap();
    }
    site.cli(&["token", "create", "--admin"]);
    let owner = |path: std::path::PathBuf| path.metadata().map(|found| (found.uid(), found.gid())).unwrap();
    let owners: Vec<_> = site.path("data").read_dir().unwrap().map(|file| owner(file.unwrap().path())).collect();
    assert!(!owners.is_empty() && owners.iter().all(|found| *found == owner(site.path("data"))), "{owners:?}");
}

#[test]
fn a_command_for_both_uses_the_token_if_one_is_set_and_else_the_admin_socket() {
    let world = World::start();
    world.open();
    world.caller_with("other", &["sessions"]).post("/v1/sessions", serde_json::json!({})).expect(201);
    let with_both =
        |arguments| printed(as_agent(&world, arguments).env("REPLYGATE_CONFIG", world.path("replygate.toml")));
    assert_eq!(with_both(&["session", "list"]).lines().count(), 2);
    assert_eq!(world.cli(&["session", "list"]).lines().count(), 3);
    has(&with_both(&["status"]), &["0 ready"]);
}

#[test]
fn missing_or_unsafe_variables_are_named() {
    fails(&program().args(["jobs", "claim"]).output().unwrap(), 2, "REPLYGATE_URL");
    for (url, token, saying) in [
        ("", "token", "both"),
        ("127.0.0.1:8025", "token", "must look like"),
        ("http://gateway.invalid", "token", "unencrypted"),
        ("unix:nowhere.sock", "two\nlines", "REPLYGATE_TOKEN"),
    ] {
        let variables = [("REPLYGATE_URL", url), ("REPLYGATE_TOKEN", token), ("REPLYGATE_ALLOW_HTTP", "0")];
        fails(&program().args(["jobs", "claim"]).envs(variables).output().unwrap(), 2, saying);
    }
    fails(&Site::new("").command(&["serve"]).env("REPLYGATE_LOG", "wran").output().unwrap(), 2, "REPLYGATE_LOG");
    fails(&program().args(["jobs", "run", "--timeout", "0", "--", "true"]).output().unwrap(), 2, "a second or more");
}

#[test]
fn a_token_from_a_file_that_an_editor_saved_still_works() {
    let world = World::start();
    printed(as_agent(&world, &["session", "list"]).env("REPLYGATE_TOKEN", format!("\u{feff}{}\r", world.agent.token)));
}

#[test]
fn the_token_goes_to_no_proxy_and_follows_no_redirect() {
    let (world, mock) = (World::start(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (mock_url, location) =
        (format!("http://{}", mock.local_addr().unwrap()), format!("{}/v1/sessions", world.agent.url));
    std::thread::spawn(move || {
        for mut stream in mock.incoming().flatten().take(2) {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            _ = write!(stream, "HTTP/1.1 307 Elsewhere\r\nLocation: {location}\r\nContent-Length: 0\r\n\r\n");
        }
    });
    let list = || as_agent(&world, &["session", "list"]);
    printed(
        list()
            .envs(["http_proxy", "HTTP_PROXY", "ALL_PROXY"].map(|name| (name, &mock_url)))
            .env("NO_PROXY", "")
            .env("no_proxy", ""),
    );
    fails(&list().env("REPLYGATE_URL", &mock_url).output().unwrap(), 1, "307");
}

#[test]
fn a_list_pages_through_and_goes_on_from_a_cursor() {
    let world = World::with("agents.outreach.requests_per_second = 100000");
    std::thread::scope(|threads| (0..7).for_each(|_| _ = threads.spawn(|| (0..143).for_each(|_| _ = world.open()))));
    assert_eq!(count(&admin_json(&world, &["session", "list"])), 1001);
    assert_eq!(world.cli(&["session", "list"]).lines().filter(|line| line.starts_with("ses_")).count(), 1001);
    let search = world.run(&["audit", "list", "--json"]);
    assert_eq!(count(&serde_json::from_slice(&search.stdout).unwrap()), 100);
    fails(&search, 0, "stopped after 100");
    assert!(count(&admin_json(&world, &["audit", "list", "--all"])) > 1001);
    let first = admin_json(&world, &["session", "list", "--limit", "2"]);
    assert_eq!(count(&admin_json(&world, &["session", "list", "--cursor", word(&first["next"])])), 999);

    let mut cut_off =
        world.command(&["session", "list"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(cut_off.stdout.take());
    let output = cut_off.wait_with_output().unwrap();
    assert_eq!((output.status.code(), text(&output.stderr)), (Some(0), String::new()));
}

#[test]
fn a_closed_pipe_neither_stops_a_command_halfway_nor_hides_a_failure() {
    let mut world = World::start();
    let status = |world: &World, arguments: &[&str]| {
        let (_, nowhere) = std::io::pipe().unwrap();
        world.command(arguments).stdout(nowhere).stderr(Stdio::null()).status().unwrap().code()
    };
    let session = world.open();
    let ids = ["One", "Two"].map(|words| {
        world.deliver(&session.address, &world.vendor.mail(&session.address, words).unsigned());
        world.admin.get("/v1/quarantine").text("/items/0/id")
    });
    assert_eq!(status(&world, &["quarantine", "release", &ids[0], &ids[1]]), Some(0));
    assert_eq!(count(&admin_json(&world, &["quarantine", "list"])), 0);
    world.process.kill();
    assert_eq!(status(&world, &["status"]), Some(1));
}
