//! The steps before any file: name lookup, the active NameNode, and the login.

use logchute_webhdfs::client::{Client, Login, Role};
use logchute_webhdfs::{Error, ErrorKind};

use super::report::{self, Step};

/// Fails if no name resolves. Behind a proxy, the collector looks up only the proxy's name.
pub async fn look_up_names(client: &Client) -> Step {
    const STEP: &str = "name lookup";
    let settings = client.settings();
    let urls = match &settings.proxy {
        Some(proxy) => std::slice::from_ref(proxy),
        None => &settings.namenodes,
    };
    let mut hosts: Vec<&str> = urls.iter().filter_map(|url| url.host_str()).collect();
    hosts.dedup();
    let mut unknown = Vec::new();
    for &host in &hosts {
        let found = tokio::net::lookup_host(format!("{host}:0")).await;
        match found.ok().and_then(|mut addresses| addresses.next()) {
            Some(address) => report::ok(STEP, format!("{host} is {}", address.ip())),
            None => unknown.push(host),
        }
    }
    let names = unknown.join(", ");
    let problem = format!("no address for {names}; check the spelling, and this host's DNS");
    match unknown.len() {
        0 => {}
        count if count == hosts.len() => return Err(report::fail(STEP, problem)),
        _ => report::warn(STEP, problem),
    }
    Ok(())
}

/// Asks every NameNode, since one that is misspelt would otherwise show only at a failover.
pub async fn find_active_namenode(client: &Client) -> Step {
    const STEP: &str = "NameNode";
    let roles = client.roles().await;
    let has_active = roles.iter().any(|(_, role)| *role == Ok(Role::Active));
    let mut failed = None;
    for (host, role) in &roles {
        match role {
            Ok(Role::Active) => report::ok(STEP, format!("{host} is active")),
            Ok(Role::Standby) if has_active => report::ok(STEP, format!("{host} is a standby")),
            Ok(Role::Standby) => {
                let problem = "is a standby, and none here is active; list all in `namenode`";
                failed = Some(report::fail(STEP, format!("{host} {problem}")));
            }
            Err(Error { kind, reason, .. }) => {
                let step = match kind {
                    ErrorKind::Authentication => "login",
                    _ => STEP,
                };
                match has_active {
                    true => report::warn(step, format!("{host}: {reason}")),
                    false => failed = Some(report::fail(step, format!("{host}: {reason}"))),
                }
            }
        }
    }
    failed.map_or(Ok(()), Err)?;

    let method = match client.settings().login {
        Login::Simple => "simple authentication",
        Login::Password(_) => "password",
        Login::TokenFile(_) => "delegation token",
        Login::Kerberos(_) => "Kerberos",
    };
    let user = client.settings().acting_user();
    report::ok("login", format!("as {user}, by {method}"));
    Ok(())
}
