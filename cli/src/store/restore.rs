//! `atalho restore`. It destroys nothing: what is in its way is moved aside.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use atalho_controlplane::{
    BackupReader, DataFolder, StartError, Summary, TransferError, write_private,
};
use atalho_link::Timestamp;
use atalho_store_sqlite::Sqlite;
use clap::Args;
use tokio::runtime::Runtime;

use super::backup::{FILES, read_files, report};
use super::{ClickStoreSettings, RowCounter, Source, StoreUrl, in_words};
use crate::data::DENY_FILE;
use crate::output::{Output, note};

#[derive(Args)]
pub(crate) struct Restore {
    /// A backup, or - for standard input
    file: PathBuf,
    /// Only check that it is whole
    #[arg(long)]
    dry_run: bool,
    /// Make it a cluster of its own, with its webhooks disabled. That is done unasked if the original is found running
    #[arg(long, conflicts_with = "dry_run")]
    drill: bool,
    /// Replace only the file of clicks, and leave the store as it is. Links that have been erased since stay erased
    #[arg(long, conflicts_with_all = ["dry_run", "drill"])]
    clicks_only: bool,
    #[command(flatten)]
    to: Source,
    #[command(flatten)]
    clicks: ClickStoreSettings,
}

pub(crate) fn restore(arguments: Restore, output: Output) -> anyhow::Result<()> {
    let file = arguments.file.clone();
    let outcome = Runtime::new()?.block_on(run(arguments, output));
    outcome.map_err(|error| match error.downcast_ref() {
        Some(TransferError::Occupied) => anyhow!(
            "the store holds a cluster already, or half of another backup: stop its control planes, and move it \
             away or name an empty one with --store"
        ),
        Some(TransferError::File(_) | TransferError::Unreadable(_)) => anyhow!("cannot restore {}: {error}", file.display()),
        _ => error,
    })
}

async fn run(
    Restore { file, dry_run, drill, clicks_only, to, clicks }: Restore,
    output: Output,
) -> anyhow::Result<()> {
    let mut input = seekable(&file).map_err(TransferError::File)?;
    if dry_run {
        let whole = BackupReader::new(&input)?.check().await?;
        let text = format!("It is whole: {}, from {}.", in_words(&whole.rows), whole.made_at);
        return report(&whole, text, output);
    } else if clicks_only {
        return restore_only_clicks(BackupReader::new(&input)?, to, clicks, output).await;
    }
    let (_, original) = BackupReader::new(&input)?.check_and_find_original().await?;
    input.rewind()?;
    let is_copy = drill || original.is_some();
    let backup = BackupReader::new(&input)?;
    let backup = if is_copy { backup.fork()? } else { backup };

    let data = to.data.create()?;
    let folder = DataFolder(&data);
    match folder.check_is_idle() {
        Err(StartError::Locked(_)) => bail!(
            "{} holds a cluster already, which is running: stop it or, for a drill, give an empty folder with --data",
            data.display()
        ),
        idle => idle?,
    }
    let is_another_clusters = folder.has_parts_but_of(backup.cluster());
    match &original {
        Some(address) if is_another_clusters => bail!(
            "the cluster is still running, at {address}: stop every control plane or, for a drill, give an empty folder with --data"
        ),
        None if drill && is_another_clusters => {
            bail!("{} belongs to a cluster: give an empty folder for a drill", data.display())
        }
        _ => {}
    }
    let url = to.settings.url(&data);
    if let StoreUrl::Sqlite(path) = &url
        && let Some(log) = Sqlite::orphaned_log(path)
    {
        let kept = move_aside(&path.with_file_name(""), &[log])?;
        note(format_args!(
            "the old store's write-ahead log is now in {}: to read that store with its newest links, put the two side by side",
            kept.display()
        ));
    }

    let progress = RowCounter::new();
    let (is_clickhouse, clicks) = (clicks.is_clickhouse(), clicks.sqlite(&data));
    let beside = clicks.path().with_file_name("");
    let staged = tempfile::tempfile_in(&beside)
        .with_context(|| format!("cannot write in {}", beside.display()))?;
    let keep_files = |summary: &Summary| {
        restore_files(&data, &summary.files, is_another_clusters)
            .and_then(|()| restore_clicks(&clicks, (summary.click_bytes > 0).then_some(&staged)))
            .map_err(|error| io::Error::other(format!("{error:#}")))
    };
    let summary = backup
        .restore(
            to.settings.open_to_fill(url).await?,
            &staged,
            |table, rows| progress.add(table, rows),
            keep_files,
        )
        .await?;
    drop(progress);
    if is_clickhouse && summary.click_bytes > 0 {
        note(format_args!(
            "the backup's clicks are in {}: `atalho clicks move` takes them to ClickHouse",
            clicks.path().display()
        ));
    }
    let next = match (is_copy, original) {
        (false, _) => "Start the control planes, and nodes will follow by themselves.".into(),
        (true, original) => format!(
            "{} a cluster of its own: no node of the original follows it, and its webhooks are disabled.",
            original.map_or("It is".into(), |address| format!(
                "The original is running, at {address}, so this is"
            ))
        ),
    };
    report(
        &summary,
        format!("Restored {}, from {}. {next}", in_words(&summary.rows), summary.made_at),
        output,
    )
}

async fn restore_only_clicks(
    backup: BackupReader<&File>,
    to: Source,
    clicks: ClickStoreSettings,
    output: Output,
) -> anyhow::Result<()> {
    ensure!(!clicks.is_clickhouse(), "the clicks are in ClickHouse, which has backups of its own");
    let data = to.data.path()?;
    match DataFolder(&data).check_is_idle() {
        Err(StartError::Locked(_)) => {
            bail!("a control plane is using {}: stop it first", data.display())
        }
        idle => idle?,
    }
    let (store, clicks) = (to.settings.open_existing(&data).await?, clicks.sqlite(&data));
    let (summary, staged) = backup.take_clicks(store, &clicks).await?;
    restore_clicks(&clicks, Some(&staged))?;
    let text = format!("Restored the clicks up to {}. Start the control plane.", summary.made_at);
    report(&summary, text, output)
}

/// A backup is checked before the store is touched, so what comes through a pipe is kept for that.
fn seekable(path: &Path) -> io::Result<File> {
    let mut input = if path == Path::new("-") {
        io::stdin().as_fd().try_clone_to_owned()?.into()
    } else {
        File::open(path)?
    };
    if input.metadata()?.is_file() {
        return Ok(input);
    }
    let mut kept = tempfile::tempfile()?;
    io::copy(&mut input, &mut kept).and_then(|_| kept.rewind()).map(|()| kept)
}

/// Makes the data folder that of the restored cluster. A deny file that is there stays in force, since it may be the newer.
fn restore_files(
    data: &Path,
    files: &BTreeMap<String, String>,
    is_another_clusters: bool,
) -> anyhow::Result<()> {
    let (folder, present) = (DataFolder(data), read_files(data)?);
    let key = DataFolder::ADMIN_KEY_FILE;
    let mut in_the_way = if is_another_clusters { folder.derived_parts() } else { Vec::new() };
    if present
        .get(key)
        .is_some_and(|ours| files.get(key).map_or(is_another_clusters, |theirs| ours != theirs))
    {
        in_the_way.push(folder.admin_key());
    }
    if !in_the_way.is_empty() {
        note(format_args!(
            "what did not belong with the backup is now in {}",
            move_aside(data, &in_the_way)?.display()
        ));
    }
    for (name, text) in files
        .iter()
        .filter(|(name, text)| FILES.contains(&name.as_str()) && present.get(*name) != Some(text))
    {
        let mut path = data.join(name);
        if name == DENY_FILE && present.contains_key(name) {
            path.add_extension("restored");
            note(format_args!("{name} differs from the backup's, which is in {}", path.display()));
        }
        write_private(&path, |file| file.write_all(text.as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// The clicks that are there may be of links that the backup lacks, or be among its own.
fn restore_clicks(clicks: &atalho_analytics::Sqlite, staged: Option<&File>) -> anyhow::Result<()> {
    let (path, in_the_way) = (clicks.path(), clicks.files());
    if !in_the_way.is_empty() {
        let kept = move_aside(&path.with_file_name(""), &in_the_way)?;
        note(format_args!("the clicks that were here are now in {}", kept.display()));
    }
    let Some(mut staged) = staged else { return Ok(()) };
    let written =
        write_private(path, |file| staged.rewind().and_then(|()| io::copy(&mut staged, file)));
    written.map(drop).with_context(|| format!("cannot write {}", path.display()))
}

/// Moves `paths` into a new folder within `parent`, and returns that.
fn move_aside(parent: &Path, paths: &[PathBuf]) -> anyhow::Result<PathBuf> {
    let kept =
        parent.join(format!("before-restore-{}", Timestamp::now().to_string().replace(':', "")));
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&kept)
        .with_context(|| format!("cannot create {}", kept.display()))?;
    for path in paths {
        let moved = fs::rename(path, kept.join(path.file_name().unwrap_or_default()));
        moved.with_context(|| format!("cannot move {} aside", path.display()))?;
    }
    Ok(kept)
}
