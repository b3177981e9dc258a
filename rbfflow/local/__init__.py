"""What runs on this machine around a flow: its folder, servers and progress."""
