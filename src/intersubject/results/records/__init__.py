"""A record for each kind of test, and a question for each kind of analysis.

Every module here is imported with the package, so that saved results of any kind can be opened.
"""

from importlib import import_module
from pkgutil import iter_modules

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
