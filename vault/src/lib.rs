//! The only code that reads secrets. `gate` is the one way that a call takes to them;
//! `admin` is what the owner's commands can do, and it cannot return a secret.

pub mod admin;
mod approval;
pub mod audit;
pub mod catalog;
mod gate;
pub mod home;
mod kept;
pub mod notice;
pub mod owner;
mod permit;
mod redact;
mod report;
mod room;
mod row;
mod seal;
pub mod sending;
mod serve;
mod service;
mod session;
mod standing;
mod stop;
mod store;
mod upstream;
mod watch;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use serve::{serve, serve_users};

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    ring::rand::SecureRandom::fill(&ring::rand::SystemRandom::new(), &mut bytes)
        .expect("the system gives random bytes");
    bytes
}

fn nonce() -> String {
    hex::encode(random::<16>())
}

/// SHA-256 over `parts`, each with its length so that no two lists run together.
fn digest(parts: &[&[u8]]) -> [u8; 32] {
    let mut context = ring::digest::Context::new(&ring::digest::SHA256);
    for part in parts {
        context.update(&(part.len() as u64).to_be_bytes());
        context.update(part);
    }
    context.finish().as_ref().try_into().expect("SHA-256 has 32 bytes")
}
