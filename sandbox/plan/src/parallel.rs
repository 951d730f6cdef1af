//! Sharing work on many directories among threads.

/// Maps each item, in order. From `per_thread` items on, a further thread pays for itself.
pub(crate) fn map<T: Sync, R: Send>(items: &[T], per_thread: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let map_share = |share: &[T]| -> Vec<R> { share.iter().map(&work).collect() };
    if items.len() < 2 * per_thread {
        return map_share(items);
    }
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(items.len() / per_thread);
    std::thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(threads));
        let running: Vec<_> = shares.map(|share| scope.spawn(|| map_share(share))).collect();
        running.into_iter().flat_map(|thread| thread.join().expect("a panic ends the process")).collect()
    })
}
