//! A rule's next definition, while its state is filled with past events.
//!
//! It emits nothing for the times that the old definition has dealt with.

use std::sync::Arc;

use crate::group::WatermarkGroup;
use crate::output::Outputs;
use crate::rule::ClockOptions;
use crate::watermark::{Arrival, WatermarkGenerator};
use crate::{Rule, Rules, Version};

pub struct Replacement {
    /// Has just the new definition. It is given the past as running rules are given the present.
    pub rules: Rules,
    /// The old definition's clock and options, if the two read the same streams.
    old: Option<(WatermarkGenerator, ClockOptions)>,
    version: Version,
    /// `Some` until the first event that any of its rows can depend on.
    needs_from: Option<i64>,
}

impl Replacement {
    pub(crate) fn new(
        running: &WatermarkGroup,
        rule: &Arc<Rule>,
        version: Version,
        memory_bytes: usize,
    ) -> Option<Self> {
        let old = running.members.iter().find(|pipeline| pipeline.rule.id == rule.id)?;
        let mut rules = Rules::new(memory_bytes);
        let pipeline = old.successor(rule, running.watermark(), &mut rules.outputs);
        let (needs_from, mut group) = (pipeline.needs_from(), WatermarkGroup::of(pipeline));
        let has_same_streams = group.streams == running.streams;
        // No event that the old definition took may be late this time.
        if version >= Version::Two {
            let lateness_micros = running.options.lateness_micros.max(rule.clock.lateness_micros);
            group.options = ClockOptions { lateness_micros, ..running.options };
            if has_same_streams {
                group.watermarks.ceiling_micros =
                    running.watermarks.event_time().unwrap_or(i64::MIN);
            }
        }
        Some(Self {
            rules: Rules { groups: vec![group], ..rules },
            old: has_same_streams.then(|| (running.watermarks.clone(), running.options)),
            version,
            needs_from,
        })
    }

    /// Notes that the past events which it is given leave out some up to this time.
    pub fn lack(&mut self, micros: i64) {
        self.rules.groups[0].members[0].lack(micros);
    }

    /// Whether it needs the events of a request whose latest is at `latest_micros`. Requests are passed
    /// over only until the first that matters, and still move the clock.
    pub fn needs(&mut self, latest_micros: i64, arrival: Arrival) -> bool {
        self.needs_from.take_if(|from| *from <= latest_micros);
        if self.needs_from.is_some() && self.version >= Version::Two {
            let group = &mut self.rules.groups[0];
            group.watermarks.observe(&[latest_micros], arrival, group.options);
        }
        self.needs_from.is_none()
    }

    pub(crate) fn finish(mut self, outputs: &mut Outputs) -> WatermarkGroup {
        outputs.append(self.rules.take_output());
        let mut group = self.rules.groups.remove(0);
        // The events that set the old clock may have left the log, and a clock never goes back.
        let is_later = |old: &WatermarkGenerator| old.event_time() >= group.watermarks.event_time();
        if let Some((watermarks, options)) = self.old.filter(|(old, _)| is_later(old)) {
            group.watermarks = watermarks;
            if self.version >= Version::Two {
                group.options = options;
            }
        }
        group.take_options(outputs);
        let watermark = group.watermark();
        group.members[0].finish_warming(watermark);
        group
    }
}
