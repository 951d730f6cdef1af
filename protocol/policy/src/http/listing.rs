//! An HTTP allow-list in words: for the owner's prompt, and for `list_presets`.

use protocol::prompt::Field;
use protocol::text::all_of;
use serde_json::json;

use super::git::rules::{GIT_LISTS, GitRules};
use super::rule::Rule;
use super::rules::HttpRules;
use crate::allow_list::{AllowList, Listed, strings};
use crate::approval::Approval;
use crate::local_rules::LocalRules;
use crate::pattern::Pattern;

const MOST_RULES_IN_A_LINE: usize = 3;

impl AllowList for HttpRules {
    fn kind(&self) -> &'static str {
        "http"
    }

    fn tools(&self) -> &'static str {
        "proxy_http"
    }

    fn own_approvals(&self) -> Vec<Approval> {
        let of_a_push = self.git.as_ref().and_then(|git| git.push_approval);
        self.rules.iter().filter_map(|rule| rule.approval).chain(of_a_push).collect()
    }

    fn describe(&self) -> Vec<Field> {
        let mut fields = Vec::new();
        if !self.methods.is_empty() || (self.rules.is_empty() && self.git.is_none()) {
            let paths = self.paths.iter().map(Pattern::as_str);
            fields.push(Field::new("Methods", all_of(&self.methods)));
            fields.push(Field::new("Paths", if self.paths.is_empty() { "ALL".to_owned() } else { all_of(paths) }));
        }
        if self.rules.len() > MOST_RULES_IN_A_LINE {
            fields.push(Field::new("Rules", format!("({} in all)", self.rules.len())));
            fields.extend(self.rules.iter().map(|rule| Field::new("Rule", rule.to_string())));
        } else if !self.rules.is_empty() {
            fields.push(Field::new("Rules", all_of(self.rules.iter().map(Rule::to_string))));
        }
        if !self.denied_paths.is_empty() {
            fields.push(Field::new("Never", all_of(self.denied_paths.iter().map(Pattern::as_str))));
        }
        fields.extend(self.git.iter().flat_map(GitRules::describe));
        if !self.env.is_empty() {
            fields.push(Field::new("Placeholder in", all_of(&self.env)));
        }
        if let Some(LocalRules { roots, .. }) = &self.files {
            let places =
                if roots.is_empty() { "your home and temporary directories".to_owned() } else { all_of(roots) };
            fields.push(Field::new("Sends and saves files in", places));
        }
        fields.extend(self.unlisted.describe());
        if self.only_graphql_queries {
            fields.push(Field::new("GraphQL", "queries only"));
        }
        if !self.headers.allowed.is_empty() {
            fields.push(Field::new("Agent's headers", all_of(&self.headers.allowed)));
        }
        if !self.allowed_parameters.is_empty() {
            fields.push(Field::new("Agent's parameters", all_of(&self.allowed_parameters)));
        }
        if !self.headers.fixed.is_empty() {
            let fixed = self.headers.fixed.iter().map(|(name, value)| format!("{name}: {value}"));
            fields.push(Field::new("Fixed headers", all_of(fixed)));
        }
        fields
    }

    fn list(&self, listed: &mut dyn Listed) {
        let allows_every_path = self.paths.is_empty() && !self.methods.is_empty();
        listed.set_list("allowed_methods", strings(&self.methods));
        listed.set_list("allowed_paths", if allows_every_path { strings(["/.*"]) } else { strings(&self.paths) });
        if !self.rules.is_empty() {
            listed.set_list("rules", strings(&self.rules));
        }
        if !self.denied_paths.is_empty() {
            listed.set_list("denied_paths", strings(&self.denied_paths));
        }
        self.unlisted.list(listed);
        if self.only_graphql_queries {
            listed.set("graphql", "queries".into());
        }
        if !self.headers.allowed.is_empty() {
            listed.set_list("allowed_headers", strings(&self.headers.allowed));
        }
        if !self.allowed_parameters.is_empty() {
            listed.set_list("allowed_parameters", strings(&self.allowed_parameters));
        }
        if !self.env.is_empty() {
            listed.set_list("env", strings(&self.env));
        }
        if let Some(git) = &self.git {
            listed.set("git", GIT_LISTS.into_iter().map(|key| (key, strings(git.list(key)))).collect());
        }
        if let Some(files) = &self.files {
            listed.set("allow_files", true.into());
            listed.set_list("allowed_local_paths", strings(&files.roots));
        }
        listed.set("body_format", json!(self.body_format));
    }
}
