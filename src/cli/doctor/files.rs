//! Who can open the keys, the store and Postfix's sockets.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use nix::unistd::{Gid, Uid, User};

use super::{Checks, Verdict, ok, problem, warning};
use crate::{
    cli::postfix::{Postfix, USUAL_QUEUE},
    config::{Config, Endpoint, shell},
};

const READ: u32 = 4;
const WRITE: u32 = 2;
const ENTER: u32 = 1;

pub struct Facts {
    /// Whoever owns `data_dir`.
    gateway: Option<Account>,
    postfix: Option<Account>,
    data: Option<Chain>,
    secrets: Vec<(&'static str, Chain)>,
    sockets: Vec<(&'static str, Socket)>,
}

enum Socket {
    Tcp,
    Unix(Chain),
    /// Only its folder, while the gateway is stopped.
    Folder(Chain),
    NoFolder(PathBuf),
}

struct Account {
    name: String,
    uid: u32,
    groups: Vec<u32>,
}

struct Node {
    path: PathBuf,
    mode: u32,
    uid: u32,
    gid: u32,
}

/// A file, and the folders above it.
struct Chain {
    file: Node,
    folders: Vec<Node>,
}

impl Account {
    fn of(user: User) -> Self {
        let mut groups = vec![user.gid];
        #[cfg(target_os = "linux")]
        if let Ok(name) = std::ffi::CString::new(user.name.as_str()) {
            groups.extend(nix::unistd::getgrouplist(&name, user.gid).unwrap_or_default());
        }
        Self { name: user.name, uid: user.uid.as_raw(), groups: groups.into_iter().map(Gid::as_raw).collect() }
    }

    fn may(&self, bit: u32, node: &Node) -> bool {
        let shift = if node.uid == self.uid { 6 } else { 3 * u32::from(self.groups.contains(&node.gid)) };
        self.uid == 0 || node.mode >> shift & bit != 0
    }

    /// The file or folder that keeps this account from the file.
    fn obstacle<'a>(&self, bit: u32, chain: &'a Chain) -> Option<&'a Path> {
        let closed = chain.folders.iter().rfind(|folder| !self.may(ENTER, folder));
        closed.or(Some(&chain.file).filter(|file| !self.may(bit, file))).map(|node| node.path.as_path())
    }
}

impl Chain {
    fn to(path: &Path) -> Option<Self> {
        let node = |path: &Path| {
            let found = path.metadata().ok()?;
            Some(Node { path: path.to_owned(), mode: found.mode(), uid: found.uid(), gid: found.gid() })
        };
        let path = path.canonicalize().ok()?;
        Some(Self { file: node(&path)?, folders: path.ancestors().skip(1).filter_map(node).collect() })
    }
}

impl Facts {
    pub fn gather(config: &Config, postfix: Option<&Postfix>) -> Self {
        let secrets = [
            ("dkim.key", config.dkim.as_ref().map(|dkim| &dkim.key)),
            ("tls.key", config.tls.as_ref().map(|tls| &tls.key)),
            ("relay password", config.relay.as_ref().and_then(|relay| relay.password_file.as_ref())),
            ("store password", config.store.password_file.as_ref()),
            ("classifier key", config.sanitizer.classifier.as_ref().and_then(|model| model.api_key_file.as_ref())),
        ];
        let webhooks = config
            .agents
            .values()
            .map(|agent| ("webhook secret", agent.webhook.as_ref().map(|hook| &hook.secret_file)));
        let socket = |endpoint: &Endpoint| {
            let Endpoint::Unix(path) = endpoint else { return Socket::Tcp };
            let folder = path.parent().unwrap_or(path);
            let found = Chain::to(path).map(Socket::Unix).or_else(|| Chain::to(folder).map(Socket::Folder));
            found.unwrap_or_else(|| Socket::NoFolder(folder.to_owned()))
        };
        let sockets = [("listen.milter", &config.listen.milter), ("listen.lmtp", &config.listen.lmtp)];
        let data = Chain::to(&config.data_dir);
        Self {
            gateway: data.as_ref().and_then(|data| User::from_uid(Uid::from_raw(data.file.uid)).ok()?).map(Account::of),
            postfix: postfix.and_then(|postfix| User::from_name(postfix.get("mail_owner")).ok()?).map(Account::of),
            data,
            // One that is missing fails the check of the configuration.
            secrets: secrets
                .into_iter()
                .chain(webhooks)
                .filter_map(|(name, path)| Some((name, Chain::to(path?)?)))
                .collect(),
            sockets: sockets
                .into_iter()
                .filter_map(|(name, endpoint)| Some((name, socket(endpoint.as_ref()?))))
                .collect(),
        }
    }

    pub fn judge(&self) -> Checks {
        let mut checks = Vec::new();
        checks.extend(self.data.iter().map(|data| ("data_dir", secret(data, self.gateway.as_ref()))));
        checks.extend(self.secrets.iter().map(|(name, file)| (*name, secret(file, self.gateway.as_ref()))));
        checks.extend(self.sockets.iter().map(|(name, found)| (*name, socket(found, self.postfix.as_ref()))));
        checks
    }
}

fn secret(chain: &Chain, gateway: Option<&Account>) -> Verdict {
    let path = shell::word(&chain.file.path);
    if chain.file.mode & (READ | WRITE) != 0 {
        return problem(format!("{path} is open to every user"), format!("Run: chmod o= {path}"));
    }
    match gateway.and_then(|gateway| Some((&gateway.name, shell::word(gateway.obstacle(READ, chain)?)))) {
        Some((user, closed)) => problem(
            format!("The gateway's user, {user}, cannot read {path}"),
            format!("Run: chgrp {user} {closed} && chmod g+rX {closed}"),
        ),
        None => ok(format!("{path} is private")),
    }
}

fn socket(found: &Socket, postfix: Option<&Account>) -> Verdict {
    let make = |folder: &Path| format!("Run: install -d -o replygate -g postfix -m 2750 {}", shell::word(folder));
    let (chain, bit) = match found {
        Socket::Tcp => {
            let detail = "Whoever can connect to this port can claim any sender's IP address";
            return warning(detail, "Use a unix socket, or let only Postfix through the firewall.");
        }
        Socket::NoFolder(folder) => return problem(format!("{} does not exist", folder.display()), make(folder)),
        Socket::Unix(chain) if chain.file.mode & WRITE != 0 => {
            let detail =
                format!("Every user can open {}, and claim any sender's IP address", chain.file.path.display());
            return problem(detail, "Take out listen.socket_mode, and restart the gateway.");
        }
        Socket::Unix(chain) => (chain, WRITE),
        Socket::Folder(chain) => (chain, ENTER),
    };
    let path = chain.file.path.display();
    match postfix.and_then(|postfix| postfix.obstacle(bit, chain)) {
        Some(closed) => problem(
            format!("Postfix cannot open {}", closed.display()),
            format!(
                "{}, put the socket there, and restart the gateway.",
                make(&Path::new(USUAL_QUEUE).join("replygate"))
            ),
        ),
        None if bit == WRITE => ok(format!("{path} is closed to other users")),
        None => ok(format!("The socket will be made in {path}")),
    }
}

#[cfg(test)]
mod tests {
    use super::{super::Level, *};

    /// Root's file in root's folder, both of group 7.
    fn chain(folder_mode: u32, file_mode: u32) -> Chain {
        let node = |path: &str, mode| Node { path: path.into(), mode, uid: 0, gid: 7 };
        Chain { file: node("/keys/file", file_mode), folders: vec![node("/keys", folder_mode)] }
    }

    fn member_of(group: u32) -> Account {
        Account { name: "service".into(), uid: 100, groups: vec![100, group] }
    }

    #[test]
    fn a_key_is_for_the_gateway_and_nobody_else() {
        let fix = |folder, file| secret(&chain(folder, file), Some(&member_of(7))).fix;
        assert_eq!(fix(0o755, 0o640), None);
        assert_eq!(fix(0o755, 0o644).unwrap(), "Run: chmod o= /keys/file");
        assert!(fix(0o755, 0o600).unwrap().ends_with("g+rX /keys/file"));
        assert!(fix(0o700, 0o640).unwrap().ends_with("g+rX /keys"));
    }

    #[test]
    fn a_socket_is_for_postfix_and_nobody_else() {
        let level = |mode, group| socket(&Socket::Unix(chain(0o755, mode)), Some(&member_of(group))).status;
        assert_eq!([level(0o660, 7), level(0o660, 8), level(0o666, 7)], [Level::Ok, Level::Problem, Level::Problem]);
    }
}
