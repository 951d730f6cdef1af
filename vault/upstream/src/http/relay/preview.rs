//! Reading a program's body before the owner is asked, so that a yes covers what the prompt showed.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use protocol::limits::{BODY_BYTES, PREVIEW_BYTES};
use protocol::operation::Action;
use protocol::program::{ProxiedBody, Rest};

use crate::client_stream::ClientStream;

const TIME_LIMIT: Duration = Duration::from_secs(30);

/// Gives the same action with as much of its body as a prompt shows. It must then be checked again.
pub async fn read_for_prompt(action: &Action, stream: &dyn ClientStream) -> Result<Action> {
    let Action::ProxiedHttp(request) = action else { bail!("only a program's request has a body that streams") };
    let mut request = request.clone();
    read_body(&mut request.body, stream).await?;
    Ok(Action::ProxiedHttp(request))
}

/// Reads on in a program's body: to its end, unless it is too large to show.
async fn read_body(body: &mut ProxiedBody, stream: &dyn ClientStream) -> Result<()> {
    let is_too_large = body.length().is_some_and(|length| length > BODY_BYTES as u64);
    let most_bytes = if is_too_large { PREVIEW_BYTES } else { BODY_BYTES };
    let reading = async {
        while body.rest != Rest::Nothing && body.start.len() <= most_bytes {
            let chunk = stream.next_chunk().await?;
            body.rest = match body.rest {
                Rest::Bytes(rest) if chunk.is_empty() => {
                    ensure!(rest == 0, "the body is shorter than it said");
                    Rest::Nothing
                }
                Rest::Bytes(rest) => {
                    Rest::Bytes(rest.checked_sub(chunk.len() as u64).context("the body is longer than it said")?)
                }
                _ if chunk.is_empty() => Rest::Nothing,
                unknown => unknown,
            };
            body.start.extend(chunk);
        }
        Ok(())
    };
    let too_slow = || {
        format!("the body did not arrive within {} s. It must be read before the user is asked", TIME_LIMIT.as_secs())
    };
    tokio::time::timeout(TIME_LIMIT, reading).await.ok().with_context(too_slow)?
}
