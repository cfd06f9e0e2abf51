//! Results go to standard output, and everything else to standard error.

use std::fmt::{self, Display};
use std::io::{self, IsTerminal, Write};

use atalho_protocol::without_keys;
use comfy_table::Table;
use comfy_table::presets::NOTHING;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

#[derive(Clone, Copy)]
pub(crate) struct Output {
    pub(crate) json: bool,
}

/// Whoever was reading the output has had enough, as `head` does. It is not a failure.
#[derive(Debug)]
pub(crate) struct ReaderLeft;

impl Display for ReaderLeft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("standard output was closed")
    }
}

impl std::error::Error for ReaderLeft {}

impl Output {
    /// Prints `value` for a machine, or `text` for a person.
    pub(crate) fn result(self, value: &impl Serialize, text: impl Display) -> anyhow::Result<()> {
        let line = if self.json { serde_json::to_string(value)? } else { text.to_string() };
        writeln!(io::stdout(), "{line}").map_err(write_failed)
    }

    /// The same for what only its owner should read.
    pub(crate) fn secret(self, value: &impl Serialize, text: impl Display) -> anyhow::Result<()> {
        crate::private::restrict_standard_output();
        self.result(value, text)
    }

    /// The same for a list, which may go on at `next`.
    pub(crate) fn list(
        self,
        value: &impl Serialize,
        text: String,
        next: &Option<String>,
    ) -> anyhow::Result<()> {
        self.result(value, text)?;
        if let Some(token) = next.as_ref().filter(|_| !self.json) {
            note(format_args!(
                "there are more: raise --limit, or go on with --page-token '{token}'"
            ));
        }
        Ok(())
    }
}

pub(crate) fn write_failed(error: io::Error) -> anyhow::Error {
    if error.kind() == io::ErrorKind::BrokenPipe { ReaderLeft.into() } else { error.into() }
}

/// As clap exits, unless it would repeat a key that was put in the wrong place.
pub(crate) fn exit(usage: &clap::Error) -> ! {
    let text = usage.to_string();
    if without_keys(&text) == text {
        usage.exit();
    }
    text.lines().for_each(note);
    std::process::exit(usage.exit_code())
}

pub(crate) fn note(text: impl Display) {
    // With standard error gone there is nowhere left to complain.
    let _ = writeln!(io::stderr(), "{}", plain(&without_keys(&text.to_string())));
}

/// Someone's text, with nothing in it that a terminal would obey.
pub(crate) fn plain(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}' => {
                plain.extend(character.escape_unicode())
            }
            _ if character.is_control() => plain.extend(character.escape_default()),
            _ => plain.push(character),
        }
    }
    plain
}

pub(crate) fn titled<const N: usize>(
    titles: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    table(&Vec::from_iter([titles.map(String::from)].into_iter().chain(rows)))
}

/// Names and their values, less those that are empty.
pub(crate) fn fields<'a>(rows: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let given = rows.into_iter().filter(|(_, value)| !value.is_empty());
    table(&Vec::from_iter(given.map(|(name, value)| [name.into(), value])))
}

/// Rows in columns as wide as their widest cell.
pub(crate) fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let mut table = Table::new();
    table.load_style(NOTHING);
    table.add_rows(rows.iter().map(|row| row.each_ref().map(|cell| plain(cell))));
    for column in table.column_iter_mut() {
        // A column with nothing in it is drawn one wide.
        let is_empty = rows.iter().all(|row| row[column.index].is_empty());
        column.set_padding((0, if is_empty { 1 } else { 2 }));
    }
    table.trim_fmt()
}

/// A bar on standard error, if a person is watching it.
pub(crate) fn progress(step: &'static str, length: Option<u64>) -> ProgressBar {
    if !std::io::stderr().is_terminal() {
        return ProgressBar::hidden();
    }
    let (bar, template) = match length {
        Some(length) => (ProgressBar::new(length), "{msg:9} {wide_bar} {percent:>3}%  {eta} left"),
        None => (ProgressBar::new_spinner(), "{msg:9} {spinner} {bytes}"),
    };
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    bar.with_style(style).with_message(step).with_finish(indicatif::ProgressFinish::AndClear)
}

/// After a block.
pub(crate) fn note_nodes_behind(count: Option<u32>) {
    if let Some(count @ 1..) = count {
        let nodes = if count == 1 { "node has" } else { "nodes have" };
        note(format_args!("warning: {count} {nodes} not got this; `atalho status` says which"));
    }
}

/// One word for a POSIX shell.
pub(crate) fn quoted(word: &str) -> String {
    if !word.is_empty()
        && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/.:_-".contains(&byte))
    {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_are_two_spaces_apart_and_hold_nothing_that_a_terminal_would_obey() {
        let rows = [["a", "", "b\n", "c"], [" long", "", "", ""], ["日本", "", "\x1b", "d"]];
        let lines = [r"a        b\n     c", " long", r"日本     \u{1b}  d"];
        assert_eq!(table(&rows.map(|row| row.map(String::from))), lines.join("\n"));
        assert_eq!(table::<2>(&[]), "");
    }
}
