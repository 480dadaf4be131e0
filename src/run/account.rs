//! `--user` and `--group`.

use std::os::unix::process::CommandExt;
use std::path::Path;

use nix::unistd::{self, Gid, Group, Uid, User};

use crate::commands::Outcome;

/// The user and group to run as.
pub(super) struct Account {
    user: Option<User>,
    group: Option<Gid>,
}

impl Account {
    /// Looks up names or numbers.
    pub(super) fn find(user: Option<&str>, group: Option<&str>) -> Result<Self, String> {
        let user = user.map(find_user).transpose()?;
        let group = group.map(find_group).transpose()?;
        let group = group.or(user.as_ref().map(|user| user.gid));
        Ok(Self { user, group })
    }

    /// Starts the program over with the user's `HOME`, under which the default buffers lie.
    pub(super) fn restart_with_home(&self) -> Outcome {
        match &self.user {
            Some(user) if std::env::var_os("HOME").is_none_or(|home| home != user.dir) => {
                Err(super::daemon::this_command()?
                    .env("HOME", &user.dir)
                    .exec()
                    .into())
            }
            _ => Ok(()),
        }
    }

    /// Changes to the user and group. They get the log file first, so that USR1 can reopen it.
    pub(super) fn switch(&self, log: Option<&Path>) -> Outcome {
        let Some(group) = self.group else {
            return Ok(());
        };
        let user = self.user.as_ref().map(|user| user.uid);
        let switch = || {
            if Uid::effective().is_root() {
                if let Some(log) = log.filter(|log| log.is_file() && !log.is_symlink()) {
                    std::os::unix::fs::lchown(log, user.map(Uid::as_raw), Some(group.as_raw()))?;
                }
                self.join_groups(group)?;
            }
            unistd::setgid(group)?;
            std::io::Result::Ok(user.map_or(Ok(()), unistd::setuid)?)
        };
        switch().map_err(|error| format!("cannot change to --user and --group: {error}").into())
    }

    #[cfg(target_os = "linux")]
    fn join_groups(&self, group: Gid) -> std::io::Result<()> {
        Ok(match &self.user {
            Some(user) => unistd::initgroups(&std::ffi::CString::new(&*user.name)?, group),
            None => unistd::setgroups(&[group]),
        }?)
    }

    #[cfg(not(target_os = "linux"))]
    fn join_groups(&self, _: Gid) -> std::io::Result<()> {
        Err(std::io::Error::other("this needs Linux"))
    }
}

fn find_user(name: &str) -> Result<User, String> {
    let found = match name.parse() {
        Ok(id) => User::from_uid(Uid::from_raw(id)),
        Err(_) => User::from_name(name),
    };
    found
        .ok()
        .flatten()
        .ok_or_else(|| format!("--user: there is no user `{name}`"))
}

fn find_group(name: &str) -> Result<Gid, String> {
    let by_name = || Some(Group::from_name(name).ok()??.gid);
    let found = name.parse().ok().map(Gid::from_raw).or_else(by_name);
    found.ok_or_else(|| format!("--group: there is no group `{name}`"))
}
