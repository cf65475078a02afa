# How a paper names and cites this kind's methods and metrics. benchmark/report/names.py explains the keys.
methods:
  head_forecast: {name: Hierarchical head, cite: [li2025interpretation]}
controls:
  hyperparameters: {name: Hyperparameters, meaning: "a logistic regression on depth, heads and weight decay"}
  attention_statistics: {name: Attention statistics, meaning: a random forest on statistics of the heads}
metrics:
  converged: {meaning: share of models with an ID accuracy of 0.99 or more}
  auroc_acc_random: {meaning: "predicting an OOD accuracy of 0.5 or more, for models held out at random"}
  auroc_acc_cell: {meaning: "predicting an OOD accuracy of 0.5 or more, within each held-out pair of depth and weight decay"}
  auroc_nested_random: {meaning: "predicting NESTED, for models held out at random"}
  auroc_nested_cell: {meaning: predicting NESTED within each held-out pair of depth and weight decay}
  auroc_nested_deep_random: {meaning: "predicting NESTED, for models of two layers or more held out at random"}
settings:
  head_forecast scorer=hierarchical: heads scored for hierarchy
  head_forecast scorer=detector: heads scored for detecting negative depth
  head_forecast scorer=sign_matching: heads scored for matching the depth's sign
  trees: "{} tree(s)"
  model.initialisations: "{} initialisation(s)"
  model.width: width {}
  model.training.examples: trained on {} strings
terms:
  NESTED: A model is NESTED if its OOD accuracy is 0.8 or more.
  AUROC: AUROC is the area under the ROC curve, and 0.5 by chance.
