//! What a tool's file holds, as findings.

use std::path::Path;

use admin::edit::TextFile;
use anyhow::Result;

use super::known::Tool;
use super::stored::StoredKey;
use crate::findings::Finding;

pub fn findings_in(path: &Path, tool: &Tool, label: &str) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for stored in tool.form.keys_in(TextFile::read(path)?.text())? {
        let hint = Some(tool.advice_for(&stored));
        let StoredKey { place, host, detected, .. } = stored;
        let location = match host {
            Some(host) => format!("{place} ({host})"),
            None => place,
        };
        findings.push(Finding { hint, ..Finding::new(path, label, location, &detected) });
    }
    Ok(findings)
}
