"""The scikit-learn interface.

`fit` reads the inputs (`validation`, `verified`), and has several voters score each row without its
label (`ensemble`). Those scores and the checked rows make a `LabelNoise`, of which the attributes
are summaries. Beside that, it searches for `leaks`, and with `pilot` prepares a certificate.
"""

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
from bayesnoise._estimator.hypotheses import LazyPosterior, is_auto
from bayesnoise._estimator.leaks import find_leaks
from bayesnoise._estimator.models import nested_params, read_models, with_nested_param
from bayesnoise._estimator.training import Settings, TrainingSet
from bayesnoise._estimator.verified import (
    for_these_rows,
    names_its_rows,
    share_wrong,
    with_earlier_offers,
)
from bayesnoise._estimator.warnings import cautions
from bayesnoise._inputs.cells import is_frame
from bayesnoise._inputs.rows import compute_together, row_names
from bayesnoise._inputs.table import Schema
from bayesnoise._posterior.certificate import Certificate
from bayesnoise._posterior.posterior import Posterior
from bayesnoise._real_labels.checks import Checks, Verified
from bayesnoise._real_labels.one_label.label_noise import from_flip_model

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
        The posterior's lambda. The default takes the best of 1, 2, 4 and 8 by leave-one-out. On
        over 2,000 rows, where that no longer changes the ranking, the trees vote at 1.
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
        What `label_noise` returns, from these voters: the confusion, the plots, the rows to check
        and the rate of random flips. Here and everywhere else, rows are named by the pandas index
        of X or y, or by their positions if neither has one.
    noise_rate_ : float
        The estimated share of wrong labels. Until `verified` holds a sample, it counts only those
        that the features reveal, which are random flips. The true share can be many times larger.
    noise_interval_ : tuple of float
        A 95% interval for the share of wrong labels, from what the features reveal up to what the
        checks allow. Without checks it ends at 1, because errors that follow the features look
        just like right labels. For random flips alone, see ``label_noise_.random_rate``.
    flip_probability_ : ndarray of shape (n_samples,)
        The probability that each training label is wrong.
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
        already fitted. Or if a constant has won, the features say too little, or a class comes
        from only a few groups.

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
    >>> clf.noise_interval_[1]  # Only checked rows can bound the share from above.
    1.0
    >>> clf.predict([[2.0, 0.0]]).tolist()
    ['yes']
    """

    # Cross-validation fits clones, to which a row's position no longer means what the user meant.
    _is_clone = False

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
        *,
        sampled: bool | None = None,
    ) -> Self:
        """Fit to rows `X` and their noisy labels `y`, and return the estimator.

        Parameters
        ----------
        X : array-like or frame of shape (rows, columns)
            Dask inputs are computed together, in one row order.
        y : array-like of shape (rows,)
            The given labels, in any coding.
        groups : array-like of shape (rows,), optional
            Equal for the rows of one subject. Each group is then scored by voters that saw none of
            it, which takes five more fits, and counts as only so many rows as its errors are
            independent. A model that splits by group receives them. With `pilot`, each group lies
            on one side of the split.
        verified : dict, pandas.Series, pandas.DataFrame or array-like, optional
            The true labels of checked rows, in any form that `TrueLabels.verify` takes. They settle
            the noise rate and the flip probabilities, while the voters still learn from `y`. For
            cross-validation, give an entry for every row, with a gap where it is unchecked.
        sampled : bool, optional
            Whether the checked rows are a fair sample, as there. A new fit to the same labels
            remembers which rows ``label_noise_.to_check`` offered.
        """
        if names_its_rows(verified):
            X, y, groups = compute_together(X=X, y=y, groups=groups)
        else:
            X, y, groups, verified = compute_together(X=X, y=y, groups=groups, verified=verified)
        models = read_models(self.models)
        data = validation.read_training_set(X, y, groups, has_models=bool(models))
        targets = data.targets
        if not is_auto(self.lam):
            check_lambda(self.lam, len(data.table))
        settings = Settings(self.lam, models, check_count("max_rows", self.max_rows, 2))
        index = row_names(len(data.table), X=X, y=y)
        verified = for_these_rows(
            verified,
            index,
            rows_have_names=validation.rows_have_names(index, y),
            is_clone=self._is_clone,
        )
        checks = Checks().add(verified, index, targets.classes, sampled)
        # Separate streams, so that the pilot changes nothing else and depends on nothing else.
        rng, posterior_rng = validation.read_random_state(self.random_state).spawn(2)

        self._fit_voters(data, settings, rng, posterior_rng)
        self._remember_columns(data.table.schema)
        ensemble = self._ensemble
        noise = from_flip_model(
            ensemble.flips, ensemble.held_out, targets.codes, targets.classes, index, Checks(), rng
        )
        noise = with_earlier_offers(noise, getattr(self, "label_noise_", None))
        self.label_noise_ = noise._with_checks(checks)
        wrong = share_wrong(self.label_noise_)
        self.noise_rate_ = wrong.mean
        self.noise_interval_ = (wrong.lower, wrong.upper)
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
            ``label``, ``likelier_label`` and ``flip_probability``, under the names that
            `label_noise_` gives the rows.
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
        self.n_features_in_ = schema.width
        if validation.are_feature_names(schema.names):
            self.feature_names_in_ = np.array(schema.names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _new_rows(self, X: TableLike) -> TableLike:
        check_is_fitted(self)
        [X] = compute_together(X=X)
        X = validation.read_rows(X)
        if not is_frame(X) and X.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        validation.warn_about_names(X, self)
        return X

    def __dir__(self) -> list[str]:
        # A notebook's display reads every attribute that is listed, which would fit this one.
        return [name for name in object.__dir__(self) if name != "posterior_"]

    def __sklearn_clone__(self) -> Self:
        clone: Self = super().__sklearn_clone__()
        clone._is_clone = True
        return clone

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.pilot is None
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.input_tags.string = True
        return tags
