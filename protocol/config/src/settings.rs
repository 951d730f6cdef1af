//! Reading `[approval]` and `[network]`.

use policy::{ApprovalSettings, Network, Origin, ProxyLogin, Settings, Telegram};

use crate::table::TableReader;

const DAY_SECONDS: u64 = 86_400;

pub(crate) fn read(config: &mut TableReader) -> Result<Settings, String> {
    // Both tables are taken first, so that a fault in one table does not make the other an unknown key.
    let approval = config.table("approval");
    let network = config.table("network");
    Ok(Settings {
        approval: approval?.map(read_approval).transpose()?.unwrap_or_default(),
        network: network?.map(read_network).transpose()?.unwrap_or_default(),
    })
}

fn read_approval(mut table: TableReader) -> Result<ApprovalSettings, String> {
    table.only(&["timeout_seconds", "wait_seconds", "allow_terminal", "telegram"])?;
    Ok(ApprovalSettings {
        timeout_seconds: table.number("timeout_seconds", 1..=DAY_SECONDS)?,
        wait_seconds: table.number("wait_seconds", 1..=DAY_SECONDS)?,
        allow_terminal: table.or_default("allow_terminal")?,
        telegram: table.table("telegram")?.map(read_telegram).transpose()?,
    })
}

fn read_telegram(mut table: TableReader) -> Result<Telegram, String> {
    table.only(&["bot_token_secret", "chat_id", "allowed_users", "timeout_seconds", "desktop_fallback", "api_url"])?;
    let telegram = Telegram {
        bot_token_secret: table.secret("bot_token_secret")?,
        chat_id: table.required("chat_id")?,
        allowed_users: table.or_default("allowed_users")?,
        timeout_seconds: table.number("timeout_seconds", 1..=DAY_SECONDS)?,
        desktop_fallback: table.or_default("desktop_fallback")?,
        api_url: table.optional("api_url")?,
    };
    if telegram.chat_id == 0 {
        return Err(table.problem("chat_id", "must not be 0"));
    }
    if telegram.chat_id < 0 && telegram.allowed_users.is_empty() {
        return Err(table.problem("allowed_users", "must list the user ids that may approve, as this chat is a group"));
    }
    if let Some(url) = &telegram.api_url {
        Origin::of(url).map_err(|problem| table.problem("api_url", problem))?;
    }
    Ok(telegram)
}

fn read_network(mut table: TableReader) -> Result<Network, String> {
    table.only(&["proxy", "proxy_auth", "no_proxy", "ca_file"])?;
    let proxy: Option<String> = table.optional("proxy")?;
    if let Some(url) = &proxy
        && Origin::of_any(url).map_err(|problem| table.problem("proxy", problem))?.https
    {
        return Err(table.problem("proxy", "must start with http:// (TLS to the upstream runs inside the tunnel)"));
    }
    let login = |mut table: TableReader| {
        table.only(&["username", "secret"])?;
        Ok::<_, String>(ProxyLogin { username: table.required("username")?, secret: table.secret("secret")? })
    };
    Ok(Network {
        proxy,
        proxy_auth: table.table("proxy_auth")?.map(login).transpose()?,
        no_proxy: table.or_default("no_proxy")?,
        ca_file: table.optional("ca_file")?,
        ca_certificates: None,
    })
}
