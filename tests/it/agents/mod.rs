//! What agents and their hosts use: handoffs, the edit hook, the MCP server, skills and `init`.

mod agreement;
mod handoff;
mod hook;
mod host;
mod init;
mod mcp;
mod skills;
