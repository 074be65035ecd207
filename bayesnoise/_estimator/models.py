"""The option `models`: a list of classifiers, a list of (name, classifier) pairs or a mapping."""

from collections.abc import Iterable, Mapping
from typing import Any

from sklearn.base import is_classifier

from bayesnoise._classes.mixture import distinct_names


def read_models(models: Any) -> dict[str, Any]:
    """Check the models, and return them under the names that `voter_weights_` shows."""
    if hasattr(models, "fit") or not isinstance(models, Iterable | None):
        raise TypeError("models must be a list of classifiers. Wrap a single one in a list.")
    entries = models.items() if isinstance(models, Mapping) else models or ()
    names = []
    classifiers = []
    for entry in entries:
        name, model = entry if isinstance(entry, tuple) else (type(entry).__name__, entry)
        if isinstance(model, type) or not (hasattr(model, "fit") and is_classifier(model)):
            raise TypeError(f"models must hold scikit-learn classifiers, but has {model!r}.")
        names.append(f"model {name}")
        classifiers.append(model)
    return dict(zip(distinct_names(names), classifiers, strict=True))


def nested_params(models: Any) -> dict[str, Any]:
    """Return each named model as ``models__name``, and its options as ``models__name__option``."""
    params = {}
    for name, model in _named(models).items():
        params[f"models__{name}"] = model
        if hasattr(model, "get_params") and not isinstance(model, type):
            for option, value in model.get_params().items():
                params[f"models__{name}__{option}"] = value
    return params


def with_nested_param(models: Any, key: str, value: Any) -> Any:
    """Set one of the keys of `nested_params`, and return the models in the form that they had."""
    name, _, option = key.removeprefix("models__").partition("__")
    named = _named(models)
    if name not in named:
        raise ValueError(
            f"Invalid parameter {key!r}: models has none named {name!r}. Give models as a "
            "mapping or as (name, model) pairs."
        )
    if option:
        named[name].set_params(**{option: value})
        return models
    if isinstance(models, Mapping):
        return {**models, name: value}
    replaced = (name, named[name])
    return [(name, value) if entry == replaced else entry for entry in models]


def _named(models: Any) -> dict[str, Any]:
    """Return the models that the user named. Scikit-learn leaves all checks to fit."""
    if isinstance(models, Mapping):
        return dict(models)
    if not isinstance(models, list | tuple):
        return {}
    return dict(entry for entry in models if isinstance(entry, tuple))
