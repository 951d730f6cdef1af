//! Running a command, and collecting its output and how it ended.

use anyhow::{Result, bail};
use protocol::limits;
use protocol::policy::Command;
use protocol::shape::{Json, fitting_prefix};
use protocol::text::prefix;
use russh::client::Msg;
use russh::{ChannelMsg, ChannelReadHalf, ChannelWriteHalf, Sig};

use crate::catalog::Entry;
use crate::permit::Permit;
use crate::redact::{OVERLAP_BYTES, Redacted, Redactor, finished_bytes};
use crate::upstream::{Outcome, TimeLimit};

const RESULT_ROOM: usize = limits::RESULT_BYTES - 1024;

#[derive(Default)]
struct Output {
    streams: [Stream; 2],
    exit_code: Option<u32>,
    signal: Option<String>,
}

#[derive(Default)]
struct Stream {
    start: Vec<u8>,
    total: usize,
}

/// Unless it has ended, the command is killed when this is dropped.
struct Running(Option<(ChannelWriteHalf<Msg>, super::Slot)>);

pub(in crate::upstream) async fn run(permit: &Permit<'_>, entry: &Entry, command: &Command) -> Result<Outcome> {
    let time = TimeLimit::of(entry, 120);
    let (channel, slot) = time.run("before the command was sent", super::session(permit, entry)).await?;
    let (mut reading, writing) = channel.split();
    writing.exec(true, command.line.as_bytes()).await?;
    writing.eof().await?;
    let mut running = Running(Some((writing, slot)));

    let limit = command.max_output_bytes.or(entry.preset.result.max_bytes.map(|bytes| bytes.min(limits::OUTPUT_BYTES)));
    let (mut output, mut notices) = (Output::default(), Vec::new());
    let ended =
        tokio::time::timeout_at(time.end, output.collect(&mut reading, limit.unwrap_or(RESULT_ROOM) + OVERLAP_BYTES))
            .await;
    let (timed_out, channel) = (ended.is_err(), running.0.take());
    if let Ok(ended) = ended {
        ended?;
    } else {
        kill(channel).await;
        notices.push(format!(
            "Incomplete: {}, and the command was told to stop. This is its output so far, in whole lines.",
            time.passed()
        ));
    }
    let has_ending = output.exit_code.is_some() || output.signal.is_some();
    if !timed_out && !has_ending {
        notices.push("Incomplete: the connection ended before the command's exit status came.".to_owned());
    }
    let redactor = permit.redactor();
    let [stdout, stderr] = output.texts(&redactor, limit, has_ending && !timed_out, &mut notices);
    let result = Redacted::result(
        notices,
        [
            ("exit_code", Some(output.exit_code.map_or_else(Redacted::null, |code| Redacted::number(code.into())))),
            ("signal", output.signal.as_ref().map(|signal| Redacted::clean_text(&redactor.scrub_start(signal, 64)))),
            ("timed_out", timed_out.then(|| Redacted::flag(true))),
            ("stdout", Some(stdout)),
            ("stderr", Some(stderr)),
        ],
    );
    Ok(Outcome { result, status: output.exit_code.map_or(-1, i64::from) })
}

impl Output {
    /// Reads until the channel closes: the status may come before or after the end of the output.
    async fn collect(&mut self, channel: &mut ChannelReadHalf, keep: usize) -> Result<()> {
        while let Some(message) = channel.wait().await {
            match message {
                ChannelMsg::Data { data } => self.streams[0].add(&data, keep),
                ChannelMsg::ExtendedData { data, .. } => self.streams[1].add(&data, keep),
                ChannelMsg::ExitStatus { exit_status } => self.exit_code = Some(exit_status),
                ChannelMsg::ExitSignal { signal_name: Sig::Custom(name), .. } => self.signal = Some(name),
                ChannelMsg::ExitSignal { signal_name, .. } => self.signal = Some(format!("{signal_name:?}")),
                ChannelMsg::Failure => bail!("the server refused to run a command"),
                ChannelMsg::Close => break,
                _ => {}
            }
        }
        Ok(())
    }

    /// With no `limit`, both streams share the room of one result.
    fn texts(
        &self,
        redactor: &Redactor,
        limit: Option<usize>,
        finished: bool,
        notices: &mut Vec<String>,
    ) -> [Redacted; 2] {
        let texts = self.streams.each_ref().map(|stream| String::from_utf8_lossy(&stream.start));
        let shown_bytes = texts.each_ref().map(|text| {
            let safe_bytes = if finished { text.len() } else { finished_bytes(text) };
            safe_bytes.min(limit.unwrap_or(RESULT_ROOM))
        });
        let clean = [0, 1].map(|index| redactor.scrub_start(&texts[index], shown_bytes[index]));
        [0, 1].map(|index| {
            let (text, stream, name) = (&clean[index], &self.streams[index], ["stdout", "stderr"][index]);
            let room = RESULT_ROOM - Json::of(&clean[1 - index]).text().len().min(RESULT_ROOM / 2);
            let kept = limit.map_or_else(|| fitting_prefix(text, room), |limit| prefix(text, limit));
            if kept.len() < text.len() || shown_bytes[index] < texts[index].len() {
                notices.push(format!(
                    "Incomplete: `{name}` has the first {} of {} bytes. Ask for less output.",
                    kept.len(),
                    stream.total
                ));
            }
            Redacted::clean_text(kept)
        })
    }
}

impl Stream {
    fn add(&mut self, data: &[u8], keep: usize) {
        self.start.extend(data.iter().take(keep - self.start.len()));
        self.total += data.len();
    }
}

async fn kill(channel: Option<(ChannelWriteHalf<Msg>, super::Slot)>) {
    let Some((channel, _slot)) = channel else { return };
    let stop = async { (channel.signal(Sig::KILL).await, channel.close().await) };
    let _ = tokio::time::timeout(crate::upstream::PROBE_TIME_LIMIT, stop).await;
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.0.is_some() {
            tokio::spawn(kill(self.0.take()));
        }
    }
}
