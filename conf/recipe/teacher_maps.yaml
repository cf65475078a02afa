# How a translation model's attribution maps are computed, by scale.
defaults: [/settings/teacher_maps@_here_, _self_]

nodes: ${by_scale:2,16,50}
draws: ${by_scale:2,5,5}
