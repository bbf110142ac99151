"""The methods. A new one is a module and a line here."""

from cbmlab.errors import unknown_name
from cbmlab.models.method import Method
from cbmlab.models.methods import cbm, dn_cbm, labo, lf_cbm, naive, ph_cbm, vlg_cbm

METHODS = {
    method.name: method
    for method in (
        cbm.SEQUENTIAL,
        cbm.INDEPENDENT,
        cbm.JOINT,
        naive.METHOD,
        labo.METHOD,
        lf_cbm.METHOD,
        vlg_cbm.METHOD,
        ph_cbm.METHOD,
        dn_cbm.METHOD,
    )
}


def find_method(name: str) -> Method:
    if name not in METHODS:
        raise unknown_name("method", name, METHODS)
    return METHODS[name]
