//! A body that comes from local files: one as it is, or several in a multipart form.

use std::pin::pin;

use anyhow::{Context, Error, Result};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use policy::{FieldScan, FormPart, Upload};
use ring::digest::{Context as Hash, SHA256};

use crate::call::Call;
use crate::http::body_feed::{BodyFeed, Uploaded};
use crate::local_file::LocalFile;
use crate::meter::Meter;
use crate::secrets::random_name;

const CHUNK_BYTES: u64 = 256 << 10;

pub(in crate::http) struct FileBody<'a> {
    pieces: Vec<Piece<'a>>,
    scan: Option<FieldScan>,
    /// Set for a multipart form, with its boundary.
    pub content_type: Option<String>,
}

enum Piece<'a> {
    Text(String),
    File(&'a LocalFile),
}

impl<'a> FileBody<'a> {
    /// `files` are open, in the order in which `upload` names them.
    pub fn new(upload: &Upload, files: &[&'a LocalFile]) -> Result<Self> {
        let mut files = files.iter();
        let mut next_file = || files.next().map(|file| Piece::File(file)).context("the desk sent no file");
        let parts = match upload {
            Upload::Body { scan, .. } => {
                return Ok(Self { pieces: vec![next_file()?], scan: scan.clone(), content_type: None });
            }
            Upload::Form(parts) => parts,
        };
        // The agent cannot guess the boundary, so no file or value can start a part of its own.
        let boundary = random_name();
        let start = format!("--{boundary}\r\nContent-Disposition: form-data");
        let mut pieces = Vec::new();
        for part in parts {
            match part {
                FormPart::Text { field, value } => {
                    pieces.push(Piece::Text(format!("{start}; name=\"{field}\"\r\n\r\n{value}\r\n")));
                }
                FormPart::File { field, filename, content_type, .. } => {
                    let head = format!(
                        "{start}; name=\"{field}\"; filename=\"{filename}\"\r\nContent-Type: {content_type}\r\n\r\n"
                    );
                    pieces.extend([Piece::Text(head), next_file()?, Piece::Text("\r\n".to_owned())]);
                }
            }
        }
        pieces.push(Piece::Text(format!("--{boundary}--\r\n")));
        Ok(Self { pieces, scan: None, content_type: Some(format!("multipart/form-data; boundary={boundary}")) })
    }

    pub fn length(&self) -> u64 {
        self.pieces.iter().map(Piece::length).sum()
    }

    /// Reads the files once more, for a signature that covers them.
    pub async fn sha256(&self) -> Result<String> {
        let mut hash = Hash::new(&SHA256);
        let mut chunks = pin!(self.chunks());
        while let Some(chunk) = chunks.try_next().await? {
            hash.update(&chunk);
        }
        Ok(hex::encode(hash.finish()))
    }

    pub async fn send(&self, mut feed: BodyFeed, call: &Call<'_>) -> Result<Uploaded> {
        let mut scan = self.scan.clone();
        let mut meter = Meter::new(call, Some(self.length()));
        let mut chunks = pin!(self.chunks());
        while let Some(chunk) = chunks.try_next().await? {
            if let Some(scan) = &mut scan {
                scan.check_chunk(&chunk).map_err(Error::msg)?;
            }
            let length = chunk.len() as u64;
            if !feed.send(chunk).await {
                break;
            }
            meter.advance(length);
            call.traffic.add_sent(length as usize);
        }
        Ok(feed.end().await)
    }

    fn chunks(&self) -> impl Stream<Item = Result<Vec<u8>>> + Send {
        let mut starts = Vec::new();
        for (index, piece) in self.pieces.iter().enumerate() {
            starts.extend((0..piece.length()).step_by(CHUNK_BYTES as usize).map(|offset| (index, offset)));
        }
        stream::iter(starts).then(|(index, offset)| self.pieces[index].chunk_at(offset))
    }
}

impl Piece<'_> {
    fn length(&self) -> u64 {
        match self {
            Self::Text(text) => text.len() as u64,
            Self::File(file) => file.metadata.len(),
        }
    }

    async fn chunk_at(&self, offset: u64) -> Result<Vec<u8>> {
        let length = CHUNK_BYTES.min(self.length() - offset);
        match self {
            Self::Text(text) => Ok(text.as_bytes()[offset as usize..][..length as usize].to_vec()),
            Self::File(file) => file.read_at(offset, length).await,
        }
    }
}
