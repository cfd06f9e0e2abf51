//! From `--store` to a store.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context, bail};
use atalho_controlplane::{DataFolder, write_private};
use atalho_store::Store;
use atalho_store_cql::{Cql, Replication};
use atalho_store_dynamodb::DynamoDb;
use atalho_store_sqlite::Sqlite;
use clap::Args;

use super::moved::check_not_moved;
use crate::plaintext::Plaintext;

#[derive(Clone)]
pub(crate) enum StoreUrl {
    Sqlite(PathBuf),
    DynamoDb(atalho_store_dynamodb::Prefix),
    Cql(atalho_store_cql::Address),
}

impl FromStr for StoreUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once("://") {
            // Made absolute, so that SQLite cannot take it for ":memory:" or a "file:" URI.
            Some(("sqlite", path)) => {
                std::path::absolute(path).map(Self::Sqlite).or(Err("expected sqlite://PATH"))
            }
            Some(("dynamodb", prefix)) => prefix.parse().map(Self::DynamoDb),
            Some(("cql", address)) => address.parse().map(Self::Cql),
            _ => Err("expected sqlite://PATH, dynamodb://TABLE_PREFIX or cql://HOST:PORT/KEYSPACE"),
        }
    }
}

#[derive(Args, Clone)]
pub(crate) struct StoreSettings {
    /// sqlite://PATH, dynamodb://TABLE_PREFIX or cql://HOST:PORT[,…]/KEYSPACE [default: atalho.db
    /// in the data folder]
    #[arg(long, env = "ATALHO_STORE", value_name = "URL")]
    store: Option<StoreUrl>,
    /// The datacenter to use, if the cluster has several. No other is ever contacted
    #[arg(id = "cql.datacenter", long = "cql-datacenter", env = "ATALHO_CQL_DATACENTER")]
    #[arg(value_name = "NAME")]
    datacenter: Option<String>,
    /// For a new keyspace: a factor such as 3, or eu=3,us=2 [default: 3, or the number of servers if that is less]
    #[arg(id = "cql.replication", long = "cql-replication", env = "ATALHO_CQL_REPLICATION")]
    #[arg(value_name = "FACTORS")]
    pub(super) replication: Option<Replication>,
    /// The user to log in as
    #[arg(id = "cql.user", long = "cql-user", env = "ATALHO_CQL_USER", value_name = "NAME")]
    user: Option<String>,
    /// A file that holds that user's password
    #[arg(id = "cql.password_file", long = "cql-password-file", env = "ATALHO_CQL_PASSWORD_FILE")]
    #[arg(value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// Use TLS, and trust the certificates in this PEM file. Each server's must name its IP address
    #[arg(
        id = "cql.ca_file",
        long = "cql-ca-file",
        env = "ATALHO_CQL_CA_FILE",
        value_name = "FILE"
    )]
    ca_file: Option<PathBuf>,
    /// A PEM file with a client certificate and its key
    #[arg(id = "cql.identity_file", long = "cql-identity-file", env = "ATALHO_CQL_IDENTITY_FILE")]
    #[arg(value_name = "FILE")]
    identity_file: Option<PathBuf>,
    /// Use servers that acknowledge a write before it is on disk, so that a power cut can take links
    #[arg(
        id = "cql.allow_periodic_sync",
        long = "cql-allow-periodic-sync",
        env = "ATALHO_CQL_ALLOW_PERIODIC_SYNC"
    )]
    #[arg(default_value = "false", default_missing_value = "true", num_args = 0..=1, value_name = "BOOL", action = clap::ArgAction::Set)]
    allow_periodic_sync: bool,
    /// Make the tables global, with a replica in each of these AWS regions. They are created from the first
    #[arg(id = "dynamodb.replicas", long = "dynamodb-replicas", env = "ATALHO_DYNAMODB_REPLICAS")]
    #[arg(value_name = "LIST", value_delimiter = ',')]
    pub(super) replicas: Vec<String>,
    #[command(flatten)]
    plaintext: Plaintext,
}

impl StoreSettings {
    pub(crate) fn url(&self, data: &Path) -> StoreUrl {
        self.store.clone().unwrap_or_else(|| StoreUrl::Sqlite(data.join("atalho.db")))
    }

    /// The store of these settings. It is created only if the data folder belongs to no cluster yet.
    pub(crate) async fn open_for_server(&self, data: &Path) -> anyhow::Result<Arc<dyn Store>> {
        let url = self.url(data);
        if let StoreUrl::Sqlite(path) = &url
            && Sqlite::is_missing(path)
        {
            DataFolder(data).check_is_new(&path.display().to_string())?;
        }
        self.open(url).await
    }

    /// The store of these settings, where creating an empty one would only hide a mistake.
    pub(crate) async fn open_existing(&self, data: &Path) -> anyhow::Result<Arc<dyn Store>> {
        self.open(self.existing(data)?).await
    }

    /// The same, as it is at this moment if it can be held so.
    pub(crate) async fn open_still(&self, data: &Path) -> anyhow::Result<Arc<dyn Store>> {
        let StoreUrl::Sqlite(path) = self.existing(data)? else {
            return self.open(self.url(data)).await;
        };
        let store = open_sqlite(&path)?;
        // A table that this release adds must be there by that moment.
        store.prepare(atalho_controlplane::TABLES).await?;
        store.hold_this_moment().await?;
        Ok(Arc::new(store))
    }

    fn existing(&self, data: &Path) -> anyhow::Result<StoreUrl> {
        match self.url(data) {
            StoreUrl::Sqlite(path) if path.try_exists().is_ok_and(|exists| !exists) => {
                bail!("there is no store at {}: give --store or --data", path.display())
            }
            url => Ok(url),
        }
    }

    /// A store that a restore or a copy is to fill. If root runs that, a new file is for its folder's owner.
    pub(super) async fn open_to_fill(&self, url: StoreUrl) -> anyhow::Result<Arc<dyn Store>> {
        if let StoreUrl::Sqlite(path) = &url
            && !path.exists()
        {
            write_private(path, |_| anyhow::Ok(()))
                .with_context(|| format!("cannot create {}", path.display()))?;
        }
        self.open(url).await
    }

    pub(crate) async fn open(&self, url: StoreUrl) -> anyhow::Result<Arc<dyn Store>> {
        Ok(match url {
            StoreUrl::Sqlite(path) => Arc::new(open_sqlite(&path)?),
            StoreUrl::DynamoDb(prefix) => {
                Arc::new(DynamoDb::from_env(prefix, self.replicas.clone()).await?)
            }
            StoreUrl::Cql(address) => Arc::new(Cql::connect(&address, &self.cql()?).await?),
        })
    }

    /// Reads the files that it would need, and connects to nothing.
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        if let Some(StoreUrl::Cql(_)) = &self.store
            && let Some(ca_file) = self.cql()?.ca_file
        {
            atalho_store_cql::client_tls(&ca_file, self.identity_file.as_deref())
                .map_err(anyhow::Error::from_boxed)?;
        }
        Ok(())
    }

    fn cql(&self) -> anyhow::Result<atalho_store_cql::Settings> {
        let login = crate::credentials::login("cql", &self.user, &self.password_file)?;
        if self.identity_file.is_some() && self.ca_file.is_none() {
            bail!("cql.identity_file is for TLS, which needs cql.ca_file");
        }
        if login.is_some() && self.ca_file.is_none() {
            self.plaintext.check_cluster("the store's password", "set cql.ca_file")?;
        }
        Ok(atalho_store_cql::Settings {
            datacenter: self.datacenter.clone(),
            replication: self.replication.clone().unwrap_or_default(),
            login,
            ca_file: self.ca_file.clone(),
            identity_file: self.identity_file.clone(),
            allow_periodic_sync: self.allow_periodic_sync,
        })
    }
}

fn open_sqlite(path: &Path) -> anyhow::Result<Sqlite> {
    check_not_moved(path)?;
    Ok(Sqlite::open(path)?)
}
