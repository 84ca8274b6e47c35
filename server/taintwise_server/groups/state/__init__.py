"""What must outlast a restart, kept in one ConfigMap for each group."""
