# How a paper names and cites this kind's methods and metrics. benchmark/report/names.py explains the keys.
methods:
  leave_one_out: {name: Leave-one-out, cite: [li2016erasure]}
  context_cite: {name: ContextCite, cite: [cohenwang2024contextcite]}
  at2: {name: AT2, cite: [cohenwang2025attention]}
controls:
  random_sources: {name: Random sources, meaning: random scores}
  source_position: {name: Position, meaning: earlier sources score higher}
  word_overlap: {name: Word overlap, meaning: the share of the statement's words that a source has}
  similarity: {name: Similarity, meaning: the cosine of the two texts' sentence embeddings}
metrics:
  lds: {cite: [cohenwang2024contextcite]}
  top1_drop: {cite: [cohenwang2024contextcite]}
  top3_drop: {cite: [cohenwang2024contextcite]}
  top5_drop: {cite: [cohenwang2024contextcite]}
settings:
  masks: "{} random mask(s)"
  context_cite alpha: L1 penalty {}
  evaluator.held_out_masks: "{} held-out masks"
  dataset.distractors: "{} distractor paragraph(s)"
  dataset.max_new_tokens: responses of at most {} tokens
terms:
  statement: A statement is one sentence of the model's response.
datasets:
  xquad: {name: XQuAD, cite: [artetxe2020xquad]}
