# How a paper names and cites this kind's methods and metrics. benchmark/report/names.py explains the keys.
methods:
  classifsae: {name: ClassifSAE, cite: [lebail2025classifsae]}
  topk_sae: {name: TopK SAE, cite: [gao2024scaling]}
  ica: {name: ICA, cite: [hyvarinen2000ica]}
  conceptshap: {name: ConceptSHAP, cite: [yeh2020completeness]}
  hi_concept: {name: HI-Concept, cite: [zhao2023highimpact]}
  subclasses: {name: Subclasses}
  classifsae_refit: {name: ClassifSAE with a refitted decoder, cite: [lebail2025classifsae]}
  pretrained_sae: {name: Pretrained SAE}
controls:
  pca: {name: PCA, meaning: the top principal components}
  kmeans: {name: k-means, meaning: the nearest centroid}
  random_concepts: {name: Random directions}
  class_level: {name: Predicted class, meaning: one concept for each class}
  class_split: {name: Random parts of classes, meaning: each predicted class cut into random groups}
  class_random: {name: Random directions in classes, meaning: each ranks the texts of one predicted class}
metrics:
  racc: {cite: [lebail2025classifsae]}
  concept_sim: {cite: [lebail2025classifsae]}
  delta_f_cond: {cite: [lebail2025classifsae], meaning: share of predictions that flip when one active concept is removed}
  tvd_cond: {cite: [lebail2025classifsae], meaning: probability that changes class when one active concept is removed}
  sentence_sim_1: {cite: [lebail2025classifsae]}
  activation_rate: {meaning: share of texts in which a concept is active}
  alive: {meaning: number of concepts that are active on some training text}
  erasure: {meaning: "effect on the model of erasing a concept's direction, minus a random direction's"}
settings:
  concepts: "{} concept(s)"
  max_iterations: at most {} iteration(s)
  classifsae k: "{} active feature(s)"
  classifsae_refit k: "{} active feature(s)"
  topk_sae k: "{} active feature(s)"
  classifsae rate: target firing rate {}
  classifsae_refit rate: target firing rate {}
  expansion: "{} feature(s) per hidden unit"
  dead_after: features revived after {} idle step(s)
  dead_after=None: features never revived
  tail_weight: weight {} on the classifier's own loss
  probe_inverse_strengths: inverse L1 penalty {}
  starts: "{} random start(s)"
