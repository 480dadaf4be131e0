//! From the ways to name a cluster to the URLs of its servers. They are all HTTPS, or none is.

use std::path::PathBuf;

use logchute_conf::{Invalid, Section};
use logchute_webhdfs::client::Nameservice;
use url::Url;

use super::Settings;

impl Settings {
    pub(super) fn namenodes(&self, section: &Section) -> Result<Vec<Url>, Invalid> {
        let ways = ["gateway_url", "nameservice", "host", "namenode"];
        let mut given = ways.into_iter().filter(|name| section.has(name));
        let Some(way) = given.next() else {
            let message =
                "name the cluster: `namenode HOST:9870`, `host`, `nameservice` or `gateway_url`";
            return Err(section.error("", message));
        };
        for other in given {
            section.warn(other, format!("has no effect beside `{way}`"));
        }
        let https = self.ssl.unwrap_or_default();
        let urls = if let Some(gateways) = &self.gateway_url {
            gateways.iter().map(|text| gateway(text)).collect()
        } else if let Some(name) = &self.nameservice {
            self.look_up(name)
        } else if let Some(host) = &self.host {
            match has_port(host) {
                true => servers(std::slice::from_ref(host), https),
                false => servers(&[format!("{host}:{}", self.port)], https),
            }
        } else {
            servers(self.namenode.as_deref().unwrap_or_default(), https)
        };
        let mut urls = urls.map_err(|message| section.error(way, message))?;
        if urls.is_empty() {
            return Err(section.error(way, "names no server"));
        }
        // A failover must not carry a password or token from HTTPS to plain HTTP.
        let https = https || urls.iter().any(is_https);
        if https && !urls.iter().all(is_https) {
            return Err(section.error(way, "with TLS, every URL must begin with https://"));
        }
        let standbys = self.standbys(https);
        for url in standbys.map_err(|message| section.error("standby_namenode", message))? {
            if !urls.contains(&url) {
                urls.push(url);
            }
        }
        Ok(urls)
    }

    fn standbys(&self, https: bool) -> Result<Vec<Url>, String> {
        match &self.standby_namenode {
            None => Ok(Vec::new()),
            Some(_) if self.gateway_url.is_some() => {
                Err("list every gateway in `gateway_url`".into())
            }
            Some(_) if self.httpfs => Err("with `httpfs`, list every server in `namenode`".into()),
            Some(addresses) => servers(addresses, https),
        }
    }

    fn look_up(&self, nameservice: &str) -> Result<Vec<Url>, String> {
        let folder = (self.hadoop_conf_dir.clone())
            .or_else(|| std::env::var_os("HADOOP_CONF_DIR").map(PathBuf::from))
            .unwrap_or_else(|| "/etc/hadoop/conf".into());
        let found = Nameservice::read(&folder, nameservice, self.ssl).map_err(|error| error.0)?;
        servers(&found.addresses, found.https)
    }
}

pub(super) fn is_https(url: &Url) -> bool {
    url.scheme() == "https"
}

fn has_port(address: &str) -> bool {
    let port = address.rsplit_once(':');
    port.is_some_and(|(_, port)| port.parse::<u16>().is_ok())
}

fn servers(addresses: &[String], https: bool) -> Result<Vec<Url>, String> {
    let scheme = if https { "https" } else { "http" };
    let url = |address: &String| {
        let url = Url::parse(&format!("{scheme}://{address}")).ok();
        url.filter(|_| has_port(address) && !address.contains(['/', '@', '?', '#', '\\']))
            .ok_or("expected HOST:PORT, such as namenode.example.com:9870".to_owned())
    };
    addresses.iter().map(url).collect()
}

fn gateway(text: &str) -> Result<Url, String> {
    let base = text.trim_end_matches('/').trim_end_matches("/webhdfs/v1");
    let url = Url::parse(base).ok();
    let url = url.filter(|url| matches!(url.scheme(), "http" | "https") && url.query().is_none());
    match url {
        Some(url) if url.authority().contains('@') => {
            Err("give the login in `username` and `password`, not in the URL".into())
        }
        Some(url) => Ok(url),
        None => Err("expected a URL such as https://knox.example.com:8443/gateway/default".into()),
    }
}
