"""The methods. A new one is a module and a line here."""

from cbmlab.errors import InputError, unknown_name
from cbmlab.models.method import Method
from cbmlab.models.methods import (
    cbm,
    dn_cbm,
    labo,
    lf_cbm,
    local,
    naive,
    ph_cbm,
    probe,
    prompt,
    tuned,
    vlg_cbm,
)
from cbmlab.plugins import NO_PLUGINS, Plugins

METHODS = {
    method.name: method
    for method in (
        tuned.METHOD,
        probe.METHOD,
        prompt.METHOD,
        cbm.SEQUENTIAL,
        cbm.INDEPENDENT,
        cbm.JOINT,
        naive.METHOD,
        labo.METHOD,
        lf_cbm.METHOD,
        vlg_cbm.METHOD,
        ph_cbm.METHOD,
        dn_cbm.METHOD,
        local.CBM,
        local.VLM,
    )
}


def known_methods(plugins: Plugins, wanted: str | None = None) -> dict[str, Method]:
    return plugins.add_to(METHODS, lambda m: m.name if isinstance(m, Method) else None, wanted)


def find_method(method: str | Method, plugins: Plugins = NO_PLUGINS) -> Method:
    if isinstance(method, Method):
        return method
    known = known_methods(plugins, str(method))
    if str(method) not in known:
        raise InputError(f"{unknown_name('method', method, known)} A plugin's needs --plugin.")
    return known[method]
