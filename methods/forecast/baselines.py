"""The two baselines of Li et al. (2025): forecasts that know nothing of parentheses."""

import numpy as np
from jaxtyping import Float
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmark.kinds.forecasts.explanation import Forecasts
from benchmark.methods.forecast.base import Forecaster, measure_heads
from benchmark.methods.forecast.settings import AttentionStatisticsSettings
from benchmark.tasks.parentheses.heads import Head
from benchmark.tasks.parentheses.members import InDistribution


class Hyperparameters(Forecaster):
    """Logistic regression on depth, heads and weight decay: what can be known without looking inside a model."""

    def explain(self, inputs: InDistribution, targets: None = None) -> Forecasts:
        settings = np.array([[member.layers, member.heads, member.weight_decay] for member in inputs.members])
        one_hot = OneHotEncoder(sparse_output=False).fit_transform(settings)
        return Forecasts(one_hot, make_pipeline(StandardScaler(), LogisticRegression(C=0.5)))


class AttentionStatistics(Forecaster):
    """A random forest on the largest, the mean and the smallest of each statistic over a model's heads."""

    settings: AttentionStatisticsSettings

    def explain(self, inputs: InDistribution, targets: None = None) -> Forecasts:
        models = measure_heads(statistics, inputs)
        features = [np.concatenate([pool(heads, axis=0) for pool in (np.max, np.mean, np.min)]) for heads in models]
        forest = RandomForestClassifier(self.settings.trees, min_samples_leaf=2, random_state=self.seed)
        return Forecasts(np.array(features), forest)


def statistics(head: Head) -> Float[np.ndarray, "5"]:
    """Return five statistics of a head's attention, each as a mean over the strings."""
    eos = head.from_eos
    lengths = head.lengths[:, None]
    positions = np.arange(eos.shape[1])
    diagonal = head.attention.diagonal(axis1=1, axis2=2)
    by_string = (
        (eos * positions / (lengths + 1)).sum(axis=1),  # where EOS looks, as a share of the way to itself
        eos.sum(axis=1, where=10 * (positions - 1) // lengths == 8),  # its weight on the ninth tenth of the symbols
        eos.max(axis=1),  # its largest weight
        eos.sum(axis=1, where=positions == lengths + 1),  # its weight on itself
        diagonal.mean(axis=1, where=(positions >= 1) & (positions <= lengths + 1)),  # each token's on itself, but BOS
    )
    return np.mean(by_string, axis=1)
