//! Divides work among the cores, where there is enough of it.

use rayon::prelude::*;

use crate::Result;

/// Calls `work` on consecutive shares of `items`, one share for each core, and returns the results in order.
///
/// With fewer than twice `smallest_share` items, there is one share and no thread is started. Starting them
/// would take a quick command longer than the work does.
pub fn map_shares<I: Sync, T: Send>(
    items: &[I],
    smallest_share: usize,
    work: impl Fn(&[I]) -> Result<T> + Send + Sync,
) -> Result<Vec<T>> {
    if items.len() < 2 * smallest_share {
        return Ok(vec![work(items)?]);
    }
    let share = items.len().div_ceil(rayon::current_num_threads()).max(smallest_share);
    items.par_chunks(share).map(work).collect()
}
