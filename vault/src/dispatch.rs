//! Handing a permitted request to its protocol, with its preset's secrets and nothing more.

use anyhow::{Result, anyhow};
use policy::Checked;
use protocol::desk::LocalPath;
use upstream::{Call, LocalFile, Program, Reply, Secrets, USUAL_FILE_TIME_LIMIT};

use crate::gate::{Gate, Permit};
use crate::loaded_preset::LoadedPreset;
use crate::owner::OpenedFile;
use crate::secrets::SecretReader;
use crate::streams::Streams;

/// An error's text has been redacted too.
pub(crate) async fn send(
    gate: &Gate,
    permit: &Permit,
    loaded: &LoadedPreset,
    checked: &Checked,
    streams: Option<&Streams>,
) -> Result<Reply> {
    let mut secrets = Secrets::default();
    let sent = permit.clearance().guard(read_and_send(gate, permit, loaded, checked, streams, &mut secrets)).await;
    sent.map_err(|error| anyhow!(secrets.redactor().scrub(&format!("{error:#}")).into_owned()))
}

async fn read_and_send(
    gate: &Gate,
    permit: &Permit,
    loaded: &LoadedPreset,
    checked: &Checked,
    streams: Option<&Streams>,
    secrets: &mut Secrets,
) -> Result<Reply> {
    let session = gate.session();
    let snapshot = permit.snapshot();
    let mut opened_files = Vec::new();
    for path in checked.request().local_paths() {
        opened_files.push(open_local_file(gate, loaded, path).await?);
    }
    let local_files: Vec<&LocalFile> = opened_files.iter().map(|opened| &opened.file).collect();
    let reader = SecretReader { vault: &session.vault, permit };
    reader.read_all(secrets).await?;
    reader.read_proxy_password(&loaded.preset, secrets).await?;

    let call = Call {
        checked,
        target: loaded.target(),
        secrets,
        renewer: &reader,
        network: &snapshot.keys.settings().network,
        local_files: &local_files,
        program: streams.map(|streams| streams as &dyn Program),
        server: session.server.get().map(|server| &server.link),
        clearance: permit.clearance(),
        connections: &snapshot.connections,
        tokens: &session.vault.tokens(snapshot.generation),
        reply_memory: &session.reply_memory,
        traffic: gate.traffic(),
        report_progress: gate.report_progress(),
        scratch_directory: &session.vault.home.state(""),
    };
    let reply = upstream::send(&call).await?;
    if reply.credential_was_refused {
        reader.forget_fetched();
    }
    for opened in opened_files.into_iter().filter(|_| reply.has_saved) {
        within_time_limit(loaded, opened.finish()).await?;
    }
    Ok(reply)
}

async fn open_local_file<'a>(gate: &'a Gate, loaded: &LoadedPreset, path: LocalPath) -> Result<OpenedFile<'a>> {
    within_time_limit(loaded, OpenedFile::open(gate.session().desk_for_files()?, path)).await
}

/// A service's caller has a desk of its own, which may never answer.
async fn within_time_limit<T>(loaded: &LoadedPreset, work: impl Future<Output = Result<T>>) -> Result<T> {
    let limit = loaded.preset.timeout.unwrap_or(USUAL_FILE_TIME_LIMIT);
    tokio::time::timeout(limit, work).await.map_err(|_| {
        anyhow!("timed out after {} s (the preset's `timeout_seconds`), waiting for the local file", limit.as_secs())
    })?
}
