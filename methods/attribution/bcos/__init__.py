"""B-cos language models (Wang, Rao, Lee, Jobanputra and Demberg, 2025).

With no biases, and with every non-linearity read as an input-dependent factor, a logit is Σ_t ⟨W(E)_t, e_t⟩. The
summands are the explanation, and cost one forward and one backward pass.
"""

# YAML files and stored results name the class by this path.
from benchmark.methods.attribution.bcos.method import Bcos

__all__ = ["Bcos"]
