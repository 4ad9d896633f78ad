"""ROOT layouts: records that say where a tree keeps each quantity."""

from qrmm.core.settings import Settings


class Branches(Settings):
    """The branches of one object type. Without a mass, the objects are massless."""

    pt: str
    eta: str
    phi: str
    mass: str | None = None


class Layout(Settings):
    name: str
    tree: str
    objects: dict[str, Branches]
    met: str
    met_phi: str
    weight: str | None = None
    sqrt_s_histogram: str | None = None  # its first bin holds √s


def _prefixed(prefix: str, *columns: str) -> dict[str, str]:
    return {column: f"{prefix}_{column}" for column in ("pt", "eta", "phi", *columns)}


ADFILTER = {
    "name": "ADFilter",
    "tree": "Ntuple",
    "objects": {
        "jets": _prefixed("JET", "mass"),
        "bjets": _prefixed("bJET", "mass"),
        "muons": _prefixed("MU"),
        "electrons": _prefixed("EL"),
        "photons": _prefixed("PH"),
    },
    "met": "MET_met",
    "met_phi": "MET_phi",
    "weight": "Evt_Weight",
    "sqrt_s_histogram": "meta",
}

LAYOUTS = [Layout.model_validate(record) for record in (ADFILTER,)]
