"""What the owner of a file should be told once its tables are replaced."""

from dataclasses import dataclass, field

from bnlearn_params.errors import advice, listed, warn


@dataclass
class RewriteWarnings:
    """A format's editor adds nodes by name, and the warnings are given once the file is sound."""

    equations: list[str] = field(default_factory=list)
    deterministic: list[str] = field(default_factory=list)
    noisy: list[str] = field(default_factory=list)
    without_experience: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)

    def give(self, file: str) -> None:
        keep = advice("fit with fixed=[...]", "fit with --fixed")
        if self.equations:
            warn(
                f"{file}: the new tables of {_names(self.equations)} override their equations. "
                "Those are still in the file, so its program may build the old tables again; "
                f"delete them there. To keep an equation in force, {keep}."
            )
        if self.deterministic:
            warn(
                f"{file}: the new tables of {_names(self.deterministic)} override deterministic "
                f"nodes, which are now chance nodes. To keep one as it was, {keep}."
            )
        if self.noisy:
            way = advice("load the file with expand=False", "give their kind in --spec")
            warn(
                f"{file}: the new tables of {_names(self.noisy)} override noisy-MAX nodes, which "
                f"are now full tables. To learn them as noisy-MAX, {way}."
            )
        if self.without_experience:
            warn(
                f"{file}: the experience of {_names(self.without_experience)} is removed. It "
                "belonged to the old numbers, and the model has none for the new ones."
            )
        for message in self.others:
            warn(f"{file}: {message}")


def _names(names: list[str]) -> str:
    """Name every node, since each needs its owner's attention."""
    distinct = dict.fromkeys(names)
    return listed(distinct, len(distinct))
