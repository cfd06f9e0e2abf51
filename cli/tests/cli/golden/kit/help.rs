//! What the program says of its own commands.

use std::collections::BTreeMap;

use crate::harness::{atalho, run};

/// The text of `-h`, by command.
pub(crate) type Help = BTreeMap<String, String>;

pub(crate) fn help() -> Help {
    let home = tempfile::tempdir().unwrap();
    let (mut help, mut unread) = (Help::new(), vec![String::from("atalho")]);
    while let Some(command) = unread.pop() {
        let (status, text, error) =
            run(atalho(home.path()).args(command.split(' ').skip(1)).arg("-h"));
        assert_eq!(status, 0, "{command}: {error}");
        let listed = text.lines().skip_while(|line| *line != "Commands:").skip(1);
        let names = listed.map_while(|line| line.strip_prefix("  ")?.split(' ').next());
        // A line that goes on with the one before has no name.
        let names = names.filter(|name| !["", "help"].contains(name));
        unread.extend(names.map(|name| format!("{command} {name}")));
        help.insert(command, text);
    }
    help
}
