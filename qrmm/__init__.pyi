from .events.container import Events as Events

__version__: str
