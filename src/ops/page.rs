//! `page`: all that a review page shows of a run.
