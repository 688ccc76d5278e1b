"""The models that an evaluation compares. Those with one name are runs of one method."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from raydehaze.errors import UserError
from raydehaze.evaluation.comparison import Groups
from raydehaze.evaluation.cost import count_macs, count_parameters
from raydehaze.evaluation.outputs import OutputFolder
from raydehaze.evaluation.scoring import Contender
from raydehaze.inference.bundle import Bundle
from raydehaze.inference.portable import PortableModel
from raydehaze.leaderboard.sets import ImageSet
from raydehaze.loading import BUILT_IN, is_registered, load_bundle, pinned
from raydehaze.storage.location import MANIFEST, Location


@dataclass(frozen=True)
class Entry:
    model: str
    name: str
    label: str  # The name, with a number if others share it.
    version: str | None  # In the registry.
    contenders: list[Contender]  # One for each set.

    @property
    def bundle(self) -> Bundle | None:
        """None for a folder of results."""
        return first.bundle if isinstance(first := self.contenders[0], PortableModel) else None

    @functools.cached_property
    def cost(self) -> dict[str, int | None]:
        """Ask only after the scoring, because it takes the model off its device."""
        if not self.bundle:
            return {"parameters": None, "macs": None}
        parameters = count_parameters(model := self.bundle.model)
        return {"parameters": parameters, "macs": parameters and count_macs(model.cpu())["macs"]}


def name_models(
    models: Sequence[str | Sequence[str]], names: Sequence[str]
) -> list[tuple[str, str]]:
    """Each model with its name. A list among the models shares one."""
    lists = [[each] if isinstance(each, str) else list(each) for each in models]
    if not (lists and all(lists)) or len(names) not in (0, 1, len(lists)):
        raise UserError("Give a model or more, and a --name for each, one for all, or none.")
    labels = list(names) * len(lists) if len(names) == 1 else names or [each[0] for each in lists]
    return [(model, name) for each, name in zip(lists, labels, strict=True) for model in each]


def load_entries(
    named: Sequence[tuple[str, str]],
    sets: Sequence[ImageSet],
    portable: Callable[[Bundle], PortableModel],
    trust_code: bool,
) -> list[Entry]:
    entries, sizes, numbers = [], Counter(name for _, name in named), Counter[str]()
    for model, name in named:
        numbers[name] += 1
        version = pinned(model) if is_registered(model) else None
        contenders: list[Contender] = [*_result_folders(model, sets)] or [
            portable(load_bundle(version or model, trust_code))
        ] * len(sets)
        label = f"{name} #{numbers[name]}" if sizes[name] > 1 else name
        entries.append(Entry(model, name, label, version, contenders))
    for name, members in groups_of(entries).items():
        kinds = {each.network if (each := entries[n].bundle) else "results" for n in members}
        if len(kinds) > 1:
            raise UserError(
                f"Models of one --name are averaged, and '{name}' would mix "
                f"{' and '.join(sorted(kinds))}. Give a --name for each model."
            )
    return entries


def groups_of(entries: Sequence[Entry]) -> Groups:
    groups = defaultdict[str, list[int]](list)
    for number, entry in enumerate(entries):
        groups[entry.name].append(number)
    return dict(groups)


def _result_folders(model: str, sets: Sequence[ImageSet]) -> list[OutputFolder]:
    """With several sets, each one's results may lie in a subfolder of its name."""
    if model in BUILT_IN or is_registered(model):
        return []
    root = Location.of(model)
    if root.is_file() or (root / MANIFEST).is_file() or not root.children():
        return []
    places = [root / s.name if len(sets) > 1 and (root / s.name).children() else root for s in sets]
    folders = [OutputFolder.matching(p, s.names) for p, s in zip(places, sets, strict=True)]
    uses = Counter(file for folder in folders for file in folder.files.values())
    if (commonest := uses.most_common(1)[0])[1] > 1:
        raise UserError(
            f"{commonest[0]} could be a result for more than one set. Give each set a subfolder "
            f"of its name: {', '.join(each.name for each in sets)}."
        )
    return folders
