//! Signing in to an entry's upstream, and revoking that. The driver makes every request, and the result is a secret.

use anyhow::{Result, ensure};
use protocol::failure::Failure;
use protocol::limits::REASON_BYTES;
use protocol::login::SignInTask;
use protocol::text::{clip, visible};
use redact::Redacted;
use secrecy::SecretString;
use state::audit::{Control, Record, secret_subject};
use state::store::Store;
use upstream::{NewLogin, Reply, Secrets, SignIn};

use crate::gate::permit::{Gate, Permit};
use crate::gate::secrets::SecretReader;
use crate::gate::subject::Subject;
use crate::process::vault::Vault;
use crate::rules::loaded_preset::LoadedPreset;
use crate::session::state::Session;
use crate::session::stream::Stream;

pub(crate) async fn run(gate: &mut Gate, entry: &str, task: SignInTask, stream: &Stream) -> Result<Reply, Failure> {
    let session = gate.session().clone();
    let loaded = session.scope.find(&session.vault.catalog(), entry)?;
    let sign_in = SignIn::of(loaded.target())?;
    let subject = Subject::Login { guard: &loaded, secret: sign_in.secret_for(task) };
    let permit = gate.authorize(subject).await?;

    let mut secrets = Secrets::default();
    let work = async {
        read_secrets(&session, &permit, &loaded, &mut secrets).await?;
        let call = sign_in.call(&secrets, &permit.snapshot().keys.settings().network, permit.clearance());
        let SignInTask::LogIn { port } = task else {
            sign_in.revoke(&call, &SecretReader { vault: &session.vault, permit: &permit }).await?;
            return Ok(None);
        };
        let grant = SignIn::ask_user(&call, port, stream).await?;
        // The owner may have changed or removed the entry meanwhile.
        subject.check_in_force(&*session.vault.snapshot().await?, &session.scope)?;
        permit.clearance().check()?;
        grant.redeem(&call).await.map(Some)
    };
    let outcome = permit.clearance().guard(work).await;
    let scrubbed =
        |error| Failure::fault(visible(&clip(&secrets.redactor().scrub(&format!("{error:#}")), REASON_BYTES)));
    let Some(NewLogin { secret, report }) = outcome.map_err(scrubbed)? else {
        return Ok(Reply::done(Redacted::null()));
    };
    store(&session.vault, sign_in.stored_as().to_owned(), secret).await?;
    Ok(Reply::done(report))
}

async fn read_secrets(session: &Session, permit: &Permit, loaded: &LoadedPreset, into: &mut Secrets) -> Result<()> {
    ensure!(
        !permit.secret_names().iter().any(|name| permit.snapshot().keys.commands.contains_key(name)),
        "a client's secret is kept with the login, so it cannot come from a command. Store it as a value"
    );
    let reader = SecretReader { vault: &session.vault, permit };
    reader.read_all(into).await?;
    into.redact_inline(&loaded.preset.inline_keys);
    reader.read_proxy_password(&loaded.preset, into).await
}

/// The control record has running sessions use the new login.
async fn store(vault: &Vault, name: String, login: SecretString) -> Result<()> {
    let storing = move |store: &Store| {
        // Without this lock, a refresh that is under way would put the earlier login back.
        let _no_refresh = store.home.lock_renewal(&name)?;
        let record = Record::control(Control::SecretAdd, &secret_subject(&name), &format!("secret add {name}"));
        state::lock::change_store(&store.home, Some(&store.keys()?), record, || store.put(&name, Some(&login)))
    };
    for warning in vault.with_store(storing).await?.warnings() {
        log::warn!("{warning}");
    }
    Ok(())
}
