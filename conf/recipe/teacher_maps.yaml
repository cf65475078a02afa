nodes: ${by_scale:2,16,50}  # of integrated_gradients
draws: ${by_scale:2,5,5}  # of gradient_shap
shuffles: attention  # the map whose rows maps=shuffled reorders
