defaults:
  - /schema/dataset/texts@_here_
  - /recipe/sample@_here_
  - _self_

name: hatexplain
description: Posts, normal or toxic, with human rationales and target groups (contains abuse)
_target_: benchmark.tasks.datasets.hatexplain.HateXplain
hub_id: Hate-speech-CNERG/hatexplain
revision: refs/convert/parquet  # the main branch holds a loading script, which `datasets` no longer runs
class_names: [normal, toxic]
test_size: ${by_scale:100,null,null}
train_rows: 15383
test_rows: 1924
longest: 256
