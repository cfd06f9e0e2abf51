//! What the `RewriteCond` lines before a rule come to.

use super::words::words;
use crate::rules::pattern::Pattern;
use crate::rules::rule::{Guard, ServerRule, Site};

/// Variables that say how the site was reached, and nothing of the path or the visitor.
const OF_ADDRESS: [&str; 8] = [
    "HTTPS",
    "HTTP_HOST",
    "SERVER_NAME",
    "SERVER_PORT",
    "REQUEST_SCHEME",
    "HTTP:X-FORWARDED-PROTO",
    "HTTP:CF-VISITOR",
    "ENV:HTTPS",
];

enum Test {
    /// It holds for the path of any link, since none is a file.
    Always,
    Never,
    /// With `www.` or without.
    Host(String),
    Address,
    Path(Guard),
    Other,
}

/// `rule` as it is under these `lines`.
pub(super) fn apply(mut rule: ServerRule, lines: &[String]) -> ServerRule {
    let (mut tests, mut is_choice) = (Vec::<(Test, &String)>::new(), false);
    for line in lines {
        let (test, has_more) = test_of(line);
        match (tests.last_mut().filter(|_| is_choice), test) {
            (None, test) => tests.push((test, line)),
            (Some((Test::Host(one), _)), Test::Host(other)) if *one == other => {}
            (Some((last @ (Test::Host(_) | Test::Address), _)), Test::Host(_) | Test::Address) => {
                *last = Test::Address
            }
            (Some((Test::Never, _)), Test::Never) => {}
            (Some((last, _)), _) => *last = Test::Other,
        }
        is_choice = has_more;
    }
    let (mut address, mut other, mut path) = (None, None, None);
    for (test, line) in tests {
        match test {
            Test::Always => {}
            Test::Never => {
                return ServerRule { pattern: Pattern::Nothing, ..rule.depending_on(line) };
            }
            Test::Host(host) => rule.site = Site::of(&host),
            Test::Address => address = Some(line),
            Test::Path(guard) => {
                rule.guards.push(guard);
                path = Some(line);
            }
            Test::Other => other = Some(line),
        }
    }
    match (other, address, path) {
        (Some(line), ..) => rule.depending_on(line),
        (None, Some(line), _) => rule.depending_on_address(line),
        // It is known which paths it takes, but they are no link's.
        (None, None, Some(line)) => {
            ServerRule { condition: Default::default(), ..rule.depending_on(line) }
        }
        (None, None, None) => rule,
    }
}

/// The pattern of a rule for every path whose one condition says which, as `^/old$` does.
pub(super) fn sole_path(lines: &[String]) -> Option<Pattern> {
    let [line] = lines else { return None };
    let (Test::Path(Guard { pattern, is_negated: false, sees_request_line: false }), _) =
        test_of(line)
    else {
        return None;
    };
    Some(pattern.without_capture())
}

/// Also whether the next line is another choice.
fn test_of(line: &str) -> (Test, bool) {
    let words = words(line);
    let word = |at: usize| words.get(at).map_or("", String::as_str);
    let (variable, flags) = (
        word(1).trim_start_matches("%{").trim_end_matches('}').to_uppercase(),
        word(3).to_uppercase(),
    );
    let (source, is_negated) =
        word(2).strip_prefix('!').map_or((word(2), false), |source| (source, true));
    let host = source
        .strip_prefix(['^', '='])
        .map(|host| host.trim_end_matches('$').replace("\\.", ".").replace("\\-", "-"));
    let host = host
        .map(|host| host.trim_start_matches("(www.)?").trim_start_matches("www.").to_lowercase());
    let guard =
        |pattern, sees_request_line| Test::Path(Guard { pattern, is_negated, sees_request_line });
    let test = match &*variable {
        _ if matches!(source, "-f" | "-d" | "-l" | "-s" | "-F") => {
            if is_negated {
                Test::Always
            } else {
                Test::Never
            }
        }
        _ if matches!(source, "^.*$" | ".*" | "^(.*)$") && !is_negated => Test::Always,
        "HTTP_HOST"
            if !is_negated
                && let Some(host) =
                    host.filter(|host| host.parse::<atalho_link::Host>().is_ok()) =>
        {
            Test::Host(host)
        }
        name if OF_ADDRESS.contains(&name) => Test::Address,
        "REQUEST_URI" if let Some(path) = source.strip_prefix('=') => {
            guard(Pattern::exact(path), false)
        }
        // A link's visitors may bring any query.
        "THE_REQUEST" if source.contains("\\?") => Test::Other,
        "REQUEST_URI" | "THE_REQUEST" => {
            guard(Pattern::regex(source, flags.contains("NC")), variable == "THE_REQUEST")
        }
        _ => Test::Other,
    };
    (test, flags.contains("OR"))
}
