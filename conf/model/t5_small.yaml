defaults:
  - /schema/model/teacher@_here_
  - _self_

name: t5_small
description: T5-small, 60M; translates English to German, French and Romanian
path: google-t5/t5-small
default_scale: small
