"""`Explainer`, which `benchmark.load_explainer` returns: a finished cell's method and classifier, ready for texts."""

from collections.abc import Callable, Iterable

import numpy as np

from benchmark.models.classifier import Classifier
from benchmark.models.removal import Engine, Inputs
from benchmark.models.texts import PAIR, SAMPLE_TEXTS, checked_texts
from benchmark.progress import warn
from benchmark.report.coloured import Explanation, Explanations
from benchmark.results.record import Result


class Explainer:
    """Explains new texts when it is called. It keeps nothing of them, but for a few on which its model was checked.

    Args:
        result: The finished cell.
        explain: Yields the explanations of tokenised texts, by the cell's method.
        classifier: The classifier that the cell explains, as it is after loading: checked on the sample texts.
        batch_tokens: The most tokens in one batch.
    """

    def __init__(
        self,
        result: Result,
        explain: Callable[[Inputs], Iterable[Explanation]],
        classifier: Classifier,
        batch_tokens: int,
    ) -> None:
        self.result = result
        self.classifier = classifier
        self._explain = explain
        self._batch_tokens = batch_tokens
        self._samples = [f"{text}{PAIR}{text}" if classifier.config.paired else text for text in SAMPLE_TEXTS]
        self._unchecked_tokens = list(classifier.tokenizer.all_special_tokens)
        self._checked_length = max(classifier.tokenize(self._samples).lengths)
        self._require_needs()

    def __repr__(self) -> str:
        return f"<Explainer: {self.result.title}>"

    def __call__(self, texts: str | Iterable[str | tuple[str, ...]]) -> Explanations:
        """Return what `benchmark.explain` does.

        Args:
            texts: One text, or a list of texts or of pairs; for next tokens, of triples (prefix, target, foil).
        """
        listed = checked_texts(texts)
        if not listed:
            return Explanations()
        inputs = Engine(self.classifier, self._batch_tokens).inputs(listed)
        self._check_if_unlike(inputs)
        if inputs.texts.shortened:
            warn(f"{inputs.texts.shortened} texts are too long for the model. Only the words that it sees are scored.")
        return Explanations(self._explain(inputs))

    def _check_if_unlike(self, inputs: Inputs) -> None:
        """Check the model again, on a text that is longer than all so far, and on the first to spell a special token.

        A fast path may be right on short texts alone, as where attention has a sliding window.
        """
        lengths = inputs.texts.lengths
        if max(lengths) > self._checked_length:
            text = inputs.strings[np.argmax(lengths)]
            if max(lengths) < 2 * self._checked_length:  # so that ever longer texts need few checks
                text = PAIR.join(f"{side} {side}" for side in text.split(PAIR, 1))
            self._check_on(text)
            self._checked_length = max(*lengths, *self.classifier.tokenize([text]).lengths)
        for text in inputs.strings:
            if any(token in text for token in self._unchecked_tokens):
                self._check_on(text)
                self._unchecked_tokens = []
        self._require_needs()

    def _check_on(self, text: str) -> None:
        self.classifier.check_on([text, *(sample for sample in self._samples if len(sample) < len(text))])
        try:
            self._require_needs()
        except BaseException:
            self.classifier.check_on(())  # or every later call would fail on this text
            raise

    def _require_needs(self) -> None:
        needs = [need for need in self.result.config["method"].get("needs", ()) if need != "rationales"]
        self.classifier.require(needs, self.result.provenance.get("layer"))
