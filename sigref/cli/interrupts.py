"""Turns SIGINT and SIGTERM into KeyboardInterrupt, wherever in the main thread they arrive."""

import _thread
import signal
import sys

REDELIVERY_DELAY_SECONDS = 0.01
received_signals: list[int] = []


def install_handlers() -> None:
    """Handle SIGTERM, and SIGINT unless this process inherited it as ignored."""
    sys.unraisablehook = _redeliver_interrupt
    signal.signal(signal.SIGTERM, _raise_interrupt)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _raise_interrupt)


def remove_handlers() -> None:
    """Let a signal end the process with no traceback, once the exit status is decided."""
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(signal_number) is _raise_interrupt:
            signal.signal(signal_number, signal.SIG_DFL)


def _raise_interrupt(signal_number: int, _frame: object) -> None:
    received_signals.append(signal_number)
    raise KeyboardInterrupt


def _redeliver_interrupt(unraisable: "sys.UnraisableHookArgs") -> None:
    """Raise KeyboardInterrupt again if Python discards it, as it does in a finalizer or a weak reference callback."""
    if unraisable.exc_type is not KeyboardInterrupt:
        sys.__unraisablehook__(unraisable)
        return
    from threading import Timer

    Timer(REDELIVERY_DELAY_SECONDS, _thread.interrupt_main, [signal.SIGTERM]).start()
