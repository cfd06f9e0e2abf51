//! Apache's `Redirect` and `RewriteRule` lines, in an `.htaccess` or a server's configuration.
//!
//! Rewrite rules go first, and within each kind the first that matches counts.

mod conditions;
mod rewrite;
mod words;

use rewrite::{Rewriter, within};
use words::{escape_again, fill, words};

use crate::error::Error;
use crate::notes::Notes;
use crate::query::Query;
use crate::rules::dialect::{Dialect, RuleFile, Text, check_room};
use crate::rules::pattern::Pattern;
use crate::rules::rule::{Action, ServerRule, Site, on_site};
use crate::settings::Settings;
use crate::target::has_scheme;
use crate::text::first_lines;

pub(super) static APACHE: Dialect = Dialect { name: "Apache", recognises, read };
const STATUS: &str = "302";
const QUERY: Query = Query::AppendedUnlessOwn;
/// That of `Redirect`. A virtual host's own lines go ahead of the server's.
const PHASE: u8 = 1;

fn recognises(sample: &str) -> bool {
    first_lines(sample).any(|line| {
        let mut words = line.split_whitespace();
        match &*words.next().unwrap_or_default().to_lowercase() {
            "redirect" | "redirectpermanent" | "redirecttemp" | "redirectmatch" => words
                .take(2)
                .any(|word| word.trim_start_matches(['"', '\'']).starts_with(['/', '^', '('])),
            name => matches!(
                name,
                "rewriterule"
                    | "rewriteengine"
                    | "<virtualhost"
                    | "<ifmodule"
                    | "errordocument"
                    | "directoryindex"
            ),
        }
    })
}

fn read(text: Text, _: &Settings, notes: &mut Notes) -> Result<RuleFile, Error> {
    let mut file = Configuration {
        rewriter: Rewriter::default(),
        rules: Vec::new(),
        sections: Vec::new(),
        host: None,
    };
    let mut lines = text.lines()?;
    while let Some((number, mut line)) = lines.next().transpose()? {
        while line.ends_with('\\')
            && line.len() < crate::row::ROW_BYTES_MAX
            && let Some((_, more)) = lines.next().transpose()?
        {
            line.pop();
            line += &more;
        }
        file.take(number, line, notes);
        check_room(file.rules.len() + file.sections.len() + file.rewriter.held())?;
    }
    let mut rules = file.rules;
    rules.extend(file.rewriter.finish(notes));
    rules.sort_by_key(|rule| rule.line);
    Ok(RuleFile { rules, ..RuleFile::default() })
}

struct Configuration {
    rules: Vec<ServerRule>,
    /// That of the lines outside any virtual host.
    rewriter: Rewriter,
    /// The tags that are open, each with whether it is a condition.
    sections: Vec<Option<String>>,
    host: Option<VirtualHost>,
}

struct VirtualHost {
    site: Site,
    rules: Vec<ServerRule>,
    rewriter: Rewriter,
}

impl Configuration {
    fn take(&mut self, line: u64, text: String, notes: &mut Notes) {
        let words = words(&text);
        let words = Vec::from_iter(words.iter().map(String::as_str));
        let Some((name, arguments)) =
            words.split_first().map(|(name, rest)| (name.to_lowercase(), rest))
        else {
            return;
        };
        let section = self.sections.iter().flatten().next();
        let (rules, rewriter) = match &mut self.host {
            Some(host) => (&mut host.rules, &mut host.rewriter),
            None => (&mut self.rules, &mut self.rewriter),
        };
        let made = match (&*name, arguments) {
            ("<virtualhost", _) => {
                let site = Site { host: None, block: line };
                self.host =
                    Some(VirtualHost { site, rules: Vec::new(), rewriter: Rewriter::of_server() });
                return;
            }
            ("</virtualhost>", _) => return self.close_host(notes),
            ("<ifmodule", [module]) if !module.starts_with('!') => return self.sections.push(None),
            (tag, _) if tag.starts_with("</") => return drop(self.sections.pop()),
            (tag, _) if tag.starts_with('<') => return self.sections.push(Some(text)),
            ("servername", [name]) => {
                let name = Site::of(name.rsplit("://").next().unwrap_or(name)).host;
                return self.host.iter_mut().for_each(|host| host.site.host = name.clone());
            }
            ("serveralias", _) => {
                return notes.once(
                    "a ServerAlias is not imported: `atalho domain update --alias` adds one",
                );
            }
            ("include" | "includeoptional", _) => {
                return notes.once("files that it includes are not read: import those too");
            }
            ("redirect" | "redirectmatch", [status, rest @ ..])
                if let Some(status) = words::status(status) =>
            {
                redirect(&name, status, rest)
            }
            ("redirect" | "redirectmatch" | "redirecttemp", _) => {
                redirect(&name, STATUS, arguments)
            }
            ("redirectpermanent", _) => redirect(&name, "301", arguments),
            _ => return rewriter.take(line, text.clone(), section.map(String::as_str)),
        };
        let rule = ServerRule { rank: (PHASE, 1), ..ServerRule::new(line, text, made.0, made.1) };
        rules.push(section.into_iter().fold(rule, |rule, section| within(section, rule)));
    }

    fn close_host(&mut self, notes: &mut Notes) {
        let Some(VirtualHost { site, rules, rewriter }) = self.host.take() else { return };
        for rule in rules.into_iter().chain(rewriter.finish(notes)) {
            let name =
                site.host.as_ref().map(|host| format!("ServerName {host}\n")).unwrap_or_default();
            let text = format!("<VirtualHost *>\n{name}{}\n</VirtualHost>", rule.text);
            let site = Site { host: rule.site.host.or(site.host.clone()), block: site.block };
            self.rules.push(ServerRule { site, text, rank: (rule.rank.0, 0), ..rule });
        }
    }
}

fn redirect(directive: &str, status: &str, arguments: &[&str]) -> (Pattern, Action) {
    let is_match = directive == "redirectmatch";
    let (pattern, target) = match *arguments {
        [path] if !status.starts_with('3') => (path, ""),
        [path, target] => (path, target),
        _ => return (Pattern::Nothing, Action::Refuse("expected a path and a target".into())),
    };
    let pattern = match () {
        _ if is_match => Pattern::regex(pattern, false),
        // With more of a path after it, an address such as mailto: led nowhere.
        _ if has_scheme(target) && !target.contains("://") => Pattern::exact(pattern),
        _ => Pattern::prefix(pattern, false),
    };
    let target = match pattern.capture() {
        _ if target.contains("${") => Err("its target holds a variable".into()),
        Some(mark) if !is_match => Ok(format!("{target}{mark}")),
        None if !is_match => Ok(target.into()),
        _ => fill(target, &pattern, false).map(|target| escape_again(&target, false)),
    };
    (pattern, Action::redirect(status, target.map(on_site), QUERY))
}
