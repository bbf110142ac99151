"""The methods. A new one is a module and a line here."""

from cbmlab.errors import unknown_name
from cbmlab.models.fitting import Method
from cbmlab.models.methods import cbm, labo, lf_cbm

METHODS = {method.name: method for method in (cbm.METHOD, labo.METHOD, lf_cbm.METHOD)}


def find_method(name: str) -> Method:
    if name not in METHODS:
        raise unknown_name("method", name, METHODS)
    return METHODS[name]
