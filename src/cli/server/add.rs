//! `server add`.

use std::io::{BufRead, IsTerminal};
use std::path::{Path, PathBuf};

use admin::{Catalog, Terminal};
use anyhow::{Context as _, Result, ensure};
use detect::detect;
use policy::{Approval, Server};
use secrecy::SecretString;
use servers::NewServer;
use toml_edit::{Array, InlineTable, Table, value};

use crate::cli::values;
use crate::context::Context;
use crate::output::warn;

/// Wrap an MCP server, so that its secrets come from the store
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  mcp-warden server add wiki --approval prompt --env WIKI_TOKEN -- node /opt/wiki/server.js\n  \
    mcp-warden server add docs --approval auto --confine -- npx -y @acme/docs-server\n  \
    mcp-warden server add tracker --url https://mcp.example.com/mcp --oauth"
)]
pub struct Add {
    /// The name that `mcp-warden run` will take
    name: String,
    /// A variable that holds a secret. Its value is asked for, or read as a line of input, unless it is stored
    #[arg(long, value_name = "VAR")]
    env: Vec<String>,
    /// A variable of the client's to pass on. Each new value needs your approval, unless it is a key
    #[arg(long, value_name = "VAR")]
    pass_env: Vec<String>,
    /// Its working directory, or . for whichever its client starts it in [default: /, unless its command needs this one]
    #[arg(long, value_name = "DIR", conflicts_with = "confine")]
    cwd: Option<PathBuf>,
    /// auto, prompt or deny [default: auto with sampling and elicitation allowed, and prompt with --url]
    #[arg(long, value_parser = values::approval)]
    approval: Option<Approval>,
    /// Allow only these tools, by name or pattern. Repeat it for several [default: all]
    #[arg(long, value_name = "TOOL")]
    allow_tool: Vec<String>,
    /// Give it this preset's placeholders, as `exec` would. Repeat it for several
    #[arg(long, value_name = "NAME")]
    preset: Vec<String>,
    /// Keep it from your files and keys, as `exec --confine` would
    #[arg(long)]
    confine: bool,
    /// Let it read this too. Repeat it for several
    #[arg(long, value_name = "PATH", requires = "confine")]
    allow_read: Vec<PathBuf>,
    /// Let it read and write this too. Repeat it for several
    #[arg(long, value_name = "PATH", requires = "confine")]
    allow_write: Vec<PathBuf>,
    /// A remote server's address, in place of a command
    #[arg(long, conflicts_with_all = ["words", "env", "pass_env", "cwd", "preset", "confine"])]
    url: Option<String>,
    /// It takes a bearer token, which is asked for, or read as a line of input, unless it is stored
    #[arg(long, requires = "url")]
    bearer: bool,
    /// It takes MCP's OAuth. Sign in with `server login`
    #[arg(long, requires = "url", conflicts_with = "bearer")]
    oauth: bool,
    /// The id of a client that you have registered with the issuer [default: each login registers one]
    #[arg(long, value_name = "ID", requires = "oauth")]
    client_id: Option<String>,
    /// That client has a secret, which is asked for, or read as a line of input, unless it is stored
    #[arg(long, requires = "client_id")]
    client_secret: bool,
    /// Who issues its tokens [default: whom the server names]
    #[arg(long, value_name = "URL", requires = "oauth")]
    issuer: Option<String>,
    /// A scope to ask for. Repeat it for several [default: those that the server asks for]
    #[arg(long, requires = "oauth")]
    scope: Vec<String>,
    /// Replace a server of this name
    #[arg(long)]
    force: bool,
    /// The command and its arguments
    #[arg(last = true, required_unless_present = "url", value_name = "COMMAND")]
    words: Vec<String>,
}

impl Add {
    pub fn run(self, context: &Context) -> Result<()> {
        ensure!(
            !self.env.iter().any(|name| name.contains('=')),
            "--env takes a name only. The value is asked for, so that it stays out of your history"
        );
        ensure!(
            self.words.iter().chain(&self.url).all(|word| detect("", word).is_none()),
            "an argument holds a key, which would be stored in plain text. Use --env, or with --url --bearer"
        );
        let read_secret = |variable: &str| read_value(context, variable);
        let secrets = context.editor().add_server(&self.name, self.table()?, self.force, read_secret)?;
        eprintln!("Added server `{0}`. Have the client run `mcp-warden run {0}`.", self.name);
        self.warn_of_what_is_missing(&Catalog::read(&context.home)?);
        if self.oauth {
            eprintln!("Sign in with `mcp-warden server login {}`.", self.name);
        }
        context.admin()?.finish_adding_server(&self.name, secrets, &servers::expected_starts)
    }

    fn warn_of_what_is_missing(&self, catalog: &Catalog) {
        for problem in self.preset.iter().filter_map(|preset| catalog.find(preset).err()) {
            warn(format!("it cannot start yet: {problem}"));
        }
        for path in self.allow_read.iter().chain(&self.allow_write).filter(|path| !path.exists()) {
            warn(format!("{} does not exist", path.display()));
        }
        let is_relative_file = |word: &&String| Path::new(word).is_relative() && Path::new(word).is_file();
        if let Some(word) = self.words.iter().skip(1).find(is_relative_file).filter(|_| self.confine) {
            warn(format!("a confined server does not start here. Give the whole path of {word}, and --allow-read"));
        }
    }

    fn table(&self) -> Result<Table> {
        let mut table = match &self.url {
            Some(url) => self.remote_table(url),
            None => {
                let pass_env = self.pass_env.clone();
                NewServer {
                    name: &self.name,
                    words: &self.words,
                    env: &self.env,
                    pass_env,
                    path: None,
                    cwd: self.directory()?,
                }
                .table()
            }
        };
        match self.approval.or(self.url.as_ref().map(|_| Approval::Prompt)) {
            Some(approval) => table["approval"] = value(approval.to_string()),
            None => table = servers::guard_allowing_all(table),
        }
        if self.confine {
            table["confine"] = value(true);
        }
        let lists = [
            ("allowed_tools", self.allow_tool.clone()),
            ("presets", self.preset.clone()),
            ("allow_read", absolute(&self.allow_read)?),
            ("allow_write", absolute(&self.allow_write)?),
        ];
        for (key, list) in lists.into_iter().filter(|(_, list)| !list.is_empty()) {
            table[key] = value(Array::from_iter(list));
        }
        Ok(table)
    }

    fn directory(&self) -> Result<Option<String>> {
        match &self.cwd {
            Some(cwd) if cwd == Path::new(Server::CLIENTS_DIRECTORY) => Ok(Some(Server::CLIENTS_DIRECTORY.to_owned())),
            Some(cwd) => Ok(absolute(std::slice::from_ref(cwd))?.pop()),
            None if self.confine => Ok(None),
            None => Ok(servers::directory_needed(&self.words, Path::new("."))),
        }
    }

    fn remote_table(&self, url: &str) -> Table {
        let mut table = Table::from_iter([("name", self.name.as_str()), ("url", url)]);
        if self.oauth {
            table["auth"] = value(self.oauth_table());
        } else if self.bearer {
            let secret = Server::secret_name(&self.name, "token");
            table["auth"] = value(InlineTable::from_iter([("type", "bearer"), ("secret", &secret)]));
        }
        table
    }

    fn oauth_table(&self) -> InlineTable {
        let secret = self.client_secret.then(|| Server::secret_name(&self.name, "client_secret"));
        let mut auth = InlineTable::from_iter([("type", "oauth")]);
        for (key, text) in [("client_id", &self.client_id), ("client_secret", &secret), ("issuer", &self.issuer)] {
            auth.extend(text.as_ref().map(|text| (key, text)));
        }
        if !self.scope.is_empty() {
            auth.insert("scopes", Array::from_iter(&self.scope).into());
        }
        auth
    }
}

fn absolute(paths: &[PathBuf]) -> Result<Vec<String>> {
    paths.iter().map(|path| Ok(std::path::absolute(path)?.to_string_lossy().into_owned())).collect()
}

fn read_value(context: &Context, variable: &str) -> Result<SecretString> {
    if std::io::stdin().is_terminal() {
        return context.terminal.read_hidden(&format!("Value of {variable}: "));
    }
    let mut bytes = zeroize::Zeroizing::new(Vec::new());
    std::io::stdin().lock().read_until(b'\n', &mut bytes)?;
    ensure!(!bytes.is_empty(), "the input has no line for {variable}");
    let line = textfile::decode(&bytes).strict().map(zeroize::Zeroizing::new).filter(|line| !line.contains('\0'));
    let line = line.with_context(|| format!("the input's line for {variable} is not UTF-8 text"))?;
    Ok(line.lines().next().unwrap_or_default().into())
}
