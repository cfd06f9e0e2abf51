//! `atalho backup`. It loses no earlier backup of what the server itself has lost.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use atalho_analytics::{Engine, LOST_BEFORE, Sqlite};
use atalho_controlplane::{
    BackupReader, DataFolder, Summary, TransferError, back_up, write_private,
};
use atalho_link::Timestamp;
use atalho_protocol::to_lossy_text;
use atalho_store::Store;
use clap::Args;
use serde_json::json;
use tokio::runtime::Runtime;

use super::{ClickStoreSettings, RowCounter, Source, in_words};
use crate::data::DENY_FILE;
use crate::output::{Output, note};

/// What a data folder holds that cannot be made again from the store.
pub(super) const FILES: [&str; 2] = [DataFolder::ADMIN_KEY_FILE, DENY_FILE];

#[derive(Args)]
pub(crate) struct Backup {
    /// Where to write it, or - for standard output. It holds every secret. An earlier backup of the
    /// same cluster is replaced, once the new one is whole
    file: PathBuf,
    /// Replace the file even if it is no backup of this cluster
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    from: Source,
    #[command(flatten)]
    clicks: ClickStoreSettings,
}

/// The ending of a backup that is written beside the last whole one while the clicks cannot be copied.
const WITHOUT_CLICKS: &str = "without-clicks";
const REMEDY: &str = "If the file of clicks is damaged, move it away, or replace it with `atalho restore --clicks-only`";

pub(crate) fn backup(
    Backup { file, force, from, clicks }: Backup,
    output: Output,
) -> anyhow::Result<()> {
    let runtime = Runtime::new()?;
    let data = from.data.path()?;
    let store = runtime.block_on(from.settings.open_still(&data))?;
    let is_clickhouse = clicks.is_clickhouse();
    if is_clickhouse {
        note("the clicks are in ClickHouse, and not in this backup");
    }
    let (files, clicks) = (read_files(&data)?, Some(clicks.sqlite(&data)));
    let mut job = BackupJob { runtime, store, files, clicks, is_clickhouse, force };
    if file == Path::new("-") {
        ensure!(!io::stdout().is_terminal(), "a backup is not for a terminal: name a file");
        crate::private::restrict_standard_output();
        let summary = job.write(io::stdout().lock()).map_err(|error| match error {
            TransferError::Clicks(_) => anyhow!("{error}. All else is backed up. {REMEDY}"),
            error => error.into(),
        })?;
        note(format_args!("Backed up {}.{}", in_words(&summary.rows), if_no_clicks(&summary)));
        return Ok(());
    }
    // A symbolic link stays, and what it leads to is replaced.
    let file = if file.is_symlink() { file.canonicalize().unwrap_or(file) } else { file };
    let partial = file.with_added_extension(WITHOUT_CLICKS);
    let summary = match job.replace(&file) {
        Err(error) if matches!(error.downcast_ref(), Some(TransferError::Clicks(_))) => {
            job.clicks = None;
            job.replace(&partial).with_context(|| format!("{error:#}"))?;
            bail!("{error:#}. All else is backed up, to {}. {REMEDY}", partial.display());
        }
        summary => summary?,
    };
    if head_of(&partial).is_ok_and(|head| head.cluster() == summary.cluster) {
        fs::remove_file(&partial)
            .with_context(|| format!("cannot remove {}", partial.display()))?;
    }
    report(
        &summary,
        format!("Backed up {}, to {}.", in_words(&summary.rows), file.display()),
        output,
    )
}

struct BackupJob {
    runtime: Runtime,
    store: Arc<dyn Store>,
    files: BTreeMap<String, String>,
    clicks: Option<Sqlite>,
    is_clickhouse: bool,
    force: bool,
}

impl BackupJob {
    fn write(&self, out: impl Write) -> Result<Summary, TransferError> {
        let progress = RowCounter::new();
        let (store, files) = (self.store.clone(), self.files.clone());
        let on_rows = |table, rows| progress.add(table, rows);
        self.runtime.block_on(back_up(store, self.clicks.as_ref(), files, out, on_rows))
    }

    /// Puts a new backup at `file`, once that is whole.
    fn replace(&self, file: &Path) -> anyhow::Result<Summary> {
        let old = file.metadata().ok();
        ensure!(
            old.as_ref().is_none_or(|old| old.is_file()),
            "{} is not a plain file",
            file.display()
        );
        let in_the_way = |what: &str| {
            anyhow!("{} exists, and is {what}: give --force to replace it", file.display())
        };
        let earlier = match old.filter(|old| old.len() > 0).map(|_| head_of(file)) {
            Some(Err(_)) if !self.force => return Err(in_the_way("no backup")),
            head => head.and_then(Result::ok),
        };
        let summary = write_private(file, |out| {
            let summary = self.write(out)?;
            let Some(earlier) = earlier else { return Ok(summary) };
            // The last good backup must not give way to one of a server that has begun anew.
            if earlier.cluster() != summary.cluster {
                ensure!(self.force, in_the_way("a backup of another cluster"));
                return Ok(summary);
            }
            let kept = file.with_added_extension(earlier.made_at().to_string().replace(':', ""));
            if self.runtime.block_on(self.lacks_clicks_of(earlier, &summary))? {
                fs::rename(file, &kept)?;
                note(format_args!(
                    "the last backup has clicks that have been lost since, and is kept as {}",
                    kept.display()
                ));
            }
            Ok(summary)
        });
        summary.with_context(|| format!("cannot back up to {}", file.display()))
    }

    /// Whether the file of clicks that `earlier` holds has since gone, or been made anew.
    async fn lacks_clicks_of(
        &self,
        earlier: BackupReader<File>,
        new: &Summary,
    ) -> anyhow::Result<bool> {
        let may_lack = match &self.clicks {
            _ if self.is_clickhouse => false,
            Some(clicks) if new.click_bytes > 0 => {
                let lost_before = clicks.offset(LOST_BEFORE).await?;
                lost_before.and_then(|time| time.parse::<Timestamp>().ok())
                    > Some(earlier.made_at())
            }
            _ => true,
        };
        // One that cannot be read to its end may still hold some.
        Ok(may_lack && !earlier.check().await.is_ok_and(|whole| whole.click_bytes == 0))
    }
}

fn head_of(file: &Path) -> Result<BackupReader<File>, TransferError> {
    BackupReader::new(File::open(file)?)
}

pub(super) fn report(
    summary @ Summary { made_at, rows, files, click_bytes, .. }: &Summary,
    text: String,
    output: Output,
) -> anyhow::Result<()> {
    output.result(&json!({"made_at": made_at.to_string(), "rows": rows, "click_bytes": click_bytes, "files": Vec::from_iter(files.keys())}), text + if_no_clicks(summary))
}

fn if_no_clicks(summary: &Summary) -> &'static str {
    if summary.click_bytes == 0 { " The backup has no clicks." } else { "" }
}

pub(super) fn read_files(data: &Path) -> anyhow::Result<BTreeMap<String, String>> {
    let read = |name: &str| match fs::read(data.join(name)).and_then(to_lossy_text) {
        Ok(text) => Some(Ok((name.into(), text))),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => Some(Err(anyhow!("cannot read {}: {error}", data.join(name).display()))),
    };
    FILES.into_iter().filter_map(read).collect()
}
