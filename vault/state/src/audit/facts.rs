//! What a call's two records say of it in fields of their own. Each is JSON in its record's `detail`.

use policy::call_place::Place;
use serde::Serialize;

use super::earlier_rows;

/// Known before the call starts.
#[derive(Clone, Default, Serialize)]
pub struct Facts {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// The line of an SSH command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// Under `exec`, the name that the program gives itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program: Option<String>,
    pub run: String,
    /// Whether it could change something.
    pub writes: bool,
    /// Where the owner said yes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approved_on: Option<&'static str>,
    /// The command that would allow a refused call. The stored format calls it `cure`.
    #[serde(rename = "cure", skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
    /// With `audit_detail = "full"`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sent: Option<String>,
}

/// Known at its end.
#[derive(Clone, Copy, Serialize)]
pub struct Bytes {
    pub bytes_sent: u64,
    pub bytes_received: u64,
    /// Of a reply that reports a failure beside a status of success. Any other status is the outcome itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<i64>,
    /// It was allowed, and failed before anything was sent. So it is no write after all.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_unsent: bool,
}

/// Where a call went, from the columns of its first record. `None` if the record does not say.
pub fn place_of(tool: &str, summary: &str, detail: Option<&str>) -> Option<Place> {
    let Some(detail) = detail else { return earlier_rows::place(tool, summary) };
    let mut place: Place = serde_json::from_str(detail).ok()?;
    if place.command.is_none() {
        place.command = earlier_rows::ssh_place(tool, summary).and_then(|earlier| earlier.command);
    }
    Some(place)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(method: &str, host: &str, path: Option<&str>, command: Option<&str>) -> Option<Place> {
        Some(Place {
            method: method.to_owned(),
            host: Some(host.to_owned()),
            path: path.map(str::to_owned),
            command: command.map(str::to_owned),
            writes: false,
        })
    }

    #[test]
    fn a_row_of_today_is_read_from_its_facts_whatever_its_summary_says() {
        let text = |text: &str| Some(text.to_owned());
        let facts = Facts { method: text("exec"), host: text("prod"), command: text("df -h"), ..Facts::default() };
        let detail = serde_json::to_string(&facts).unwrap();
        assert_eq!(
            place_of("ssh_exec", "ssh other -- reboot", Some(&detail)),
            place("exec", "prod", None, Some("df -h"))
        );
    }

    #[test]
    fn rows_of_earlier_releases_are_read_from_their_summaries() {
        let of_0_8 = r#"{"method":"exec","host":"prod","run":"r","writes":false}"#;
        for (tool, summary, detail, expected) in [
            ("proxy_http", "GET https://a.test/v1/x", None, place("GET", "a.test", Some("/v1/x"), None)),
            ("exec", "GET http://127.0.0.1:81", None, place("GET", "127.0.0.1:81", None, None)),
            ("proxy_http", "PUT https://a.test/x ← /f → /g", None, place("PUT", "a.test", Some("/x"), None)),
            ("exec", "git push https://a.test/r: main", None, None),
            ("ssh_exec", "ssh prod -- ls -- a", None, place("exec", "prod", None, Some("ls -- a"))),
            ("ssh_exec", "ssh prod -- df", Some(of_0_8), place("exec", "prod", None, Some("df"))),
            ("db_query", "db postgres db → by (id) (1 param)", None, place("query", "db", Some("by (id)"), None)),
            ("list_presets", "list presets", None, None),
        ] {
            assert_eq!(place_of(tool, summary, detail), expected, "{summary}");
        }
    }
}
