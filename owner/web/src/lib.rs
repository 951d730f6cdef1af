//! The read-only page. `site.rs` says which address is which page.
//!
//! This crate is internal to mcp-warden. It offers nothing to other programs, and its items may move in any release.

mod access;
mod entry_status;
mod html;
mod index;
mod layout;
mod listing;
mod pages;
mod parts;
mod query;
mod response;
mod seal_check;
mod site;
mod visit;

use std::convert::Infallible;
use std::sync::Arc;

use admin::Home;
use anyhow::{Context, Result};
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;

use self::access::Access;
use self::response::Response;
use self::site::Site;

/// `on_ready` gets the page's address, with its token, once the page can be opened.
pub fn serve(home: Home, port: u16, on_ready: impl FnOnce(&str)) -> Result<()> {
    // Checking the seals brings the store's key into this process for a moment.
    sandbox::harden()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(listen(home, port, on_ready))
}

async fn listen(home: Home, port: u16, on_ready: impl FnOnce(&str)) -> Result<()> {
    let listener = TcpListener::bind(("127.0.0.1", port))
        .await
        .with_context(|| format!("cannot listen on port {port}. Choose another with --port"))?;
    let access = Access::new(listener.local_addr()?.port())?;
    let url = access.url_with_token();
    let site = Site::start(home, access);
    on_ready(&url);

    loop {
        let Ok((stream, _)) = listener.accept().await else { continue };
        let site = site.clone();
        let service = service_fn(move |request| respond_on_a_thread(site.clone(), request));
        let connection = http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service);
        tokio::spawn(connection);
    }
}

/// Reading the log blocks, and must not hold up other connections.
async fn respond_on_a_thread(site: Arc<Site>, request: Request<Incoming>) -> Result<Response, Infallible> {
    let without_body = request.map(drop);
    let response = tokio::task::spawn_blocking(move || site.respond(&without_body)).await;
    Ok(response.unwrap_or_default())
}
