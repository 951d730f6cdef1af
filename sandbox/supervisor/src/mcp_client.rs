//! A minimal MCP client, for commands that go through a real broker and vault as an agent would.

use std::io::{BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Child;

use anyhow::{Context, Result, bail};
use protocol::failure::{Code, Failure};
use protocol::json::Json;
use protocol::mcp::CODE_IN_META;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use state::home::Home;

use crate::output::tell;

pub struct McpClient {
    server: Child,
    stream: BufReader<UnixStream>,
    last_id: u64,
}

#[derive(Deserialize)]
struct Message {
    result: Option<ToolResult>,
    error: Option<ErrorText>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ToolResult {
    structured_content: Option<Box<RawValue>>,
    #[serde(default)]
    is_error: bool,
    #[serde(default, rename = "_meta")]
    meta: serde_json::Value,
}

#[derive(Deserialize)]
struct ErrorText {
    #[serde(alias = "error")]
    message: String,
}

impl McpClient {
    /// `name` is how the audit log will know this client.
    pub fn start(home: &Home, name: &str) -> Result<Self> {
        Self::start_with(&["--config-dir".as_ref(), home.dir().as_os_str(), "mcp".as_ref()], name)
    }

    pub fn start_with(arguments: &[&std::ffi::OsStr], name: &str) -> Result<Self> {
        let mut command = sandbox::binary::command()?;
        command.args(arguments);
        let (ours, theirs) = UnixStream::pair()?;
        let server = command.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs)).spawn()?;
        // It holds copies of the server's end, which would hide the server's exit.
        drop(command);
        let mut client = Self { server, stream: BufReader::new(ours), last_id: 0 };
        let info = json!({"name": name, "version": env!("CARGO_PKG_VERSION")});
        client.request(
            "initialize",
            &json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info}).to_string(),
        )?;
        writeln!(client.stream.get_mut(), r#"{{"jsonrpc":"2.0","method":"notifications/initialized"}}"#)?;
        Ok(client)
    }

    /// Calls again for as long as approval is pending.
    pub fn call(&mut self, tool: &str, arguments: &Json) -> Result<Result<Json, Failure>> {
        let params = Json::object([("name", Json::of(tool)), ("arguments", arguments.clone())]);
        loop {
            let result = self.request("tools/call", params.text())?;
            let content = result.structured_content.context("the server's result is empty")?;
            if !result.is_error {
                return Ok(Ok(Json::parse(content.get()).context("the server's result nests too deeply")?));
            }
            let ErrorText { message } = serde_json::from_str(content.get())?;
            let code = Code::deserialize(&result.meta[CODE_IN_META]).unwrap_or(Code::Fault);
            if code != Code::Pending {
                return Ok(Err(Failure::new(code, message)));
            }
            tell("Still waiting for approval.");
        }
    }

    fn request(&mut self, method: &str, params: &str) -> Result<ToolResult> {
        const ENDED: &str = "the server ended before it answered";
        self.last_id += 1;
        let request =
            format!("{{\"jsonrpc\":\"2.0\",\"id\":{},\"method\":\"{method}\",\"params\":{params}}}\n", self.last_id);
        self.stream.get_mut().write_all(request.as_bytes()).ok().context(ENDED)?;
        for line in (&mut self.stream).lines() {
            match serde_json::from_str(&line.ok().context(ENDED)?)? {
                Message { result: Some(result), .. } => return Ok(result),
                Message { error: Some(ErrorText { message }), .. } => bail!(message),
                _ => {}
            }
        }
        bail!(ENDED)
    }
}

impl Drop for McpClient {
    fn drop(&mut self) {
        let _ = self.stream.get_ref().shutdown(Shutdown::Write);
        let _ = self.server.wait();
    }
}
