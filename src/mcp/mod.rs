//! Serves the operations over the Model Context Protocol.
