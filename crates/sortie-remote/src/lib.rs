//! Internal to sortie: SSH and local connections, and the shell protocol.
