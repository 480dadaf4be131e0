//! The `<hive>` section.

use std::sync::{Arc, OnceLock};

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::Context;
use logchute_core::api::{Count, StartError, TableStatus};
use logchute_core::placeholder::{Partitioning, PathTemplate};
use logchute_event::Zone;
use logchute_metastore::{self as metastore, Address, Client, Definition, Login};
use parking_lot::Mutex;

use super::{Table, layout};
use crate::codec::Encoding;
use crate::output::webhdfs::cluster::Cluster;
use crate::output::webhdfs::rolling::RollSettings;

/// The user to name to the metastore if the conf has none. It is WebHDFS's default too.
const DEFAULT_USER: &str = "dr.who";

parameters! {
    /// Keeps an external table of the files in the Hive metastore. The path's last `name=value`
    /// folders are its partitions, and each is registered once it has a visible file.
    pub struct HiveSettings in "<hive>" {
        /// Every server, as in `hive.metastore.uris`: `thrift://host:9083,thrift://host:9083`.
        metastore: Vec<String>,
        /// As `database.table`. The database must exist.
        table: String,
        /// For a text format, as `name:type, name:type`. `json` needs them. The default for the
        /// others is a string for each field.
        columns: Option<String>,
        /// The address by which readers know the cluster: its `fs.defaultFS`, such as
        /// `hdfs://logs`. The default is that of the table if it exists, or else of `nameservice`,
        /// or else of the database.
        file_system: Option<String>,
        /// Logs in to the metastore with the output's keytab or ticket cache. The default is the
        /// output's own `kerberos`.
        kerberos: Option<bool>,
        /// The servers' `hive.metastore.kerberos.principal`. `_HOST` stands for each one's name.
        metastore_principal: String = "hive/_HOST",
    }
}

/// What the rest of an output's section says about its files.
pub struct Files<'a> {
    pub cluster: &'a Cluster,
    pub template: &'a PathTemplate,
    pub zone: &'a Zone,
    pub encoding: &'a Encoding,
    pub roll: Option<&'a RollSettings>,
}

/// What `<hive>` resolves to.
pub struct Hive {
    /// The table.
    pub definition: Definition,
    partitioning: Partitioning,
    template: PathTemplate,
    zone: Zone,
    cluster: Cluster,
    addresses: Vec<Address>,
    /// Set with Kerberos.
    server_principal: Option<String>,
    registrations: Arc<Registrations>,
    table: OnceLock<Arc<Table>>,
}

/// How often an output has found or made a partition to be registered. A reload keeps it.
#[derive(Default)]
pub struct Registrations(pub Count);

/// Every `<hive>` of a conf. A buffer that an edit has left without an output is drained by any
/// output for its cluster, which must then know the table that the files are for.
#[derive(Default)]
pub struct TablesOfConf(Mutex<Vec<Arc<Hive>>>);

impl TablesOfConf {
    /// The tables on `cluster`. One that cannot start is reported by its own output.
    pub fn on(&self, cluster: &Cluster) -> Vec<Arc<Table>> {
        let (all, identity) = (self.0.lock().clone(), cluster.identity());
        let near = all.iter().filter(|it| it.cluster.identity() == identity);
        near.filter_map(|hive| hive.table().ok()).collect()
    }
}

fn file_system(text: &str) -> Result<String, &'static str> {
    let is_plain = |it: &str| !it.is_empty() && !it.contains(['/', ' ', '?', '#']);
    match text.trim().trim_end_matches('/').split_once("://") {
        Some((scheme, name)) if is_plain(scheme) && is_plain(name) => {
            Ok(format!("{}://{name}", scheme.to_ascii_lowercase()))
        }
        _ => Err(
            "expected the cluster's `fs.defaultFS` with no path, such as hdfs://logs or \
                  hdfs://namenode.example.com:8020",
        ),
    }
}

impl Hive {
    /// Reads `section`, the `<hive>` in `output`.
    pub(in crate::output::webhdfs) fn read(
        section: &Section,
        output: &Section,
        context: &Context,
        files: &Files<'_>,
    ) -> Result<Arc<Self>, Invalid> {
        let settings = HiveSettings::read(section)?;
        let name = (settings.table.parse()).map_err(|why: String| section.error("table", why));
        let addresses = settings.metastore.iter().filter(|it| !it.trim().is_empty());
        let addresses = match addresses
            .map(|it| it.parse())
            .collect::<Result<Vec<Address>, _>>()
        {
            Ok(none) if none.is_empty() => Err(section.error("metastore", "names no server")),
            parsed => parsed.map_err(|why| section.error("metastore", why)),
        };
        let file_system = settings.file_system.as_deref().map(file_system).transpose();
        let file_system = file_system.map_err(|why| section.error("file_system", why));
        let contents = layout::contents(section, output, files, settings.columns.as_deref());
        let partitioning = files.template.partitioning();
        let partitioning = partitioning.map_err(|why| output.error("path", why));
        let (name, addresses, file_system, (storage, columns), partitioning) =
            (name?, addresses?, file_system?, contents?, partitioning?);
        let partition_keys = layout::partition_keys(&partitioning, &columns);
        let cluster = files.cluster;
        let uses_kerberos = settings.kerberos.unwrap_or(cluster.uses_kerberos());
        if section.has("metastore_principal") && !uses_kerberos {
            section.warn(
                "metastore_principal",
                "has no effect without `kerberos true`",
            );
        }
        let hive = Arc::new(Self {
            definition: Definition {
                name,
                columns,
                partition_keys: partition_keys.map_err(|why| output.error("path", why))?,
                storage,
                folder: partitioning.folder.clone(),
                file_system,
                default_file_system: cluster.file_system(),
            },
            partitioning,
            template: files.template.clone(),
            zone: files.zone.clone(),
            cluster: cluster.clone(),
            addresses,
            server_principal: uses_kerberos.then_some(settings.metastore_principal),
            registrations: context.kept(),
            table: OnceLock::new(),
        });
        context
            .per_conf::<TablesOfConf>()
            .0
            .lock()
            .push(hive.clone());
        Ok(hive)
    }

    /// A client of its metastore. This reads the keytab, and asks no server.
    pub fn client(&self) -> Result<Client, StartError> {
        let login = match self.server_principal.clone() {
            Some(server) => Login::Kerberos {
                login: self.cluster.kerberos_login()?,
                server,
            },
            None => Login::Simple(self.cluster.user_name().unwrap_or(DEFAULT_USER).to_owned()),
        };
        let (connect_timeout, call_timeout) = self.cluster.timeouts();
        let settings = metastore::Settings {
            addresses: self.addresses.clone(),
            connect_timeout,
            call_timeout,
        };
        Ok(Client::new(settings, login))
    }

    /// The one [`Table`] of this section, for all the buffers that write into it.
    pub(in crate::output::webhdfs) fn table(&self) -> Result<Arc<Table>, StartError> {
        if let Some(table) = self.table.get() {
            return Ok(table.clone());
        }
        let path = (
            self.template.clone(),
            self.partitioning.clone(),
            self.zone.clone(),
        );
        let mut table = Table::new(self.definition.clone(), path, Arc::new(self.client()?));
        table.registrations = self.registrations.clone();
        Ok(self.table.get_or_init(|| Arc::new(table)).clone())
    }

    /// `None` before the output has started.
    pub fn status(&self) -> Option<TableStatus> {
        self.table.get().map(|table| table.status())
    }
}
