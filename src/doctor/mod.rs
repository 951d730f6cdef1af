//! `doctor`'s checks. Each says what it found, and a fault comes with its cure.

pub mod probe;

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use anyhow::{Result, bail};
use protocol::desk::Surface;
use protocol::text::some_of;
use serde::Serialize;
use vault::admin::{self, Admin, StoreKind};
use vault::catalog::Catalog;
use vault::owner::Channel;

use crate::context::Context;
use crate::setup::{UNGUARDED, describe_store};
use crate::unconfirmed::unconfirmed;

pub const GUESSABLE: &str = "is short or common enough to be guessed. It is redacted wherever it turns up in a result, \
    so the mark shows an agent what it is. Replace it with a long, random one";

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    Warning,
    Broken,
}

#[derive(Serialize)]
pub struct Check {
    pub area: &'static str,
    pub level: Level,
    pub detail: String,
}

#[derive(Default)]
pub struct Report(pub Vec<Check>);

impl Report {
    pub fn of(context: &Context) -> Self {
        let mut report = Self::default();
        let catalog = report.config(context);
        report.permissions(context);
        match context.admin() {
            Ok(admin) => {
                report.store(context, &admin);
                catalog.iter().for_each(|catalog| report.presets(&admin, catalog));
                report.channel(&admin);
                report.log(&admin);
            }
            Err(error) => report.add(
                "store",
                Level::Broken,
                format!("{error:#}. Seals, the channel and the audit chain cannot be checked until then"),
            ),
        }
        if admin::original_is_present() {
            report.add(
                "store",
                Level::Warning,
                "the original mcp-warden has secrets here. `mcp-warden secret adopt` copies any that are missing",
            );
        }
        report.sandbox(context, catalog.is_some_and(|catalog| catalog.allow_missing_seccomp));
        report
    }

    fn add(&mut self, area: &'static str, level: Level, detail: impl Into<String>) {
        self.0.push(Check { area, level, detail: detail.into() });
    }

    fn verdict(&mut self, area: &'static str, outcome: Result<String>) {
        let (level, detail) =
            outcome.map_or_else(|error| (Level::Broken, format!("{error:#}")), |detail| (Level::Ok, detail));
        self.add(area, level, detail);
    }

    fn config(&mut self, context: &Context) -> Option<Catalog> {
        let catalog = Catalog::read(&context.home)
            .inspect_err(|error| self.add("config", Level::Broken, format!("{error:#}. Mend that line")))
            .ok()?;
        let (file, presets, servers) = (context.home.config_file(), catalog.entries.len(), catalog.servers.len());
        if file.exists() {
            self.add(
                "config",
                Level::Ok,
                format!("{}. Presets: {presets}, wrapped servers: {servers}", file.display()),
            );
        } else {
            self.add(
                "config",
                Level::Warning,
                format!("there is no {}. `mcp-warden preset add` makes it", file.display()),
            );
        }
        catalog
            .faults()
            .into_iter()
            .for_each(|fault| self.add("config", Level::Broken, format!("{fault}. Mend it in config.toml")));
        catalog.remarks().into_iter().for_each(|remark| self.add("config", Level::Warning, remark));
        Some(catalog)
    }

    fn permissions(&mut self, context: &Context) {
        let state = context.home.state("");
        match state.metadata().is_ok_and(|metadata| metadata.mode() & 0o077 == 0) {
            true => self.add("permissions", Level::Ok, "only you can change the config or read the state"),
            false => self.add(
                "permissions",
                Level::Broken,
                format!("other users can look into the state. Run: chmod 700 '{}'", state.display()),
            ),
        }
    }

    fn store(&mut self, context: &Context, admin: &Admin<'_>) {
        if let Ok(Some(kind)) = admin::store_kind(&context.home) {
            self.add(
                "store",
                if matches!(kind, StoreKind::KeyFile(_)) { Level::Warning } else { Level::Ok },
                describe_store(&kind),
            );
        }
        self.verdict("store", admin.secret_names().map(|names| format!("secrets: {}", names.len())));
        for name in admin.guessable_secrets().unwrap_or_default() {
            self.add("store", Level::Warning, format!("the secret `{name}` {GUESSABLE}"));
        }
        if admin.count_harmful_entries().is_ok_and(|count| count > 0) {
            let detail = "an earlier version stored values with line breaks or backslashes, which can ruin a GNOME \
                          keyring that has no password. Run `mcp-warden init`, which stores them anew";
            self.add("store", Level::Warning, detail);
        }
    }

    fn presets(&mut self, admin: &Admin<'_>, catalog: &Catalog) {
        let of_presets = catalog.entries.iter().flat_map(|entry| entry.preset.secrets()).map(str::to_owned);
        let of_settings = admin.settings_in_force().secrets().map(str::to_owned);
        let needed: std::collections::BTreeSet<String> =
            of_presets.chain(of_settings).chain(catalog.servers.iter().flat_map(|server| server.secrets())).collect();
        for name in needed.iter().filter(|name| matches!(admin.has_secret(name), Ok(false))) {
            self.add("store", Level::Broken, protocol::config::missing_secret(name));
        }
        match unconfirmed(admin, catalog) {
            Ok(names) if !names.is_empty() => {
                self.add(
                    "seals",
                    Level::Warning,
                    format!(
                        "new or changed, so every call prompts: {}. Run `mcp-warden preset confirm`",
                        some_of(names, 20)
                    ),
                );
            }
            outcome => self.verdict("seals", outcome.map(|_| "every preset is confirmed".to_owned())),
        }
        for server in &catalog.servers {
            match crate::wrap::resolve(server).and_then(|wrapped| admin.is_server_sealed(&wrapped)) {
                Ok(true) => {}
                Ok(false) => self.add(
                    "seals",
                    Level::Warning,
                    format!("server `{0}` is new or changed. Run `mcp-warden server confirm {0}`", server.name),
                ),
                Err(error) => self.verdict("config", Err(error)),
            }
        }
        admin.warnings(catalog).into_iter().for_each(|warning| self.add("seals", Level::Warning, warning));
    }

    fn channel(&mut self, admin: &Admin<'_>) {
        match admin.channel() {
            Channel::Unguarded => self.add(
                "channel",
                Level::Warning,
                format!("{UNGUARDED} Set up Telegram, or run `mcp-warden init` on a desktop"),
            ),
            Channel::Desk(Surface::Desktop) if !crate::desk::has_desktop() => {
                self.add("channel", Level::Broken, "approvals go to the desktop, and none answers. Log in to it, with a notification service or zenity");
            }
            Channel::Desk(Surface::Telegram { .. }) => match admin.bot_has_webhook() {
                Ok(false) => {
                    let detail = "approvals are given in Telegram. `mcp-warden approval telegram-test` tries it";
                    self.add("channel", Level::Ok, detail);
                }
                Ok(true) => {
                    let way_out = "Or change [approval.telegram], and `mcp-warden preset confirm` asks you elsewhere";
                    self.add("channel", Level::Broken, format!("{}. {way_out}", protocol::desk::BOT_HAS_WEBHOOK));
                }
                Err(error) => self.add("channel", Level::Warning, format!("{error:#}")),
            },
            channel => self.add("channel", Level::Ok, format!("approvals are given {channel}")),
        }
    }

    fn log(&mut self, admin: &Admin<'_>) {
        let lock = admin.lock_in_force().and_then(|lock| match lock {
            None => Ok("not locked".to_owned()),
            lock => bail!("{}. Run `mcp-warden unlock`", crate::status::lock_line(Ok(lock))),
        });
        self.verdict("lock", lock);
        let chain = admin.verify_log().and_then(|verdict| match verdict.problem {
            None => Ok(format!("{} records, and the chain is whole", verdict.records)),
            Some(problem) => bail!("{problem}. Move state/audit.db* away as evidence, and run `mcp-warden unlock`"),
        });
        self.verdict("audit", chain);
    }

    /// Starts children with the broker's walls, and has each try something.
    fn sandbox(&mut self, context: &Context, waived: bool) {
        let attempt = |what: &str| {
            let mut child = Command::new(std::env::current_exe()?);
            child.args(["__probe", "broker", what]).arg(context.home.dir()).stderr(Stdio::null()).status()
        };
        let fault = if waived { Level::Warning } else { Level::Broken };
        if attempt("nothing").ok().and_then(|status| status.code()) != Some(sandbox::probe::GOT_THROUGH) {
            return self.add(
                "sandbox",
                fault,
                "the broker cannot be confined here. Use a kernel with seccomp, or see `allow_missing_seccomp`",
            );
        }
        for (what, deed) in [("read", "open a file"), ("socket", "use a socket"), ("exec", "run a program")] {
            match attempt(what).map(|status| (status.code(), status.signal())) {
                Ok((_, Some(signal))) => self.add(
                    "sandbox",
                    Level::Ok,
                    format!("a confined child tried to {deed}, and was killed (signal {signal})"),
                ),
                Ok((Some(sandbox::probe::REFUSED), _)) => {
                    self.add("sandbox", Level::Ok, format!("a confined child tried to {deed}, and was refused"))
                }
                _ => self.add(
                    "sandbox",
                    fault,
                    format!("a confined child was able to {deed}. Do not use this system with real keys"),
                ),
            }
        }
    }
}
