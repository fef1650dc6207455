//! The crate whose functions main.rs inlines.
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Each drop appends a digit.
pub static DROPS: AtomicU64 = AtomicU64::new(0);

pub struct Noter(pub u64);

impl Drop for Noter {
    #[inline]
    fn drop(&mut self) {
        DROPS.store(DROPS.load(Relaxed) * 10 + self.0, Relaxed);
    }
}

#[inline(never)]
pub fn misbehave(how: u64) {
    if how % 2 == 1 {
        std::panic::resume_unwind(Box::new(how));
    }
}

pub fn with_drop(how: u64) -> u64 {
    let _noter = Noter(1);
    misbehave(how);
    how + 5
}

pub fn checked_index(numbers: &[u64], index: u64) -> u64 {
    misbehave(0); // rustc itself would inline a function that makes no call
    numbers[index as usize]
}

pub fn with_box(how: u64) -> Option<u64> {
    let boxed = Box::new(Noter(3));
    misbehave(how);
    (how > 0).then_some(boxed.0)
}

pub fn with_catch(how: u64) -> u64 {
    let has_failed = std::panic::catch_unwind(|| misbehave(how)).is_err();
    misbehave(how / 2);
    has_failed as u64
}
