"""The spec language: YAML files are parsed into scenarios, which an interpreter runs in the target's process."""
