//! Servers that live on another date. Links expire and rows are purged as time goes by, so golden
//! data stays testable only if the tests choose the day on which it is opened.

use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use atalho_link::Timestamp;

use crate::harness::{Site, run};

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/golden/kit/clock.c");
    // Another run of the tests may have the library loaded, so it is replaced and not overwritten.
    let staged = tempfile::NamedTempFile::new_in(folder).unwrap().into_temp_path();
    let (status, _, error) =
        run(Command::new("cc").args(["-shared", "-fPIC", source, "-o"]).arg(&staged));
    assert_eq!(status, 0, "{error}");
    let library = folder.join("clock.so");
    staged.persist(&library).map(|()| library).unwrap()
});

/// `site`, with a clock that reads `time` now and runs on from there.
pub(crate) fn site_at(site: &Site, time: Timestamp) -> Site {
    site.clone().with("LD_PRELOAD", LIBRARY.display()).with("CLOCK_SHIFT", seconds_until(time))
}

/// A clock that can be set while its servers run. It starts out right.
pub(crate) struct MovableClock(tempfile::NamedTempFile);

impl MovableClock {
    pub(crate) fn new() -> Self {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(8).map(|()| Self(file)).unwrap()
    }

    pub(crate) fn site(&self) -> Site {
        Site::default()
            .with("LD_PRELOAD", LIBRARY.display())
            .with("CLOCK_SHIFT_FILE", self.0.path().display())
    }

    pub(crate) fn set(&self, time: Timestamp) {
        self.0.as_file().write_all_at(&seconds_until(time).to_le_bytes(), 0).unwrap();
    }
}

fn seconds_until(time: Timestamp) -> i64 {
    let [then, now] = [time, Timestamp::now()].map(|time| time.millis().cast_signed() / 1000);
    then - now
}
