"""Text classification. Each of these modules builds on those before it.

- `pretrained`: what the model's files say, such as its shape and its classes.
- `spec`: that model joined with a dataset and a method's needs. It tunes and loads the classifier.
- `loader`: one classifier on the device, checked against its own `forward`, and its activations.
- `subject`: the classifier with its data and predictions, as methods and metrics get it.
- `task`: what the runner calls.
"""
