//! Adding the run's authority to the trust stores in a command's view. The machine's own stores stay as they are.

mod java;
mod nss;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use plan::trust_stores::{NSS_DIRECTORY, TrustStores};
use plan::{Environment, Plan, RUN_DIRECTORY_INSIDE};
use protocol::text::visible;
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use sandbox::view::{Bind, Layer, Mount};

use crate::exec::certificates::Authority;

/// Directories in the run's directory.
const HASHED: &str = "trust/certs";
const PYTHON: &str = "trust/python";
const NSS: &str = "trust/nssdb";

pub fn add_authority(authority: &Authority, plan: &mut Plan, environment: &mut Environment) -> Result<()> {
    let stores = TrustStores::find(environment, &plan.grants, &plan.view.working_directory);
    add_to_system(authority, &stores, plan)?;
    add_to_java(authority, &stores, plan)?;
    add_to_python(authority, &stores, plan, environment)?;
    add_to_chromium(authority, &stores, plan, environment)
}

fn add_to_system(authority: &Authority, stores: &TrustStores, plan: &mut Plan) -> Result<()> {
    let ours = authority.pem();
    for (number, bundle) in stores.bundles.iter().enumerate() {
        let Some(theirs) = textfile::read_lossy(bundle) else { continue };
        let copy =
            plan.run_directory.write(format!("trust/bundle-{number}.pem"), (ours.clone() + &theirs).as_bytes())?;
        plan.view.cover(Bind::read_only(copy, bundle));
    }
    plan.run_directory.write(Path::new(HASHED).join(hashed_name(authority)?), ours.as_bytes())?;
    lay_over(plan, HASHED, &stores.directories);
    Ok(())
}

/// OpenSSL looks an authority up by a hash of the parts of its name, in lower case. Ours has no upper case.
fn hashed_name(authority: &Authority) -> Result<String> {
    let parts = yasna::parse_der(&authority.subject(), |name| name.read_tagged_der())?;
    let hash = digest(&SHA1_FOR_LEGACY_USE_ONLY, parts.value());
    Ok(format!("{:08x}.0", u32::from_le_bytes(hash.as_ref()[..4].try_into()?)))
}

/// `JAVA_TOOL_OPTIONS` could name a store too, but every JVM would then print a line about that variable.
fn add_to_java(authority: &Authority, stores: &TrustStores, plan: &mut Plan) -> Result<()> {
    for (number, store) in stores.java_key_stores.iter().enumerate() {
        match java::with_authority(store, &authority.certificate) {
            Ok(contents) => {
                let copy = plan.run_directory.write(format!("trust/cacerts-{number}"), &contents)?;
                plan.view.cover(Bind::read_only(copy, store));
            }
            Err(error) => plan.warnings.push(format!(
                "a Java that uses {} cannot reach the presets' hosts: {error:#}",
                visible(&store.to_string_lossy())
            )),
        }
    }
    Ok(())
}

/// The layers still count after `PYTHONPATH=src`. The variable serves a Python that is installed during the run.
fn add_to_python(
    authority: &Authority,
    stores: &TrustStores,
    plan: &mut Plan,
    environment: &mut Environment,
) -> Result<()> {
    // Python prefers a package to a module of the same name, which some standard libraries have.
    let package = Path::new(PYTHON).join("sitecustomize");
    plan.run_directory.write(package.join("__init__.py"), include_bytes!("sitecustomize.py"))?;
    plan.run_directory.write(package.join("mcp-warden-authority.pem"), authority.pem().as_bytes())?;
    lay_over(plan, PYTHON, &stores.python_libraries);

    let mut search = OsString::from(Path::new(RUN_DIRECTORY_INSIDE).join(PYTHON));
    if let Some(users) = environment.variables().get(&OsString::from("PYTHONPATH")).filter(|users| !users.is_empty()) {
        search.push(":");
        search.push(users);
    }
    environment.set("PYTHONPATH", search);
    Ok(())
}

/// Each run has a database of its own, since runs that overlap share their home. Chromium must be able to write there.
fn add_to_chromium(
    authority: &Authority,
    stores: &TrustStores,
    plan: &mut Plan,
    environment: &Environment,
) -> Result<()> {
    let make = |start: &[u8]| {
        let database = plan.run_directory.write(Path::new(NSS).join("cert9.db"), start)?;
        nss::add_authority(&database, authority).context("cannot make a certificate database for Chromium")
    };
    let owners = stores.nss_database.as_ref().filter(|file| file.is_file()).and_then(|file| std::fs::read(file).ok());
    // A database that is damaged is of no use to Chromium either.
    make(&owners.unwrap_or_default()).or_else(|_| make(b""))?;

    let home = Path::new(environment.text("HOME").context("HOME is not set")?);
    let target = sandbox::writable::resolve(home).real.join(NSS_DIRECTORY);
    plan.view.mounts.push(Mount::Bind(Bind::writable(plan.run_directory.path().join(NSS), target)));
    Ok(())
}

fn lay_over<'a>(plan: &mut Plan, name: &str, targets: impl IntoIterator<Item = &'a PathBuf>) {
    let source = Path::new(RUN_DIRECTORY_INSIDE).join(name);
    let layers = targets.into_iter().map(|target| Layer { source: source.clone(), target: target.clone() });
    plan.view.mounts.extend(layers.map(Mount::Layer));
}
