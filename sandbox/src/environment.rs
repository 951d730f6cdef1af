//! The process's environment and allocator, set while it has one thread.

/// Libraries read variables with these names, and an agent can set them: they could redirect a secret or trust a forged certificate.
const DISTRUSTED_PREFIXES: [&str; 5] = ["SSL_CERT_", "SSLKEYLOG", "PG", "RES_OPTIONS", "LOCALDOMAIN"];
const DISTRUSTED_SUFFIXES: [&str; 2] = ["_PROXY", "HOSTALIASES"];

/// Removes the distrusted variables. Call it first thing in `main`.
pub fn forget_network_variables() {
    assert_single_threaded();
    for (name, _) in std::env::vars_os() {
        let upper = name.to_string_lossy().to_ascii_uppercase();
        let distrusted = DISTRUSTED_PREFIXES.iter().any(|prefix| upper.starts_with(prefix))
            || DISTRUSTED_SUFFIXES.iter().any(|suffix| upper.ends_with(suffix));
        // No library of ours reads PGPASSFILE, and transfers must know the place that it names.
        if distrusted && !upper.contains('=') && name != "PGPASSFILE" {
            // SAFETY: there is no other thread to read the environment meanwhile.
            unsafe { std::env::remove_var(name) };
        }
    }
}

/// Sets a variable for the processes that this process starts.
pub fn set_variable(name: &str, value: &str) {
    assert_single_threaded();
    // SAFETY: there is no other thread to read the environment meanwhile.
    unsafe { std::env::set_var(name, value) };
}

pub(crate) fn assert_single_threaded() {
    if let Ok(threads) = std::fs::read_dir("/proc/self/task") {
        assert_eq!(threads.count(), 1, "this step must run before any thread starts");
    }
}

/// Keeps glibc to one arena. More would cost memory, and to size them it opens files that the broker may not.
/// It also keeps as much freed memory as a stream's chunks take, which glibc would otherwise get from the kernel anew for each.
pub(crate) fn tune_allocator() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `mallopt` only sets tunables, under the allocator's own lock.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 4 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
    }
}

/// Lets `mcp-warden audit | head` end as other commands do, with no error.
pub fn end_on_broken_pipe() {
    // SAFETY: this restores the default action, and installs no handler.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
}
