"""The losses that the trainer sums, one to a file. Importing a file lets recipes name its objectives."""

import importlib
import pkgutil

from textgym.agents.training import OBJECTIVES, Objective, Rollout, Samples, TeacherForced

__all__ = ["OBJECTIVES", "Objective", "Rollout", "Samples", "TeacherForced"]

for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")
