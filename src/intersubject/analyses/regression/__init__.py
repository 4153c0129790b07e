"""How does synchrony depend on age, diagnosis, behaviour or kinship?"""

from intersubject.analyses.regression.model import regress

__all__ = ["regress"]
