//! A git push. It is relayed as any program's request is, once it is known to drop no commit that it may not drop.
//! The host's report then says whether it worked, since the HTTP status is 200 either way.

mod commits;
mod fast_forward;
mod held_body;
mod lines;
mod pack;
pub mod push;
mod report;
mod upload_pack;
