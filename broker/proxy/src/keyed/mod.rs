//! A request with a placeholder: it is read, judged and handed to the vault, whose reply goes back to the program.

mod call;
mod git;
mod judge;
mod reply;
mod request;
mod upload;

pub use call::handle;

#[cfg(test)]
mod tests;
