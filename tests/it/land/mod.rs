//! `land`: committing verified work to its target.

mod already_landed;
mod beside_git;
mod checkout;
mod commit;
mod merging;
mod submodules;
