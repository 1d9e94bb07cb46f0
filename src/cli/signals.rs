//! Catches signals on behalf of the commands that run agents.

use signal_hook::consts::SIGHUP;

use crate::{Result, error::IoContext, ops::exec::Signals, os::platform};

/// Catches these signals, so that they no longer end this process, and forwards each one to the
/// returned handle. The operation that gets the handle passes them on to its agents.
pub fn forward(numbers: &[i32]) -> Result<Signals> {
    // Under `nohup`, SIGHUP is ignored. Installing a handler would undo that.
    let wanted = numbers.iter().filter(|&&number| number != SIGHUP || !platform::ignores_signal(number));
    let mut caught = signal_hook::iterator::Signals::new(wanted).with_path("signals")?;
    let signals = Signals::default();
    let sender = signals.clone();
    std::thread::spawn(move || {
        for number in caught.forever() {
            sender.raise(number);
        }
    });
    Ok(signals)
}
