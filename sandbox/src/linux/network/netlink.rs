//! Requests to the kernel over netlink, and its replies.

use std::os::fd::{AsRawFd, OwnedFd};

use libc::c_int;
use nix::errno::Errno;
use nix::sys::socket::{MsgFlags, recv, send};

const HEADER_BYTES: usize = size_of::<libc::nlmsghdr>();
/// The kernel puts no more into one datagram.
const DATAGRAM_BYTES: usize = 32 << 10;

/// Returns the bodies of the replies. `flags` must ask for a dump or for an acknowledgement, since those end them.
pub(super) fn request(socket: &OwnedFd, kind: u16, flags: c_int, body: &[u8]) -> nix::Result<Vec<Vec<u8>>> {
    let length = ((HEADER_BYTES + body.len()) as u32).to_ne_bytes();
    let flags = ((libc::NLM_F_REQUEST | flags) as u16).to_ne_bytes();
    let sequence_and_sender = [0; 8];
    let message = [&length[..], &kind.to_ne_bytes(), &flags, &sequence_and_sender, body].concat();
    send(socket.as_raw_fd(), &message, MsgFlags::empty())?;

    let mut replies = Vec::new();
    let mut datagram = vec![0; DATAGRAM_BYTES];
    loop {
        let received = recv(socket.as_raw_fd(), &mut datagram, MsgFlags::empty())?;
        let mut rest = &datagram[..received];
        while let Some(&[l0, l1, l2, l3, k0, k1]) = rest.first_chunk() {
            let length = u32::from_ne_bytes([l0, l1, l2, l3]) as usize;
            let body = rest.get(HEADER_BYTES..length).ok_or(Errno::EBADMSG)?;
            if matches!(c_int::from(u16::from_ne_bytes([k0, k1])), libc::NLMSG_DONE | libc::NLMSG_ERROR) {
                let error = i32::from_ne_bytes(*body.first_chunk().ok_or(Errno::EBADMSG)?);
                return if error < 0 { Err(Errno::from_raw(-error)) } else { Ok(replies) };
            }
            replies.push(body.to_vec());
            rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        }
    }
}

/// The length of `value` must be a multiple of four.
pub(super) fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    [&(4 + value.len() as u16).to_ne_bytes()[..], &kind.to_ne_bytes(), value].concat()
}
