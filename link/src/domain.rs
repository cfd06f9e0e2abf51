//! A short domain, as a node knows it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{DomainId, Host, Target};

/// The hosts that lead to one set of slugs, and what they answer where there is no link.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Domain {
    /// Its number in keys.
    pub id: DomainId,
    /// None for the default domain, whose name is the public URL's.
    pub name: Option<Host>,
    /// Other hosts that mean the same.
    pub aliases: Vec<Host>,
    /// Aliases that it has had. Links in print may still name them, so they never mean the default.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub former_aliases: Vec<Host>,
    /// Its slugs are kept and looked up [folded](crate::Slug::folded).
    pub case_insensitive: bool,
    /// Its hosts get 404 for now. Its links are kept.
    pub removed: bool,
    /// Nobody can tell its hosts, so any host that is unknown may be one of them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unreadable: bool,
    /// Where `/` leads.
    pub root_url: Option<Target>,
    /// Where a miss leads.
    pub not_found_url: Option<Target>,
    /// The path and query of a miss go after `not_found_url`, which ends in a slash.
    pub keep_path: bool,
    /// HTML for a 404.
    pub not_found_page: Option<String>,
    /// HTML for a 410.
    pub gone_page: Option<String>,
    /// `robots.txt` and what is under `.well-known/`, by path.
    pub files: BTreeMap<String, String>,
}

impl Domain {
    /// Where a path that is no link leads, the first choice first, and whether it goes along.
    pub fn fallbacks(&self, path: &[u8]) -> impl Iterator<Item = (&Target, bool)> + use<'_> {
        let root = self.root_url.as_ref().filter(|_| path.is_empty()).map(|url| (url, false));
        root.into_iter().chain(self.not_found_url.as_ref().map(|url| (url, self.keep_path)))
    }
}
