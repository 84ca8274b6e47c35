"""Why one pod waits, and what would unblock it."""
