from .simulator.api import Simulator as Simulator
