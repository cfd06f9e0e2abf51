//! The rules and the locations of each `server` block.

use super::maps::{Map, USES_MAX, Use};
use super::syntax::{Directive, Statement, in_server};
use super::target::{Template, variables_in};
use crate::error::Error;
use crate::notes::Notes;
use crate::rules::pattern::{ALL, Pattern, REST, TAIL, group_name};
use crate::rules::rule::{Action, Location, ServerRule, Site};
use crate::settings::Settings;

/// Each variable in a target is looked for among them.
const MAPS_MAX: usize = 1000;
/// Variables that say how the site was reached, and nothing of the path or the visitor.
const OF_ADDRESS: [&str; 7] = [
    "$host",
    "$http_host",
    "$scheme",
    "$https",
    "$server_port",
    "$ssl_protocol",
    "$http_x_forwarded_proto",
];

pub(super) struct Walk<'a> {
    pub(super) rules: Vec<ServerRule>,
    pub(super) locations: Vec<Location>,
    pub(super) maps: Vec<Map>,
    settings: &'a Settings,
    notes: &'a mut Notes,
    /// Directives that have been met. It leaves room for a map's two kinds of entry.
    order: u64,
}

/// What stands around a directive.
#[derive(Clone, Default)]
struct Scope<'a> {
    site: Site,
    location: Option<usize>,
    /// The paths that get here, if not all, and the name of that pattern's group.
    paths: Option<(Pattern, Option<&'a str>)>,
    /// The test of an `if` that is not one of the path.
    condition: Option<&'a Statement>,
    /// No visitor comes here by a path alone.
    is_internal: bool,
    /// The blocks within the server, the outermost first.
    heads: Vec<&'a Statement>,
}

impl<'a> Walk<'a> {
    pub(super) fn new(
        directives: &[Directive],
        settings: &'a Settings,
        notes: &'a mut Notes,
    ) -> Result<Self, Error> {
        let everywhere = directives.iter().chain(directives.iter().flat_map(|outer| &outer.block));
        let maps = everywhere.map(|directive| &directive.head).filter(|head| head.opens_map()).map(
            |head| Map {
                line: head.line,
                subject: head.words[1].clone(),
                variable: head.words[2].trim_start_matches('$').into(),
                uses: Vec::new(),
            },
        );
        match Vec::from_iter(maps) {
            maps if maps.len() > MAPS_MAX => {
                Err(Error(format!("it has over {MAPS_MAX} maps: split it")))
            }
            maps => Ok(Self {
                rules: Vec::new(),
                locations: Vec::new(),
                maps,
                settings,
                notes,
                order: 0,
            }),
        }
    }

    pub(super) fn top(&mut self, directives: &[Directive]) {
        self.block(directives, &Scope::default());
    }

    fn block<'d>(&mut self, directives: &'d [Directive], scope: &Scope<'d>) {
        for Directive { head, block } in directives {
            self.order += 2;
            let inner = || Scope { heads: [&scope.heads[..], &[head]].concat(), ..scope.clone() };
            match head.words()[..] {
                ["http"] => self.block(block, scope),
                ["server"] => {
                    let site = Site {
                        host: self.name_of(block).and_then(|name| Site::of(name).host),
                        block: head.line,
                    };
                    self.block(block, &Scope { site, ..Scope::default() });
                }
                ["location", ..] => {
                    let scope = self.enter_location(head, block, inner());
                    self.block(block, &scope);
                }
                ["if", ..] => match path_test(head).filter(|_| scope.paths.is_none()) {
                    Some(paths) => self.block(block, &Scope { paths: Some(paths), ..inner() }),
                    // No link's path is a file.
                    None if matches!(test_of(head)[..], ["!-e" | "!-f" | "!-d", _]) => {
                        self.block(block, &inner())
                    }
                    None => self.block(block, &Scope { condition: Some(head), ..inner() }),
                },
                ["stream" | "mail"] => {}
                // Such as a block after a line that lacks its semicolon.
                _ if !block.is_empty() => {
                    self.block(block, &Scope { condition: Some(head), ..inner() })
                }
                ["return" | "rewrite" | "break", ..] => self.directive(head, scope),
                ["include", file] if !file.ends_with("types") && !file.ends_with("params") => {
                    self.notes.once("files that it includes are not read: import those too");
                }
                _ => {}
            }
        }
    }

    /// The first of a server's names that is a host.
    fn name_of<'d>(&mut self, server: &'d [Directive]) -> Option<&'d str> {
        let lists = server.iter().filter(|directive| {
            directive.head.words.first().is_some_and(|name| name == "server_name")
        });
        let names = lists
            .flat_map(|directive| &directive.head.words[1..])
            .map(|name| name.trim_start_matches('.'));
        let mut names =
            names.filter(|&name| name != "_" && name.parse::<atalho_link::Host>().is_ok());
        let first = names.next();
        if names.next().is_some() {
            self.notes.once("the links of a server go by its first name: `atalho domain update --alias` adds the others");
        }
        first
    }

    fn enter_location<'d>(
        &mut self,
        head: &'d Statement,
        block: &[Directive],
        outer: Scope<'d>,
    ) -> Scope<'d> {
        let (modifier, path) = match &head.words[1..] {
            [modifier, path] => (&**modifier, &**path),
            [joined] => joined.split_at(
                ["=", "~*", "~"]
                    .iter()
                    .find(|modifier| joined.starts_with(**modifier))
                    .map_or(0, |modifier| modifier.len()),
            ),
            _ => ("", "@"),
        };
        let is_expression = modifier.starts_with('~');
        let pattern = match modifier {
            _ if path.starts_with('@') => Pattern::Nothing,
            "=" => Pattern::exact(path),
            "~" | "~*" => Pattern::regex(path, modifier == "~*"),
            // What follows a prefix is in no variable.
            _ => Pattern::prefix(path, true).without_capture(),
        };
        let is_internal = path.starts_with('@')
            || block.iter().any(|directive| directive.head.words == ["internal"]);
        let (line, site, beats_expressions) =
            (head.line, outer.site.clone(), matches!(modifier, "=" | "^~"));
        self.locations.push(Location {
            line,
            site,
            pattern: pattern.clone(),
            beats_expressions,
            is_expression,
        });
        Scope {
            location: Some(self.locations.len() - 1),
            paths: Some((pattern, group_name(path))),
            is_internal,
            ..outer
        }
    }

    fn directive(&mut self, head: &Statement, scope: &Scope<'_>) {
        let text = scope
            .heads
            .iter()
            .rev()
            .fold(head.text(), |inner, outer| format!("{} {inner} }}", outer.text()));
        let text = in_server(scope.site.host.as_deref(), text);
        let serves = |source| Action::other(&Pattern::regex(source, false), "serves another page");
        let template =
            |status: &str, target: &str, is_rewrite| Ok(Template::new(status, target, is_rewrite));
        let is_absolute = |target: &str| {
            ["http://", "https://", "$scheme"].iter().any(|start| target.starts_with(start))
        };
        let (own, made) = match head.words()[..] {
            _ if head.end.is_none() => {
                (None, Err(Action::Refuse("expected a semicolon after it".into())))
            }
            ["return", target] if is_absolute(target) => (None, template("302", target, false)),
            ["return", status, target] if status.starts_with('3') => {
                (None, template(status, target, false))
            }
            ["return", status, ..] if status == "410" || status.starts_with('3') => {
                (None, template(status, "", false))
            }
            ["rewrite", source, target, "permanent"] => {
                (Some(source), template("301", target, true))
            }
            ["rewrite", source, target, "redirect"] => {
                (Some(source), template("302", target, true))
            }
            ["rewrite", source, target] | ["rewrite", source, target, "last" | "break"]
                if is_absolute(target) =>
            {
                (Some(source), template("302", target, true))
            }
            ["rewrite", source, _] | ["rewrite", source, _, "last" | "break"] => {
                (Some(source), Err(serves(source)))
            }
            ["rewrite", ..] => {
                return self.rules.push(ServerRule::refused(
                    head.line,
                    text,
                    "expected a pattern, a target and a flag",
                ));
            }
            _ => (None, Err(Action::Serve)),
        };
        let (pattern, captures) = paths_of(own, scope);
        let rank = (u8::from(scope.location.is_some()), self.order);
        let action = match made {
            Ok(template) if self.is_use_of_map(&template, &pattern, rank, scope) => return,
            Ok(template) => template.action(
                &Vec::from_iter(captures.iter().map(|(name, value)| (*name, &**value))),
                self.settings,
            ),
            Err(action) => action,
        };
        let mut rule = ServerRule {
            site: scope.site.clone(),
            location: scope.location,
            rank,
            ..ServerRule::new(head.line, text, pattern, action)
        };
        // In a server, `break` only passes over the server's later directives.
        rule.is_local = head.words == ["break"];
        self.rules.push(match scope.condition {
            _ if scope.is_internal => {
                rule.depending_on("what sends visitors to its internal or named location")
            }
            Some(condition)
                if test_of(condition)
                    .first()
                    .is_some_and(|subject| OF_ADDRESS.contains(subject)) =>
            {
                rule.depending_on_address(condition.text().trim_end_matches(" {"))
            }
            Some(condition) => rule.depending_on(condition.text().trim_end_matches(" {")),
            None => rule,
        });
    }

    /// Whether it sends visitors to where a map says, for all the paths that the map has.
    fn is_use_of_map(
        &mut self,
        template: &Template,
        pattern: &Pattern,
        rank: (u8, u64),
        scope: &Scope<'_>,
    ) -> bool {
        let is_in_target = |map: &&mut Map| {
            map.is_by_path() && variables_in(&template.target).any(|name| name == map.variable)
        };
        let Some(map) = self.maps.iter_mut().find(is_in_target) else { return false };
        let is_set = |test: &str| {
            [
                format!("${}", map.variable),
                format!("${} != ", map.variable),
                format!("${} ~ .", map.variable),
            ]
            .contains(&test.to_owned())
        };
        let has_all_paths =
            pattern.fixed().is_some_and(|fixed| fixed.stem.is_empty() && fixed.tails[2])
                || scope.location.is_some();
        let is_use = has_all_paths
            && map.uses.len() < USES_MAX
            && scope.condition.is_none_or(|head| is_set(&test_of(head).join(" ")));
        // A location of its own, as for error_page, sees every path that nothing else has.
        let location = scope.location.filter(|_| !scope.is_internal);
        map.uses.extend(is_use.then(|| Use {
            template: template.clone(),
            site: scope.site.clone(),
            location,
            rank,
        }));
        is_use
    }
}

/// The words between the brackets of an `if`.
fn test_of(head: &Statement) -> Vec<&str> {
    let mut words = Vec::from_iter(head.words().into_iter().skip(1));
    if let Some(first) = words.first_mut() {
        *first = first.strip_prefix('(').unwrap_or(first);
    }
    match words.last_mut() {
        Some(&mut ")") => drop(words.pop()),
        Some(last) => *last = last.strip_suffix(')').unwrap_or(last),
        None => {}
    }
    words.split_off(usize::from(words.first() == Some(&"")))
}

fn path_test(head: &Statement) -> Option<(Pattern, Option<&str>)> {
    match test_of(head)[..] {
        ["$uri", "=", path] => Some((Pattern::exact(path), None)),
        ["$request_uri", "=", path] => Some((Pattern::exact(path).decoded(), None)),
        ["$uri", test @ ("~" | "~*"), source] => {
            Some((Pattern::regex(source, test == "~*"), group_name(source)))
        }
        ["$request_uri", test @ ("~" | "~*"), source] => {
            Some((Pattern::regex(source, test == "~*").decoded().without_capture(), None))
        }
        _ => None,
    }
}

/// The paths of a directive that may have an expression of its `own`, and the variables that their group sets.
fn paths_of<'a>(own: Option<&'a str>, scope: &Scope<'a>) -> (Pattern, Vec<(&'a str, String)>) {
    let own = own.map(|source| (Pattern::regex(source, false), group_name(source)));
    let catch_all = own
        .as_ref()
        .and_then(|(pattern, _)| pattern.fixed())
        .filter(|fixed| fixed.stem.is_empty() && fixed.tails[1..] == ALL[1..]);
    let (pattern, name, value) = match (&own, &scope.paths, catch_all) {
        // Within a location, a pattern for all paths is one for the location's.
        (Some((_, name)), Some((outer, _)), Some(all)) => {
            let stem = outer.stem().replace('%', "%25");
            let value = all.capture.map(|mark| {
                format!("{}{TAIL}", if mark == REST { stem.trim_start_matches('/') } else { &stem })
            });
            (outer.clone(), *name, value)
        }
        (Some((pattern, name)), ..) | (None, Some((pattern, name)), _) => {
            (pattern.clone(), *name, pattern.capture().map(String::from))
        }
        (None, None, _) => (Pattern::prefix("", false), None, None),
    };
    (
        pattern,
        ["1"].into_iter().chain(name).filter_map(|name| Some((name, value.clone()?))).collect(),
    )
}
