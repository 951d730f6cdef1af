//! A preset that the proxy serves, and the head of a request to its host.

use http::HeaderValue;
use http::request::Parts;
use protocol::exec::{Endpoint, ServedPreset};

pub const PLACEHOLDER: &str = "123:Placeholder";

/// Its key may go in the header `x-own`, in the parameter `k`, or in the path after `/v1/bot`.
pub fn preset() -> ServedPreset {
    ServedPreset {
        name: "api".to_owned(),
        base_url: "https://api.example/v1".to_owned(),
        endpoint: Endpoint::new(true, "api.example", None),
        placeholders: vec![PLACEHOLDER.to_owned()],
        has_git: true,
        credential_headers: vec!["x-own".to_owned()],
        credential_parameters: vec!["k".to_owned()],
        credential_path_prefix: Some("/bot".to_owned()),
        authorities: None,
        pinned: None,
    }
}

/// `line` is a method and a target. `KEY` stands for the placeholder there and in the headers' values.
pub fn head(line: &str, headers: &[(&str, &str)]) -> Parts {
    let (method, target) = line.split_once(' ').unwrap();
    let mut request = http::Request::builder().method(method).uri(target.replace("KEY", PLACEHOLDER));
    for (name, value) in headers {
        request = request.header(*name, HeaderValue::from_bytes(value.replace("KEY", PLACEHOLDER).as_bytes()).unwrap());
    }
    request.body(()).unwrap().into_parts().0
}
