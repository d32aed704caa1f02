"""Runs tasks against an untrusted target, which may raise, crash, hang, print or change the FPU mode."""
