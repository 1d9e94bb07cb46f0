//! Makes, reuses, updates and releases checkouts.

pub mod build_directories;
mod fill;
mod interruption;
mod provision;
mod refresh;
mod rescue;
mod reset;
mod root;
mod setup_settings;
mod shell;
mod spares;
mod temp_area;
mod update;

pub use self::{
    provision::{active_virtualenv, included_files, setup_key},
    refresh::{Survives, remove_untracked},
    rescue::Leftovers,
    root::{WorktreeOwner, WorktreeRoot},
    setup_settings::SetupSettings,
    shell::{Ran, Shell},
    spares::Spare,
    update::{CheckoutUpdate, OnLocalEdit},
};
