//! GitHub, Gitea and GitLab have several addresses for one repository. A denial or a stricter rule holds for them all.
//!
//! Only the forge knows which name a number has, or where a search will find something. So such a request counts as one
//! for every repository that it could reach.

use std::sync::LazyLock;

use regex::Regex;

use super::forge::{Addresses, Forge};
use super::git::route::GitRoute;
use super::github_search::searched_repositories;
use super::path::Path;
use super::request::HttpRequest;
use super::rule::Rule;
use super::rules::{HttpRules, Route};
use crate::approval::Approval;
use crate::pattern::Pattern;
use crate::unknown_text::Piece::{self, Anything, Name, Number, Text};

/// A pattern that matches even this number or name is about every repository, and singles out none.
const UNLIKELY_NUMBER: &str = "987654321987";
const UNLIKELY_NAME: &str = "zq9unlikely";
/// The forges ignore these endings after a repository's name, or take them for a part of the repository.
const NAME_ENDINGS: [&str; 3] = [".git", ".json", ".wiki"];
const FILES: [&str; 3] = ["/contents/", "/raw/", "/repository/"];

const BY_NUMBER: &str = "a number does not say whose it is. Give the name in its place, also in a link to a next page";
const BY_NAME: &str = "the preset goes by a number, and a name does not say which one it has. Give the number in its \
    place, or ask the user to deny the name too";
const ACROSS: &str = "it shows what is in many repositories. Ask one repository by its own path, or limit a search of \
    GitHub to plain words and repo:OWNER/NAME";
const SAME: &str = "that is the same repository";

/// Paths that show the contents of many repositories, each with the places in one repository that have the same.
const ACROSS_REPOSITORIES: [(&str, &[&str]); 7] = [
    ("/search/(code|repositories)", &["/contents/", "/readme"]),
    ("/search/commits", &["/commits"]),
    ("/search/labels", &["/labels"]),
    (
        "/search/issues|/repos/issues/search|(/user|/(orgs|organizations|groups)/[^/]+)?/(issues|merge_requests)",
        &["/issues", "/pulls", "/merge_requests"],
    ),
    (
        "/(notifications(/.*)?|todos|user/(times|stopwatches))|(/[^/]+/[^/]+)?/((received_)?events|activities/feeds)(/.*)?",
        &["/issues", "/pulls", "/merge_requests", "/commits", "/events"],
    ),
    ("/(orgs|organizations)/[^/]+/[^/]+/alerts", &["/dependabot", "/code-scanning", "/secret-scanning"]),
    (
        "(/api)?/graphql|(/groups/[^/]+)?(/-)?/search",
        &["/contents/", "/repository/", "/commits", "/issues", "/pulls", "/merge_requests"],
    ),
];
static ACROSS_PATTERNS: LazyLock<Vec<Pattern>> = LazyLock::new(|| {
    ACROSS_REPOSITORIES.iter().map(|(paths, _)| Pattern::new((*paths).to_owned()).expect("it is valid")).collect()
});
/// What stands before the API's own paths, where `base_url` does not have it.
static API_ROOT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\A(/api)?/v[0-9]+\b").expect("it is valid"));

/// A pattern of `denied_paths` or of a stricter rule, on one forge.
struct Guard<'a> {
    forge: Forge,
    pattern: &'a Pattern,
    approval: Approval,
    /// `None` for a pattern that holds for every method.
    rule: Option<&'a Rule>,
}

impl HttpRules {
    /// `route` is what allows the request by its own path. Gives the route that holds after this check.
    pub(super) fn check_other_addresses(
        &self,
        request: &HttpRequest,
        mut route: Route,
        usual: Approval,
    ) -> Result<Route, String> {
        for guard in self.guards(usual) {
            if guard.approval <= route.approval {
                continue;
            }
            let Some(why) = self.bypass_reason(&guard, request)? else { continue };
            if guard.approval == Approval::Deny {
                return Err(format!("the call could reach `{}`, which the preset denies: {why}", guard.pattern));
            }
            route.because = format!("the call could reach `{}`, which has a stricter rule", guard.pattern);
            route.approval = guard.approval;
        }
        Ok(route)
    }

    /// Whether a change from `earlier` opens an address that was closed, whatever it does to the lists themselves.
    pub(crate) fn opens_addresses_of(&self, earlier: &Self) -> bool {
        let is_unguarded = |guard: &Guard<'_>| guard.approval > Approval::Auto && !self.forges.contains(&guard.forge);
        earlier.guards(Approval::Auto).iter().any(is_unguarded) || (earlier.needs_numbers() && !self.needs_numbers())
    }

    fn guards(&self, usual: Approval) -> Vec<Guard<'_>> {
        let mut guards = Vec::new();
        for forge in self.forges.iter().copied() {
            for pattern in &self.denied_paths {
                guards.push(Guard { forge, pattern, approval: Approval::Deny, rule: None });
            }
            for rule in &self.rules {
                guards.push(Guard {
                    forge,
                    pattern: &rule.path,
                    approval: rule.approval.unwrap_or(usual),
                    rule: Some(rule),
                });
            }
        }
        guards
    }

    /// Why the request could reach what `guard` covers, if it could.
    fn bypass_reason(&self, guard: &Guard<'_>, request: &HttpRequest) -> Result<Option<&'static str>, String> {
        let path = Path::parse(&request.path)?.plainest_with_encoded_slashes().to_lowercase();
        let path = below_api_root(&path);
        if let Some(git) = self.git.as_ref().and(GitRoute::of(&request.method, &request.url(""))) {
            return Ok((guard.holds_for("GET") && guard.covers_git(&git.repository.to_lowercase())).then_some(SAME));
        }
        if guard.holds_for("GET") && guard.covers_across(path, &request.query) {
            return Ok(Some(ACROSS));
        }
        if !guard.holds_for(&request.method) {
            return Ok(None);
        }
        for addresses in guard.forge.addresses().iter().copied() {
            let Addresses { by_name, by_number, segments_in_name } = addresses;
            if let Some((number, rest)) = split_after(path, by_number, 1)
                && let Some(number) = as_number(number)
            {
                if guard.covers(&[Text(by_number), Text(number)], &[Text(rest)]) {
                    return Ok(Some(SAME));
                }
                return Ok(guard.covers_some_name(addresses, &[Text(rest)]).then_some(BY_NUMBER));
            }
            if let Some((name, rest)) = split_after(path, by_name, segments_in_name) {
                if guard.covers_name(addresses, name, &[Text(rest)]) {
                    return Ok(Some(SAME));
                }
                let may_have_the_number = guard.singles_out_a_number(addresses, &[Text(rest)]) && self.needs_numbers();
                return Ok(may_have_the_number.then_some(BY_NAME));
            }
        }
        Ok(None)
    }

    /// Whether more patterns single out a number than a name. Then some guarded number has a name that no pattern
    /// guards.
    fn needs_numbers(&self) -> bool {
        let mut guards = self.guards(Approval::Auto);
        guards.retain(|guard| guard.approval > Approval::Auto);
        self.forges.iter().flat_map(|forge| forge.addresses()).any(|addresses| {
            let numbers = guards.iter().filter(|guard| {
                guard.singles_out_a_number(*addresses, &[])
                    || guard.singles_out_a_number(*addresses, &[Text("/"), Anything])
            });
            numbers.count() > guards.iter().filter(|guard| guard.singles_out_a_name(*addresses)).count()
        })
    }
}

impl Guard<'_> {
    fn holds_for(&self, method: &str) -> bool {
        self.rule.is_none_or(|rule| rule.could_have_method(method))
    }

    /// Whether the pattern can match `start` and then `rest`, below any root of the API.
    fn covers(&self, start: &[Piece<'_>], rest: &[Piece<'_>]) -> bool {
        let roots: [&[Piece<'_>]; 3] = [&[], &[Text("/api/v"), Number], &[Text("/v"), Number]];
        let endings: [&[Piece<'_>]; 2] = [&[], &[Text("/")]];
        roots.iter().any(|root| {
            endings.iter().any(|ending| self.pattern.could_match_in_any_case(&[*root, start, rest, *ending].concat()))
        })
    }

    /// `name` is in lower case. A pattern may spell its slashes encoded or plain.
    fn covers_name(&self, addresses: Addresses, name: &str, rest: &[Piece<'_>]) -> bool {
        let plain = without_ending(name).replace("%2f", "/");
        [plain.replace('/', "%2F"), plain].iter().any(|name| self.covers(&[Text(addresses.by_name), Text(name)], rest))
    }

    fn covers_some_name(&self, addresses: Addresses, rest: &[Piece<'_>]) -> bool {
        let start = Text(addresses.by_name);
        match self.forge {
            Forge::GitHub if addresses.segments_in_name == 2 => self.covers(&[start, Name, Text("/"), Name], rest),
            Forge::GitHub => self.covers(&[start, Name], rest),
            // A project lies in any number of groups, and a group's name differs from a number only by its letters.
            Forge::GitLab => {
                let is_for_a_name_alone = !self.covers(&[start, Text(UNLIKELY_NAME)], &[Anything])
                    && !self.covers(&[start, Number], &[Anything]);
                self.covers(&[start, Name, Text("%2F"), Name], rest)
                    || self.covers(&[start, Name, Text("%2F"), Name, Text("%2F"), Anything], rest)
                    || (is_for_a_name_alone && self.covers(&[start, Name, Anything], rest))
            }
        }
    }

    fn singles_out_a_name(&self, addresses: Addresses) -> bool {
        let is_for_all = self.covers(&[Text(addresses.by_name), Text(UNLIKELY_NAME)], &[Anything]);
        !is_for_all && self.covers_some_name(addresses, &[Anything])
    }

    fn singles_out_a_number(&self, addresses: Addresses, rest: &[Piece<'_>]) -> bool {
        let start = Text(addresses.by_number);
        self.covers(&[start, Number], rest) && !self.covers(&[start, Text(UNLIKELY_NUMBER)], rest)
    }

    /// `name` is a repository's. git gives all of its files, which the API has under these paths.
    fn covers_git(&self, name: &str) -> bool {
        let repositories = self.forge.repositories();
        FILES.iter().any(|place| self.covers_name(repositories, name, &[Text(place), Anything]))
    }

    /// Whether `path` is a search or a feed that could show what the pattern covers.
    fn covers_across(&self, path: &str, query: &str) -> bool {
        let path = without_ending(path.trim_end_matches('/'));
        let repositories = self.forge.repositories();
        let is_in_one_repository = path.starts_with(repositories.by_name) || path.starts_with(repositories.by_number);
        if is_in_one_repository && path != "/repos/issues/search" {
            return false;
        }
        let Some(index) = ACROSS_PATTERNS.iter().position(|paths| paths.matches(path)) else { return false };
        let takes_qualifiers = ["/search/code", "/search/commits", "/search/issues"].contains(&path);
        let searched = searched_repositories(query).filter(|_| takes_qualifiers);
        ACROSS_REPOSITORIES[index].1.iter().any(|place| {
            let rest = [Text(place), Anything];
            match &searched {
                Some(names) if !self.singles_out_a_number(repositories, &rest) => {
                    names.iter().any(|name| self.covers_name(repositories, name, &rest))
                }
                _ => self.covers_some_name(repositories, &rest) || self.singles_out_a_number(repositories, &rest),
            }
        })
    }
}

fn below_api_root(path: &str) -> &str {
    &path[API_ROOT.find(path).map_or(0, |root| root.end())..]
}

/// The `count` segments that follow `start`, and the rest of the path.
fn split_after<'a>(path: &'a str, start: &str, count: usize) -> Option<(&'a str, &'a str)> {
    let below = path.strip_prefix(start)?;
    let end_of_name = below.match_indices('/').nth(count - 1).map_or(below.len(), |(at, _)| at);
    let (name, rest) = below.split_at(end_of_name);
    Some((name, rest.trim_end_matches('/')))
}

/// The digits of a numeric segment, without the sign and the zeros that a server would ignore before them.
fn as_number(segment: &str) -> Option<&str> {
    let digits = without_ending(segment).trim_start_matches(['+', ' ']);
    let is_number = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    is_number.then(|| digits.trim_start_matches('0'))
}

fn without_ending(mut name: &str) -> &str {
    while let Some(shorter) = NAME_ENDINGS.iter().find_map(|ending| name.strip_suffix(ending)) {
        name = shorter;
    }
    name
}
