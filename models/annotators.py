"""Several annotators, each with a confusion matrix: Dawid and Skene's model, in plain Bayes.

    class_share ~ Dirichlet(1, ..., 1)
    confusion[j, k] ~ Dirichlet(2 / K on each of the K labels, and 1 more on k)
    z_i ~ Categorical(class_share)
    annotator j's label of row i ~ Categorical(confusion[j, z_i])

The true classes z are summed out, so NUTS can run. Renaming the classes would fit as well, and only
the prior's lean to the diagonal prefers these names: start there, with ``init="adapt_diag"``.

This is `bn.consensus(labels, rule="full_bayes")`, to extend with covariates or a hierarchy. Real
annotators err on the same rows, which makes it overconfident. The default rule allows for that.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

import bayesnoise as bn


def build_model(labels: np.ndarray, classes: int) -> pm.Model:
    """Return the model for rows by annotators, with classes from 0 and -1 for no label."""
    row, annotator = np.nonzero(labels >= 0)
    given = labels[row, annotator]
    rows, annotators = labels.shape
    coords = {"row": range(rows), "annotator": range(annotators)}
    coords |= {"true": range(classes), "given": range(classes)}
    with pm.Model(coords=coords) as model:
        share = pm.Dirichlet("class_share", np.ones(classes), dims="true")
        lean = np.eye(classes) + 2 / classes
        confusion = pm.Dirichlet("confusion", lean, dims=("annotator", "true", "given"))
        of_label = pt.log(confusion)[annotator, :, given]
        log_joint = pt.log(share) + pt.zeros((rows, classes))[row].inc(of_label)
        pm.Potential("labels", pt.logsumexp(log_joint, axis=1))
        pm.Deterministic("clean_proba", pt.special.softmax(log_joint, axis=1), dims=("row", "true"))
    return model


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=200)
    labels = truth[:, None] ^ (rng.random((200, 5)) > [0.9, 0.9, 0.8, 0.7, 0.6])
    options = {"chains": 2, "cores": 1, "init": "adapt_diag", "random_seed": 0}
    idata = pm.sample(500, tune=500, model=build_model(labels, 2), **options)
    by_nuts = idata.posterior["confusion"].mean(("chain", "draw")).values.reshape(-1, 2)
    crowd = bn.consensus(labels, rule="full_bayes", rng=0)
    print("P(label 1 | true class)")
    print(crowd.confusion[[1]].set_axis(["Gibbs"], axis=1).assign(NUTS=by_nuts[:, 1]).round(2))
