# The allow-list of privacy.py. W&B gets a digest in the place of any string that is not here.

# The built-in datasets on the hub. Their rows are public.
datasets: [
  fancyzhx/ag_news, stanfordnlp/imdb, stanfordnlp/sst2, cardiffnlp/tweet_eval, clinc/clinc_oos,
  Hate-speech-CNERG/hatexplain, bentrevett/multi30k, Helsinki-NLP/opus-100, wmt/wmt14, google/xquad]

# Their splits, columns and classes.
dataset_words: [
  train, test, validation, validation_file, text, sentence, label, intent, prefix, target, foil, attribution, question,
  ar, de, en, fr, ar-en, de-en, fr-en, plus, sentiment, A, B, intents, single, pair, flaws, ml-1m, ml-latest-small,
  World, Sports, Business, SciTech, negative, neutral, positive, normal, toxic, offensive, non-offensive]

# The values among which built-in settings choose. The built-in methods and models come from names.yaml.
choices: [
  "", auto, none, all, mean, random, first,
  smoke, small, paper, float32, bfloat16, float16, linear, cosine,
  full, top_layers, soft_prompt, prompt, classification, isolated, context,
  splits_classes, loads_sae, fits,
  mask, pad, unk, delete, tokens, words, sum, l1, l2, pretrained, fine_tuned, bce, cross_entropy,
  pure, smart, all_minimal, sequential, frozen, independent, values, position, hierarchical, detector, sign_matching,
  attention, value_zeroing, layer_gradient_x_activation, saliency, input_x_gradient, integrated_gradients,
  gradient_shap, deeplift, diagonal, length_only, shuffled, minmax, one_hot, gold, teacher,
  teacher_maps, train_only, attributor, oracle, oracle_teacher, add, multiply, average, replace, cross, encoder, even,
  tiny, marian, relu, silu, gelu]

# The keys inside groups of settings, such as model.training.
keys: [
  network, training, activation, dropout, heads, hidden, layers, style,
  batch_size, beta2, cooldown, epochs, examples, final_lr_share, gradient_checkpointing, head_lr, last_only, lr,
  mask_rate, max_masks, patience, prompt_length, schedule, steps, top_layers, warmup, warmup_steps, weight_decay]
