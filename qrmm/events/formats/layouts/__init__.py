"""ROOT layouts: TOML records that say where a tree keeps each quantity."""

from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from qrmm.core.errors import choose
from qrmm.core.files import PathLike, find_files
from qrmm.core.settings import AnyCase, Settings, plain_key, read_toml
from qrmm.events.container import OBJECT_TYPES

_one_or_more = BeforeValidator(lambda value: [value] if isinstance(value, dict | str) else value)


class Branches(Settings):
    """One object type. With neither mass nor energy, the objects are massless."""

    pt: str
    eta: str
    phi: str
    mass: str | None = None
    energy: str | None = None
    where: dict[str, int] = Field(default_factory=dict)  # |branch| equals the value
    identified: dict[str, float] = Field(default_factory=dict)  # at least, if the file has it

    @property
    def required(self) -> list[str]:
        return [
            name
            for name in (self.pt, self.eta, self.phi, self.mass, self.energy, *self.where)
            if name
        ]


class Met(Settings):
    pt: str
    phi: str


class Tagger(Settings):
    """A jet is b-tagged if `bit` is set, or if its score is above the working point's value."""

    branch: str
    bit: Annotated[int, Field(ge=0, lt=32)] | None = None
    loose: float | None = None
    medium: float | None = None
    tight: float | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.bit is None) == (self.medium is None):
            raise ValueError("Give either medium, a threshold, or bit.")
        return self


class Beams(Settings):
    energy: str
    status: str


class Layout(Settings):
    tree: Annotated[str, Field(min_length=1)]
    like: Annotated[str | None, AnyCase] = None  # the built-in layout that this one changes
    units: Annotated[Literal["gev", "mev"], AnyCase] = "gev"
    name: str = "your layout"
    level: Annotated[Literal["parton", "particle", "detector"] | None, AnyCase] = None
    jets: Branches | None = None
    bjets: Branches | None = None
    muons: Branches | None = None
    electrons: Branches | None = None
    photons: Branches | None = None
    met: Annotated[tuple[Met, ...], _one_or_more] = ()
    btag: Annotated[tuple[Tagger, ...], _one_or_more] = ()
    weight: str | None = None
    extras: tuple[str, ...] = ()  # branches with one number per event
    shared_particles: bool = False  # whether a particle can be in several collections
    # Before any skim: TREE/BRANCH to add up, or a branch that repeats its whole data set's sum.
    sum_of_weights: Annotated[tuple[str, ...], _one_or_more] = ()
    sqrt_s_histogram: str | None = None  # its first bin holds √s
    beams: Beams | None = None

    @property
    def objects(self) -> dict[str, Branches]:
        return {name: getattr(self, name) for name in OBJECT_TYPES if getattr(self, name)}

    def requires(self, key: str) -> bool:
        """Whether a file must have what `key` names. What comes from a built-in can be absent."""
        built_in = built_in_layouts()
        base = self if self in built_in.values() else built_in.get(self.like or "")
        return base is None or getattr(self, key) != getattr(base, key)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.objects:
            raise ValueError(f"Map at least one of {', '.join(OBJECT_TYPES)}.")
        if self.btag and self.bjets:
            raise ValueError("Give btag, which splits the jets, or bjets, but not both.")
        return self


@cache
def built_in_layouts() -> dict[str, Layout]:
    paths = sorted(Path(__file__).parent.glob("*.toml"))
    return {path.stem: Layout.parse(read_toml(path), path) for path in paths}


def read_layout(source: PathLike) -> Layout:
    """A user's layout. With `like = "delphes"` it changes a built-in one."""
    path = find_files(source)[0]
    given: dict[str, Any] = {plain_key(key): value for key, value in read_toml(path).items()}
    if "like" in given:
        base = choose("layout", given["like"], built_in_layouts())
        given = base.model_dump(exclude_unset=True, exclude={"name"}) | given
    return Layout.parse({"name": path.name, **given}, path)
