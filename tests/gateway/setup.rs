//! `init`, `doctor` and the manual. The checks against a real Postfix are in `tests/interop`.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    os::unix::{
        fs::{DirBuilderExt, PermissionsExt},
        net::UnixListener,
    },
    process::Output,
};

use replygate::config::Config;
use serde_json::Value;

use crate::harness::{DOMAIN, Process, Site, text};

/// Runs as on a host with no Postfix, whatever this one has.
fn run(site: &Site, arguments: &[&str]) -> Output {
    site.command(arguments).env("MAIL_CONFIG", site.path("no-postfix")).output().unwrap()
}

fn json(output: &Output) -> Value {
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", text(&output.stderr)))
}

/// A site whose files and DNS records are those of `init`, with free ports and the site's resolver and relay.
fn initialised() -> Site {
    let site = Site::new("");
    for name in ["replygate.toml", "dkim.pem"] {
        fs::remove_file(site.path(name)).unwrap();
    }
    let report = json(&run(&site, &["init", "--domain", "Agents.Example.com.", "--dir", ".", "--json"]));
    for record in report["dns"].as_array().unwrap().iter().filter(|record| record["type"] == "TXT") {
        site.dns.add_txt(record["name"].as_str().unwrap(), record["value"].as_str().unwrap());
    }
    site.dns.add_mx(DOMAIN, 10, DOMAIN);
    site.dns.add_address(DOMAIN, [192, 0, 2, 1].into());
    let config = fs::read_to_string(site.path("replygate.toml")).unwrap();
    let config = config.replace("127.0.0.1:25\"", &format!("{}\"", site.relay.address()));
    let config = config.replace(":8025", ":0").replace(":2587", ":0");
    site.write("replygate.toml", format!("{config}[dns]\nservers = [\"{}\"]", site.dns.address()).as_bytes());
    site
}

/// Each as `name: fix`.
fn problems(site: &Site) -> Vec<String> {
    let output = run(site, &["doctor", "--json"]);
    let report = json(&output);
    let failed = report["checks"].as_array().unwrap().iter().filter(|check| check["status"] == "problem");
    let describe = |check: &Value| format!("{}: {}", check["name"].as_str().unwrap(), check["fix"].as_str().unwrap());
    let problems: Vec<_> = failed.map(describe).collect();
    assert_eq!(output.status.code(), Some(i32::from(!problems.is_empty())));
    problems
}

#[track_caller]
fn assert_one_problem(site: &Site, start: &str) {
    let problems = problems(site);
    assert!(matches!(&problems[..], [only] if only.starts_with(start)), "{problems:?}");
}

#[test]
fn what_init_writes_runs_and_satisfies_doctor() {
    let site = initialised();
    assert_eq!(fs::metadata(site.path("dkim.pem")).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(problems(&site), [""; 0]);
    let _gateway = Process::start(site.command(&["serve"]), &site.path("log"));
    assert!(text(&run(&site, &["doctor"]).stdout).contains("It is running"));
    assert_eq!(problems(&site), [""; 0]);
}

#[test]
fn init_prints_records_that_fit_a_zone_file_and_both_ways_to_run() {
    let site = Site::new("");
    let printed = text(&run(&site, &["init", "--domain", "vendor.co.uk", "--dir", "new/folder"]).stdout);
    let dkim = printed.lines().find(|line| line.starts_with("rg1._domainkey.vendor.co.uk. IN TXT \"v=DKIM1")).unwrap();
    assert!(dkim.split('"').all(|part| part.len() <= 255));
    for part in ["NOT a subdomain", "add relay_domains 'vendor.co.uk'", "new/folder/milter.sock", "hosted relay"] {
        assert!(printed.contains(part), "{printed}");
    }
}

#[test]
fn init_overwrites_nothing_and_leaves_nothing_when_it_refuses() {
    for (kept, absent) in [("dkim.pem", "replygate.toml"), ("replygate.toml", "dkim.pem")] {
        let site = Site::new("");
        site.write(kept, b"precious");
        fs::remove_file(site.path(absent)).unwrap();
        let output = run(&site, &["init", "--domain", DOMAIN, "--dir", "."]);
        assert_eq!(output.status.code(), Some(1));
        assert!(text(&output.stderr).contains(&format!("{kept} exists already")));
        assert_eq!(fs::read(site.path(kept)).unwrap(), b"precious");
        assert!(!site.path(absent).exists());
    }
    let site = Site::new("");
    for domain in ["co.uk", "localhost", "a.example'; reboot"] {
        assert_eq!(run(&site, &["init", "--domain", domain, "--dir", "new"]).status.code(), Some(2));
        assert!(!site.path("new").exists());
    }
}

#[test]
fn doctor_gives_the_fix_for_each_wrong_record() {
    let site = initialised();
    let (dkim, dmarc) = (format!("rg1._domainkey.{DOMAIN}"), format!("_dmarc.{DOMAIN}"));
    for (wrong, fix) in [
        ("v=spf1 +all", "spf: End it with -all"),
        ("v=spf1 ip4:198.51.100.1 -all", "spf: Add to it: ip4:192.0.2.1"),
        ("v=spf1 mx mistake -all", "spf: Publish"),
        ("some other text", "spf: Publish"),
    ] {
        site.dns.set_txt(DOMAIN, wrong);
        assert_one_problem(&site, fix);
    }
    site.dns.set_txt(DOMAIN, "v=spf1 a -all");

    site.dns.remove(&dmarc);
    assert_one_problem(&site, &format!("dmarc: Publish: {dmarc}. IN TXT"));
    site.dns.add_txt("_dmarc.example.com", "v=DMARC1; p=reject");
    site.dns.set_txt(&dkim, "v=DKIM1; p=AAAA");
    assert_one_problem(&site, &format!("dkim: Publish: {dkim}. IN TXT"));

    site.dns.remove(DOMAIN);
    assert!(problems(&site)[0].starts_with(&format!("mx: Publish: {DOMAIN}. IN MX")));
}

#[test]
fn doctor_finds_an_open_key_a_broken_key_and_a_relay_that_cannot_be_used() {
    let site = initialised();
    let set_mode = |mode| fs::set_permissions(site.path("dkim.pem"), fs::Permissions::from_mode(mode)).unwrap();
    set_mode(0o644);
    assert_one_problem(&site, "dkim.key: Run: chmod o=");
    set_mode(0o600);

    let config = fs::read_to_string(site.path("replygate.toml")).unwrap();
    // The sink offers no TLS.
    site.write("replygate.toml", config.replace("[relay]", "[relay]\ntls = \"required\"").as_bytes());
    assert_one_problem(&site, "relay: ");

    site.write("replygate.toml", config.as_bytes());
    site.write("dkim.pem", b"not a key");
    assert_one_problem(&site, "configuration: ");
}

#[test]
fn doctor_finds_an_open_database_password() {
    let site = initialised();
    let config = fs::read_to_string(site.path("replygate.toml")).unwrap();
    let store = "\n[store]\nurl = \"postgres:///mail?host=/nowhere\"\npassword_file = \"data base\"";
    site.write("replygate.toml", (config + store).as_bytes());
    fs::set_permissions(site.write("data base", b"word"), fs::Permissions::from_mode(0o644)).unwrap();
    assert_one_problem(&site, "store password: Run: chmod o= '");
}

#[test]
fn doctor_finds_a_running_gateway_that_cannot_write_its_store() {
    let site = initialised();
    let socket = Config::load(&site.path("replygate.toml")).unwrap().admin_socket();
    fs::DirBuilder::new().mode(0o700).create(socket.parent().unwrap()).unwrap();
    let unwell = UnixListener::bind(socket).unwrap();
    std::thread::spawn(move || {
        for mut stream in unwell.incoming().flatten().take(2) {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            _ = write!(stream, "HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n");
        }
    });
    let printed = text(&run(&site, &["doctor"]).stdout);
    assert!(printed.lines().any(|line| line.starts_with("FAIL  gateway") && line.contains("503")), "{printed}");
}

#[test]
fn a_control_character_in_a_path_does_not_reach_the_terminal() {
    let printed = text(&run(&Site::new(""), &["init", "--domain", DOMAIN, "--dir", "a\u{1b}[2J"]).stdout);
    assert!(printed.contains("a\u{fffd}[2J") && !printed.contains('\u{1b}'), "{printed}");
}

#[test]
fn the_manual_and_the_completions_know_the_commands() {
    let site = Site::new("");
    site.cli(&["manual", "."]);
    assert!(fs::read_to_string(site.path("replygate.1")).unwrap().contains("doctor"));
    assert!(fs::read_to_string(site.path("replygate-init.1")).unwrap().contains("domain"));
    assert!(site.cli(&["completions", "bash"]).contains("--domain"));
}
