"""The pydantic field type for function names in users' files. The validation context may be the run's `Catalog`."""

from typing import Annotated

from pydantic import AfterValidator, Field, ValidationInfo

from sigref.functions.catalog import BUILT_IN, Catalog
from sigref.storage.documents import Names


def _resolve_function_names(texts: list[str], info: ValidationInfo) -> list[str]:
    """Return the distinct canonical names for `texts`, or every function's name for ["all"]."""
    catalog = info.context if isinstance(info.context, Catalog) else BUILT_IN
    if texts == ["all"]:
        return [function.name for function in catalog.all_functions]
    return list(dict.fromkeys(catalog.get_function(text).name for text in texts))


Functions = Annotated[Names, Field(min_length=1), AfterValidator(_resolve_function_names)]
