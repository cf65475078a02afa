defaults:
  - /schema/model/teacher@_here_
  - /resources/large
  - _self_

name: marian
description: OPUS-MT, about 75M; the Marian model for the corpus's two languages
path: Helsinki-NLP/opus-mt-{source}-{target}
default_scale: paper
