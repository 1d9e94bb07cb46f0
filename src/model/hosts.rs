//! The hook payloads and settings of the agents' hosts.
