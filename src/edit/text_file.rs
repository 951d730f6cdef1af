//! A text file that is written back as it was saved: encoding, BOM, line ends, permissions and links.

use std::fs;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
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
        let path = path
            .canonicalize()
            .or_else(|_| fs::read_link(path).map(|target| path.with_file_name("").join(target)))
            .unwrap_or(path.into());
        ensure!(fs::metadata(&path).map_or(true, |metadata| metadata.is_file()), "{} is not a file", path.display());
        let original = bytes_of(&path)?;
        let (text, _, malformed) = UTF_8.decode(original.as_ref().map_or(&[], |bytes| bytes.as_slice()));
        ensure!(!malformed && !text.contains('\0'), "{} is not UTF-8 text. Save it as UTF-8", path.display());
        Ok(Self { text: Zeroizing::new(text.into_owned()), original, path })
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
        let write = || {
            fs::create_dir_all(directory)?;
            let mut file = tempfile::Builder::new().prefix(".mcp-warden-").tempfile_in(directory)?;
            file.write_all(&self.encode(text))?;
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
            Ok(fs::File::open(directory)?.sync_all()?)
        };
        write().with_context(|| format!("cannot write {}", self.path.display()))
    }

    fn encode(&self, text: &str) -> Zeroizing<Vec<u8>> {
        let (line_ends, windows_ends) = (self.text.matches('\n').count(), self.text.matches("\r\n").count());
        let is_windows = windows_ends > 0 && (windows_ends == line_ends || !text.contains('\r'));
        let text =
            Zeroizing::new(if is_windows { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text.to_owned() });
        let units = || "\u{feff}".encode_utf16().chain(text.encode_utf16());
        Zeroizing::new(match self.original.as_ref().and_then(|bytes| Encoding::for_bom(bytes)) {
            Some((encoding, _)) if encoding == UTF_16LE => units().flat_map(u16::to_le_bytes).collect(),
            Some((encoding, _)) if encoding == UTF_16BE => units().flat_map(u16::to_be_bytes).collect(),
            Some(_) => ["\u{feff}", &text].concat().into_bytes(),
            None => text.as_bytes().to_vec(),
        })
    }
}

fn bytes_of(path: &Path) -> Result<Option<Zeroizing<Vec<u8>>>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => Ok(Some(Zeroizing::new(bytes.with_context(|| format!("cannot read {}", path.display()))?))),
    }
}
