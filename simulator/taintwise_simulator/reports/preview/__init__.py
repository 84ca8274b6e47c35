"""What DeviceTaintRules would do if they were applied."""
