"""Files and Python objects to named arrays."""

from pybugs.data.files import read_source
from pybugs.data.loading import Inits, inits_by_chain, load_data, load_inits

__all__ = ["Inits", "inits_by_chain", "load_data", "load_inits", "read_source"]
