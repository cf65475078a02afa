# How a paper names and cites this kind's methods and metrics. benchmark/report/names.py explains the keys.
methods:
  distill maps=attention: {name: Student with attention}
  distill maps=value_zeroing: {name: Student with value zeroing, cite: [mohebbi2023value]}
  distill maps=layer_gradient_x_activation: {name: Student with layer gradient × activation}
  distill maps=saliency: {name: Student with saliency, cite: [simonyan2014saliency]}
  distill maps=input_x_gradient: {name: Student with input × gradient, cite: [shrikumar2016blackbox]}
  distill maps=integrated_gradients: {name: Student with integrated gradients, cite: [sundararajan2017axiomatic]}
  distill maps=gradient_shap: {name: Student with GradientSHAP, cite: [lundberg2017shap]}
  distill maps=deeplift: {name: Student with DeepLIFT, cite: [shrikumar2017deeplift]}
  distill: {name: Student, cite: [nourbakhsh2026evaluating], default: maps=attention}
controls:
  none: {name: No maps}
  diagonal: {name: Diagonal maps}
  length_only: {name: Length-only maps, meaning: maps of ones}
  random: {name: Random maps}
  shuffled: {name: Shuffled maps, meaning: the teacher's maps with their rows permuted}
metrics:
  bleu: {cite: [papineni2002bleu, post2018sacrebleu], meaning: overlap of the student's translations with the references in word n-grams}
  chrf: {cite: [popovic2015chrf], meaning: overlap of the student's translations with the references in character n-grams}
  leak_gap: {meaning: the oracle's BLEU minus the same student's without the references}
settings:
  operator=add: maps added to the attention logits
  operator=multiply: maps multiplied with the attention logits
  operator=average: maps averaged with the attention logits
  operator=replace: maps in place of the attention logits
  site=cross: maps in the cross-attention
  site=encoder: maps in the encoder's attention
  scaler=minmax: rows scaled from 0 to 1
  scaler=sum: rows that sum to 1
  scaler=one_hot: one-hot rows
  scaler=none: unscaled rows
  protocol=teacher_maps: test maps from the teacher's translations
  protocol=train_only: maps only in training
  protocol=attributor: predicted test maps
  protocol=oracle: test maps from the references
  protocol=oracle_teacher: the teacher's translations as references
  train_on: trained on {} translations
  nodes: "{} integration node(s)"
  beams: "{} beam(s)"
terms:
  Gain: Gain is BLEU minus that of the same student trained with no maps.
  SD: SD is the standard deviation.
  map: A map says how much each source token matters to each target token of the teacher, the explained model.
  oracle: An oracle's test maps come from the reference translations.
