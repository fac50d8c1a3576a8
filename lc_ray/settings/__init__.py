"""What the settings of all commands share. Each feature keeps its own settings in its settings.py.

A setting is written once, as a field. The field gives the flag, its help, the key in a config file, the saved record,
and the stages whose keys the setting is part of.
"""

from lc_ray.settings.checking import checked, flag, layered
from lc_ray.settings.shared import OnEngine, ReadSettings, borrowed

__all__ = ["OnEngine", "ReadSettings", "borrowed", "checked", "flag", "layered"]
