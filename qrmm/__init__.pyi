from .circuits.models.variational import VariationalClassifier as VariationalClassifier
from .classical.baselines.boosted_trees import BoostedTreesClassifier as BoostedTreesClassifier
from .classical.baselines.mlp import MLPClassifier as MLPClassifier
from .classical.features import Features as Features
from .classical.features import read_features as read_features
from .classical.layout import C46_NAMES as C46_NAMES
from .classical.rmm import c46 as c46
from .classical.rmm import rmm as rmm
from .core.errors import InputError as InputError
from .core.table import FeatureTable as FeatureTable
from .events.container import Collection as Collection
from .events.container import Events as Events
from .events.formats.native import write_events as write_events
from .events.generator import simulate as simulate
from .events.read import read_events as read_events
from .learning.saving import load as load
from .learning.saving import save as save
from .report.run import compare as compare

__version__: str
