//! A gateway process with a world around it: DNS, a vendor that signs, and a relay.

mod api;
pub mod doors;
mod process;
mod web;

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    process::{Command, Output},
    sync::LazyLock,
    time::{Duration, Instant},
};

use replygate::demo::{Dns, Mail, Sink, Taken, Vendor, Wire};
use serde_json::{Value, json};
use tempfile::TempDir;

pub use self::{
    api::{Answer, Api},
    process::Process,
    web::Web,
};

pub const DOMAIN: &str = "agents.example.com";
pub const PLAIN_ADDRESS: &str = "outreach@agents.example.com";
pub const VENDOR: &str = "sales@vendor.example";
pub const OPERATOR: &str = "ops@company.example";
/// How long anything that should happen may take on a busy machine.
pub const PATIENCE: Duration = Duration::from_mins(1);

/// One RSA key for every domain, since making one is slow.
pub static KEY: LazyLock<String> = LazyLock::new(|| replygate::auth::generate_key().unwrap());

/// The program, with none of the caller's settings.
pub fn program() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_replygate"));
    for name in ["REPLYGATE_CONFIG", "REPLYGATE_URL", "REPLYGATE_TOKEN", "REPLYGATE_LOG"] {
        command.env_remove(name);
    }
    command
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[track_caller]
pub fn eventually<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = found() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Settings for a new PostgreSQL schema if `REPLYGATE_TEST_POSTGRES` names a server; otherwise none, for redb.
/// A test about redb's file starts from `Site::on_redb`.
fn unused_store() -> String {
    let settings = |url| format!("store = {{ url = '{url}', schema = 'test_{}' }}", rand::random::<u64>());
    std::env::var("REPLYGATE_TEST_POSTGRES").map(settings).unwrap_or_default()
}

/// All that a gateway needs, before it is started.
pub struct Site {
    pub dns: Dns,
    pub relay: Sink,
    /// `vendor.example`: DMARC `p=reject`, and SPF that fails from loopback.
    pub vendor: Vendor,
    folder: TempDir,
    store: String,
}

impl Site {
    pub fn new(settings: &str) -> Self {
        Self::on(unused_store(), settings)
    }

    pub fn on_redb(settings: &str) -> Self {
        Self::on(String::new(), settings)
    }

    fn on(store: String, settings: &str) -> Self {
        let dns = Dns::start().unwrap();
        let vendor = Vendor::new("vendor.example", &KEY, &dns).unwrap();
        let site = Self { dns, relay: Sink::start().unwrap(), vendor, folder: TempDir::new().unwrap(), store };
        site.write("dkim.pem", KEY.as_bytes());
        site.configure(settings);
        site
    }

    /// Writes the configuration: the usual one, with `settings` laid over it.
    pub fn configure(&self, settings: &str) {
        let usual = format!(
            r#"
            domain = "{DOMAIN}"
            data_dir = "data"
            operators = ["{OPERATOR}"]
            dns.servers = ["{}"]
            relay.url = "smtp://{}"
            dkim = {{ selector = "rg1", key = "dkim.pem" }}
            agents.outreach.allow = ["*"]
            agents.other.allow = ["*"]
            [listen]
            smtp = "127.0.0.1:0"
            submission = "127.0.0.1:0"
            http = "127.0.0.1:0"
            milter = "unix:milter.sock"
            lmtp = "unix:lmtp.sock"
            "#,
            self.dns.address(),
            self.relay.address()
        );
        let mut config = usual.parse().unwrap();
        lay_over(&mut config, self.store.parse().unwrap());
        lay_over(&mut config, settings.parse().unwrap());
        self.write("replygate.toml", config.to_string().as_bytes());
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: &[u8]) -> PathBuf {
        std::fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    /// The program, in this site's folder and with its configuration.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = program();
        command.current_dir(self.path("")).env("REPLYGATE_CONFIG", self.path("replygate.toml")).args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        self.command(arguments).output().unwrap()
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub fn cli(&self, arguments: &[&str]) -> String {
        let output = self.run(arguments);
        assert!(output.status.success(), "{arguments:?}: {}{}", text(&output.stdout), text(&output.stderr));
        text(&output.stdout).trim_end().to_owned()
    }

    /// Another domain that signs, set up as `vendor.example` is.
    pub fn domain(&self, name: &str) -> Vendor {
        Vendor::new(name, &KEY, &self.dns).unwrap()
    }

    pub fn start(self) -> World {
        let process = Process::start(self.command(&["serve"]), &self.path("log"));
        let local = Api::local(&self.path("data/admin.sock"));
        let token =
            |request| Api::new(process.address("http"), &local.post("/v1/tokens", request).expect(201).text("/token"));
        let agent = token(json!({"agent": "outreach", "scopes": ["sessions", "send", "jobs", "read"]}));
        World { admin: token(json!({"admin": true})), agent, process, site: self }
    }
}

pub fn lay_over(table: &mut toml::Table, changes: toml::Table) {
    for (key, change) in changes {
        match (table.get_mut(&key), change) {
            (Some(toml::Value::Table(inner)), toml::Value::Table(changes)) => lay_over(inner, changes),
            (_, change) => _ = table.insert(key, change),
        }
    }
}

pub struct World {
    /// The agent `outreach`, with every scope.
    pub agent: Api,
    pub admin: Api,
    pub process: Process,
    site: Site,
}

impl std::ops::Deref for World {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

#[derive(Debug, Clone)]
pub struct Session {
    pub id: String,
    pub address: String,
}

impl Session {
    /// The session's route, with `rest` after it.
    pub fn at(&self, rest: &str) -> String {
        format!("/v1/sessions/{}{rest}", self.id)
    }
}

/// A plain first message to the vendor.
pub fn draft() -> Value {
    json!({"to": [VENDOR], "subject": "Quote", "text": "What do ten seats cost?"})
}

impl World {
    pub fn start() -> Self {
        Self::with("")
    }

    pub fn with(settings: &str) -> Self {
        Site::new(settings).start()
    }

    /// Kills the gateway with SIGKILL, if it still runs, and starts it again on new ports.
    pub fn restart(&mut self) {
        self.process.kill();
        self.process = Process::start(self.site.command(&["serve"]), &self.site.path("log"));
        for api in [&mut self.agent, &mut self.admin] {
            *api = Api::new(self.process.address("http"), &api.token);
        }
    }

    /// Puts `settings` in force, in place of those that the gateway started with.
    pub fn reload(&self, settings: &str) {
        let before = self.process.logged("reloaded").len();
        self.configure(settings);
        self.process.signal(nix::sys::signal::Signal::SIGHUP);
        eventually("the reload", || self.process.logged("reloaded").into_iter().nth(before));
    }

    pub fn address(&self, door: &str) -> SocketAddr {
        self.process.address(door)
    }

    pub fn caller(&self, token: &str) -> Api {
        Api::new(self.address("http"), token)
    }

    pub fn caller_with(&self, agent: &str, scopes: &[&str]) -> Api {
        self.caller(
            &self.admin.post("/v1/tokens", json!({"agent": agent, "scopes": scopes})).expect(201).text("/token"),
        )
    }

    /// A session bound to `vendor.example`.
    pub fn open(&self) -> Session {
        self.open_with(json!({"bind": ["vendor.example"]}))
    }

    pub fn open_with(&self, request: Value) -> Session {
        let session = self.agent.post("/v1/sessions", request).expect(201);
        Session { id: session.text("/id"), address: session.text("/address") }
    }

    /// Delivers bytes over SMTP from the vendor's envelope address, and returns the reply.
    pub fn deliver(&self, recipient: &str, raw: &[u8]) -> String {
        Wire::connect(self.address("smtp")).unwrap().deliver(VENDOR, &[recipient], raw).unwrap()
    }

    /// Has `vendor` sign `mail`, and delivers it.
    pub fn deliver_signed(&self, vendor: &Vendor, recipient: &str, mail: &Mail) -> String {
        self.deliver(recipient, &vendor.sign(mail).unwrap())
    }

    /// The vendor answers, signed, and gets 250.
    #[track_caller]
    pub fn reply(&self, session: &Session, text: &str) {
        let reply = self.deliver_signed(&self.vendor, &session.address, &self.vendor.mail(&session.address, text));
        assert!(reply.starts_with("250"), "{reply}");
    }

    /// The next message that reaches the relay, other than a digest.
    #[track_caller]
    pub fn relayed(&self) -> Taken {
        let mut taken = std::iter::from_fn(|| self.relay.next(PATIENCE));
        taken.find(|mail| !mail.mail_from.starts_with("postmaster@")).expect("nothing reached the relay")
    }

    pub fn status(&self) -> Value {
        self.admin.get("/v1/status").expect(200).json
    }

    /// The newest message in quarantine.
    #[track_caller]
    pub fn quarantined(&self) -> Value {
        self.admin.get("/v1/quarantine").expect(200).json["items"].get(0).expect("quarantine is empty").clone()
    }
}
