//! Change times, and how far they can be trusted.

use std::time::{SystemTime, UNIX_EPOCH};

use nix::sys::stat::FileStat;
use serde::{Deserialize, Serialize};

const SECOND: i64 = 1_000_000_000;
/// The kernel stamps files by a clock that moves in ticks of up to 10 ms.
const FINE_STEP: i64 = SECOND / 50;
/// Some file systems keep only whole seconds, and FAT only every second one.
const COARSE_STEP: i64 = 2 * SECOND + FINE_STEP;

/// Nanoseconds since 1970.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(pub(super) i64);

impl Time {
    pub fn now() -> Self {
        let since = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self(since.as_nanos().try_into().unwrap_or(i64::MAX))
    }

    pub fn of_change(status: &FileStat) -> Self {
        Self(status.st_ctime.saturating_mul(SECOND).saturating_add(status.st_ctime_nsec))
    }

    /// Whether a change with this time surely came before `moment`. If not, a change after `moment` could bear the same time.
    pub fn is_surely_before(self, moment: Self) -> bool {
        let step = if self.0 % SECOND == 0 { COARSE_STEP } else { FINE_STEP };
        self.0.saturating_add(step) < moment.0
    }
}
