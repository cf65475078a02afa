# How a paper names and cites this kind's controls and metrics. Its methods are those of token scores and concepts.
controls:
  association: {name: Word statistics, meaning: the words that go most with each label}
  rarity: {name: Rarity, meaning: the rarest words of each class}
  random_cues: {name: Random cues, meaning: random words of each class}
metrics:
  discovery: {cite: [bastings2022shortcuts]}
  slice_precision: {cite: [eyuboglu2022domino]}
settings:
  dataset.seed: data seed {}
terms:
  flaws: A flaw is a word or a pair of words that was planted in the training texts, where it decides the label.
