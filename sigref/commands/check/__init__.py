"""`sigref check`: selects scenarios, and runs them against a target."""
