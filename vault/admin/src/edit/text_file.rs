//! A text file that is written back as it was saved: encoding, BOM, line ends, permissions and links.

use std::fs;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use zeroize::Zeroizing;

pub struct TextFile {
    /// Where links lead.
    path: PathBuf,
    /// `None` if there was no file.
    original: Option<Zeroizing<Vec<u8>>>,
    text: Zeroizing<String>,
}

impl TextFile {
    /// A missing file reads as empty.
    pub fn read(path: &Path) -> Result<Self> {
        let path = behind_links(path);
        ensure!(fs::metadata(&path).map_or(true, |metadata| metadata.is_file()), "{} is not a file", path.display());
        let original = bytes_of(&path)?;
        let bytes = original.as_deref().map_or(&[][..], Vec::as_slice);
        let text = textfile::decode(bytes).strict().map(Zeroizing::new).filter(|text| !text.contains('\0'));
        let text = text.with_context(|| format!("{} is not UTF-8 text. Save it as UTF-8", path.display()))?;
        Ok(Self { text, original, path })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The text to edit. [`Self::replace`] puts the file's own line ends back.
    pub fn text_with_unix_line_ends(&self) -> String {
        self.text.replace("\r\n", "\n")
    }

    /// Replaces the file atomically, unless something else changed it since it was read.
    pub fn replace(&self, text: &str) -> Result<()> {
        let directory = self.path.parent().context("a file needs a directory")?;
        self.write_in(directory, text).with_context(|| format!("cannot write {}", self.path.display()))
    }

    fn write_in(&self, directory: &Path, text: &str) -> Result<()> {
        fs::create_dir_all(directory)?;
        let mut file = tempfile::Builder::new().prefix(".mcp-warden-").tempfile_in(directory)?;
        let original = self.original.as_deref().map_or(&[][..], Vec::as_slice);
        file.write_all(&Zeroizing::new(textfile::encode_like(original, &self.with_own_line_ends(text))))?;
        if let Ok(metadata) = fs::metadata(&self.path) {
            let _ = std::os::unix::fs::fchown(file.as_file(), Some(metadata.uid()), Some(metadata.gid()));
            file.as_file().set_permissions(metadata.permissions())?;
        }
        file.as_file().sync_all()?;
        ensure!(
            bytes_of(&self.path)? == self.original,
            "it changed meanwhile, and is left alone. Run the command again"
        );
        file.persist(&self.path)?;
        fs::File::open(directory)?.sync_all()?;
        Ok(())
    }

    fn with_own_line_ends(&self, text: &str) -> Zeroizing<String> {
        let line_ends = self.text.matches('\n').count();
        let windows_ends = self.text.matches("\r\n").count();
        // A file with both kinds keeps its mix if the new text still has it.
        let is_windows = windows_ends > 0 && (windows_ends == line_ends || !text.contains('\r'));
        Zeroizing::new(if is_windows { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text.to_owned() })
    }
}

/// Where `path` leads, even if it is a link to a file that does not exist yet.
fn behind_links(path: &Path) -> PathBuf {
    if let Ok(real_path) = path.canonicalize() {
        return real_path;
    }
    match fs::read_link(path) {
        Ok(target) => path.with_file_name("").join(target),
        Err(_) => path.to_owned(),
    }
}

fn bytes_of(path: &Path) -> Result<Option<Zeroizing<Vec<u8>>>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => Ok(Some(Zeroizing::new(bytes.with_context(|| format!("cannot read {}", path.display()))?))),
    }
}
