//! Making the command's programs trust the run's authority.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use plan::wgetrc::{self, Wgetrc};
use plan::{Environment, Isolation, Plan, RUN_DIRECTORY_INSIDE};
use tempfile::NamedTempFile;

use super::certificates::{self, Authority, BUNDLE_PREFIX};
use super::confined;
use crate::output::warn;

/// Node adds this file to its own authorities at every start, which the whole bundle would slow down.
const NODES_VARIABLE: &str = "NODE_EXTRA_CA_CERTS";
const NODES_FILE: &str = "trust/node.pem";

/// The files that the command's variables name. They hold nothing secret, and last until this value is dropped.
pub struct TrustFiles {
    /// The path, outside any sandbox, of all the certificates that the command trusts.
    pub bundle: PathBuf,
    _temporary: Vec<NamedTempFile>,
}

impl TrustFiles {
    /// Writes the files, and sets the variables. `plan` is a confined command's, whose sandbox is yet to be built.
    pub fn set_up(
        authority: Option<&Authority>,
        environment: &mut Environment,
        plan: Option<&mut Plan>,
    ) -> Result<Self> {
        match plan {
            Some(plan) if plan.isolation == Isolation::Namespaces => Self::in_view(authority, environment, plan),
            plan => Self::by_variables(authority, environment, plan),
        }
    }

    /// The variables are still set, for programs that come with certificates of their own. With nothing to add they are
    /// not, since they would override the authorities in the user's settings files.
    fn in_view(authority: Option<&Authority>, environment: &mut Environment, plan: &mut Plan) -> Result<Self> {
        let name = format!("{BUNDLE_PREFIX}bundle.pem");
        let bundle = certificates::bundle(authority, &environment.trusted_files());
        let bundle = plan.run_directory.write(&name, bundle.as_bytes())?;
        if authority.is_some() || !environment.trusted_files().is_empty() {
            let for_node = certificates::extra(authority, environment.text(NODES_VARIABLE).map(Path::new));
            environment.trust(&Path::new(RUN_DIRECTORY_INSIDE).join(name));
            environment.remove(NODES_VARIABLE.as_ref());
            if !for_node.is_empty() {
                plan.run_directory.write(NODES_FILE, for_node.as_bytes())?;
                environment.set(NODES_VARIABLE, Path::new(RUN_DIRECTORY_INSIDE).join(NODES_FILE));
            }
        }
        if let Some(authority) = authority {
            confined::trust::add_authority(authority, plan, environment)?;
        }
        Ok(Self { bundle, _temporary: Vec::new() })
    }

    fn by_variables(
        authority: Option<&Authority>,
        environment: &mut Environment,
        plan: Option<&mut Plan>,
    ) -> Result<Self> {
        let can_read = |file: &Path| {
            file.canonicalize().is_ok_and(|real| plan.as_ref().is_none_or(|plan| plan.grants.can_read(&real)))
        };
        let wgetrc = authority.map(|_| Wgetrc::find(environment, can_read));
        let mut trusted = environment.trusted_files();
        trusted.extend(wgetrc.iter().flat_map(|wgetrc| wgetrc.trusted_file.as_deref()));

        let file = write_temporary(BUNDLE_PREFIX, ".pem", certificates::bundle(authority, &trusted).as_bytes())?;
        let bundle = file.path().to_owned();
        environment.trust(&bundle);
        let mut files = vec![file];
        if let Some(wgetrc) = wgetrc {
            let file = write_temporary(wgetrc::PREFIX, "", &wgetrc.trusting(&bundle))?;
            wgetrc.set_variables(environment, file.path());
            wgetrc.warnings.iter().for_each(warn);
            files.push(file);
        }
        if let Some(plan) = plan {
            plan.grants.read.extend(files.iter().map(|file| file.path().to_owned()));
        }
        Ok(Self { bundle, _temporary: files })
    }
}

fn write_temporary(prefix: &str, suffix: &str, contents: &[u8]) -> Result<NamedTempFile> {
    let file = tempfile::Builder::new().prefix(prefix).suffix(suffix).tempfile();
    let mut file = file.context("cannot write a temporary file. Set TMPDIR to a directory that takes one")?;
    file.write_all(contents)?;
    Ok(file)
}
