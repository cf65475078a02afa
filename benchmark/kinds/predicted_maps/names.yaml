# How a paper names and cites this kind's methods and metrics. benchmark/report/names.py explains the keys.
methods:
  attributor maps=attention: {name: Attributor of attention}
  attributor maps=value_zeroing: {name: Attributor of value zeroing, cite: [mohebbi2023value]}
  attributor maps=layer_gradient_x_activation: {name: Attributor of layer gradient × activation}
  attributor maps=saliency: {name: Attributor of saliency, cite: [simonyan2014saliency]}
  attributor maps=input_x_gradient: {name: Attributor of input × gradient, cite: [shrikumar2016blackbox]}
  attributor maps=integrated_gradients: {name: Attributor of integrated gradients, cite: [sundararajan2017axiomatic]}
  attributor maps=gradient_shap: {name: Attributor of GradientSHAP, cite: [lundberg2017shap]}
  attributor maps=deeplift: {name: Attributor of DeepLIFT, cite: [shrikumar2017deeplift]}
  attributor: {name: Attributor, cite: [nourbakhsh2026evaluating], default: maps=attention}
controls:
  blind_attributor: {name: Blind Attributor, meaning: "it sees positions, but no words"}
metrics:
  kl: {cite: [nourbakhsh2026evaluating], meaning: "KL divergence of a row of the predicted map from the teacher's, in nats"}
  overlap_at_3: {cite: [nourbakhsh2026evaluating]}
  tau_at_3: {cite: [nourbakhsh2026evaluating]}
terms:
  Attributor: The Attributor is a small model that predicts the maps.
  map: A map says how much each source token matters to each target token of the teacher, the explained model.
  oracle: An oracle's test maps come from the reference translations.
