"""The model under study, run through its own tokenizer call and `forward`. Start at `classifier.py`.

    text -> template -> hooked model -> read-out -> class logits

`removal.py` runs a classifier on edited texts, and `checking.py` compares each fast path with the plain `forward`.
"""
