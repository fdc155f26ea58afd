//! Reaching the gateway: with a token, over the admin socket or, when no daemon runs, in this process.

use std::{
    io::{self, ErrorKind},
    ops::Deref,
    os::unix::fs::MetadataExt,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use nix::unistd::{Gid, Uid, getegid, geteuid, setegid, seteuid};
use tempfile::TempDir;
use tokio::net::{UnixListener, UnixStream};
use tokio_util::task::AbortOnDropHandle;

use super::Common;
use crate::{
    api,
    client::{Client, TOKEN_VARIABLE, URL_VARIABLE},
    config::{Config, ConfigError},
    gateway::Gateway,
    store::StoreError,
};

/// How long another command, or a daemon that is starting or stopping, may keep the store locked.
const LOCK_PATIENCE: Duration = Duration::from_secs(10);

pub struct Connection {
    client: Client,
    stand_in: Option<(AbortOnDropHandle<()>, TempDir)>,
}

impl Deref for Connection {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl From<Client> for Connection {
    fn from(client: Client) -> Self {
        Self { client, stand_in: None }
    }
}

impl Connection {
    pub fn has_daemon(&self) -> bool {
        self.stand_in.is_none()
    }
}

/// For what only an agent can do.
pub fn agent() -> Result<Client, ConfigError> {
    Client::from_environment()?.ok_or_else(|| {
        ConfigError(format!("set {URL_VARIABLE} to the gateway's address and {TOKEN_VARIABLE} to an agent's token"))
    })
}

/// For what only an admin can do. Whoever has no configuration, or may not open the socket, can show an admin's token.
pub async fn admin(common: &Common) -> Result<Connection> {
    if let Some(config) = common.config_if_any()?
        && !UnixStream::connect(config.admin_socket()).await.is_err_and(|error| is_denied(&error))
    {
        return local(&config).await;
    }
    either(common).await
}

/// For what both can do.
pub async fn either(common: &Common) -> Result<Connection> {
    match Client::from_environment()? {
        Some(client) => Ok(client.into()),
        None => local(&common.config()?).await,
    }
}

fn is_denied(error: &io::Error) -> bool {
    error.kind() == ErrorKind::PermissionDenied
}

async fn local(config: &Config) -> Result<Connection> {
    let (socket, started) = (config.admin_socket(), Instant::now());
    let is_locked = |error: &anyhow::Error| matches!(error.downcast_ref(), Some(StoreError { is_locked: true, .. }));
    loop {
        match UnixStream::connect(&socket).await {
            Ok(_) => return Ok(Client::on_socket(&socket)?.into()),
            Err(error) if is_denied(&error) => {
                bail!("cannot open {}: {error}. Run this as root or as the gateway's user", socket.display())
            }
            Err(_) => {}
        }
        // Nothing is signed before the daemon runs, so the key need not be readable.
        let open = Box::pin(Gateway::open(Config { dkim: None, ..config.clone() }));
        match as_owner(&config.data_dir, open).await? {
            Ok(gateway) => return stand_in(gateway),
            Err(error) if is_locked(&error) && started.elapsed() < LOCK_PATIENCE => {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            Err(error) => return Err(error),
        }
    }
}

/// Serves the admin socket's own routes, on a socket that only this user can reach.
fn stand_in(gateway: Gateway) -> Result<Connection> {
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let folder = tempfile::Builder::new().permissions(private).tempdir()?;
    let socket = folder.path().join("admin.sock");
    let listener = UnixListener::bind(&socket).with_context(|| format!("cannot listen on {}", socket.display()))?;
    let server = tokio::spawn(async move { _ = axum::serve(listener, api::local_router(gateway)).await });
    Ok(Connection { client: Client::on_socket(&socket)?, stand_in: Some((AbortOnDropHandle::new(server), folder)) })
}

/// Has root do `work` as the owner of `data_dir`, so that the daemon can use the files that it makes.
pub async fn as_owner<T>(data_dir: &Path, work: impl Future<Output = T>) -> Result<T> {
    let (user, group) = (geteuid(), getegid());
    let Some(folder) = data_dir.metadata().ok().filter(|_| user.is_root()) else { return Ok(work.await) };
    (setegid(Gid::from_raw(folder.gid())).and_then(|()| seteuid(Uid::from_raw(folder.uid()))))
        .with_context(|| format!("cannot act as the owner of {}", data_dir.display()))?;
    let result = work.await;
    seteuid(user).and_then(|()| setegid(group))?;
    Ok(result)
}
