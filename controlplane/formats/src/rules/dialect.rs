//! What a server's kind of file must tell of itself.

use std::fs::File;
use std::io::{self, Seek};

use super::rule::{Location, ServerRule};
use crate::error::Error;
use crate::notes::Notes;
use crate::settings::Settings;
use crate::text::{self, Input};

/// Rules that are held in memory. A path that has one plain rule needs none of it in a list or a map.
const RULES_MAX: usize = 200_000;

pub(crate) struct Dialect {
    pub(crate) name: &'static str,
    /// By the start of a file.
    pub(super) recognises: fn(&str) -> bool,
    pub(super) read: fn(Text, &Settings, &mut Notes) -> Result<RuleFile, Error>,
}

pub(super) type Rules = Box<dyn Iterator<Item = Result<ServerRule, Error>> + Send>;

#[derive(Default)]
pub(super) struct RuleFile {
    pub(super) rules: Vec<ServerRule>,
    /// More rules, which may be millions. Each call reads them anew.
    pub(super) streamed: Option<Box<dyn Fn() -> Result<Rules, Error> + Send>>,
    pub(super) locations: Vec<Location>,
}

/// A file that can be read again and again, one pass at a time.
pub(super) struct Text(File);

impl Text {
    pub(super) fn spool(mut input: Input) -> io::Result<Self> {
        let mut file = tempfile::tempfile()?;
        io::copy(&mut input, &mut file).map(|_| Self(file))
    }

    pub(super) fn bytes(&self) -> io::Result<Input> {
        let mut file = self.0.try_clone()?;
        file.rewind()?;
        Ok(Box::new(file))
    }

    /// Those that are neither empty nor comments. A byte that is not UTF-8 becomes U+FFFD, and refuses its rule.
    pub(super) fn lines(
        &self,
    ) -> io::Result<impl Iterator<Item = Result<(u64, String), Error>> + Send + use<>> {
        let lines = text::lines(self.bytes()?);
        Ok(lines.map(|line| {
            line.map(|(number, bytes)| (number, String::from_utf8_lossy(&bytes).into()))
        }))
    }
}

pub(super) fn check_room(rules: usize) -> Result<(), Error> {
    match rules {
        ..=RULES_MAX => Ok(()),
        _ => Err(Error(format!(
            "it has over {RULES_MAX} rules that must be held against each other: split it"
        ))),
    }
}
