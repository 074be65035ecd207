"""The scikit-learn interface."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from bayesnoise._base.checks import check_count, check_lambda
from bayesnoise._base.types import Floats, LabelsLike, Lambda, TableLike
from bayesnoise._base.warnings import warn
from bayesnoise._estimator import pilot, validation
from bayesnoise._estimator.crossfit import model_pairs, named_models
from bayesnoise._estimator.groups import Groups
from bayesnoise._estimator.leaks import find_leaks
from bayesnoise._estimator.panel import Panel, Settings
from bayesnoise._estimator.warnings import caution
from bayesnoise._inputs.cells import is_frame, pandas_index
from bayesnoise._inputs.labels import Labels
from bayesnoise._inputs.table import read_table
from bayesnoise._posterior.certificate import Certificate

_SLIGHTLY = 1e-6


class NoisyLabelClassifier(ClassifierMixin, BaseEstimator):
    """A binary classifier that estimates its labels' noise and ranks the rows that look flipped.

    Four voters score every row without seeing its label: the leave-one-out vote of the full Bayes
    posterior (equation 15) over trees and half-spaces, and three ridge regressions. Then

        P(observed label is the second) = eta + (1 - 2 eta) sigmoid(w . scores + b)

    is fitted to those scores. The sigmoid absorbs class overlap, and the floor eta is the share of
    labels that flipped. X may be an array, or a pandas or polars frame with text and gaps.

    Parameters
    ----------
    lam : "auto", "sqrt", float or callable
        The posterior's lambda. The default takes the best of 1, 2, 4 and 8 by leave-one-out.
    models : list or mapping of scikit-learn classifiers, optional
        More voters. Each is cloned and cross-fitted in five folds, on X and y as they are or, if
        the model refuses those, on standardised and one-hot columns, or on labels of 0 and 1.
    pilot : float in (0, 1), optional
        The share of rows to set aside for fixing the prior, which makes `certificate` available.
        `predict` then uses one hypothesis, chosen by MDL (equation 1) at the lambda with the least
        bound, and is usually a little less accurate. Everything else still uses all rows.
    max_rows : int
        The posterior and the ridges learn from a random sample of at most this many rows. All rows
        get a flip probability, and count towards the noise rate.
    random_state : int, Generator, RandomState or None
        Seeds the sampler and every choice of rows.

    Attributes
    ----------
    noise_rate_ : float
        The posterior mean of eta.
    noise_interval_ : tuple of float
        The shortest interval that holds eta with probability 0.95.
    flip_probability_ : ndarray of shape (n_samples,)
        The probability that each training label was flipped.
    voter_weights_ : pandas.Series
        Each voter's w, in log odds for a score of 1.
    posterior_ : Posterior
        Full Bayes over trees and half-spaces. With `pilot`, the MDL choice among trees and the
        classifier fitted to the pilot rows.
    posterior_rows_ : ndarray of int
        The positions of the rows that `posterior_` was tallied on.
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Warns
    -----
    BayesNoiseWarning
        If a label can reach its own score, through one column, copied rows or a model that is
        already fitted. Or if a constant has won, the flips are clearly one-sided, or the features
        say too little.

    Examples
    --------
    >>> import numpy as np
    >>> import bayesnoise as bn
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> y = np.where(X[:, 0] > 0, "yes", "no")
    >>> y[X[:, 0].argmax()] = "no"
    >>> clf = bn.NoisyLabelClassifier().fit(X, y)
    >>> bool(clf.suspects(1).index[0] == X[:, 0].argmax()), clf.noise_rate_ < 0.03
    (True, True)
    >>> clf.predict([[2.0, 0.0]]).tolist()
    ['yes']
    """

    def __init__(
        self,
        *,
        lam: Lambda = "auto",
        models: Any = None,
        pilot: float | None = None,
        max_rows: int = 10_000,
        random_state: Any = 0,
    ) -> None:
        self.lam = lam
        self.models = models
        self.pilot = pilot
        self.max_rows = max_rows
        self.random_state = random_state

    def fit(self, X: TableLike, y: LabelsLike, groups: LabelsLike | None = None) -> Self:
        """Fit to rows `X` and their noisy labels `y`, and return the estimator.

        `groups` has one value a row, equal for rows of one subject. Each group is then scored by
        voters that saw none of it, which takes five more fits, and counts as only so many rows as
        its errors are independent. With `pilot`, it lies on one side of the split.
        """
        X = validation.read_rows(X)
        labels, models = validation.read_labels(y, X), named_models(self.models)
        table = read_table(X, text_is_used=bool(models))
        if len(table) < 2:
            raise ValueError(
                "X has 1 sample, and scoring a row from the others needs at least two."
            )
        if not (isinstance(self.lam, str) and self.lam == "auto"):
            check_lambda(self.lam, len(table))
        max_rows = check_count("max_rows", self.max_rows, 2)
        settings = Settings(self.lam, models, max_rows)
        subjects = Groups.read(groups, X, len(table))
        # Separate streams, so that the pilot changes nothing else and depends on nothing else.
        rng, pilot_rng = validation.read_random_state(self.random_state).spawn(2)
        if self.pilot is not None:
            split = pilot.Split.draw(self.pilot, subjects, settings, pilot_rng)

        panel = Panel.fit(X, table, labels, subjects, settings, rng)
        if self.pilot is None:
            self.posterior_, self.posterior_rows_ = panel.own.posterior, panel.own.learnt
        else:
            self.posterior_ = pilot.certifiable_posterior(
                X, table, labels, subjects, split, settings, pilot_rng
            )
            self.posterior_rows_ = split.rest
        self._leaks = (*find_leaks(table, labels.bits.astype(int), subjects), *panel.leaks)
        self._grouped = not subjects.are_single_rows
        self._panel, self._certified = panel, self.pilot is not None
        self._labels, self._index = labels, pandas_index(X)
        self.classes_, self.n_features_in_ = labels.classes.copy(), table.schema.width
        if (names := table.schema.names) and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        self.noise_rate_, self.noise_interval_ = panel.floor.mean, panel.floor.interval(0.95)
        self.flip_probability_ = panel.floor.flip_probability(panel.held_out, labels.bits)
        self.voter_weights_ = pd.Series(panel.floor.weights, panel.voters, name="weight")
        counted = Labels(labels.classes, labels.bits[panel.counted])
        hiding = [leak.message for leak in self._leaks if leak.hides_flips]
        for message in hiding:
            warn(message)
        if not hiding and (doubt := caution(panel.floor, panel.held_out[panel.counted], counted)):
            warn(doubt)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the likelier clean label of each row, or with `pilot` the certified choice's."""
        X = self._new_rows(X)
        if self._certified:
            return self.posterior_.predict(X)
        return self._labels.decode(self._panel.predict(X))

    def predict_clean_proba(self, X: Any) -> Floats:
        """Return the probabilities of the two labels before any flip, with shape (n, 2).

        With `pilot`, a row on which the voters disagree with `predict` gets just over 1/2 for the
        predicted label.
        """
        X = self._new_rows(X)
        second = self._panel.clean_probability(X)
        if self._certified:
            sides = 2 * self.posterior_.vote(X) - 1
            second = 0.5 + sides * np.maximum(sides * (second - 0.5), _SLIGHTLY)
        return np.column_stack([1 - second, second])

    def predict_proba(self, X: Any) -> Floats:
        """Return the probabilities of the two labels as they would be observed, flips included.

        This is r + (1 - 2 r) times `predict_clean_proba`, where r is `noise_rate_`.
        """
        clean = self.predict_clean_proba(X)
        return self.noise_rate_ + (1 - 2 * self.noise_rate_) * clean

    def suspects(self, n: int | None = None) -> pd.DataFrame:
        """Rank the training rows by the probability that their label was flipped.

        Parameters
        ----------
        n : int, optional
            The number of rows. By default, all that are more likely flipped than not.

        Returns
        -------
        pandas.DataFrame
            ``label``, ``likelier_label`` and ``flip_probability``, under the index of a pandas X,
            or else under the rows' positions.
        """
        check_is_fitted(self)
        bits, flipped = self._labels.bits, self.flip_probability_ > 0.5
        columns = {
            "label": self._labels.decode(bits),
            "likelier_label": self._labels.decode(bits ^ flipped),
            "flip_probability": self.flip_probability_,
        }
        order = np.argsort(-self.flip_probability_, kind="stable")
        count = np.count_nonzero(flipped) if n is None else check_count("n", n, 0)
        return pd.DataFrame(columns, index=self._index).iloc[order[:count]]

    def certificate(self, *, delta: float = 0.05, least_noise: float | None = None) -> Certificate:
        """Bound the error on new rows, as `Posterior.certificate` does. It needs `pilot`.

        The result's ``vote`` bounds the error of `predict` on noisy labels. It holds for one fit
        with settings chosen beforehand, and not for the best of several seeds or pilot shares, or
        after a step that has learnt from the same rows. With `groups`, it rests on one row of each
        group, and bounds the error on a random row of a new group. It is refused if rows are
        copied or a model was already fitted.
        """
        check_is_fitted(self)
        if not self._certified:
            raise ValueError(
                "No certificate is valid, because the prior has seen the rows. Fit "
                "NoisyLabelClassifier(pilot=0.3), which sets rows aside to fix it."
            )
        return pilot.certificate(
            self.posterior_,
            grouped=self._grouped,
            leaks=self._leaks,
            delta=delta,
            least_noise=least_noise,
        )

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the options. With `deep`, add each named model's, as ``models__name__option``."""
        params = super().get_params(deep=deep)
        for name, model in model_pairs(self.models) if deep else ():
            params[f"models__{name}"] = model
            if hasattr(model, "get_params") and not isinstance(model, type):
                params |= {f"models__{name}__{k}": v for k, v in model.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set options, including a named model, ``models__name``, or ``models__name__option``."""
        nested = {key: params.pop(key) for key in sorted(params) if key.startswith("models__")}
        super().set_params(**params)
        for key, value in nested.items():
            name, _, option = key.removeprefix("models__").partition("__")
            named = dict(model_pairs(self.models))
            if name not in named:
                raise ValueError(
                    f"Invalid parameter {key!r}: models has none named {name!r}. Give models as a "
                    "mapping or as (name, model) pairs."
                )
            if option:
                named[name].set_params(**{option: value})
            elif isinstance(self.models, Mapping):
                self.models = {**self.models, name: value}
            else:
                old = (name, named[name])
                self.models = [(name, value) if entry == old else entry for entry in self.models]
        return self

    def _new_rows(self, X: Any) -> Any:
        check_is_fitted(self)
        X = validation.read_rows(X)
        if not is_frame(X) and X.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        validation.warn_about_names(X, self)
        return X

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags
