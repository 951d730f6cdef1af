//! Reads a preset from TOML, builds calls, and checks the calls against the preset.

use jiff::Timestamp;
use mcp_warden_config::Config;
use policy::{Approval, Checked, HttpRequest, Preset, Request, check, url_encoded};
use protocol::failure::Failure;
use protocol::operation::{Action, BodyFormat, HttpCall};
use protocol::program::{ProxiedBody, ProxiedCall};
use serde_json::value::RawValue;

pub const JSON: &str = "application/json";
pub const FORM: &str = "application/x-www-form-urlencoded";
pub const KEY: &str = "tok_T3st/9Zq+7xW=k2LmN5pR8";
pub const BASE_URL: &str = "https://api.example";

/// An HTTP preset that allows nothing yet. It has `env`, so programs under `exec` can use it too.
pub const HTTP: &str = "name = 'api'\ntype = 'http'\napproval = 'auto'\nbase_url = 'https://api.example'\n\
    auth = { type = 'bearer', secret = 'key' }\nenv = ['API_KEY']";
pub const BELOW_OK: &str = "allowed_methods = ['GET', 'POST']\nallowed_paths = ['/ok.*']";
pub const SSH: &str =
    "name = 'box'\ntype = 'ssh'\napproval = 'auto'\nhost = 'box.example'\nuser = 'me'\nsecret = 'key'";
pub const DATABASE: &str =
    "name = 'db'\napproval = 'auto'\nhost = '127.0.0.1'\nuser = 'app'\nsecret = 'key'\ndatabase = '0'";

/// One `[[section]]` with the keys of all the layers. A key of a later layer replaces the same key of an earlier layer.
pub fn entry(section: &str, layers: &[&str]) -> String {
    let keys: toml::Table = layers.iter().flat_map(|layer| layer.parse::<toml::Table>().unwrap()).collect();
    toml::Table::from_iter([(section.to_owned(), vec![keys].into())]).to_string()
}

#[track_caller]
pub fn preset(layers: &[&str]) -> Preset {
    let mut config = Config::parse(&entry("preset", layers)).unwrap();
    assert!(config.disabled.is_empty(), "{:?}", config.disabled);
    config.presets.remove(0)
}

/// Why a preset with these keys is disabled.
#[track_caller]
pub fn problem(layers: &[&str]) -> String {
    let mut config = Config::parse(&entry("preset", layers)).unwrap();
    assert!(config.presets.is_empty(), "this preset is valid: {layers:?}");
    config.disabled.remove(0).problem
}

/// The rules of the wrapped server `wiki`.
#[track_caller]
pub fn server_rules(keys: &str) -> Preset {
    let mut config = Config::parse(&entry("server", &["name = 'wiki'\ncommand = 'wiki'", keys])).unwrap();
    assert!(config.warnings.is_empty(), "{:?}", config.warnings);
    assert!(config.disabled_servers.is_empty(), "{:?}", config.disabled_servers);
    config.servers.remove(0).rules
}

pub fn raw(json: &str) -> Box<RawValue> {
    RawValue::from_string(json.to_owned()).unwrap()
}

pub fn pairs(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
    pairs.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect()
}

#[track_caller]
pub fn assert_contains(text: &str, words: &str) {
    assert!(text.contains(words), "{words:?} is not in: {text}");
}

/// An HTTP request, which an agent can make with `proxy_http` and a program can make under `exec`.
#[derive(Clone)]
pub struct Http {
    method: String,
    path: String,
    query: Vec<(String, String)>,
    headers: Vec<(String, String)>,
    body: Option<(BodyFormat, String)>,
}

pub fn request(method: &str, path: &str) -> Http {
    Http { method: method.to_owned(), path: path.to_owned(), query: Vec::new(), headers: Vec::new(), body: None }
}

pub fn get(path: &str) -> Http {
    request("GET", path)
}

pub fn post(path: &str) -> Http {
    request("POST", path)
}

impl Http {
    pub fn query(mut self, name: &str, value: &str) -> Self {
        self.query.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn content_type(self, value: &str) -> Self {
        self.header("Content-Type", value)
    }

    pub fn json(self, json: &str) -> Self {
        Self { body: Some((BodyFormat::Json, json.to_owned())), ..self }
    }

    /// `fields` is a JSON object. For a program its values must be strings.
    pub fn form(self, fields: &str) -> Self {
        Self { body: Some((BodyFormat::Form, fields.to_owned())), ..self }
    }

    pub fn text(self, text: &str) -> Self {
        Self { body: Some((BodyFormat::Text, text.to_owned())), ..self }
    }

    pub fn tool_call(self) -> HttpCall {
        let Self { method, path, query, headers, body } = self;
        let body_format = body.as_ref().map(|(format, _)| *format);
        let body = body.map(|(format, body)| match format {
            BodyFormat::Text => serde_json::value::to_raw_value(&body).unwrap(),
            BodyFormat::Json | BodyFormat::Form => raw(&body),
        });
        HttpCall { method, path, query, headers, body, body_format, ..HttpCall::default() }
    }

    pub fn by_tool(self) -> Action {
        Action::Http(Box::new(self.tool_call()))
    }

    /// As the proxy hands the request over once it has read the whole body.
    pub fn by_program(self) -> Action {
        let mut target = self.path;
        for pair in self.query {
            target += &format!("{}{}", if target.contains('?') { '&' } else { '?' }, encoded_pair(&pair));
        }
        let mut headers: Vec<_> = self.headers.into_iter().map(|(name, value)| (name.to_lowercase(), value)).collect();
        let mut body = ProxiedBody::default();
        if let Some((format, text)) = self.body {
            let (content_type, text) = match format {
                BodyFormat::Json => (JSON, text),
                BodyFormat::Form => (FORM, encoded_form(&text)),
                BodyFormat::Text => ("text/plain", text),
            };
            if !headers.iter().any(|(name, _)| name == "content-type") {
                headers.push(("content-type".to_owned(), content_type.to_owned()));
            }
            body.start = text.into_bytes();
        }
        let (base_url, method) = (BASE_URL.to_owned(), self.method);
        Action::ProxiedHttp(Box::new(ProxiedCall { base_url, method, target, headers, body, push: None }))
    }
}

fn encoded_pair((name, value): &(String, String)) -> String {
    format!("{}={}", url_encoded(name), url_encoded(value))
}

fn encoded_form(fields: &str) -> String {
    let fields: std::collections::BTreeMap<String, String> = serde_json::from_str(fields).unwrap();
    fields.into_iter().map(|pair| encoded_pair(&pair)).collect::<Vec<_>>().join("&")
}

/// A call, as the action of each way in by which it can come.
pub trait Call {
    fn actions(self) -> Vec<Action>;
}

impl Call for Action {
    fn actions(self) -> Vec<Action> {
        vec![self]
    }
}

impl Call for HttpCall {
    fn actions(self) -> Vec<Action> {
        vec![Action::Http(Box::new(self))]
    }
}

impl Call for Http {
    fn actions(self) -> Vec<Action> {
        vec![self.clone().by_tool(), self.by_program()]
    }
}

/// Each assertion must hold for every action of its call.
pub trait Checks {
    /// The error is the refusal as an agent reads it.
    fn check(&self, action: &Action) -> Result<Checked, String>;

    #[track_caller]
    fn allowed(&self, action: Action) -> Checked {
        match self.check(&action) {
            Ok(checked) => checked,
            Err(refusal) => panic!("{action:?} is refused: {refusal}"),
        }
    }

    #[track_caller]
    fn refusal(&self, action: Action) -> String {
        match self.check(&action) {
            Ok(_) => panic!("{action:?} is allowed"),
            Err(refusal) => refusal,
        }
    }

    #[track_caller]
    fn assert_allows(&self, call: impl Call) {
        for action in call.actions() {
            let _ = self.allowed(action);
        }
    }

    #[track_caller]
    fn assert_refuses(&self, call: impl Call) {
        self.assert_refuses_with(call, "");
    }

    #[track_caller]
    fn assert_refuses_with(&self, call: impl Call, words: &str) {
        for action in call.actions() {
            let shown = format!("{action:?}");
            let refusal = self.refusal(action);
            assert!(refusal.contains(words), "the refusal of {shown} lacks {words:?}: {refusal}");
        }
    }

    /// `None` stands for a refusal.
    #[track_caller]
    fn assert_approval(&self, call: impl Call, expected: Option<Approval>) {
        for action in call.actions() {
            assert_eq!(self.check(&action).ok().map(|checked| checked.approval()), expected, "{action:?}");
        }
    }
}

impl Checks for Preset {
    fn check(&self, action: &Action) -> Result<Checked, String> {
        let now: Timestamp = "2030-01-01T00:00:00Z".parse().unwrap();
        check(&self.rules, action, now).map_err(|refusal| Failure::from(refusal).message())
    }
}

/// The HTTP request that would be sent. A program's body is not part of it.
pub fn sent(checked: &Checked) -> &HttpRequest {
    match checked.request() {
        Request::Http(request) => request,
        Request::ProxiedHttp(request) => &request.head,
        other => panic!("{other:?} is no HTTP request"),
    }
}
