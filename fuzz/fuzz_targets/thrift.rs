//! A reply from an HBase gateway, or from whatever else is on that port.
#![no_main]

libfuzzer_sys::fuzz_target!(|reply: &[u8]| {
    cougar_checkpoint::store::read_hbase_reply(reply);
});
