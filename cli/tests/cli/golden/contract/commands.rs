//! What `-h` promises. A setting is a flag with a variable, and its key follows from those.

use super::Contract;
use crate::golden::kit::Help;

/// A line that is indented further goes on with the one before.
const ENTRY_INDENT_MAX: usize = 6;

pub(super) fn contract(help: &Help) -> Contract {
    let mut contract = Contract::default();
    for (command, text) in help {
        contract.offer(command);
        let usage = text.lines().find(|line| line.starts_with("Usage: ")).expect(command);
        for flag in usage.split(' ').filter(|word| word.starts_with("--")) {
            contract.demand(command, &format!("requires {flag}"));
        }
        let mut arguments = 0;
        for entry in entries(text) {
            let name = if entry.starts_with('-') {
                read_flag(&mut contract, command, &entry)
            } else {
                arguments += 1;
                read_argument(&mut contract, command, arguments, &entry)
            };
            let note = |label| Some(entry.split_once(label)?.1.split_once(']')?.0);
            if let Some(variable) = note("[env: ") {
                contract.offer(format!("{name} is {}", variable.trim_end_matches('=')));
            }
            for value in note("[possible values: ").into_iter().flat_map(|all| all.split(", ")) {
                contract.offer(format!("{name} takes {value}"));
            }
            contract.offer(name);
        }
    }
    contract
}

/// Each flag and argument with its description, on one line.
fn entries(text: &str) -> Vec<String> {
    let mut entries = Vec::<String>::new();
    for line in text.lines() {
        let words = line.trim_start();
        match (line.len() - words.len(), entries.last_mut()) {
            (1..=ENTRY_INDENT_MAX, _) => entries.push(words.into()),
            (1.., Some(last)) => *last += &format!(" {words}"),
            _ => {}
        }
    }
    entries.retain(|entry| entry.starts_with(['-', '<', '[']));
    entries
}

fn read_flag(contract: &mut Contract, command: &str, entry: &str) -> String {
    let (short, long) = entry.split_at(entry.find("--").expect(entry));
    let (flag, rest) = long.split_at(long.find([' ', '[']).unwrap_or(long.len()));
    let name = format!("{command} {flag}");
    if let Some(short) = short.strip_suffix(", ") {
        contract.offer(format!("{name} is {short}"));
    }
    if rest.starts_with(" <") {
        contract.demand(&name, "requires a value");
    }
    if rest.starts_with(" <") || rest.starts_with("[=") {
        contract.offer(format!("{name} takes a value"));
    }
    name
}

fn read_argument(contract: &mut Contract, command: &str, number: usize, entry: &str) -> String {
    let name = format!("{command} argument {number}");
    if entry.starts_with('<') {
        contract.demand(command, &format!("requires argument {number}"));
    }
    if entry.split(' ').next().unwrap().ends_with("...") {
        contract.offer(format!("{name} repeats"));
    }
    name
}

mod examples {
    use super::*;

    const SEND: &str = "Send some files

Usage: atalho send [OPTIONS] <URL> [FILES]...

Arguments:
  <URL>       Where to
  [FILES]...  What

Options:
      --io <IO>       How [env: ATALHO_IO=] [possible values: auto,
                      uring, epoll]
  -q, --quiet         Say nothing
      --tls[=<BOOL>]
          Under TLS
";

    fn after(from: &str, to: &str) -> Contract {
        assert!(SEND.contains(from), "{from}");
        contract(&[("atalho send".into(), SEND.replace(from, to))].into())
    }

    #[test]
    fn each_kind_of_break_is_named() {
        let released = after("", "");
        released.assert_broken_by(&contract(&Help::new()), "gone: atalho send");
        for (from, to, expected) in [
            ("--io", "--driver", "gone: atalho send --io"),
            ("ATALHO_IO", "ATALHO_DRIVER", "gone: atalho send --io is ATALHO_IO"),
            (", epoll", "", "gone: atalho send --io takes epoll"),
            (" <IO>", "", "gone: atalho send --io takes a value"),
            ("-q, ", "    ", "gone: atalho send --quiet is -q"),
            ("--quiet", "--quiet <HOW>", "new: atalho send --quiet requires a value"),
            ("[=<BOOL>]", " <BOOL>", "new: atalho send --tls requires a value"),
            ("[OPTIONS]", "[OPTIONS] --io <IO>", "new: atalho send requires --io"),
            ("[FILES]", "<FILES>", "new: atalho send requires argument 2"),
            ("...", "", "gone: atalho send argument 2 repeats"),
            ("  [FILES]...  What\n", "", "gone: atalho send argument 2"),
        ] {
            released.assert_broken_by(&after(from, to), expected);
        }
    }

    #[test]
    fn growth_is_allowed() {
        for (from, to) in [
            ("Options:", "Options:\n      --more <N>  More [env: ATALHO_MORE=]"),
            ("epoll", "epoll, more"),
            ("--quiet", "--quiet[=<BOOL>]"),
            ("<URL>", "[TARGET]"),
            ("Say nothing", "In other words"),
        ] {
            after("", "").assert_kept_by(&after(from, to));
        }
    }
}
