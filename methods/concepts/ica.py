"""Independent component analysis, by scikit-learn's FastICA."""

import warnings

import torch
from sklearn.decomposition import FastICA
from sklearn.exceptions import ConvergenceWarning

from benchmark.errors import require
from benchmark.methods.concepts.linear import Basis, LinearConcepts, principal_components
from benchmark.methods.concepts.settings import ICASettings
from benchmark.models.activations import Hidden
from benchmark.progress import warn


class ICA(LinearConcepts):
    """Hyvärinen and Oja (2000): parallel FastICA with log-cosh, on the K whitened principal components.

    So the codes have unit variance.
    """

    settings: ICASettings

    def bases(self, centred: Hidden) -> tuple[Basis, Basis]:
        # Whitened here, on the device: FastICA's own whitening takes a full SVD of the data.
        variances, components = principal_components(centred, self.concepts)
        require(
            variances[-1] > 1e-12 * variances[0],
            f"The activations vary in fewer than {self.concepts} directions. Lower method.concepts.",
        )
        deviations = variances.sqrt()[:, None]
        whitening = components / deviations
        limit = self.settings.max_iterations
        ica = FastICA(whiten=False, max_iter=limit, random_state=self.seed)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            ica.fit((centred @ whitening.T.to(centred)).double().cpu().numpy())
        if ica.n_iter_ >= limit:
            warn(f"ICA did not converge in method.max_iterations={limit}; using its last estimate.")
        self.effort = {"steps": ica.n_iter_, "samples": ica.n_iter_ * len(centred)}
        rotation = torch.from_numpy(ica.components_).to(components)
        return rotation @ whitening, rotation @ (components * deviations)
