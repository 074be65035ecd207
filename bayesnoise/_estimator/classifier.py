"""The scikit-learn interface."""

from __future__ import annotations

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
from bayesnoise._estimator.ensemble import Ensemble
from bayesnoise._estimator.groups import Groups
from bayesnoise._estimator.hypotheses import LazyPosterior, is_auto
from bayesnoise._estimator.leaks import find_leaks
from bayesnoise._estimator.models import nested_params, read_models, with_nested_param
from bayesnoise._estimator.training import Settings, TrainingSet
from bayesnoise._estimator.warnings import cautions
from bayesnoise._inputs.cells import is_frame, pandas_index
from bayesnoise._inputs.table import Schema, read_table
from bayesnoise._posterior.certificate import Certificate
from bayesnoise._posterior.posterior import Posterior
from bayesnoise._real_labels.checks import Checks, Verified
from bayesnoise._real_labels.label_noise import from_flip_model

# A probability this far above 1/2 still wins an argmax in single precision.
_SLIGHTLY = 1e-6


class NoisyLabelClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that estimates its labels' noise and ranks the rows that look flipped.

    Four voters score every row without seeing its label: the leave-one-out vote of the full Bayes
    posterior (equation 15) over trees, and three ridge regressions. Then

        P(given label is j) = sum over k of softmax_k(w . scores_k + b_k) T[k, j]

    is fitted to those scores, as in `label_noise`. The softmax absorbs class overlap, and T holds
    the rates at which each class flips. X may be an array, or a pandas or polars frame with text
    and gaps, and y may have any number of classes.

    Parameters
    ----------
    lam : "auto", "sqrt", float or callable
        The posterior's lambda. The default takes the best of 1, 2, 4 and 8 by leave-one-out.
    models : list or mapping of scikit-learn classifiers, optional
        More voters. Each is cloned and cross-fitted in five folds, on X and y as they are or, if
        the model refuses those, on standardised and one-hot columns, or on labels of 0, 1, ...
    pilot : float in (0, 1), optional
        The share of rows to set aside for fixing the prior, which makes `certificate` available.
        `predict` then uses one hypothesis, chosen by MDL (equation 1) at the lambda with the least
        bound, and is usually a little less accurate. Everything else still uses all rows. It needs
        two classes.
    max_rows : int
        The posterior and the ridges learn from a random sample of at most this many rows. All rows
        get a flip probability.
    random_state : int, Generator, RandomState or None
        Seeds the sampler and every choice of rows.

    Attributes
    ----------
    label_noise_ : LabelNoise
        What `label_noise` returns, from these voters: the confusion, the plots, and the rows that
        are best to check. It names rows by the index of X, or else of y, or else by position.
    noise_rate_ : float
        The posterior mean of the share of labels that flip at random. With `verified`, that of the
        share that is wrong for any reason, which on real labels can be many times larger.
    noise_interval_ : tuple of float
        A 95% interval for `noise_rate_`. Without `verified`, it starts at 0 where flips cannot be
        told from overlap.
    flip_probability_ : ndarray of shape (n_samples,)
        The probability that each training label was flipped.
    voter_weights_ : pandas.Series
        Each voter's w, in log odds for a score of 1, or 0 if it was left out.
    posterior_rows_ : ndarray of int
        The positions of the rows that `posterior_` is tallied on.
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Warns
    -----
    BayesNoiseWarning
        If a label can reach its own score, through one column, copied rows or a model that is
        already fitted. Or if a constant has won, or the features say too little.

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

    def fit(
        self,
        X: TableLike,
        y: LabelsLike,
        groups: LabelsLike | None = None,
        verified: Verified | None = None,
    ) -> Self:
        """Fit to rows `X` and their noisy labels `y`, and return the estimator.

        `groups` has one value a row, equal for rows of one subject. Each group is then scored by
        voters that saw none of it, which takes five more fits, and counts as only so many rows as
        its errors are independent. With `pilot`, it lies on one side of the split.

        `verified` holds the true labels of checked rows, as in ``label_noise_.verify``. They settle
        the noise rate and the flip probabilities. The voters still learn from `y`.
        """
        X = validation.read_rows(X)
        targets = validation.read_targets(y, X)
        models = read_models(self.models)
        table = read_table(X, text_is_used=bool(models))
        if len(table) < 2:
            raise ValueError(
                "X has 1 sample, and scoring a row from the others needs at least two."
            )
        if not is_auto(self.lam):
            check_lambda(self.lam, len(table))
        settings = Settings(self.lam, models, check_count("max_rows", self.max_rows, 2))
        data = TrainingSet(X, table, targets, Groups.read(groups, X, len(table)))
        positions = pd.RangeIndex(len(table))
        index = next(i for i in (pandas_index(X), pandas_index(y), positions) if i is not None)
        checks = Checks().add(verified, index, targets.classes)
        # Separate streams, so that the pilot changes nothing else and depends on nothing else.
        rng, posterior_rng = validation.read_random_state(self.random_state).spawn(2)

        self._fit_voters(data, settings, rng, posterior_rng)
        self._remember_columns(table.schema)
        ensemble = self._ensemble
        self.label_noise_ = from_flip_model(
            ensemble.flips, ensemble.held_out, targets.codes, targets.classes, index, checks, rng
        )
        rate = self.label_noise_.rate or self.label_noise_.random_rate
        self.noise_rate_, self.noise_interval_ = rate.mean, (rate.lower, rate.upper)
        self.flip_probability_ = self.label_noise_.flip_probability()
        for message in cautions(ensemble, targets, self._leaks):
            warn(message)
        return self

    @property
    def posterior_(self) -> Posterior | None:
        """Full Bayes over trees and half-spaces, or None for more than two classes.

        It is fitted on first use, which can take as long as `fit` did. With `pilot`, it is the MDL
        choice among trees and the classifier that was fitted to the pilot rows.
        """
        check_is_fitted(self)
        if self._choice is not None:
            return self._choice
        return None if self._mixture is None else self._mixture.posterior

    def predict(self, X: TableLike) -> NDArray[Any]:
        """Return the likeliest clean label of each row, or with `pilot` the certified choice's."""
        likeliest = self.predict_clean_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def predict_clean_proba(self, X: TableLike) -> Floats:
        """Return the probabilities of the labels before any flip, as rows by classes.

        With `pilot`, a row on which the voters disagree with the certified choice gets just over
        1/2 for the chosen label.
        """
        X = self._new_rows(X)
        clean = self._ensemble.clean_proba(X)
        if self._choice is None:
            return clean
        sides = np.where(self._choice.predict(X) == self.classes_[1], 1.0, -1.0)
        lead = np.maximum(sides * (clean[:, 1] - 0.5), _SLIGHTLY)
        second = 0.5 + sides * lead
        return np.column_stack([1 - second, second])

    def predict_proba(self, X: TableLike) -> Floats:
        """Return the probabilities of the labels as they would be observed, random flips included.

        This is `predict_clean_proba` times T. Where two classes more likely share one rate r than
        not, it is r + (1 - 2 r) times `predict_clean_proba`. Otherwise the label that is most often
        observed may differ from the clean one that `predict` gives.
        """
        clean = self.predict_clean_proba(X)
        flips = self._ensemble.flips
        if len(self.classes_) == 2 and flips.one_rate > 0.5:
            return flips.mean + (1 - 2 * flips.mean) * clean
        return clean @ flips.confusion

    def suspects(self, n: int | None = None) -> pd.DataFrame:
        """Rank the unchecked training rows by the probability that their label was flipped.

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
        ranked = self.label_noise_.suspects(n)
        return ranked[ranked["flip_probability"] > 0.5] if n is None else ranked

    def certificate(self, *, delta: float = 0.05, least_noise: float | None = None) -> Certificate:
        """Bound the error on new rows, as `Posterior.certificate` does. It needs `pilot`.

        The result's ``vote`` bounds the error of `predict` on noisy labels. It holds for one fit
        with settings chosen beforehand, and not for the best of several seeds or pilot shares, or
        after a step that has learnt from the same rows. With `groups`, it rests on one row of each
        group, and bounds the error on a random row of a new group. It is refused if rows are
        copied or a model was already fitted.
        """
        check_is_fitted(self)
        if self._choice is None:
            raise ValueError(
                "No certificate is valid, because the prior has seen the rows. Fit "
                "NoisyLabelClassifier(pilot=0.3), which sets rows aside to fix it."
            )
        return pilot.certificate(
            self._choice,
            grouped=self._grouped,
            leaks=self._leaks,
            delta=delta,
            least_noise=least_noise,
        )

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the options. With `deep`, add each named model's, as ``models__name__option``."""
        params = super().get_params(deep=deep)
        return params | nested_params(self.models) if deep else params

    def set_params(self, **params: Any) -> Self:
        """Set options, including a named model, ``models__name``, or ``models__name__option``."""
        # Sorted, so that a model is replaced before its options are set.
        nested = {key: params.pop(key) for key in sorted(params) if key.startswith("models__")}
        super().set_params(**params)
        for key, value in nested.items():
            self.models = with_nested_param(self.models, key, value)
        return self

    def _fit_voters(
        self,
        data: TrainingSet,
        settings: Settings,
        rng: np.random.Generator,
        posterior_rng: np.random.Generator,
    ) -> None:
        """Fit the ensemble and the certifiable choice, if one is wanted, and search for leaks."""
        choice = None
        if self.pilot is not None:
            split = pilot.Split.draw(self.pilot, data, settings, posterior_rng)
            choice = pilot.certifiable_choice(data, split, settings, posterior_rng)
        ensemble = Ensemble.fit(data, settings, rng)

        rows = ensemble.own_rows if choice is None else split.rest
        mixture = None
        if choice is None and len(data.targets.classes) == 2:
            labels = data.targets.take(rows).binary
            seed = int(posterior_rng.integers(2**63))
            mixture = LazyPosterior(data.table.take(rows), labels, settings.lam, seed)

        self._ensemble = ensemble
        self._choice = choice
        self._mixture = mixture
        self._leaks = (*find_leaks(data.table, data.targets.codes, data.groups), *ensemble.leaks)
        self._grouped = not data.groups.are_single_rows
        self.classes_ = data.targets.classes.copy()
        self.posterior_rows_ = rows
        self.voter_weights_ = ensemble.weights

    def _remember_columns(self, schema: Schema) -> None:
        """Set scikit-learn's attributes. It counts names only if they are all strings."""
        self.n_features_in_ = schema.width
        if schema.names and all(isinstance(name, str) for name in schema.names):
            self.feature_names_in_ = np.array(schema.names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _new_rows(self, X: TableLike) -> TableLike:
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
        tags.classifier_tags.multi_class = self.pilot is None
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.input_tags.string = True
        return tags
