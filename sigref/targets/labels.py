"""The pattern of `FILE` and `FILE:NAME`, which name a target file or one of its entries.

It is separate from `manifest`, which imports pydantic.
"""

import re

TARGET_FILE_PATTERN = re.compile(r"(?!exec:)(.*?\.ya?ml)(?::(.+))?", re.I | re.S)
