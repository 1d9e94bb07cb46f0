//! Handoffs, hooks, skills and MCP.
