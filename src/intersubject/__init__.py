"""Inter-subject analysis: what links two brains once all other regions are accounted for."""

import lazy_loader

# The public names are listed in __init__.pyi and imported on first use, so --help is instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
