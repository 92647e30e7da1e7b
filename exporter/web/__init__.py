"""What the daemon serves. A request reads the last Snapshot and changes nothing."""
