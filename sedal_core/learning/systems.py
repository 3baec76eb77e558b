"""A system is data. These are the paper's Table II, farthest-first alone, and our default."""

import pkgutil
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from sedal_core.errors import InputError
from sedal_core.learning import samplers, segmentation
from sedal_core.learning.training import Recipe


@dataclass(frozen=True)
class System:
    """How to cut, choose, label and train. With no more than a name, it is the paper's System 5."""

    name: str
    sampler: samplers.Sampler = samplers.mismatch_first
    segmenter: segmentation.Segmenter = segmentation.change_points
    labels: Literal["weak", "strong"] = "weak"
    """What a simulated annotator is asked for."""
    context: float = 2.0
    """Seconds that the detector sees on each side of a segment.

    0 is the segment alone, which is then embedded alone too. ``math.inf`` is the whole recording.
    """
    recipe: Recipe = field(default_factory=Recipe)


_SYSTEM_1 = System("system1", sampler=samplers.at_random)

SYSTEMS = {
    system.name: system
    for system in (
        _SYSTEM_1,
        replace(_SYSTEM_1, name="system2", context=0.0),
        replace(_SYSTEM_1, name="system3", labels="strong"),
        replace(
            _SYSTEM_1, name="system4", labels="strong", segmenter=segmentation.whole_recordings
        ),
        System("system5"),
        System("system6", sampler=samplers.least_certain),
        System("system7", segmenter=segmentation.fixed_length),
        System("farthest", sampler=samplers.farthest_first),
        System("sedal"),
    )
}


def get_system(system: System | str) -> System:
    """A system by its name, by ``module:name`` for a user's system or sampler, or the one given."""
    if isinstance(system, System):
        return system
    if ":" in system:
        return _imported(system)
    if system not in SYSTEMS:
        raise InputError(
            f"There is no system {system}: choose from {', '.join(SYSTEMS)}, or give module:name."
        )
    return SYSTEMS[system]


def _imported(address: str) -> System:
    # A command, unlike a script, does not look for modules in the working folder.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        found = pkgutil.resolve_name(address)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(f"The system {address} cannot be loaded: {error}.") from error
    if isinstance(found, System):
        # One made by changing ours may still have our name, and would be mixed up with it.
        return replace(found, name=address) if found.name in SYSTEMS else found
    if not callable(found):
        raise InputError(f"{address} is neither a System nor a sampler.")
    return System(address, sampler=found)
