//! Panics that cross crates. Repeats each caller until it is optimised, and prints what then happens for each input.
//! Unless the build is `native`, it also says whether the other crate's function was inlined.
use callees::{Noter, DROPS};
use std::hint::black_box;
use std::sync::atomic::Ordering::Relaxed;

#[inline(never)]
fn drops_in_both(how: u64) -> u64 {
    let _noter = Noter(2);
    callees::with_drop(how) + 1
}

#[inline(never)]
fn out_of_bounds(how: u64) -> u64 {
    let _noter = Noter(2);
    callees::checked_index(black_box(&[7, 8, 9]), how)
}

#[inline(never)]
fn pair_result(how: u64) -> u64 {
    let _noter = Noter(2);
    callees::with_box(how).unwrap_or(40)
}

#[inline(never)]
fn caught_by_callee(how: u64) -> u64 {
    let _noter = Noter(2);
    callees::with_catch(how)
}

#[cfg(native)]
fn was_inlined(_callee: *const ()) -> &'static str {
    ""
}

/// Replacing a method undoes the code that inlined it.
#[cfg(not(native))]
fn was_inlined(callee: *const ()) -> &'static str {
    extern "C" {
        fn thaw_replace(method: *const (), replacement: *const (), original: *const ()) -> i32;
        fn thaw_statistic(name: *const std::ffi::c_char) -> i64;
        fn abort();
    }
    unsafe {
        let before = thaw_statistic(c"undone_methods".as_ptr());
        assert_eq!(thaw_replace(callee, abort as *const (), std::ptr::null()), 0);
        if thaw_statistic(c"undone_methods".as_ptr()) > before { " | inlined" } else { " | called" }
    }
}

fn main() {
    std::panic::set_hook(Box::new(|_| {}));
    let kinds: [(fn(u64) -> u64, *const ()); 4] = [
        (drops_in_both, callees::with_drop as _),
        (out_of_bounds, callees::checked_index as _),
        (pair_result, callees::with_box as _),
        (caught_by_callee, callees::with_catch as _),
    ];
    for _ in 0..100_000 {
        for (run, _) in kinds {
            DROPS.store(0, Relaxed);
            black_box(run)(0);
        }
    }
    for (run, callee) in kinds {
        for how in 0..4 {
            DROPS.store(0, Relaxed);
            let result = std::panic::catch_unwind(|| black_box(run)(how)).ok();
            print!(" {result:?} {}", DROPS.load(Relaxed));
        }
        println!("{}", was_inlined(callee));
    }
}
