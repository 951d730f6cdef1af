//! How many sessions one caller may have at once.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Further sessions for commands alone, so that `lock` gets through when the others are taken.
const BRIEF_SESSIONS: usize = 4;

pub(crate) struct Quota {
    full: Arc<Semaphore>,
    brief: Arc<Semaphore>,
}

/// One session's place in a quota, until it is dropped.
pub(crate) struct Admission {
    pub is_brief: bool,
    _counted: OwnedSemaphorePermit,
}

impl Quota {
    pub fn of(sessions: usize) -> Self {
        Self { full: Arc::new(Semaphore::new(sessions)), brief: Arc::new(Semaphore::new(BRIEF_SESSIONS)) }
    }

    pub fn admit(&self) -> Option<Admission> {
        if let Ok(counted) = self.full.clone().try_acquire_owned() {
            return Some(Admission { is_brief: false, _counted: counted });
        }
        let counted = self.brief.clone().try_acquire_owned().ok()?;
        Some(Admission { is_brief: true, _counted: counted })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brief_sessions_follow_the_full_ones_and_a_place_comes_back() {
        let quota = Quota::of(2);
        let mut admitted: Vec<Admission> = std::iter::from_fn(|| quota.admit()).collect();
        assert_eq!(admitted.iter().map(|it| it.is_brief).collect::<Vec<_>>(), [false, false, true, true, true, true]);
        admitted.remove(0);
        assert!(quota.admit().is_some_and(|admission| !admission.is_brief));
    }
}
