"""The same events in each format that users bring."""

import awkward as ak
import numpy as np
from helpers import objects_of, write_adfilter, write_tree

JETS, LEPTONS = ("jets", "bjets"), ("muons", "electrons")


def jagged(events, names):
    """Columns of several collections joined, with `second` marking those of the second."""
    parts = []
    for position, name in enumerate(names):
        objects = events.collections[name]
        pt, eta, phi, mass = objects.rows.astype(float).T
        columns = {
            "pt": pt,
            "eta": eta,
            "phi": phi,
            "mass": mass,
            "second": np.full(len(pt), position),
        }
        columns["energy"] = np.hypot(pt * np.cosh(eta), mass)
        parts.append(
            ak.unflatten(ak.zip({k: v.copy() for k, v in columns.items()}), objects.counts)
        )
    return ak.concatenate(parts[::-1], axis=1)


def named(prefix, objects, fields, unit=1):
    scales = {"pt": unit, "energy": unit, "mass": unit}
    return {prefix + name: objects[field] * scales.get(field, 1) for field, name in fields.items()}


def write_delphes(path, events):
    fields, jets = {"pt": "PT", "eta": "Eta", "phi": "Phi"}, jagged(events, JETS)
    branches = named("Jet.", jets, fields | {"mass": "Mass"}) | {"Jet.BTag": jets.second + 2}
    for name in ("Muon", "Electron", "Photon"):
        branches |= named(f"{name}.", jagged(events, [f"{name.lower()}s"]), fields)
    single = {
        "MissingET.MET": events.met,
        "MissingET.Phi": events.met_phi,
        "Event.Weight": events.weights,
    }
    return write_tree(path, "Delphes", branches | {k: ak.singletons(v) for k, v in single.items()})


def nanoaod_branches(events):
    fields, jets = {name: name for name in ("pt", "eta", "phi")}, jagged(events, JETS)
    branches = named("Jet_", jets, fields | {"mass": "mass"})
    branches |= {"Jet_btagDeepFlavB": jets.pt * 0 - 3000, "Jet_btagCSVV2": jets.second * 0.8 + 0.1}
    for name in ("Muon", "Electron", "Photon"):
        branches |= named(f"{name}_", jagged(events, [f"{name.lower()}s"]), fields)
    return branches | {
        "PFMET_pt": events.met,
        "PFMET_phi": events.met_phi,
        "genWeight": events.weights,
    }


def write_nanoaod(path, events):
    return write_tree(path, "Events", nanoaod_branches(events))


def write_rntuple(path, events):
    import uproot

    with uproot.recreate(path) as file:
        file.mkrntuple("Events", ak.zip(nanoaod_branches(events), depth_limit=1))
    return path


def write_atlas(path, events):
    fields = {"pt": "pt", "eta": "eta", "phi": "phi", "energy": "E"}
    jets, leptons = jagged(events, JETS), jagged(events, LEPTONS)
    branches = named("jet_", jets, fields, 1000) | {"jet_MV2c10": jets.second * 0.2 + 0.7}
    branches |= named("lep_", leptons, fields, 1000) | {"lep_type": 13 - 2 * leptons.second}
    branches |= named("photon_", jagged(events, ["photons"]), fields, 1000)
    rest = {"met_et": events.met * 1000.0, "met_phi": events.met_phi, "mcWeight": events.weights}
    return write_tree(path, "mini", branches | rest)


def listed(events, event, codes):
    for name, code in zip(events.collections, codes, strict=True):
        for pt, eta, phi, mass in objects_of(events, name, event)[::-1].tolist():
            yield code, pt, eta, phi, mass, np.hypot(pt * np.cosh(eta), mass)


def write_lhco(path, events):
    lines = [
        "# 6800 = ebeam1",
        "# 6800 = ebeam2",
        "  #  typ eta phi pt jmas ntrk btag had/em dum1 dum2",
    ]
    for event in range(len(events)):
        lines.append(f"  0 {event + 1} 0")
        codes = [(4, 0.5), (4, 2), (2, 5), (1, 0), (0, 0)]
        rows = [
            (kind, eta, phi % (2 * np.pi), pt, m, 1, tag)
            for (kind, tag), pt, eta, phi, m, _ in listed(events, event, codes)
        ]
        rows.append((6, 0, float(events.met_phi[event]), float(events.met[event]), 0, 0, 0))
        lines += [f"  {i + 1} {' '.join(map(str, row))} 0.0 0.0 0.0" for i, row in enumerate(rows)]
    path.write_text("\n".join(lines) + "\n")
    return path


def write_darkmachines(path, events):
    lines = ["event ID; process ID; event weight; MET; METphi; obj1, E1, pt1, eta1, phi1"]
    for event in range(len(events)):
        objects = listed(events, event, ["j", "b", "m-", "e+", "g"])
        cells = [
            f"{code},{e * 1000},{pt * 1000},{eta},{phi};" for code, pt, eta, phi, _, e in objects
        ]
        start = f"7;my process;{events.weights[event]};"
        start += f"{events.met[event] * 1000};{events.met_phi[event]};"
        lines.append(start + "".join(cells))
    path.write_text("\n".join(lines) + "\n")
    return path


def four_vectors(events, event, codes):
    for code, pt, eta, phi, mass, energy in listed(events, event, codes):
        yield code, pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(eta), energy, mass


def write_lhe(path, events):
    lines = ['<LesHouchesEvents version="3.0">', "<header>a < b & <initrwgt></header>", "<init>"]
    lines += ["2212 2212 6.8D3 6800 0 0 0 0 -4 1", "1 0 1 1", "</init>"]
    for event in range(len(events)):
        met, phi = float(events.met[event]), float(events.met_phi[event])
        final = [*four_vectors(events, event, [21, -5, 13, -11, 22])]
        final.append((1000022, met * np.cos(phi), met * np.sin(phi), 0, met + 90, 90))
        lines += ['<event id="1">', f"{len(final) + 1} 1 {events.weights[event]} 91 0 0"]
        lines += ["23 2 0 0 0 0 5 5 5 99 91 0 9", "# a comment"]
        lines += [f"{code} 1 0 0 0 0 {' '.join(map(str, p))} 0 9" for code, *p in final]
        lines += ["#pdf 1 2", "<rwgt><wgt id='a'> 5 </wgt></rwgt>", "</event>"]
    path.write_text(
        "\n".join([*lines, "</LesHouchesEvents>", "#Random number generator exit values"])
    )
    return path


TEXT_WRITERS = [write_lhe, write_lhco, write_darkmachines]
WRITERS = [write_adfilter, write_delphes, write_nanoaod, write_rntuple, write_atlas, *TEXT_WRITERS]
