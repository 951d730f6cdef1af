//! The broker's check. Where a placeholder picks several presets, the first that allows the request gets it.

use client::Offered;
use http::request::Parts;
use policy::{Allow, GitRoute, HttpRules, ReadAhead};
use protocol::exec::ServedPreset;
use protocol::failure::Refusal;
use protocol::operation::Action;
use protocol::program::ProxiedCall;
use protocol::verdict::{Refused, Verdict};

use crate::placeholder::target_for;

pub struct Judge<'a> {
    pub offered: &'a Offered,
    /// The presets that the placeholder picks. There is at least one.
    pub presets: &'a [&'a ServedPreset],
    pub head: &'a Parts,
}

impl Judge<'_> {
    /// How much of the body must be read first, for the preset that needs the most.
    pub fn reading(&self, call: &ProxiedCall) -> ReadAhead {
        let read_ahead_for = |preset| Some(self.http_rules(preset)?.read_ahead_for(&self.addressed(call, preset)?));
        self.presets.iter().copied().filter_map(read_ahead_for).max().unwrap_or(ReadAhead::IfAtMost(0))
    }

    pub fn verdict(&self, call: &ProxiedCall) -> Verdict {
        let mut refusals = Vec::new();
        for preset in self.presets {
            match self.check(call, preset) {
                Verdict::Refused(refused) => refusals.push((self.likelihood(call, preset, &refused.refusal), refused)),
                approved => return approved,
            }
        }
        // Reversed, so that the first preset wins a tie.
        let (_, likeliest) =
            refusals.into_iter().rev().max_by_key(|(likelihood, _)| *likelihood).expect("a preset was picked");
        Verdict::Refused(likeliest)
    }

    fn check(&self, call: &ProxiedCall, preset: &ServedPreset) -> Verdict {
        match self.addressed(call, preset) {
            Some(call) => self.offered.judge(&preset.name, Action::ProxiedHttp(Box::new(call))),
            None => {
                let problem = format!("the path is not below the preset's base URL, {}", preset.base_url);
                Verdict::Refused(Refused::unreadable("exec", &preset.name, problem))
            }
        }
    }

    /// How likely it is that the program meant this preset. The program gets the refusal of the likeliest preset.
    fn likelihood(&self, call: &ProxiedCall, preset: &ServedPreset, refusal: &Refusal) -> u8 {
        let (Some(rules), Some(target)) = (self.http_rules(preset), target_for(self.head, preset)) else { return 0 };
        match (&rules.git, GitRoute::of(&call.method, &target)) {
            (Some(git), Some(route)) if git.knows(&route.repository) => 3,
            // A rule has listed the request, and something else is wrong.
            _ if refusal.fix.is_none() => 2,
            _ => 1,
        }
    }

    /// `None` if the request's path is not below the preset's base URL.
    fn addressed(&self, call: &ProxiedCall, preset: &ServedPreset) -> Option<ProxiedCall> {
        Some(ProxiedCall { base_url: preset.base_url.clone(), target: target_for(self.head, preset)?, ..call.clone() })
    }

    fn http_rules(&self, preset: &ServedPreset) -> Option<&HttpRules> {
        match &self.offered.rules_of(&preset.name)?.allow {
            Allow::Http(rules) => Some(rules),
            _ => None,
        }
    }
}
