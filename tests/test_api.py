"""Public names are kept for good, so a change to one must be made on purpose, in `api.txt` too."""

import inspect
import re
from pathlib import Path

import bnlearn_params as bp
import bnlearn_params.integrations.sklearn
from tools.site import api_pages

RECORD = Path(__file__).parent / "fixtures" / "api.txt"
MODULES = bp, bp.constraints, bp.kinds, bp.plot, bp.priors, bnlearn_params.integrations.sklearn


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def public_values():
    for module in MODULES:
        for name in module.__all__:
            if callable(value := getattr(module, name)):
                yield f"{module.__name__}.{name}", value


def described(path, value):
    """Return a line with the arguments that users give, and the members of a class in `bp`."""
    if inspect.isclass(value) and issubclass(value, BaseException):
        return f"{path} < {value.__base__.__name__}"
    is_called = inspect.isfunction(value) or "Parameters\n" in value.__doc__
    has_members = inspect.isclass(value) and path.count(".") == 1
    members = [name for name in dir(value) if has_members and not name.startswith("_")]
    return " ".join([path + (signature(value) if is_called else ""), *members])


def lines():
    yield from (described(*pair) for pair in public_values())
    yield from (f"bnlearn_params.settings.{name}" for name in bp.settings.__all__)


def test_the_public_names_and_arguments_are_the_recorded_ones():
    assert list(lines()) == RECORD.read_text("utf-8").splitlines()


def test_the_site_has_every_public_name_once():
    entries = re.findall(r"^\.\. auto\w+:: ([\w.]+)", "\n".join(api_pages().values()), re.MULTILINE)
    wanted = [path for path, _ in public_values()] + ["bnlearn_params.settings"]
    assert sorted(entries) == sorted(wanted)
