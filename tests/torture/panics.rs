//! Panics unwind through moved bodies and run their destructors, in several threads at once.
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::{panic, thread};

const THREADS: usize = 3;
const ROUNDS: usize = 20;
const STEPS: [fn(usize); 6] = [step::<0>, step::<1>, step::<2>, step::<3>, step::<4>, step::<5>];

static DROPPED: AtomicUsize = AtomicUsize::new(0);

struct Guard(usize);

impl Drop for Guard {
    fn drop(&mut self) {
        DROPPED.fetch_add(format!("{:?}", vec![self.0]).len() - 2, SeqCst);
    }
}

#[inline(never)]
fn step<const N: usize>(round: usize) {
    let _guard = Guard(N);
    match black_box(&STEPS).get(N + 1) {
        Some(next) => next(round),
        None => panic::panic_any(round),
    }
}

fn work() {
    for round in 0..ROUNDS {
        let payload = panic::catch_unwind(|| step::<0>(round)).unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&round));
    }
    step::<0>(ROUNDS);
}

fn main() {
    panic::set_hook(Box::new(|_| {}));
    let threads: Vec<_> = (0..THREADS).map(|_| thread::spawn(work)).collect();
    for thread in threads {
        assert_eq!(thread.join().unwrap_err().downcast_ref(), Some(&ROUNDS));
    }
    assert_eq!(DROPPED.load(SeqCst), THREADS * (ROUNDS + 1) * STEPS.len());
    println!("survived");
}
