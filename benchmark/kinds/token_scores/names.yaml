# How a paper names and cites this kind's methods and metrics. benchmark/report/names.py explains the keys.
methods:
  integrated_gradients: {name: Integrated gradients, cite: [sundararajan2017axiomatic]}
  occlusion: {name: Occlusion, cite: [li2016erasure]}
  bcos: {name: B-cos, cite: [wang2025bcos]}
  lime: {name: LIME, cite: [ribeiro2016lime]}
  shapley_sampling: {name: Shapley sampling, cite: [strumbelj2010efficient]}
  input_x_gradient: {name: Input × gradient, cite: [shrikumar2016blackbox]}
  decompx: {name: DecompX, cite: [modarressi2023decompx]}
  attention: {name: Attention}
  saliency: {name: Saliency, cite: [simonyan2014saliency]}
  rollout: {name: Attention rollout, cite: [abnar2020rollout]}
  sequential_ig: {name: Sequential IG, cite: [enguehard2023sequential]}
  saloss: {name: SaLoss, cite: [chrysostomou2021salience]}
  cp_lrp: {name: CP-LRP, cite: [ali2022xai]}
  attn_lrp: {name: AttnLRP, cite: [achtibat2024attnlrp]}
  gim: {name: GIM, cite: [edin2025gim]}
  kernel_shap: {name: KernelSHAP, cite: [lundberg2017unified, covert2021improving]}
controls:
  random_tokens: {name: Random scores}
  first_token: {name: First token, meaning: earlier tokens score higher}
  last_token: {name: Last token, meaning: later tokens score higher}
metrics:
  comprehensiveness: {cite: [deyoung2020eraser]}
  sufficiency: {cite: [deyoung2020eraser]}
  normalized_comprehensiveness: {cite: [edin2024normalized]}
  normalized_sufficiency: {cite: [edin2024normalized]}
  mrr: {cite: [yin2022contrastive, ferrando2023explaining]}
  dot_product: {cite: [yin2022contrastive, ferrando2023explaining]}
  probes_needed: {cite: [yin2022contrastive, ferrando2023explaining]}
  seqpg: {cite: [wang2025bcos]}
  shortcut_precision: {cite: [bastings2022shortcuts]}
  subgroup_auc: {cite: [borkan2019nuanced]}
settings:
  samples: "{} sample(s)"
  min_samples: at least {} sample(s)
  orders: "{} random order(s)"
  draws: "{} draw(s)"
  baseline: "{} as the baseline"
  baseline=pad: padding as the baseline
  baseline=mask: the mask token as the baseline
  baseline=unk: the unknown token as the baseline
  baseline=delete: tokens deleted
  reduction=sum: a sum over dimensions
  reduction=l1: the L1 norm over dimensions
  reduction=l2: the L2 norm over dimensions
  ridge: L2 penalty {}
  bcos b: alignment pressure {}
  block_b: alignment pressures {} by layer
  bcos start=pretrained: from pretrained weights
  bcos start=fine_tuned: from tuned weights
  bcos start=random: from random weights
  loss=bce: binary cross-entropy
  loss=cross_entropy: cross-entropy
  bcos relative=True: explaining the logit minus the mean logit
  saloss weight: salience loss weighted {}
  validation_size: "{} validation text(s)"
  evaluator.replacement: removal by {}
  evaluator.unit: "{} ranked"
  evaluator.sufficiency_masks_special=True: special tokens removed too
  evaluator.sufficiency_masks_special=False: special tokens kept
terms:
  Under all: Each column removes words in another way, and has the mean with its verdict against the best method.
  evidence: The evidence is the words that decide the right answer.
  planted shortcut: A planted shortcut is a cue that is added to the texts and decides the label.
  gold rationale: A gold rationale is the words that the data marks as the reason for the label.
