"""The explanation kind `token_sets`: for each input, tokens whose removal changes the prediction."""

CIRCLE, ARROW, TAIL = 1, 2, 3
