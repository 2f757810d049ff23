//! Every operator is held to a naive evaluator that sees all the events at once, while its own arrive
//! out of order, in batches of any size, with its state stored and loaded at random.

mod examples;
mod expiry;
mod grouping;
mod joins;
mod parameters;
mod patterns;
mod refusals;
mod rig;
mod sources;
mod spellings;
mod timers;
mod unions;
mod watermarks;
mod windows;
