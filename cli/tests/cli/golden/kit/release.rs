//! One release's folder of golden data.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use atalho_link::Timestamp;
use flate2::read::GzDecoder;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::{Exchange, site_at};
use crate::harness::Site;

/// The only address that the data could lead a server to. It is loopback, and no test listens there.
pub(crate) const NOWHERE: &str = "127.0.78.1:9";

/// Held while a release's cluster runs at a real address, and while its backup is restored. The
/// restore would take the other test's cluster for its original.
pub(crate) static REACHABLE_CLUSTER: Mutex<()> = Mutex::new(());
/// The keyspace, and the prefix of the tables, in the dumps.
pub(crate) const STORE_NAME: &str = "atalho_golden";

pub(crate) struct Release(PathBuf);

/// What the release itself answered, just before it stopped.
#[derive(Serialize, Deserialize)]
pub(crate) struct Expected {
    /// A time at which all of this still holds.
    pub(crate) holds_at: Timestamp,
    /// To the API. None changes anything.
    pub(crate) calls: Vec<Exchange>,
    /// To a node.
    pub(crate) visits: Vec<Exchange>,
}

impl Release {
    pub(crate) fn named(version: &str) -> Self {
        Self(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden").join(version))
    }

    /// Names each in the output of a test that fails.
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        let paths = fs::read_dir(Self::named("").0).unwrap().map(|entry| entry.unwrap().path());
        let mut folders = Vec::from_iter(paths.filter(|path| path.is_dir()));
        folders.sort();
        assert!(folders.contains(&Self::named("0.1.0").0));
        folders.into_iter().inspect(|folder| println!("opening {}", folder.display())).map(Self)
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub(crate) fn text(&self, name: &str) -> String {
        String::from_utf8(read(&self.path(name))).unwrap()
    }

    pub(crate) fn expected(&self) -> Expected {
        serde_json::from_str(&self.text("expected.json.gz")).unwrap()
    }

    /// `site` at `time`, with the release's own file of settings.
    pub(crate) fn site(&self, site: &Site, time: Timestamp) -> Site {
        let settings = self.path("atalho.toml");
        site_at(site, time).with("ATALHO_CONFIG", settings.display())
    }

    /// A server's home, whose data folder is a copy of `folder`.
    pub(crate) fn home(&self, folder: &str) -> TempDir {
        let home = tempfile::tempdir().unwrap();
        unpack(&self.path(folder), &home.path().join("data"));
        home
    }
}

fn unpack(from: &Path, to: &Path) {
    fs::create_dir(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let to = to.join(entry.file_name().to_str().unwrap().trim_end_matches(".gz"));
        if entry.path().is_dir() {
            unpack(&entry.path(), &to);
        } else {
            fs::write(to, read(&entry.path())).unwrap();
        }
    }
}

fn read(path: &Path) -> Vec<u8> {
    let stored = fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    if path.extension().is_none_or(|extension| extension != "gz") {
        return stored;
    }
    let mut plain = Vec::new();
    GzDecoder::new(&stored[..]).read_to_end(&mut plain).map(|_| plain).unwrap()
}
