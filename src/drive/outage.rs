//! Decides when an agent may be tried again while its provider is down. The caller passes in the time.

use std::time::{Duration, Instant};

/// The waits stop doubling here.
const LONGEST_WAIT: Duration = Duration::from_secs(5 * 60);
/// A wait of nothing would never grow.
const SHORTEST_WAIT: Duration = Duration::from_millis(10);

/// The wait after `earlier_waits` others. A first wait that is longer than the limit stays as it is.
pub fn nth_wait(first: Duration, earlier_waits: u32) -> Duration {
    first.max(SHORTEST_WAIT).saturating_mul(2_u32.saturating_pow(earlier_waits)).min(LONGEST_WAIT.max(first))
}

/// How an agent was let through.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Admission {
    Ordinary,
    /// It is the one agent that finds out whether the outage is over.
    Probe,
}

/// What follows from an agent that has met an outage.
#[derive(Debug, PartialEq)]
pub enum AfterOutage {
    ProbeIn(Duration),
    /// The outage was known, and a probe is due anyway.
    KeepWaiting,
    GiveUp,
}

/// The state of one agent's provider.
pub struct Provider {
    first_wait: Duration,
    max_wait: Duration,
    outage: Option<Outage>,
    /// The waits, and the length of the outages that have ended, since an agent last finished its task. A
    /// provider that answers once and then fails again must not restart the clock for ever.
    waits: u32,
    earlier_downtime: Duration,
}

struct Outage {
    since: Instant,
    /// When the last wait began, and how long it is. This is `None` while a probe runs.
    wait: Option<(Instant, Duration)>,
}

impl Provider {
    pub fn new(first_wait: Duration, max_wait: Duration) -> Self {
        Self { first_wait, max_wait, outage: None, waits: 0, earlier_downtime: Duration::ZERO }
    }

    pub fn is_down(&self) -> bool {
        self.outage.is_some()
    }

    /// Lets an agent start, unless it has to wait.
    pub fn admit(&mut self, now: Instant) -> Option<Admission> {
        let Some(outage) = &mut self.outage else { return Some(Admission::Ordinary) };
        outage.wait.take_if(|(began, length)| now.duration_since(*began) >= *length).map(|_| Admission::Probe)
    }

    /// Notes that the model has answered. Only a probe shows that an outage is over, since any other agent
    /// began before it.
    pub fn answered(&mut self, admission: Admission, now: Instant) {
        if admission == Admission::Probe
            && let Some(outage) = self.outage.take()
        {
            self.earlier_downtime += now.duration_since(outage.since);
        }
    }

    /// Notes that an agent has finished its task.
    pub fn finished(&mut self) {
        if self.outage.is_none() {
            self.waits = 0;
            self.earlier_downtime = Duration::ZERO;
        }
    }

    /// Notes that an agent could not be run at all. If it was the probe, another has to take its place.
    pub fn withdrew(&mut self, admission: Admission, now: Instant) {
        if let (Admission::Probe, Some(outage)) = (admission, &mut self.outage) {
            outage.wait = Some((now, Duration::ZERO));
        }
    }

    /// Notes that an agent has ended `now`, because of an outage that it first met at `since`.
    pub fn met_outage(&mut self, admission: Admission, since: Instant, now: Instant) -> AfterOutage {
        if self.outage.is_some() && admission == Admission::Ordinary {
            return AfterOutage::KeepWaiting;
        }
        let outage = self.outage.get_or_insert(Outage { since, wait: None });
        let time_left =
            self.max_wait.saturating_sub(self.earlier_downtime + now.duration_since(outage.since));
        if time_left.is_zero() {
            return AfterOutage::GiveUp;
        }
        let wait = nth_wait(self.first_wait, self.waits).min(time_left);
        self.waits = self.waits.saturating_add(1);
        outage.wait = Some((now, wait));
        AfterOutage::ProbeIn(wait)
    }
}

#[cfg(test)]
mod tests {
    use super::{Admission::*, *};

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn the_waits_double_up_to_five_minutes_and_end_with_the_hour() {
        let mut provider = Provider::new(5 * SECOND, 3600 * SECOND);
        let mut now = Instant::now();
        let mut waits = Vec::new();
        while let Some(admission) = provider.admit(now)
            && let AfterOutage::ProbeIn(wait) = provider.met_outage(admission, now, now)
        {
            assert_eq!(provider.admit(now + wait - SECOND), None);
            waits.push(wait.as_secs());
            now += wait;
        }
        assert_eq!(waits[..8], [5, 10, 20, 40, 80, 160, 300, 300]);
        assert_eq!(waits.iter().sum::<u64>(), 3600);
    }

    #[test]
    fn one_agent_probes_and_only_its_answer_lets_the_others_go() {
        let mut provider = Provider::new(SECOND, 60 * SECOND);
        let start = Instant::now();
        assert_eq!(provider.met_outage(Ordinary, start, start), AfterOutage::ProbeIn(SECOND));
        assert_eq!(provider.met_outage(Ordinary, start, start), AfterOutage::KeepWaiting);

        let later = start + SECOND;
        assert_eq!([provider.admit(later), provider.admit(later)], [Some(Probe), None]);
        provider.answered(Ordinary, later);
        assert_eq!(provider.admit(later), None);
        provider.answered(Probe, later);
        assert_eq!([provider.admit(later), provider.admit(later)], [Some(Ordinary); 2]);
    }

    #[test]
    fn a_provider_that_answers_but_lets_no_agent_finish_is_given_up_on() {
        let mut provider = Provider::new(SECOND, 7 * SECOND);
        let mut now = Instant::now();
        for expected in [1, 2, 4] {
            assert_eq!(provider.met_outage(Ordinary, now, now), AfterOutage::ProbeIn(expected * SECOND));
            now += expected * SECOND;
            let admission = provider.admit(now).unwrap();
            provider.answered(admission, now);
        }
        assert_eq!(provider.met_outage(Ordinary, now, now), AfterOutage::GiveUp);
    }
}
