"""What every other folder uses: errors, clocks, listeners and the `Controller` base."""
