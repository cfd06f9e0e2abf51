//! `atalho backup` and `atalho restore`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, IsTerminal, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use atalho_controlplane::{BackupReader, ControlPlane, Summary, TransferError, back_up};
use clap::Args;
use serde_json::json;
use tokio::runtime::Runtime;

use super::{Progress, Source, in_words};
use crate::output::{Output, note};
use crate::serve::DENY_FILE;

/// What a data folder holds that cannot be made again from the store.
const FILES: [&str; 2] = [ControlPlane::ADMIN_KEY_FILE, DENY_FILE];

#[derive(Args)]
pub(crate) struct Backup {
    /// Where to write it, or - for standard output. It holds every secret
    file: PathBuf,
    /// Replace the file if it exists, once the new one is whole
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    from: Source,
}

#[derive(Args)]
pub(crate) struct Restore {
    /// A backup, or - for standard input
    file: PathBuf,
    /// Only check that it is whole
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    to: Source,
}

pub(crate) fn backup(Backup { file, force, from }: Backup, output: Output) -> anyhow::Result<()> {
    let runtime = Runtime::new()?;
    let data = from.data.path()?;
    let store = runtime.block_on(from.settings.open_still(&data))?;
    let files = read_files(&data)?;
    let write = |out: &mut dyn Write| {
        let progress = Progress::new();
        runtime.block_on(back_up(store, files, out, |table, rows| progress.add(table, rows)))
    };
    if file == Path::new("-") {
        ensure!(!io::stdout().is_terminal(), "a backup is not for a terminal: name a file");
        note(format_args!("Backed up {}.", in_words(&write(&mut io::stdout().lock())?.rows)));
        return Ok(());
    }
    ensure!(force || !file.exists(), "{} exists: give --force to replace it", file.display());
    ensure!(
        file.metadata().map_or(true, |old| old.is_file()),
        "{} is not a plain file",
        file.display()
    );
    let summary = publish(&file, |out| Ok(write(out)?))
        .with_context(|| format!("cannot back up to {}", file.display()))?;
    report(
        &summary,
        format!("Backed up {}, to {}.", in_words(&summary.rows), file.display()),
        output,
    )
}

pub(crate) fn restore(
    Restore { file, dry_run, to }: Restore,
    output: Output,
) -> anyhow::Result<()> {
    let explain = |error| match error {
        TransferError::Occupied => anyhow!(
            "the store holds a cluster already, or half of another backup: stop its control planes, and move it \
             away or name an empty one with --store"
        ),
        TransferError::File(_) | TransferError::Unreadable(_) => {
            anyhow!("cannot restore {}: {error}", file.display())
        }
        other => other.into(),
    };
    Runtime::new()?.block_on(async {
        let mut input = seekable(&file).map_err(|error| explain(error.into()))?;
        let whole = BackupReader::new(&input).map_err(explain)?.check().await.map_err(explain)?;
        if dry_run {
            let text = format!("It is whole: {}, from {}.", in_words(&whole.rows), whole.made_at);
            return report(&whole, text, output);
        }
        input.rewind()?;
        let data = to.data.create()?;
        let progress = Progress::new();
        let store = to.settings.open(to.settings.url(&data)).await?;
        let keep_files = |files: &_| {
            write_files(&data, files).map_err(|error| io::Error::other(format!("{error:#}")))
        };
        let restored = BackupReader::new(&input).map_err(explain)?.restore(
            store,
            |table, rows| progress.add(table, rows),
            keep_files,
        );
        let summary = restored.await.map_err(explain)?;
        drop(progress);
        let text = format!(
            "Restored {}, from {}. Start the control planes, and nodes will follow by themselves.",
            in_words(&summary.rows),
            summary.made_at
        );
        report(&summary, text, output)
    })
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

fn report(
    Summary { made_at, rows, files }: &Summary,
    text: String,
    output: Output,
) -> anyhow::Result<()> {
    output.result(&json!({"made_at": made_at.to_string(), "rows": rows, "files": Vec::from_iter(files.keys())}), text)
}

fn read_files(data: &Path) -> anyhow::Result<BTreeMap<String, String>> {
    let read = |name: &str| match fs::read(data.join(name)) {
        Ok(bytes) => Some(Ok((name.into(), encoding_rs::UTF_8.decode(&bytes).0.into()))),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => Some(Err(anyhow!("cannot read {}: {error}", data.join(name).display()))),
    };
    FILES.into_iter().filter_map(read).collect()
}

/// A file that is there already stays, and the backup's goes beside it if they differ.
fn write_files(data: &Path, files: &BTreeMap<String, String>) -> anyhow::Result<()> {
    let present = read_files(data)?;
    for (name, text) in files
        .iter()
        .filter(|(name, text)| FILES.contains(&name.as_str()) && present.get(*name) != Some(text))
    {
        let mut path = data.join(name);
        if present.contains_key(name) {
            path.add_extension("restored");
            note(format_args!("{name} differs from the backup's, which is in {}", path.display()));
        }
        publish(&path, |file| Ok(file.write_all(text.as_bytes())?))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// Makes a file for its owner's eyes only, whole and on disk or not at all.
fn publish<T>(
    path: &Path,
    write: impl FnOnce(&mut File) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let staged = path.with_added_extension(format!("{:08x}.partial", rand::random::<u32>()));
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(&staged)?;
    let written = write(&mut file).and_then(|value| {
        file.sync_all().and_then(|()| fs::rename(&staged, path))?;
        File::open(std::path::absolute(path)?.with_file_name(""))?.sync_all()?;
        Ok(value)
    });
    written.inspect_err(|_| drop(fs::remove_file(&staged)))
}
