//! A broker's Fetch response. The input is also read as what follows a record batch's checksum, with
//! the right checksum before it, which random bytes would never have.
#![no_main]

// Included by path, since its crate needs librdkafka.
#[allow(dead_code)]
#[path = "../../cluster/src/kafka/direct/reply.rs"]
mod reply;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    for fetched in reply::partitions(input).unwrap_or_default() {
        read(fetched.batches);
    }
    let (length, crc) = (input.len() as u32 + 9, crc32c::crc32c(input));
    read(
        &[&[0; 8][..], &length.to_be_bytes(), &[0, 0, 0, 0, 2], &crc.to_be_bytes(), input].concat(),
    );
});

/// Offsets must only grow, and the position must pass every message that was visited.
fn read(batches: &[u8]) {
    let (mut next, mut visited_to) = (1, 1);
    let _ = reply::read_batches(
        batches,
        &mut next,
        &mut Vec::new(),
        |reply::Message { offset, .. }| {
            assert!(offset >= visited_to);
            visited_to = offset + 1;
            std::ops::ControlFlow::Continue(())
        },
    );
    assert!(next >= visited_to);
}
