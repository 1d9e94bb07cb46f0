//! Leases a number and a block of ports to each workspace, so that databases and servers do not collide.
//!
//! A lease is an empty file named `<slot>.<first port>.<holder>`, so one listing shows them all.

use std::{
    collections::HashSet,
    ffi::OsString,
    io::ErrorKind,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener},
    ops::Range,
    path::PathBuf,
};

use super::Local;
use crate::{
    Code, Error, Result,
    model::ids::{Digest, GoalId, RunId},
    os::{disk, lock::Lock},
};

const PORTS_IN_BLOCK: u16 = 10;
/// These are above the ports of well-known servers, and below those that Linux gives to outgoing connections.
const PORTS: Range<u16> = 11_000..32_000;

/// A workspace that can hold a lease.
#[derive(Clone, Copy)]
pub enum LeaseHolder<'a> {
    Goal(&'a RunId, &'a GoalId),
    TestCheckout(usize),
}

impl LeaseHolder<'_> {
    fn name(self) -> String {
        match self {
            Self::Goal(run, goal) => format!("{run}.{goal}"),
            Self::TestCheckout(number) => format!("@{number}"),
        }
    }
}

pub struct Lease {
    /// The lowest number from 1 that no other workspace had.
    slot: usize,
    first_port: u16,
    holder: String,
}

impl Lease {
    pub fn variables(&self) -> [(OsString, OsString); 2] {
        [
            ("WORK_PACKAGE_SLOT".into(), self.slot.to_string().into()),
            ("WORK_PACKAGE_PORT".into(), self.first_port.to_string().into()),
        ]
    }

    fn from_file_name(name: &str) -> Option<Self> {
        let (slot, rest) = name.split_once('.')?;
        let (first_port, holder) = rest.split_once('.')?;
        Some(Self {
            slot: slot.parse().ok()?,
            first_port: first_port.parse().ok()?,
            holder: holder.to_owned(),
        })
    }
}

impl Local {
    /// The lease of `holder`. It is made when a command first needs it, and lasts until [`end_lease`](Self::end_lease).
    pub fn lease(&self, holder: LeaseHolder) -> Result<Lease> {
        let holder = holder.name();
        let _lock = Lock::wait(&self.lock_file("leases"), "another command that leases ports")?;
        let mut leases = self.leases()?;
        if let Some(index) = leases.iter().position(|lease| lease.holder == holder) {
            return Ok(leases.swap_remove(index));
        }
        let slots: HashSet<_> = leases.iter().map(|lease| lease.slot).collect();
        let slot = (1..).find(|slot| !slots.contains(slot)).expect("the numbers do not end");
        let lease = Lease { slot, first_port: self.free_block(&leases)?, holder };
        disk::save(&self.lease_file(&lease), b"")?;
        Ok(lease)
    }

    pub fn end_lease(&self, holder: LeaseHolder) -> Result<()> {
        let holder = holder.name();
        match self.leases()?.iter().find(|lease| lease.holder == holder) {
            Some(lease) => disk::remove_file(&self.lease_file(lease)),
            None => Ok(()),
        }
    }

    fn leases(&self) -> Result<Vec<Lease>> {
        let files = disk::list(&self.0.join("leases"))?;
        Ok(files.iter().filter_map(|file| Lease::from_file_name(file.file_name()?.to_str()?)).collect())
    }

    fn lease_file(&self, Lease { slot, first_port, holder }: &Lease) -> PathBuf {
        self.0.join(format!("leases/{slot}.{first_port}.{holder}"))
    }

    /// The first port of a block on which nothing listens. Only if thousands of workspaces hold every
    /// block is it one that another has leased.
    fn free_block(&self, leases: &[Lease]) -> Result<u16> {
        let mut blocks: Vec<_> = PORTS.step_by(PORTS_IN_BLOCK.into()).collect();
        // We cannot see the leases of other repositories, so each one starts at a different block.
        let digest = Digest::of(self.0.as_os_str().as_encoded_bytes());
        let start = usize::from_str_radix(&digest.as_str()[..6], 16).unwrap_or_default() % blocks.len();
        blocks.rotate_left(start);
        let leased: HashSet<_> = leases.iter().map(|lease| lease.first_port).collect();
        blocks.sort_by_key(|block| leased.contains(block));
        blocks.into_iter().find(|&first| (first..first + PORTS_IN_BLOCK).all(is_free)).ok_or_else(|| {
            let message = format!(
                "no {PORTS_IN_BLOCK} ports in a row are free between {} and {}",
                PORTS.start, PORTS.end
            );
            Error::new(Code::Io, message, "Stop some of the servers that listen there.")
        })
    }
}

/// An address may also fail to bind because the machine has no IPv6, which does not make the port busy.
fn is_free(port: u16) -> bool {
    let is_in_use = |address: IpAddr| {
        TcpListener::bind((address, port)).is_err_and(|error| error.kind() == ErrorKind::AddrInUse)
    };
    !is_in_use(Ipv4Addr::LOCALHOST.into()) && !is_in_use(Ipv6Addr::LOCALHOST.into())
}
