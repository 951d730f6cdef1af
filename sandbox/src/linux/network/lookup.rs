//! Asking the machine's resolver about a name.

use std::ffi::CString;
use std::ptr;

/// `None` if the resolver cannot tell now. The standard library's lookup gives that difference only as words.
pub fn name_exists(name: &str) -> Option<bool> {
    let Ok(name) = CString::new(name) else { return Some(false) };
    // SAFETY: all zeros is an `addrinfo` that asks for any address.
    let hints: libc::addrinfo = unsafe { std::mem::zeroed() };
    let mut found = ptr::null_mut();
    // SAFETY: the name and the hints outlive the call, which writes one pointer.
    match unsafe { libc::getaddrinfo(name.as_ptr(), ptr::null(), &raw const hints, &raw mut found) } {
        0 => {
            // SAFETY: the list came from `getaddrinfo`, and nothing else has it.
            unsafe { libc::freeaddrinfo(found) };
            Some(true)
        }
        libc::EAI_NONAME | libc::EAI_NODATA => Some(false),
        _ => None,
    }
}
