//! `replygate init`: the example configuration and a new DKIM key, and what is left for the admin to do.

use std::{
    fs::{self, OpenOptions, Permissions},
    io::{self, Write},
    os::unix::fs::{OpenOptionsExt, PermissionsExt, chown, fchown},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, ensure};
use clap::Args;
use nix::unistd::{Uid, User};
use serde::Serialize;

use super::{
    Common, Outcome,
    output::{self, say},
    postfix::{Postfix, USUAL_QUEUE},
    wiring::{self, EXAMPLE_DOMAIN, Record},
};
use crate::{
    auth::{Signer, generate_key},
    config::{Config, ConfigError, DEFAULT_PATH, shell},
    model::Domain,
};

const EXAMPLE: &str = include_str!("../../config/replygate.toml");

#[derive(Args)]
pub struct Init {
    /// The agents' own subdomain, such as agents.example.com
    #[arg(long)]
    domain: Domain,
    /// Keep everything in this folder [default: the system's folders, as the service expects]
    #[arg(long)]
    dir: Option<PathBuf>,
}

#[derive(Serialize)]
struct Report {
    config: PathBuf,
    key: PathBuf,
    notes: Vec<String>,
    dns: Vec<Record>,
    /// Shell commands.
    postfix: Option<String>,
    own_mx: Vec<String>,
    start: String,
}

impl Init {
    pub fn run(self, common: &Common) -> Outcome {
        let file =
            std::path::absolute(self.dir.map_or_else(|| common.config_path(), |dir| dir.join("replygate.toml")))?;
        let report = set_up(&self.domain, &file)?;
        if common.json { output::json(&report) } else { print(&report) }?;
        Ok(ExitCode::SUCCESS)
    }
}

fn set_up(domain: &Domain, file: &Path) -> anyhow::Result<Report> {
    let postfix = Postfix::ask(domain).ok();
    let unfit = |why: &str| ConfigError(format!("{domain} {why}: give the agents a subdomain of their own"));
    ensure!(domain.registered().is_some(), unfit("is a public suffix"));
    if let Some(setting) = postfix.as_ref().and_then(Postfix::mailboxes) {
        return Err(unfit(&format!("has people's mailboxes, by Postfix's {setting}")).into());
    }

    let is_service = file == Path::new(DEFAULT_PATH);
    let folder = file.parent().context("the configuration needs a file name")?;
    let text = configuration(domain, is_service, postfix.as_ref().map(Postfix::queue));
    let config = Config::parse(&text, folder)?;
    let dkim = config.dkim.as_ref().context("the example names no DKIM key")?;
    for path in [file, &dkim.key] {
        ensure!(!path.is_symlink() && !path.exists(), "{} exists already, so nothing was written", path.display());
    }

    let key = generate_key()?;
    let public = Signer::from_pem(&key, domain, &dkim.selector)?.dns_record();
    let user = if is_service { Some(service_user()?) } else { None };
    let cannot_make = |path: &Path| format!("cannot make {}", path.display());
    if !folder.exists() {
        make_folder(folder, 0o755, None).with_context(|| cannot_make(folder))?;
    }
    if let Some(user) = &user {
        make_service_folders(&config, postfix.as_ref(), user)?;
    }
    // The service reads its key through its group, and so cannot replace it.
    let (key_mode, group) = user.as_ref().map_or((0o600, None), |user| (0o640, Some(user.gid.as_raw())));
    write_new(&dkim.key, &key, key_mode, group).with_context(|| cannot_make(&dkim.key))?;
    write_new(file, &text, 0o644, None)
        .inspect_err(|_| _ = fs::remove_file(&*dkim.key))
        .with_context(|| cannot_make(file))?;

    let host = postfix.as_ref().and_then(Postfix::hostname).unwrap_or_else(|| domain.clone());
    let queue = postfix.as_ref().map_or(Path::new(USUAL_QUEUE), Postfix::queue);
    Ok(Report {
        config: file.to_owned(),
        key: dkim.key.to_path_buf(),
        notes: notes(&config, &host, queue),
        dns: vec![
            Record::mx(domain, &host),
            Record::spf(domain),
            Record::dkim(domain, &dkim.selector, public),
            Record::dmarc(domain),
        ],
        postfix: wiring::postfix_lines(&config, queue),
        own_mx: own_mx(domain),
        start: if user.is_some_and(|user| !user.uid.is_root()) {
            "systemctl enable --now replygate".into()
        } else {
            format!("replygate serve --config {}", shell::word(file))
        },
    })
}

/// The example, with its paths moved to where this installation has them.
fn configuration(domain: &Domain, is_service: bool, queue: Option<&Path>) -> String {
    let text = EXAMPLE.replace(EXAMPLE_DOMAIN, domain.as_str());
    match (is_service, queue) {
        (true, Some(queue)) => text.replace(USUAL_QUEUE, &queue.to_string_lossy()),
        (true, None) => text.replace("\nmilter =", "\n# milter =").replace("\nlmtp =", "\n# lmtp ="),
        (false, _) => text.replace("/var/lib/replygate", "data").replace(&format!("{USUAL_QUEUE}/replygate/"), ""),
    }
}

/// Without the package there may be no such user, and then the caller will run the gateway.
fn service_user() -> anyhow::Result<User> {
    let caller = Uid::effective();
    ensure!(caller.is_root(), "only root can write {DEFAULT_PATH}: use sudo, or --dir DIR for a folder of your own");
    User::from_name("replygate")?.or(User::from_uid(caller)?).context("there is no user named replygate")
}

fn make_service_folders(config: &Config, postfix: Option<&Postfix>, user: &User) -> anyhow::Result<()> {
    let mut folders = vec![(config.data_dir.to_path_buf(), 0o700, user.gid)];
    if let Some(postfix) = postfix {
        let owner = User::from_name(postfix.get("mail_owner"))?.context("Postfix's mail_owner does not exist")?;
        // With setgid, the sockets get Postfix's group without the gateway being in it.
        folders.push((postfix.queue().join("replygate"), 0o2750, owner.gid));
    }
    folders.into_iter().try_for_each(|(path, mode, group)| {
        make_folder(&path, mode, Some((user.uid.as_raw(), group.as_raw())))
            .with_context(|| format!("cannot make {}", path.display()))
    })
}

fn make_folder(path: &Path, mode: u32, owner: Option<(u32, u32)>) -> io::Result<()> {
    fs::create_dir_all(path)?;
    chown(path, owner.map(|(user, _)| user), owner.map(|(_, group)| group))?;
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// The file is never more open than `mode`, and ends up as exactly that, whatever the umask.
fn write_new(path: &Path, text: &str, mode: u32, group: Option<u32>) -> io::Result<()> {
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
    let mut complete = || {
        fchown(&file, None, group)?;
        file.set_permissions(Permissions::from_mode(mode))?;
        file.write_all(text.as_bytes())?;
        file.sync_all()
    };
    complete().inspect_err(|_| _ = fs::remove_file(path))
}

fn notes(config: &Config, host: &Domain, queue: &Path) -> Vec<String> {
    let domain = &config.domain;
    let mut notes = vec![format!(
        "The gateway takes every address at {domain}, so that must be a subdomain of its own, with no person's mailbox."
    )];
    if domain.registered() == Some(domain.as_str()) {
        notes
            .push(format!("{domain} is NOT a subdomain. If people have mail there, start again with agents.{domain}."));
    }
    if host == domain {
        notes.push(format!("The MX record below names {host}, which needs an A or AAAA record for this host."));
    }
    match &config.listen.milter {
        None => notes.push("No Postfix was found, so listen.milter and listen.lmtp are off.".into()),
        Some(milter) if !wiring::is_seen_from_chroot(milter, queue) => notes.push(format!(
            "A chrooted Postfix, as on Debian, sees only sockets under {}. For that, run init as root with no --dir.",
            queue.display()
        )),
        Some(_) => {}
    }
    notes
}

fn own_mx(domain: &Domain) -> Vec<String> {
    vec![
        "In [listen], set smtp = \"[::]:25\" and take out milter and lmtp. Open port 25 in the firewall.".into(),
        format!("Point the MX record at {domain} itself, and give that name this host's address."),
        format!("In [tls], name a certificate for {domain} and its key, so that senders can encrypt."),
        "In [relay], set the hosted relay's url (smtp://HOST:587), username and password_file.".into(),
        "In the SPF record, put the relay's include: in place of mx.".into(),
    ]
}

fn print(report: &Report) -> io::Result<()> {
    let path = |path: &Path| output::line(&path.to_string_lossy());
    say!("Wrote {} and {}.\n", path(&report.config), path(&report.key))?;
    report.notes.iter().try_for_each(|note| say!("{}", output::line(note)))?;
    say!("\n== Publish these DNS records\n")?;
    report.dns.iter().try_for_each(|record| say!("{record}"))?;
    if let Some(lines) = &report.postfix {
        say!("\n== Beside Postfix\n\n{lines}")?;
    }
    say!("\n== With no Postfix: as the subdomain's own MX, with a hosted relay\n")?;
    report.own_mx.iter().try_for_each(|step| say!("- {step}"))?;
    say!("\n== Name your agents and operators in the file, start the gateway, and check it with `replygate doctor`\n")?;
    say!("{}", output::line(&report.start))
}
