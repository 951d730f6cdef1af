//! The checks of the config, the store, the seals, the servers, the channel and the log.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;

use admin::status::{StoreKind, has_original_secrets, lock_line, store_kind};
use admin::{Admin, Catalog, Channel, Home, Terminal, ToolState};
use anyhow::{Result, bail};
use protocol::desk::{BOT_HAS_WEBHOOK, Surface};
use protocol::text::{clip, some_of, visible};
use setup::first_run::{UNGUARDED, describe_store};
use setup::secrets::GUESSABLE;

use super::confinement;
use super::report::{Level, Report};

pub fn check_all(home: &Home, terminal: &dyn Terminal) -> Report {
    let mut report = Report::default();
    let catalog = config(&mut report, home);
    permissions(&mut report, home);
    match Admin::open(home, terminal) {
        Ok(admin) => {
            store(&mut report, home, &admin);
            if let Some(catalog) = &catalog {
                needed_secrets(&mut report, &admin, catalog);
                seals(&mut report, &admin, catalog);
                servers(&mut report, &admin, catalog);
            }
            channel(&mut report, &admin);
            report.add_result("lock", lock(&admin));
            report.add_result("audit", chain(&admin));
        }
        Err(error) => {
            report.broken(
                "store",
                format!("{error:#}. Seals, the channel and the audit chain cannot be checked until then"),
            );
        }
    }
    if has_original_secrets() {
        report.warn(
            "store",
            "the original mcp-warden has secrets here. `mcp-warden secret adopt` copies any that are missing",
        );
    }
    let is_waived = catalog.is_some_and(|catalog| catalog.allow_missing_seccomp);
    confinement::check(&mut report, home, if is_waived { Level::Warning } else { Level::Broken });
    confinement::check_confining(&mut report);
    report
}

fn config(report: &mut Report, home: &Home) -> Option<Catalog> {
    let catalog = match Catalog::read(home) {
        Ok(catalog) => catalog,
        Err(error) => {
            report.broken("config", format!("{error:#}. Mend that line"));
            return None;
        }
    };
    let file = home.config_file();
    if file.exists() {
        let counts = format!("Presets: {}, wrapped servers: {}", catalog.presets().count(), catalog.servers.len());
        report.ok("config", format!("{}. {counts}", file.display()));
    } else {
        report.warn("config", format!("there is no {}. `mcp-warden preset add` makes it", file.display()));
    }
    for fault in catalog.faults() {
        report.broken("config", format!("{fault}. Mend it in config.toml"));
    }
    for remark in catalog.remarks() {
        report.warn("config", remark);
    }
    Some(catalog)
}

fn permissions(report: &mut Report, home: &Home) {
    let state = home.state("");
    if state.metadata().is_ok_and(|metadata| metadata.mode() & 0o077 == 0) {
        report.ok("permissions", "only you can change the config or read the state");
    } else {
        report.broken(
            "permissions",
            format!("other users can look into the state. Run: chmod 700 '{}'", state.display()),
        );
    }
}

fn store(report: &mut Report, home: &Home, admin: &Admin<'_>) {
    match store_kind(home) {
        Ok(Some(kind @ StoreKind::KeyFile(_))) => report.warn("store", describe_store(&kind)),
        Ok(Some(kind)) => report.ok("store", describe_store(&kind)),
        _ => {}
    }
    report.add_result("store", admin.secret_names().map(|names| format!("secrets: {}", names.len())));
    for name in admin.guessable_secrets().unwrap_or_default() {
        report.warn("store", format!("the secret `{name}` {GUESSABLE}"));
    }
    if admin.count_harmful_entries().is_ok_and(|count| count > 0) {
        let detail = "an earlier version stored values with line breaks or backslashes, which can ruin a GNOME \
                      keyring that has no password. Run `mcp-warden init`, which stores them anew";
        report.warn("store", detail);
    }
}

fn needed_secrets(report: &mut Report, admin: &Admin<'_>, catalog: &Catalog) {
    let mut needed: BTreeSet<String> = admin.settings_in_force().secrets().map(str::to_owned).collect();
    for loaded in catalog.presets() {
        needed.extend(loaded.preset.secrets().into_iter().map(str::to_owned));
    }
    for server in &catalog.servers {
        needed.extend(server.all_secrets());
    }
    for name in needed {
        if matches!(admin.has_secret(&name), Ok(false)) {
            report.broken("store", policy::missing_secret(&name));
        }
    }
}

fn seals(report: &mut Report, admin: &Admin<'_>, catalog: &Catalog) {
    match admin.unconfirmed_presets(catalog) {
        Ok(names) if names.is_empty() => report.ok("seals", "every preset is confirmed"),
        Ok(names) => {
            let names = some_of(names, 20);
            report.warn(
                "seals",
                format!("new or changed, so every call prompts: {names}. Run `mcp-warden preset confirm`"),
            );
        }
        Err(error) => report.broken("seals", format!("{error:#}")),
    }
    for server in &catalog.servers {
        let name = &server.name;
        match admin::resolve_server(catalog, name).and_then(|wrapped| admin.is_server_sealed(&wrapped)) {
            Ok(true) => {}
            Ok(false) => report
                .warn("seals", format!("server `{name}` is new or changed. Run `mcp-warden server confirm {name}`")),
            Err(error) => report.broken("config", format!("{error:#}")),
        }
    }
    for profile in admin.unconfirmed_profiles(catalog).unwrap_or_default() {
        report.warn("seals", format!("profile `{}` is new or changed. Run `mcp-warden preset confirm`", profile.name));
    }
    for warning in admin.warnings(catalog) {
        report.warn("seals", warning);
    }
}

fn servers(report: &mut Report, admin: &Admin<'_>, catalog: &Catalog) {
    for server in &catalog.servers {
        let name = &server.name;
        if admin.has_refused_start(name) {
            let fix = format!("Look at it with `mcp-warden server confirm {name}`");
            report.warn("servers", format!("server `{name}` was started with a new directory or new variables. {fix}"));
        }
        match withheld_tools(admin, name) {
            Ok(tools) if tools.is_empty() => report.ok("servers", format!("server `{name}` is guarded")),
            Ok(tools) => {
                let (tools, fix) = (some_of(tools, 20), format!("Run `mcp-warden server confirm {name}`"));
                report.warn(
                    "servers",
                    format!("server `{name}` has new or changed tools, which are withheld: {tools}. {fix}"),
                );
            }
            Err(error) => report.broken("servers", format!("server `{name}`: {error:#}")),
        }
    }
}

/// The tools' names come from the server, and so are made safe to print.
fn withheld_tools(admin: &Admin<'_>, server: &str) -> Result<Vec<String>> {
    let mut tools = admin.tool_states(server)?;
    tools.retain(|(_, state)| matches!(state, ToolState::New | ToolState::Changed));
    Ok(tools.iter().map(|(tool, _)| visible(&clip(tool, 60))).collect())
}

fn channel(report: &mut Report, admin: &Admin<'_>) {
    match admin.channel() {
        Channel::Unguarded => {
            report.warn("channel", format!("{UNGUARDED} Set up Telegram, or run `mcp-warden init` on a desktop"))
        }
        Channel::Desk(Surface::Desktop) if !desk::has_desktop() => {
            let detail =
                "approvals go to the desktop, and none answers. Log in to it, with a notification service or zenity";
            report.broken("channel", detail);
        }
        Channel::Desk(Surface::Telegram { .. }) => match admin.bot_has_webhook() {
            Ok(false) => {
                report.ok("channel", "approvals are given in Telegram. `mcp-warden approval telegram-test` tries it")
            }
            Ok(true) => {
                let way_out = "Or change [approval.telegram], and `mcp-warden preset confirm` asks you elsewhere";
                report.broken("channel", format!("{BOT_HAS_WEBHOOK}. {way_out}"));
            }
            Err(error) => report.warn("channel", format!("{error:#}")),
        },
        channel => report.ok("channel", format!("approvals are given {channel}")),
    }
}

fn lock(admin: &Admin<'_>) -> Result<String> {
    match admin.lock_in_force()? {
        None => Ok("not locked".to_owned()),
        lock => bail!("{}. Run `mcp-warden unlock`", lock_line(Ok(lock))),
    }
}

fn chain(admin: &Admin<'_>) -> Result<String> {
    let verdict = admin.verify_log()?;
    match verdict.problem {
        None => Ok(format!("{} records, and the chain is whole", verdict.records)),
        Some(problem) => bail!("{problem}. Move state/audit.db* away as evidence, and run `mcp-warden unlock`"),
    }
}
