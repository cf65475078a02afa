defaults:
  - /schema/dataset/parallel@_here_
  - /recipe/pairs@_here_
  - _self_

name: tatoeba_ar_en
description: Tatoeba, 12,000 short sentences from Arabic to English; from your files
published: https://www.manythings.org/anki/ara-eng.zip
columns: [en, ar, attribution]
source: ar
target: en
