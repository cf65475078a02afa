# How a paper names and cites models and datasets. A model's key is its path, or its name if it is trained from scratch.
models:
  google-bert/bert-base-uncased: {name: BERT-base, cite: [devlin2019bert]}
  distilbert/distilbert-base-uncased: {name: DistilBERT, cite: [sanh2019distilbert]}
  distilbert/distilbert-base-uncased-finetuned-sst-2-english: {name: DistilBERT for SST-2, cite: [sanh2019distilbert]}
  FacebookAI/roberta-base: {name: RoBERTa-base, cite: [liu2019roberta]}
  microsoft/deberta-v3-large: {name: DeBERTaV3-large, cite: [he2023debertav3]}
  sentence-transformers/all-MiniLM-L6-v2: {name: MiniLM-L6, cite: [wang2020minilm, reimers2019sentence]}
  openai-community/gpt2: {name: GPT-2, cite: [radford2019language]}
  EleutherAI/gpt-j-6b: {name: GPT-J, cite: [wang2021gptj]}
  EleutherAI/pythia-70m: {name: Pythia-70M, cite: [biderman2023pythia]}
  EleutherAI/pythia-410m: {name: Pythia-410M, cite: [biderman2023pythia]}
  EleutherAI/pythia-1b: {name: Pythia-1B, cite: [biderman2023pythia]}
  meta-llama/Llama-3.1-8B-Instruct: {name: Llama-3.1-8B-Instruct, cite: [grattafiori2024llama]}
  mistralai/Mistral-7B-Instruct-v0.1: {name: Mistral-7B-Instruct, cite: [jiang2023mistral]}
  HuggingFaceTB/SmolLM2-135M: {name: SmolLM2-135M, cite: [benallal2025smollm2]}
  HuggingFaceTB/SmolLM2-135M-Instruct: {name: SmolLM2-135M-Instruct, cite: [benallal2025smollm2]}
  HuggingFaceTB/SmolLM2-360M-Instruct: {name: SmolLM2-360M-Instruct, cite: [benallal2025smollm2]}
  HuggingFaceTB/SmolLM2-1.7B-Instruct: {name: SmolLM2-1.7B-Instruct, cite: [benallal2025smollm2]}
  Qwen/Qwen2.5-1.5B-Instruct: {name: Qwen2.5-1.5B-Instruct, cite: [qwen2024qwen25]}
  google/gemma-3-1b-it: {name: Gemma-3-1B-IT, cite: [gemma2025gemma3]}
  google-t5/t5-small: {name: T5-small, cite: [raffel2020t5]}
  "Helsinki-NLP/opus-mt-{source}-{target}": {name: OPUS-MT, cite: [tiedemann2020opusmt]}
  facebook/mbart-large-50-many-to-many-mmt: {name: mBART-50, cite: [tang2020multilingual]}
  facebook/mbart-large-50: {name: pretrained mBART-50, cite: [tang2020multilingual]}
  marian_tiny: {name: a small Marian model}
  bert4rec: {name: BERT4Rec, cite: [sun2019bert4rec]}
  dyck_population: {name: a population of small Transformers}
datasets:
  ag_news: {name: AG News, cite: [zhang2015character]}
  imdb: {name: IMDB, cite: [maas2011imdb]}
  sst2: {name: SST-2, cite: [socher2013recursive]}
  hatexplain: {name: HateXplain, cite: [mathew2021hatexplain]}
  tweet_eval_offensive: {name: TweetEval Offensive, cite: [zampieri2019offenseval, barbieri2020tweeteval]}
  tweet_eval_sentiment: {name: TweetEval Sentiment, cite: [rosenthal2017semeval, barbieri2020tweeteval]}
  blimp: {name: BLiMP, cite: [warstadt2020blimp, ferrando2023explaining]}
  clinc: {name: CLINC150, cite: [larson2019clinc]}
  topics: {name: generated news-like sentences}
  parentheses: {name: strings of parentheses, cite: [li2025interpretation]}
  movielens_1m: {name: MovieLens 1M, cite: [harper2015movielens]}
  movielens_small: {name: MovieLens Latest Small, cite: [harper2015movielens]}
  multi30k: {name: Multi30K, cite: [elliott2016multi30k]}
  wmt_de_en: {name: WMT14, cite: [bojar2014wmt]}
  wmt_fr_en: {name: WMT14, cite: [bojar2014wmt]}
  opus_ar_en: {name: OPUS-100, cite: [zhang2020opus100]}
  tatoeba_ar_en: {name: Tatoeba}
settings:
  steps: "{} step(s)"
  epochs: "{} epoch(s)"
  batch_size: batches of {}
  training.steps: "{} training step(s)"
  training.epochs: "{} epoch(s)"
  training.lr: learning rate {}
  training.batch_size: batches of {}
  path: from {}
  # Those that tell tables apart.
  method.concepts: "{} concept(s)"
  model.tuning=full: all weights tuned
  model.tuning=top_layers: top layers tuned
  model.tuning=soft_prompt: a soft prompt tuned
  model.tuning=none: not tuned
  model.tuning=auto: tuned only if untrained
  model.training.top_layers: "{} layer(s) tuned"
  model.tail=isolated: the vector run alone through later layers
  model.tail=context: the vector put back into its text
  model.layer: read at layer {}
  model.max_length: texts cut at {} tokens
  model.precision: in {}
  model.path: loaded from {}
  model.prompt: the prompt {}
  model.system: the system message {}
  model.chat=True: in the chat template
  model.chat=False: with no chat template
  model.decoder_head=prompt: classifying by a prompt
  model.decoder_head=classification: with a classification head
  model_revision: model version {}
  data_fingerprint: data version {}
  dataset.path: data from {}
  dataset.test_path: test data from {}
  dataset.slice: part {}
  dataset.train_size: at most {} training examples
  dataset.test_size: at most {} test examples
  dataset.explain_size: at most {} examples explained
  dataset.explain_label: explaining the label {}
  dataset.evaluate_on: scored on the {} split
  dataset.shortcut=None: no planted cue
  evaluator.resamples: "{} bootstrap resamples"
