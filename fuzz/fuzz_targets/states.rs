//! The input is a stored state, for each kind of measure. One that is accepted must merge with
//! itself, give a result, and be readable when it is stored again.
#![no_main]

use cougar_fuzz::view;

libfuzzer_sys::fuzz_target!(|stored: &[u8]| {
    for state in &view().states {
        let mut states = state.aggregate.states();
        states.resize(2);
        for _ in 0..2 {
            if states.merge_stored(stored, &[0]).is_err() {
                break;
            }
            states.finish(0);
            let mut again = Vec::new();
            states.store(0, &mut again);
            let read = states.merge_stored(&again, &[1]);
            assert!(read.is_ok(), "{:?}: {read:?}", state.aggregate);
        }
    }
});
