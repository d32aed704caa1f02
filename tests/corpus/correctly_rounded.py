"""Every function, correctly rounded."""

from functools import partial

import sigref
from sigref.functions.catalog import FUNCTIONS

globals().update({name: partial(sigref.correctly_rounded, name) for name in FUNCTIONS})
